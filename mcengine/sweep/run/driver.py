"""The one loop that feeds a plan to workers, a bounded window of batches at a time."""

import contextlib
import math
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from mcengine.sweep.run.plan import Plan
from mcengine.sweep.run.stopping import StopRequest
from mcengine.sweep.work.batch import Batch, Job, Outcome, Piece
from mcengine.sweep.work.pools import Pool
from mcengine.sweep.work.tasks import batch_graph

_BATCH_SECONDS = 0.5
_SHORTEST_SECONDS = 0.02
_BATCH_BYTES = 8 * 2**20
_POLL_SECONDS = 0.1


class Driver:
    def __init__(
        self, job: Job, open_pool: Callable[[], Pool], stop: StopRequest, seconds: float | None
    ) -> None:
        self._job, self._open_pool, self._stop = job, open_pool, stop
        self._seconds = _BATCH_SECONDS if seconds is None else seconds
        self._pool: Pool | None = None
        self._cost: float | None = None
        self._row_bytes = 1
        self.largest_batch: float = math.inf
        self.busy_seconds = 0.0

    @property
    def pool(self) -> Pool:
        """Opened on first use, so that a finished sweep starts no workers."""
        self._pool = self._pool or self._open_pool()
        return self._pool

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def results(self, plan: Plan, budget: float = math.inf) -> Iterator[list[Piece]]:
        """Yield each batch's results, and an empty list now and then while waiting.

        No batch is submitted once the workers have spent `budget` seconds on this plan.
        """
        finished: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
        flying, spent = 0, self.busy_seconds
        while True:
            if finished.empty():
                self._stop.check()
            is_open = not self._stop.is_made and self.busy_seconds - spent < budget
            while is_open and plan.remaining and flying < self._window(budget):
                spans = plan.take(self._size(plan.remaining))
                if not spans:
                    break
                batch = Batch(spans, 1.5 * self._seconds)
                self.pool.submit(*batch_graph(self._job, batch)).add_done_callback(finished.put)
                flying += 1
            if not flying:
                return self._stop.check()
            pieces: list[Piece] = []
            with contextlib.suppress(queue.Empty):
                outcome = finished.get(timeout=_POLL_SECONDS).result()
                flying -= 1
                plan.give_back(outcome.unfinished)
                self._learn(outcome)
                pieces = outcome.pieces
            yield pieces

    def _window(self, budget: float) -> int:
        """A batch waits behind each one that runs, so that workers go on while the driver writes."""
        return max(self.pool.slots, 1) * (2 if self._cost is not None and budget == math.inf else 1)

    def _size(self, remaining: int) -> int:
        if self._cost is None:
            return 1
        # Batches shrink towards the end, so that the workers finish together.
        share = max(remaining / (2 * max(self.pool.slots, 1)), _SHORTEST_SECONDS / self._cost)
        return max(
            1, int(min(self._seconds / self._cost, share, _BATCH_BYTES / self._row_bytes, self.largest_batch))
        )

    def _learn(self, outcome: Outcome) -> None:
        self.busy_seconds += outcome.seconds
        if outcome.seconds and (count := sum(piece.stop - piece.start for piece in outcome.pieces)):
            self._cost = outcome.seconds / count
            sizes = (values[0].nbytes for _, values in outcome.pieces[0].outputs.values())
            self._row_bytes = max(self._row_bytes, sum(sizes))
