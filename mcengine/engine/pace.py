"""Advancing all cells together, so that a sweep that stops at any moment is a smaller whole study."""

from collections.abc import Iterator

import numpy as np

from mcengine._utils.validation import Ints
from mcengine.engine.sweep import Sweep
from mcengine.executors.batch import BatchResult
from mcengine.executors.runner import PREPARED_CELLS
from mcengine.experiment.span_set import STRIDE, SpanSet
from mcengine.experiment.spans import Span
from mcengine.store.chunking import FOLD_BYTES, LEAST_ROWS
from mcengine.store.layout import chunk_depth
from mcengine.store.reader import Reader

_RUNGS = np.unique(np.outer(2 ** np.arange(33), [4, 5, 6, 7]) // 4)
"""1, 2, …, 8, 10, 12, 14, 16, 20, …: each at most a quarter past the last."""
_COARSE_RUNGS = _RUNGS[(_RUNGS >= 4 * LEAST_ROWS) | (_RUNGS & (_RUNGS - 1) == 0)]

_VISIT_SECONDS = 0.005
_VISITS_PER_SET_UP = 10
_FIRST_VISIT_ROWS = (16, 256)
_CELLS_AT_ONCE = 1024


class Pace:
    """Every cell climbs to one rung before any goes for the next.

    Each visit to a cell has a price, so a cell skips rungs until the visit takes 5 ms, or ten times its set-up.
    """

    def __init__(self, sweep: Sweep, share: SpanSet) -> None:
        self._block, self._cells, self._share = sweep.job.block, sweep.record.cells, share
        self._row_seconds = np.full(self._cells.size, np.nan)
        self._usual_seconds, self._set_up_seconds, self._results = np.inf, 0.0, 0

    def learn(self, reply: BatchResult) -> None:
        if not (reply.results and reply.seconds):
            return
        positions, lengths, seconds = np.array([(one.position, one.length, one.seconds) for one in reply.results]).T
        self._row_seconds[positions.astype(np.intp)] = np.maximum(seconds, 1e-9) / lengths
        self._usual_seconds = max(reply.seconds - sum(reply.set_ups), 1e-9) / lengths.sum()
        self._results += len(reply.results)
        if reply.set_ups and self._cells.size > PREPARED_CELLS:  # or else workers keep them all
            self._set_up_seconds = sum(reply.set_ups) / len(reply.set_ups)

    def evenly(self, store: Reader, pending: SpanSet, probes: SpanSet) -> Iterator[Span]:
        """Rung by rung, and in the order of the store's chunks on each."""
        pending, finished = pending - probes, store.now.finished - pending
        left = pending.counts(self._cells.size)
        ends = left.cumsum()
        have = (self._share & (finished | probes)).counts(left.size)
        waiting, step = np.flatnonzero(left), 1
        if not store.now.layout.is_stacked:
            waiting = waiting[self._cells.places[waiting].argsort(kind="stable")]
        while (waiting := waiting[left[waiting] > 0]).size:
            # If a rung of all cells is more than a fold, its chunks are written again for each.
            is_large = waiting.size * LEAST_ROWS * store.record.row_bytes() > FOLD_BYTES
            rungs, depth = _COARSE_RUNGS if is_large else _RUNGS, chunk_depth(store.record)
            rung = _rounded_up(have[waiting].min() + 1, rungs, depth)
            behind = waiting[have[waiting] < rung]
            while behind.size:
                cells, behind, step = np.sort(behind[:step]), behind[step:], min(2 * step, _CELLS_AT_ONCE)
                goals = _rounded_up(np.maximum(rung, have[cells] + self._least_rows(cells)), rungs, depth)
                first = ends[cells] - left[cells]
                last = pending.keys_at(first + np.minimum(goals - have[cells], left[cells]) - 1)
                stops = last + self._block - last % STRIDE % self._block
                spans = pending & SpanSet(pending.keys_at(first), stops)
                taken = np.bincount(cells.searchsorted(spans.positions), spans.lengths).astype(np.int64)
                have[cells] += taken
                left[cells] -= taken
                yield from spans

    def _least_rows(self, cells: Ints) -> Ints:
        """A cell that has not been timed may be far slower than the others, so it gets few."""
        untimed = min(_VISIT_SECONDS / self._usual_seconds, np.clip(self._results / 8, *_FIRST_VISIT_ROWS))
        rows = np.nan_to_num(_VISIT_SECONDS / self._row_seconds[cells], nan=untimed)
        for_set_up = _VISITS_PER_SET_UP * self._set_up_seconds / self._usual_seconds
        return np.clip(np.maximum(rows, for_set_up), 1, STRIDE // 4).astype(np.int64)


def _rounded_up(rows: Ints, rungs: Ints, depth: int) -> Ints:
    """The end of each chunk is a rung too, so that chunks fill one layer at a time."""
    return np.minimum(rungs[rungs.searchsorted(rows)], -(-rows // depth) * depth)
