"""The n + 1 intervals into which a sample cuts its support."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mcengine.errors import InputError
from mcengine.validation import MAX_SAMPLE_SIZE, Floats, finite_sample, whole_number

_LARGEST_VALUE = 1e150  # sums of squares must not overflow


def finite_support(y: ArrayLike) -> tuple[float, float]:
    """The range of `y`, widened at each end by the largest gap between neighbours.

    Examples
    --------
    >>> finite_support([1, 2, 5])
    (-2.0, 8.0)
    """
    edges = _edges(finite_sample("y", y)[None])[0]
    return float(edges[0]), float(edges[-1])


def future_size(m: object, n: int) -> int:
    return n if m is None else whole_number("m", m, 1, MAX_SAMPLE_SIZE)


@dataclass(frozen=True)
class Intervals:
    """The intervals of several samples of one size, a row for each."""

    estimate: Floats
    edges: Floats
    """n + 2 sorted end points, less the estimate, so that large offsets cost no precision."""
    slack: Floats
    """The rounding error of a distance: one that exceeds ε by less than this equals ε."""

    @classmethod
    def of(cls, samples: Floats) -> Self:
        edges = _edges(samples)
        magnitude = np.maximum(-edges[:, 0], edges[:, -1])
        if not (magnitude < _LARGEST_VALUE).all():
            raise InputError(f"A sample has values that are not finite or pass {_LARGEST_VALUE}. Rescale it.")
        estimate = edges[:, 1:-1].mean(axis=1)
        edges -= estimate[:, None]
        slack = np.finfo(float).eps * (8 * magnitude + samples.shape[1] * (edges[:, -1] - edges[:, 0]))
        return cls(estimate, edges, slack)


def _edges(samples: Floats) -> Floats:
    edges = np.empty((samples.shape[0], samples.shape[1] + 2))
    inner = edges[:, 1:-1]
    inner[:] = samples
    inner.sort(axis=1)
    widest = (inner[:, 1:] - inner[:, :-1]).max(axis=1)
    edges[:, 0] = inner[:, 0] - widest
    edges[:, -1] = inner[:, -1] + widest
    return edges
