"""A store as it was at one moment: its chunks, and the segments that are not yet folded into them."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.allocator import keep_freed_memory
from mcengine._utils.statuses import Status
from mcengine._utils.validation import Ints
from mcengine.errors import InputError, OutputError
from mcengine.experiment.span_set import STRIDE, SpanSet
from mcengine.experiment.spans import Span, SpanResult
from mcengine.store.arrays import blank
from mcengine.store.chunks import Chunks
from mcengine.store.files import Damage, Files, Location
from mcengine.store.layout import NOTES
from mcengine.store.ledger import Ledger
from mcengine.store.locations import files_at
from mcengine.store.opening import find_ledger, no_store
from mcengine.store.segment_files import epoch_of, read_segments, writer_of
from mcengine.store.segments import Noted, Segment, outputs_of, without_overlaps


class Reader:
    """`record`, `limits` and `now` take the segments in. `ledger` does not."""

    def __init__(self, files: Files, ledger: Ledger, found: dict[str, Segment | None] | None = None) -> None:
        keep_freed_memory()
        self.files, self.ledger, self.record, self.limits = files, ledger, ledger.record, ledger.limits
        self.segments: list[Segment] = []
        self.useless: list[str] = []
        """Segments that are damaged, or outdated, or whose outputs do not fit the others'."""
        self.found = found or {}
        self._take_in(self.found)
        self._chunks = Chunks(files, ledger)
        self._later: Reader | None = None

    @classmethod
    def find(cls, files: Files, damage: list[Damage] | None = None) -> Self | None:
        """Segments are read first. One that goes meanwhile was folded, and so is in the ledger that is read next."""
        found = read_segments(files, damage)
        ledger = find_ledger(files, damage)
        return None if ledger is None else cls(files, ledger, found)

    @classmethod
    def of(cls, files: Files, damage: list[Damage] | None = None) -> Self:
        if (reader := cls.find(files, damage)) is None:
            raise no_store(files)
        return reader

    @classmethod
    def at(cls, location: Location) -> Self:
        return cls.of(files_at(location))

    @functools.cached_property
    def now(self) -> Ledger:
        """The ledger as it would be with all the segments folded, less the checksums and the notes."""
        finished = SpanSet.union([self.ledger.finished, *(one.held() for one in self.segments)])
        failed = SpanSet.union([self.ledger.failed, *(one.failed for one in self.segments)])
        prepared = SpanSet.union([self.ledger.prepared, *(one.prepared for one in self.segments)])
        limits = np.maximum(self.limits, finished.ends(self.limits.size))
        layout = self.ledger.layout.fitted(self.record, int(limits.max()))
        return replace(self.ledger, layout=layout, limits=limits, finished=finished, failed=failed, prepared=prepared)

    @property
    def done(self) -> SpanSet:
        return self.now.finished - self.now.failed

    @property
    def pending(self) -> SpanSet:
        return self.now.wanted - self.now.finished

    def counts(self) -> Ints:
        """The replications of each status in each cell."""
        now = self.now
        finished, failed = (spans.counts(now.limits.size) for spans in (now.finished, now.failed))
        by_status = {Status.PENDING: now.limits - finished, Status.DONE: finished - failed, Status.FAILED: failed}
        return np.array([by_status.get(status, now.layout.rows - now.limits) for status in Status])

    def remember_chunks(self) -> None:
        """For many small reads."""
        self._chunks = Chunks(self.files, self.ledger, remembers=True)

    def values(self, names: Iterable[str], spans: SpanSet, cells: SpanSet) -> dict[str, NDArray[Any]]:
        """Each variable with a row for each of `spans` or, if it is per cell, for each of `cells`."""
        values = {}
        for name in names:
            variable = self.record.variables[name]
            shape = (cells if variable.per_cell else spans).size, *self.record.own_shape(variable)
            values[name] = blank(shape, variable.dtype)
        for source in (None, *self.segments):
            try:
                if source is None:
                    self._chunks.copy_into(values, spans, cells)
                else:
                    source.copy_into(values, spans, cells, self.record)
            except Damage as damage:
                self._copy_from_later(values, spans, cells, source, damage)
        return values

    def _copy_from_later(
        self, values: dict[str, NDArray[Any]], spans: SpanSet, cells: SpanSet, source: Segment | None, damage: Damage
    ) -> None:
        """Since this reader looked, a run may have folded or merged a segment, or given a chunk more outputs."""

        def explains(later: "Reader") -> bool:
            return source.file not in later.found if source else later.ledger.revision != self.ledger.revision

        later = self._later if self._later and explains(self._later) else Reader.of(self.files)
        if not explains(later):
            raise damage
        self._later = later
        for name, target in values.items():
            variable, array = self.record.variables[name], self.now.layout.arrays[name]
            wanted = cells if variable.per_cell else spans
            if not (part := wanted & (source.held(variable.per_cell) if source else self.ledger.held(array))):
                continue
            failed = SpanSet() if variable.per_cell else self.now.failed
            if name not in later.record.variables or part - failed - later.now.held(array):
                raise InputError(f"{self.files.name} has changed since it was opened. Open it again.")
            found = later.values([name], part, part)[name]
            for axis, dim in enumerate(variable.dims, 1):
                labels = self.record.labels.get(dim)
                places = (
                    [later.record.labels[dim].index(one) for one in labels] if labels else range(target.shape[axis])
                )
                found = found.take(places, axis)
            wanted.places(part).put(target, found)

    def notes(self, spans: SpanSet) -> Noted:
        """Of finished replications."""
        parts = [segment.notes.within(spans) for segment in self.segments if segment.noted.keys.size]
        folded = spans & self.ledger.finished if len(self.ledger.notes) > 1 else SpanSet()
        numbers = np.zeros(folded.size, np.uint32)
        self._chunks.copy_into({NOTES: numbers}, folded, SpanSet())
        rows = np.flatnonzero((numbers > 0) & (numbers < len(self.ledger.notes)))  # format 1 may have lost its table
        return Noted.joined(
            [
                Noted(folded.keys_at(rows), numbers[rows].astype(np.int64), self.ledger.notes if rows.size else ()),
                *parts,
            ]
        )

    def read(self, wanted: Sequence[Span]) -> list[SpanResult]:
        """Finished replications, in the form that a worker returns them."""
        positions, starts, stops = np.array([span[:3] for span in wanted], np.int64).reshape(-1, 3).T
        spans, cells, outputs = (
            SpanSet.of(positions, starts, stops),
            SpanSet.of(positions, 0, 1),
            outputs_of(self.record),
        )
        values, noted = self.values(outputs, spans, cells), self.notes(spans)
        labels = {name: output.labels for name, output in outputs.items() if output.labels}
        unordered = frozenset(name for name in labels if outputs[name].is_unordered)
        keys, results = positions * STRIDE, []
        columns = spans.ranks(keys + starts), cells.ranks(keys), *noted.keys.searchsorted([keys + starts, keys + stops])
        for span, row, cell, low, high in zip(wanted, *(column.tolist() for column in columns), strict=True):
            result = SpanResult(span.position, span.start, span.stop, labels=dict(labels), unordered=unordered)
            for name, output in outputs.items():
                if not output.per_cell:
                    result.outputs[name] = output.dims, values[name][row : row + span.length]
                else:
                    result.per_cell[name] = output.dims, values[name][cell, ...]
            pairs = zip(noted.keys[low:high].tolist(), noted.numbers[low:high].tolist(), strict=True)
            result.notes = {key % STRIDE: noted.notes[number] for key, number in pairs}
            if not (result.has_successes or cells.in_cells(span.position) & self.now.prepared):
                result.per_cell = {}
                result.labels = {name: own for name, own in labels.items() if name in result.outputs}
            results.append(result)
        return results

    def _take_in(self, found: dict[str, Segment | None]) -> None:
        by_writer: dict[str, list[Segment]] = {}
        for file, segment in sorted(found.items()):
            is_current = segment is not None and epoch_of(file) == self.ledger.epoch
            if segment and is_current and segment.spans.positions[-1] < self.record.cells.size:
                by_writer.setdefault(writer_of(file), []).append(segment)
            else:  # in a copy, it may also be newer than the ledger
                self.useless.append(file)
        usable, known = [], []
        for segments in by_writer.values():
            used = [segment.inputs for segment in segments if segment.inputs]
            if used and self.record.inputs.differing_from(used[-1]):
                continue  # this part had another copy of a file than earlier ones, so nothing of its counts
            if used:
                self.record = replace(self.record, inputs=self.record.inputs.with_those_of_part(used[-1]))
            for segment in segments:
                try:
                    if segment.outputs not in known:
                        self.record = segment.added_to(self.record)
                        known.append(segment.outputs)
                    usable.append(segment)
                except OutputError:
                    self.useless.append(str(segment.file))
        # Earlier replications first, as a run would have brought them, so that few chunks are written twice.
        usable.sort(key=lambda segment: float(np.mean(segment.spans.starts % STRIDE)))
        if usable:
            has_per_cell = any(variable.per_cell for variable in self.record.variables.values())
            prepared = SpanSet.union([self.ledger.prepared, *(one.prepared for one in usable)])
            self.segments = without_overlaps(usable, self.ledger.finished, prepared if has_per_cell else None)
