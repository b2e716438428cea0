"""The NPI bootstrap's kernel.

Intervals need no order, so they are kept as (start, width) pairs. A draw picks one, places the value
in it, shrinks it to the left piece and appends the right piece, all in constant time.
"""

from typing import Any

import numpy as np

from mcengine.compiled import inline, kernel, load_state, next_bits
from mcengine.npi import lanes
from mcengine.npi.lanes import LANES, aligned_zeros, load, load_pair, pair, store
from mcengine.npi.support import Intervals
from mcengine.npi.tally import BLOCK, Thresholds, tally_prefixes
from mcengine.streams import States
from mcengine.validation import Floats, Ints


def bootstrap_shares(intervals: Intervals, m: int, epsilon: Thresholds, n_b: Ints, states: States) -> Floats:
    """RP by sample, `n_b` and ε. The values of `n_b` are prefixes of one sequence of resamples."""
    stops = np.sort(n_b)
    bins = _bin_resamples(intervals.edges, intervals.slack, m, epsilon.ladder, stops, states)
    return epsilon.shares(bins.cumsum(axis=1))[:, np.searchsorted(stops, n_b)]


@kernel
def _bin_resamples(edges: Floats, slack: Floats, m: int, ladder: Floats, stops: Ints, states: States) -> Ints:
    samples, first_count = edges.shape[0], edges.shape[1] - 1
    bins = np.zeros((samples, stops.size, ladder.size), np.int64)
    initial = aligned_zeros(2 * first_count, np.float64)
    pieces = aligned_zeros(2 * (first_count + m), np.float64)
    appended = pieces[2 * first_count :]
    choices, positions = aligned_zeros(m, np.float64), aligned_zeros(m, np.float64)
    choices[:] = np.arange(first_count, first_count + choices.size)
    slots = aligned_zeros(m, np.int32)
    distances, scratch = np.empty(BLOCK), np.empty(BLOCK, np.int64)
    whole = m - m % LANES
    for row in range(samples):
        for i in range(first_count):
            initial[2 * i], initial[2 * i + 1] = edges[row, i], edges[row, i + 1] - edges[row, i]
        state, _ = lanes.spawn_lanes(load_state(states[row]))
        for draw in range(0, m, LANES):
            state = _choose(state, choices, draw, slots, positions)
        for done in range(0, stops[-1], BLOCK):
            size = min(BLOCK, stops[-1] - done)
            for resample in range(size):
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
                distances[resample] = abs(lanes.lane(total, 0)) / m
            tally_prefixes(distances[:size], done, stops, slack[row], ladder, bins[row], scratch)
    return bins


@inline
def _choose(state: Any, choices: Floats, first: int, slots: Any, positions: Floats) -> Any:
    """For a vector of draws: one uniform number's whole part is the interval, the rest the position."""
    bits, state = next_bits(state)
    uniform = lanes.bits_as_float((bits >> 12) | 0x3FF0000000000000) - 1.0
    scaled = uniform * load(choices, first)
    chosen = lanes.to_index(scaled)
    store(slots, first, chosen + chosen)
    store(positions, first, scaled - lanes.to_float(chosen))
    return state


@inline
def _place(pieces: Floats, appended: Floats, draw: np.uint64, slots: Any, positions: Floats) -> Any:
    """Cut one interval, and return the right piece, which starts at the new value."""
    slot = np.uint32(slots[draw])
    piece = load_pair(pieces, slot)
    left = lanes.lane(piece * positions[draw], 1)
    right = piece + pair(left, left) * pair(1.0, -1.0)
    store(pieces, slot, pair(lanes.lane(piece, 0), left))
    store(appended, draw + draw, right)
    return right
