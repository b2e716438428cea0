"""Orderings, drawn at random or taken in turn. A random one is n + m bits, whose n ones stand for the data."""

import math
from typing import Any, NamedTuple

import numpy as np

from mcengine._random import simd
from mcengine._random.bits import State, count_ones, index_below, load_state, next_bits, save_state
from mcengine._random.simd import LANES, aligned_zeros, load, store
from mcengine._random.streams import States
from mcengine._utils.compilation import inline, kernel
from mcengine._utils.validation import Floats, Ints
from mcengine.npi.support import Intervals

GROUP = 32
"""Orderings are drawn in groups, so that the processor works on several at once."""

_DENSITY_DIGITS = 8
_BITS_OF_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").reshape(256, 8)
_PLACES_OF_ONES = np.argsort(~_BITS_OF_BYTES, stable=True).astype(np.int32)
"""For each byte, where its ones are. The rest of its row is of no use."""
_RANKS = np.arange(LANES, dtype=np.int32)


class _Recipe(NamedTuple):
    """How to draw independent bits of which nearly n are ones."""

    density: int
    """Of the rarer kind, in 256ths."""
    invert: np.uint64
    leeway: int
    """Bits that are further than this from n ones are cheaper to draw again than to correct."""


def sample_orderings(intervals: Intervals, streams: States, count: int, keeps_places: bool) -> tuple[Floats, Any]:
    """The next `count` orderings for each stream, of one sample or of a sample for each.

    Gives the least and the greatest future mean and, if asked for, each future's interval. `streams` come
    from `simd.widen`, and advance in place. A sequence goes on unbroken only after a multiple of GROUP.
    """
    means = np.empty((2, len(streams), count))
    places = np.empty((len(streams), count, intervals.m if keeps_places else 0), np.int32)
    _draw(intervals.edges, intervals.m, _recipe(intervals.n, intervals.m), streams, means, places)
    return means, places


