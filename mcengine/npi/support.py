"""The n + 1 intervals into which a sample cuts its support, and what they say of the next observation."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcengine._utils.validation import MAX_SAMPLE_SIZE, Floats, finite_sample, numeric, whole_number
from mcengine.errors import InputError

Support: TypeAlias = Literal["paper", "unbounded"] | tuple[float | None, float | None]

_LARGEST_VALUE = 1e150  # sums of squares must not overflow


class Bounds(NamedTuple):
    """The ends of a support. One that is None follows the paper's rule, but stops at the floor or the ceiling."""

    low: float | None = None
    high: float | None = None
    floor: float = -math.inf
    ceiling: float = math.inf
    step: float = 0.0
    """Stands in for the largest gap where all values are equal."""


PAPER = Bounds()
UNBOUNDED = Bounds(-math.inf, math.inf)


def finite_support(y: ArrayLike) -> tuple[float, float]:
    """Widen the range of a sample at each end by the largest gap between neighbours.

    Parameters
    ----------
    y : array_like
        The sample: at least two finite numbers, in any order. Ties are allowed.

    Returns
    -------
    tuple of float
        The two ends that ``support="paper"`` stands for.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Example 6.1.

    Examples
    --------
    >>> mc.npi.finite_support([1, 2, 5])
    (-2.0, 8.0)
    """
    edges = edges_of(finite_sample("y", y)[None])[0]
    return float(edges[0]), float(edges[-1])


def probability(y: ArrayLike, event: ArrayLike, *, support: Support = "unbounded") -> tuple[float, float]:
    """Find the lower and upper probability of an event about the next observation.

    Parameters
    ----------
    y : array_like
        The sample: at least two finite numbers, in any order. Ties are allowed.
    event : array_like
        A closed interval ``(low, high)``, or a list of them for their union.
    support : {"paper", "unbounded"} or tuple
        The values that are possible: "paper" for the range widened by the largest gap, "unbounded", or two ends
        such as ``(0, math.inf)``. An end that is None, as in ``(0, None)``, follows the paper's rule.

    Returns
    -------
    tuple of float
        The shares of the n + 1 intervals that lie inside the event, and that meet it. Tied values make a point.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Section 3.

    Examples
    --------
    >>> mc.npi.probability([1, 2, 3], (1, 2.5))
    (0.25, 0.5)
    """
    edges = edges_of(finite_sample("y", y)[None], bounds_of(support))[0]
    parts = np.atleast_2d(numeric("event", event))
    if parts.shape[1:] != (2,) or not (parts[:, 0] <= parts[:, 1]).all():
        raise InputError("event must be an interval (low, high) with its ends in order, or a list of them.")
    parts = parts[np.argsort(parts[:, 0])]
    is_apart = np.append(True, parts[1:, 0] > np.maximum.accumulate(parts[:-1, 1]))
    lows, highs = parts[is_apart, 0], np.maximum.reduceat(parts[:, 1], np.flatnonzero(is_apart))
    left, right = edges[:-1], edges[1:]
    reached = np.append(-np.inf, highs)  # by the parts before each place in `lows`
    inside = reached[np.searchsorted(lows, left, side="right")] >= right
    meets = inside | (reached[np.searchsorted(lows, right)] > left)
    return float(inside.mean()), float(meets.mean())


def future_size(m: object, n: int) -> int:
    return n if m is None else whole_number("m", m, 1, MAX_SAMPLE_SIZE)


def bounds_of(support: Any, must_be_finite: bool = False) -> Bounds:
    """Two ends may also be text, such as "0," for a command line or an experiment file."""
    named = {"paper": PAPER, "unbounded": UNBOUNDED}
    bounds = named[support] if isinstance(support, str) and support in named else _ends(support)
    if must_be_finite and (bounds.low == -math.inf or bounds.high == math.inf):
        raise InputError(
            "Orderings need a finite support: in an endless interval the future value has no bound. "
            'Leave an unknown end out, as in (0, None) or "0,".'
        )
    return bounds


def _ends(support: Any) -> Bounds:
    given = support.split(",") if isinstance(support, str) else support
    try:
        low, high = (None if end is None or str(end).strip() in ("", "paper") else float(end) for end in given)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (-math.inf if low is None else low) < (math.inf if high is None else high):
        raise InputError(
            f'support = {support!r} is not valid: give "paper", "unbounded", or its two ends in order. '
            'An unknown end may be left out, as in (0, None). In a grid, write the ends as text: "0,100" or "0,".'
        )
    return Bounds(low, high)


@dataclass(frozen=True)
class Intervals:
    """The intervals of several samples of one size, a row for each, and the size of the future sample."""

    mean: Floats
    edges: Floats
    """n + 2 sorted end points, less the mean, so that large offsets cost no precision."""
    slack: Floats
    """The rounding error of a distance: one that exceeds ε by less than this equals ε."""
    m: int

    @classmethod
    def of(cls, samples: Floats, m: int, bounds: Bounds = PAPER) -> Self:
        edges = edges_of(samples, bounds)
        low = edges[:, 1] if bounds.low == -math.inf else edges[:, 0]
        high = edges[:, -2] if bounds.high == math.inf else edges[:, -1]
        magnitude = np.maximum(-low, high)
        if not (magnitude < _LARGEST_VALUE).all():
            raise InputError(f"A sample has values that are not finite or pass {_LARGEST_VALUE}. Rescale it.")
        slack = np.finfo(float).eps * (8 * magnitude + samples.shape[1] * (high - low))
        mean = edges[:, 1:-1].mean(axis=1)
        edges -= mean[:, None]
        return cls(mean, edges, slack, m)

    @classmethod
    def uncentred(cls, sample: Floats, m: int, bounds: Bounds) -> Self:
        """For resamples that others will read: a tied future is then exactly the value that it is tied with."""
        slack = cls.of(sample[None], m, bounds).slack
        return cls(np.zeros(1), edges_of(sample[None], bounds), slack, m)

    def row(self, number: int) -> "Intervals":
        rows = slice(number, number + 1)
        return Intervals(self.mean[rows], self.edges[rows], self.slack[rows], self.m)

    @property
    def n(self) -> int:
        return self.edges.shape[1] - 2


def edges_of(samples: Floats, bounds: Bounds = PAPER) -> Floats:
    edges = np.empty((samples.shape[0], samples.shape[1] + 2))
    inner = edges[:, 1:-1]
    inner[:] = samples
    inner.sort(axis=1)
    least, most = inner[:, 0], inner[:, -1]
    widest = (inner[:, 1:] - inner[:, :-1]).max(axis=1)
    widest[widest == 0] = bounds.step
    edges[:, 0] = np.minimum(np.maximum(least - widest, bounds.floor), least) if bounds.low is None else bounds.low
    edges[:, -1] = np.maximum(np.minimum(most + widest, bounds.ceiling), most) if bounds.high is None else bounds.high
    outside = np.concatenate([least[least < edges[:, 0]], most[most > edges[:, -1]]])
    if outside.size:
        raise InputError(f"The value {outside[0]:g} lies outside support = {bounds[:2]}. Widen the support.")
    return edges
