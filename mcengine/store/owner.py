"""The writer that holds the lock. It alone changes the ledger, and folds segments into the arrays' chunks."""

import contextlib
import functools
import itertools
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from mcengine.errors import OutputError, SweepError
from mcengine.experiment.span_set import SpanSet
from mcengine.experiment.spans import SpanResult
from mcengine.experiment.study import Study
from mcengine.store import folding, zarr_group
from mcengine.store.background import writing_to
from mcengine.store.chunking import fold_bytes
from mcengine.store.chunks import Chunks
from mcengine.store.files import IDENTITY, Damage, Files
from mcengine.store.layout import Layout
from mcengine.store.ledger import Ledger, new_token
from mcengine.store.reader import Reader
from mcengine.store.record import Record
from mcengine.store.segment_files import read_segments
from mcengine.store.segments import Segment
from mcengine.store.writer import Writer

_FIRST_ROWS = 2**18


class Owner(Writer):
    _MERGED_AT = 500

    def __init__(self, store: Reader, study: Study, check_rerun: folding.RerunCheck) -> None:
        super().__init__(store, study.labels)
        self._study, self._check_rerun = study, check_rerun
        self._published, self._saved_inputs = self.ledger, self.record.inputs
        self._folding: list[Segment] = []

    @classmethod
    def of_new_store(cls, files: Files, record: Record, study: Study, check_rerun: folding.RerunCheck) -> Self:
        """Numbering very many replications takes a while, so the rest of that is done as the workers begin."""
        limits, empty = record.required(), Layout(record, described=_described(study)).noting_versions()
        with files.creating() as draft:
            draft.write(IDENTITY, uuid.uuid4().hex.encode())
            ledger = Ledger(empty.fitted(record, int(limits.max())), limits).written(draft)
            published = ledger
            if limits.max() > _FIRST_ROWS:
                published = replace(
                    ledger, layout=empty.fitted(record, _FIRST_ROWS), limits=limits.clip(0, _FIRST_ROWS)
                )
            zarr_group.publish_new(draft, published)
        owner = cls(Reader(files, ledger), study, check_rerun)
        if published is not ledger:
            owner._published = published
            owner._fold([])
        return owner

    def take_over(self, check_stop: Callable[[], None]) -> None:
        """Finish what earlier runs have left undone, and gather what parts have saved."""
        with writing_to(self.files):
            ledger = self.ledger if self.ledger.revision else folding.migrated(self.files, self.ledger)
            ledger = ledger.written(self.files)
            zarr_group.mend(self.files, ledger)
            self._published = ledger
            self._settle([], 0, replace(ledger, layout=replace(ledger.layout, described=_described(self._study))))
            self.files.delete(self.useless)
        while self.segments:
            check_stop()
            try:
                self._fold()
                self._background.wait()
            except Damage as damage:  # a part may have merged it into another. If not, what it held runs again.
                if all(segment.file != damage.key for segment in self.segments):
                    raise
                self.files.delete([damage.key])
                others = Reader(self.files, self.ledger, read_segments(self.files))
                # Any with outputs that the run has not been checked against wait for the next.
                fit = all(one.added_to(self.record) == self.record for one in others.segments)
                self._replace(self.segments, others.segments if fit else [])
        self._prepared = self.ledger.prepared.counts(self.limits.size) > 0

    def grow(self, record: Record, *, reruns: bool = False, is_new_epoch: bool = False) -> None:
        """Move to a record that contains the present one. With `reruns`, what is done runs again for more outputs."""
        done, ledger = self.done, self.ledger
        limits = np.pad(self.limits, (0, record.cells.size - self.limits.size))
        self._adopt(record)
        self.want(np.maximum(limits, record.required()))
        self._prepared = np.pad(self._prepared, (0, record.cells.size - self._prepared.size))
        if reruns or is_new_epoch:
            self.ledger = replace(ledger, epoch=new_token())
        if reruns:
            self.reopen(done, ledger.prepared, kept=ledger.kept | done)
        else:
            self.commit()

    def reopen(self, spans: SpanSet, cells: SpanSet | None = None, kept: SpanSet | None = None) -> None:
        """Make replications pending again, and `cells` lack their own values. Nothing may be left to fold."""
        self._background.wait()
        with writing_to(self.files):
            ledger = folding.reopened(self.files, self.ledger, spans, cells or SpanSet())
            zarr_group.publish_status(self.files, ledger, since=self._published)  # it must not say more than the ledger
        self._published = replace(ledger, layout=self._published.layout)
        self.limits = self.now.limits
        self._settle([], 0, replace(ledger, kept=ledger.kept if kept is None else kept))
        self._prepared = self.ledger.prepared.counts(self.limits.size) > 0
        self.commit()

    def commit(self) -> None:
        """Write the record and the limits."""
        self._background.wait()
        self._fold([])
        self._background.wait()

    def _save(self, share_done: float) -> None:
        """Early in a run a fold costs little, and gives plain Zarr readers something to see."""
        self.pack()
        folded, waiting = self.ledger.finished.size, sum(segment.spans.size for segment in self.segments)
        is_early = waiting > 3 * folded and (share_done < 1 / 3 or not folded)
        if is_early:
            self._fold(list(self.segments))
            return
        if self.record.inputs is not self._saved_inputs:
            self.commit()
        self._save_segment()

    def withdraw(self, spans: SpanSet) -> None:
        self.abandon()
        self._fold_all()
        self.reopen(spans & self.done)

    def close(self) -> None:
        """Leave the store with nothing to fold."""
        with contextlib.suppress(SweepError):  # another try may succeed, or else fails in the same way
            self._background.wait()
        if not self._fold_all() and (self.record is not self.ledger.record or self.limits is not self.ledger.limits):
            self.commit()
        with writing_to(self.files):
            self.ledger.written(self.files, is_at_rest=True)

    @property
    def _fold_bytes(self) -> int:
        return fold_bytes(len(self.record.variables))

    def _fold_all(self) -> bool:
        self.pack()
        had_any = bool(self.segments)
        while self.segments:
            self._fold()
            self._background.wait()
        return had_any

    def _make_room(self) -> None:
        """Results that come this fast go straight into chunks."""
        if self._unsaved_bytes + self._saved_bytes >= self._fold_bytes * (1 + bool(self._folding)):
            self._background.wait()
            later = self._held_back()
            self.pack()
            self._fold(list(self.segments))
            for result in later:
                self._take(result)

    def _held_back(self) -> list[SpanResult]:
        """Take out the results that only begin a new layer of chunks, which would then be written twice."""
        loose, now = self._loose, self.now
        have = now.finished.counts(now.limits.size)
        np.add.at(have, [result.position for result in loose], [result.length for result in loose])
        depths = [
            array.chunks[array.dims.index("replication")] for array in now.layout.results if "replication" in array.dims
        ]
        full = int(have[have < now.limits].min(initial=now.layout.rows)) // min(depths) * min(depths)
        later = [result.part(max(result.start, full), result.stop) for result in loose if result.stop > full]
        if (nbytes := sum(result.length for result in later) * self._row_bytes) > self._fold_bytes * 2 / 3:
            return []
        self._loose = [result.part(result.start, min(result.stop, full)) for result in loose if result.start < full]
        self._unsaved_bytes -= nbytes
        return later

    def _fold(self, segments: list[Segment] | None = None) -> None:
        """Begin to fold these, or else as many as make a fold."""
        if segments is None:
            before = itertools.accumulate((segment.nbytes for segment in self.segments), initial=0)
            segments = [one for one, nbytes in zip(self.segments, before, strict=False) if nbytes < self._fold_bytes]
        self._folding, self.limits = segments, self.now.limits
        layout = self.now.layout.noting_versions()
        self.ledger = replace(self.ledger, layout=layout)  # its chunks' shapes are settled from here on
        unsaved_bytes = self._unsaved_bytes if set(self._unsaved) <= set(segments) and not self._loose else 0
        job = functools.partial(self._commit, replace(self.ledger, limits=self.limits), segments)
        self._background.begin(job, functools.partial(self._settle, segments, unsaved_bytes))

    def _commit(self, ledger: Ledger, segments: list[Segment]) -> Ledger:
        """In the writing thread: the chunks, the ledger, `status` and the metadata, and only then deletions."""
        self.files.check_lock()
        files = [segment.file for segment in segments if segment.file]
        if segments:
            new, old = ledger.record, self._published.record
            if (new.variables, new.sizes) != (old.variables, old.sizes):  # no chunk is written in an unsettled shape
                ledger = self._write(ledger)
            try:
                ledger = folding.folded(self.files, ledger, Segment.joined(segments, new), self._check_rerun)
            except OutputError:
                self.files.delete(files)  # or else no later run could get past them
                raise
        ledger = self._write(ledger)
        with contextlib.suppress(OSError):  # then the next run deletes them
            self.files.delete(files)
        return ledger

    def _write(self, ledger: Ledger) -> Ledger:
        ledger = ledger.written(self.files)
        zarr_group.publish(self.files, ledger, since=self._published)
        self._published = ledger
        return ledger

    def _settle(self, folded: list[Segment], unsaved_bytes: int, ledger: Ledger) -> None:
        self.ledger, self._chunks, self._folding = ledger, Chunks(self.files, ledger), []
        self._saved_inputs = ledger.record.inputs
        self._note_safe(folded, unsaved_bytes)
        self._replace(folded, [])

    def _check_store(self) -> None:
        self.files.check_lock()

    def _retire(self, segments: list[Segment]) -> None:
        """They stay in memory for the fold."""


def _described(study: Study) -> dict[str, dict[str, str]]:
    return {name: dict(attributes) for name, attributes in study.attributes.items()}
