"""One way in which a device turns X into an answer, and that answer's distribution."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from mcengine._utils.validation import Floats, is_real
from mcengine.designs.distributions import Distribution, quadrature
from mcengine.designs.draws import Draws
from mcengine.errors import InputError

Term: TypeAlias = Distribution | float

_VALUES_AT_ONCE = 2**16
_X, _FACTOR, _OFFSET = range(3)


@dataclass(frozen=True)
class Branch:
    """One outcome of a randomising device, under which the answer is factor·X + offset.

    Parameters
    ----------
    chance : float
        The probability of this outcome.
    factor : float or Distribution, default 1
        What X is multiplied by. With 0, the answer says nothing of X.
    offset : float or Distribution, default 0
        What is then added.

    Examples
    --------
    >>> mc.designs.Branch(0.3, factor=0, offset=mc.designs.Distribution("normal", 4, 2))
    Branch(chance=0.3, factor=0, offset=Distribution(family='normal', mean=4, var=2))
    """

    chance: float
    factor: Term = 1
    offset: Term = 0

    def __post_init__(self) -> None:
        # NaN passes: it stands for a parameter that an estimate can do without.
        if not is_real(self.chance) or self.chance < -1e-12 or self.chance > 1 + 1e-12:
            raise InputError(f"A branch's chance of {self.chance!r} is not valid: give a number from 0 to 1.")
        for name, term in (("factor", self.factor), ("offset", self.offset)):
            if not (isinstance(term, Distribution) or (is_real(term) and not math.isinf(term))):
                raise InputError(f"A branch's {name} of {term!r:.60} is not a finite number or a Distribution.")

    @property
    def is_telling(self) -> bool:
        """Whether the answer depends on X."""
        return self.factor != 0

    @property
    def is_random(self) -> bool:
        """Whether the answer varies, given X."""
        return isinstance(self.factor, Distribution) or isinstance(self.offset, Distribution)

    def answer(self, x: Floats, draws: Draws) -> Floats:
        factor, offset = (
            term.sample(draws, x.shape[1]) if isinstance(term, Distribution) else term
            for term in (self.factor, self.offset)
        )
        if not self.is_telling:
            return np.broadcast_to(offset, x.shape)
        product = x if self.factor == 1 else factor * x
        return product if self.offset == 0 else product + offset

    def moments(self, x: Distribution) -> tuple[float, float]:
        """The answer's mean and variance."""
        (a, var_a), (b, var_b) = moments_of(self.factor), moments_of(self.offset)
        return a * x.mean + b, a * a * x.var + var_a * (x.var + x.mean**2) + var_b

    def ends(self, x: Distribution) -> tuple[float, float]:
        """The least and the greatest answer."""
        products = [a * b if a and b else 0.0 for a in _ends_of(self.factor) for b in x.ends]
        low, high = _ends_of(self.offset)
        return min(products) + low, max(products) + high

    def cdf(self, x: Distribution, z: Floats) -> Floats:
        if not (self.is_telling or self.is_random):
            return (z >= self.offset).astype(float)  # type: ignore[operator]
        mixture = self.mixture(x, *self._smoothest(x))
        weights = mixture.weights[0]
        parts = [mixture.inner.cdf(values) @ np.copysign(weights, mixture.slopes) for values in mixture.inverted(z)]
        return np.concatenate(parts) + weights[mixture.slopes < 0].sum()

    def cdf_given(self, x: Floats, z: Floats) -> Floats:
        """P(answer ≤ z | X = x), with a row for each x."""
        factor, offset = self.factor, self.offset
        if not isinstance(factor, Distribution):
            rest = z - factor * x[:, None]
            return offset.cdf(rest) if isinstance(offset, Distribution) else (rest >= offset).astype(float)
        if isinstance(offset, Distribution):  # the factor takes the place of X
            return np.array([Branch(1, value, offset).cdf(factor, z) for value in x.tolist()])
        with np.errstate(over="ignore"):
            below = factor.cdf((z - offset) / np.where(x == 0, 1e-300, x)[:, None])
        return np.where(x[:, None] < 0, 1 - below, below)

    def effects(self, x: Distribution) -> dict[int, float]:
        """The variance that each random term gives the answer, by the term's place."""
        terms = self._terms(x)
        (mean_x, var_x), (mean_a, var_a), (_, var_b) = map(moments_of, terms)
        effects = [var_x * (mean_a**2 + var_a), var_a * (mean_x**2 + var_x), var_b]
        return {place: effects[place] for place, term in enumerate(terms) if isinstance(term, Distribution)}

    def mixture(self, x: Distribution, inner: int, fineness: int) -> "Mixture":
        """With the term at the place `inner` taken exactly, and the others on a grid."""
        terms, fineness = self._terms(x), fineness * (1 if len(self.effects(x)) == 3 else 3)
        rules = [
            quadrature(term, fineness)
            if place != inner and isinstance(term, Distribution)
            else (np.array([0.0 if place == inner else term]), np.ones((2, 1)))
            for place, term in enumerate(terms)
        ]
        xs, factors, offsets = (grid.ravel() for grid in np.meshgrid(*(nodes for nodes, _ in rules), indexing="ij"))
        weights = np.einsum("ri,rj,rk->rijk", *(weights for _, weights in rules)).reshape(2, -1)
        # A rare value of X may still hold much of its variance.
        kept = weights[0] * (1 if inner == _X else 1 + (xs - x.mean) ** 2 / x.var) > 1e-13
        slopes, intercepts = {_X: factors, _FACTOR: xs, _OFFSET: np.ones(xs.size)}[inner], xs * factors + offsets
        weights = weights[:, kept] / weights[:, kept].sum(axis=1, keepdims=True)
        return Mixture(terms[inner], slopes[kept], intercepts[kept], weights, None if inner == _X else xs[kept])  # type: ignore[arg-type]

    def _terms(self, x: Distribution) -> list[Term]:
        return [x if self.is_telling else x.mean, self.factor, self.offset]

    def _smoothest(self, x: Distribution) -> tuple[int, int]:
        """The term that moves the answer most and most smoothly, and how finely to integrate over the others."""
        random = {place: term for place, term in enumerate(self._terms(x)) if isinstance(term, Distribution)}
        effects, smoothness = self.effects(x), [1.0] * 3
        if _OFFSET in random:  # in a sum, a sharp edge puts a kink into the integrand; a product has the edges of both
            product = min((term.smoothness for place, term in random.items() if place != _OFFSET), default=1.0)
            smoothness = [product, product, random[_OFFSET].smoothness]
        # A normal's distribution function is the cheapest, so it wins a near tie.
        inner = max(random, key=lambda i: effects[i] * smoothness[i] ** 3 * (3 if random[i].family == "normal" else 1))
        return inner, 4 if smoothness[inner] < 0.5 or 30 * effects[inner] < max(effects.values()) else 1


