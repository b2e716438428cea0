"""Tests that rest on ranks, bounded over sampled orderings.

A rank statistic is least when every future lies just above its interval's left end, and greatest when just below its
right end. So each test works on counts at *positions*: a data value itself, or just below or above one. Futures tie
only at a data value, which is where an interval has no width.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcengine._random.streams import Seed
from mcengine._utils.validation import Floats, Ints, finite_number, finite_sample, whole_number
from mcengine.npi import null_laws
from mcengine.npi.decisions import DecisionBounds, by_orderings
from mcengine.npi.null_laws import Alternative, accepted, normal_sides, sides, tail_levels
from mcengine.npi.support import UNBOUNDED, edges_of

_MOST_SIGN_FLIPS = 13  # up to this many tied values SciPy tries every pattern of signs


class _Positions(NamedTuple):
    """A sample's positions among sorted distinct values: 3·place at a value, and one less or more beside it."""

    data: Ints
    left: Ints
    """For each of the n + 1 intervals, that of a future at its left end."""
    right: Ints

    @classmethod
    def of(cls, sample: Floats, values: Floats, origin: int = 0) -> "_Positions":
        edges = 3 * (np.searchsorted(values, edges_of(sample[None], UNBOUNDED)[0]) - origin)
        has_width = edges[1:] > edges[:-1]
        return cls(edges[1:-1], edges[:-1] + has_width, edges[1:] - has_width)


def signed_rank_test(
    y: ArrayLike,
    median: float = 0,
    *,
    alternative: Alternative = "two-sided",
    alpha: float = 0.05,
    n_o: int = 10_000,
    rng: Seed = None,
) -> DecisionBounds:
    """Wilcoxon's test, by the sum of the ranks of the values above `median`.

    Values that equal `median` are dropped, and ties share their ranks. With either, it decides as
    `scipy.stats.wilcoxon` does.
    """
    sample, levels = finite_sample("y", y) - finite_number("median", median), tail_levels(alpha, alternative)
    values = np.unique([-np.inf, 0, np.inf, *sample, *-sample])
    own, untied = _Positions.of(sample, values, values.size // 2), null_laws.signed_rank(sample.size, levels)

    def decide(at: Ints, places: Ints) -> tuple[Floats, Ints]:
        sizes, columns = np.unique(np.abs(at), return_inverse=True)
        positive, negative = (_counts(places, columns, sizes.size, is_kept) for is_kept in (at > 0, at < 0))
        counts = positive + negative
        midranks = counts.cumsum(axis=1) - (counts - 1) / 2
        statistic, n, ties = np.einsum("ij,ij->i", positive, midranks), counts.sum(axis=1), _ties(counts, sizes)
        if sample.size > _MOST_SIGN_FLIPS:
            tied = normal_sides(statistic - n * (n + 1) / 4, (n * (n + 1) * (2 * n + 1) - ties / 2) / 24, 0, levels)
        else:
            in_order = np.sort(columns[places], axis=1)
            own_ranks = np.arange(1, sample.size + 1) - (sample.size - n[:, None])
            ranks = np.where(sizes[in_order] % 3, own_ranks, np.take_along_axis(midranks, in_order, axis=1))
            tied = null_laws.sign_flip_sides(statistic, ranks * (sizes[in_order] > 0), levels)
        return statistic, np.where((ties > 0) | (n < sample.size), tied, sides(statistic, *untied))

    def extremes(places: Ints) -> Ints:
        return np.array([decide(at, places)[1] for at in (own.left, own.right)])

    return by_orderings([sample], extremes, *decide(own.data, _each(sample)), n_o, rng)


def rank_sum_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    alternative: Alternative = "two-sided",
    alpha: float = 0.05,
    n_o: int = 10_000,
    rng: Seed = None,
) -> DecisionBounds:
    """Mann and Whitney's test, by the number of pairs with x above y.

    A tie counts as half. With ties, it decides as `scipy.stats.mannwhitneyu` does.
    """
    samples, levels = [finite_sample("x", x), finite_sample("y", y)], tail_levels(alpha, alternative)
    (first, second), sizes = _pooled_positions(samples), [sample.size for sample in samples]
    pairs, n, untied = sizes[0] * sizes[1], sum(sizes), null_laws.rank_sum(sizes[0], sizes[1], levels)

    def decide(x_at: Ints, y_at: Ints, x_places: Ints, y_places: Ints) -> tuple[Floats, Ints]:
        used, columns = np.unique(np.concatenate([x_at, y_at]), return_inverse=True)
        xs, ys = _counts(x_places, columns, used.size), _counts(y_places, columns[x_at.size :], used.size)
        statistic, ties = np.einsum("ij,ij->i", xs, ys.cumsum(axis=1) - ys / 2), _ties(xs + ys, used)
        tied = normal_sides(statistic - pairs / 2, pairs * (n + 1 - ties / (n * (n - 1))) / 12, 0.5, levels)
        return statistic, np.where(ties > 0, tied, sides(statistic, *untied))

    def extremes(*places: Ints) -> Ints:
        return np.array([decide(*at, *places)[1] for at in ((first.left, second.right), (first.right, second.left))])

    return by_orderings(samples, extremes, *decide(first.data, second.data, *map(_each, samples)), n_o, rng)


def precedence_test(
    x: ArrayLike, y: ArrayLike, r: int, *, alpha: float = 0.05, n_o: int = 10_000, rng: Seed = None
) -> DecisionBounds:
    """Reject, in favour of longer lifetimes y, if many of x fail before the r-th of y. A tie is not before."""
    samples = [finite_sample("x", x), finite_sample("y", y)]
    (first, second), r = _pooled_positions(samples), whole_number("r", r, 1, samples[1].size)
    region = accepted(null_laws.precedence(samples[0].size, samples[1].size, r), tail_levels(alpha, "greater"))

    def decide(x_at: Ints, y_at: Ints, x_places: Ints, y_places: Ints) -> tuple[Floats, Ints]:
        statistic = (x_at[x_places] < y_at[y_places[:, r - 1, None]]).sum(axis=1)
        return statistic, sides(statistic, *region)

    def extremes(*places: Ints) -> Ints:
        return np.array([decide(*at, *places)[1] for at in ((first.right, second.left), (first.left, second.right))])

    return by_orderings(samples, extremes, *decide(first.data, second.data, *map(_each, samples)), n_o, rng)


def _pooled_positions(samples: list[Floats]) -> list[_Positions]:
    values = np.unique(np.concatenate([*samples, [-np.inf, np.inf]]))
    return [_Positions.of(sample, values) for sample in samples]


def _each(sample: Floats) -> Ints:
    """The data as one row of places."""
    return np.arange(sample.size)[None]


def _counts(places: Ints, columns: Ints, width: int, is_kept: ArrayLike = True) -> Ints:
    """For each row of `places`, how many fall into each column."""
    flat = np.where(is_kept, columns, width)[places] + np.arange(len(places))[:, None] * (width + 1)
    return np.bincount(flat.ravel(), minlength=len(places) * (width + 1)).reshape(-1, width + 1)[:, :width]


def _ties(counts: Ints, positions: Ints) -> Floats:
    """Σ(t³ − t) over the groups of tied values."""
    groups = counts[:, positions % 3 == 0].astype(float)
    return (groups * (groups * groups - 1)).sum(axis=1)
