"""The reproducibility of a test: the probability that a repeat of the same size comes to the same decision."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike

from mcengine.errors import InputError
from mcengine.npi.curves import pieces
from mcengine.npi.lanes import widen
from mcengine.npi.null_laws import tail_levels
from mcengine.npi.resampling import resample
from mcengine.npi.sampling import GROUP, sample_orderings
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Intervals, Support, bounds_of, edges_of, finite_support
from mcengine.npi.tally import MAX_DRAWS
from mcengine.proportions import share_se
from mcengine.streams import Seed, seeded_states
from mcengine.validation import Floats, finite_number, finite_sample, whole_number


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
    return by_orderings(
        [sample],
        partial(Statistic("mean").range, edges),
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
    data, n_b = ([finite_sample("sample", sample) for sample in samples], whole_number("n_b", n_b, 1, MAX_DRAWS))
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
    streams = widen(seeded_states(rng, len(data)))
    rejected = rejects(*(sample[None].copy() for sample in data))[0]
    same = 0
    for count in pieces(n_b, sum(sample.size for sample in data)):
        futures = (
            resample(group, streams[g : g + 1], count, True)[1][0] + group.mean for g, group in enumerate(groups)
        )
        same += int((rejects(*futures) == rejected).sum())
    return DecisionBootstrap(bool(rejected), same / n_b, float(share_se(np.array(same / n_b), n_b)))


def by_orderings(
    samples: Sequence[Floats],
    ends: Callable[..., Floats],
    observed: float,
    region: tuple[float, float],
    n_o: int,
    rng: Seed,
) -> DecisionBounds:
    """`ends` gives the statistic's range, from the futures' intervals in each sample."""
    groups = [Intervals.of(sample[None], sample.size) for sample in samples]
    n_o = whole_number("n_o", n_o, 1, MAX_DRAWS)
    streams, must, can = widen(seeded_states(rng, len(samples))), 0, 0
    for count in pieces(n_o, sum(sample.size for sample in samples), GROUP):
        found = ends(
            *(sample_orderings(group, streams[g : g + 1], count, True)[1][0] for g, group in enumerate(groups))
        )
        least, most = found.min(axis=0), found.max(axis=0)  # with ties, the ends may come in either order
        must += int(((region[0] <= least) & (most <= region[1])).sum())
        can += int(((region[0] <= most) & (least <= region[1])).sum())
    return decision(observed, region, must / n_o, can / n_o, n_o)


def decision(observed: float, region: tuple[float, float], lower: float, upper: float, n_o: float) -> DecisionBounds:
    """`lower` and `upper` are those of not rejecting."""
    rejects = not region[0] <= observed <= region[1]
    bounds = (1 - upper, 1 - lower) if rejects else (lower, upper)
    return DecisionBounds(rejects, float(observed), *bounds, *share_se(np.array(bounds), n_o).tolist())
