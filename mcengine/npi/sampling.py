"""Orderings drawn at random: n + m bits, of which the n ones stand for the data."""

from typing import Any

import numpy as np

from mcengine.compiled import State, count_ones, index_below, inline, kernel, load_state, next_bits
from mcengine.npi import lanes
from mcengine.npi.lanes import LANES, aligned_zeros, load, store
from mcengine.npi.support import Intervals
from mcengine.npi.tally import BLOCK, Thresholds, tally_prefixes
from mcengine.streams import States
from mcengine.validation import Floats, Ints

GROUP = 32
"""Orderings are drawn in groups, so that the processor works on several at once."""

_DENSITY_DIGITS = 8


def _byte_table() -> Any:
    """For each byte, the zeros below each of its ones, and then its count of zeros in every lane."""
    table = np.zeros((256, 2, LANES), np.int32)
    for byte in range(256):
        ones = [bit for bit in range(8) if byte >> bit & 1]
        table[byte, 0, : len(ones)] = [bit - rank for rank, bit in enumerate(ones)]
        table[byte, 1] = 8 - len(ones)
    return table.ravel()


_BYTES = _byte_table()


def sampled_shares(intervals: Intervals, m: int, epsilon: Thresholds, n_o: Ints, states: States) -> Floats:
    """Lower and upper RP by stream, `n_o` and ε, for one sample.

    The values of `n_o` are prefixes of one sequence of orderings.
    """
    stops = np.sort(n_o)
    bins = _bin_orderings(intervals.edges[0], intervals.slack[0], m, epsilon.ladder, stops, states)
    return epsilon.shares(bins.cumsum(axis=2))[:, :, np.searchsorted(stops, n_o)]


@kernel
def _bin_orderings(edges: Floats, slack: float, m: int, ladder: Floats, stops: Ints, states: States) -> Ints:
    n = edges.size - 2
    bins = np.zeros((2, states.shape[0], stops.size, ladder.size), np.int64)
    gaps_below, gaps_above = aligned_zeros(n, np.float64), aligned_zeros(n, np.float64)
    for j in range(n):
        gaps_below[j], gaps_above[j] = edges[j + 1] - edges[j], edges[j + 2] - edges[j + 1]
    words = np.empty((GROUP, (n + m + 63) // 64), np.uint64)
    before, next_before = aligned_zeros(n, np.int32), aligned_zeros(n, np.int32)
    farthest, nearest, scratch = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK, np.int64)
    for row in range(states.shape[0]):
        wide_state, state = lanes.spawn_lanes(load_state(states[row]))
        for done in range(0, stops[-1], BLOCK):
            size = min(BLOCK, stops[-1] - done)
            for first in range(0, size, GROUP):
                wide_state, state = draw_orderings(words, n, m, wide_state, state)
                count = min(GROUP, size - first)
                futures_before(words, 0, n + m, next_before)
                for member in range(count):
                    # Reading counts straight after writing them stalls, so decoding runs one ahead.
                    before, next_before = next_before, before
                    if member + 1 < count:
                        futures_before(words, member + 1, n + m, next_before)
                    below, above = _weighted_gaps(before, n, gaps_below, gaps_above)
                    low, high = edges[n] - below / m, edges[n + 1] - above / m
                    farthest[first + member], nearest[first + member] = max(-low, high), max(low, -high)
            tally_prefixes(farthest[:size], done, stops, slack, ladder, bins[0, row], scratch)
            tally_prefixes(nearest[:size], done, stops, slack, ladder, bins[1, row], scratch)
    return bins


@inline
def draw_orderings(words: States, n: int, m: int, wide_state: Any, state: State) -> tuple[Any, State]:
    """Give each row of `words` exactly n ones among its first n + m bits, uniformly.

    Independent bits of about the right density come first. Bits of the surplus kind are then flipped
    at random, which treats all positions alike and so is exactly uniform.
    """
    density = (min(n, m) << _DENSITY_DIGITS) // (n + m)
    invert = ~np.uint64(0) if n > m else np.uint64(0)
    lowest = count_ones(np.uint64((density - 1) & ~density & 255))
    for first in range(0, words.size, LANES):
        vector = load(words, first) & 0
        for digit in range(lowest, _DENSITY_DIGITS):
            bits, wide_state = next_bits(wide_state)
            vector = vector | bits if density >> digit & 1 else vector & bits
        store(words, first, vector ^ invert)
    return wide_state, _correct_counts(words, n, n + m, state)


@inline
def _correct_counts(words: States, ones: int, size: int, state: State) -> State:
    """Rows take turns, and no branch depends on a flip. A job packs flips left, row and bit to keep."""
    jobs = np.empty(GROUP, np.uint64)
    waiting, last = np.uint64(0), words.shape[1] - 1
    for row in range(GROUP):
        words[row, last] &= ~np.uint64(0) >> np.uint64(-size % 64)
        surplus = -ones
        for w in range(last + 1):
            surplus += count_ones(words[row, w])
        jobs[waiting] = abs(surplus) << 16 | row << 1 | (surplus < 0)
        waiting += np.uint64(surplus != 0)
    one = np.uint64(1)
    while waiting:
        kept = np.uint64(0)
        for turn in range(waiting):
            job = jobs[turn]
            bits, state = next_bits(state)
            position = index_below(bits, size)
            place, shift = (np.uint16(job) >> one, position >> np.uint64(6)), position & np.uint64(63)
            flip = ((words[place] >> shift) ^ job) & one
            words[place] ^= flip << shift
            job -= flip << np.uint64(16)
            jobs[kept] = job
            kept += np.uint64(job >= np.uint64(1 << 16))
        waiting = kept
    return state


@inline
def futures_before(words: States, row: int, size: int, before: Any) -> None:
    """Count the future observations below each data value, a byte of the ordering at a time."""
    zeros, ones = load(_BYTES, 0), 0
    for w in range(words.shape[1]):
        word = words[row, w]
        for _ in range(min(8, (size + 7) // 8 - 8 * w)):
            byte = word & np.uint64(255)
            entry = np.int64(byte) * 2 * LANES
            store(before, ones, zeros + load(_BYTES, entry))
            zeros = zeros + load(_BYTES, entry + LANES)
            ones += count_ones(byte)
            word >>= np.uint64(8)


@inline
def _weighted_gaps(before: Any, n: int, gaps_below: Floats, gaps_above: Floats) -> tuple[float, float]:
    """How far the sums of the futures' left and right ends fall short of those of the top interval."""
    below = above = load(gaps_below, n)  # the padding: zeros
    for j in range(0, n, LANES):
        futures = lanes.to_float(load(before, j))
        below = below + futures * load(gaps_below, j)
        above = above + futures * load(gaps_above, j)
    return lanes.total(below), lanes.total(above)
