"""Batches on the threads of this process."""

import queue
import threading
from concurrent.futures import Future

from mcengine.executors import tasks
from mcengine.executors.batch import Batch, BatchResult, Job


class LocalExecutor:
    """Threads that each run Dask's in-process scheduler. No socket is opened.

    They are daemons, unlike those of `ThreadPoolExecutor`, so Ctrl-C never waits for a long replication.
    """

    def __init__(self, job: Job, workers: int | None) -> None:
        tasks.install(job)
        from dask.system import CPU_COUNT  # imported while the first child process starts

        self._job, self.slots = job, workers or CPU_COUNT
        self._is_closed = False
        self._queue: queue.SimpleQueue[tuple[Future[BatchResult], tasks.Graph, str] | None] = queue.SimpleQueue()
        for _ in range(self.slots):
            threading.Thread(target=self._work, daemon=True, name="mcengine-worker").start()

    def submit(self, batch: Batch) -> Future[BatchResult]:
        future: Future[BatchResult] = Future()
        self._queue.put((future, *tasks.batch_graph(self._job, batch)))
        return future

    def poll(self) -> None:
        """Threads neither come nor go."""

    def close(self) -> None:
        self._is_closed = True
        for _ in range(self.slots):
            self._queue.put(None)
        tasks.release(self._job.id)

    def _work(self) -> None:
        from dask.local import get_sync

        while (item := self._queue.get()) and not self._is_closed:
            future, graph, key = item
            try:
                future.set_result(get_sync(graph, key, callbacks=()))
            except BaseException as error:
                future.set_exception(error)
