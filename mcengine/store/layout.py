"""Which arrays a store has."""

import functools
import importlib.metadata
import json
import math
import platform
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine.experiment.cell_list import CELL
from mcengine.store.arrays import Array, dtype_of
from mcengine.store.chunking import Chunking, chunk_entries, chunk_rows, chunk_shape
from mcengine.store.files import PRIVATE
from mcengine.store.record import Record, Variable

FORMAT = 2
NOTES = f"{PRIVATE}/notes"
_LIBRARIES = ("mcengine", "numpy", "scipy", "numba", "dask", "numcodecs")
_STATUS_ATTRIBUTES = {
    "flag_values": [status.value for status in Status],
    "flag_meanings": " ".join(status.name.lower() for status in Status),
}
_ROWS_WITH_PRECISION = 2**15  # whatever the cap is: cells stop at very different points


@dataclass(frozen=True)
class Layout:
    record: Record
    arrays: dict[str, Array] = field(default_factory=dict)
    """By name. `NOTES` has each replication's place in the table of failures and warnings, or 0."""
    described: dict[str, dict[str, str]] = field(default_factory=dict)
    """The attributes that the study gives its variables and parameters."""
    versions: list[dict[str, str]] = field(default_factory=list)
    """Each set of library versions that has written to the store."""
    format: int = FORMAT

    @property
    def rows(self) -> int:
        """The length of the dimension `replication`."""
        return self.arrays["status"].shape[-1]

    @property
    def is_stacked(self) -> bool:
        """Whether the arrays list the cells along one dimension. That is settled when the store is made."""
        if "status" not in self.arrays:
            return self.record.cells.is_sparse
        return self.arrays["status"].dims[:-1] != tuple(self.record.cells.axes)

    @property
    def results(self) -> list[Array]:
        """The arrays that hold what the study returns."""
        return [self.arrays[name] for name in (*self.record.variables, NOTES)]

    def fitted(self, record: Record, rows: int) -> Self:
        """For a record that contains the present one. Arrays that exist keep their chunks, and never shrink."""
        if not self.arrays or rows > self.rows or _shapes(record) != _shapes(self.record):
            return replace(self, record=record, arrays=replace(self, record=record)._laid_out(rows))
        return self if record is self.record else replace(self, record=record)

    def noting_versions(self) -> Self:
        """With the libraries that are about to write."""
        now = library_versions() | self.record.inputs.libraries
        if any(now.items() <= known.items() for known in self.versions):
            return self
        # A study's libraries come to light as it runs, so a set may only have been completed.
        return replace(self, versions=[*(known for known in self.versions if not known.items() <= now.items()), now])

    def chunking(self, array: Array) -> Chunking:
        cells, depth = self.record.cells, len(self.arrays["status"].dims) - 1
        shape = array.chunks[:depth], array.chunks[depth] if "replication" in array.dims else None
        if shape not in self._chunkings:
            addresses = (np.arange(cells.size),) if self.is_stacked else cells.indices
            self._chunkings[shape] = Chunking(addresses, cells.size, *shape)
        return self._chunkings[shape]

    @functools.cached_property
    def coordinates(self) -> dict[str, tuple[tuple[str, ...], NDArray[Any]]]:
        """As they are stored."""
        return stacked_coordinates(self.record) if self.is_stacked else self.record.coordinates()

    def attributes(self) -> dict[str, Any]:
        """Text, so that they also fit into NetCDF."""
        return {"mcengine_format": self.format, **self.record.attributes, "versions": json.dumps(self.versions)}

    @functools.cached_property
    def _chunkings(self) -> dict[Any, Chunking]:
        return {}

    def _laid_out(self, rows: int) -> dict[str, Array]:
        record, rows = self.record, max(rows, self.rows if self.arrays else 1)
        cells = (
            {CELL: record.cells.size}
            if self.is_stacked
            else dict(zip(record.cells.axes, record.cells.shape, strict=True))
        )
        depth = chunk_depth(record)

        def by_replication(name: str, dtype: str, attributes: dict[str, Any]) -> Array:
            chunks = chunk_shape(tuple(cells.values()), max(depth, 128), chunk_entries(1, np.dtype(dtype).itemsize))
            return Array(name, (*cells, "replication"), (*cells.values(), rows), chunks, dtype, attributes)

        arrays = [
            by_replication("status", "uint8", _STATUS_ATTRIBUTES),
            by_replication(NOTES, "uint32", {}),
            Array("replication", ("replication",), (rows,), (2**18,), "int32", codec="blosc"),
            *(_variable(record, name, variable, cells, rows, depth) for name, variable in record.variables.items()),
            *(_coordinate(name, *entry) for name, entry in self.coordinates.items()),
        ]
        laid = {}
        for array in arrays:
            before = self.arrays.get(array.name)
            kept = before if before and before.dims == array.dims else array
            attributes = kept.attributes | self.described.get(array.name, {})
            laid[array.name] = replace(array, chunks=kept.chunks, codec=kept.codec, attributes=attributes)
        return laid


def chunk_depth(record: Record) -> int:
    """The replications that new arrays get in a chunk, unless they have room for more, or not for so many."""
    planned = max(_ROWS_WITH_PRECISION if one.precision else one.replications for one in record.requests)
    return chunk_rows(planned, record.cells.size, record.row_bytes())


def stacked_coordinates(record: Record) -> dict[str, tuple[tuple[str, ...], NDArray[Any]]]:
    """With those of the cells' axes running along the list of cells."""
    indices = dict(zip(record.cells.axes, record.cells.indices, strict=True))
    return {
        name: ((CELL,), values[indices[dims[0]]]) if dims and dims[0] in indices else (dims, values)
        for name, (dims, values) in record.coordinates().items()
    }


def _shapes(record: Record) -> tuple[Any, ...]:
    return record.grid, record.cells, record.variables, record.sizes, record.labels


def _variable(record: Record, name: str, variable: Variable, cells: dict[str, int], rows: int, depth: int) -> Array:
    own = record.own_shape(variable)
    # A shared axis or a set of labels may grow, and a chunk of one value along it would then multiply the files.
    least = dict.fromkeys(record.shared, 4) | dict.fromkeys(record.labels, 8)
    room = tuple(max(n, least.get(dim, 1)) for dim, n in zip(variable.dims, own, strict=True))
    entries, shape = chunk_entries(len(record.variables), 8 * math.prod(room)), tuple(cells.values())
    if variable.per_cell:
        *chunks, spare = chunk_shape(shape, 1, entries)
        widening = int(min(spare, 4096) ** (1 / max(len(shape), 1)))
        return Array(
            name, (*cells, *variable.dims), shape + own, (*(n * widening for n in chunks), *room), variable.dtype
        )
    dims = (*cells, "replication", *variable.dims)
    return Array(name, dims, (*shape, rows, *own), (*chunk_shape(shape, depth, entries), *room), variable.dtype)


def _coordinate(name: str, dims: tuple[str, ...], values: NDArray[Any]) -> Array:
    return Array(name, dims, values.shape, (max(1024, min(values.size, 2**17)),) * len(dims), dtype_of(values))


@functools.cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in _LIBRARIES}
