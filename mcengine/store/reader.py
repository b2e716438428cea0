"""Reading a store by cell and replication, without xarray."""

import functools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.allocator import keep_freed_memory
from mcengine._utils.statuses import Status
from mcengine._utils.validation import Ints
from mcengine.errors import InputError
from mcengine.experiment.spans import Span, SpanResult
from mcengine.store.arrays import Array, Damage, Key, Region, view
from mcengine.store.cache import Cache, CachedArray
from mcengine.store.files import Files, Location, files_at
from mcengine.store.layout import NOTES, Layout
from mcengine.store.note_table import NoteTable


class Reader:
    def __init__(self, files: Files, layout: Layout | None = None) -> None:
        keep_freed_memory()
        self.files = files
        self._adopt(layout or Layout.read(files))

    @classmethod
    def at(cls, location: Location) -> Self:
        return cls(files_at(location))

    @functools.cached_property
    def note_table(self) -> NoteTable:
        return NoteTable(self.files)

    def status_chunks(self) -> Iterator[tuple[Key, NDArray[np.intp], range]]:
        """Each chunk of `status`, with the positions of its cells and its replications."""
        rectangle = self.record.rectangle
        positions = np.arange(rectangle.size).reshape(rectangle.shape)
        for key in self.status.array.chunk_keys():
            *cells, rows = self.status.array.region(key)
            yield key, view(positions, *cells).ravel(), range(rows.start, rows.stop)

    def counts(self) -> Ints:
        """The replications of each status in each cell."""
        counts = np.zeros((len(Status), self.record.rectangle.size), np.int64)
        for key, positions, rows in self.status_chunks():
            chunk = self.status.peek(key).reshape(-1, len(rows))
            if chunk.min() == chunk.max():
                counts[chunk.flat[0], positions] += len(rows)
            else:
                counts[:, positions] += [(chunk == status.value).sum(axis=1, dtype=np.int32) for status in Status]
        return counts

    def finished(self, span: Span, failed: bool = True) -> Iterator[Span]:
        """The parts of a span that are finished, with or without the failed replications."""
        status = self.status.read(self.record.rectangle.index(span.position), span.start, span.stop)
        is_finished = (status == Status.DONE.value) | (failed & (status == Status.FAILED.value))
        return (span.part(span.start + low, span.start + high) for _, low, high in runs(is_finished[None]))

    def read(self, span: Span) -> SpanResult:
        """Finished replications, in the form that a worker returns them."""
        start, stop = span.start, span.stop
        index, result = self.record.rectangle.index(span.position), SpanResult(span.position, start, stop)
        for name, cached in self.variables.items():
            variable = self.record.variables[name]
            if variable.per_cell:
                result.per_cell[name] = (tuple(variable.dims), cached.cell(index).copy())
            else:
                result.outputs[name] = (tuple(variable.dims), cached.read(index, start, stop))
            if labelled := {dim: self._labels[dim] for dim in variable.dims if dim in self._labels}:
                result.labels[name] = labelled
                if labelled.keys() & set(self.record.unordered):
                    result.unordered |= {name}
        if len(table := self.note_table.notes) > 1:
            numbers = self.notes.read(index, start, stop)
            result.notes = {start + int(row): table[numbers[row]] for row in np.flatnonzero(numbers)}
        return result

    def covers(self, array: Array, key: Key, status: Status) -> bool:
        """Whether a chunk covers any replication of that status."""
        overlaps = self.status.overlaps(self.status_region(array, key))
        return any((self.status.peek(chunk)[part] == status.value).any() for chunk, part in overlaps)

    def missing_chunk(self, array: Array, key: Key) -> NDArray[Any] | None:
        """Judge a chunk that had no file. It may not be due yet, or a run may have saved it and `status` since."""
        if not self._must_exist(array, key):
            return None
        if (values := array.read_chunk(self.files, key)) is None:
            raise Damage(self.files.name, array.path(key), "is missing")
        return values

    def status_region(self, array: Array, key: Key) -> Region:
        return array.region(key)[: len(self.record.rectangle.axes) + ("replication" in array.dims)]

    def _adopt(self, layout: Layout) -> None:
        self.layout, self.record = layout, layout.record
        self._labels = {dim: tuple(labels) for dim, labels in self.record.labels.items()}
        lead = len(self.record.rectangle.axes) + 1
        self.status = CachedArray(self.files, layout.arrays["status"], lead)
        self.notes = CachedArray(self.files, layout.notes, lead)
        self.variables = {
            name: CachedArray(self.files, layout.arrays[name], lead - variable.per_cell, self.missing_chunk)
            for name, variable in self.record.variables.items()
        }
        self.cache = Cache([*self.variables.values(), self.notes, self.status])

    def _must_exist(self, array: Array, key: Key) -> bool:
        if array.name == NOTES:
            return self.covers(array, key, Status.FAILED)
        return array.name not in self.record.variables or self.covers(array, key, Status.DONE)


class LiveReader(Reader):
    """For copying from a store that a run may be writing. No value is older than the status that calls it finished."""

    def finished(self, span: Span, failed: bool = True) -> Iterator[Span]:
        known = self.status.nbytes
        found = super().finished(span, failed)
        if self.status.nbytes > known:
            now = Layout.read(self.files).record
            if (now.variables, now.sizes) != (self.record.variables, self.record.sizes):
                raise InputError(f"{self.files.name} gained an output while it was read. Run the same command again.")
            for cached in (*self.variables.values(), self.notes):
                cached.forget()
            self.note_table = NoteTable(self.files)
        return found


def runs(mask: NDArray[np.bool_]) -> Iterator[tuple[int, int, int]]:
    """The row, start and stop of each run of True in a matrix."""
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    return zip(rows[::2].tolist(), edges[::2].tolist(), edges[1::2].tolist(), strict=True)
