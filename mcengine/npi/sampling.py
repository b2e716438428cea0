"""Orderings drawn at random: n + m bits, of which the n ones stand for the data."""

from typing import Any

import numpy as np

from mcengine.bits import State, count_ones, index_below, load_state, next_bits, save_state
from mcengine.compiled import inline, kernel
from mcengine.npi import lanes
from mcengine.npi.lanes import LANES, aligned_zeros, load, store
from mcengine.npi.support import Intervals
from mcengine.streams import States
from mcengine.validation import Floats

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


def sample_orderings(intervals: Intervals, streams: States, count: int, keeps_places: bool) -> tuple[Floats, Any]:
    """The next `count` orderings of one sample for each stream.

    Gives the least and the greatest future mean and, if asked for, each future's interval. `streams` come
    from `lanes.widen`, and advance in place. A sequence goes on unbroken only after a multiple of GROUP.
    """
    means = np.empty((2, len(streams), count))
    places = np.empty((len(streams), count, intervals.m if keeps_places else 0), np.int32)
    _draw(intervals.edges[0], intervals.m, streams, means, places)
    return means, places


@kernel
def _draw(edges: Floats, m: int, streams: States, means: Floats, places: Any) -> None:
    n, share = edges.size - 2, 1 / m
    gaps_below, gaps_above = aligned_zeros(n, np.float64), aligned_zeros(n, np.float64)
    for j in range(n):
        gaps_below[j], gaps_above[j] = edges[j + 1] - edges[j], edges[j + 2] - edges[j + 1]
    words = np.empty((GROUP, (n + m + 63) // 64), np.uint64)
    before, next_before = aligned_zeros(n, np.int32), aligned_zeros(n, np.int32)
    intervals = aligned_zeros(places.shape[2], np.int32)
    for row in range(len(streams)):
        wide_state, state = lanes.load_lanes(streams[row]), load_state(streams[row])
        for first in range(0, means.shape[2], GROUP):
            wide_state, state = draw_orderings(words, n, m, wide_state, state)
            count = min(GROUP, means.shape[2] - first)
            _zeros_before_ones(words, 0, n + m, np.uint64(0), next_before)
            for member in range(count):
                # Reading counts straight after writing them stalls, so decoding runs one ahead.
                before, next_before = next_before, before
                if member + 1 < count:
                    _zeros_before_ones(words, member + 1, n + m, np.uint64(0), next_before)
                below, above = _weighted_gaps(before, n, gaps_below, gaps_above)
                means[0, row, first + member] = edges[n] - below * share
                means[1, row, first + member] = edges[n + 1] - above * share
            for member in range(count if places.size else 0):
                _zeros_before_ones(words, member, n + m, ~np.uint64(0), intervals)
                for k in range(m):
                    places[row, first + member, k] = intervals[k]
        lanes.save_lanes(streams[row], wide_state)
        save_state(streams[row], state)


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
def _zeros_before_ones(words: States, row: int, size: int, invert: np.uint64, before: Any) -> None:
    """The futures below each data value or, inverted, the data below each future. A byte at a time."""
    zeros, ones = load(_BYTES, 0), 0
    for w in range(words.shape[1]):
        word = words[row, w] ^ invert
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