def _recipe(n: int, m: int) -> _Recipe:
    size, whole = n + m, 1 << _DENSITY_DIGITS
    density = min(n, m) * whole // size
    sd = math.sqrt(size * density * (whole - density)) / whole
    bias = min(n, m) - size * density / whole
    vectors = math.ceil(size / 64 / LANES) * (whole // math.gcd(density, whole) - 1).bit_length()
    return _Recipe(density, np.uint64(2**64 - 1 if n > m else 0), math.ceil(bias) + int(math.sqrt(2 * sd * vectors)))


@kernel
def _draw(samples: Floats, m: int, recipe: _Recipe, streams: States, means: Floats, places: Any) -> None:
    """Defined by `definitions.random_ordering`, in distribution, and `definitions.mean_range`."""
    n, share = samples.shape[1] - 2, 1 / m
    gaps_below, gaps_above = aligned_zeros(n, np.float64), aligned_zeros(n, np.float64)
    width = -(-(n + m) // (64 * LANES)) * LANES
    words = aligned_zeros(GROUP * width, np.uint64)
    in_use = aligned_zeros(width, np.uint64)
    jobs = aligned_zeros(GROUP, np.uint64)
    for w in range((n + m + 63) // 64):
        in_use[w] = ~np.uint64(0) >> np.uint64(max(64 * w + 64 - n - m, 0))
    ones, next_ones = aligned_zeros(n, np.int32), aligned_zeros(n, np.int32)
    zeros = aligned_zeros(places.shape[2] + 64, np.int32)
    for row in range(len(streams)):
        edges = samples[row % len(samples)]
        for j in range(n if row < len(samples) else 0):  # streams that share a sample share its gaps
            gaps_below[j], gaps_above[j] = edges[j + 1] - edges[j], edges[j + 2] - edges[j + 1]
        wide_state, state = simd.load_lanes(streams[row]), load_state(streams[row])
        for first in range(0, means.shape[2], GROUP):
            wide_state = _draw_bits(words, width, in_use, n, recipe, jobs, wide_state)
            state = _correct_counts(words, width, n + m, jobs, state)
            count = min(GROUP, means.shape[2] - first)
            _find_ones(words, 0, n + m, np.uint64(0), next_ones)
            for member in range(count):
                # Reading places straight after writing them stalls, so decoding runs one ahead.
                ones, next_ones = next_ones, ones
                if member + 1 < count:
                    _find_ones(words, (member + 1) * width, n + m, np.uint64(0), next_ones)
                below, above = _weighted_gaps(ones, n, gaps_below, gaps_above)
                means[0, row, first + member] = edges[n] - below * share
                means[1, row, first + member] = edges[n + 1] - above * share
            for member in range(count if places.size else 0):
                _find_ones(words, member * width, n + m, ~np.uint64(0), zeros)
                for k in range(m):
                    places[row, first + member, k] = zeros[k] - k
        simd.save_lanes(streams[row], wide_state)
        save_state(streams[row], state)


@inline
def _draw_bits(words: States, width: int, in_use: States, n: int, recipe: _Recipe, jobs: States, state: Any) -> Any:
    """Fill each row of `words`, and give it a job: the flips that it needs, the row, and the bit to keep."""
    lowest = count_ones(np.uint64((recipe.density - 1) & ~recipe.density & 255))  # the density's trailing zeros
    row = 0
    while row < GROUP:
        ones = nothing = load(in_use, width)
        for first in range(0, width, LANES):
            vector = nothing
            for digit in range(lowest, _DENSITY_DIGITS):
                bits, state = next_bits(state)
                vector = vector | bits if recipe.density >> digit & 1 else vector & bits
            vector = (vector ^ recipe.invert) & load(in_use, first)
            store(words, row * width + first, vector)
            ones = ones + simd.count_ones(vector)
        surplus = np.int64(simd.total(ones)) - n
        jobs[np.uint64(row)] = abs(surplus) << 16 | row << 1 | (surplus < 0)
        row += 1 if abs(surplus) <= recipe.leeway else 0
    return state


@inline
def _correct_counts(words: States, width: int, size: int, jobs: States, state: State) -> State:
    """Flip bits of the surplus kind at random. That treats all positions alike, and so is exactly uniform.

    Rows take turns, and no branch depends on a flip.
    """
    waiting, one, one_flip = np.uint64(GROUP), np.uint64(1), np.uint64(1 << 16)
    while waiting:
        kept = np.uint64(0)
        for turn in range(waiting):
            job = jobs[turn]
            bits, state = next_bits(state)
            position = index_below(bits, size)
            place = (np.uint16(job) >> one) * np.uint64(width) + (position >> np.uint64(6))
            shift = position & np.uint64(63)
            flip = ((words[place] >> shift) ^ job) & np.uint64(job >= one_flip)
            words[place] ^= flip << shift
            jobs[kept] = rest = job - flip * one_flip
            kept += np.uint64(rest >= one_flip)
        waiting = kept
    return state


@inline
def _find_ones(words: States, first: int, size: int, invert: np.uint64, places: Any) -> None:
    """Write the positions of a row's ones to `places`, a byte at a time."""
    found = 0
    start = load(_RANKS, 0) & 0
    for w in range(first, first + (size + 63) // 64):
        word = words[np.uint64(w)] ^ invert
        for shift in range(0, 64, 8):
            byte = word >> np.uint64(shift) & np.uint64(255)
            store(places, found, (start | shift) + load(_PLACES_OF_ONES, np.int64(byte) * LANES))
            found += count_ones(byte)
        start = start + 64


@inline
def _weighted_gaps(ones: Any, n: int, gaps_below: Floats, gaps_above: Floats) -> tuple[float, float]:
    """How far the sums of the futures' left and right ends fall short of those of the top interval."""
    below = above = load(gaps_below, n)  # the padding: zeros
    ranks = load(_RANKS, 0)
    for j in range(0, n, LANES):
        futures = simd.to_float(load(ones, j) - ranks)
        below = below + futures * load(gaps_below, j)
        above = above + futures * load(gaps_above, j)
        ranks = ranks + LANES
    return simd.total(below), simd.total(above)


class Walk(NamedTuple):
    """A depth-first walk through all orderings, by level. A level puts some futures into one interval."""

    interval: Ints
    remaining: Ints
    placed: Ints
    sums: Floats
    """Of the left and of the right ends of the futures that earlier levels placed."""

    @classmethod
    def start(cls, n: int, m: int) -> "Walk":
        levels = min(n, m) + 2
        return cls(np.zeros(levels, np.int64), np.full(levels, m), np.zeros(levels, np.int64), np.zeros((2, levels)))


@kernel
def next_means(edges: Floats, m: int, walk: Walk, depth: int, count: int) -> tuple[Floats, int]:
    """The least and the greatest future mean of the next `count` orderings, and the depth to go on from.

    Defined by `definitions.mean_range` of `definitions.all_orderings`.
    """
    interval, remaining, placed, sums = walk
    means = np.empty((2, count))
    size, last = 0, edges.size - 2
    while size < count:
        i = interval[depth]
        placed[depth] = remaining[depth] if i == last else placed[depth] + 1
        low, high = sums[0, depth] + placed[depth] * edges[i], sums[1, depth] + placed[depth] * edges[i + 1]
        if placed[depth] < remaining[depth]:
            remaining[depth + 1] = remaining[depth] - placed[depth]
            depth += 1
            interval[depth], placed[depth] = i + 1, 0
            sums[0, depth], sums[1, depth] = low, high
            continue
        means[0, size], means[1, size] = low / m, high / m
        size += 1
        if i == last:
            depth -= 1
        else:
            interval[depth], placed[depth] = i + 1, 0
    return means, depth
