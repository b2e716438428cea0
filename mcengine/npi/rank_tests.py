"""Tests that rest on ranks, bounded over sampled orderings.

A rank statistic is least when every future lies just above its interval's left end, and greatest when just below its
right end. So each test works on counts at *positions*: a data value itself, or just below or above one. Futures tie
only at a data value, which is where an interval has no width.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcengine._random.streams import Seed
from mcengine._utils.validation import Floats, Ints, finite_number, finite_sample, whole_number
from mcengine.npi import null_distributions
from mcengine.npi.decisions import by_orderings
from mcengine.npi.null_distributions import Alternative, accepted, normal_sides, sides, tail_levels
from mcengine.npi.results import DecisionBounds
from mcengine.npi.support import UNBOUNDED, edges_of

_MOST_SIGN_FLIPS = 13  # up to this many tied values SciPy tries every pattern of signs


class _Positions(NamedTuple):
    """A sample's positions among sorted distinct values: 3·place at a value, and one less or more beside it."""

    data: Ints
    left: Ints
    """For each of the n + 1 intervals, that of a future at its left end."""
    right: Ints


def _positions(sample: Floats, values: Floats) -> _Positions:
    """`values` are symmetric about 0, so that a position has its value's sign."""
    edges = 3 * (np.searchsorted(values, edges_of(sample[None], UNBOUNDED)[0]) - values.size // 2)
    has_width = edges[1:] > edges[:-1]
    return _Positions(edges[1:-1], edges[:-1] + has_width, edges[1:] - has_width)


def signed_rank_test(
    y: ArrayLike,
    median: float = 0,
    *,
    alternative: Alternative = "two-sided",
    alpha: float = 0.05,
    n_o: int = 10_000,
    rng: Seed = None,
) -> DecisionBounds:
    """Apply Wilcoxon's signed-rank test, and bound the decision's reproducibility by sampled orderings.

    The statistic is the sum of the ranks of the values above `median`. Values that equal `median` are dropped, and
    ties share their ranks. With either, it decides as `scipy.stats.wilcoxon` does.

    Parameters
    ----------
    y : array_like
        The sample: at least two finite numbers, in any order. Ties are allowed.
    median : float
        The median under the null hypothesis.
    alternative : {"two-sided", "greater", "less"}
        Where the truth lies under the alternative hypothesis.
    alpha : float
        The significance level.
    n_o : int
        The number of orderings to sample.
    rng : int or numpy.random.Generator, optional
        The seed or the source of the random draws.

    Returns
    -------
    DecisionBounds
        The decision `rejects`, the `statistic`, and the `lower` and `upper` probability that a repeat of the same
        size comes to the same decision.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Section 4 reviews the method and gives its sources.

    Examples
    --------
    >>> result = mc.npi.signed_rank_test([2.9, 3.2, 0.7, -0.4, 2.8, 5.1, 1.8], rng=1)
    >>> result.rejects, round(result.lower, 2), round(result.upper, 2)
    (True, 0.36, 0.78)
    """
    sample = finite_sample("y", y) - finite_number("median", median)
    levels = tail_levels(alpha, alternative)
    untied = null_distributions.signed_rank(sample.size, levels)

    def decide(at: Ints, places: Ints) -> tuple[Floats, Ints]:
        sizes, columns = np.unique(np.abs(at), return_inverse=True)
        positive, negative = (_counts(places, columns, sizes.size, is_kept) for is_kept in (at > 0, at < 0))
        counts = positive + negative
        midranks = counts.cumsum(axis=1) - (counts - 1) / 2
        statistic = np.einsum("ij,ij->i", positive, midranks)
        n, ties = counts.sum(axis=1), _ties(counts, sizes)
        if sample.size > _MOST_SIGN_FLIPS:
            tied = normal_sides(statistic - n * (n + 1) / 4, (n * (n + 1) * (2 * n + 1) - ties / 2) / 24, 0, levels)
        else:
            in_order = np.sort(columns[places], axis=1)
            own_ranks = np.arange(1, sample.size + 1) - (sample.size - n[:, None])
            ranks = np.where(sizes[in_order] % 3, own_ranks, np.take_along_axis(midranks, in_order, axis=1))
            tied = null_distributions.sign_flip_sides(statistic, np.where(sizes[in_order], ranks, 0), levels)
        return statistic, np.where((ties > 0) | (n < sample.size), tied, sides(statistic, *untied))

    return _by_positions([sample], decide, n_o, rng)


def rank_sum_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    alternative: Alternative = "two-sided",
    alpha: float = 0.05,
    n_o: int = 10_000,
    rng: Seed = None,
) -> DecisionBounds:
    """Apply Mann and Whitney's test, and bound the decision's reproducibility by sampled orderings.

    The statistic is the number of pairs with x above y, where a tie counts as half. With ties, it decides as
    `scipy.stats.mannwhitneyu` does.

    Parameters
    ----------
    x : array_like
        The first sample: at least two finite numbers.
    y : array_like
        The second sample, independent of the first.
    alternative : {"two-sided", "greater", "less"}
        How `x` compares with `y` under the alternative hypothesis.
    alpha : float
        The significance level.
    n_o : int
        The number of orderings to sample.
    rng : int or numpy.random.Generator, optional
        The seed or the source of the random draws.

    Returns
    -------
    DecisionBounds
        The decision `rejects`, the `statistic`, and the `lower` and `upper` probability that a repeat of the same
        size comes to the same decision.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Section 4 reviews the method and gives its sources.

    Examples
    --------
    >>> x, y = [4.1, 5.6, 3.3, 6.2, 4.8, 5.3, 3.9], [2.9, 3.2, 0.7, -0.4, 2.8, 5.1, 1.8]
    >>> result = mc.npi.rank_sum_test(x, y, rng=1)
    >>> result.rejects, round(result.lower, 2), round(result.upper, 2)
    (True, 0.35, 0.9)
    """
    samples, levels = [finite_sample("x", x), finite_sample("y", y)], tail_levels(alpha, alternative)
    n_x, n_y = (sample.size for sample in samples)
    pairs, n = n_x * n_y, n_x + n_y
    untied = null_distributions.rank_sum(n_x, n_y, levels)

    def decide(x_at: Ints, y_at: Ints, x_places: Ints, y_places: Ints) -> tuple[Floats, Ints]:
        used, columns = np.unique(np.concatenate([x_at, y_at]), return_inverse=True)
        xs, ys = _counts(x_places, columns, used.size), _counts(y_places, columns[x_at.size :], used.size)
        statistic = np.einsum("ij,ij->i", xs, ys.cumsum(axis=1) - ys / 2)
        ties = _ties(xs + ys, used)
        tied = normal_sides(statistic - pairs / 2, pairs * (n + 1 - ties / (n * (n - 1))) / 12, 0.5, levels)
        return statistic, np.where(ties > 0, tied, sides(statistic, *untied))

    return _by_positions(samples, decide, n_o, rng)


