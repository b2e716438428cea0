"""ε-reproducibility of an estimate: the probability that a repeat lands within ε of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mcengine._random.simd import widen
from mcengine._random.streams import Seed, States, seeded_states
from mcengine._utils.proportions import Interval, share_interval, share_se
from mcengine._utils.validation import Floats, finite_sample, whole_number
from mcengine.errors import InputError
from mcengine.npi import curves
from mcengine.npi.enumeration import enumerated_shares, is_enumerable
from mcengine.npi.exact import TOLERANCE, exact_shares
from mcengine.npi.resampling import resample
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Intervals, Support, bounds_of, future_size
from mcengine.npi.threshold_counts import MAX_DRAWS, ThresholdCounts, Thresholds

MAX_RETURNED_VALUES = 10**9


@dataclass(frozen=True)
class BootstrapResult:
    """`rp`, its Monte Carlo standard error and its interval have the shape of `epsilon`."""

    estimate: float
    rp: Floats
    se: Floats
    ci: Interval
    samples: Floats | None = None


@dataclass(frozen=True)
class OrderingsResult:
    """All but `estimate` and `method` have the shape of `epsilon`.

    Sampled bounds have Monte Carlo standard errors. Those over all orderings have a numerical `error` instead.
    """

    estimate: float
    lower: Floats
    upper: Floats
    lower_se: Floats
    upper_se: Floats
    lower_ci: Interval
    upper_ci: Interval
    error: Floats
    method: str


def bootstrap(
    y: ArrayLike,
    epsilon: ArrayLike,
    *,
    statistic: str | Callable[[Floats], float] = "mean",
    n_b: int = 1000,
    m: int | None = None,
    support: Support = "paper",
    level: float = 0.95,
    interval: Literal["wilson", "wald"] = "wilson",
    return_samples: bool = False,
    rng: Seed = None,
) -> BootstrapResult:
    """Estimate the ε-reproducibility of a statistic by the NPI bootstrap.

    Parameters
    ----------
    y
        The sample: at least two finite numbers, in any order. Ties are allowed.
    epsilon
        One distance or many, which share the same resamples.
    statistic
        "mean", "median", a quantile such as "q0.25", "var", "sd", "iqr", or any function of a sample.
    n_b
        The number of resamples.
    m
        The size of the future sample; by default that of `y`.
    support
        "paper" for the range widened by the largest gap, two known ends such as `(0, math.inf)`, or "unbounded".
        An end that is None, as in `(0, None)`, follows the paper's rule.
    level, interval
        The confidence level and the kind of the interval for the Monte Carlo error.
    return_samples
        Whether to keep the resamples, a row for each.
    rng
        A seed or a `numpy.random.Generator`.

    Examples
    --------
    >>> bootstrap([1.2, 3.1, 5.0, 2.2], epsilon=[0, 100], rng=1).rp
    array([0., 1.])
    """
    sample, thresholds = finite_sample("y", y), Thresholds.of(epsilon)
    intervals = Intervals.of(sample[None], future_size(m, sample.size), bounds_of(support))
    stops, states = np.array([whole_number("n_b", n_b, 1, MAX_DRAWS)]), seeded_states(rng)
    if return_samples and n_b * intervals.m > MAX_RETURNED_VALUES:
        raise InputError(f"return_samples keeps at most {MAX_RETURNED_VALUES:,} values. Lower n_b.")
    uncentred = (
        Intervals.uncentred(sample, intervals.m, bounds_of(support))
        if callable(statistic) or return_samples
        else intervals
    )
    if callable(statistic):
        estimate, rp = _any_statistic(sample, uncentred, statistic, thresholds, int(n_b), states)
    else:
        named = Statistic.named(statistic, intervals.m)
        estimate = float(curves.estimates([intervals], named)[0])
        rp = curves.bootstrap_shares([intervals], [named], thresholds, stops, [states])[0, 0, 0]
    samples = resample(uncentred, widen(states), int(n_b), True)[1][0] if return_samples else None
    return BootstrapResult(estimate, rp, share_se(rp, n_b), share_interval(rp, n_b, level, interval), samples)


def orderings(
    y: ArrayLike,
    epsilon: ArrayLike,
    *,
    statistic: str = "mean",
    n_o: float = 1000,
    m: int | None = None,
    support: Support = "paper",
    level: float = 0.95,
    interval: Literal["wilson", "wald"] = "wilson",
    tolerance: float = TOLERANCE,
    rng: Seed = None,
) -> OrderingsResult:
    """Find the lower and upper ε-reproducibility of a statistic.

    An ordering says how many future observations fall between each pair of neighbours in `y`. The lower
    probability counts the orderings that must put the future estimate within ε, the upper those that can.

    Parameters
    ----------
    n_o
        The number of orderings to sample, or `math.inf` for all of them. That works at any size for the
        mean, and for small samples otherwise.
    tolerance
        The largest numerical error to accept with `n_o=math.inf`.
    y, epsilon, statistic, m, support, level, interval, rng
        As for `bootstrap`, but the statistic is a named one and the support is finite.

    Examples
    --------
    >>> result = orderings([1, 2, 3], epsilon=1, n_o=math.inf)
    >>> float(result.lower), float(result.upper)
    (0.6, 1.0)
    """
    sample, thresholds = finite_sample("y", y), Thresholds.of(epsilon)
    intervals = Intervals.of(sample[None], future_size(m, sample.size), bounds_of(support, must_be_finite=True))
    named = Statistic.named(statistic, intervals.m)
    if n_o == math.inf:
        (lower, upper, error), method = _over_all(intervals, named, thresholds, tolerance)
    else:
        stops = np.array([whole_number("n_o", n_o, 1, MAX_DRAWS)])
        lower, upper = curves.sampled_shares([intervals], [named], thresholds, stops, [seeded_states(rng)])[:, 0, 0, 0]
        error, method = np.zeros_like(lower), "sampling"
    limits = (share_interval(share, n_o, level, interval) for share in (lower, upper))
    lower_ci, upper_ci = (Interval(np.maximum(low - error, 0), np.minimum(high + error, 1)) for low, high in limits)
    estimate = float(curves.estimates([intervals], named)[0])
    return OrderingsResult(
        estimate, lower, upper, share_se(lower, n_o), share_se(upper, n_o), lower_ci, upper_ci, error, method
    )


def least_epsilon(
    y: ArrayLike,
    probability: float,
    *,
    of: Literal["lower", "upper", "bootstrap"] = "lower",
    rng: Seed = None,
    **options: Any,
) -> float:
    """The least ε whose lower, upper or bootstrap reproducibility reaches `probability`, to about nine digits.

    `options` go to `orderings` or `bootstrap`.

    Examples
    --------
    >>> round(least_epsilon([1, 2, 3], 0.8, n_o=math.inf), 6)
    1.333333
    """
    if of not in ("lower", "upper", "bootstrap") or not (isinstance(probability, int | float) and 0 < probability <= 1):
        raise InputError('Give a probability above 0 and up to 1, and of="lower", "upper" or "bootstrap".')
    seed = np.random.SeedSequence(seeded_states(rng)[0].tolist())
    ladder = np.append(0, 2.0 ** np.arange(-1000, 1001, 4))
    for _ in range(6):
        result: Any = (bootstrap if of == "bootstrap" else orderings)(y, ladder, rng=seed, **options)
        first = int(np.argmax(np.append(getattr(result, "rp" if of == "bootstrap" else of)[:-1] >= probability, True)))
        if first == 0:
            break
        ladder = np.linspace(ladder[first - 1], ladder[first], 128)
    return float(ladder[-1 if first else 0])


def _any_statistic(
    sample: Floats,
    intervals: Intervals,
    function: Callable[[Floats], float],
    epsilon: Thresholds,
    n_b: int,
    states: States,
) -> tuple[float, Floats]:
    def evaluate(rows: Floats) -> Floats:
        values = [function(row) for row in rows]
        if np.ndim(values[0]) or not np.isfinite(values).all():
            raise InputError("The statistic must return one finite number for every sample.")
        return np.array(values, float)

    (estimate,), streams = evaluate(sample[None].copy()), widen(states)
    tally = ThresholdCounts(epsilon, np.array([n_b]), np.array([8 * np.spacing(abs(estimate))]))
    for count in curves.pieces(n_b, intervals.m):
        tally.add(np.abs(evaluate(resample(intervals, streams, count, True)[1][0]) - estimate)[None])
    return float(estimate), tally.shares()[0, 0]


def _over_all(intervals: Intervals, statistic: Statistic, epsilon: Thresholds, tolerance: float) -> tuple[Floats, str]:
    if not (isinstance(tolerance, float) and 1e-5 <= tolerance <= 0.1):
        raise InputError(f"tolerance = {tolerance!r} is not valid: give a number from 1e-5 to 0.1.")
    if is_enumerable(intervals.n, intervals.m, statistic):
        shares = enumerated_shares(intervals, statistic, epsilon)
        return np.array([*shares, np.zeros_like(shares[0])]), "enumeration"
    if statistic.name != "mean":
        raise InputError(f"At this size, n_o = inf is only for the mean. Give '{statistic.name}' a finite n_o.")
    found = exact_shares([intervals], epsilon.ladder[: epsilon.rungs.size], tolerance)
    rising = np.maximum.accumulate([found.lower, found.upper], axis=1)  # numerical noise must not make a curve fall
    error = np.where((rising > [found.lower, found.upper]).any(axis=0), np.maximum.accumulate(found.error), found.error)
    return np.array([*rising, error])[:, epsilon.rungs], " and ".join(sorted(set(found.method)))
