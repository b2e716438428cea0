"""The replications that are still to run, in the order of the store's chunks."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Ints
from mcengine.executors.batch import Span
from mcengine.experiment.cells import Cells, Rectangle
from mcengine.store.reader import Reader, runs

Stretch: TypeAlias = tuple[int, int, int]
"""A cell's position, and a start and a stop among its replications."""

_MOST_SPANS = 2000
_OPEN_CHUNKS = 32


class Plan:
    """Hands out spans, a batch at a time. It reads ahead no further than it must."""

    def __init__(self, cells: Cells, stretches: Iterable[Stretch], remaining: int) -> None:
        self.remaining = remaining
        self._cells, self._block = cells, cells.study.block
        self._ahead: Iterator[Span] = (Span(*stretch, cells.point(stretch[0])) for stretch in stretches)
        self._next: deque[Span] = deque()

    @classmethod
    def of(cls, cells: Cells, stretches: list[Stretch]) -> "Plan":
        return cls(cells, stretches, sum(stop - start for _, start, stop in stretches))

    def is_empty(self) -> bool:
        if not self._next:
            self._next.extend(itertools.islice(self._ahead, 1))
        return not self._next

    def take(self, size: int) -> list[Span]:
        """About `size` replications: light cells share a batch, and a heavy one is cut between blocks."""
        spans: list[Span] = []
        while size > 0 and len(spans) < _MOST_SPANS and not self.is_empty():
            if spans and (spans[0].needs_new_process or self._next[0].needs_new_process):
                break  # nothing else may run in its process
            span = self._next.popleft()
            cut = -(-(span.start + size) // self._block) * self._block
            if cut < span.stop:
                self._next.appendleft(span.part(cut, span.stop))
                span = span.part(span.start, cut)
            spans.append(span)
            size -= span.stop - span.start
            self.remaining -= span.stop - span.start
        return spans

    def give_back(self, spans: list[Span]) -> None:
        self._next.extendleft(reversed(spans))
        self.remaining += sum(span.stop - span.start for span in spans)

    def put_first(self, stretches: Iterable[Stretch], **flags: bool) -> None:
        """The flags are those of a `Span`."""
        self.give_back([Span(*one, self._cells.point(one[0]), **flags) for one in stretches])

    def abandon(self) -> None:
        self._ahead, self._next, self.remaining = iter(()), deque(), 0


def pending(store: Reader, chosen: NDArray[np.bool_], stop: int, skip: Iterable[Stretch] = ()) -> Iterator[Stretch]:
    """The pending replications of the chosen cells, before `stop` and less the stretches in `skip`."""
    skip = list(skip)
    for key, positions, rows in store.tiles():
        if rows.start >= stop or not chosen[positions].any():
            continue
        waiting = store.status.peek(key).reshape(-1, len(rows))[:, : stop - rows.start] == Status.PENDING.value
        waiting &= chosen[positions, None]
        for position, low, high in skip:
            waiting[positions == position, max(low - rows.start, 0) : max(high - rows.start, 0)] = False
        stride = _stride(store, len(rows))
        for first in range(0, waiting.shape[1], stride):
            offset = rows.start + first
            for cell, low, high in runs(waiting[:, first : first + stride]):
                yield int(positions[cell]), offset + low, offset + high


def _stride(store: Reader, rows: int) -> int:
    """How far to go in one cell before the next, so that the chunks that cells share stay in memory."""
    depth = len(store.record.rectangle.axes)
    arrays = (cached.array for cached in store.variables.values() if "replication" in cached.array.dims)
    shared_by_cells = [a.chunks[depth] for a in arrays if np.prod(np.minimum(a.chunks, a.shape)[:depth]) > 1]
    return min([rows, *(_OPEN_CHUNKS * length for length in shared_by_cells)])


def spread(rectangle: Rectangle, chosen: NDArray[np.bool_], most: int) -> Ints:
    """Up to `most` of the chosen cells, far apart, and with as many values of each axis as can be."""
    candidates = np.flatnonzero(chosen)
    if candidates.size <= most:
        return candidates
    shares = np.linspace(0, 1, most // 2)
    diagonal = np.ravel_multi_index([np.rint(shares * (n - 1)).astype(int) for n in rectangle.shape], rectangle.shape)
    nearest = np.minimum(np.searchsorted(candidates, diagonal), candidates.size - 1)
    evenly = np.linspace(0, candidates.size - 1, most - most // 2 + 2)[1:-1].astype(int)
    return candidates[np.union1d(nearest, evenly)]


def find(store: Reader, position: int, status: Status) -> Ints:
    """A cell's replications of one status, in the first chunk that has any."""
    index, total = store.record.rectangle.index(position), store.record.replications
    for view, part in store.status.rows(index, 0, total):
        if (found := np.flatnonzero(view == status.value)).size:
            return found + part.start
    return np.empty(0, np.int64)


def probes(store: Reader, chosen: NDArray[np.bool_], block: int, stop: int, streams: int) -> list[Stretch]:
    """The first few streams from all over the grid, so that a fault in a far cell shows at once.

    The first cell's all come first, then one from each other cell, and then the rest.
    """
    found: list[Stretch] = []
    later: list[Stretch] = []
    for position in spread(store.record.rectangle, chosen, 16).tolist():
        waiting = find(store, position, Status.PENDING)[: streams * block]
        if waiting.size and (first := int(waiting[0])) < stop:
            unbroken = int((waiting == first + np.arange(waiting.size)).sum())
            last = min(first + unbroken, (first // block + streams) * block, stop)
            cut = min((first // block + 1) * block, last) if found else last
            found.append((position, first, cut))
            if cut < last:
                later.append((position, cut, last))
    return found + later
