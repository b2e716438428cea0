"""The Dask graph of a batch, and what a worker keeps from one batch of a job to the next."""

import threading
import time
import uuid
from typing import Any, TypeAlias

from mcengine.executors.batch import Batch, BatchResult, Job
from mcengine.executors.runner import Runner
from mcengine.executors.sandbox.parent import Sandbox

Graph: TypeAlias = dict[str, Any]

_ABANDONED_SECONDS = 600
_installing = threading.Lock()
_states: dict[str, "WorkerState"] = {}


class WorkerLost(Exception):
    """A batch will not come back from where it was sent, through no known fault of its own."""


def batch_graph(job: Job, batch: Batch) -> tuple[Graph, str]:
    """A graph and the key of its result. Keys are never reused, since Dask would return the old result."""
    key = f"batch-{uuid.uuid4().hex}"
    return {key: (run_batch, job.id, batch)}, key


def install(job: Job, expires: bool = False) -> None:
    """Give this process a job, so that its batches need not carry the study.

    A job that `expires` is dropped when it has long been idle, since its driver may have been killed.
    """
    with _installing:  # several Dask workers may share this process
        if job.id in _states:
            return
        _states[job.id] = WorkerState(job)
    if expires:
        threading.Thread(target=_expire, args=(job.id, _states[job.id]), daemon=True).start()


def run_batch(job_id: str, batch: Batch) -> BatchResult:
    state = _states.get(job_id)
    if state is None:
        raise WorkerLost
    return state.run(batch)


def release(job_id: str) -> None:
    if state := _states.pop(job_id, None):
        state.close()


def _expire(job_id: str, state: "WorkerState") -> None:
    while not state.closed.wait(_ABANDONED_SECONDS / 10):
        if state.idle_seconds() > _ABANDONED_SECONDS:
            release(job_id)


class WorkerState:
    """One runner for all threads, and a sandbox for each isolated batch that is running."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._runner = None if job.isolated else Runner(job)
        self._sandboxes = [Sandbox(job)] if job.isolated else []  # it starts while the driver gets ready
        self._idle = list(self._sandboxes)
        self._lock = threading.Lock()
        self._running, self._last_used = 0, time.monotonic()
        self.closed = threading.Event()

    def run(self, batch: Batch) -> BatchResult:
        with self._lock:
            if self.closed.is_set():
                raise WorkerLost
            runner = self._runner if self._runner and not batch.losses else self._free_sandbox(batch)
            self._running += 1
        try:
            return runner.run(batch)
        finally:
            with self._lock:
                self._running, self._last_used = self._running - 1, time.monotonic()
                if isinstance(runner, Sandbox) and batch.needs_new_process:
                    runner.close()
                elif isinstance(runner, Sandbox):
                    self._idle.append(runner)

    def idle_seconds(self) -> float:
        return 0 if self._running else time.monotonic() - self._last_used

    def close(self) -> None:
        with self._lock:
            self.closed.set()
        for sandbox in self._sandboxes:
            sandbox.close()

    def _free_sandbox(self, batch: Batch) -> Sandbox:
        """They take turns, so that a replay is likely to run in another process than its original did."""
        if self._idle and not batch.needs_new_process:
            return self._idle.pop(0)
        self._sandboxes.append(Sandbox(self._job))
        return self._sandboxes[-1]
