"""Ctrl-C, SIGTERM and `max_time`, turned into a request that the driver honours between two writes."""

import signal
import threading
import time
from types import FrameType
from typing import Any, Self

from mcengine._utils.audience import option
from mcengine.errors import Interrupted, SweepError


class StopRequest:
    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._reason: str | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @property
    def is_made(self) -> bool:
        return self._reason is not None or time.monotonic() > self._deadline

    def check(self) -> None:
        if self._reason is not None:
            raise Interrupted(self._reason)
        if self.is_made:
            raise SweepError(f"Stopped at the time given by {option('max_time')}.")

    def _note(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT:
            self.check()  # a second Ctrl-C does not wait
        self._reason = "Interrupted." if number == signal.SIGINT else "Stopped by SIGTERM."
