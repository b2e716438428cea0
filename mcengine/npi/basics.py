"""The lower and upper probability of an event about the next observation."""

import numpy as np
from numpy.typing import ArrayLike

from mcengine._utils.validation import finite_sample, numeric
from mcengine.errors import InputError
from mcengine.npi.support import Support, bounds_of, edges_of


def probability(y: ArrayLike, event: ArrayLike, *, support: Support = "unbounded") -> tuple[float, float]:
    """The shares of the n + 1 intervals that lie inside an event, and that meet it.

    `event` is a closed interval (low, high), or a list of them for their union. Tied values make a point.

    Examples
    --------
    >>> probability([1, 2, 3], (1, 2.5))
    (0.25, 0.5)
    """
    edges = edges_of(finite_sample("y", y)[None], bounds_of(support))[0]
    parts = np.atleast_2d(numeric("event", event))
    if parts.shape[1:] != (2,) or not (parts[:, 0] <= parts[:, 1]).all():
        raise InputError("event must be an interval (low, high) with its ends in order, or a list of them.")
    parts = parts[np.argsort(parts[:, 0])]
    is_apart = np.append(True, parts[1:, 0] > np.maximum.accumulate(parts[:-1, 1]))
    lows, highs = parts[is_apart, 0], np.maximum.reduceat(parts[:, 1], np.flatnonzero(is_apart))
    left, right, reached = edges[:-1], edges[1:], np.append(-np.inf, highs)
    inside = reached[np.searchsorted(lows, left, side="right")] >= right
    meets = inside | (reached[np.searchsorted(lows, right)] > left)
    return float(inside.mean()), float(meets.mean())
