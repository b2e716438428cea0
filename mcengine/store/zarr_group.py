"""What plain Zarr readers need besides the results: `status`, the coordinates and the metadata.

All of it follows from the ledger, and is written after it. So `status` may lag behind, but never runs ahead.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcengine.experiment.span_set import SpanSet
from mcengine.store.arrays import Array, Key, key_of
from mcengine.store.files import PRIVATE, Damage, Files
from mcengine.store.layout import NOTES, Layout
from mcengine.store.ledger import Ledger

ROOT = "zarr.json"
_GROUP = {"zarr_format": 3, "node_type": "group"}


def publish(files: Files, ledger: Ledger, since: Ledger) -> None:
    """Write what has changed since another ledger, all of which was published."""
    old, new = since.layout, ledger.layout
    _write_chunks(files, ledger, [*_changed_status(ledger, since), *coordinate_chunks(new, old)])
    if new is not old:
        before = metadata(old)
        _write_metadata(files, {path: data for path, data in metadata(new).items() if before.get(path) != data})


def publish_status(files: Files, ledger: Ledger, since: Ledger) -> None:
    _write_chunks(files, ledger, _changed_status(ledger, since))


def publish_new(files: Files, ledger: Ledger) -> None:
    _write_chunks(files, ledger, [*status_chunks(files, ledger), *coordinate_chunks(ledger.layout)])
    _write_metadata(files, metadata(ledger.layout))


def mend(files: Files, ledger: Ledger) -> None:
    """Write whatever a kill, a copy or damage has left other than the ledger says."""

    def is_stale(chunk: tuple[Array, Key]) -> bool:
        array, key = chunk
        try:
            stored = array.read_chunk(files, key)
        except Damage:
            return True
        expected = chunk_values(ledger, array, key)
        return stored is None or not is_same(stored[tuple(map(slice, expected.shape))], expected)

    chunks = [*status_chunks(files, ledger), *coordinate_chunks(ledger.layout)]
    _write_chunks(files, ledger, [one for one, stale in zip(chunks, files.map(is_stale, chunks), strict=True) if stale])
    documents = metadata(ledger.layout)
    stored = dict(zip(documents, files.map(files.read, documents), strict=True))
    _write_metadata(files, {path: data for path, data in documents.items() if stored[path] != data})


def metadata(layout: Layout) -> dict[str, bytes]:
    arrays = {name: array.metadata() for name, array in layout.arrays.items()}
    indirect = (name for name, (dims, _) in layout.coordinates.items() if dims != (name,))
    attributes = layout.attributes() | {"coordinates": " ".join(indirect)}
    public = {name: entry for name, entry in arrays.items() if name != NOTES}
    consolidated = {"kind": "inline", "must_understand": False, "metadata": public}
    documents = {f"{name}/{ROOT}": entry for name, entry in arrays.items()} | {
        f"{PRIVATE}/{ROOT}": _GROUP,
        ROOT: _GROUP | {"attributes": attributes, "consolidated_metadata": consolidated},
    }
    return {path: json.dumps(document).encode() for path, document in documents.items()}


def status_chunks(files: Files, ledger: Ledger) -> list[tuple[Array, Key]]:
    """Those that cover anything that is wanted, and any others that have a file."""
    array = ledger.layout.arrays["status"]
    stored = (key_of(path)[1] for path in files.sizes("status") if path.startswith("status/c."))
    return [(array, key) for key in sorted({*ledger.layout.chunking(array).keys(ledger.wanted), *stored})]


def coordinate_chunks(layout: Layout, old: Layout | None = None) -> Iterator[tuple[Array, Key]]:
    """Less those that `old` has. Coordinates are only appended to."""
    for name in ("replication", *layout.coordinates):
        array, before = layout.arrays[name], old.arrays.get(name) if old else None
        if before is None or before.dims != array.dims or before.dtype != array.dtype:
            yield from ((array, key) for key in array.chunk_keys())
        elif before.shape != array.shape:
            yield from ((array, key) for key in array.chunk_keys() if array.region(key)[0].stop > before.shape[0])


def chunk_values(ledger: Ledger, array: Array, key: Key) -> NDArray[Any]:
    if array.name == "status":
        chunking, codes = ledger.layout.chunking(array), array.blank()
        wanted = chunking.region(key) & ledger.wanted
        chunking.places(wanted).put(codes.reshape(-1), ledger.status(wanted))
        return codes
    region: Any = array.region(key)
    if array.name == "replication":
        return np.arange(region[0].start, region[0].stop, dtype=np.int32)
    return ledger.layout.coordinates[array.name][1][(*region, ...)]


def is_same(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return np.array_equal(first, second, equal_nan=np.asarray(first).dtype == second.dtype == float)


def _changed_status(ledger: Ledger, since: Ledger) -> list[tuple[Array, Key]]:
    pairs = (ledger.wanted, since.wanted), (ledger.finished, since.finished)
    changed = SpanSet.union((now - was) | (was - now) for now, was in pairs)
    array = ledger.layout.arrays["status"]
    return [(array, key) for key in ledger.layout.chunking(array).keys(changed)]


def _write_chunks(files: Files, ledger: Ledger, chunks: list[tuple[Array, Key]]) -> None:
    files.write_all(lambda chunk: chunk[0].encoded(chunk[1], chunk_values(ledger, *chunk)), chunks)


def _write_metadata(files: Files, documents: dict[str, bytes]) -> None:
    """The consolidated copy comes last, since readers go by it."""
    root = documents.pop(ROOT, None)
    files.write_all(lambda document: document, documents.items())
    if root is not None:
        files.write(ROOT, root)