class Mixture(NamedTuple):
    """An answer as a mixture of straight-line images of one of its random terms."""

    inner: Distribution
    slopes: Floats
    intercepts: Floats
    weights: Floats
    """As those of `quadrature`."""
    x: Floats | None
    """Its value in each image, unless it is the inner term."""

    def inverted(self, z: Floats) -> Iterator[Floats]:
        """The inner term's value for each answer and image, in blocks of answers."""
        for piece in np.array_split(z, z.size * self.slopes.size // _VALUES_AT_ONCE + 1):
            with np.errstate(over="ignore"):
                values = (piece[:, None] - self.intercepts) / self.slopes
            yield values.clip(-1e150, 1e150)


def calibration(branches: Sequence[Branch]) -> tuple[float, float]:
    """E(answer | X) = slope·X + intercept, given that one of these branches is taken."""
    total = sum(branch.chance for branch in branches)
    slope = sum(branch.chance * moments_of(branch.factor)[0] for branch in branches)
    return slope / total, sum(branch.chance * moments_of(branch.offset)[0] for branch in branches) / total


def moments_of(term: Term) -> tuple[float, float]:
    return (term.mean, term.var) if isinstance(term, Distribution) else (term, 0.0)


def _ends_of(term: Term) -> tuple[float, float]:
    return term.ends if isinstance(term, Distribution) else (term, term)
