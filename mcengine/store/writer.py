"""The only writer of a store. Data is durable before `status` says that it is there."""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Floats, Ints
from mcengine.errors import OutputError, SweepError
from mcengine.executors.batch import SpanResult
from mcengine.experiment.study import Study
from mcengine.store.arrays import extent
from mcengine.store.files import IDENTITY, Files
from mcengine.store.layout import Layout
from mcengine.store.reader import Reader
from mcengine.store.record import Record
from mcengine.store.schema import differing, with_outputs


class Writer(Reader):
    """The caller holds the lock."""

    def __init__(self, files: Files, layout: Layout, study: Study) -> None:
        super().__init__(files, layout)
        self._study = study
        self.has_saved_results = False
        self._has_results = self._has_news = False

    @classmethod
    def create(cls, files: Files, record: Record, study: Study) -> Self:
        layout = Layout.of(record, study.attributes)
        with files.creating() as draft:
            draft.write(IDENTITY, uuid.uuid4().hex.encode())
            writer = cls(draft, layout, study)
            writer._restate(record.wanted(), known=None)
            layout.write_coordinates(draft, layout.coordinate_chunks())
            layout.commit(draft)
        return cls(files, layout, study)

    def grow(self, record: Record, rerun: bool) -> None:
        """Move to a record that contains the present one. With `rerun`, what is done is pending again.

        Everything before the commit either lies outside the old shape or only marks work as pending, so a
        kill leaves the old store readable and true.
        """
        self.flush()
        old = self.layout
        with self._writing():
            self._adopt(Layout.of(record, self._study.attributes, old))
            self._restate(record.wanted(), old.arrays["status"].shape, rerun)
            self.layout.write_coordinates(self.files, self.layout.coordinate_chunks(old))
            self.layout.commit(self.files)

    def mend_metadata(self) -> None:
        """Undo what an interrupted growth left, and note the libraries that are about to write."""
        with self._writing():
            self._adopt(Layout.of(self.record, self._study.attributes, self.layout))
            self.layout.commit(self.files)
            self._has_news = False

    def note(self, **fields: Any) -> None:
        """Change fields of the record that no array depends on. They are saved before any later result is."""
        if any((old := getattr(self.record, name)) is not value and old != value for name, value in fields.items()):
            self.layout = self.layout.noting(replace(self.record, **fields))
            self.record, self._has_news = self.layout.record, True

    def withdraw(self, position: int, start: int, stop: int) -> None:
        """Drop what is not yet saved, and make these replications pending again."""
        self._adopt(Layout.read(self.files))
        self._has_news = False
        for view, _ in self.status.rows(self.record.rectangle.index(position), start, stop, writing=True):
            view[view == Status.DONE.value] = Status.PENDING
        self.flush()

    def relabel(self, old: Status, new: Status, start: Ints | None = None) -> None:
        """Change one status to another: everywhere, or from a replication of each cell onwards."""
        for key, positions, rows in self.tiles():
            if start is None or start[positions].min() < rows.stop:
                chosen = self.status.peek(key).reshape(-1, len(rows)) == old.value
                if start is not None:
                    chosen &= ~_before(start[positions], rows)
                if chosen.any():
                    self.status.slab(key, writing=True).reshape(-1, len(rows))[chosen] = new
                    self.flush_if_full()
        self.flush()

    def add(self, piece: SpanResult) -> None:
        record = with_outputs(self.record, piece, self._study.labels)
        if record is not self.record:
            self._add_variables(record)
        if piece.labels:
            piece = piece.along(record.labels, piece.labels)
        index, start, stop = record.rectangle.index(piece.position), piece.start, piece.stop
        failed = np.array(piece.failures(), np.intp) - start if piece.notes else None
        statuses = list(self.status.rows(index, start, stop, writing=True))  # first, as each new chunk consults it
        # Variables that the piece lacks are touched too: a chunk under a finished row must have a file.
        for name, cached in self.variables.items():
            if record.variables[name].per_cell:
                view = cached.cell(index, writing=True)
                if name in piece.per_cell:
                    self._fill(view[None], piece.per_cell[name][1][None], name, piece)
                continue
            for view, part in cached.rows(index, start, stop, writing=True):
                if name in piece.outputs:
                    self._fill(view, piece.outputs[name][1][part], name, piece)
        self._add_notes(index, piece)
        for view, part in statuses:
            view[:] = Status.DONE.value
            if failed is not None:
                view[failed[(part.start <= failed) & (failed < part.stop)] - part.start] = Status.FAILED
        self._has_results = True
        self.flush_if_full()

    def flush_if_full(self) -> None:
        if self.is_full:
            self.flush()

    def flush(self) -> None:
        if not (self._has_news or any(cached.is_dirty for cached in self._caches())):
            return
        with self._writing():
            if self._has_news:
                self.layout.commit(self.files)
                self._has_news = False
            self.note_table.flush()
            for cached in self._caches():  # `status` is the last
                cached.flush()
        self.has_saved_results = self._has_results
        self.forget()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.files.check_lock()
            yield
        except OSError as error:
            raise SweepError(
                f"Cannot write to {self.files.name}: {error.strerror or error}. What was saved is intact."
            ) from None

    def _fill(self, view: Floats, values: Floats, name: str, piece: SpanResult) -> None:
        """Write where there is no value yet. Values that are there must have come out the same."""
        if values.shape != view.shape:  # all NaN, from a replication that has none of the labels
            return
        empty = np.isnan(view)
        if empty.all():
            view[...] = values
            return
        if name not in self._study.unrepeatable and (differing(view, values) & ~empty & ~np.isnan(values)).any():
            raise OutputError(
                f"Rerunning the same draws at {self.record.rectangle.describe(piece.position)} changed "
                f"'{name}'. The stored values are kept. The study's draws must depend on rng alone, and not "
                "on the values of its shared axes."
            )
        np.copyto(view, values, where=empty)

    def _add_notes(self, index: tuple[int, ...], piece: SpanResult) -> None:
        if not piece.notes and len(self.note_table.notes) == 1:
            return
        numbers = np.zeros(piece.stop - piece.start, np.uint32)
        for replication, note in piece.notes.items():
            numbers[replication - piece.start] = self.note_table.number(note)
        if (self.notes.read(index, piece.start, piece.stop) != numbers).any():
            for view, part in self.notes.rows(index, piece.start, piece.stop, writing=True):
                view[:] = numbers[part]

    def _add_variables(self, record: Record) -> None:
        """Make room for new outputs, and for new labels of the old ones."""
        self.flush()
        with self._writing():
            old, layout = self.layout, Layout.of(record, self._study.attributes, self.layout)
            grown = {name for name, array in layout.arrays.items() if array != old.arrays.get(name)}
            for name in grown & record.variables.keys() if self._any_done() else ():
                array, had = layout.arrays[name], set(old.arrays[name].chunk_keys() if name in old.arrays else ())
                for key in array.chunk_keys():
                    if key not in had and self.covers(array, key, Status.DONE):
                        array.write_chunk(self.files, key, array.blank(array.chunks))
            chunks = [chunk for chunk in layout.coordinate_chunks(old) if chunk[0].name in grown]
            layout.write_coordinates(self.files, chunks)
            layout.commit(self.files)
            self._adopt(layout)

    def _any_done(self) -> bool:
        return any((self.status.peek(key) == Status.DONE.value).any() for key in self.status.slab_keys())

    def _restate(self, wanted: Ints, known: tuple[int, ...] | None, rerun: bool = False) -> None:
        """Make `status` say what is wanted. Outside the shape `known`, whatever it holds means nothing."""
        array = self.status.array
        for key, positions, rows in self.tiles():
            stored = array.read_chunk(self.files, key) if known else None
            status = array.blank(extent(array.region(key)))
            if known and stored is not None:
                inside = tuple(slice(max(n - p.start, 0)) for n, p in zip(known, array.region(key), strict=True))
                status[inside] = stored[inside]
            tile = status.reshape(-1, len(rows))
            is_open = (tile != Status.FAILED.value) & (rerun | (tile != Status.DONE.value))
            np.copyto(tile, ~_before(wanted[positions], rows) * np.uint8(Status.NOT_WANTED), where=is_open)
            if stored is None or not np.array_equal(stored, status):
                array.write_chunk(self.files, key, status)


def _before(limits: Ints, rows: range) -> NDArray[np.bool_]:
    """For each cell, which of `rows` come before its limit."""
    return np.arange(rows.start, rows.stop, dtype=np.int32) < limits.astype(np.int32)[:, None]
