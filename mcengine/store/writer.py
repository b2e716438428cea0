"""The only writer of a store. Data is durable before `status` says that it is there."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Floats, Ints
from mcengine.errors import SweepError
from mcengine.experiment.spans import Span, SpanResult
from mcengine.experiment.study import Study
from mcengine.store import migration
from mcengine.store.files import Files
from mcengine.store.layout import Layout
from mcengine.store.reader import Reader
from mcengine.store.record import Record
from mcengine.store.schema import with_outputs


class Writer(Reader):
    """The caller holds the lock. `check_rerun` gets an output's name, its cell, and its stored and new values."""

    def __init__(
        self, files: Files, layout: Layout, study: Study, check_rerun: Callable[[str, str, Floats, Floats], None]
    ) -> None:
        super().__init__(files, layout)
        self._study, self._check_rerun = study, check_rerun
        self.has_saved_results = False
        self._has_results = self._has_news = False

    def migrate(self, record: Record, step: Callable[[Reader, Layout], None]) -> None:
        """Move to a record that contains the present one, by a step of `migration`."""
        self.flush()
        with self._writing():
            layout = Layout.of(record, self._study.attributes, self.layout)
            step(self, layout)
            self._adopt(layout)

    def amend(self, **fields: Any) -> None:
        """Change fields of the record that no array depends on. They are saved before any later result is."""
        if any((old := getattr(self.record, name)) is not value and old != value for name, value in fields.items()):
            self.layout = self.layout.noting(replace(self.record, **fields))
            self.record, self._has_news = self.layout.record, True

    def withdraw(self, span: Span) -> None:
        """Drop what is not yet saved, and make these replications pending again."""
        self._adopt(Layout.read(self.files))
        self._has_news = False
        index = self.record.rectangle.index(span.position)
        for view, _ in self.status.rows(index, span.start, span.stop, writing=True):
            view[view == Status.DONE.value] = Status.PENDING
        self.flush()

    def relabel(self, old: Status, new: Status, start: Ints | None = None) -> None:
        """Change one status to another: everywhere, or from a replication of each cell onwards."""
        for key, positions, rows in self.status_chunks():
            if start is None or start[positions].min() < rows.stop:
                chosen = self.status.peek(key).reshape(-1, len(rows)) == old.value
                if start is not None:
                    chosen &= ~migration.is_before(start[positions], rows)
                if chosen.any():
                    self.status.get(key, writing=True).reshape(-1, len(rows))[chosen] = new
                    self.flush_if_full()
        self.flush()

    def add(self, result: SpanResult) -> None:
        record = with_outputs(self.record, result, self._study.labels)
        if record is not self.record:
            self.migrate(record, migration.add_outputs)
        if result.labels:
            result = result.along(record.labels, result.labels)
        index, start, stop = record.rectangle.index(result.position), result.start, result.stop
        failed = np.array(result.failures(), np.intp) - start if result.notes else None
        statuses = list(self.status.rows(index, start, stop, writing=True))  # first, as each new chunk consults it
        # Variables that the result lacks are touched too: a chunk under a finished row must have a file.
        for name, cached in self.variables.items():
            if record.variables[name].per_cell:
                view = cached.cell(index, writing=True)
                if name in result.per_cell:
                    self._fill(view[None], result.per_cell[name][1][None], name, result)
                continue
            for view, part in cached.rows(index, start, stop, writing=True):
                if name in result.outputs:
                    self._fill(view, result.outputs[name][1][part], name, result)
        self._add_notes(index, result)
        for view, part in statuses:
            view[:] = Status.DONE.value
            if failed is not None:
                view[failed[(part.start <= failed) & (failed < part.stop)] - part.start] = Status.FAILED
        self._has_results = True
        self.flush_if_full()

    def flush_if_full(self) -> None:
        if self.cache.is_full:
            self.flush()

    def flush(self) -> None:
        if not (self._has_news or self.cache.is_dirty):
            return
        with self._writing():
            if self._has_news:
                self.layout.commit(self.files)
                self._has_news = False
            self.note_table.flush()
            self.cache.flush()  # `status` is the last
        self.has_saved_results = self._has_results

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.files.check_lock()
            yield
        except OSError as error:
            raise SweepError(
                f"Cannot write to {self.files.name}: {error.strerror or error}. What was saved is intact."
            ) from None

    def _fill(self, view: Floats, values: Floats, name: str, result: SpanResult) -> None:
        """Write where there is no value yet. Those that are there stay."""
        if values.shape != view.shape:  # all NaN, from a replication that has none of the labels
            return
        empty = np.isnan(view)
        if empty.all():
            view[...] = values
            return
        self._check_rerun(name, self.record.rectangle.describe(result.position), view, values)
        np.copyto(view, values, where=empty)

    def _add_notes(self, index: tuple[int, ...], result: SpanResult) -> None:
        if not result.notes and len(self.note_table.notes) == 1:
            return
        numbers = np.zeros(result.length, np.uint32)
        for replication, note in result.notes.items():
            numbers[replication - result.start] = self.note_table.number(note)
        if (self.notes.read(index, result.start, result.stop) != numbers).any():
            for view, part in self.notes.rows(index, result.start, result.stop, writing=True):
                view[:] = numbers[part]
