"""The values of a test statistic at which its null hypothesis is not rejected."""

import math
from statistics import NormalDist
from typing import Literal, TypeAlias

import numpy as np
import scipy

from mcengine.errors import InputError
from mcengine.validation import Floats, one_of

Alternative: TypeAlias = Literal["two-sided", "greater", "less"]

_EXACT_SIGNED_RANK = 500
_EXACT_RANK_SUM = 10_000


def tail_levels(alpha: float, alternative: Alternative) -> tuple[float, float]:
    """The levels of the lower and the upper tail. One of −1 never rejects."""
    levels = {"two-sided": (0.5, 0.5), "less": (1, None), "greater": (None, 1)}
    one_of("alternative", alternative, levels)
    if not (isinstance(alpha, float) and 0 < alpha < 1):
        raise InputError(f"alpha = {alpha!r} is not valid: give a share between 0 and 1, such as 0.05.")
    low, high = (-1 if share is None else share * alpha for share in levels[alternative])
    return low, high


def accepted(chances: Floats, levels: tuple[float, float]) -> tuple[int, int]:
    """For a statistic on 0, 1, 2, …: a value rejects if its tail has no more than that tail's level."""
    low, high = (
        int((tail.cumsum() / chances.sum() <= level * (1 + 1e-12)).sum())
        for tail, level in zip((chances, chances[::-1]), levels, strict=True)
    )
    return low, chances.size - 1 - high


def binomial(n: int, p: float) -> Floats:
    k = np.arange(n + 1)
    logs = (
        scipy.special.xlogy(k, p)
        + scipy.special.xlog1py(n - k, -p)
        - scipy.special.gammaln(k + 1)
        - scipy.special.gammaln(n - k + 1)
    )
    return np.exp(logs - logs.max())


def signed_rank(n: int, levels: tuple[float, float]) -> tuple[int, int]:
    most = n * (n + 1) // 2
    if n > _EXACT_SIGNED_RANK:
        return _by_normal(most, most * (2 * n + 1) / 12, levels)
    chances = np.append(1.0, np.zeros(most))
    for rank in range(1, n + 1):
        chances[rank:] = chances[rank:] + chances[:-rank]
    return accepted(chances, levels)


def rank_sum(first: int, second: int, levels: tuple[float, float]) -> tuple[int, int]:
    """Of Mann and Whitney's U, whose counts are the coefficients of a Gaussian binomial."""
    most = first * second
    if most > _EXACT_RANK_SUM:
        return _by_normal(most, most * (first + second + 1) / 12, levels)
    counts = np.array([1] + [0] * most, object)  # whole numbers, since the differences cancel
    for step in range(1, min(first, second) + 1):
        shift = max(first, second) + step
        counts[shift:] = counts[shift:] - counts[:-shift]
        for start in range(step):
            counts[start::step] = counts[start::step].cumsum()
    return accepted(counts.astype(float), levels)


def precedence(first: int, second: int, r: int) -> Floats:
    """The chances of each number of the first sample before the r-th of the second."""
    k = np.arange(first)
    logs = np.append(0, np.log((k + r) * (first - k) / ((k + 1.0) * (first + second - r - k))).cumsum())
    return np.exp(logs - logs.max())


def _by_normal(most: int, variance: float, levels: tuple[float, float]) -> tuple[int, int]:
    low, high = (
        math.floor(NormalDist(most / 2, math.sqrt(variance)).inv_cdf(level) + 0.5) if level > 0 else 0
        for level in levels
    )
    return low, most - high
