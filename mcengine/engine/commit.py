"""Putting a run's results into the store, and noticing when it is no use going on."""

import math
import time

from mcengine.engine.events import Listener, Progress
from mcengine.errors import SweepError
from mcengine.executors.batch import SpanResult
from mcengine.store.writer import Writer

HOPELESS_AFTER = 100
_CAUTIOUS_BATCH = 16
_FLUSH_SECONDS = (1.0, 4.0)
_VERDICT_SECONDS = 3.5


class Recorder:
    def __init__(self, store: Writer, listen: Listener, fail_fast: bool, is_first_try: bool) -> None:
        self._store, self._listen, self._fail_fast = store, listen, fail_fast
        self.finished = self.failed = self.total = 0
        self._is_first_try = is_first_try
        self.awaited: set[int] = set()
        """Cells that must be heard from before the study counts as failing everywhere."""
        self._flush_at = time.monotonic() + _FLUSH_SECONDS[0]
        self._first_result_at = math.inf

    @property
    def is_in_doubt(self) -> bool:
        """Whether the study has yet to succeed once."""
        return self._is_first_try and self.finished == self.failed

    @property
    def largest_batch(self) -> float:
        """Little is ventured on a study in doubt, and nothing while the verdict waits for a slow cell."""
        if not self.is_in_doubt:
            return math.inf
        return _CAUTIOUS_BATCH if self.failed < HOPELESS_AFTER else 0

    def expect(self, remaining: int) -> None:
        self.total = self.finished + remaining
        self.record([])

    def record(self, pieces: list[SpanResult]) -> None:
        for piece in pieces:
            failures = piece.failures()
            if failures and self._fail_fast:
                self._store.add(piece.part(piece.start, min(failures) + 1))
                raise SweepError(f"Stopped at the first failure. {self._describe(piece)}")
            self._store.add(piece)
            self.finished += piece.stop - piece.start
            self.failed += len(failures)
            self.awaited.discard(piece.position)
            if self.is_in_doubt and not self.awaited and HOPELESS_AFTER <= self.failed < self.total:
                raise SweepError(
                    f"Stopped early, because all of the first {self.failed:,} replications failed. "
                    + self._describe(piece)
                )
        self._listen(Progress(self.finished, self.failed, self.total))

    def save_if_due(self, awaits_verdict: bool) -> None:
        """The first results wait a little for the verdict on the study, so that a refusal leaves nothing behind."""
        began = time.monotonic()
        if self.finished:
            self._first_result_at = min(self._first_result_at, began)
        if began > self._flush_at and not (awaits_verdict and began < self._first_result_at + _VERDICT_SECONDS):
            self._store.flush()
            shortest, longest = _FLUSH_SECONDS
            self._flush_at = began + min(max(50 * (time.monotonic() - began), shortest), longest)

    def _describe(self, piece: SpanResult) -> str:
        replication = min(piece.failures())
        note, cell = piece.notes[replication], self._store.record.rectangle.describe(piece.position)
        return f"Replication {replication} at {cell}:\n{note.traceback}{note.error}"
