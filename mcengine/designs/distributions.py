"""Distributions matched to a mean and a variance, and averages over them."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np
import scipy

from mcengine._utils.validation import Floats, is_real, one_of
from mcengine.designs.draws import Draws
from mcengine.errors import InputError

Family: TypeAlias = Literal["normal", "lognormal", "gamma"]


@dataclass(frozen=True)
class Distribution:
    """A normal, lognormal or gamma distribution with a given mean and variance.

    Parameters
    ----------
    family : {"normal", "lognormal", "gamma"}
        Its shape.
    mean : float
        Positive, unless the family is normal.
    var : float
        The variance, above 0.

    Examples
    --------
    >>> mc.designs.Distribution("gamma", 1, 1).quantile(np.array([0.5, 0.9])).round(3)
    array([0.693, 2.303])
    """

    family: Family
    mean: float
    var: float

    def __post_init__(self) -> None:
        # NaN passes: it stands for a parameter that an estimate can do without.
        one_of("family", self.family, get_args(Family))
        if not (is_real(self.mean) and is_real(self.var)) or self.var <= 0 or math.isinf(abs(self.mean) + self.var):
            raise InputError(f"{self} is not valid: give a finite mean and a variance above 0, or a plain number.")
        if self.family != "normal" and self.mean <= 0:
            raise InputError(f"{self} is not valid: a {self.family} distribution has a positive mean.")

    @property
    def ends(self) -> tuple[float, float]:
        return -math.inf if self.family == "normal" else 0.0, math.inf

    def sample(self, draws: Draws, n: int) -> Floats:
        if self.family == "gamma":
            return draws.gamma(n, self._shape, self.var / self.mean)
        if self.family == "normal":
            return draws.normal(n, self.mean, math.sqrt(self.var))
        return self._from_normal(draws.normal(n))

    def cdf(self, x: Floats) -> Floats:
        if self.family == "gamma":
            return scipy.special.gammainc(self._shape, np.maximum(x / self.mean, 0) * self._shape)
        return scipy.special.ndtr(self._to_normal(x))

    def tails(self, x: Floats) -> Floats:
        """The chances below and above `x`. Each keeps its digits however small it is."""
        if self.family == "gamma":
            scaled = np.maximum(x / self.mean * self._shape, 0)
            is_low = scaled < max(self._shape, 1.1)  # SciPy's upper tail is slow near zero, where it is not small
            lesser = np.empty_like(x)
            lesser[is_low] = scipy.special.gammainc(self._shape, scaled[is_low])
            lesser[~is_low] = scipy.special.gammaincc(self._shape, scaled[~is_low])
        else:
            standard = self._to_normal(x)
            is_low, lesser = standard < 0, scipy.special.ndtr(-np.abs(standard))
        greater = 1 - lesser
        return np.array([np.where(is_low, lesser, greater), np.where(is_low, greater, lesser)])

    def deviation_above(self, x: Floats, tails: Floats) -> Floats:
        """E(X − mean; X > x), given `tails(x)`. The part below `x` is its negative."""
        if self.family == "normal":
            return math.sqrt(self.var / (2 * math.pi)) * np.exp(-(self._to_normal(x).clip(-40, 40) ** 2) / 2)
        growth = 1 + 1 / self._shape  # weighting by size keeps these families
        biased = replace(self, mean=self.mean * growth, var=self.var * growth ** (1 if self.family == "gamma" else 2))
        return self.mean * (biased.tails(x)[1] - tails[1])

    def quantile(self, share: Floats) -> Floats:
        if self.family == "gamma":
            return scipy.special.gammaincinv(self._shape, share) * (self.var / self.mean)
        return self._from_normal(scipy.special.ndtri(share))

    def upper_quantile(self, share: Floats) -> Floats:
        """The value that this share lies above."""
        if self.family == "gamma":
            return scipy.special.gammainccinv(self._shape, share) * (self.var / self.mean)
        return self._from_normal(-scipy.special.ndtri(share))

    @property
    def smoothness(self) -> float:
        """1, or less the more steeply the density rises from zero."""
        return 1.0 if self.family == "normal" else min(self._shape * (0.4 if self.family == "gamma" else 1.6), 1.0)

    def _to_normal(self, x: Floats) -> Floats:
        if self.family == "normal":
            return (x - self.mean) / math.sqrt(self.var)
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(x / self.mean, 0)) / self._log_sd + self._log_sd / 2

    def _from_normal(self, z: Floats) -> Floats:
        if self.family == "normal":
            return self.mean + math.sqrt(self.var) * z
        return self.mean * np.exp(self._log_sd * (z - self._log_sd / 2))

    @property
    def _shape(self) -> float:
        return self.mean**2 / self.var

    @property
    def _log_sd(self) -> float:
        return math.sqrt(math.log1p(1 / self._shape))


def check_mean(family: Family, mean: float, suffix: str) -> None:
    """Refuse a mean that the family cannot have, naming `mu_<suffix>`."""
    if family != "normal" and mean <= 0:
        advice = f'Raise it, or set dist_{suffix} = "normal".'
        raise InputError(f"mu_{suffix} = {mean:g} is not valid: a {family} distribution has a positive mean. {advice}")


@functools.lru_cache(maxsize=256)
def quadrature(term: Distribution, fineness: int) -> tuple[Floats, Floats]:
    """Values that average over `term`, with each side of zero taken by itself, and two rows of weights.

    The second row uses every other value, and so shows the error of the first.
    """
    nodes, node_weights = _tanh_sinh((4 if term.var < term.mean**2 / 3 else 12) * fineness)
    negative, positive = term.tails(np.zeros(1))[:, 0].tolist()
    sides = [(0.0, negative, positive), (negative, positive, 0.0)] if min(negative, positive) > 1e-14 else [(0, 1, 0)]
    below = np.concatenate([before + share * nodes for before, share, _ in sides])
    above = np.concatenate([after + share * nodes[::-1] for _, share, after in sides])
    values = np.concatenate([term.quantile(below[below < 0.5]), term.upper_quantile(above[below >= 0.5])])
    weights = np.concatenate([share * node_weights for _, share, _ in sides], axis=1)
    return np.where(np.abs(values) < 1e-300, 1e-300, values), weights


@functools.cache
def _tanh_sinh(density: int) -> tuple[Floats, Floats]:
    """Nodes and weights on (0, 1) that crowd towards both ends, where integrands here change fastest."""
    grid = np.linspace(-3.5, 3.5, 7 * density + 1)
    nodes = scipy.special.expit(np.pi * np.sinh(grid))
    weights = np.cosh(grid) * nodes * nodes[::-1] * np.array([np.ones(grid.size), np.arange(grid.size) % 2])
    return nodes, weights / weights.sum(axis=1, keepdims=True)
