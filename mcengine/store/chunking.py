"""How cells and replications are cut into chunks, and which chunk holds which."""

import numpy as np

from mcengine._utils.validation import Ints
from mcengine.experiment.span_set import STRIDE, Places, SpanSet
from mcengine.store.arrays import Key

FOLD_BYTES = 64 * 2**20
"""Results are folded into chunks when so many bytes of them wait."""

LEAST_ROWS = 64
_CHUNK_BYTES = 2**20


def fold_bytes(variables: int) -> int:
    """A fold writes some files for each variable, so with many of those it must be larger."""
    return min(max(FOLD_BYTES, variables * 2 * _CHUNK_BYTES), 2 * FOLD_BYTES)


def chunk_entries(variables: int, entry_bytes: int) -> int:
    """A fold leaves a chunk of each variable half full, to be written again. Together those must stay small."""
    return max(min(_CHUNK_BYTES, fold_bytes(variables) // 2 // max(variables, 1)) // entry_bytes, 1)


def chunk_rows(replications: int, cells: int, row_bytes: int) -> int:
    """A power of two. All cells advance together, so that many rows of all of them must fit into a fold."""
    fitting = _power_of_two(FOLD_BYTES // 2 // (cells * row_bytes))
    return min(_power_of_two(2 * max(replications, 16) - 1), max(fitting, LEAST_ROWS))


def chunk_shape(cells: tuple[int, ...], rows: int, entries: int) -> tuple[int, ...]:
    """A chunk of about `entries` over the cells and the replications, with room for a pilot to grow."""
    rows = min(rows, _power_of_two(entries))
    room = entries // rows
    chunks = [1] * len(cells)
    for axis in reversed(range(len(cells))):
        chunks[axis] = -(-cells[axis] // -(-cells[axis] // room))  # in equal parts
        room //= chunks[axis]
    if tuple(chunks) != cells:
        return (*chunks, rows)
    # Everything fits. Most of what is left goes to the replications, which grow most often.
    widening = 1
    while cells and room >= 16 and (widening < 4 or rows * room >= 16384):
        chunks[chunks.index(min(chunks))] *= 2
        room, widening = room // 2, widening * 2
    return (*chunks, rows * _power_of_two(room))


def _power_of_two(most: int) -> int:
    return 1 << (max(most, 1).bit_length() - 1)


class Chunking:
    """Of the arrays that have one shape of chunks along the cells and the replications.

    `addresses` has each cell's index along each of its dimensions. A variable that has no replications counts as
    having one, and `rows` is None. Keys here leave out a variable's own dimensions.
    """

    def __init__(self, addresses: tuple[Ints, ...], count: int, cells: tuple[int, ...], rows: int | None) -> None:
        self._has_rows, self._rows = rows is not None, rows or 1
        self.depth = len(cells) + self._has_rows
        self._counts = [int(along.max()) // size + 1 for along, size in zip(addresses, cells, strict=True)]
        self._group, self._inner = np.zeros((2, count), np.int64)
        for along, size, groups in zip(addresses, cells, self._counts, strict=True):
            self._group, self._inner = self._group * groups + along // size, self._inner * size + along % size
        self._by_group = np.argsort(self._group, kind="stable")

    def keys(self, spans: SpanSet) -> list[Key]:
        """Of the chunks that hold any of these replications."""
        groups = self._group[spans.positions]
        first, last = spans.starts % STRIDE // self._rows, (spans.stops - 1) % STRIDE // self._rows
        distinct, places = np.unique(groups, return_inverse=True)
        found = []
        for place, low, high, *_ in SpanSet.of(places, first, last + 1):
            cells = tuple(map(int, np.unravel_index(distinct[place], self._counts))) if self._counts else ()
            found += [(*cells, row) for row in range(low, high)] if self._has_rows else [cells]
        return found

    def region(self, key: Key) -> SpanSet:
        """All that a chunk can hold."""
        cells, first = key[: len(self._counts)], key[len(self._counts)] * self._rows if self._has_rows else 0
        if any(i >= count for i, count in zip(cells, self._counts, strict=True)):
            return SpanSet()
        group = int(np.ravel_multi_index(cells, self._counts)) if cells else 0
        low, high = self._group.searchsorted([group, group + 1], sorter=self._by_group)
        base = self._by_group[low:high] * STRIDE + first
        return SpanSet(base, base + self._rows)

    def places(self, part: SpanSet) -> Places:
        """Where some of a chunk's replications lie in it, once its first dimensions are flattened."""
        return Places(self._inner[part.positions] * self._rows + part.starts % STRIDE % self._rows, part.lengths)
