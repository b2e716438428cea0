"""What goes to workers, and what comes back."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mcengine.sweep.code.shipping import Parcel
from mcengine.sweep.notes import Note
from mcengine.sweep.spec.cells import Point
from mcengine.sweep.study import Outputs, Shared

_MOST_JOINED = 300


@dataclass(frozen=True, eq=False)
class Job:
    """What all batches of one run have in common."""

    parcel: Parcel
    shared: Shared
    constant: frozenset[str]
    """The shared parameters that are not axes, and so are no dimensions of the results."""
    block: int
    isolated: bool
    """Whether replications run in a child process."""
    time_limit: float | None = None
    fail_fast: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Span(NamedTuple):
    """Consecutive replications of the cell at `position`."""

    position: int
    start: int
    stop: int
    point: Point

    def part(self, start: int, stop: int) -> "Span":
        return Span(self.position, max(start, self.start), min(stop, self.stop), self.point)


@dataclass(frozen=True, eq=False)
class Batch:
    spans: Sequence[Span]
    seconds: float
    """No more replications begin after this long, so that a wrong guess at their cost does no harm."""
    singly: bool = False
    losses: int = 0
    """How many workers were lost with it. After one it runs isolated, in case it was the cause."""


@dataclass
class Piece:
    """The results of consecutive replications. `notes` goes by replication."""

    position: int
    start: int
    stop: int
    outputs: Outputs = field(default_factory=dict)
    per_cell: Outputs = field(default_factory=dict)
    notes: dict[int, Note] = field(default_factory=dict)

    def failures(self) -> list[int]:
        return [replication for replication, note in self.notes.items() if note.error]

    def joined(self, following: "Piece") -> "Piece | None":
        """The two as one, if the other goes on from this one with the same outputs."""
        ours, theirs = ({k: (dims, v.shape[1:]) for k, (dims, v) in one.outputs.items()} for one in (self, following))
        if (self.position, self.stop, ours) != (following.position, following.start, theirs):
            return None
        outputs = {k: (dims, np.concatenate([v, following.outputs[k][1]])) for k, (dims, v) in self.outputs.items()}
        per_cell, notes = self.per_cell | following.per_cell, self.notes | following.notes
        return Piece(self.position, self.start, following.stop, outputs, per_cell, notes)

    def before(self, stop: int) -> "Piece":
        outputs = {name: (dims, values[: stop - self.start]) for name, (dims, values) in self.outputs.items()}
        notes = {replication: note for replication, note in self.notes.items() if replication < stop}
        return replace(self, stop=stop, outputs=outputs, notes=notes)


@dataclass
class Outcome:
    pieces: list[Piece] = field(default_factory=list)
    unfinished: list[Span] = field(default_factory=list)
    seconds: float = 0.0
    """The time that the replications took, without set-up."""

    def add(self, piece: Piece) -> None:
        """The driver pays for each piece, so a short one is joined to the next."""
        is_short = self.pieces and piece.stop - self.pieces[-1].start <= _MOST_JOINED
        if is_short and (joined := self.pieces[-1].joined(piece)):
            self.pieces[-1] = joined
        else:
            self.pieces.append(piece)


def failed_piece(span: Span, note: Note) -> Piece:
    return Piece(span.position, span.start, span.stop, notes=dict.fromkeys(range(span.start, span.stop), note))
