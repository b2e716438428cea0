"""Exact NPI for yes/no data.

With s successes in n, the successes among m future values lie between A, those that surely are, and B, which
adds those in the interval between the last success and the first failure.
"""

import numpy as np

from mcengine._utils.validation import Floats, Ints


def within(successes: int, n: int, m: int, low: Ints, high: Ints) -> tuple[Floats, Floats]:
    """The lower and upper probability that the future successes number from `low` to `high`."""
    low, high = np.clip(low, 0, m + 1), np.clip(high, -1, m)
    total = _log_arrangements(n + 1, m)[m]

    def log_fewer(intervals: int) -> Floats:  # the ways to put under k futures there, for k from 0
        return np.append(-np.inf, _log_arrangements(intervals + 1, m))

    surely, at_most = fewer(successes, n, m), fewer(successes + 1, n, m)
    straddles = np.exp(np.minimum(log_fewer(successes)[low] + log_fewer(n - successes)[m - high] - total, 0))
    lower = at_most[high + 1] - surely[low] + straddles
    upper = np.where(low <= high, surely[high + 1] - at_most[low], 0).clip(0, 1)
    return lower.clip(0, upper), upper


def bootstrap_within(successes: int, n: int, m: int, low: Ints, high: Ints) -> Floats:
    """The bootstrap's probability of the same, in which the mixed interval gives a success half the time."""
    chances = fewer(successes + 0.5, n, m)
    return (chances[np.clip(high, -1, m) + 1] - chances[np.clip(low, 0, m + 1)]).clip(0, 1)


def fewer(intervals: float, n: int, m: int) -> Floats:
    """The chance that under k futures fall into that many of the n + 1 intervals, for k from 0 to m + 1."""
    weights = _log_arrangements(intervals, m) + _log_arrangements(n + 1 - intervals, m)[::-1]
    chances = np.exp(weights - weights.max())
    return np.append(0, chances.cumsum()) / chances.sum()


def window(successes: int, n: int, m: int, epsilon: Floats) -> tuple[Ints, Ints]:
    """The fewest and the most future successes whose share is within ε of the observed one."""
    centre = successes * m / n
    reach = np.minimum(epsilon, 2) * m * (1 + 1e-12) + 1e-12 * m
    return np.ceil(centre - reach).astype(np.int64), np.floor(centre + reach).astype(np.int64)


def _log_arrangements(intervals: float, m: int) -> Floats:
    """The logarithm of the ways to put k futures into that many intervals, for k from 0 to m."""
    if not intervals:
        return np.append(0, np.full(m, -np.inf))
    return np.append(0, np.log1p((intervals - 1) / np.arange(1, m + 1)).cumsum())
