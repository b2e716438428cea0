"""A segment is whatever had finished at one save, for all variables, in one file that never changes."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Ints
from mcengine.experiment.labels import Labels, placed
from mcengine.experiment.notes import Note
from mcengine.experiment.span_set import STRIDE, SpanSet
from mcengine.experiment.spans import SpanResult
from mcengine.store.arrays import blank
from mcengine.store.record import Inputs, Record
from mcengine.store.schema import with_outputs

Values = Mapping[str, NDArray[Any]]


class Output(NamedTuple):
    """A variable as it was known when a segment was made. Parts learn their variables and labels each by itself."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    per_cell: bool
    dtype: str
    labels: dict[str, Labels]
    is_unordered: bool


class Noted(NamedTuple):
    """The keys of the replications that have a note, in order, and each one's place among `notes`."""

    keys: Ints
    numbers: Ints
    notes: tuple[Note, ...]

    @classmethod
    def of(cls, by_key: dict[int, Note]) -> Self:
        keys, table = sorted(by_key), dict[Note, int]()
        numbers = [table.setdefault(by_key[key], len(table)) for key in keys]
        return cls(np.array(keys, np.int64), np.array(numbers, np.int64), tuple(table))

    @classmethod
    def joined(cls, parts: Iterable["Noted"]) -> Self:
        table, keys, numbers = dict[Note, int](), [], []
        for part in parts:
            keys.append(part.keys)
            numbers.append(
                np.array([table.setdefault(note, len(table)) for note in part.notes], np.int64)[part.numbers]
            )
        order = np.argsort(every := np.concatenate(keys), kind="stable")
        return cls(every[order], np.concatenate(numbers)[order], tuple(table))

    def within(self, spans: SpanSet) -> Self:
        is_inside = spans.starts.searchsorted(self.keys, "right") > spans.stops.searchsorted(self.keys, "right")
        return self._replace(keys=self.keys[is_inside], numbers=self.numbers[is_inside])

    def failures(self) -> SpanSet:
        keys = self.keys[np.array([bool(note.error) for note in self.notes], bool)[self.numbers]]
        return SpanSet.between(keys, keys + 1)


@dataclass(frozen=True, eq=False)
class Segment:
    spans: SpanSet
    prepared: SpanSet
    """The first replication of each cell whose per-cell values it has."""
    outputs: dict[str, Output]
    noted: Noted
    load: Callable[[], Values]
    """Gives each variable, with a row for each replication of `spans`, or of `prepared`."""
    nbytes: int
    superseded: SpanSet = field(default_factory=SpanSet)
    """Those of its replications that the store has from elsewhere."""
    inputs: Inputs | None = None
    """From a part, which cannot write to the record."""
    file: str | None = None

    @classmethod
    def of(cls, results: Sequence[SpanResult], record: Record, prepared: NDArray[np.bool_]) -> Self:
        """From results that do not overlap, and that the record has room for. `prepared` cells have their values."""
        results = sorted(results, key=lambda result: (result.position, result.start))
        results = [result.along(record.labels, result.labels) if result.labels else result for result in results]
        new = (one for one in reversed(results) if not prepared[one.position] and (one.per_cell or one.has_successes))
        by_cell = {result.position: result.per_cell for result in new}
        cells, outputs, values = sorted(by_cell), outputs_of(record), {}
        for name, output in outputs.items():
            if output.per_cell:
                parts = [(1, by_cell[cell][name][1][None] if name in by_cell[cell] else None) for cell in cells]
            else:
                parts = [
                    (one.stop - one.start, entry[1] if (entry := one.outputs.get(name)) else None) for one in results
                ]
            values[name] = _stacked(parts, output)
        spans = SpanSet.of(*np.array([(one.position, one.start, one.stop) for one in results]).reshape(-1, 3).T)
        noted = Noted.of({one.position * STRIDE + row: note for one in results for row, note in one.notes.items()})
        return cls.holding(spans, SpanSet.of(np.array(cells), 0, 1), outputs, noted, values)

    @classmethod
    def holding(
        cls, spans: SpanSet, prepared: SpanSet, outputs: dict[str, Output], noted: Noted, values: Values
    ) -> Self:
        nbytes = sum(one.nbytes for one in values.values()) + 16 * (spans.starts.size + noted.keys.size)
        return cls(spans, prepared, outputs, noted, functools.partial(dict, values), nbytes)

    @classmethod
    def joined(cls, segments: Sequence[Self], record: Record) -> Self:
        """One that has all of theirs, in the record's present shapes."""
        outputs = outputs_of(record)
        if len(segments) == 1 and segments[0].outputs == outputs and not segments[0].superseded:
            return segments[0]
        spans, prepared = (SpanSet.union(one.held(per_cell) for one in segments) for per_cell in (False, True))
        values = {
            name: blank(((prepared if one.per_cell else spans).size, *one.shape), one.dtype)
            for name, one in outputs.items()
        }
        for segment in reversed(segments):
            segment.copy_into(values, spans, prepared, record)
        return cls.holding(spans, prepared, outputs, Noted.joined(one.notes for one in segments), values)

    @functools.cached_property
    def notes(self) -> Noted:
        return self.noted.within(self.held()) if self.superseded else self.noted

    @functools.cached_property
    def failed(self) -> SpanSet:
        return self.notes.failures()

    def held(self, per_cell: bool = False) -> SpanSet:
        return self.prepared if per_cell else self.spans - self.superseded

    def copy_into(self, values: Values, spans: SpanSet, cells: SpanSet, record: Record) -> None:
        """`values` has some of the variables, for `spans` or, if they are per cell, for `cells`."""
        for per_cell, wanted, own in ((False, spans, self.spans), (True, cells, self.prepared)):
            names = [name for name in values if name in self.outputs and self.outputs[name].per_cell == per_cell]
            if names and (common := wanted & self.held(per_cell)):
                source, target, stored = own.places(common), wanted.places(common), self.load()
                for name in names:
                    target.put(values[name], _aligned(source.take(stored[name]), self.outputs[name], record))

    def added_to(self, record: Record) -> Record:
        """The record with this segment's variables and labels."""
        position = int(self.spans.positions[0])
        result = SpanResult(position, 0, 0, unordered=frozenset(k for k, v in self.outputs.items() if v.is_unordered))
        for name, output in self.outputs.items():
            shape = output.shape if output.per_cell else (0, *output.shape)
            (result.per_cell if output.per_cell else result.outputs)[name] = (
                output.dims,
                np.broadcast_to(blank((), output.dtype), shape),
            )
            if output.labels:
                result.labels[name] = output.labels
        return with_outputs(record, result, {})


