"""Which arrays a store has, and the root metadata whose writing commits them."""

import functools
import importlib.metadata
import json
import math
import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine.errors import InputError
from mcengine.store.arrays import CHUNK_BYTES, Array, Key, chunk_shape, view
from mcengine.store.files import PRIVATE, Files
from mcengine.store.record import Record, Variable

FORMAT = 1
NOTES = f"{PRIVATE}/notes"
_LIBRARIES = ("mcengine", "numpy", "scipy", "numba", "dask", "numcodecs")
_GROUP = {"zarr_format": 3, "node_type": "group"}


_STATUS_ATTRIBUTES = {
    "flag_values": [status.value for status in Status],
    "flag_meanings": " ".join(status.name.lower() for status in Status),
}


@dataclass(frozen=True)
class Layout:
    record: Record
    arrays: dict[str, Array]
    versions: list[dict[str, str]]
    """Each set of library versions that has written to the store."""

    @classmethod
    def read(cls, files: Files) -> Self:
        if (layout := cls.find(files)) is None:
            raise InputError(f"There is no store at {files.name}. Check the path, or run the experiment first.")
        return layout

    @classmethod
    def find(cls, files: Files) -> Self | None:
        """The last commit, if any. What an interrupted growth left in the arrays' own metadata does not count."""
        if (root := files.root()) is None:
            return None
        try:
            group = json.loads(root)
            attributes = group["attributes"]
            if attributes["mcengine_format"] > FORMAT:
                raise InputError(
                    f"{files.name} has store format {attributes['mcengine_format']}, and this mcengine reads "
                    f"up to format {FORMAT}. Upgrade mcengine."
                )
            record = Record.from_attributes(attributes)
            found = group["consolidated_metadata"]["metadata"]
            names = ["status", "replication", *record.variables, *record.coordinates()]
            arrays = {name: Array.from_metadata(name, found[name]) for name in names}
            return cls(record, arrays, json.loads(attributes["versions"]))
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise InputError(
                f"{files.name} holds something that is not an mcengine store, or its zarr.json is damaged. "
                "Nothing was changed. Choose another path."
            ) from None

    @classmethod
    def of(cls, record: Record, attributes: Mapping[str, Mapping[str, str]], old: Self | None = None) -> Self:
        """Lay a record out. Arrays that exist keep their chunks."""
        shape = record.rectangle.shape
        dims = (*record.rectangle.axes, "replication")
        chunks = chunk_shape(shape, record.replications, CHUNK_BYTES, least_rows=128)
        arrays = [
            Array("status", dims, (*shape, record.replications), chunks, "uint8", _STATUS_ATTRIBUTES),
            Array("replication", dims[-1:], (record.replications,), (CHUNK_BYTES // 4,), "int32"),
            *(_variable(record, name, variable) for name, variable in record.variables.items()),
            *(_coordinate(name, *entry) for name, entry in record.coordinates().items()),
        ]
        laid = {}
        for array in arrays:
            before = old.arrays.get(array.name) if old else None
            kept = before if before and before.dims == array.dims else array
            described = kept.attributes | dict(attributes.get(array.name, {}))
            laid[array.name] = replace(array, chunks=kept.chunks, attributes=described)
        return cls(record, laid, old.versions if old else []).noting(record)

    def noting(self, record: Record) -> Self:
        """With a record that has the same arrays, and with the libraries that are about to write."""
        now = library_versions() | record.inputs.libraries
        if any(now.items() <= known.items() for known in self.versions):
            return replace(self, record=record)
        # A study's libraries come to light as it runs, so a set may only have been completed.
        others = [known for known in self.versions if not known.items() <= now.items()]
        return replace(self, record=record, versions=[*others, now])

    @property
    def notes(self) -> Array:
        """Each replication's place in the table of failures and warnings; 0 for none."""
        return replace(self.arrays["status"], name=NOTES, dtype="uint32", attributes={})

    def attributes(self) -> dict[str, Any]:
        """Text, so that they also fit into NetCDF."""
        return {"mcengine_format": FORMAT, **self.record.attributes(), "versions": json.dumps(self.versions)}

    def coordinate_chunks(self, old: Self | None = None) -> list[tuple[Array, Key]]:
        """The chunks of the coordinates, less the replication numbers that `old` already has."""
        numbers = self.arrays["replication"]
        have = old.record.replications if old else 0
        chunks = [(numbers, key) for key in numbers.chunk_keys() if numbers.region(key)[0].stop > have]
        arrays = (self.arrays[name] for name in self.record.coordinates())
        return chunks + [(array, key) for array in arrays for key in array.chunk_keys()]

    def write_coordinates(self, files: Files, chunks: list[tuple[Array, Key]]) -> None:
        coordinates = self.record.coordinates()

        def write(chunk: tuple[Array, Key]) -> None:
            array, key = chunk
            region = array.region(key)
            if array.name == "replication":
                values: NDArray[Any] = np.arange(region[0].start, region[0].stop, dtype=np.int32)
            else:
                values = view(coordinates[array.name][1], *region)
            array.write_chunk(files, key, values)

        files.map(write, chunks)

    def stale_metadata(self, files: Files) -> dict[str, bytes]:
        """The metadata files that are not as they should be."""
        arrays = {name: array.metadata() for name, array in self.arrays.items()}
        indirect = (name for name, (dims, _) in self.record.coordinates().items() if dims != (name,))
        attributes = self.attributes() | {"coordinates": " ".join(indirect)}
        consolidated = {"kind": "inline", "must_understand": False, "metadata": arrays}
        documents = {f"{name}/zarr.json": metadata for name, metadata in arrays.items()} | {
            f"{PRIVATE}/zarr.json": _GROUP,
            f"{NOTES}/zarr.json": self.notes.metadata(),
            "zarr.json": _GROUP | {"attributes": attributes, "consolidated_metadata": consolidated},
        }
        encoded = {key: json.dumps(document).encode() for key, document in documents.items()}
        stored = dict(zip(encoded, files.map(files.read, encoded), strict=True))
        return {key: data for key, data in encoded.items() if stored[key] != data}

    def commit(self, files: Files) -> None:
        stale = self.stale_metadata(files)
        root = stale.pop("zarr.json", None)
        files.map(lambda key: files.write(key, stale[key]), stale)
        if root is not None:
            files.write("zarr.json", root)


def _variable(record: Record, name: str, variable: Variable) -> Array:
    own = record.own_shape(variable)
    # A shared axis or a set of labels may grow, and a chunk of one value along it would then multiply the files.
    least = dict.fromkeys(record.shared, 4) | dict.fromkeys(record.labels, 8)
    room = tuple(max(n, least.get(dim, 1)) for dim, n in zip(variable.dims, own, strict=True))
    entries = CHUNK_BYTES // 8 // math.prod(room)
    dims, shape = tuple(record.rectangle.axes), record.rectangle.shape
    if variable.per_cell:
        *chunks, spare = chunk_shape(shape, 1, entries, least_rows=1)
        widening = int(min(spare, 4096) ** (1 / max(len(shape), 1)))
        return Array(name, (*dims, *variable.dims), shape + own, (*(n * widening for n in chunks), *room))
    chunks = list(chunk_shape(shape, record.replications, entries, least_rows=16))
    return Array(name, (*dims, "replication", *variable.dims), (*shape, record.replications, *own), (*chunks, *room))


def _coordinate(name: str, dims: tuple[str, ...], values: NDArray[Any]) -> Array:
    dtype = "string" if values.dtype == object else values.dtype.name
    return Array(name, dims, values.shape, (max(1024, min(values.size, CHUNK_BYTES // 8)),) * len(dims), dtype)


@functools.cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in _LIBRARIES}