def precedence_test(
    x: ArrayLike, y: ArrayLike, r: int, *, alpha: float = 0.05, n_o: int = 10_000, rng: Seed = None
) -> DecisionBounds:
    """Apply the precedence test, and bound the decision's reproducibility by sampled orderings.

    It rejects, in favour of longer lifetimes y, if many of x fail before the r-th of y. A tie is not before.

    Parameters
    ----------
    x : array_like
        The first group's lifetimes: at least two finite numbers.
    y : array_like
        The second group's, which are longer under the alternative hypothesis.
    r : int
        The failure among `y` at which the test ends, counted from 1.
    alpha : float
        The significance level.
    n_o : int
        The number of orderings to sample.
    rng : int or numpy.random.Generator, optional
        The seed or the source of the random draws.

    Returns
    -------
    DecisionBounds
        The decision `rejects`, the `statistic`, and the `lower` and `upper` probability that a repeat of the same
        size comes to the same decision.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Section 4 reviews the method and gives its sources.

    Examples
    --------
    >>> result = mc.npi.precedence_test([1, 2, 3, 4, 5, 9], [6, 7, 8, 10, 11, 12], 1, rng=1)
    >>> result.rejects, round(result.lower, 2), round(result.upper, 2)
    (True, 0.37, 0.92)
    """
    samples = [finite_sample("x", x), finite_sample("y", y)]
    n_x, n_y = (sample.size for sample in samples)
    r = whole_number("r", r, 1, n_y)
    region = accepted(null_distributions.precedence(n_x, n_y, r), tail_levels(alpha, "greater"))

    def decide(x_at: Ints, y_at: Ints, x_places: Ints, y_places: Ints) -> tuple[Floats, Ints]:
        statistic = (x_at[x_places] < y_at[y_places[:, r - 1, None]]).sum(axis=1)
        return statistic, sides(statistic, *region)

    return _by_positions(samples, decide, n_o, rng)


def _by_positions(samples: list[Floats], decide: Any, n_o: int, rng: Seed) -> DecisionBounds:
    """`decide` takes each sample's positions and then each one's places, and gives the statistic and its `sides`."""
    pooled = np.concatenate([*samples, [0, np.inf]])
    values = np.union1d(pooled, -pooled)
    first, *others = (_positions(sample, values) for sample in samples)
    # A statistic is extreme with the first sample's futures at one end, and the other's at the opposite end.
    corners = [first.left, *(other.right for other in others)], [first.right, *(other.left for other in others)]

    def extremes(*places: Ints) -> Ints:
        return np.array([decide(*corner, *places)[1] for corner in corners])

    own_places = (np.arange(sample.size)[None] for sample in samples)
    statistic, side = decide(first.data, *(other.data for other in others), *own_places)
    return by_orderings(samples, extremes, statistic, side, n_o, rng)


def _counts(places: Ints, columns: Ints, width: int, is_kept: ArrayLike = True) -> Ints:
    """For each row of `places`, how many fall into each column."""
    flat = np.where(is_kept, columns, width)[places] + np.arange(len(places))[:, None] * (width + 1)
    return np.bincount(flat.ravel(), minlength=len(places) * (width + 1)).reshape(-1, width + 1)[:, :width]


def _ties(counts: Ints, positions: Ints) -> Floats:
    """Σ(t³ − t) over the groups of tied values."""
    groups = counts[:, positions % 3 == 0].astype(float)
    return (groups * (groups * groups - 1)).sum(axis=1)
