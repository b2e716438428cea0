"""A thread that writes a store's files, one job at a time, so that the workers never wait for a slow disk."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from mcengine.errors import SweepError
from mcengine.store.files import Files


class Background:
    """A job gets values that never change. What follows from it is done in the thread of the driver."""

    def __init__(self, files: Files) -> None:
        self._files, self._thread = files, ThreadPoolExecutor(1, "mcengine-writer")
        self._job: tuple[Future[Any], Callable[[Any], None]] | None = None

    def begin(self, job: Callable[[], Any], then: Callable[[Any], None]) -> None:
        assert self._job is None
        self._job = self._thread.submit(job), then

    def is_free(self) -> bool:
        if self._job is not None and self._job[0].done():
            self.wait()
        return self._job is None

    def wait(self) -> None:
        if self._job is None:
            return
        future, then = self._job
        try:
            future.exception()
        except KeyboardInterrupt:  # a second Ctrl-C does not sit out an outage
            self._files.give_up()
            raise
        self._job = None
        with writing_to(self._files):
            then(future.result())


@contextlib.contextmanager
def writing_to(files: Files) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SweepError(
            f"Cannot write to {files.name}: {error.strerror or error}. What was saved is intact."
        ) from None
