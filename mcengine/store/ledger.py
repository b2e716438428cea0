"""The one file whose writing commits everything else: the record, what the chunks hold, and their checksums."""

import functools
import json
import uuid
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Ints
from mcengine.errors import InputError
from mcengine.experiment.notes import Note
from mcengine.experiment.span_set import SpanSet
from mcengine.store.arrays import Array
from mcengine.store.encoding import packed, unpacked
from mcengine.store.files import PRIVATE, Files
from mcengine.store.layout import FORMAT, Layout
from mcengine.store.note_table import note_rows, notes_of
from mcengine.store.record import Record

LEDGER = f"{PRIVATE}/ledger"
_SETS = ("finished", "failed", "kept", "prepared")


def new_token() -> str:
    return uuid.uuid4().hex[:12]


@dataclass(frozen=True, eq=False)
class Ledger:
    layout: Layout
    limits: Ints
    """How many replications each cell is to have. With `precision`, that is up to its next checkpoint."""
    finished: SpanSet = field(default_factory=SpanSet)
    failed: SpanSet = field(default_factory=SpanSet)
    kept: SpanSet = field(default_factory=SpanSet)
    """Those that are to run again for more outputs, and whose values stay in the meantime."""
    prepared: SpanSet = field(default_factory=SpanSet)
    """The first replication of each cell that has its per-cell values."""
    notes: tuple[Note, ...] = (Note(),)
    checksums: dict[str, int | None] = field(default_factory=dict)
    """For each chunk of results, that of its finished replications alone, so that a later fold leaves it true.

    Format 1 has None.
    """
    epoch: str = field(default_factory=new_token)
    """Segments count only if they have this one. It changes when older results would no longer do."""
    is_at_rest: bool = False
    """Whether the run that wrote it has ended, and left `status` and the metadata up to date."""
    revision: str = ""
    """Differs between any two that were written. Empty if this one never was."""

    @property
    def record(self) -> Record:
        return self.layout.record

    @functools.cached_property
    def wanted(self) -> SpanSet:
        return SpanSet.before(self.limits)

    def status(self, spans: SpanSet) -> NDArray[np.uint8]:
        """Of each of these replications."""
        codes = np.full(spans.size, Status.NOT_WANTED, np.uint8)
        for status, own in ((Status.PENDING, self.wanted), (Status.DONE, self.finished), (Status.FAILED, self.failed)):
            if part := spans & own:
                spans.places(part).put(codes, status)
        return codes

    def covered(self, array: Array) -> SpanSet:
        """What an array's checksums are of."""
        return self.finished if "replication" in array.dims else self.prepared

    def held(self, array: Array) -> SpanSet:
        """What an array has values for."""
        return self._held["replication" in array.dims]

    @functools.cached_property
    def _held(self) -> dict[bool, SpanSet]:
        return {True: self.finished | self.kept, False: self.prepared | SpanSet.of(self.kept.positions, 0, 1)}

    def written(self, files: Files, is_at_rest: bool = False) -> Self:
        ledger = replace(self, is_at_rest=is_at_rest, revision=new_token())
        layout = self.layout
        fields = {
            "attributes": layout.attributes(),
            "arrays": layout.arrays,
            "described": layout.described,
            "notes": note_rows(self.notes),
            **{name: getattr(ledger, name) for name in ("checksums", "epoch", "is_at_rest", "revision")},
        }
        columns = {"cells": self.record.cells.places, "limits": self.limits}
        for name in _SETS:
            columns |= {f"{name} starts": getattr(self, name).starts, f"{name} stops": getattr(self, name).stops}
        files.write(LEDGER, packed(fields, columns))
        return ledger

    @classmethod
    def parse(cls, data: bytes, store: str) -> Self:
        fields, columns = unpacked(data, store, LEDGER)
        attributes = fields.pop("attributes")
        check_format(attributes, store)
        record = Record.from_attributes(attributes, columns["cells"])
        arrays = {name: _array(entry) for name, entry in fields.pop("arrays").items()}
        layout = Layout(record, arrays, fields.pop("described"), json.loads(attributes["versions"]))
        fields |= {name: SpanSet(columns[f"{name} starts"], columns[f"{name} stops"]) for name in _SETS}
        return cls(layout, columns["limits"], notes=notes_of(fields.pop("notes")), **fields)


def check_format(attributes: dict[str, Any], store: str) -> None:
    if attributes["mcengine_format"] > FORMAT:
        raise InputError(
            f"{store} has store format {attributes['mcengine_format']}, and this mcengine reads up to format "
            f"{FORMAT}. Upgrade mcengine."
        )


def _array(fields: dict[str, Any]) -> Array:
    fields |= {name: tuple(fields[name]) for name in ("dims", "shape", "chunks")}
    return Array(**fields)
