"""The unit of work, which is consecutive replications of one cell, and its results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mcengine.experiment.labels import Labels, placed
from mcengine.experiment.notes import Note
from mcengine.experiment.study import Outputs
from mcengine.experiment.values import Value

_PLACED, _SMALL = frozenset({"position", "start", "stop", "outputs"}), 4096

TRACED_ROWS = 3
"""How many consecutive streams of a cell are traced to tell a fixed seed."""


class Trace(NamedTuple):
    uses_rng: bool
    global_ends: dict[str, int]
    """For each global generator that it drew from, a hash of the state that it left."""
    seeding_script: str
    """A script that it runs, and that sets a fixed seed."""
    own_generators: tuple[str, ...] = ()
    """Where it makes generators of its own, if that was looked for."""

    @property
    def draws(self) -> bool:
        """From a generator that follows the replication's stream."""
        return self.uses_rng or bool(self.global_ends)


class Span(NamedTuple):
    """The replications from `start` to before `stop`, of the cell at `position`."""

    position: int
    start: int
    stop: int
    is_traced: bool = False
    """Whether to report how each replication drew its random numbers."""
    is_replay: bool = False
    """Whether the results are only to be compared with earlier ones."""
    needs_new_process: bool = False

    @property
    def length(self) -> int:
        return self.stop - self.start

    def part(self, start: int, stop: int) -> "Span":
        start, stop = max(start, self.start), min(stop, self.stop)
        return Span(self.position, start, stop, self.is_traced, self.is_replay, self.needs_new_process)


@dataclass
class SpanResult:
    """The results of a span. `notes` goes by replication."""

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

    @property
    def length(self) -> int:
        return self.stop - self.start

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling a small array takes ten times as long as pickling its bytes."""
        fields = {name: value for name, value in vars(self).items() if value and name not in _PLACED}
        outputs = [
            (name, dims, values.shape, values.tobytes() if values.size < _SMALL and values.dtype == float else values)
            for name, (dims, values) in self.outputs.items()
        ]
        return _unpickled, (self.position, self.start, self.stop, outputs, fields)

    @property
    def has_successes(self) -> bool:
        return len(self.notes) < self.length or len(self.failures()) < self.length

    def failures(self) -> list[int]:
        return [replication for replication, note in self.notes.items() if note.error]

    def joined(self, following: "SpanResult") -> "SpanResult | None":
        """The two as one, if the other goes on from this one with the same outputs."""
        if (self.position, self.stop) != (following.position, following.start) or self._kind() != following._kind():
            return None
        outputs = {k: (dims, np.concatenate([v, following.outputs[k][1]])) for k, (dims, v) in self.outputs.items()}
        per_cell, notes = self.per_cell | following.per_cell, self.notes | following.notes
        traces, seconds = self.traces | following.traces, self.seconds + following.seconds
        return replace(
            self, stop=following.stop, outputs=outputs, per_cell=per_cell, notes=notes, traces=traces, seconds=seconds
        )

    def _kind(self) -> tuple[Any, ...]:
        shapes = {name: (dims, values.shape[1:]) for name, (dims, values) in self.outputs.items()}
        return shapes, self.labels, self.unordered, self.is_replay, self.is_from_new_process, bool(self.traces)

    def part(self, start: int, stop: int) -> "SpanResult":
        rows = slice(start - self.start, stop - self.start)
        outputs = {name: (dims, values[rows]) for name, (dims, values) in self.outputs.items()}
        notes = {replication: note for replication, note in self.notes.items() if start <= replication < stop}
        seconds = self.seconds * (stop - start) / self.length
        return replace(self, start=start, stop=stop, outputs=outputs, notes=notes, seconds=seconds)

    def along(self, labels: Mapping[str, Sequence[Value]], names: Iterable[str]) -> "SpanResult":
        """With the outputs `names` placed along these labels of each dimension, which hold all of their own."""
        result = replace(self, outputs=dict(self.outputs), per_cell=dict(self.per_cell), labels=dict(self.labels))
        for name in names:
            own = result.labels.pop(name)
            outputs = result.outputs if name in result.outputs else result.per_cell
            dims, values = outputs[name]
            want = [tuple(labels[dim]) if dim in labels else None for dim in dims]
            outputs[name] = dims, placed(values, [own.get(dim) for dim in dims], want)
        return result


def _unpickled(position: int, start: int, stop: int, outputs: list[Any], fields: dict[str, Any]) -> SpanResult:
    arrays = {
        name: (dims, np.ndarray(shape, float, values) if type(values) is bytes else values)
        for name, dims, shape, values in outputs
    }
    return SpanResult(position, start, stop, arrays, **fields)
