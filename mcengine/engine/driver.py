"""The one loop that feeds a plan to workers, a bounded window of batches at a time."""

import contextlib
import math
import queue
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from typing import Self

from mcengine.engine.events import Listener, Message
from mcengine.engine.interruption import StopRequest
from mcengine.engine.plan import Plan
from mcengine.errors import SweepError
from mcengine.executors.batch import Batch, BatchResult, Job, SpanResult
from mcengine.executors.local import LocalPool, Pool
from mcengine.executors.options import Options
from mcengine.executors.tasks import WorkerLost, batch_graph
from mcengine.provenance.input_files import FileAccess

BATCHES_A_SECOND = 50
"""Batches grow with the cluster so as to arrive no faster than this, a fraction of what a driver can take."""

_BATCH_SECONDS = 0.5
_BATCH_BYTES = 8 * 2**20
_WINDOW_BYTES = 512 * 2**20
_POLL_SECONDS = 0.1
_MOST_LOSSES = 10


class Driver(contextlib.ExitStack):
    def __init__(self, job: Job, options: Options, listen: Listener) -> None:
        super().__init__()
        self._job, self._options, self._listen = job, options, listen
        self.stop = StopRequest(options.max_time)
        self.busy_seconds = 0.0
        self.sightings: list[FileAccess] = []
        """All that the workers have reported of files. Each reports a file once, whatever sweep it runs next."""
        self.libraries: set[str] = set()
        self.start_afresh()

    def __enter__(self) -> Self:
        self.enter_context(self.stop)
        return self

    @cached_property
    def pool(self) -> Pool:
        """Opened on first use, so that a finished sweep starts no workers."""
        if not self._options.needs_cluster:
            return self.enter_context(contextlib.closing(LocalPool(self._job, self._options.workers)))
        from mcengine.executors.cluster.connection import cluster_pool  # distributed is slow to import

        return self.enter_context(cluster_pool(self._job, self._options, lambda text: self._listen(Message(text))))

    def start_afresh(self) -> None:
        """Forget what the last sweep showed of costs and failures."""
        self._cost: float | None = None
        self._row_bytes = 1
        self.largest_batch: float = math.inf

    def results(self, plan: Plan, budget: float = math.inf) -> Iterator[list[SpanResult]]:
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
                self.stop.check()
                self.pool.poll()
            while has_more() and not self.stop.is_made and len(flying) < self._window(budget):
                batch = lost.pop() if lost else Batch(plan.take(self._size(plan.remaining)), 1.5 * self._seconds)
                future = self.pool.submit(*batch_graph(self._job, batch))
                flying[future] = batch
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=_POLL_SECONDS)
                batch = flying.pop(future)
                outcome = future.result()
            except queue.Empty:
                outcome = BatchResult()
            except WorkerLost:
                lost.append(_after_loss(batch))
                continue
            plan.give_back(outcome.unfinished)
            self._learn(outcome)
            yield outcome.pieces

    @property
    def _seconds(self) -> float:
        chosen = self._options.batch_seconds
        return max(_BATCH_SECONDS, self.pool.slots / BATCHES_A_SECOND) if chosen is None else chosen

    def _window(self, budget: float) -> int:
        """A short batch waits behind each one that runs, so that workers go on while the driver writes."""
        if not self.largest_batch:
            return min(self.pool.slots, 1)
        is_short = self._cost is not None and self._cost < 4 * max(self._seconds, _BATCH_SECONDS)
        return self.pool.slots * (2 if is_short and budget == math.inf else 1)

    def _size(self, remaining: int) -> int:
        if self._cost is None:
            return 1
        window, full = 2 * max(self.pool.slots, 1), self._seconds / self._cost
        # Batches shrink towards the end, so that the workers finish together.
        share = max(remaining / window, full / 25)
        fitting = min(_BATCH_BYTES, _WINDOW_BYTES / window) / self._row_bytes
        return max(1, int(min(full, share, fitting, self.largest_batch)))

    def _learn(self, outcome: BatchResult) -> None:
        self.busy_seconds += outcome.seconds
        self.sightings += outcome.sightings
        self.libraries |= outcome.libraries
        if outcome.seconds and (count := sum(piece.stop - piece.start for piece in outcome.pieces)):
            self._cost = outcome.seconds / count
            sizes = (values[0].nbytes for _, values in outcome.pieces[0].outputs.values())
            self._row_bytes = max(self._row_bytes, sum(sizes))


def _after_loss(batch: Batch) -> Batch:
    if batch.losses >= _MOST_LOSSES:
        span = batch.spans[0]
        raise SweepError(
            f"Workers were lost {batch.losses} times while running replication {span.start} with "
            f"{span.point.parameters}. It may need more memory or wall time than they have."
        )
    return replace(batch, losses=batch.losses + 1)
