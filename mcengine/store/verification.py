"""Finding damaged and missing files, and marking what they held as pending again."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mcengine._utils.statuses import Status
from mcengine.experiment.span_set import SpanSet
from mcengine.store import zarr_group
from mcengine.store.arrays import Array, Key
from mcengine.store.chunks import Chunk, Chunks
from mcengine.store.files import Damage, Files
from mcengine.store.folding import listed_chunks, reopened
from mcengine.store.layout import NOTES
from mcengine.store.ledger import Ledger
from mcengine.store.reader import Reader
from mcengine.store.zarr_group import ROOT

_WRONG = "is missing or wrong"
_MOST_LOOKS = 4


def examined(files: Files) -> tuple[Reader, dict[str, str]]:
    """Read every file of a store, and say what is wrong with each that is.

    A run may be at work. What it changes under one look is sound at the next, and damage stays.
    """
    store, found = _look(files)
    for _ in range(_MOST_LOOKS if found else 0):
        if Reader.of(files, []).ledger.revision == store.ledger.revision:
            break
        store, again = _look(files)
        if not (found := {file: problem for file, problem in again.items() if file in found}):
            break
    return store, found


def without_damage(store: Reader, found: dict[str, str]) -> Reader:
    """The store as if it had never had those files, with what they held pending again. Nothing is written."""
    ledger, spans, cells = store.ledger, [], []
    for chunk in listed_chunks(ledger):
        if chunk.path in found:
            region = ledger.layout.chunking(chunk.array).region(chunk.lead)
            if "replication" not in chunk.array.dims:
                cells.append(region)
            else:
                spans.append((region & ledger.finished) - (SpanSet() if chunk.array.name == NOTES else ledger.failed))
    lost_cells = SpanSet.union(cells) & ledger.prepared
    again = ledger.finished.in_cells(lost_cells.positions)
    successes = again - ledger.failed  # any one of them brings its cell's own values back
    spans += [successes.firsts(), (again - again.in_cells(successes.positions)).firsts()]
    checksums = {path: value for path, value in ledger.checksums.items() if path not in found}
    segments = {file: None if file in found else segment for file, segment in store.found.items()}
    sound = Reader(
        store.files,
        reopened(store.files, replace(ledger, checksums=checksums), SpanSet.union(spans), lost_cells),
        segments,
    )
    sound.useless += ledger.checksums.keys() & found.keys()
    return sound


def _look(files: Files) -> tuple[Reader, dict[str, str]]:
    damage: list[Damage] = []
    store = Reader.of(files, damage)
    ledger, chunks = store.ledger, Chunks(files, store.ledger)

    def check_chunk(chunk: Chunk) -> None:
        flat = chunks.read(chunk)
        is_notes = chunk.array.name == NOTES
        if (
            is_notes
            and flat is not None
            and (chunks.covered(chunk.array, chunk.lead).take(flat) >= len(ledger.notes)).any()
        ):
            raise Damage(files.name, chunk.path, "points to lost notes")

    def attempt(check: Callable[[Any], object], items: Any) -> None:
        def one(item: Any) -> None:
            try:
                check(item)
            except Damage as error:
                damage.append(error)

        files.map(one, items)

    attempt(check_chunk, listed_chunks(ledger))
    attempt(lambda segment: segment.load(), store.segments)
    arrays = _published_arrays(files, ledger)
    if arrays is None:
        damage.append(Damage(files.name, ROOT, _WRONG))
    else:
        attempt(lambda path: _check_metadata(files, ledger, path), _metadata_files(ledger, arrays))
        attempt(lambda chunk: _check_published(files, ledger, *chunk), _published_chunks(files, ledger, arrays))
    is_merged = [error for error in damage if error.key in store.found and error.fault == "is missing"]
    return store, dict(sorted((error.key, error.fault) for error in damage if error not in is_merged))


def _published_arrays(files: Files, ledger: Ledger) -> dict[str, Array] | None:
    """As plain Zarr readers see them, or None if that is wrong. Unless the store is at rest, they may lag behind."""
    try:
        listed = json.loads(files.read(ROOT) or b"")["consolidated_metadata"]["metadata"]
        arrays = {name: Array.from_metadata(name, entry) for name, entry in listed.items()}
    except (ValueError, KeyError, TypeError):
        return None
    own = {name: array for name, array in ledger.layout.arrays.items() if name != NOTES}
    if ledger.is_at_rest:
        return own if all(name in arrays and arrays[name].shape == own[name].shape for name in own) else None
    is_behind = all(name in own and all(map(int.__le__, one.shape, own[name].shape)) for name, one in arrays.items())
    return {name: array for name, array in arrays.items() if array.dims == own[name].dims} if is_behind else None


def _metadata_files(ledger: Ledger, arrays: dict[str, Array]) -> list[str]:
    unpublished = {f"{name}/{ROOT}" for name in ledger.layout.arrays.keys() - arrays.keys() - {NOTES}}
    return [path for path in zarr_group.metadata(ledger.layout) if path != ROOT and path not in unpublished]


def _check_metadata(files: Files, ledger: Ledger, path: str) -> None:
    array = ledger.layout.arrays.get(path.rpartition("/")[0])
    try:
        stored = json.loads(files.read(path) or b"")
        is_right = array is None or not ledger.is_at_rest or tuple(stored["shape"]) == array.shape
    except (ValueError, KeyError, TypeError):
        is_right = False
    if not is_right:
        raise Damage(files.name, path, _WRONG)


def _published_chunks(files: Files, ledger: Ledger, arrays: dict[str, Array]) -> Iterator[tuple[Array, Key]]:
    if ledger.revision:  # or else the ledger was worked out from `status`
        yield from zarr_group.status_chunks(files, ledger)
    for name in ("replication", *ledger.layout.coordinates):
        if name in arrays:
            yield from ((arrays[name], key) for key in arrays[name].chunk_keys())


def _check_published(files: Files, ledger: Ledger, array: Array, key: Key) -> None:
    stored, expected = array.read_chunk(files, key), zarr_group.chunk_values(ledger, array, key)
    may_lag = array.name == "status" and not ledger.is_at_rest
    if stored is None:
        if may_lag:
            return
        raise Damage(files.name, array.path(key), "is missing")
    inside = array.inside(key)
    stored, expected = stored[inside], expected[inside]
    if may_lag:
        stored = np.where((stored == Status.DONE.value) | (stored == Status.FAILED.value), stored, expected)
    if not zarr_group.is_same(stored, expected):
        raise Damage(
            files.name, array.path(key), "does not match the rest of the store, as in a copy made during a run"
        )
