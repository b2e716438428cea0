"""Adding results to a store. Each save is one new segment, which needs no lock, so any number of parts may write."""

import contextlib
import functools
import itertools
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mcengine._utils.validation import Ints
from mcengine.errors import SweepError, Unsound
from mcengine.experiment.span_set import SpanSet
from mcengine.experiment.spans import SpanResult
from mcengine.experiment.values import Value
from mcengine.store.background import Background, writing_to
from mcengine.store.ledger import Ledger
from mcengine.store.opening import find_ledger
from mcengine.store.reader import Reader
from mcengine.store.record import Inputs, Record
from mcengine.store.schema import with_outputs
from mcengine.store.segment_files import SEGMENTS, left_on_disk, new_name, new_writer, write_segment, writer_of
from mcengine.store.segments import Segment

_MOST_LOOSE_ARRAYS = 20_000
_SPAN_BYTES = 200  # what folding one takes, beside its values
_CHECK_SECONDS = 60.0
_LARGE_SEGMENT = 16 * 2**20


class Writer(Reader):
    """A result is loose, then in an unsaved segment, then in a saved one. Reads see it from the second step on."""

    _MERGED_AT = 64
    """So many small segments are merged into one, so that a long run leaves few files."""

    def __init__(self, store: Reader, labels: Mapping[str, Sequence[Value]]) -> None:
        super().__init__(store.files, store.ledger)
        self.record, self.segments, self.useless = store.record, list(store.segments), list(store.useless)
        self._has_saved = False
        self._labels, self._row_bytes = labels, self.record.row_bytes()
        self._loose: list[SpanResult] = []
        self._unsaved: list[Segment] = []
        self._unsaved_bytes, self._saved_bytes = 0, sum(segment.nbytes for segment in self.segments)
        self._recent: list[Segment] = []
        self._saved_inputs: Inputs | None = None
        self._name, self._numbers, self._checked_at = new_writer(), itertools.count(), time.monotonic()
        self._prepared = store.now.prepared.counts(self.limits.size) > 0
        self._background = Background(self.files)

    def add(self, result: SpanResult) -> None:
        """It must not be finished already."""
        if (record := with_outputs(self.record, result, self._labels)) is not self.record:
            self.pack()
            self._adopt(record)
        self._take(result)
        self._make_room()

    def _take(self, result: SpanResult) -> None:
        self._loose.append(result)
        self._unsaved_bytes += (result.stop - result.start) * self._row_bytes + _SPAN_BYTES
        if result.per_cell:
            self._unsaved_bytes += sum(values.nbytes for _, values in result.per_cell.values())
        if len(self._loose) * (len(self.record.variables) + 4) >= _MOST_LOOSE_ARRAYS:
            self.pack()

    def pack(self) -> None:
        """Let reads see all that has been added."""
        if self._loose:
            segment, self._loose = Segment.of(self._loose, self.record, self._prepared), []
            self._prepared[segment.prepared.positions] = True
            self._unsaved.append(segment)
            self._replace([], [segment])

    def amend(self, **fields: Any) -> None:
        """Change fields of the record that no array depends on. They are saved before any later result is."""
        if any((old := getattr(self.record, name)) is not value and old != value for name, value in fields.items()):
            self._adopt(replace(self.record, **fields))

    def want(self, limits: Ints) -> None:
        self.limits = limits
        self._forget()

    def save(self, share_done: float = 1.0) -> bool:
        """Begin to save what has been added, and say whether it did. The last save may still be under way."""
        if is_due := self._background.is_free() and bool(self._loose or self._unsaved):
            self._save(share_done)
        return is_due

    def _save(self, share_done: float) -> None:
        self._save_segment()

    def has_saved_results(self) -> bool:
        self._background.wait()
        return self._has_saved

    def withdraw(self, spans: SpanSet) -> None:
        """Drop what is not yet saved, and make these replications pending again."""
        self.abandon()
        if any(segment.spans & spans for segment in self.segments):
            self._delete_own()

    def _delete_own(self) -> None:
        """The latest first, since the earliest says which files the rest depend on."""
        own = [file for file in self.files.sizes(SEGMENTS) if writer_of(file) == self._name]
        for file in sorted(own, reverse=True):
            self.files.delete([file])

    def abandon(self) -> None:
        """Drop what is not yet saved."""
        self._background.wait()
        self._replace(self._unsaved, [])
        self._loose, self._unsaved, self._unsaved_bytes = [], [], 0

    def close(self) -> None:
        """Save all that has been added."""
        with contextlib.suppress(SweepError):  # another try may succeed, or else fails in the same way
            self._background.wait()
        self._save_segment(merge_at=1)
        self._background.wait()
        with writing_to(self.files):
            store = Reader.find(self.files)
            self._check(store.ledger if store else None, store.record.inputs if store else Inputs())

    def _make_room(self) -> None:
        if self._unsaved_bytes >= _LARGE_SEGMENT:
            self._background.wait()
            self._save_segment()

    def _adopt(self, record: Record) -> None:
        self.record, self._row_bytes = record, record.row_bytes()
        self._forget()

    def _forget(self) -> None:
        vars(self).pop("now", None)

    def _replace(self, old: Sequence[Segment], new: Sequence[Segment]) -> None:
        gone = set(old)
        self.segments = [*(segment for segment in self.segments if segment not in gone), *new]
        self._saved_bytes += sum(one.nbytes for one in new if one.file) - sum(one.nbytes for one in old if one.file)
        self._forget()

    def _save_segment(self, merge_at: int | None = None) -> None:
        self.pack()
        merged = self._recent if len(self._recent) >= (merge_at or self._MERGED_AT) else []
        if not self._unsaved and len(merged) < 2:
            return
        parts, inputs = [*merged, *self._unsaved], self.record.inputs
        has_inputs = inputs is not self._saved_inputs or any(one.inputs for one in merged)
        segment = replace(Segment.joined(parts, self.record), inputs=inputs if has_inputs else None)
        segment = replace(segment, file=new_name(self.ledger.epoch, self._name, next(self._numbers)))

        def write() -> Segment:
            self._check_store()
            write_segment(self.files, segment)
            self.files.delete(one.file for one in merged if one.file)
            return segment

        self._background.begin(write, functools.partial(self._note_saved, parts, self._unsaved_bytes, inputs))

    def _check_store(self) -> None:
        if time.monotonic() > self._checked_at + _CHECK_SECONDS:
            self._checked_at, ledger = time.monotonic(), find_ledger(self.files)
            self._check(ledger, ledger.record.inputs if ledger else Inputs())

    def _check(self, ledger: Ledger | None, inputs: Inputs) -> None:
        """That what is saved here still counts."""
        if ledger is None or ledger.epoch != self.ledger.epoch:
            cause = f"{self.files.name} was deleted, or another run changed its study or its shared axes."
        elif files := inputs.differing_from(self.record.inputs):
            cause = f"This part has another copy of {min(files).removeprefix('./')} than an earlier one had."
        else:
            return
        self._delete_own()
        raise Unsound(f"{cause} So this part's results do not count. Run it again, with the same files as the others.")

    def _note_saved(self, parts: list[Segment], nbytes: int, inputs: Inputs, segment: Segment) -> None:
        is_merger = any(one.file for one in parts)
        self._note_safe(parts, nbytes)
        self._saved_inputs = inputs
        self._replace(parts, [segment])
        self._recent.append(segment)
        if is_merger or sum(one.nbytes for one in self._recent) >= _LARGE_SEGMENT:
            self._retire(self._recent)
            self._recent = []

    def _note_safe(self, parts: list[Segment], nbytes: int) -> None:
        gone = set(parts)
        self._unsaved = [segment for segment in self._unsaved if segment not in gone]
        self._recent = [segment for segment in self._recent if segment not in gone]
        self._unsaved_bytes -= nbytes
        self._has_saved |= bool(parts)

    def _retire(self, segments: list[Segment]) -> None:
        """These are large enough as they are, and need not stay in memory."""
        self._replace(segments, [left_on_disk(segment, self.files) for segment in segments])
