"""The n + 1 intervals into which a sample cuts its support."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcengine.errors import InputError
from mcengine.validation import MAX_SAMPLE_SIZE, Floats, finite_sample, whole_number

Support: TypeAlias = Literal["paper", "unbounded"] | tuple[float, float]
Bounds: TypeAlias = tuple[float, float] | None
"""The ends of the support, or None for the paper's rule."""

_LARGEST_VALUE = 1e150  # sums of squares must not overflow


def finite_support(y: ArrayLike) -> tuple[float, float]:
    """The range of `y`, widened at each end by the largest gap between neighbours.

    Examples
    --------
    >>> finite_support([1, 2, 5])
    (-2.0, 8.0)
    """
    edges = edges_of(finite_sample("y", y)[None])[0]
    return float(edges[0]), float(edges[-1])


def future_size(m: object, n: int) -> int:
    return n if m is None else whole_number("m", m, 1, MAX_SAMPLE_SIZE)


def bounds_of(support: Any, must_be_finite: bool = False) -> Bounds:
    if isinstance(support, str) and support == "paper":
        return None
    try:
        low, high = (
            (-math.inf, math.inf) if isinstance(support, str) and support == "unbounded" else map(float, support)
        )
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise InputError(f'support = {support!r} is not valid: give "paper", "unbounded", or its two ends in order.')
    if must_be_finite and math.isinf(high - low):
        raise InputError("Orderings need a finite support: in an endless interval the future value has no bound.")
    return low, high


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
    def of(cls, samples: Floats, m: int, bounds: Bounds = None) -> Self:
        edges = edges_of(samples, bounds)
        low = edges[:, 0] if bounds is None or bounds[0] > -math.inf else edges[:, 1]
        high = edges[:, -1] if bounds is None or bounds[1] < math.inf else edges[:, -2]
        magnitude = np.maximum(-low, high)
        if not (magnitude < _LARGEST_VALUE).all():
            raise InputError(f"A sample has values that are not finite or pass {_LARGEST_VALUE}. Rescale it.")
        slack = np.finfo(float).eps * (8 * magnitude + samples.shape[1] * (high - low))
        mean = edges[:, 1:-1].mean(axis=1)
        edges -= mean[:, None]
        return cls(mean, edges, slack, m)

    @property
    def n(self) -> int:
        return self.edges.shape[1] - 2


def edges_of(samples: Floats, bounds: Bounds = None) -> Floats:
    edges = np.empty((samples.shape[0], samples.shape[1] + 2))
    inner = edges[:, 1:-1]
    inner[:] = samples
    inner.sort(axis=1)
    if bounds is None:
        widest = (inner[:, 1:] - inner[:, :-1]).max(axis=1)
        edges[:, 0], edges[:, -1] = inner[:, 0] - widest, inner[:, -1] + widest
        return edges
    edges[:, 0], edges[:, -1] = bounds
    for extreme in (inner[:, 0].min(), inner[:, -1].max()):
        if not bounds[0] <= extreme <= bounds[1]:
            raise InputError(f"The value {extreme:g} lies outside support = {bounds}. Widen the support.")
    return edges