def outputs_of(record: Record) -> dict[str, Output]:
    return {
        name: Output(
            tuple(variable.dims),
            record.own_shape(variable),
            variable.per_cell,
            variable.dtype,
            {dim: tuple(record.labels[dim]) for dim in variable.dims if dim in record.labels},
            any(dim in record.unordered for dim in variable.dims),
        )
        for name, variable in record.variables.items()
    }


def without_overlaps(segments: Sequence[Segment], finished: SpanSet, prepared: SpanSet | None) -> list[Segment]:
    """Each replication counts once: in the chunks if they have it, and otherwise in the first segment that does.

    If there are per-cell values, it counts only in a cell that is `prepared`. A copy may lack their segment.
    """
    starts, stops = (np.concatenate([getattr(one.spans, end) for one in segments]) for end in ("starts", "stops"))
    order = np.argsort(starts, kind="stable")
    starts, stops = starts[order], stops[order]
    ends = np.minimum(stops[1:], np.maximum.accumulate(stops)[:-1])
    doubles = SpanSet.between(starts[1:][starts[1:] < ends], ends[starts[1:] < ends])
    found, seen = [], SpanSet()
    for segment in segments:
        superseded = (segment.spans & finished) | (segment.spans & seen)
        if prepared is not None and (bare := SpanSet.of(segment.spans.positions, 0, 1) - prepared):
            superseded |= segment.spans.in_cells(bare.positions) - segment.failed
        seen |= segment.spans & doubles
        found.append(replace(segment, superseded=superseded) if superseded else segment)
    return found


def _stacked(parts: list[tuple[int, NDArray[Any] | None]], output: Output) -> NDArray[Any]:
    """Each part is a count of rows, and their values. Those with none of an output's labels are of another shape."""
    arrays = [
        blank((rows, *output.shape), output.dtype) if values is None or values.shape[1:] != output.shape else values
        for rows, values in parts
    ]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [blank((0, *output.shape), output.dtype)])


def _aligned(values: NDArray[Any], output: Output, record: Record) -> NDArray[Any]:
    """Along the record's labels. A dimension that had none yet has the first of them."""
    if not any(dim in record.labels for dim in output.dims):
        return values
    want = [tuple(record.labels[dim]) if dim in record.labels else None for dim in output.dims]
    triples = zip(output.dims, output.shape, want, strict=True)
    return placed(values, [output.labels.get(dim) or (labels and labels[:n]) for dim, n, labels in triples], want)
