"""The statistics whose reproducibility can be bounded: their values, and their range over an ordering."""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mcengine._utils.validation import Floats, Ints
from mcengine.errors import InputError, suggest
from mcengine.npi.kernels.statistics import linear_range, variance_range, variances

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
        found = np.empty(values.shape[:-1])
        variances(np.ascontiguousarray(values).reshape(-1, values.shape[-1]), found.reshape(-1))
        return np.sqrt(found) if self.name == "sd" else found

    def slack(self, of_mean: Floats, edges: Floats) -> Floats:
        """The rounding error of a distance, given that for the mean."""
        if self.name == "var":
            return of_mean * (2 * (edges[:, -2] - edges[:, 1]))
        return of_mean if self.is_location else of_mean * 2

    def range(self, edges: Floats, orderings: Any) -> Floats:
        """The least and the greatest value. Each row of `orderings` has the futures' intervals, in order."""
        if self.name == "mean":
            return np.array([ends[orderings].mean(axis=1) for ends in (edges, edges[1:])])
        found = np.empty((2, len(orderings)))
        if self.quantiles:
            linear_range(edges, orderings, *self._order_statistics(orderings.shape[1]), found)
        else:
            variance_range(edges, orderings, found)
        return np.sqrt(found) if self.name == "sd" else found

    def _order_statistics(self, size: int) -> tuple[Ints, Floats]:
        weights: dict[int, float] = {}
        for share, weight in self.quantiles:
            fraction, whole = math.modf(share * (size - 1))
            for place, part in ((int(whole), 1 - fraction), (min(int(whole) + 1, size - 1), fraction)):
                weights[place] = weights.get(place, 0) + weight * part
        return np.array(sorted(weights)), np.array([weights[place] for place in sorted(weights)])
