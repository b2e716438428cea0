"""Every ordering of a small sample."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcengine._utils.compilation import kernel
from mcengine._utils.validation import Floats, Ints, finite_sample
from mcengine.errors import InputError
from mcengine.npi.curves import distances, pieces, ranges, slack
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Intervals, future_size
from mcengine.npi.threshold_counts import ThresholdCounts, Thresholds

MAX_ENUMERATED = 200_000_000
MAX_LISTED_COUNTS = 50_000_000
_INTERVAL, _LEFT, _PLACED, _DEPTH = range(4)


@dataclass(frozen=True)
class AllOrderings:
    """A row for each ordering."""

    counts: Ints
    """The number of future observations in each of the n + 1 intervals."""
    lower_mean: Floats
    upper_mean: Floats
    estimate: float


def all_orderings(y: ArrayLike, *, m: int | None = None) -> AllOrderings:
    """List the C(n + m, m) orderings, with the least and the greatest future mean of each.

    Examples
    --------
    >>> all_orderings([1, 3], m=1).lower_mean
    array([-1.,  1.,  3.])
    """
    sample = finite_sample("y", y)
    n, m = sample.size, future_size(m, sample.size)
    if has_more_orderings(n, m, MAX_LISTED_COUNTS // (n + 1)):
        raise InputError(f"n = {n} and m = {m} have too many orderings to list. Use mc.npi.orderings.")
    intervals = Intervals.of(sample[None], m)
    ranks = np.array(list(itertools.combinations(range(n + m), n)))[::-1]
    counts = np.diff(ranks, axis=1, prepend=-1, append=n + m) - 1
    estimate, edges = float(intervals.mean[0]), intervals.edges[0]
    lower, upper = (estimate + (counts * ends).sum(axis=1) / m for ends in (edges[:-1], edges[1:]))
    return AllOrderings(counts, lower, upper, estimate)


def has_more_orderings(n: int, m: int, limit: int) -> bool:
    return min(n, m) > 40 or math.comb(n + m, m) > limit


def is_enumerable(n: int, m: int, statistic: Statistic) -> bool:
    return not has_more_orderings(n, m, MAX_ENUMERATED if statistic.name == "mean" else MAX_LISTED_COUNTS // m)


def enumerated_shares(intervals: Intervals, statistic: Statistic, epsilon: Thresholds) -> Floats:
    """Lower and upper RP by ε over all orderings, for one sample."""
    n, m = intervals.n, intervals.m
    total = math.comb(n + m, m)
    tally = ThresholdCounts(epsilon, np.array([total]), slack([intervals], statistic).repeat(2))
    if statistic.name == "mean":
        walk, sums = np.zeros((4, min(n, m) + 2), np.int64), np.zeros((2, min(n, m) + 2))
        walk[_LEFT, 0] = m
        for count in pieces(total, 4):
            tally.add(distances(_next_means(intervals.edges[0], m, walk, sums, count)))
    else:
        orderings = itertools.combinations_with_replacement(range(n + 1), m)
        for count in pieces(total, m):
            places = np.fromiter(itertools.chain.from_iterable(itertools.islice(orderings, count)), np.int32)
            tally.add(distances(ranges(intervals, statistic, places.reshape(count, m))))
    return tally.shares()[:, 0]


@kernel
def _next_means(edges: Floats, m: int, walk: Ints, sums: Floats, count: int) -> Floats:
    """Go on with a depth-first walk. Each level puts some futures into one interval, and the last the rest."""
    interval, left, placed, depth = walk[_INTERVAL], walk[_LEFT], walk[_PLACED], walk[_DEPTH, 0]
    means, size, last = np.empty((2, count)), 0, edges.size - 2
    while size < count:
        i = interval[depth]
        placed[depth] = left[depth] if i == last else placed[depth] + 1
        low, high = sums[0, depth] + placed[depth] * edges[i], sums[1, depth] + placed[depth] * edges[i + 1]
        if placed[depth] < left[depth]:
            rest = left[depth] - placed[depth]
            depth += 1
            interval[depth], left[depth], placed[depth] = i + 1, rest, 0
            sums[0, depth], sums[1, depth] = low, high
            continue
        means[0, size], means[1, size] = low / m, high / m
        size += 1
        if i == last:
            depth -= 1
        else:
            interval[depth], placed[depth] = i + 1, 0
    walk[_DEPTH, 0] = depth
    return means
