"""Putting a run's results into the store, and saving them every few seconds."""

import math
import time

from mcengine.engine.copying import EqualCells
from mcengine.engine.events import Callback, Progress
from mcengine.experiment.spans import SpanResult
from mcengine.store.writer import Writer

_SAVE_SECONDS = (1.0, 4.0)
_VERDICT_SECONDS = 3.5


class Committer:
    def __init__(self, store: Writer, equal_cells: EqualCells, emit: Callback) -> None:
        self._store, self._equal_cells, self._emit = store, equal_cells, emit
        self.finished = self.failed = self.total = 0
        self._save_at = time.monotonic() + _SAVE_SECONDS[0]
        self._first_result_at = math.inf

    def expect(self, remaining: int) -> None:
        self.total = self.finished + remaining
        self.report()

    def add(self, result: SpanResult) -> None:
        self._equal_cells.add(result)
        self.finished += result.length
        self.failed += len(result.failures())

    def report(self) -> None:
        self._emit(Progress(self.finished, self.failed, self.total))

    def save_if_due(self, awaits_verdict: bool) -> None:
        """The first results wait a little for the verdict on the study, so that a refusal leaves nothing behind."""
        began = time.monotonic()
        if self.finished:
            self._first_result_at = min(self._first_result_at, began)
        is_due = began > self._save_at and not (awaits_verdict and began < self._first_result_at + _VERDICT_SECONDS)
        if is_due and self._store.save(share_done=self.finished / max(self.total, 1)):
            shortest, longest = _SAVE_SECONDS
            self._save_at = began + min(max((began - self._first_result_at) / 4, shortest), longest)
