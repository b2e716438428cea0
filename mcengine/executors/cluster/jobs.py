"""Keeping a number of worker jobs in a batch system's queue, and leaving none behind."""

import asyncio
import contextlib
import re
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from distributed import Client

from mcengine.errors import SweepError
from mcengine.executors.cluster.queue_file import QueueFile

_POLL_SECONDS = (2.0, 30.0)
_LEAST_FAILURES = 3
_TLS = "DASK_DISTRIBUTED__COMM__TLS__"


class Jobs:
    """Runs on the event loop of the sweep's own scheduler."""

    def __init__(self, file: QueueFile, client: Client, environment: dict[str, str]) -> None:
        self._file, self._scheduler, self._environment = file, client.cluster.scheduler, environment
        self._jobs: dict[str, Any] = {}
        self._joined: set[str] = set()
        self._failures_in_a_row = 0
        self._ending = asyncio.Event()
        self._keeping = asyncio.run_coroutine_threadsafe(self._keep(), client.loop.asyncio_loop)
        self._loop = client.loop

    def waiting_for(self) -> str:
        if self._keeping.done():
            self._keeping.result()
        return f"Waiting in the queue: {len(self._jobs)} of {self._file.jobs} jobs are submitted."

    def close(self) -> None:
        self._loop.add_callback(self._ending.set)
        with contextlib.suppress(SweepError):
            self._keeping.result()

    async def _keep(self) -> None:
        """A job that has left the queue is replaced. The queue is asked more seldom while nothing changes."""
        shortest, longest = _POLL_SECONDS
        pause, due, present = shortest, 0.0, set[str]()
        try:
            while not self._ending.is_set():
                before, present = present, {str(worker.name) for worker in self._scheduler.workers.values()}
                if present - self._joined:
                    self._failures_in_a_row = 0
                self._joined |= present
                if before - present:
                    pause, due = shortest, 0.0
                if time.monotonic() >= due:
                    await self._replace_ended()
                    pause, due = min(1.3 * pause, longest), time.monotonic() + pause
                await asyncio.sleep(0.1)
        finally:
            await self._cancel_all()

    async def _replace_ended(self) -> None:
        for name in await self._ended():
            del self._jobs[name]
            if name not in self._joined:
                self._failures_in_a_row += 1
        if self._failures_in_a_row >= max(_LEAST_FAILURES, 2 * self._file.jobs):
            raise SweepError(
                f"{self._failures_in_a_row} jobs in a row ended before their workers joined. See their logs in "
                f"{self._file.settings['log_directory']}, and check that nodes can reach "
                f"{self._scheduler.address} (set host or interface in the cluster file)."
            )
        while len(self._jobs) < self._file.jobs and not self._ending.is_set():
            job = self._file.job(self._scheduler.address, f"job-{uuid.uuid4().hex[:8]}", self._environment)
            try:
                await job.start()
            except (RuntimeError, ValueError, OSError) as error:
                if self._jobs or self._joined:  # a limit or a busy controller: try again later
                    return
                reason = str(error).rpartition("stderr:")[2].strip()
                raise SweepError(f"`{job.submit_command}` could not submit a job: {reason}") from None
            self._jobs[job.name] = job

    async def _ended(self) -> list[str]:
        if not self._jobs:
            return []
        try:
            process = await asyncio.create_subprocess_exec(
                *self._file.listing_command, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL
            )
            listing, _ = await asyncio.wait_for(process.communicate(), 60)
        except (OSError, TimeoutError):
            return []
        listed = set(re.findall(r"^\s*(\d+)", listing.decode(errors="replace"), re.MULTILINE))
        return [] if process.returncode else [name for name, job in self._jobs.items() if job.job_id not in listed]

    async def _cancel_all(self) -> None:
        jobs = list(self._jobs.values())
        for first in range(0, len(jobs), 20):
            await asyncio.gather(*(job.close() for job in jobs[first : first + 20]), return_exceptions=True)
        deadline = time.monotonic() + 10
        while len(await self._ended()) < len(jobs) and time.monotonic() < deadline:
            await asyncio.sleep(0.5)


@contextlib.contextmanager
def worker_environment(file: QueueFile, client: Client) -> Iterator[dict[str, str]]:
    """The variables that give a worker its key and close its HTTP pages.

    Slurm and PBS keep job scripts private, so the key travels inside. SGE and LSF show scripts to other
    users, so there it lies in a private folder of the owner's home.
    """
    security = client.security
    secrets = {
        "CA_FILE": security.tls_ca_file,
        "WORKER__CERT": security.tls_worker_cert,
        "WORKER__KEY": security.tls_worker_key,
    }
    with contextlib.ExitStack() as stack:
        if file.system in ("sge", "lsf"):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".mcengine-", dir=Path.home())))
            for name, text in secrets.items():
                (folder / name).touch(0o600)
                (folder / name).write_text(text)
            secrets = {name: str(folder / name) for name in secrets}
        yield {_TLS + name: value for name, value in secrets.items()} | {
            "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
            "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
        }
