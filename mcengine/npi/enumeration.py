"""Every ordering of a small sample."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcengine.compiled import kernel
from mcengine.errors import InputError
from mcengine.npi.support import Intervals, future_size
from mcengine.npi.tally import BLOCK, Thresholds, tally
from mcengine.validation import Floats, Ints, finite_sample

MAX_ENUMERATED = 200_000_000
MAX_LISTED_COUNTS = 50_000_000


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
    intervals = Intervals.of(sample[None])
    ranks = np.array(list(itertools.combinations(range(n + m), n)))[::-1]
    counts = np.diff(ranks, axis=1, prepend=-1, append=n + m) - 1
    estimate, edges = float(intervals.estimate[0]), intervals.edges[0]
    lower, upper = (estimate + (counts * ends).sum(axis=1) / m for ends in (edges[:-1], edges[1:]))
    return AllOrderings(counts, lower, upper, estimate)


def has_more_orderings(n: int, m: int, limit: int) -> bool:
    return min(n, m) > 40 or math.comb(n + m, m) > limit


def check_enumerable(n: int, m: int) -> None:
    if has_more_orderings(n, m, MAX_ENUMERATED):
        raise InputError(
            f"n_o = inf enumerates at most {MAX_ENUMERATED:,} orderings, and n = {n} with m = {m} has more. "
            "Sample them with a finite n_o."
        )


def enumerated_shares(intervals: Intervals, m: int, epsilon: Thresholds) -> Floats:
    """Lower and upper RP by ε over all orderings, for one sample."""
    return epsilon.shares(_bin_all(intervals.edges[0], intervals.slack[0], m, epsilon.ladder))


@kernel
def _bin_all(edges: Floats, slack: float, m: int, ladder: Floats) -> Ints:
    """Walk the orderings depth first. Each level puts some futures into one interval, the last the rest."""
    last = edges.size - 2
    depth_limit = min(last, m) + 2
    interval, left = np.zeros(depth_limit, np.int64), np.zeros(depth_limit, np.int64)
    placed = np.zeros(depth_limit, np.int64)
    low, high = np.zeros(depth_limit), np.zeros(depth_limit)
    bins = np.zeros((2, ladder.size), np.int64)
    farthest, nearest, scratch = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK, np.int64)
    depth, size = 0, 0
    left[0] = m
    while depth >= 0:
        i = interval[depth]
        placed[depth] = left[depth] if i == last else placed[depth] + 1
        new_low = low[depth] + placed[depth] * edges[i]
        new_high = high[depth] + placed[depth] * edges[i + 1]
        if placed[depth] < left[depth]:
            rest = left[depth] - placed[depth]
            depth += 1
            interval[depth], left[depth], placed[depth] = i + 1, rest, 0
            low[depth], high[depth] = new_low, new_high
            continue
        farthest[size], nearest[size] = max(-new_low, new_high) / m, max(new_low, -new_high) / m
        size += 1
        if i == last:
            depth -= 1
        else:
            interval[depth], placed[depth] = i + 1, 0
        if size == BLOCK or depth < 0:
            tally(farthest[:size], slack, ladder, bins[0], scratch)
            tally(nearest[:size], slack, ladder, bins[1], scratch)
            size = 0
    return bins
