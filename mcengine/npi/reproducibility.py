"""ε-reproducibility of an estimate: the probability that a repeat lands within ε of it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mcengine.npi.enumeration import check_enumerable, enumerated_shares
from mcengine.npi.resampling import bootstrap_shares
from mcengine.npi.sampling import sampled_shares
from mcengine.npi.support import Intervals, future_size
from mcengine.npi.tally import MAX_DRAWS, Thresholds
from mcengine.proportions import Interval, share_interval, share_se
from mcengine.streams import Seed, seeded_states
from mcengine.validation import Floats, finite_sample, whole_number


@dataclass(frozen=True)
class BootstrapResult:
    """`rp`, its Monte Carlo standard error and its interval have the shape of `epsilon`."""

    estimate: float
    rp: Floats
    se: Floats
    ci: Interval


@dataclass(frozen=True)
class OrderingsResult:
    """The bounds, their Monte Carlo standard errors and their intervals have the shape of `epsilon`."""

    estimate: float
    lower: Floats
    upper: Floats
    lower_se: Floats
    upper_se: Floats
    lower_ci: Interval
    upper_ci: Interval


def bootstrap(
    y: ArrayLike,
    epsilon: ArrayLike,
    *,
    n_b: int = 1000,
    m: int | None = None,
    level: float = 0.95,
    interval: Literal["wilson", "wald"] = "wilson",
    rng: Seed = None,
) -> BootstrapResult:
    """Estimate the ε-reproducibility of the mean by the NPI bootstrap.

    Parameters
    ----------
    y
        The sample: at least two finite numbers, in any order. Ties are allowed.
    epsilon
        One distance or many, which share the same resamples.
    n_b
        The number of resamples.
    m
        The size of the future sample; by default that of `y`.
    level, interval
        The confidence level and the kind of the interval for the Monte Carlo error.
    rng
        A seed or a `numpy.random.Generator`.

    Examples
    --------
    >>> bootstrap([1.2, 3.1, 5.0, 2.2], epsilon=[0, 100], rng=1).rp
    array([0., 1.])
    """
    sample, thresholds = finite_sample("y", y), Thresholds.of(epsilon)
    m, n_b = future_size(m, sample.size), whole_number("n_b", n_b, 1, MAX_DRAWS)
    intervals = Intervals.of(sample[None])
    rp = bootstrap_shares(intervals, m, thresholds, np.array([n_b]), seeded_states(rng))[0, 0]
    ci = share_interval(rp, n_b, level, interval)
    return BootstrapResult(float(intervals.estimate[0]), rp, share_se(rp, n_b), ci)


def orderings(
    y: ArrayLike,
    epsilon: ArrayLike,
    *,
    n_o: float = 1000,
    m: int | None = None,
    level: float = 0.95,
    interval: Literal["wilson", "wald"] = "wilson",
    rng: Seed = None,
) -> OrderingsResult:
    """Find the lower and upper ε-reproducibility of the mean.

    An ordering says how many future observations fall between each pair of neighbours in `y`. The lower
    probability counts the orderings that must put the future mean within ε, the upper those that can.

    Parameters
    ----------
    n_o
        The number of orderings to sample, or `math.inf` to enumerate them all.
    y, epsilon, m, level, interval, rng
        As for `bootstrap`.

    Examples
    --------
    >>> result = orderings([1, 2, 3], epsilon=1, n_o=math.inf)
    >>> float(result.lower), float(result.upper)
    (0.6, 1.0)
    """
    sample, thresholds = finite_sample("y", y), Thresholds.of(epsilon)
    m = future_size(m, sample.size)
    intervals = Intervals.of(sample[None])
    if n_o == math.inf:
        check_enumerable(sample.size, m)
        lower, upper = enumerated_shares(intervals, m, thresholds)
    else:
        stops = np.array([whole_number("n_o", n_o, 1, MAX_DRAWS)])
        lower, upper = sampled_shares(intervals, m, thresholds, stops, seeded_states(rng))[:, 0, 0]
    return OrderingsResult(
        float(intervals.estimate[0]),
        lower,
        upper,
        share_se(lower, n_o),
        share_se(upper, n_o),
        share_interval(lower, n_o, level, interval),
        share_interval(upper, n_o, level, interval),
    )
