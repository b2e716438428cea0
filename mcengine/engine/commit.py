"""Putting a run's results into the store, and saving them every few seconds."""

import math
import time

from mcengine.engine.events import Callback, Progress
from mcengine.experiment.spans import SpanResult
from mcengine.store.writer import Writer

_FLUSH_SECONDS = (1.0, 4.0)
_VERDICT_SECONDS = 3.5


class Committer:
    def __init__(self, store: Writer, emit: Callback) -> None:
        self._store, self._emit = store, emit
        self.finished = self.failed = self.total = 0
        self._flush_at = time.monotonic() + _FLUSH_SECONDS[0]
        self._first_result_at = math.inf

    def expect(self, remaining: int) -> None:
        self.total = self.finished + remaining
        self.report()

    def add(self, result: SpanResult) -> None:
        self._store.add(result)
        self.finished += result.length
        self.failed += len(result.failures())

    def report(self) -> None:
        self._emit(Progress(self.finished, self.failed, self.total))

    def save_if_due(self, awaits_verdict: bool) -> None:
        """The first results wait a little for the verdict on the study, so that a refusal leaves nothing behind."""
        began = time.monotonic()
        if self.finished:
            self._first_result_at = min(self._first_result_at, began)
        if began > self._flush_at and not (awaits_verdict and began < self._first_result_at + _VERDICT_SECONDS):
            self._store.flush()
            shortest, longest = _FLUSH_SECONDS
            self._flush_at = began + min(max(50 * (time.monotonic() - began), shortest), longest)
