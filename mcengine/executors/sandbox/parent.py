"""Batches in child processes, reached by pipes. A replication that crashes or hangs there harms no other."""

import ctypes
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from multiprocessing.connection import Connection

from mcengine.errors import SweepError
from mcengine.executors.batch import Batch, BatchResult, Job, LogLine, failed_result
from mcengine.executors.runner import IDLE, Activity
from mcengine.executors.sandbox import pipes
from mcengine.experiment.notes import Note
from mcengine.experiment.spans import Span

_ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMEXPR_NUM_THREADS",
        "NUMBA_NUM_THREADS",
    ),
    "1",
)


class _Lost(Exception):
    def __init__(self, reason: str, position: int, rows: range, timed_out: bool = False) -> None:
        self.reason, self.position, self.rows, self.timed_out = reason, position, rows, timed_out


class Sandbox:
    """A child process for one job, which is replaced when it dies."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._last_lines: deque[LogLine] = deque(maxlen=100)
        self._child: _Child | None = _Child(job, self._last_lines)
        self._is_closed = False

    def run(self, batch: Batch) -> BatchResult:
        try:
            return self._attempt(batch)
        except _Lost as lost:
            suspect = self._locate(batch, lost)
            if suspect is None:  # it died while idle or loading, so no replication is to blame
                return self._retry(batch)
            if batch.singly or (lost.timed_out and len(lost.rows) == 1):
                log = [
                    one
                    for one in self._last_lines
                    if (one.position, one.replication) == (suspect.position, suspect.start)
                ]
                reply = BatchResult([failed_result(suspect, Note(lost.reason))], log=log)
            else:  # someone else may have killed it, so only a second death in the same place counts
                reply = self.run(Batch([suspect], batch.points, batch.seconds, singly=True))
        for span in batch.spans:
            is_alike = (span.position, span.is_replay) == (suspect.position, suspect.is_replay)
            is_split = is_alike and span.start <= suspect.start < span.stop
            parts = [span.part(0, suspect.start), span.part(suspect.stop, span.stop)] if is_split else [span]
            reply.unfinished += [part for part in parts if part.start < part.stop]
        return reply

    def close(self) -> None:
        self._is_closed = True
        if self._child is not None:
            self._child.kill()

    def _attempt(self, batch: Batch) -> BatchResult:
        if self._is_closed:
            raise SweepError("The run has ended.")
        self._last_lines.clear()
        child = self._child = self._child or _Child(self._job, self._last_lines)
        try:
            return child.run(batch)
        except _Lost:
            self._child = None
            raise

    def _retry(self, batch: Batch) -> BatchResult:
        try:
            return self._attempt(batch)
        except _Lost as lost:
            if self._locate(batch, lost) is None:
                raise SweepError(f"A worker process ends while loading the study. {lost.reason}") from None
        return BatchResult(unfinished=list(batch.spans))

    def _locate(self, batch: Batch, lost: _Lost) -> Span | None:
        start, stop = lost.rows.start * self._job.block, lost.rows.stop * self._job.block
        parts = (span.part(start, stop) for span in batch.spans if span.position == lost.position)
        return next((part for part in parts if part.start < part.stop), None)


class _Child:
    def __init__(self, job: Job, last_lines: deque[LogLine]) -> None:
        self._job: Job | None = job
        self._limit, self._last_lines = job.time_limit, last_lines
        (incoming, requests), (replies, outgoing), (lifeline, alive) = os.pipe(), os.pipe(), os.pipe()
        pipes.widen(replies)
        self._requests, self._replies = Connection(requests), Connection(replies)
        self._alive = Connection(alive)  # closes when this process ends, however it ends
        with tempfile.TemporaryFile() as shared:
            shared.truncate(ctypes.sizeof(Activity))
            self._activity = Activity.from_buffer(mmap.mmap(shared.fileno(), 0))
            self._process = _start((incoming, outgoing, lifeline, shared.fileno()))
        for descriptor in (incoming, outgoing, lifeline):
            os.close(descriptor)

    def run(self, batch: Batch) -> BatchResult:
        self._activity.position = IDLE
        try:
            if self._job is not None:
                self._send(self._job)
                self._job = None
            self._send(batch)
            reply = self._receive()
        except (EOFError, OSError):
            code = self._process.wait()
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
            raise _Lost(f"WorkerDied: the worker process {how}.", *self._running()) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _send(self, message: Job | Batch) -> None:
        # When a pipe breaks, `send` leaves a buffer behind that Python 3.13 complains of as it collects it.
        self._requests.send_bytes(pickle.dumps(message))

    def _running(self) -> tuple[int, range]:
        first = self._activity.row
        return self._activity.position, range(first, first + self._activity.count)

    def _receive(self) -> BatchResult | Exception:
        seen, since = self._running(), time.monotonic()
        while True:
            if self._replies.poll(min(self._limit / 10, 1) if self._limit else 1):
                if not isinstance(reply := pipes.receive(self._replies), LogLine):
                    return reply
                self._last_lines.append(reply)
            elif self._process.poll() is not None:  # a process that it forked may hold the pipe open
                raise EOFError
            position, rows = running = self._running()
            if running != seen:
                seen, since = running, time.monotonic()
            elif self._limit and position != IDLE and time.monotonic() - since > self._limit * len(rows):
                self.kill()
                raise _Lost(f"TimeLimit: the replication ran for over {self._limit:g} s.", *seen, timed_out=True)


def _start(descriptors: tuple[int, ...]) -> "subprocess.Popen[bytes]":
    settings = {"PYTHONPATH": os.pathsep.join(entry or "." for entry in sys.path), "PYTHONHASHSEED": "0"}
    # The child inherits the blocked signal: Ctrl-C is the driver's to handle.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "mcengine.executors.sandbox.child", *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            stdout=2,  # what a study prints must not get into the command's own output
            pass_fds=descriptors,
            env=os.environ | _ONE_THREAD | settings,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
