"""The EM algorithm for Poisson and negative binomial item counts, as published. It is a reference: `ml` is faster."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcengine._utils.validation import finite_sample
from mcengine.errors import InputError


class EmFit(NamedTuple):
    prevalence: float
    means: list[float]
    steps: int


def em(
    direct: Sequence[ArrayLike],
    masked: Sequence[ArrayLike],
    sizes: Sequence[float] | None = None,
    *,
    tolerance: float = 1e-10,
    max_steps: int = 1_000_000,
) -> EmFit:
    """Fit an open item count by the published EM algorithm.

    The estimator "ml" reaches the same maximum much faster.

    Parameters
    ----------
    direct : sequence of array_like
        For each control variable X, the answers X.
    masked : sequence of array_like
        For each, the answers X + Z, where Z is the trait.
    sizes : sequence of float, optional
        For each, its known negative binomial size, or `math.inf` for a Poisson, which is the default.
    tolerance : float, default 1e-10
        Stop once no parameter moves by this much.
    max_steps : int, default 1_000_000
        Give up with an error after this many steps.

    Returns
    -------
    EmFit
        A named tuple of `prevalence`, the `means` of the control variables, and the `steps` taken.

    References
    ----------
    .. [1] Kowalczyk, B. and Wieczorkowski, R. Indirect questioning about sensitive features: on modified Poisson and
       negative binomial item count techniques. Slides of a talk.

    Examples
    --------
    >>> population = mc.designs.Trait(prevalence=0.2)
    >>> answers, group, _ = mc.designs.Tian(control_mean=2).simulate(population, 2000, rng=1)
    >>> round(mc.designs.em([answers[group == 0]], [answers[group == 1]]).prevalence, 2)
    0.28
    """
    xs = [finite_sample("direct", sample, 1) for sample in direct]
    ys = [finite_sample("masked", sample, 1) for sample in masked]
    alphas = [1 / size for size in sizes or [math.inf] * len(xs)]
    prevalence, means = 0.5, [float(x.mean()) + 0.1 for x in xs]
    for step in range(1, max_steps + 1):
        carriers = []
        for y, mean, alpha in zip(ys, means, alphas, strict=True):
            odds = prevalence * y * (1 + alpha * mean)
            total = np.maximum(odds + (1 - prevalence) * mean * (1 + alpha * (y - 1)), 1e-300)
            carriers.append(float((odds / total).sum()))
        before = [prevalence, *means]
        prevalence = sum(carriers) / sum(y.size for y in ys)
        means = [float(x.sum() + y.sum() - z) / (x.size + y.size) for x, y, z in zip(xs, ys, carriers, strict=True)]
        if max(abs(new - old) for new, old in zip([prevalence, *means], before, strict=True)) < tolerance:
            return EmFit(prevalence, means, step)
    raise InputError(f"EM did not converge in {max_steps:,} steps. Raise max_steps or tolerance.")
