"""The values of a test statistic at which its null hypothesis is not rejected."""

import math
from statistics import NormalDist
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy

from mcengine._utils.validation import Floats, Ints, one_of
from mcengine.errors import InputError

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
    tails = (each.cumsum() / chances.sum() for each in (chances, chances[::-1]))
    below, above = (int((tail <= level * (1 + 1e-12)).sum()) for tail, level in zip(tails, levels, strict=True))
    return below, chances.size - 1 - above


def likeliest(chances: Floats, alpha: float) -> tuple[int, int]:
    """With one peak: a value rejects if those that are no likelier have no more than `alpha` in all."""
    ordered = np.sort(chances)
    tails = ordered.cumsum()[np.searchsorted(ordered, chances * (1 + 1e-7), "right") - 1] / chances.sum()
    kept = np.flatnonzero(tails > alpha * (1 + 1e-12))
    return int(kept[0]), int(kept[-1])


def binomial(n: int, p: float) -> Floats:
    k, special = np.arange(n + 1), scipy.special
    logs = special.xlogy(k, p) + special.xlog1py(n - k, -p) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
    return np.exp(logs - logs.max())


def signed_rank(n: int, levels: tuple[float, float]) -> tuple[int, int]:
    most = n * (n + 1) // 2
    if n > _EXACT_SIGNED_RANK:
        return _by_normal(most, most * (2 * n + 1) / 12, levels)
    return accepted(_subset_sums(range(1, n + 1)), levels)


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


def sides(statistic: Floats, low: Any, high: Any) -> Ints:
    """−1 where a test rejects in its lower tail, 1 in its upper tail, and 0 where it does not reject."""
    return (statistic > high).astype(np.int64) - (statistic < low)


def normal_sides(excess: Floats, variance: Floats, correction: float, levels: tuple[float, float]) -> Ints:
    """`sides` by the normal limit, for a statistic that is `excess` above its mean. With no variance it is 0."""
    low, high = (-NormalDist().inv_cdf(level) if level > 0 else math.inf for level in levels)
    sd = np.sqrt(np.where(variance > 1e-9, variance, np.nan))
    return ((excess - correction) / sd >= high).astype(np.int64) - ((-excess - correction) / sd >= low)


def sign_flip_sides(statistic: Floats, ranks: Floats, levels: tuple[float, float]) -> Ints:
    """`sides` of a sum of positive ranks, by all the signs that each row of `ranks` could have. They may be halves."""
    patterns, places = np.unique(np.rint(2 * ranks).astype(np.int64), axis=0, return_inverse=True)
    regions = np.array([accepted(_subset_sums(pattern[pattern > 0].tolist()), levels) for pattern in patterns])
    return sides(2 * statistic, *regions[places.ravel()].T)


def _subset_sums(values: list[int] | range) -> Floats:
    """How many subsets have each sum."""
    counts = np.append(1.0, np.zeros(sum(values)))
    for value in values:
        counts[value:] = counts[value:] + counts[:-value]
    return counts


def _by_normal(most: int, variance: float, levels: tuple[float, float]) -> tuple[int, int]:
    normal = NormalDist(most / 2, math.sqrt(variance))
    low, high = (math.floor(normal.inv_cdf(level) + 0.5) if level > 0 else 0 for level in levels)
    return low, most - high
