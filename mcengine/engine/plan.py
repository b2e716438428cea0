"""The replications that are still to run, in the order of the store's chunks."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Ints
from mcengine.engine.sweep import Sweep
from mcengine.executors.batch import Job
from mcengine.experiment.cells import Cells, Rectangle
from mcengine.experiment.spans import TRACED_ROWS, Span
from mcengine.store.reader import Reader, runs

_MOST_SPANS = 2000
_OPEN_CHUNKS = 32


class Plan:
    """Hands out spans, a batch at a time. It reads ahead no further than it must."""

    def __init__(self, cells: Cells, spans: Iterable[Span], remaining: int, probes: Sequence[Span] = ()) -> None:
        self.cells, self.remaining, self.probes = cells, remaining, probes
        self._ahead, self._next = iter(spans), deque(probes)

    @classmethod
    def of(cls, cells: Cells, spans: list[Span]) -> "Plan":
        return cls(cells, spans, sum(span.length for span in spans))

    def is_empty(self) -> bool:
        if not self._next:
            self._next.extend(itertools.islice(self._ahead, 1))
        return not self._next

    def take(self, size: int) -> list[Span]:
        """About `size` replications: light cells share a batch, and a heavy one is cut between blocks."""
        spans: list[Span] = []
        block = self.cells.study.block
        while size > 0 and len(spans) < _MOST_SPANS and not self.is_empty():
            if spans and (spans[0].needs_new_process or self._next[0].needs_new_process):
                break  # nothing else may run in its process
            span = self._next.popleft()
            cut = math.ceil((span.start + size) / block) * block
            if cut < span.stop:
                self._next.appendleft(span.part(cut, span.stop))
                span = span.part(span.start, cut)
            spans.append(span)
            size -= span.length
            self.remaining -= span.length
        return spans

    def put_first(self, spans: list[Span]) -> None:
        self._next.extendleft(reversed(spans))
        self.remaining += sum(span.length for span in spans)

    def abandon(self) -> None:
        self._ahead, self._next, self.remaining = iter(()), deque(), 0


def plan_round(
    store: Reader, sweep: Sweep, chosen: NDArray[np.bool_], stop: int, remaining: int, is_first: bool
) -> Plan:
    """The pending replications of the chosen cells before `stop`. In the first round, probes go ahead of them."""
    probes = _probes(store, chosen, sweep.job, stop) if is_first else []
    return Plan(sweep.cells, pending(store, chosen, stop, probes), remaining, probes)


def pending(store: Reader, chosen: NDArray[np.bool_], stop: int, skip: Sequence[Span] = ()) -> Iterator[Span]:
    """The pending replications of the chosen cells, before `stop` and less the spans in `skip`."""
    for key, positions, rows in store.status_chunks():
        if rows.start >= stop or not chosen[positions].any():
            continue
        waiting = store.status.peek(key).reshape(-1, len(rows))[:, : stop - rows.start] == Status.PENDING.value
        waiting &= chosen[positions, None]
        for span in skip:
            skipped = slice(max(span.start - rows.start, 0), max(span.stop - rows.start, 0))
            waiting[positions == span.position, skipped] = False
        stride = _stride(store, len(rows))
        for first in range(0, waiting.shape[1], stride):
            offset = rows.start + first
            for cell, low, high in runs(waiting[:, first : first + stride]):
                yield Span(int(positions[cell]), offset + low, offset + high)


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


def _probes(store: Reader, chosen: NDArray[np.bool_], job: Job, stop: int) -> list[Span]:
    """The first few streams from all over the grid, so that a fault in a far cell shows at once.

    The first cell's all come first, then one from each other cell, and then the rest.
    """
    found: list[Span] = []
    later: list[Span] = []
    block, streams = job.block, TRACED_ROWS if job.is_watched else 1
    for position in spread(store.record.rectangle, chosen, 16).tolist():
        waiting = find(store, position, Status.PENDING)[: streams * block]
        if waiting.size and (first := int(waiting[0])) < stop:
            unbroken = int((waiting == first + np.arange(waiting.size)).sum())
            last = min(first + unbroken, (first // block + streams) * block, stop)
            cut = min((first // block + 1) * block, last) if found else last
            found.append(Span(position, first, cut, is_traced=job.is_watched))
            if cut < last:
                later.append(Span(position, cut, last, is_traced=job.is_watched))
    return found + later
