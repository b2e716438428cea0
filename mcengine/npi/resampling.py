"""The NPI bootstrap's kernel.

Intervals need no order, so they are kept as (start, width) pairs. A draw picks one, places the value
in it, shrinks it to the left piece and appends the right piece, all in constant time.
"""

from typing import Any

import numpy as np

from mcengine._random import simd
from mcengine._random.bits import next_bits
from mcengine._random.simd import LANES, aligned_zeros, load, load_pair, pair, store
from mcengine._random.streams import States
from mcengine._utils.compilation import inline, kernel
from mcengine._utils.validation import Floats
from mcengine.npi.support import Intervals
from mcengine.npi.tails import draw_with_tails


def resample(intervals: Intervals, streams: States, count: int, keeps_values: bool) -> tuple[Floats, Floats]:
    """The next `count` resamples of each row: their means and, if asked for, their values.

    Both are measured from the sample's mean. `streams` come from `simd.widen`, and advance in place.
    """
    edges, m = intervals.edges, intervals.m
    is_bounded = np.isfinite(edges[0, -1] - edges[0, 0])
    means = np.empty((len(edges), count))
    values = np.empty((len(edges), count, m if keeps_values or not is_bounded else 0))
    if not is_bounded:
        draw_with_tails(edges, streams, values)
        return values.mean(axis=2), values
    _draw(edges, m, streams, means, values)
    return means, values


@kernel
def _draw(edges: Floats, m: int, streams: States, means: Floats, values: Floats) -> None:
    first_count = edges.shape[1] - 1
    initial = aligned_zeros(2 * first_count, np.float64)
    pieces = aligned_zeros(2 * (first_count + m), np.float64)
    appended = pieces[2 * first_count :]
    choices, positions = aligned_zeros(m, np.float64), aligned_zeros(m, np.float64)
    for draw in range(choices.size):
        choices[draw] = first_count + draw
    slots = aligned_zeros(m, np.int32)
    whole, share = m - m % LANES, 1 / m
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
                store(pieces, i, load(initial, i))
            total = pair(0.0, 0.0)
            # The next resample's choices are made here, so that they overlap with this one's loads.
            for first in range(0, whole, LANES):
                for step in range(LANES):
                    total = total + _place(pieces, appended, np.uint64(first + step), slots, positions)
                state = _choose(state, choices, first, slots, positions)
            if whole < m:
                for draw in range(whole, m):
                    total = total + _place(pieces, appended, np.uint64(draw), slots, positions)
                state = _choose(state, choices, whole, slots, positions)
            means[row, number] = simd.lane(total, 0) * share
            for draw in range(values.shape[2]):
                values[row, number, draw] = appended[2 * draw]


@inline
def _choose(state: Any, choices: Floats, first: int, slots: Any, positions: Floats) -> Any:
    """For a vector of draws: one uniform number's whole part is the interval, the rest the position."""
    bits, state = next_bits(state)
    uniform = simd.bits_as_float((bits >> 12) | 0x3FF0000000000000) - 1.0
    scaled = uniform * load(choices, first)
    chosen = simd.to_index(scaled)
    store(slots, first, chosen + chosen)
    store(positions, first, scaled - simd.to_float(chosen))
    return state


@inline
def _place(pieces: Floats, appended: Floats, draw: np.uint64, slots: Any, positions: Floats) -> Any:
    """Cut one interval, and return the right piece, which starts at the new value."""
    slot = np.uint32(slots[draw])
    piece = load_pair(pieces, slot)
    left = simd.lane(piece * positions[draw], 1)
    right = piece + pair(left, left) * pair(1.0, -1.0)
    store(pieces, slot, pair(simd.lane(piece, 0), left))
    store(appended, draw + draw, right)
    return right
