"""Changing what the chunks hold. Each function returns the ledger that commits it, and leaves the old one true."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Floats
from mcengine.experiment.span_set import STRIDE, Places, SpanSet
from mcengine.store.arrays import Array, Key, key_of
from mcengine.store.chunks import Chunk, Chunks, by_chunking, checksum_of, chunks_at
from mcengine.store.files import Files
from mcengine.store.layout import FORMAT, NOTES
from mcengine.store.ledger import Ledger
from mcengine.store.note_table import NoteTable
from mcengine.store.segments import Segment

RerunCheck: TypeAlias = Callable[[str, Callable[[int], str], Floats, Floats], None]
"""Gets an output's name, a function that names the cell of a row, and the stored and the new values."""

_CHUNKS_AT_ONCE = 256


def folded(files: Files, old: Ledger, segment: Segment, check_rerun: RerunCheck) -> Ledger:
    """The segment must have the ledger's shapes, and nothing that it has finished."""
    table, values = NoteTable(old.notes), dict(segment.load())
    if segment.noted.keys.size or any(path.startswith(NOTES) for path in old.checksums):
        numbers = np.array([table.number(note) for note in segment.noted.notes], np.uint32)
        values[NOTES] = np.zeros(segment.spans.size, np.uint32)
        values[NOTES][segment.spans.ranks(segment.noted.keys)] = numbers[segment.noted.numbers]
    new = replace(
        old,
        finished=old.finished | segment.spans,
        failed=old.failed | segment.failed,
        kept=old.kept - segment.spans,
        prepared=old.prepared | segment.prepared,
        notes=tuple(table.notes),
        checksums=dict(old.checksums),
    )
    tasks = _Fold(files, old, new, segment, values, check_rerun).tasks()
    while some := list(itertools.islice(tasks, _CHUNKS_AT_ONCE)):
        files.write_all(lambda task: task(), some)
    return new


def reopened(files: Files, old: Ledger, spans: SpanSet, cells: SpanSet) -> Ledger:
    """With these replications pending again, and these cells' own values to come again."""
    new = replace(old, finished=old.finished - spans, failed=old.failed - spans, prepared=old.prepared - cells)
    chunks = [
        chunk
        for array in old.layout.results
        for lead in old.layout.chunking(array).keys(spans if "replication" in array.dims else cells)
        for chunk in chunks_at(array, lead)
    ]
    return _with_checksums(files, old, new, chunks)


def migrated(files: Files, old: Ledger) -> Ledger:
    """From format 1, whose chunks stay as they are, and only need their checksums."""
    return _with_checksums(files, old, replace(old, layout=replace(old.layout, format=FORMAT)), listed_chunks(old))


def listed_chunks(ledger: Ledger) -> list[Chunk]:
    found = []
    for name, key in map(key_of, ledger.checksums):
        depth = ledger.layout.chunking(array := ledger.layout.arrays[name]).depth
        found.append(Chunk(array, key[:depth], key[depth:]))
    return found


def _with_checksums(files: Files, old: Ledger, new: Ledger, chunks: list[Chunk]) -> Ledger:
    before, after = Chunks(files, old), Chunks(files, new)

    def summed(chunk: Chunk) -> tuple[str, int] | None:
        flat = before.read(chunk)
        return None if flat is None else (chunk.path, checksum_of(flat, after.covered(chunk.array, chunk.lead)))

    return replace(new, checksums=old.checksums | dict(filter(None, files.map(summed, chunks))))


@dataclass(frozen=True)
class _Rows:
    """Of the chunks at one place along the cells and the replications."""

    fresh: SpanSet
    source: Places
    """Where the fresh ones lie in the segment. The others are places in a chunk."""
    target: Places
    before: Places
    after: Places
    reruns: Places | None
    """Which of the fresh ones have values that are to stay."""


@dataclass(frozen=True)
class _Fold:
    files: Files
    old: Ledger
    new: Ledger
    segment: Segment
    values: dict[str, NDArray[Any]]
    check_rerun: RerunCheck

    def tasks(self) -> Iterator[Callable[[], tuple[str, bytes] | None]]:
        """Each gives a chunk's path and new bytes, and puts its checksum into the new ledger."""
        arrays = [array for array in self.old.layout.results if array.name in self.values]
        for chunking, alike in by_chunking(self.old, arrays).items():
            spans = self.segment.held(per_cell="replication" not in alike[0].dims)
            fresh = spans - self.old.covered(alike[0])
            for lead in chunking.keys(fresh):
                rows = self._rows(alike[0], lead, spans, fresh)
                for chunk in (chunk for array in alike for chunk in chunks_at(array, lead)):
                    yield functools.partial(self._chunk, chunk, rows)

    def _rows(self, array: Array, lead: Key, spans: SpanSet, every_fresh: SpanSet) -> _Rows:
        chunking = self.old.layout.chunking(array)
        region = chunking.region(lead)
        fresh = region & every_fresh
        before, after = (chunking.places(region & ledger.covered(array)) for ledger in (self.old, self.new))
        kept = fresh & self.old.held(array)
        reruns = fresh.places(kept) if kept and array.name != NOTES else None
        return _Rows(fresh, spans.places(fresh), chunking.places(fresh), before, after, reruns)

    def _chunk(self, chunk: Chunk, rows: _Rows) -> tuple[str, bytes] | None:
        array, (outer, inner) = chunk.array, chunk.parts()
        values = rows.source.take(self.values[array.name][outer])
        stored = Chunks(self.files, self.old).read(chunk, rows.before)
        if stored is None and array.name == NOTES and not values.any():
            return None
        if rows.reruns is not None and stored is not None and array.dtype == "float64":
            values = self._keeping(array.name, rows, rows.target.take(stored[inner]), values)
        if values.size == math.prod(array.chunks) and rows.target.is_one_run:
            flat = values
        else:
            flat = chunk.flat(array.blank()) if stored is None else stored.copy()
            if (
                values.shape[1:] != flat.shape[1:]
            ):  # a write that was never committed may have left other labels' values
                rows.target.put(flat, array.blank(()))
            rows.target.put(flat[inner], values)
        self.new.checksums[chunk.path] = checksum_of(flat, rows.after)
        return array.encoded(chunk.lead + chunk.own, flat.reshape(array.chunks))

    def _keeping(self, name: str, rows: _Rows, stored: Floats, values: Floats) -> Floats:
        """A rerun only fills in what had no value."""
        reruns = rows.reruns
        assert reruns is not None

        def cell(row: int) -> str:
            return self.old.record.cells.describe(int(reruns.take(rows.fresh.keys())[row]) // STRIDE)

        was, now, merged = reruns.take(stored), reruns.take(values), values.copy()
        self.check_rerun(name, cell, was, now)
        reruns.put(merged, np.where(np.isnan(was), now, was))
        return merged
