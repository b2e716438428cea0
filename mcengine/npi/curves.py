"""Reproducibility against ε from random resamples and orderings, for many samples and statistics at once.

`Groups` are independent, and their means add up to the estimate. Statistics other than
the mean are of a single group. Each group has its own stream for each row.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from mcengine._random.simd import widen
from mcengine._random.streams import States
from mcengine._utils.validation import Floats, Ints
from mcengine.npi.kernels.bootstrap import resample
from mcengine.npi.kernels.orderings import GROUP, sample_orderings
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Intervals
from mcengine.npi.threshold_counts import ThresholdCounts, Thresholds

Groups: TypeAlias = Sequence[Intervals]

_VALUES_AT_ONCE = 2**17  # so that they stay in the processor's cache


def split_draws(total: int, values_each: int, multiple: int = 1) -> Iterator[int]:
    """Cut `total` draws into counts that each make a bounded number of values."""
    step = max(1, _VALUES_AT_ONCE // values_each // multiple) * multiple
    return (min(step, total - done) for done in range(0, total, step))


def estimates(groups: Groups, statistic: Statistic) -> Floats:
    if statistic.name == "mean":
        return np.sum([group.mean for group in groups], axis=0)
    return _centred_estimate(groups[0], statistic) + (groups[0].mean if statistic.is_location else 0)


def bootstrap_shares(
    groups: Groups, statistics: Sequence[Statistic], epsilon: Thresholds, n_b: Ints, states: Sequence[States]
) -> Floats:
    """RP by row, statistic, `n_b` and ε. The values of `n_b` are prefixes of one sequence of resamples."""
    rows, streams = len(states[0]), [widen(each) for each in states]
    keeps_values = any(statistic.name != "mean" for statistic in statistics) or bool(np.isinf(groups[0].edges[0]).any())
    counters = [ThresholdCounts(epsilon, n_b, slack(groups, statistic)) for statistic in statistics]
    centres = [_centred_estimate(groups[0], statistic)[:, None] for statistic in statistics]
    for count in split_draws(int(n_b.max()), rows * groups[0].m if keeps_values else 1 + rows // 8):
        means, values = _draw_groups(resample, groups, streams, count, keeps_values)
        # The variance comes first, so that its last bits do not depend on whether the values get sorted.
        found = {s: means if s.name == "mean" else s.of(values) for s in statistics if not s.quantiles}
        if len(found) < len(statistics):
            values.sort(axis=2)
        for statistic, counter, centre in zip(statistics, counters, centres, strict=True):
            counter.add(np.abs((found[statistic] if statistic in found else statistic.of(values)) - centre))
    return np.stack([counter.shares() for counter in counters], axis=1)


def sampled_shares(
    groups: Groups, statistics: Sequence[Statistic], epsilon: Thresholds, n_o: Ints, states: Sequence[States]
) -> Floats:
    """Lower and upper RP by stream, statistic, `n_o` and ε, for one sample or a sample for each stream.

    The values of `n_o` are prefixes of one sequence of orderings.
    """
    rows, streams = len(states[0]), [widen(each) for each in states]
    keeps_places = any(statistic.name != "mean" for statistic in statistics)
    counters = [ThresholdCounts(epsilon, n_o, np.resize(slack(groups, each), 2 * rows)) for each in statistics]
    for count in split_draws(int(n_o.max()), rows * groups[0].m if keeps_places else 4 + rows // 4, GROUP):
        means, places = _draw_groups(sample_orderings, groups, streams, count, keeps_places)
        for statistic, counter in zip(statistics, counters, strict=True):
            ends = means if statistic.name == "mean" else ranges(groups[0], statistic, places)
            counter.add(distances(ends).reshape(2 * rows, count))
    found = np.stack([counter.shares() for counter in counters], axis=1)
    return found.reshape(2, rows, *found.shape[1:])


def _draw_groups(draw: Callable[..., Any], groups: Groups, streams: list[States], count: int, keeps: bool) -> Any:
    """The sums of all groups' future means, and the first group's futures if it `keeps` them."""
    means, futures = draw(groups[0], streams[0], count, keeps)
    for group, own in zip(groups[1:], streams[1:], strict=True):
        means += draw(group, own, count, keeps)[0]
    return means, futures


def ranges(intervals: Intervals, statistic: Statistic, places: Any) -> Floats:
    """The least and the greatest future value of each ordering, less the estimate. Orderings go by sample first."""
    by_sample = zip(intervals.edges, places.reshape(len(intervals.edges), -1, intervals.m), strict=True)
    found = np.stack([statistic.range(edges, own) for edges, own in by_sample], axis=1)
    return (found - _centred_estimate(intervals, statistic)[:, None]).reshape(2, -1)


def distances(ends: Floats) -> Floats:
    """The largest and the least distance from zero of the values between two ends."""
    found = np.negative(ends)
    return np.maximum(found, ends[::-1], out=found)


def slack(groups: Groups, statistic: Statistic) -> Floats:
    return statistic.slack(np.sum([group.slack for group in groups], axis=0), groups[0].edges)


def _centred_estimate(intervals: Intervals, statistic: Statistic) -> Floats:
    return np.zeros(len(intervals.edges)) if statistic.name == "mean" else statistic.of(intervals.edges[:, 1:-1])
