"""ε-reproducibility of an estimate: the probability that a repeat lands within ε of it."""

from collections.abc import Callable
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
from mcengine.npi.kernels.bootstrap import resampled_values
from mcengine.npi.results import BootstrapResult, OrderingsResult
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Intervals, Support, bounds_of, future_size
from mcengine.npi.threshold_counts import MAX_DRAWS, ThresholdCounts, Thresholds

MAX_RETURNED_VALUES = 10**9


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

    A resample picks one of the intervals between the values, draws a value in it, adds that to the data, and does
    so m times. The reproducibility is the share of resamples whose statistic is within ε of the sample's.

    Parameters
    ----------
    y : array_like
        The sample: at least two finite numbers, in any order. Ties are allowed.
    epsilon : float or array_like
        One distance or many, which share the same draws.
    statistic : str or callable
        One of "mean", "median", a quantile such as "q0.25", "var", "sd" and "iqr", or for the bootstrap any
        function of a sample.
    n_b : int
        The number of resamples.
    m : int, optional
        The size of the future sample; by default that of `y`.
    support : {"paper", "unbounded"} or tuple
        The values that are possible: "paper" for the range widened by the largest gap, "unbounded", or two ends
        such as ``(0, math.inf)``. An end that is None, as in ``(0, None)``, follows the paper's rule.
    level : float
        The confidence level of the interval for the Monte Carlo error.
    interval : {"wilson", "wald"}
        The kind of that interval. Wilson's does not collapse at 0 and 1.
    return_samples : bool
        Whether to keep the resamples, a row for each.
    rng : int or numpy.random.Generator, optional
        The seed or the source of the random draws.

    Returns
    -------
    BootstrapResult
        The `estimate`, and in the shape of `epsilon` the reproducibility `rp`, its `se` and its `ci`.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Sections 3.2 and 5.1.

    Examples
    --------
    >>> y = [2.9, 3.2, 0.7, -0.4, 2.8, 5.1, 1.8]
    >>> mc.npi.bootstrap(y, epsilon=[0.5, 1.5], n_b=10_000, rng=1).rp.round(2)
    array([0.37, 0.84])
    """
    sample, thresholds = finite_sample("y", y), Thresholds.of(epsilon)
    m, bounds = future_size(m, sample.size), bounds_of(support)
    intervals = Intervals.of(sample[None], m, bounds)
    n_b, states = whole_number("n_b", n_b, 1, MAX_DRAWS), seeded_states(rng)
    if return_samples and n_b * m > MAX_RETURNED_VALUES:
        raise InputError(f"return_samples keeps at most {MAX_RETURNED_VALUES:,} values. Lower n_b.")
    if callable(statistic):
        estimate, rp = _of_function(sample, Intervals.uncentred(sample, m, bounds), statistic, thresholds, n_b, states)
    else:
        named = Statistic.named(statistic, m)
        estimate = float(curves.estimates([intervals], named)[0])
        rp = curves.bootstrap_shares([intervals], [named], thresholds, np.array([n_b]), [states])[0, 0, 0]
    samples = resampled_values(Intervals.uncentred(sample, m, bounds), widen(states), n_b) if return_samples else None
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

    An ordering says how many future observations fall between each pair of neighbours in `y`. The lower probability
    counts the orderings that must put the future estimate within ε, the upper those that can.

    Parameters
    ----------
    y : array_like
        The sample: at least two finite numbers, in any order. Ties are allowed.
    epsilon : float or array_like
        One distance or many, which share the same draws.
    statistic : str
        One of "mean", "median", a quantile such as "q0.25", "var", "sd" and "iqr".
    n_o : int or float
        The number of orderings to sample, or ``math.inf`` for all of them. That works at any size for the mean, and
        for small samples otherwise.
    m : int, optional
        The size of the future sample; by default that of `y`.
    support : "paper" or tuple
        The values that are possible: "paper" for the range widened by the largest gap, or two finite ends. An end
        that is None, as in ``(0, None)``, follows the paper's rule.
    level : float
        The confidence level of the interval for the Monte Carlo error.
    interval : {"wilson", "wald"}
        The kind of that interval. Wilson's does not collapse at 0 and 1.
    tolerance : float
        The largest numerical error to accept with ``n_o=math.inf``, from 1e-5 to 0.1.
    rng : int or numpy.random.Generator, optional
        The seed or the source of the random draws.

    Returns
    -------
    OrderingsResult
        The `estimate`, and in the shape of `epsilon` the bounds `lower` and `upper` with their errors.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Sections 3.1 and 5.2.

    Examples
    --------
    >>> result = mc.npi.orderings([1, 2, 3], epsilon=1, n_o=np.inf)
    >>> float(result.lower), float(result.upper)
    (0.6, 1.0)
    """
    sample, thresholds = finite_sample("y", y), Thresholds.of(epsilon)
    intervals = Intervals.of(sample[None], future_size(m, sample.size), bounds_of(support, must_be_finite=True))
    named = Statistic.named(statistic, intervals.m)
    if n_o == np.inf:
        (lower, upper, error), method = _over_all(intervals, named, thresholds, tolerance)
    else:
        stops = np.array([whole_number("n_o", n_o, 1, MAX_DRAWS)])
        lower, upper = curves.sampled_shares([intervals], [named], thresholds, stops, [seeded_states(rng)])[:, 0, 0, 0]
        error, method = np.zeros_like(lower), "sampling"
    limits = (share_interval(share, n_o, level, interval) for share in (lower, upper))
    lower_ci, upper_ci = (Interval(np.maximum(low - error, 0), np.minimum(high + error, 1)) for low, high in limits)
    estimate = float(curves.estimates([intervals], named)[0])
    lower_se, upper_se = share_se(lower, n_o), share_se(upper, n_o)
    return OrderingsResult(estimate, lower, upper, lower_se, upper_se, lower_ci, upper_ci, error, method)


