"""The NPI bootstrap's resamples.

Intervals need no order, so they are kept as (start, width) pairs. A draw picks one, places the value
in it, shrinks it to the left part and appends the right part, all in constant time.
"""

import math
from typing import Any

import numpy as np
import scipy

from mcengine._random import simd
from mcengine._random.bits import load_state, next_bits, next_normal_excess, next_uniform, save_state
from mcengine._random.simd import LANES, aligned_zeros, load, load_pair, pair, store
from mcengine._random.streams import States
from mcengine._utils.compilation import inline, kernel
from mcengine._utils.validation import Floats
from mcengine.npi.support import Intervals


def resample(intervals: Intervals, streams: States, count: int, keeps_values: bool) -> tuple[Floats, Floats]:
    """The next `count` resamples of each row: their means and, if asked for, their values.

    Both are measured from the sample's mean. `streams` come from `simd.widen`, and advance in place.
    """
    edges, m = intervals.edges, intervals.m
    is_bounded = np.isfinite(edges[0, -1] - edges[0, 0])
    means = np.empty((len(edges), count))
    values = np.empty((len(edges), count, m if keeps_values or not is_bounded else 0))
    if not is_bounded:
        sizes = np.arange(intervals.n, intervals.n + m)
        _draw_unbounded(edges, streams, -scipy.special.ndtri(1 / (sizes + 1)), values)
        return values.mean(axis=2), values
    _draw_bounded(edges, m, streams, means, values)
    return means, values


def resampled_values(intervals: Intervals, streams: States, count: int) -> Floats:
    """The next `count` resamples of a single sample, a row for each."""
    _, (values,) = resample(intervals, streams, count, keeps_values=True)
    return values


@kernel
def _draw_bounded(edges: Floats, m: int, streams: States, means: Floats, values: Floats) -> None:
    """Defined by `definitions.bounded_resample`."""
    first_count = edges.shape[1] - 1
    initial = aligned_zeros(2 * first_count, np.float64)
    intervals = aligned_zeros(2 * (first_count + m), np.float64)
    appended = intervals[2 * first_count :]
    choices, positions = aligned_zeros(m, np.float64), aligned_zeros(m, np.float64)
    for draw in range(choices.size):
        choices[draw] = first_count + draw
    slots = aligned_zeros(m, np.int32)
    in_vectors, share = m - m % LANES, 1 / m
    for row in range(len(edges)):
        for i in range(first_count):
            initial[2 * i], initial[2 * i + 1] = edges[row, i], edges[row, i + 1] - edges[row, i]
        state = simd.load_lanes(streams[row])
        for draw in range(0, m, LANES):
            state = _choose(state, choices, draw, slots, positions)
        for number in range(means.shape[1]):
            if number == means.shape[1] - 1:
                simd.save_lanes(streams[row], state)
            for i in range(0, 2 * first_count, LANES):
                store(intervals, i, load(initial, i))
            total = pair(0.0, 0.0)
            # The next resample's choices are made here, so that they overlap with this one's loads.
            for first in range(0, in_vectors, LANES):
                for step in range(LANES):
                    total = total + _place(intervals, appended, np.uint64(first + step), slots, positions)
                state = _choose(state, choices, first, slots, positions)
            if in_vectors < m:
                for draw in range(in_vectors, m):
                    total = total + _place(intervals, appended, np.uint64(draw), slots, positions)
                state = _choose(state, choices, in_vectors, slots, positions)
            means[row, number] = simd.lane(total, 0) * share
            for draw in range(values.shape[2]):
                values[row, number, draw] = appended[2 * draw]


@inline
def _choose(state: Any, choices: Floats, first: int, slots: Any, positions: Floats) -> Any:
    """For a vector of draws: one uniform number's whole part is the interval, the rest the position."""
    bits, state = next_bits(state)
    uniform = simd.bits_as_float((bits >> 12) | 0x3FF0000000000000) - 1.0  # as the fraction of a float in [1, 2)
    scaled = uniform * load(choices, first)
    chosen = simd.to_index(scaled)
    store(slots, first, chosen + chosen)
    store(positions, first, scaled - simd.to_float(chosen))
    return state


@inline
def _place(intervals: Floats, appended: Floats, draw: np.uint64, slots: Any, positions: Floats) -> Any:
    """Cut one interval, and return the right part, which starts at the new value."""
    slot = np.uint32(slots[draw])
    interval = load_pair(intervals, slot)
    left = simd.lane(interval * positions[draw], 1)
    right = interval + pair(left, left) * pair(1.0, -1.0)
    store(intervals, slot, pair(simd.lane(interval, 0), left))
    store(appended, draw + draw, right)
    return right


@kernel
def _draw_unbounded(edges: Floats, streams: States, cutoffs: Floats, values: Floats) -> None:
    """Defined by `definitions.unbounded_resample`.

    On the whole line the end intervals take the tails of the normal that gives each the mass 1/(n + 1), and on a
    half line an exponential tail (BinHimd, 2014). Both follow the extremes as the sample grows.
    """
    n, m = edges.shape[1] - 2, values.shape[2]
    starts, ends = np.empty(n + 1 + m), np.empty(n + 1 + m)
    for row in range(len(edges)):
        state = load_state(streams[row])
        for number in range(values.shape[1]):
            for i in range(n + 1):
                starts[i], ends[i] = edges[row, i], edges[row, i + 1]
            least, most = edges[row, 1], edges[row, n]
            for draw in range(m):
                count = n + 1 + draw
                uniform, state = next_uniform(state)
                chosen = int(uniform * count)
                start, end = starts[chosen], ends[chosen]
                if math.isfinite(end - start):
                    value = start + (uniform * count - chosen) * (end - start)
                else:
                    if math.isinf(edges[row, 0]) and math.isinf(edges[row, -1]):
                        excess, state = next_normal_excess(cutoffs[draw], state)
                        excess *= (most - least) / 2 / cutoffs[draw]
                    else:
                        tail, state = next_uniform(state)
                        excess = -math.log(tail) * min(most - edges[row, 0], edges[row, -1] - least) / math.log(count)
                    value = start + excess if math.isinf(end) else end - excess
                ends[chosen] = starts[count] = values[row, number, draw] = value
                ends[count] = end
                least, most = min(least, value), max(most, value)
        save_state(streams[row], state)
