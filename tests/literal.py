"""The paper's procedures word for word, slow and plain, as oracles for the kernels."""

import bisect
import itertools
from fractions import Fraction

import numpy as np


def edges(y):
    y = sorted(y)
    gap = max(b - a for a, b in itertools.pairwise(y))
    return [y[0] - gap, *y, y[-1] + gap]


def bootstrap_sample(y, m, rng):
    points, future = edges(y), []
    for _ in range(m):
        interval = rng.integers(len(points) - 1)
        future.append(rng.uniform(points[interval], points[interval + 1]))
        bisect.insort(points, future[-1])
    return future


def ordering_distances(y, intervals):
    """Equations (23) to (25), given the interval of each future observation."""
    ends, estimate = edges(y), sum(y) / len(y)
    low = sum(ends[i] for i in intervals) / len(intervals)
    high = sum(ends[i + 1] for i in intervals) / len(intervals)
    return max(estimate - low, high - estimate), max(low - estimate, estimate - high)


def random_intervals(n, m, rng):
    return np.sort(rng.choice(n + m, m, replace=False)) - np.arange(m)


def exact_bounds(y, m, epsilon):
    """Lower and upper RP in rational arithmetic."""
    y = [Fraction(value) for value in y]
    everything = itertools.combinations_with_replacement(range(len(y) + 1), m)
    distances = [ordering_distances(y, intervals) for intervals in everything]
    return [[sum(d[side] <= e for d in distances) / len(distances) for e in epsilon] for side in (0, 1)]
