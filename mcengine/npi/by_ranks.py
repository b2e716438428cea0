"""Tests that rest on ranks, bounded over sampled orderings."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcengine.npi import null_laws
from mcengine.npi.decisions import DecisionBounds, by_orderings
from mcengine.npi.null_laws import Alternative, accepted, tail_levels
from mcengine.npi.support import edges_of
from mcengine.streams import Seed
from mcengine.validation import Floats, Ints, finite_number, finite_sample, whole_number


def signed_rank_test(
    y: ArrayLike,
    median: float = 0,
    *,
    alternative: Alternative = "two-sided",
    alpha: float = 0.05,
    n_o: int = 10_000,
    rng: Seed = None,
) -> DecisionBounds:
    """Wilcoxon's test, by the number of pairs whose sum is positive. A tie counts as half."""
    sample = finite_sample("y", y) - finite_number("median", median)
    sample = finite_sample("y, without the values that equal the median,", sample[sample != 0])
    edges = _open_edges(sample)
    observed = (_pairs_above(sample, -sample) + (sample > 0).sum()) / 2

    def ends(places: Ints) -> Floats:
        counts = _counts(places, sample.size)
        pairs = (
            _cross(counts, counts, x, -x, side) + counts @ is_up
            for x, side, is_up in ((edges[:-1], "right", edges[:-1] >= 0), (edges[1:], "left", edges[1:] > 0))
        )
        return np.array(list(pairs)) / 2

    return by_orderings(
        [sample], ends, observed, null_laws.signed_rank(sample.size, tail_levels(alpha, alternative)), n_o, rng
    )


def rank_sum_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    alternative: Alternative = "two-sided",
    alpha: float = 0.05,
    n_o: int = 10_000,
    rng: Seed = None,
) -> DecisionBounds:
    """Mann and Whitney's test, by the number of pairs with x above y. A tie counts as half."""
    samples = [finite_sample("x", x), finite_sample("y", y)]
    first, second = map(_open_edges, samples)

    def ends(*places: Ints) -> Floats:
        xs, ys = (_counts(each, sample.size) for each, sample in zip(places, samples, strict=True))
        return np.array(
            [_cross(xs, ys, first[:-1], second[1:], "right"), _cross(xs, ys, first[1:], second[:-1], "left")]
        )

    region = null_laws.rank_sum(samples[0].size, samples[1].size, tail_levels(alpha, alternative))
    return by_orderings(samples, ends, _pairs_above(*samples), region, n_o, rng)


def precedence_test(
    x: ArrayLike, y: ArrayLike, r: int, *, alpha: float = 0.05, n_o: int = 10_000, rng: Seed = None
) -> DecisionBounds:
    """Reject, in favour of longer lifetimes y, if many of x fail before the r-th of y."""
    samples = [finite_sample("x", x), finite_sample("y", y)]
    (first, second), r = map(_open_edges, samples), whole_number("r", r, 1, samples[1].size)

    def ends(xs: Ints, ys: Ints) -> Floats:
        stop = ys[:, r - 1, None]
        return np.array([first[xs + 1] <= second[stop], first[xs] < second[stop + 1]]).sum(axis=2)

    region = accepted(null_laws.precedence(samples[0].size, samples[1].size, r), tail_levels(alpha, "greater"))
    return by_orderings(samples, ends, (samples[0] < second[r]).sum(), region, n_o, rng)


def _open_edges(sample: Floats) -> Floats:
    return edges_of(sample[None], (-math.inf, math.inf))[0]


def _pairs_above(first: Floats, second: Floats) -> float:
    ordered = np.sort(second)
    return float(np.searchsorted(ordered, first, "left").sum() + np.searchsorted(ordered, first, "right").sum()) / 2


def _counts(places: Ints, n: int) -> Ints:
    flat = places + np.arange(len(places))[:, None] * (n + 1)
    return np.bincount(flat.ravel(), minlength=len(places) * (n + 1)).reshape(-1, n + 1)


def _cross(first: Ints, second: Ints, at_first: Floats, at_second: Floats, side: Any) -> Ints:
    """The pairs in which the first value is above the second or, with "right", not below it."""
    order = np.argsort(at_second, kind="stable")
    fewer = np.pad(second[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    return (first * fewer[:, np.searchsorted(at_second[order], at_first, side)]).sum(axis=1)
