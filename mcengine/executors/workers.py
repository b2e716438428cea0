"""The one seam between the driver and its workers: submit a batch, get a future."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol

from mcengine.executors.batch import Batch, BatchResult, Job
from mcengine.executors.local import LocalExecutor
from mcengine.executors.options import Options
from mcengine.provenance.input_files import FileAccess


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many batches can run at once, now."""

    def submit(self, batch: Batch) -> Future[BatchResult]:
        """The future raises `WorkerLost` if the batch should be sent again."""

    def poll(self) -> None:
        """Pass on any news, and raise if it is no use waiting."""


class Workers(contextlib.ExitStack):
    """The executor that the options choose. It stays until the job changes.

    It starts on first use, so that a finished sweep starts no workers.
    """

    def __init__(self, options: Options, tell: Callable[[str], None]) -> None:
        super().__init__()
        self._options, self._tell = options, tell
        self._job: Job | None = None
        self._executor: Executor | None = None
        self.accesses: list[FileAccess] = []
        """All that the workers have reported of files. Each reports a file once, whatever sweep it runs next."""
        self.libraries: set[str] = set()

    def assign(self, job: Job) -> None:
        if job != self._job:
            self.close()
            self._job, self._executor, self.accesses, self.libraries = job, None, [], set()

    @property
    def executor(self) -> Executor:
        assert self._job is not None
        self._executor = self._executor or self._open(self._job)
        return self._executor

    def remember(self, reply: BatchResult) -> None:
        self.accesses += reply.accesses
        self.libraries |= reply.libraries

    def _open(self, job: Job) -> Executor:
        if not self._options.needs_cluster:
            return self.enter_context(contextlib.closing(LocalExecutor(job, self._options.workers)))
        from mcengine.executors.cluster.connection import cluster_executor  # distributed is slow to import

        return self.enter_context(cluster_executor(job, self._options, self._tell))