def least_epsilon(
    y: ArrayLike,
    probability: float,
    *,
    of: Literal["lower", "upper", "bootstrap"] = "lower",
    statistic: str | Callable[[Floats], float] = "mean",
    n_b: int = 1000,
    n_o: float = 1000,
    m: int | None = None,
    support: Support = "paper",
    tolerance: float = TOLERANCE,
    rng: Seed = None,
) -> float:
    """Find the least ε whose reproducibility reaches a probability.

    This inverts `orderings`, which takes `n_o` and `tolerance`, or `bootstrap`, which takes `n_b`.

    Parameters
    ----------
    y : array_like
        The sample: at least two finite numbers, in any order. Ties are allowed.
    probability : float
        The reproducibility to reach: above 0, and up to 1.
    of : {"lower", "upper", "bootstrap"}
        Which reproducibility must reach it.
    statistic : str or callable
        One of "mean", "median", a quantile such as "q0.25", "var", "sd" and "iqr", or for the bootstrap any
        function of a sample.
    n_b : int
        The number of resamples.
    n_o : int or float
        The number of orderings to sample, or ``math.inf`` for all of them. That works at any size for the mean, and
        for small samples otherwise.
    m : int, optional
        The size of the future sample; by default that of `y`.
    support : {"paper", "unbounded"} or tuple
        The values that are possible: "paper" for the range widened by the largest gap, "unbounded", or two ends
        such as ``(0, math.inf)``. An end that is None, as in ``(0, None)``, follows the paper's rule.
    tolerance : float
        The largest numerical error to accept with ``n_o=math.inf``, from 1e-5 to 0.1.
    rng : int or numpy.random.Generator, optional
        The seed or the source of the random draws.

    Returns
    -------
    float
        The distance, to about nine digits for the draws that were made.

    Examples
    --------
    >>> round(mc.npi.least_epsilon([1, 2, 3], 0.8, n_o=np.inf), 6)
    1.333333
    """
    if of not in ("lower", "upper", "bootstrap") or not (isinstance(probability, int | float) and 0 < probability <= 1):
        raise InputError('Give a probability above 0 and up to 1, and of="lower", "upper" or "bootstrap".')
    seed = np.random.SeedSequence(seeded_states(rng)[0].tolist())
    shared: dict[str, Any] = {"statistic": statistic, "m": m, "support": support, "rng": seed}

    def curve(epsilon: Floats) -> Floats:
        if of == "bootstrap":
            return bootstrap(y, epsilon, n_b=n_b, **shared).rp
        return getattr(orderings(y, epsilon, n_o=n_o, tolerance=tolerance, **shared), of)

    candidates = np.append(0, 2.0 ** np.arange(-1000, 1001, 4))
    for _ in range(6):
        is_enough = np.append(curve(candidates)[:-1] >= probability, True)
        first = int(np.argmax(is_enough))
        if first == 0:
            return float(candidates[0])
        candidates = np.linspace(candidates[first - 1], candidates[first], 128)
    return float(candidates[-1])


def _of_function(
    sample: Floats, intervals: Intervals, function: Callable[..., float], epsilon: Thresholds, n_b: int, states: States
) -> tuple[float, Floats]:
    def evaluate(rows: Floats) -> Floats:
        values = [function(row) for row in rows]
        if np.ndim(values[0]) or not np.isfinite(values).all():
            raise InputError("The statistic must return one finite number for every sample.")
        return np.array(values, float)

    (estimate,) = evaluate(sample[None].copy())
    streams = widen(states)
    within = ThresholdCounts(epsilon, np.array([n_b]), np.array([8 * np.spacing(abs(estimate))]))
    for count in curves.split_draws(n_b, intervals.m):
        within.add(np.abs(evaluate(resampled_values(intervals, streams, count)) - estimate)[None])
    return float(estimate), within.shares()[0, 0]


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
