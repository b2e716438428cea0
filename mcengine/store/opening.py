"""Finding a store's ledger. Format 1 has none, so there it is worked out from the Zarr group."""

import contextlib
import json
from typing import Any

import numpy as np

from mcengine._utils.statuses import Status
from mcengine.errors import InputError
from mcengine.experiment.notes import Note
from mcengine.experiment.span_set import SpanSet
from mcengine.store.arrays import Array
from mcengine.store.files import Damage, Files
from mcengine.store.layout import NOTES, Layout
from mcengine.store.ledger import LEDGER, Ledger, check_format
from mcengine.store.note_table import notes_of
from mcengine.store.record import Record

NOTE_TABLE = f"{NOTES}/table.json"


def find_ledger(files: Files, damage: list[Damage] | None = None) -> Ledger | None:
    """None if the place is vacant. With a list for `damage`, what is damaged goes there, and is done without."""
    if (root := files.root()) is None:
        return None
    if (data := files.read(LEDGER)) is None:
        if files.is_vacant():  # a run has discarded its store between the two reads
            return None
        attributes = _group(root, files)["attributes"]
        if attributes["mcengine_format"] > 1:
            _report(Damage(files.name, LEDGER, "is missing"), damage)
        return _from_group(root, files, damage)
    with contextlib.suppress(json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):  # `verify` finds that
        check_format(json.loads(root)["attributes"], files.name)
    try:
        return Ledger.parse(data, files.name)
    except Damage as error:
        _group(root, files)  # with no sound zarr.json either, a repair cannot help
        _report(error, damage)
    return _from_group(root, files, damage)


def no_store(files: Files) -> InputError:
    return InputError(f"There is no store at {files.name}. Check the path, or run the experiment first.")


def _report(error: Damage, damage: list[Damage] | None) -> None:
    if damage is None:
        raise error
    damage.append(error)


def _group(root: bytes, files: Files) -> dict[str, Any]:
    try:
        group: dict[str, Any] = json.loads(root)
        check_format(group["attributes"], files.name)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise InputError(
            f"{files.name} holds something that is not an mcengine store, or its zarr.json is damaged. "
            "Nothing was changed. Choose another path."
        ) from None
    return group


def _from_group(root: bytes, files: Files, damage: list[Damage] | None) -> Ledger:
    layout = _layout(_group(root, files), files)
    wanted, done, failed = _statuses(layout, files, damage)
    prepared, checksums = SpanSet.of(done.positions, 0, 1), dict[str, int | None]()
    for array in layout.results:
        chunking = layout.chunking(array)
        # A replication that failed may have no values, and only those that failed are sure to have notes.
        needed = failed if array.name == NOTES else done if "replication" in array.dims else prepared
        own = list(array.chunk_keys(slice(chunking.depth, None)))
        checksums |= dict.fromkeys(array.path(key + rest) for key in chunking.keys(needed) for rest in own)
    checksums |= dict.fromkeys(path for path in files.sizes(NOTES) if path.startswith(f"{NOTES}/c"))
    try:
        notes = (Note(), *notes_of(json.loads(files.read(NOTE_TABLE) or b"[]")))
    except (ValueError, TypeError):
        _report(Damage(files.name, NOTE_TABLE, "cannot be read"), damage)
        notes = (Note(),)
    limits = np.maximum(wanted.ends(layout.record.cells.size), layout.record.required())
    return Ledger(layout, limits, done | failed, failed, SpanSet(), prepared, notes, checksums, is_at_rest=True)


def _layout(group: dict[str, Any], files: Files) -> Layout:
    """What an interrupted growth left in the arrays' own metadata does not count."""
    attributes, found = group["attributes"], group["consolidated_metadata"]["metadata"]
    record = Record.from_attributes(attributes)
    names = ["status", "replication", *record.variables, *record.coordinates()]
    arrays = {name: Array.from_metadata(name, found[name]) for name in names}
    status, notes = arrays["status"], files.read(f"{NOTES}/zarr.json")
    is_older = attributes["mcengine_format"] == 1 or notes is None
    chunks = status.chunks if is_older else Array.from_metadata(NOTES, json.loads(notes or b"")).chunks
    arrays[NOTES] = Array(NOTES, status.dims, status.shape, chunks, "uint32")
    return Layout(record, arrays, {}, json.loads(attributes["versions"]), attributes["mcengine_format"])


def _statuses(layout: Layout, files: Files, damage: list[Damage] | None) -> tuple[SpanSet, ...]:
    """The replications that are wanted, done and failed, by `status`."""
    array, asked = layout.arrays["status"], SpanSet.before(np.minimum(layout.record.wanted(), layout.rows))
    chunking, found = layout.chunking(array), []
    for key in chunking.keys(asked):
        spans = chunking.region(key) & asked
        try:
            if (chunk := array.read_chunk(files, key)) is None and layout.format == 1:
                raise Damage(files.name, array.path(key), "is missing")
        except Damage as error:
            _report(error, damage)
            chunk = np.zeros(array.chunks, np.uint8)
        codes = chunking.places(spans).take((array.blank() if chunk is None else chunk).ravel())
        masks = codes != Status.NOT_WANTED.value, codes == Status.DONE.value, codes == Status.FAILED.value
        found.append([spans.where(mask) for mask in masks])
    return tuple(map(SpanSet.union, zip(*found, strict=True)))
