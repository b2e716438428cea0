"""Finding damaged and missing files, and marking what they held as pending again."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from mcengine._utils.statuses import Status
from mcengine.store.arrays import Array, Damage, Key
from mcengine.store.layout import NOTES, Layout
from mcengine.store.note_table import TABLE
from mcengine.store.reader import Reader


@dataclass(frozen=True)
class Fault:
    file: str
    problem: str
    array: Array | None = None
    key: Key = ()


def faults(store: Reader) -> list[Fault]:
    """Read every file of the store."""
    layout = store.layout
    found = [Fault(file, "is missing or wrong") for file in layout.stale_metadata(store.files) if file != "zarr.json"]
    if found and Layout.read(store.files) != layout:  # a run has grown the store in the meantime
        return faults(Reader(store.files))
    for array in (*layout.arrays.values(), layout.notes):
        found += _chunk_faults(store, array)
    highest = {}
    for key in layout.notes.chunk_keys():
        with contextlib.suppress(Damage):
            highest[key] = store.notes.peek(key).max()
    try:
        is_lost = max(highest.values(), default=0) >= len(store.note_table.notes)
    except Damage:
        is_lost = True
    if is_lost:
        found.append(Fault(TABLE, "is missing or wrong"))
        noted = (key for key, number in highest.items() if number)
        found += [Fault(layout.notes.path(key), "points to lost notes", layout.notes, key) for key in noted]
    return found


def reopen_damaged(store: Reader, found: list[Fault]) -> None:
    """Make the store sound, with the lost replications pending. The caller holds the lock."""
    files, layout = store.files, store.layout
    files.check_lock()
    chunks = [(fault.array, fault.key) for fault in found if fault.array is not None]
    results = [(array, key) for array, key in chunks if array.name in (*layout.record.variables, NOTES)]
    _blank(store, [(array, key) for array, key in chunks if array.name == "status"])
    for array, key in results:  # `status` changes before the data does, in case of a kill between
        _mark_pending(store, array, key)
        store.status.flush()
        store.cache.forget()
    _blank(store, results)
    if any(fault.file == TABLE for fault in found):
        files.write(TABLE, b"[]")
    coordinates = ("replication", *layout.record.coordinates())
    layout.write_coordinates(files, [(array, key) for array, key in chunks if array.name in coordinates])
    layout.commit(files)


def _chunk_faults(store: Reader, array: Array) -> Iterator[Fault]:
    for key in array.chunk_keys():
        try:
            if array.read_chunk(store.files, key) is None:
                store.missing_chunk(array, key)
        except Damage as damage:
            if damage.key == array.path(key):
                yield Fault(damage.key, damage.fault, array, key)


def _mark_pending(store: Reader, array: Array, key: Key) -> None:
    for chunk, part in store.status.overlaps(store.status_region(array, key)):
        status = store.status.get(chunk, writing=True)[part]
        lost = (status == Status.DONE) | ((status == Status.FAILED) & (array.name == NOTES))
        if "replication" not in array.dims:  # any one replication brings a cell's own values back
            lost &= lost.cumsum(axis=-1) == 1
        status[lost] = Status.PENDING


def _blank(store: Reader, chunks: list[tuple[Array, Key]]) -> None:
    for array, key in chunks:
        array.write_chunk(store.files, key, array.blank(array.chunks))
