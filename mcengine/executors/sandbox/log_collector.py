"""What a study logs, on its way to the driver."""

import logging
from collections.abc import Callable

from mcengine.executors.batch import Job, LogLine
from mcengine.executors.runner import IDLE, Activity
from mcengine.provenance.source import is_local_file

_FIELDS = ("name", "levelno", "levelname", "pathname", "filename", "module", "lineno", "funcName", "created", "msecs")


class LogCollector(logging.Handler):
    """Of a library, only warnings and errors count. `send`, if set, gets each line at once too."""

    def __init__(self, job: Job, activity: Activity) -> None:
        super().__init__()
        self._block, self._activity = job.block, activity
        self.lines: list[LogLine] = []
        self.send: Callable[[LogLine], None] | None = None
        logging.basicConfig(level=job.log_level, format="%(message)s", handlers=[self], force=True)

    def emit(self, record: logging.LogRecord) -> None:
        position, replication = self._activity.position, self._activity.row * self._block
        if position == IDLE or (record.levelno < logging.WARNING and not is_local_file(record.pathname)):
            return
        try:
            text = self.format(record)
        except (TypeError, ValueError, KeyError) as error:  # a faulty message must not fail the replication
            text = f"{record.msg} (the format at {record.filename}, line {record.lineno}, is wrong: {error})"
        self.lines.append(
            LogLine(position, replication, {name: vars(record)[name] for name in _FIELDS} | {"msg": text})
        )
        if self.send is not None:
            self.send(self.lines[-1])
