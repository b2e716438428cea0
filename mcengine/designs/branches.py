"""One way in which a device turns X into an answer, and that answer's distribution."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcengine.designs.draws import Draws
from mcengine.designs.laws import Distribution, quadrature
from mcengine.validation import Floats

_VALUES_AT_ONCE = 2**17


@dataclass(frozen=True)
class Branch:
    """With probability `chance`, the answer is `factor`·X + `offset`."""

    chance: float
    factor: Distribution | Literal[0, 1] = 1
    offset: Distribution | Literal[0] = 0

    def answer(self, x: Floats, draws: Draws) -> Floats:
        if isinstance(self.factor, Distribution):
            x = self.factor.sample(draws, x.shape[1]) * x
        if not isinstance(self.offset, Distribution):
            return x if self.factor else np.zeros_like(x)
        offset = self.offset.sample(draws, x.shape[1])
        return np.add(offset, x, out=offset) if self.factor else offset

    def moments(self, x: Distribution) -> tuple[float, float]:
        """The answer's mean and variance."""
        (a, var_a), (b, var_b) = moments_of(self.factor), moments_of(self.offset)
        return a * x.mean + b, a * a * x.var + var_a * (x.var + x.mean**2) + var_b

    def cdf(self, x: Distribution, z: Floats) -> Floats:
        inner, slopes, intercepts, weights = _mixture(self, x)
        parts = []
        for piece in np.array_split(z, z.size * weights.size // _VALUES_AT_ONCE + 1):
            with np.errstate(over="ignore"):
                below = inner.cdf((piece[:, None] - intercepts) / slopes)
            parts.append(np.einsum("zk,k->z", below, np.copysign(weights, slopes)))
        return np.concatenate(parts) + weights[slopes < 0].sum()


def moments_of(term: Distribution | float) -> tuple[float, float]:
    return (term.mean, term.var) if isinstance(term, Distribution) else (term, 0.0)


@functools.lru_cache(maxsize=64)
def _mixture(branch: Branch, x: Distribution) -> tuple[Distribution, Floats, Floats, Floats]:
    """The answer as a mixture of straight-line images of one term: its law, slopes, intercepts and weights."""
    terms: list[Distribution | float] = [x if branch.factor else 0, branch.factor, branch.offset]
    laws = {place: term for place, term in enumerate(terms) if isinstance(term, Distribution)}
    inner, fineness = _inner_term(terms, laws)
    rules = [
        quadrature(term, fineness)
        if place != inner and isinstance(term, Distribution)
        else (np.array([0.0 if place == inner else term]), np.ones(1))
        for place, term in enumerate(terms)
    ]
    values = [grid.ravel() for grid in np.meshgrid(*(nodes for nodes, _ in rules), indexing="ij")]
    weights = np.einsum("i,j,k->ijk", *(weights for _, weights in rules)).ravel()
    kept = weights > 1e-13
    slopes = np.ones(weights.size) if inner == 2 else values[1 - inner]
    intercepts = values[0] * values[1] + values[2]
    return laws[inner], slopes[kept], intercepts[kept], weights[kept] / weights[kept].sum()


def _inner_term(terms: list[Distribution | float], laws: dict[int, Distribution]) -> tuple[int, int]:
    """The term that moves the answer most and most smoothly, and how finely to integrate over the others."""
    (mean_x, var_x), (mean_a, var_a), (_, var_b) = map(moments_of, terms)
    effects = [var_x * (mean_a**2 + var_a), var_a * (mean_x**2 + var_x), var_b]
    smoothness = [1.0] * 3
    if var_b:  # in a sum, a sharp edge puts a kink into the integrand; a product has the edges of both its terms
        product = min((law.smoothness for place, law in laws.items() if place < 2), default=1.0)
        smoothness = [product, product, laws[2].smoothness]
    # A normal's distribution function is the cheapest, so it wins a near tie.
    inner = max(laws, key=lambda i: effects[i] * smoothness[i] ** 3 * (3 if laws[i].family == "normal" else 1))
    is_hard = smoothness[inner] < 0.5 or 30 * effects[inner] < max(effects)
    return inner, (1 if len(laws) == 3 else 3) * (4 if is_hard else 1)
