"""Batches on the workers of a Dask client.

The executor, not the scheduler, chooses each batch's worker. So no unchecked worker gets one, and a batch on a
worker that falls silent is sent elsewhere whatever the scheduler's own settings are.
"""

import asyncio
import contextlib
import pickle
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from distributed import Client, KilledWorker

from mcengine._utils.audience import option
from mcengine.errors import SweepError
from mcengine.executors import tasks
from mcengine.executors.batch import Batch, BatchResult, Job
from mcengine.executors.cluster import worker_checks
from mcengine.experiment.notes import describe

T = TypeVar("T")

_SILENT_WORKER_SECONDS = 15
_SILENT_SCHEDULER_SECONDS = 30
_ALL_REFUSED_SECONDS = 15


@dataclass
class _Worker:
    name: str
    threads: int
    heartbeat: float
    heard_at: float = field(default_factory=time.monotonic)
    is_ready: bool = False
    is_paused: bool = False
    refusal: str | None = None
    batches: int = 0
    gone: asyncio.Event = field(default_factory=asyncio.Event)


class ClusterExecutor:
    """All but `poll`, `submit` and `close` runs on the client's event loop.

    `wait` is how long to go on without any worker. `waiting_for` says what the wait is for, or raises.
    """

    def __init__(
        self,
        client: Client,
        job: Job,
        tell: Callable[[str], None],
        wait: float,
        waiting_for: Callable[[], str] = lambda: "Waiting for workers to join.",
    ) -> None:
        self._client, self._job, self._tell, self._wait, self._waiting_for = (client, job, tell, wait, waiting_for)
        self._admission = worker_checks.versions(job.serialized.libraries), pickle.dumps(job)
        self._workers: dict[str, _Worker] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._news: list[str] = []
        self._idle_since: float | None = None
        self._last_told = ""
        self.slots = 0
        self._watching = self._start(self._watch())

    def poll(self) -> None:
        while self._news:
            self._tell(self._news.pop(0))
        if self._watching.done() or self._client.status != "running":
            raise SweepError("The connection to the Dask scheduler was lost.")
        reason, workers = self._waiting_for(), list(self._workers.values())
        if self.slots or any(not worker.is_ready and worker.refusal is None for worker in workers):
            self._idle_since, self._last_told = None, ""
            return
        self._idle_since = self._idle_since or time.monotonic()
        waited = time.monotonic() - self._idle_since
        if workers and all(w.refusal for w in workers) and waited > min(self._wait, _ALL_REFUSED_SECONDS):
            raise SweepError(f"No worker can run this study. Worker {workers[0].name}: {workers[0].refusal}.")
        if waited > self._wait:
            raise SweepError(f"No worker was available for {self._wait:g} s. Start some, or raise {option('wait')}.")
        if waited > 1 and reason != self._last_told:
            self._last_told = reason
            self._tell(reason)

    def submit(self, batch: Batch) -> Future[BatchResult]:
        return self._start(self._compute(*tasks.batch_graph(self._job, batch)))

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._start(self._leave()).result(timeout=5)

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._client.loop.asyncio_loop)

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _watch(self) -> None:
        """Ends, by an exception, only when the scheduler is lost."""
        while True:
            report = await asyncio.wait_for(self._client.scheduler.identity(n_workers=-1), _SILENT_SCHEDULER_SECONDS)
            for address in self._workers.keys() - report["workers"].keys():
                self._lose(self._workers.pop(address))
            for address, info in report["workers"].items():
                self._update(address, info)
            self._count_slots()
            await asyncio.sleep(max(0.25, len(self._workers) / 200))

    def _update(self, address: str, info: dict[str, Any]) -> None:
        if address not in self._workers:
            name = address if info["name"] == address else f"{info['name']} ({address})"
            self._workers[address] = _Worker(name, info["nthreads"], info["last_seen"])
            self._spawn(self._admit(address, self._workers[address]))
        worker = self._workers[address]
        worker.is_paused = info["status"] != "running"
        if info["last_seen"] != worker.heartbeat:
            worker.heartbeat, worker.heard_at = info["last_seen"], time.monotonic()
            if worker.gone.is_set():  # it is back, and starts afresh
                del self._workers[address]
        elif time.monotonic() - worker.heard_at > _SILENT_WORKER_SECONDS:
            self._lose(worker)

    def _lose(self, worker: _Worker) -> None:
        if worker.batches and not worker.gone.is_set():
            self._news.append(f"Lost worker {worker.name}. Its batches go to others.")
        worker.is_ready = True  # there is no verdict left to wait for
        worker.gone.set()
        self._count_slots()

    def _available(self) -> dict[str, _Worker]:
        return {a: w for a, w in self._workers.items() if w.is_ready and not (w.is_paused or w.gone.is_set())}

    def _count_slots(self) -> None:
        self.slots = sum(worker.threads for worker in self._available().values())

    async def _admit(self, address: str, worker: _Worker) -> None:
        try:
            verdicts = await self._client.run(worker_checks.admit, *self._admission, workers=[address])
            worker.refusal = verdicts[address]
        except (OSError, KeyError):
            return self._lose(worker)
        except Exception as error:
            worker.refusal = describe(error)
        worker.is_ready = worker.refusal is None
        if worker.refusal is not None:
            self._news.append(f"Worker {worker.name} gets no work: {worker.refusal}.")
        return self._count_slots()

    async def _compute(self, graph: tasks.Graph, key: str) -> BatchResult:
        if not (available := self._available()):
            raise tasks.WorkerLost
        address = min(available, key=lambda a: available[a].batches / available[a].threads)
        worker = available[address]
        worker.batches += 1
        future = self._client.get(graph, key, workers=[address], allow_other_workers=False, sync=False)
        fetched, gone = self._spawn(self._fetch(future)), self._spawn(worker.gone.wait())
        try:
            await asyncio.wait([fetched, gone], return_when=asyncio.FIRST_COMPLETED)
            if fetched.done() and not fetched.cancelled() and fetched.result() is not None:
                return fetched.result()
            self._lose(worker)  # if it is still there, its next heartbeat gets it checked again
            raise tasks.WorkerLost
        finally:
            worker.batches -= 1
            fetched.cancel()
            gone.cancel()
            future.release()

    @staticmethod
    async def _fetch(future: Any) -> Any:
        try:
            return await future
        except (tasks.WorkerLost, KilledWorker, CancelledError, OSError):
            return None

    async def _leave(self) -> None:
        self._watching.cancel()
        reachable = list(self._available())
        for task in self._tasks:
            task.cancel()
        if reachable and self._client.status == "running":
            await self._client.run(tasks.release, self._job.id, workers=reachable, on_error="ignore")
