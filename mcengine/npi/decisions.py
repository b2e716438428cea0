"""The reproducibility of a test: the probability that a repeat of the same size comes to the same decision."""

import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike

from mcengine._random.simd import widen
from mcengine._random.streams import Seed, seeded_states
from mcengine._utils.proportions import share_se
from mcengine._utils.validation import Floats, Ints, finite_number, finite_sample, whole_number
from mcengine.errors import InputError
from mcengine.npi.curves import pieces
from mcengine.npi.null_laws import sides, tail_levels
from mcengine.npi.resampling import resample
from mcengine.npi.sampling import GROUP, sample_orderings
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Bounds, Intervals, Support, bounds_of, edges_of
from mcengine.npi.threshold_counts import MAX_DRAWS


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
    sample, is_above = (finite_sample("y", y), finite_number("alternative", alternative) > finite_number("null", null))
    share = max(tail_levels(alpha, "less"))
    share = 1 - share if is_above else share
    if family not in ("normal", "exponential") or null == alternative or not (sd if family == "normal" else null) > 0:
        raise InputError(
            'Give two different means, and family="normal" with a positive sd or "exponential" with positive means.'
        )
    if family == "normal":
        critical = NormalDist(null, sd / math.sqrt(sample.size)).inv_cdf(share)
    else:
        if sample.min() < 0:
            raise InputError(f"An exponential value cannot be negative, and y holds {sample.min():g}.")
        critical = null * scipy.special.gammaincinv(sample.size, share) / sample.size
    edges = edges_of(sample[None], Bounds(floor=-math.inf if family == "normal" else 0))[0]
    region = (-math.inf, critical) if is_above else (critical, math.inf)
    mean = sample.mean(keepdims=True)

    def extremes(places: Ints) -> Ints:
        return sides(Statistic("mean").range(edges, places), *region)

    return by_orderings([sample], extremes, mean, sides(mean, *region), n_o, rng)


def bootstrap_test(
    test: Callable[..., Any],
    *samples: ArrayLike,
    alpha: float = 0.05,
    n_b: int = 1000,
    support: Support = "paper",
    rng: Seed = None,
) -> DecisionBootstrap:
    """Any test, by the NPI bootstrap of each of its independent samples.

    `test(*samples)` returns whether it rejects, a p-value, or an object with a `pvalue`, as SciPy's tests do.
    One that takes `axis` gets many resamples at once. A resample whose p-value is NaN, as when all its values tie,
    does not reject.
    """
    data, n_b = ([finite_sample("sample", sample) for sample in samples], whole_number("n_b", n_b, 1, MAX_DRAWS))
    if not (callable(test) and data):
        raise InputError("Give a function, and then the samples that it tests.")
    level, has_axis = max(tail_levels(alpha, "less")), "axis" in inspect.signature(test).parameters

    def p_values(*rows: Floats) -> Floats:
        results = [test(*rows, axis=1)] if has_axis else map(test, *rows)
        found = np.ravel([getattr(result, "pvalue", result) for result in results])
        if found.size != len(rows[0]) or found.dtype.kind not in "biuf" or ((found < 0) | (found > 1)).any():
            raise InputError("The test must return true or false, or one p-value, for every sample.")
        return 1.0 - found if found.dtype == bool else found

    groups = [Intervals.uncentred(sample, sample.size, bounds_of(support)) for sample in data]
    streams = widen(seeded_states(rng, len(data)))
    (observed,) = p_values(*(sample[None].copy() for sample in data))
    if math.isnan(observed):
        raise InputError("The test gives the samples themselves a p-value of NaN, so there is no decision to repeat.")
    if len(data) > 1:
        shuffled = [*data[:-1], np.random.default_rng(0).permutation(data[-1])]
        again, unpaired = (p_values(*(sample[None].copy() for sample in each))[0] for each in (data, shuffled))
        if again == observed and not math.isclose(unpaired, observed, rel_tol=1e-6):
            raise InputError(
                "The test pairs its samples, but each is resampled by itself. Give a one-sample test and the "
                "differences instead."
            )
    rejected, same = observed <= level, 0
    for count in pieces(n_b, sum(sample.size for sample in data)):
        futures = [resample(group, streams[g : g + 1], count, True)[1][0] for g, group in enumerate(groups)]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of resamples with no spread
            same += int(((p_values(*futures) <= level) == rejected).sum())
    return DecisionBootstrap(bool(rejected), same / n_b, float(share_se(np.array(same / n_b), n_b)))


def by_orderings(
    samples: Sequence[Floats], extremes: Callable[..., Ints], statistic: Floats, side: Ints, n_o: int, rng: Seed
) -> DecisionBounds:
    """From the futures' intervals in each sample, `extremes` gives the `sides` of the statistic's two extremes.

    `statistic` and `side` hold the one value of the data themselves.
    """
    groups = [Intervals.of(sample[None], sample.size) for sample in samples]
    n_o = whole_number("n_o", n_o, 1, MAX_DRAWS)
    streams, must, can = widen(seeded_states(rng, len(samples))), 0, 0
    for count in pieces(n_o, sum(sample.size for sample in samples), GROUP):
        places = (sample_orderings(group, streams[g : g + 1], count, True)[1][0] for g, group in enumerate(groups))
        first, second = extremes(*places)
        must += int(((first == 0) & (second == 0)).sum())
        can += int((first * second <= 0).sum())
    return decision(statistic[0], side[0] != 0, must / n_o, can / n_o, n_o)


def decision(statistic: float, rejects: bool, lower: float, upper: float, n_o: float) -> DecisionBounds:
    """`lower` and `upper` are those of not rejecting."""
    bounds = (1 - upper, 1 - lower) if rejects else (lower, upper)
    return DecisionBounds(bool(rejects), float(statistic), *bounds, *share_se(np.array(bounds), n_o).tolist())
