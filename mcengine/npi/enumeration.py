"""Every ordering of a small sample."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from mcengine._utils.validation import Floats, finite_sample
from mcengine.errors import InputError
from mcengine.npi.curves import distances, ranges, slack, split_draws
from mcengine.npi.kernels.orderings import Walk, next_means
from mcengine.npi.results import AllOrderings
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Intervals, future_size
from mcengine.npi.threshold_counts import ThresholdCounts, Thresholds

_MAX_ENUMERATED = 200_000_000
_MAX_LISTED_COUNTS = 50_000_000


def all_orderings(y: ArrayLike, *, m: int | None = None) -> AllOrderings:
    """List the C(n + m, m) orderings, with the least and the greatest future mean of each.

    Parameters
    ----------
    y : array_like
        The sample: at least two finite numbers, in any order. Ties are allowed.
    m : int, optional
        The size of the future sample; by default that of `y`.

    Returns
    -------
    AllOrderings
        The `counts` in each interval, `lower_mean` and `upper_mean`, with a row for each ordering.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Sections 3.1 and 5.2.

    Examples
    --------
    >>> mc.npi.all_orderings([1, 3], m=1).lower_mean
    array([-1.,  1.,  3.])
    """
    sample = finite_sample("y", y)
    n, m = sample.size, future_size(m, sample.size)
    if _has_more_orderings(n, m, _MAX_LISTED_COUNTS // (n + 1)):
        raise InputError(f"n = {n} and m = {m} have too many orderings to list. Use mc.npi.orderings.")
    intervals = Intervals.of(sample[None], m)
    ranks = np.array(list(itertools.combinations(range(n + m), n)))[::-1]
    counts = np.diff(ranks, axis=1, prepend=-1, append=n + m) - 1
    estimate, edges = float(intervals.mean[0]), intervals.edges[0]
    lower, upper = (estimate + (counts * ends).sum(axis=1) / m for ends in (edges[:-1], edges[1:]))
    return AllOrderings(counts, lower, upper, estimate)


def _has_more_orderings(n: int, m: int, limit: int) -> bool:
    return min(n, m) > 40 or math.comb(n + m, m) > limit


def is_enumerable(n: int, m: int, statistic: Statistic) -> bool:
    return not _has_more_orderings(n, m, _MAX_ENUMERATED if statistic.name == "mean" else _MAX_LISTED_COUNTS // m)


def enumerated_shares(intervals: Intervals, statistic: Statistic, epsilon: Thresholds) -> Floats:
    """Lower and upper RP by ε over all orderings, for one sample."""
    n, m = intervals.n, intervals.m
    total = math.comb(n + m, m)
    within = ThresholdCounts(epsilon, np.array([total]), slack([intervals], statistic).repeat(2))
    if statistic.name == "mean":
        walk, depth = Walk.start(n, m), 0
        for count in split_draws(total, 4):
            means, depth = next_means(intervals.edges[0], m, walk, depth, count)
            within.add(distances(means))
    else:
        orderings = itertools.combinations_with_replacement(range(n + 1), m)
        for count in split_draws(total, m):
            places = np.fromiter(itertools.chain.from_iterable(itertools.islice(orderings, count)), np.int32)
            within.add(distances(ranges(intervals, statistic, places.reshape(count, m))))
    return within.shares()[:, 0]
