"""Reproducibility against ε from random resamples and orderings, for many samples and statistics at once.

A list of `Intervals` stands for independent groups whose means add up to the estimate. Statistics other than
the mean are of a single group. Each group has its own stream for each row.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mcengine._random.simd import widen
from mcengine._random.streams import States
from mcengine._utils.validation import Floats, Ints
from mcengine.npi.resampling import resample
from mcengine.npi.sampling import GROUP, sample_orderings
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Intervals
from mcengine.npi.threshold_counts import ThresholdCounts, Thresholds

_VALUES_AT_ONCE = 2**17  # so that they stay in the processor's cache


def pieces(total: int, values_each: int, multiple: int = 1) -> Iterator[int]:
    """Cut `total` draws into counts that each make a bounded number of values."""
    step = max(1, _VALUES_AT_ONCE // values_each // multiple) * multiple
    return (min(step, total - done) for done in range(0, total, step))


def estimates(groups: Sequence[Intervals], statistic: Statistic) -> Floats:
    if statistic.name == "mean":
        return np.sum([group.mean for group in groups], axis=0)
    return _centred_estimate(groups[0], statistic) + groups[0].mean * statistic.is_location


def bootstrap_shares(
    groups: Sequence[Intervals],
    statistics: Sequence[Statistic],
    epsilon: Thresholds,
    n_b: Ints,
    states: Sequence[States],
) -> Floats:
    """RP by row, statistic, `n_b` and ε. The values of `n_b` are prefixes of one sequence of resamples."""
    rows, streams = len(states[0]), [widen(each) for each in states]
    keeps_values = any(statistic.name != "mean" for statistic in statistics) or np.isinf(groups[0].edges[0]).any()
    tallies = [ThresholdCounts(epsilon, n_b, slack(groups, statistic)) for statistic in statistics]
    centres = [_centred_estimate(groups[0], statistic)[:, None] for statistic in statistics]
    for count in pieces(int(n_b.max()), rows * groups[0].m if keeps_values else 1 + rows // 8):
        drawn = [resample(group, own, count, bool(keeps_values)) for group, own in zip(groups, streams, strict=True)]
        means, values = drawn[0]
        for other, _ in drawn[1:]:
            means += other
        # The variance comes first, so that its last bits do not depend on whether the values get sorted.
        found = {s: means if s.name == "mean" else s.of(values) for s in statistics if not s.quantiles}
        if len(found) < len(statistics):
            values.sort(axis=2)
        for statistic, tally, centre in zip(statistics, tallies, centres, strict=True):
            tally.add(np.abs((found[statistic] if statistic in found else statistic.of(values)) - centre))
    return np.stack([tally.shares() for tally in tallies], axis=1)


def sampled_shares(
    groups: Sequence[Intervals],
    statistics: Sequence[Statistic],
    epsilon: Thresholds,
    n_o: Ints,
    states: Sequence[States],
) -> Floats:
    """Lower and upper RP by stream, statistic, `n_o` and ε, for one sample or a sample for each stream.

    The values of `n_o` are prefixes of one sequence of orderings.
    """
    rows, streams = len(states[0]), [widen(each) for each in states]
    keeps_places = any(statistic.name != "mean" for statistic in statistics)
    tallies = [ThresholdCounts(epsilon, n_o, np.resize(slack(groups, statistic), 2 * rows)) for statistic in statistics]
    for count in pieces(int(n_o.max()), rows * groups[0].m if keeps_places else 4 + rows // 4, GROUP):
        drawn = [sample_orderings(group, own, count, keeps_places) for group, own in zip(groups, streams, strict=True)]
        means, places = drawn[0]
        for other, _ in drawn[1:]:
            means += other
        for statistic, tally in zip(statistics, tallies, strict=True):
            ends = means if statistic.name == "mean" else ranges(groups[0], statistic, places)
            tally.add(distances(ends).reshape(2 * rows, count))
    found = np.stack([tally.shares() for tally in tallies], axis=1)
    return found.reshape(2, rows, *found.shape[1:])


def ranges(intervals: Intervals, statistic: Statistic, places: NDArray[np.int32]) -> Floats:
    """The least and the greatest future value of each ordering, less the estimate. Orderings go by sample first."""
    by_sample = zip(intervals.edges, places.reshape(len(intervals.edges), -1, intervals.m), strict=True)
    found = np.stack([statistic.range(edges, own) for edges, own in by_sample], axis=1)
    return (found - _centred_estimate(intervals, statistic)[:, None]).reshape(2, -1)


def distances(ends: Floats) -> Floats:
    """The largest and the least distance from zero of the values between two ends."""
    found = np.negative(ends)
    return np.maximum(found, ends[::-1], out=found)


def slack(groups: Sequence[Intervals], statistic: Statistic) -> Floats:
    return statistic.slack(np.sum([group.slack for group in groups], axis=0), groups[0].edges)


def _centred_estimate(intervals: Intervals, statistic: Statistic) -> Floats:
    return np.zeros(len(intervals.edges)) if statistic.name == "mean" else statistic.of(intervals.edges[:, 1:-1])
