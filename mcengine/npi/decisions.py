"""The reproducibility of a test: the probability that a repeat of the same size comes to the same decision."""

import inspect
import math
import warnings
from collections.abc import Callable, Sequence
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
from mcengine.npi.curves import split_draws
from mcengine.npi.kernels.bootstrap import resampled_values
from mcengine.npi.kernels.orderings import GROUP, sample_orderings
from mcengine.npi.null_distributions import sides, tail_levels
from mcengine.npi.results import DecisionBootstrap, DecisionBounds
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Bounds, Intervals, Support, bounds_of, edges_of
from mcengine.npi.threshold_counts import MAX_DRAWS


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
    """Test between two means, and bound the decision's reproducibility by sampled orderings.

    The statistic is the sample's mean.

    Parameters
    ----------
    y : array_like
        The sample: at least two finite numbers, in any order. Ties are allowed.
    null : float
        The mean under the null hypothesis.
    alternative : float
        The mean under the alternative hypothesis.
    family : {"normal", "exponential"}
        The distribution under both hypotheses.
    sd : float
        The normal distribution's known standard deviation.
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
    >>> result = mc.npi.likelihood_ratio_test([2.9, 3.2, 0.7, -0.4, 2.8, 5.1, 1.8], 0, 2, sd=2, rng=1)
    >>> result.rejects, round(result.lower, 2), round(result.upper, 2)
    (True, 0.69, 0.95)
    """
    sample = finite_sample("y", y)
    is_above = finite_number("alternative", alternative) > finite_number("null", null)
    level, _ = tail_levels(alpha, "less")
    share = 1 - level if is_above else level
    scale = sd if family == "normal" else min(null, alternative)
    if family not in ("normal", "exponential") or null == alternative or not scale > 0:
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
    """Estimate the reproducibility of any test, by the NPI bootstrap of each of its samples.

    A resample whose p-value is NaN, as when all its values tie, does not reject.

    Parameters
    ----------
    test : callable
        Takes the samples, and returns whether it rejects, a p-value, or an object with a `pvalue`, as SciPy's tests
        do. One that takes `axis` gets many resamples at once.
    *samples : array_like
        Independent samples. Give a paired test as a one-sample test of the differences.
    alpha : float
        The significance level.
    n_b : int
        The number of resamples.
    support : {"paper", "unbounded"} or tuple
        The values that are possible: "paper" for the range widened by the largest gap, "unbounded", or two ends
        such as ``(0, math.inf)``. An end that is None, as in ``(0, None)``, follows the paper's rule.
    rng : int or numpy.random.Generator, optional
        The seed or the source of the random draws.

    Returns
    -------
    DecisionBootstrap
        The decision `rejects`, the share `rp` of resamples with the same decision, and its `se`.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Section 4 reviews the method and gives its sources.

    Examples
    --------
    >>> from scipy import stats
    >>> x, y = [4.1, 5.6, 3.3, 6.2, 4.8, 5.3, 3.9], [2.9, 3.2, 0.7, -0.4, 2.8, 5.1, 1.8]
    >>> result = mc.npi.bootstrap_test(stats.ttest_ind, x, y, rng=1)
    >>> result.rejects, round(result.rp, 2)
    (True, 0.69)
    """
    data = [finite_sample("sample", sample) for sample in samples]
    n_b = whole_number("n_b", n_b, 1, MAX_DRAWS)
    if not (callable(test) and data):
        raise InputError("Give a function, and then the samples that it tests.")
    level, _ = tail_levels(alpha, "less")
    has_axis = "axis" in inspect.signature(test).parameters

    def p_values(*rows: Floats) -> Floats:
        results = [test(*rows, axis=1)] if has_axis else map(test, *rows)
        found = np.ravel([getattr(result, "pvalue", result) for result in results])
        if found.size != len(rows[0]) or found.dtype.kind not in "biuf" or ((found < 0) | (found > 1)).any():
            raise InputError("The test must return true or false, or one p-value, for every sample.")
        return 1.0 - found if found.dtype == bool else found

    groups = [Intervals.uncentred(sample, sample.size, bounds_of(support)) for sample in data]
    streams = widen(seeded_states(rng, len(data)))[:, None]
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
    for count in split_draws(n_b, sum(sample.size for sample in data)):
        futures = [resampled_values(group, own, count) for group, own in zip(groups, streams, strict=True)]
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
    streams = widen(seeded_states(rng, len(samples)))[:, None]
    must = can = 0
    for count in split_draws(n_o, sum(sample.size for sample in samples), GROUP):
        drawn = (sample_orderings(group, own, count, True) for group, own in zip(groups, streams, strict=True))
        first, second = extremes(*(places[0] for _, places in drawn))
        must += int(((first == 0) & (second == 0)).sum())
        can += int((first * second <= 0).sum())  # unless both reject on the same side
    return decision(statistic[0], side[0] != 0, must / n_o, can / n_o, n_o)


def decision(statistic: float, rejects: bool, lower: float, upper: float, n_o: float) -> DecisionBounds:
    """`lower` and `upper` are those of not rejecting."""
    bounds = (1 - upper, 1 - lower) if rejects else (lower, upper)
    return DecisionBounds(bool(rejects), float(statistic), *bounds, *share_se(np.array(bounds), n_o).tolist())
