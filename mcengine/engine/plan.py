"""The replications that are still to run."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mcengine._utils.validation import Ints
from mcengine.engine.pace import Pace
from mcengine.engine.sweep import Sweep
from mcengine.executors.batch import BatchResult, Job
from mcengine.experiment.cell_list import CellList
from mcengine.experiment.cells import Cells
from mcengine.experiment.span_set import SpanSet
from mcengine.experiment.spans import TRACED_ROWS, Span
from mcengine.store.reader import Reader

_MOST_SPANS = 2000


class Plan:
    """Hands out spans, a batch at a time. It reads ahead no further than it must."""

    def __init__(
        self,
        cells: Cells,
        spans: Iterable[Span],
        remaining: int,
        probes: Sequence[Span] = (),
        learn: Callable[[BatchResult], None] = lambda _: None,
    ) -> None:
        self.cells, self.remaining, self.probes, self.learn = cells, remaining, probes, learn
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


def plan_round(store: Reader, sweep: Sweep, pending: SpanSet, pace: Pace, is_first: bool) -> Plan:
    """In the first round of a run, probes go ahead."""
    probes = _probes(store.record.cells, pending, sweep.job) if is_first else []
    probed = SpanSet.of(*np.array([probe[:3] for probe in probes], np.int64).reshape(-1, 3).T)
    return Plan(sweep.cells, pace.evenly(store, pending, probed), pending.size, probes, pace.learn)


def spread(cells: CellList, positions: Ints, most: int) -> Ints:
    """Up to `most` of these cells, far apart, and with as many values of each axis as can be."""
    candidates = positions[cells.places[positions].argsort(kind="stable")]
    if candidates.size <= most:
        return candidates
    shares = np.linspace(0, 1, most // 2)
    diagonal = np.ravel_multi_index([np.rint(shares * (n - 1)).astype(int) for n in cells.shape], cells.shape)
    nearest = np.minimum(np.searchsorted(cells.places[candidates], diagonal), candidates.size - 1)
    evenly = np.linspace(0, candidates.size - 1, most - most // 2 + 2)[1:-1].astype(int)
    return candidates[np.union1d(nearest, evenly)]


def _probes(cells: CellList, pending: SpanSet, job: Job) -> list[Span]:
    """The first few streams from all over the grid, so that a fault in a far cell shows at once.

    The first cell's all come first, then one from each other cell, and then the rest.
    """
    found: list[Span] = []
    later: list[Span] = []
    block, streams = job.block, TRACED_ROWS if job.is_watched else 1
    for position in spread(cells, pending.cells(), 16).tolist():
        _, first, stop, *_ = next(iter(pending.in_cells(position)))
        last = min(stop, (first // block + streams) * block)
        cut = min((first // block + 1) * block, last) if found else last
        found.append(Span(position, first, cut, is_traced=job.is_watched))
        if cut < last:
            later.append(Span(position, cut, last, is_traced=job.is_watched))
    return found + later
