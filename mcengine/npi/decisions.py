"""The reproducibility of a test: the probability that a repeat of the same size comes to the same decision."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike

from mcengine.errors import InputError
from mcengine.npi import bernoulli, null_laws
from mcengine.npi.curves import pieces
from mcengine.npi.lanes import widen
from mcengine.npi.null_laws import Alternative, accepted, tail_levels
from mcengine.npi.resampling import resample
from mcengine.npi.sampling import GROUP, sample_orderings
from mcengine.npi.support import Intervals, Support, bounds_of, edges_of, finite_support
from mcengine.npi.tally import MAX_DRAWS
from mcengine.streams import Seed, seeded_states
from mcengine.validation import Floats, Ints, finite_number, finite_sample, whole_number


@dataclass(frozen=True)
class DecisionBounds:
    """The standard errors are zero where nothing was sampled."""

    rejects: bool
    statistic: float
    lower: float
    upper: float
    lower_se: float = 0.0
    upper_se: float = 0.0


@dataclass(frozen=True)
class DecisionBootstrap:
    rejects: bool
    rp: float
    se: float


def quantile_test(
    y: ArrayLike, share: float, value: float, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """Test that the `share` quantile is `value`, by the number of observations above it. Those equal are dropped."""
    sample, value = finite_sample("y", y), finite_number("value", value)
    chance = 1 - finite_number("share", share, 0, 1)
    return _by_count(int((sample > value).sum()), int((sample != value).sum()), chance, tail_levels(alpha, alternative))


def sign_test(
    y: ArrayLike, median: float = 0, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """The quantile test of the median."""
    return quantile_test(y, 0.5, median, alternative=alternative, alpha=alpha)


def prevalence_test(
    answers: ArrayLike,
    design: Any,
    prevalence: float,
    *,
    alternative: Alternative = "two-sided",
    alpha: float = 0.05,
) -> DecisionBounds:
    """The exact binomial test of a prevalence, from the answers (1 or 0) to a yes/no design."""
    if not hasattr(design, "chances_of_yes"):
        raise InputError("design must be one with a single yes/no answer, such as mc.designs.Warner(p=0.7).")
    no, yes = map(int, design.as_survey(design.checked(answers, None, None))[0, 0])
    (without, carrier), levels = design.chances_of_yes(), tail_levels(alpha, alternative)
    chance = without + (carrier - without) * finite_number("prevalence", prevalence, 0, 1)
    return _by_count(yes, yes + no, chance, levels if carrier > without else levels[::-1])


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

    return _by_orderings(
        [sample],
        ends,
        observed,
        null_laws.signed_rank(sample.size, tail_levels(alpha, alternative)),
        n_o,
        rng,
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
            [
                _cross(xs, ys, first[:-1], second[1:], "right"),
                _cross(xs, ys, first[1:], second[:-1], "left"),
            ]
        )

    region = null_laws.rank_sum(samples[0].size, samples[1].size, tail_levels(alpha, alternative))
    return _by_orderings(samples, ends, _pairs_above(*samples), region, n_o, rng)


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
    return _by_orderings(samples, ends, (samples[0] < second[r]).sum(), region, n_o, rng)


def likelihood_ratio_test(
    y: ArrayLike,
    null: float,
    alternative: float,
    *,
    family: Literal["normal", "exponential"] = "normal",
    sd: float = 1.0,
    alpha: float = 0.05,
    n_o: int = 10_000,
    rng: Seed = None,
) -> DecisionBounds:
    """Test between two values of a normal mean of known `sd`, or of an exponential mean. The statistic is the mean."""
    sample, is_above = (
        finite_sample("y", y),
        finite_number("alternative", alternative) > finite_number("null", null),
    )
    share, (low, high) = max(tail_levels(alpha, "less")), finite_support(sample)
    share = 1 - share if is_above else share
    if family not in ("normal", "exponential") or null == alternative or not (sd if family == "normal" else null) > 0:
        raise InputError(
            'Give two different means, and family="normal" with a positive sd or "exponential" with positive means.'
        )
    if family == "normal":
        critical = NormalDist(null, sd / math.sqrt(sample.size)).inv_cdf(share)
    else:
        critical, low = null * scipy.special.gammaincinv(sample.size, share) / sample.size, max(low, 0)
    edges = edges_of(sample[None], (low, high))[0]
    region = (-math.inf, critical) if is_above else (critical, math.inf)
    return _by_orderings(
        [sample],
        lambda places: np.array([edges[places], edges[places + 1]]).mean(axis=2),
        sample.mean(),
        region,
        n_o,
        rng,
    )


def bootstrap_test(
    test: Callable[..., Any],
    *samples: ArrayLike,
    alpha: float = 0.05,
    n_b: int = 1000,
    support: Support = "paper",
    rng: Seed = None,
) -> DecisionBootstrap:
    """Any test, by the NPI bootstrap of each sample.

    `test(*samples)` returns whether it rejects, a p-value, or an object with a `pvalue`, as SciPy's tests do.
    One that takes `axis` gets many resamples at once.
    """
    data, n_b = (
        [finite_sample("sample", sample) for sample in samples],
        whole_number("n_b", n_b, 1, MAX_DRAWS),
    )
    if not (callable(test) and data):
        raise InputError("Give a function, and then the samples that it tests.")
    level, has_axis = max(tail_levels(alpha, "less")), "axis" in inspect.signature(test).parameters

    def rejects(*rows: Floats) -> Any:
        results = [test(*rows, axis=1)] if has_axis else map(test, *rows)
        found = np.ravel([getattr(result, "pvalue", result) for result in results])
        if found.size != len(rows[0]) or not ((found >= 0) & (found <= 1)).all():
            raise InputError("The test must return true or false, or one p-value, for every sample.")
        return found if found.dtype == bool else found <= level

    groups = [Intervals.of(sample[None], sample.size, bounds_of(support)) for sample in data]
    streams, decision, same = (
        widen(seeded_states(rng, len(data))),
        rejects(*(sample[None].copy() for sample in data))[0],
        0,
    )
    for count in pieces(n_b, sum(sample.size for sample in data)):
        futures = (
            resample(group, streams[g : g + 1], count, True)[1][0] + group.mean for g, group in enumerate(groups)
        )
        same += int((rejects(*futures) == decision).sum())
    return DecisionBootstrap(bool(decision), same / n_b, math.sqrt(same * (n_b - same) / n_b**3))


def _by_count(successes: int, n: int, chance: float, levels: tuple[float, float]) -> DecisionBounds:
    if not n:
        raise InputError("Every observation equals the value that is tested, so there is nothing to count.")
    low, high = accepted(null_laws.binomial(n, chance), levels)
    lower, upper = map(float, bernoulli.within(successes, n, n, np.array(low), np.array(high)))
    return _decision(successes, (low, high), lower, upper, math.inf)


def _by_orderings(
    samples: Sequence[Floats],
    ends: Callable[..., Floats],
    observed: float,
    region: tuple[float, float],
    n_o: int,
    rng: Seed,
) -> DecisionBounds:
    """`ends` gives the statistic's range, from the futures' intervals in each sample."""
    groups, n_o = (
        [Intervals.of(sample[None], sample.size) for sample in samples],
        whole_number("n_o", n_o, 1, MAX_DRAWS),
    )
    streams, must, can = widen(seeded_states(rng, len(samples))), 0, 0
    for count in pieces(n_o, sum(sample.size for sample in samples), GROUP):
        found = ends(
            *(sample_orderings(group, streams[g : g + 1], count, True)[1][0] for g, group in enumerate(groups))
        )
        least, most = found.min(axis=0), found.max(axis=0)  # with ties, the ends may come in either order
        must += int(((region[0] <= least) & (most <= region[1])).sum())
        can += int(((region[0] <= most) & (least <= region[1])).sum())
    return _decision(observed, region, must / n_o, can / n_o, n_o)


def _decision(observed: float, region: tuple[float, float], lower: float, upper: float, n_o: float) -> DecisionBounds:
    """`lower` and `upper` are those of not rejecting."""
    rejects = not region[0] <= observed <= region[1]
    bounds = (1 - upper, 1 - lower) if rejects else (lower, upper)
    return DecisionBounds(rejects, float(observed), *bounds, *(math.sqrt(p * (1 - p) / n_o) for p in bounds))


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
