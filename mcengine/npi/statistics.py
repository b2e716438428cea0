"""The statistics whose reproducibility can be bounded: their values, and their range over an ordering."""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mcengine._utils.compilation import inline, kernel
from mcengine._utils.validation import Floats, Ints
from mcengine.errors import InputError, suggest

_QUANTILES = {"median": ((0.5, 1.0),), "iqr": ((0.25, -1.0), (0.75, 1.0))}
_NAMES = ("mean", "median", "q0.25", "var", "sd", "iqr")


@dataclass(frozen=True)
class Statistic:
    """Quantiles interpolate linearly, and the variance divides by n − 1, as is usual in R."""

    name: str
    quantiles: tuple[tuple[float, float], ...] = ()
    """Shares and their weights, if it is a combination of quantiles."""

    @classmethod
    def named(cls, name: Any, m: int) -> Self:
        if isinstance(name, str) and re.fullmatch(r"q(0?\.\d+|0|1|1\.0+)", name):
            return cls(name, ((float(name[1:]), 1.0),))
        if name not in _NAMES:
            raise InputError(f"statistic = {name!r} is not known. {suggest(name, _NAMES)} Any share may follow q.")
        if name in ("var", "sd") and m < 2:
            raise InputError(f"statistic = {name!r} needs two future values. Raise m.")
        return cls(name, _QUANTILES.get(name, ()))

    @property
    def is_location(self) -> bool:
        return self.name not in ("var", "sd", "iqr")

    def of(self, values: Floats) -> Floats:
        """Along the last axis, which must be sorted if there are `quantiles`."""
        if self.quantiles:
            places, weights = self._order_statistics(values.shape[-1])
            return (values[..., places] * weights).sum(axis=-1)
        if self.name == "mean":
            return values.mean(axis=-1)
        variances = np.empty(values.shape[:-1])
        _variances(np.ascontiguousarray(values).reshape(-1, values.shape[-1]), variances.reshape(-1))
        return np.sqrt(variances) if self.name == "sd" else variances

    def slack(self, of_mean: Floats, edges: Floats) -> Floats:
        """The rounding error of a distance, given that for the mean."""
        return of_mean * (2 * (edges[:, -2] - edges[:, 1]) if self.name == "var" else 1 if self.is_location else 2)

    def range(self, edges: Floats, orderings: Any) -> Floats:
        """The least and the greatest value. Each row of `orderings` has the futures' intervals, in order."""
        found = np.empty((2, len(orderings)))
        if self.name == "mean":
            return np.array([ends[orderings].mean(axis=1) for ends in (edges, edges[1:])])
        if self.quantiles:
            _linear_range(edges, orderings, *self._order_statistics(orderings.shape[1]), found)
            return found
        _variance_range(edges, orderings, found)
        return np.sqrt(found) if self.name == "sd" else found

    def _order_statistics(self, size: int) -> tuple[Ints, Floats]:
        weights: dict[int, float] = {}
        for share, weight in self.quantiles:
            fraction, whole = math.modf(share * (size - 1))
            for place, part in ((int(whole), 1 - fraction), (min(int(whole) + 1, size - 1), fraction)):
                weights[place] = weights.get(place, 0) + weight * part
        return np.array(sorted(weights)), np.array([weights[place] for place in sorted(weights)])


@kernel
def _variances(values: Floats, out: Floats) -> None:
    for row in range(len(values)):
        origin, total, squares = values[row, values.shape[1] // 2], 0.0, 0.0
        for k in range(values.shape[1]):
            total, squares = total + (values[row, k] - origin), squares + (values[row, k] - origin) ** 2
        out[row] = max(squares - total * total / values.shape[1], 0.0) / (values.shape[1] - 1)


@kernel
def _linear_range(edges: Floats, orderings: Any, places: Ints, weights: Floats, out: Floats) -> None:
    """Values in one interval keep their order, so at an extreme its last few are at the right end."""
    for row in range(len(orderings)):
        low = high = rising = least = most = 0.0
        for k in range(places.size - 1, -1, -1):
            interval = orderings[row, places[k]]
            rising += weights[k]
            least, most = min(least, rising), max(most, rising)
            if k == 0 or orderings[row, places[k - 1]] != interval:
                low += (rising - least) * edges[interval] + least * edges[interval + 1]
                high += (rising - most) * edges[interval] + most * edges[interval + 1]
                rising = least = most = 0.0
        out[0, row], out[1, row] = low, high


@kernel
def _variance_range(edges: Floats, orderings: Any, out: Floats) -> None:
    """The largest variance has the k lowest at their left ends and the rest at their right ends."""
    m = orderings.shape[1]
    for row in range(len(orderings)):
        intervals = orderings[row]
        origin = edges[intervals[m // 2]]
        total = squares = left_total = left_squares = 0.0
        for k in range(m):
            left, right = edges[np.uint32(intervals[k])] - origin, edges[np.uint32(intervals[k] + 1)] - origin
            total, squares = total + right, squares + right * right
            left_total, left_squares = left_total + left, left_squares + left * left
        most = m * squares - total * total
        for k in range(m):
            left, right = edges[np.uint32(intervals[k])] - origin, edges[np.uint32(intervals[k] + 1)] - origin
            total, squares = total + (left - right), squares + (left * left - right * right)
            most = max(most, m * squares - total * total)
        least = _least_squares(edges, intervals, origin, left_total, left_squares)
        # What is left of a difference of equal sums is rounding, which a square root would magnify.
        out[0, row] = (least if least > 1e-13 * left_squares else 0.0) / (m - 1)
        out[1, row] = max(most, 0.0) / m / (m - 1)


@inline
def _least_squares(edges: Floats, intervals: Any, origin: float, total: float, squares: float) -> float:
    """The smallest clamps all values towards one point. From all left ends, move up those below the mean."""
    m, k = intervals.size, 0
    while k < m:
        left, right = edges[np.uint32(intervals[k])] - origin, edges[np.uint32(intervals[k] + 1)] - origin
        count = 1
        if right * m > total:  # near the mean, the values of one interval must move together
            while k + count < m and intervals[k + count] == intervals[k]:
                count += 1
            if right * m > total + count * (right - left):
                if left * m >= total:
                    break
                rest = total - count * left
                return squares - count * left * left - rest * rest / (m - count) if count < m else 0.0
        total, squares = total + count * (right - left), squares + count * (right * right - left * left)
        k += count
    return squares - total * total / m
