"""Distributions matched to a mean and a variance, and averages over them."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import scipy

from mcengine.designs.draws import Draws
from mcengine.errors import InputError
from mcengine.validation import Floats

Family: TypeAlias = Literal["normal", "lognormal", "gamma"]


@dataclass(frozen=True)
class Distribution:
    family: Family
    mean: float
    var: float

    def check(self, suffix: str) -> None:
        """Refuse a mean that the family cannot have, naming `mu_<suffix>`."""
        if self.family != "normal" and self.mean <= 0:
            raise InputError(
                f"mu_{suffix} = {self.mean:g} is not valid: a {self.family} distribution has a positive "
                f'mean. Raise it, or set dist_{suffix} = "normal".'
            )

    def sample(self, draws: Draws, n: int) -> Floats:
        if self.family == "gamma":
            return draws.gamma(n, self._shape, self.var / self.mean)
        if self.family == "normal":
            return draws.normal(n, self.mean, math.sqrt(self.var))
        return self._from_normal(draws.normal(n))

    def cdf(self, x: Floats) -> Floats:
        if self.family == "normal":
            return scipy.special.ndtr((x - self.mean) / math.sqrt(self.var))
        ratio = np.maximum(x / self.mean, 0)
        if self.family == "gamma":
            return scipy.special.gammainc(self._shape, ratio * self._shape)
        with np.errstate(divide="ignore"):
            return scipy.special.ndtr(np.log(ratio) / self._log_sd + self._log_sd / 2)

    def quantile(self, share: Floats) -> Floats:
        if self.family == "gamma":
            return scipy.special.gammaincinv(self._shape, share) * (self.var / self.mean)
        return self._from_normal(scipy.special.ndtri(share))

    @property
    def smoothness(self) -> float:
        """1, or less the more steeply the density rises from zero."""
        return 1.0 if self.family == "normal" else min(self._shape * (0.4 if self.family == "gamma" else 1.6), 1.0)

    def tilts(self) -> list[tuple[float, "Distribution"]]:
        """Weights and laws whose weighted expectations of any g add up to the covariance of X and g(X)."""
        if self.family == "normal":  # by Stein's lemma, a derivative by the mean
            step = math.sqrt(self.var) / 200
            return [(self.var / (2 * move), replace(self, mean=self.mean + move)) for move in (step, -step)]
        growth = 1 + 1 / self._shape  # weighting by size keeps these families
        biased = replace(self, mean=self.mean * growth, var=self.var * growth ** (1 if self.family == "gamma" else 2))
        return [(self.mean, biased), (-self.mean, self)]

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


@functools.lru_cache(maxsize=256)
def quadrature(law: Distribution, fineness: int) -> tuple[Floats, Floats]:
    """Values and weights that average over `law`, with each side of zero taken by itself."""
    nodes, node_weights = _tanh_sinh((4 if law.var < law.mean**2 / 3 else 12) * fineness)
    negative = float(law.cdf(np.zeros(1))[0])
    sides = [(0.0, negative), (negative, 1.0)] if 1e-14 < negative < 1 - 1e-14 else [(0.0, 1.0)]
    shares = np.concatenate([low + (high - low) * nodes for low, high in sides])
    values = law.quantile(np.minimum(shares, 1 - 2**-53))
    weights = np.concatenate([(high - low) * node_weights for low, high in sides])
    return np.where(values == 0, 1e-300, values), weights


@functools.cache
def _tanh_sinh(density: int) -> tuple[Floats, Floats]:
    """Nodes and weights on (0, 1) that crowd towards both ends, where integrands here change fastest."""
    grid = np.linspace(-3, 3, 6 * density + 1)
    nodes = scipy.special.expit(np.pi * np.sinh(grid))
    weights = np.cosh(grid) * nodes * nodes[::-1]
    return nodes, weights / weights.sum()
