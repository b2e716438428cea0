"""What goes to workers, and what comes back."""

import copy
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mcengine.executors.sandbox.traces import Trace
from mcengine.experiment.cells import Point
from mcengine.experiment.labels import Labels, placed
from mcengine.experiment.notes import Note
from mcengine.experiment.study import Outputs, Shared
from mcengine.experiment.values import Value
from mcengine.provenance.input_files import FileAccess
from mcengine.provenance.shipping import SerializedStudy

_MOST_JOINED = 300


@dataclass(frozen=True, eq=False)
class Job:
    """What all batches of one run have in common."""

    parcel: SerializedStudy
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
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Span(NamedTuple):
    """Consecutive replications of the cell at `position`."""

    position: int
    start: int
    stop: int
    point: Point
    is_traced: bool = False
    """Whether to report how each replication drew its random numbers."""
    is_replay: bool = False
    """Whether the results are only to be compared with earlier ones."""
    needs_new_process: bool = False

    def part(self, start: int, stop: int) -> "Span":
        start, stop = max(start, self.start), min(stop, self.stop)
        return Span(self.position, start, stop, self.point, self.is_traced, self.is_replay, self.needs_new_process)


@dataclass(frozen=True, eq=False)
class Batch:
    spans: Sequence[Span]
    seconds: float
    """No more replications begin after this long, so that a wrong guess at their cost does no harm."""
    singly: bool = False
    losses: int = 0
    """How many workers were lost with it. After one it runs isolated, in case it was the cause."""

    @property
    def needs_new_process(self) -> bool:
        return any(span.needs_new_process for span in self.spans)


@dataclass
class SpanResult:
    """The results of consecutive replications. `notes` goes by replication."""

    position: int
    start: int
    stop: int
    outputs: Outputs = field(default_factory=dict)
    per_cell: Outputs = field(default_factory=dict)
    notes: dict[int, Note] = field(default_factory=dict)
    labels: dict[str, dict[str, Labels]] = field(default_factory=dict)
    """For each output that brought labels, those along each of its dimensions."""
    unordered: frozenset[str] = frozenset()
    """The outputs whose labels differed between these replications."""
    traces: dict[int, Trace] = field(default_factory=dict)
    is_replay: bool = False
    seconds: float = 0.0
    process: str = ""
    """A token of the process that ran it."""
    is_from_new_process: bool = False

    def failures(self) -> list[int]:
        return [replication for replication, note in self.notes.items() if note.error]

    def joined(self, following: "SpanResult") -> "SpanResult | None":
        """The two as one, if the other goes on from this one with the same outputs."""
        ours, theirs = ({k: (dims, v.shape[1:]) for k, (dims, v) in one.outputs.items()} for one in (self, following))
        if (self.position, self.stop, ours) != (following.position, following.start, theirs):
            return None
        if self._kind() != following._kind():
            return None
        outputs = {k: (dims, np.concatenate([v, following.outputs[k][1]])) for k, (dims, v) in self.outputs.items()}
        per_cell, notes = self.per_cell | following.per_cell, self.notes | following.notes
        traces, seconds = self.traces | following.traces, self.seconds + following.seconds
        whole = copy.copy(self)
        whole.stop, whole.outputs, whole.per_cell, whole.notes = following.stop, outputs, per_cell, notes
        whole.traces, whole.seconds = traces, seconds
        return whole

    def _kind(self) -> tuple[Any, ...]:
        return self.labels, self.unordered, self.is_replay, self.is_from_new_process, bool(self.traces)

    def part(self, start: int, stop: int) -> "SpanResult":
        rows = slice(start - self.start, stop - self.start)
        outputs = {name: (dims, values[rows]) for name, (dims, values) in self.outputs.items()}
        notes = {replication: note for replication, note in self.notes.items() if start <= replication < stop}
        seconds = self.seconds * (stop - start) / (self.stop - self.start)
        return replace(self, start=start, stop=stop, outputs=outputs, notes=notes, seconds=seconds)

    def along(self, labels: Mapping[str, Sequence[Value]], names: Iterable[str]) -> "SpanResult":
        """With the outputs `names` placed along these labels of each dimension, which hold all of their own."""
        piece = replace(self, outputs=dict(self.outputs), per_cell=dict(self.per_cell), labels=dict(self.labels))
        for name in names:
            own = piece.labels.pop(name)
            outputs = piece.outputs if name in piece.outputs else piece.per_cell
            dims, values = outputs[name]
            want = [tuple(labels[dim]) if dim in labels else None for dim in dims]
            outputs[name] = dims, placed(values, [own.get(dim) for dim in dims], want)
        return piece


@dataclass
class BatchResult:
    pieces: list[SpanResult] = field(default_factory=list)
    unfinished: list[Span] = field(default_factory=list)
    seconds: float = 0.0
    """The time that the replications took, without set-up."""
    sightings: list[FileAccess] = field(default_factory=list)
    """Files that this worker has seen the study use for the first time, or seen change."""
    libraries: set[str] = field(default_factory=set)
    """Installed packages that the study has newly imported on this worker."""

    def add(self, piece: SpanResult) -> None:
        """The driver pays for each piece, so a short one is joined to the next."""
        is_short = self.pieces and piece.stop - self.pieces[-1].start <= _MOST_JOINED
        if is_short and (joined := self.pieces[-1].joined(piece)):
            self.pieces[-1] = joined
        else:
            self.pieces.append(piece)


def failed_piece(span: Span, note: Note) -> SpanResult:
    notes = dict.fromkeys(range(span.start, span.stop), note)
    return SpanResult(span.position, span.start, span.stop, notes=notes, is_replay=span.is_replay)
