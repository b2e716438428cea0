"""What sweeps that run one after another have in common: workers, callbacks and a request to stop."""

import contextlib
from typing import Self

from mcengine.engine.events import Callback, Message, Progress, log_event
from mcengine.engine.interruption import StopRequest
from mcengine.engine.progress import display
from mcengine.executors.options import Options
from mcengine.executors.workers import Workers


class Runtime(contextlib.ExitStack):
    def __init__(self, options: Options, progress: bool | None) -> None:
        super().__init__()
        self.options, self._progress = options, progress
        self.stop = StopRequest(options.deadline)
        self.workers = Workers(options, self.tell)

    def __enter__(self) -> Self:
        self._callbacks: list[Callback] = [self.enter_context(display(self._progress)), log_event]
        self.enter_context(self.stop)
        self.enter_context(self.workers)
        return self

    def emit(self, event: Progress | Message) -> None:
        for callback in (*self._callbacks, *self.options.callbacks):
            callback(event)

    def tell(self, text: str, is_notice: bool = False) -> None:
        self.emit(Message(text, is_notice))
