"""The runner for users' code. It has a process to itself, and watches what the study draws from and reads."""

import math
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mcengine._random.global_generators import GENERATORS, SET_UP, Seeding, shielded_imports
from mcengine._random.streams import Streams
from mcengine.executors.batch import Batch, BatchResult, Job, LogLine
from mcengine.executors.runner import IDLE, Activity, ReadyCell, Runner
from mcengine.executors.sandbox.file_watch import FileWatch
from mcengine.executors.sandbox.log_collector import LogCollector
from mcengine.executors.sandbox.traces import KeptGenerators, TracedStreams, own_generators
from mcengine.experiment.function import FunctionStudy
from mcengine.experiment.spans import TRACED_ROWS, Span, SpanResult, Trace

_SLOW_SECONDS = 0.05


class WatchedRunner(Runner):
    def __init__(self, job: Job, activity: Activity, send: Callable[[LogLine], None]) -> None:
        self._send = send
        self._files, self._log = FileWatch(job), LogCollector(job, activity)
        super().__init__(job, activity)
        # A generator may feed just the outputs that are declared unrepeatable. Then the replays decide.
        self._kept = KeptGenerators({} if self._study.unrepeatable else self._generators)
        self._seeding = Seeding()
        # Any other study may draw for many rows at once, so it gets one at a time while there is seeding to do.
        self._runs_in_turn = isinstance(self._study, FunctionStudy)
        self._token, self._row_seconds = uuid.uuid4().hex, math.inf
        self._last_streams: TracedStreams | None = None

    def run(self, batch: Batch) -> BatchResult:
        # A replication that may never return must not take its log with it.
        self._log.send = self._send if batch.singly or self._job.time_limit else None
        with shielded_imports():
            reply = super().run(batch)
        reply.log, self._log.lines, self._log.send = self._log.lines, [], None
        for result in reply.results:
            result.process = self._token
        if reply.results:
            reply.accesses, reply.libraries = self._files.report()
        return reply

    def _slice(self, cell: ReadyCell, span: Span, rows: range) -> list[SpanResult]:
        def again() -> list[SpanResult]:
            cell.start_afresh(cell.cell)
            del self._log.lines[logged:]
            return self._seeded(cell, span, rows)

        began, block, logged = time.perf_counter(), self._job.block, len(self._log.lines)
        self._files.running = cell.point, rows.start * block, rows.stop * block
        results = self._seeded(cell, span, rows)
        while self._seeding.notice_use():  # those draws came from no stream
            results = again()
        self._kept.check(again)
        if span.is_replay:
            del self._log.lines[logged:]
        self._row_seconds = (time.perf_counter() - began) / len(rows)
        return results

    def _seeded(self, cell: ReadyCell, span: Span, rows: range) -> list[SpanResult]:
        """A slow replication is seeded in any case, which costs it nothing, and so never has to run twice."""
        self._announce(span, rows)
        self._seeding.begin(seed_all=span.is_traced or self._row_seconds > _SLOW_SECONDS)
        if self._seeding.seeded and not cell.is_prepared:
            self._seeding.seed(Streams(cell.point.identity, range(1)), SET_UP)
            cell.start_afresh(self._study.cell(cell.point.arguments, self._job.shared))
            cell.prepared()
        if not span.is_traced and (self._runs_in_turn or not self._seeding.seeded):
            return list(self._evaluate(cell, span, rows))
        return [result for row in rows for result in self._alone(cell, span, range(row, row + 1))]

    def _alone(self, cell: ReadyCell, span: Span, row: range) -> list[SpanResult]:
        self._announce(span, row)
        (result,) = self._evaluate(cell, span, row)
        if span.is_traced and result.outputs:
            result.traces[result.start] = self._trace(cell, span, row)
        return [result]

    def _streams(self, cell: ReadyCell, span: Span, rows: range) -> Streams:
        streams = super()._streams(cell, span, rows)
        if self._seeding.seeded and self._runs_in_turn:
            streams = _SeedingStreams(streams.identity, rows, inner=streams, seeding=self._seeding)
        else:
            self._seeding.seed(streams)
        if span.is_traced:
            streams = self._last_streams = TracedStreams(streams.identity, rows, inner=streams)
        return streams

    def _trace(self, cell: ReadyCell, span: Span, row: range) -> Trace:
        """Of the replication that has just run, with all global generators seeded."""
        assert self._last_streams is not None
        uses_rng = any(self._last_streams.uses)
        drawn = {one: words for one in GENERATORS if (words := one.drawn_words()) is not None}
        self._seeding.in_use += [one for one in drawn if one not in self._seeding.in_use]
        trace = Trace(uses_rng, {one.name: hash(words) for one, words in drawn.items()}, self._files.seeding_script)
        # One of the traced rows is enough to run twice, and a probe that draws needs no closer look.
        if row.start % TRACED_ROWS != 1 or (trace.draws and not span.is_replay):
            return trace
        self._announce(span._replace(position=IDLE), row)  # the profiler is slow, and no time limit is to count it
        self._seeding.seed(streams := Streams(cell.point.identity, row))
        places = own_generators(lambda: cell.cell.run(streams))
        return trace._replace(own_generators=places)


@dataclass(frozen=True, slots=True, kw_only=True)
class _SeedingStreams(Streams):
    inner: Streams
    seeding: Seeding

    def generators(self, purpose: str) -> Iterator[np.random.Generator]:
        for rng, _ in zip(self.inner.generators(purpose), self.seeding.each(self), strict=True):
            yield rng
