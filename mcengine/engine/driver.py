"""The one loop that feeds a plan to workers, a bounded window of batches at a time."""

import logging
import math
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace

from mcengine.engine.events import study_logger
from mcengine.engine.plan import Plan
from mcengine.engine.runtime import Runtime
from mcengine.errors import SweepError
from mcengine.executors.batch import Batch, BatchResult, Job, LogLine
from mcengine.executors.tasks import WorkerLost
from mcengine.experiment.cell_list import CellList
from mcengine.experiment.spans import SpanResult

BATCHES_A_SECOND = 50
"""Batches grow with the cluster so as to arrive no faster than this, a fraction of what a driver can take."""

_BATCH_SECONDS = 0.5
_BATCH_BYTES = 8 * 2**20
_WINDOW_BYTES = 512 * 2**20
_POLL_SECONDS = 0.1
_MOST_LOSSES = 10


class Driver:
    """Sizes the batches of one sweep by what the earlier ones cost."""

    def __init__(self, runtime: Runtime, job: Job) -> None:
        runtime.workers.assign(job)
        self.runtime, self.workers = runtime, runtime.workers
        self.busy_seconds = 0.0
        self._cost: float | None = None
        self._row_bytes = 1

    def execute(
        self, plan: Plan, budget: float = math.inf, largest_batch: Callable[[], float] = lambda: math.inf
    ) -> Iterator[list[SpanResult]]:
        """Yield each batch's results, and an empty list now and then while waiting.

        No new batch begins once the workers have spent `budget` seconds on this plan.
        """
        finished: queue.SimpleQueue[Future[BatchResult]] = queue.SimpleQueue()
        flying: dict[Future[BatchResult], Batch] = {}
        lost: list[Batch] = []
        deadline = self.busy_seconds + budget

        def has_more() -> bool:
            return bool(lost) or (not plan.is_empty() and self.busy_seconds < deadline)

        while flying or has_more():
            if finished.empty():  # what has arrived is passed on first, so that it is saved
                self.runtime.stop.check()
                self.workers.executor.poll()
            while has_more() and not self.runtime.stop.is_made and len(flying) < self._window(budget, largest_batch()):
                batch = lost.pop() if lost else self._next_batch(plan, largest_batch())
                future = self.workers.executor.submit(batch)
                flying[future] = batch
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=_POLL_SECONDS)
                batch = flying.pop(future)
                reply = future.result()
            except queue.Empty:
                reply = BatchResult()
            except WorkerLost:
                lost.append(_after_loss(batch))
                continue
            plan.put_first(reply.unfinished)
            self._learn(reply)
            plan.learn(reply)
            _log(reply.log, plan.cells.listed)
            yield reply.results

    @property
    def _seconds(self) -> float:
        chosen = self.runtime.options.batch_seconds
        return max(_BATCH_SECONDS, self.workers.executor.slots / BATCHES_A_SECOND) if chosen is None else chosen

    def _window(self, budget: float, largest_batch: float) -> int:
        """A short batch waits behind each one that runs, so that workers go on while the driver writes."""
        if not largest_batch:
            return min(self.workers.executor.slots, 1)
        is_short = self._cost is not None and self._cost < 4 * max(self._seconds, _BATCH_SECONDS)
        return self.workers.executor.slots * (2 if is_short and budget == math.inf else 1)

    def _next_batch(self, plan: Plan, largest: float) -> Batch:
        spans = plan.take(max(1, int(min(self._size(plan.remaining), largest))))
        return Batch(spans, {span.position: plan.cells.point(span.position) for span in spans}, 1.5 * self._seconds)

    def _size(self, remaining: int) -> float:
        if self._cost is None:
            return 1
        window, full = 2 * max(self.workers.executor.slots, 1), self._seconds / self._cost
        # Batches shrink towards the end, so that the workers finish together.
        share = max(remaining / window, full / 25)
        fitting = min(_BATCH_BYTES, _WINDOW_BYTES / window) / self._row_bytes
        return min(full, share, fitting)

    def _learn(self, reply: BatchResult) -> None:
        self.busy_seconds += reply.seconds
        self.workers.remember(reply)
        if reply.seconds and (count := sum(result.length for result in reply.results)):
            self._cost = reply.seconds / count
            sizes = (values[0].nbytes for _, values in reply.results[0].outputs.values())
            self._row_bytes = max(self._row_bytes, sum(sizes))


def _log(lines: list[LogLine], cells: CellList) -> None:
    for position, replication, fields in lines:
        if fields["name"] == "root" or fields["levelno"] >= logging.getLogger(fields["name"]).level:
            text = f"{cells.describe(position)}, replication {replication}: {fields['msg']}"
            place = {"name": study_logger.name, "cell": cells.coordinates(position), "replication": replication}
            study_logger.handle(logging.makeLogRecord(fields | place | {"msg": text}))


def _after_loss(batch: Batch) -> Batch:
    if batch.losses >= _MOST_LOSSES:
        span = batch.spans[0]
        raise SweepError(
            f"Workers were lost {batch.losses} times while running replication {span.start} with "
            f"{batch.points[span.position].parameters}. It may need more memory or wall time than they have."
        )
    return replace(batch, losses=batch.losses + 1)
