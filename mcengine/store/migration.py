"""Making a store, and making room in one. Each function commits a new layout.

Everything before a commit either lies outside the old shape or only marks work as pending, so a kill leaves the old
store readable and true.
"""

import uuid

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Ints
from mcengine.store.arrays import extent
from mcengine.store.files import IDENTITY, Files
from mcengine.store.layout import Layout
from mcengine.store.reader import Reader


def create(files: Files, layout: Layout) -> None:
    with files.creating() as draft:
        draft.write(IDENTITY, uuid.uuid4().hex.encode())
        _write_status(Reader(draft, layout), known=None)
        layout.write_coordinates(draft, layout.coordinate_chunks())
        layout.commit(draft)


def add_cells(old: Reader, layout: Layout, rerun: bool) -> None:
    """For more cells, replications or shared values. With `rerun`, what is done is pending again."""
    _write_status(Reader(old.files, layout), old.status.array.shape, rerun)
    layout.write_coordinates(old.files, layout.coordinate_chunks(old.layout))
    layout.commit(old.files)


def add_outputs(old: Reader, layout: Layout) -> None:
    """For new outputs, and new labels of the old ones. A chunk under a finished replication must have a file."""
    before = old.layout.arrays
    grown = {name for name, array in layout.arrays.items() if array != before.get(name)}
    if any((old.status.peek(key) == Status.DONE.value).any() for key in old.status.array.chunk_keys()):
        for name in grown & layout.record.variables.keys():
            array, had = layout.arrays[name], set(before[name].chunk_keys() if name in before else ())
            for key in array.chunk_keys():
                if key not in had and old.covers(array, key, Status.DONE):
                    array.write_chunk(old.files, key, array.blank(array.chunks))
    chunks = [(array, key) for array, key in layout.coordinate_chunks(old.layout) if array.name in grown]
    layout.write_coordinates(old.files, chunks)
    layout.commit(old.files)


def mend_metadata(old: Reader, layout: Layout) -> None:
    """Undo what an interrupted migration left, and note the libraries that are about to write."""
    layout.commit(old.files)


def is_before(limits: Ints, rows: range) -> NDArray[np.bool_]:
    """For each cell, which of `rows` come before its limit."""
    return np.arange(rows.start, rows.stop, dtype=np.int32) < limits.astype(np.int32)[:, None]


def _write_status(store: Reader, known: tuple[int, ...] | None, rerun: bool = False) -> None:
    """Make `status` say what is wanted. Outside the shape `known`, whatever it holds means nothing."""
    array, wanted = store.status.array, store.record.wanted()
    for key, positions, rows in store.status_chunks():
        stored = array.read_chunk(store.files, key) if known else None
        status = array.blank(extent(array.region(key)))
        if known and stored is not None:
            inside = tuple(slice(max(n - p.start, 0)) for n, p in zip(known, array.region(key), strict=True))
            status[inside] = stored[inside]
        chunk = status.reshape(-1, len(rows))
        is_open = (chunk != Status.FAILED.value) & (rerun | (chunk != Status.DONE.value))
        np.copyto(chunk, ~is_before(wanted[positions], rows) * np.uint8(Status.NOT_WANTED), where=is_open)
        if stored is None or not np.array_equal(stored, status):
            array.write_chunk(store.files, key, status)
