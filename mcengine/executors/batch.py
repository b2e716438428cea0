"""What goes to workers, and what comes back."""

import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mcengine.experiment.cells import Point
from mcengine.experiment.notes import Note
from mcengine.experiment.spans import Span, SpanResult
from mcengine.experiment.study import Shared
from mcengine.provenance.input_files import FileAccess
from mcengine.provenance.shipping import SerializedStudy

_MOST_JOINED = 300


@dataclass(frozen=True)
class Job:
    """What all batches of one run have in common. Workers that have one job can run an equal one's batches."""

    serialized: SerializedStudy = field(compare=False)
    code: dict[str, str]
    shared: Shared
    constant: frozenset[str]
    """The shared parameters that are not axes, and so are no dimensions of the results."""
    block: int
    isolated: bool
    """Whether replications run in a child process."""
    time_limit: float | None = None
    fail_fast: bool = False
    is_watched: bool = False
    """Whether the study may draw and read behind the engine's back, as a user's may."""
    named_files: tuple[str, ...] = ()
    """Files that the study's code or the grid names. It may read them where no hook can see."""
    log_level: int = logging.WARNING
    id: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)


@dataclass(frozen=True, eq=False)
class Batch:
    """The spans that one task runs."""

    spans: Sequence[Span]
    points: dict[int, Point]
    """The parameters of their cells, by position."""
    seconds: float
    """No more replications begin after this long, so that a wrong guess at their cost does no harm."""
    singly: bool = False
    losses: int = 0
    """How many workers were lost with it. After one it runs isolated, in case it was the cause."""

    @property
    def needs_new_process(self) -> bool:
        return any(span.needs_new_process for span in self.spans)


class LogLine(NamedTuple):
    position: int
    replication: int
    fields: dict[str, Any]
    """Those of its `logging.LogRecord`, with the whole text as `msg`."""


@dataclass
class BatchResult:
    results: list[SpanResult] = field(default_factory=list)
    unfinished: list[Span] = field(default_factory=list)
    seconds: float = 0.0
    """The time that the replications took, with those set-ups."""
    set_ups: list[float] = field(default_factory=list)
    """The seconds that each cell took to prepare, of those that had to be."""
    accesses: list[FileAccess] = field(default_factory=list)
    """Files that this worker has seen the study use for the first time, or seen change."""
    libraries: set[str] = field(default_factory=set)
    """Installed packages that the study has newly imported on this worker."""
    log: list[LogLine] = field(default_factory=list)

    def add(self, result: SpanResult) -> None:
        """The driver pays for each result, so a short one is joined to the next."""
        is_short = self.results and result.stop - self.results[-1].start <= _MOST_JOINED
        if is_short and (joined := self.results[-1].joined(result)):
            self.results[-1] = joined
        else:
            self.results.append(result)


def failed_result(span: Span, note: Note) -> SpanResult:
    notes = dict.fromkeys(range(span.start, span.stop), note)
    return SpanResult(span.position, span.start, span.stop, notes=notes, is_replay=span.is_replay)
