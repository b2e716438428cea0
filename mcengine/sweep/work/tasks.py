"""The Dask graph of a batch, and what a worker keeps from one batch of a job to the next."""

import threading
import uuid
from typing import Any, TypeAlias

from mcengine.sweep.work.batch import Batch, Job, Outcome, Runner
from mcengine.sweep.work.isolation import Sandbox

Graph: TypeAlias = dict[str, Any]

_benches: dict[str, "_Bench"] = {}
_lock = threading.Lock()


def batch_graph(job: Job, batch: Batch) -> tuple[Graph, str]:
    """A graph and the key of its result. Keys are never reused, since Dask would return the old result."""
    job_key, key = f"job-{job.id}", f"batch-{uuid.uuid4().hex}"
    return {job_key: job, key: (run_batch, job_key, batch)}, key


def run_batch(job: Job, batch: Batch) -> Outcome:
    return _bench(job).run(batch)


def warm_up(job: Job) -> None:
    """Start a child process now, so that it is ready when the first batch comes."""
    _bench(job).add_sandbox()


def release(job_id: str) -> None:
    with _lock:
        bench = _benches.pop(job_id, None)
    if bench is not None:
        bench.close()


def _bench(job: Job) -> "_Bench":
    with _lock:
        if job.id not in _benches:
            _benches[job.id] = _Bench(job)
        return _benches[job.id]


class _Bench:
    """One runner for all threads or, for an isolated job, a sandbox for each batch that is running."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._runner = None if job.isolated else Runner(job, job.parcel.open())
        self._all: list[Sandbox] = []
        self._idle: list[Sandbox] = []
        self._lock = threading.RLock()

    def run(self, batch: Batch) -> Outcome:
        if self._runner is not None:
            return self._runner.run(batch)
        with self._lock:
            if not self._idle:
                self.add_sandbox()
            sandbox = self._idle.pop()
        try:
            return sandbox.run(batch)
        finally:
            self._idle.append(sandbox)

    def add_sandbox(self) -> None:
        if self._job.isolated:
            with self._lock:
                self._all.append(Sandbox(self._job))
                self._idle.append(self._all[-1])

    def close(self) -> None:
        for sandbox in self._all:
            sandbox.close()
