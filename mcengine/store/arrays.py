"""Zarr arrays as the store lays them out: their metadata, their chunks and the chunks' bytes.

Chunks go through `Files` rather than zarr-python, which cannot order or sync its writes.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import google_crc32c
import numcodecs
import numpy as np
from numpy.typing import NDArray

from mcengine._utils.audience import phrase
from mcengine.errors import InputError
from mcengine.store.files import Files

Key: TypeAlias = tuple[int, ...]
Region: TypeAlias = tuple[slice, ...]

CHUNK_BYTES = 2**20
_ZSTD = numcodecs.Zstd(level=1)
_TEXT = numcodecs.VLenUTF8()
_FILLS: dict[str, Any] = {"float64": math.nan, "string": "", "bool": False}


class Damage(InputError):
    def __init__(self, store: str, key: str, fault: str) -> None:
        super().__init__(store, key, fault)
        self.store, self.key, self.fault = store, key, fault

    def __str__(self) -> str:
        repair = phrase(f"mc.verify({self.store!r}, repair=True)", f"mcengine verify {self.store} --repair")
        return f"In {self.store}, {self.key} {self.fault}. Run: {repair}"


@dataclass(frozen=True)
class Array:
    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: str = "float64"
    attributes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_metadata(cls, name: str, metadata: dict[str, Any]) -> Self:
        chunks = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        dims, shape = tuple(metadata.get("dimension_names") or ()), tuple(metadata["shape"])
        return cls(name, dims, shape, tuple(chunks), metadata["data_type"], metadata.get("attributes", {}))

    def metadata(self) -> dict[str, Any]:
        as_bytes = {"name": "bytes", "configuration": {"endian": "little"}}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "dimension_names": self.dims,
            "data_type": self.dtype,
            "fill_value": "NaN" if self.dtype == "float64" else _FILLS.get(self.dtype, 0),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [
                {"name": "vlen-utf8", "configuration": {}} if self.dtype == "string" else as_bytes,
                {"name": "zstd", "configuration": {"level": _ZSTD.level, "checksum": False}},
                {"name": "crc32c"},
            ],
            "attributes": self.attributes,
        }

    def chunk_keys(self, dims: slice = slice(None)) -> Iterator[Key]:
        counts = (-(-size // chunk) for size, chunk in zip(self.shape[dims], self.chunks[dims], strict=True))
        return itertools.product(*map(range, counts))

    def region(self, key: Key) -> Region:
        """What a chunk covers, along as many leading dimensions as `key` has."""
        return tuple(
            slice(i * chunk, min((i + 1) * chunk, size))
            for i, chunk, size in zip(key, self.chunks, self.shape, strict=False)
        )

    def path(self, key: Key) -> str:
        return ".".join([f"{self.name}/c", *map(str, key)])

    def blank(self, shape: tuple[int, ...]) -> NDArray[Any]:
        return np.full(shape, _FILLS.get(self.dtype, 0), object if self.dtype == "string" else self.dtype)

    def read_chunk(self, files: Files, key: Key) -> NDArray[Any] | None:
        """The part of a chunk that lies inside the array, read-only, or None if it has no file."""
        data = files.read(self.path(key))
        if data is None:
            return None
        if len(data) < 8 or _checksum(data[:-4]) != data[-4:]:
            raise Damage(files.name, self.path(key), "fails its checksum")
        raw = _ZSTD.decode(data[:-4])
        values = _TEXT.decode(raw) if self.dtype == "string" else np.frombuffer(raw, self.dtype)
        return view(values.reshape(self.chunks), *_from_origin(extent(self.region(key))))

    def write_chunk(self, files: Files, key: Key, values: NDArray[Any]) -> None:
        whole = values
        if values.shape != self.chunks:
            whole = self.blank(self.chunks)
            whole[_from_origin(values.shape)] = values
        flat = whole.ravel()
        data = _ZSTD.encode(_TEXT.encode(flat.astype(object)) if self.dtype == "string" else flat)
        files.write(self.path(key), data + _checksum(data))


def view(values: NDArray[Any], *index: Any) -> NDArray[Any]:
    """Like `values[index]`, but a single element is a writable view too."""
    with_rest: Any = (*index, ...)
    return values[with_rest]


def extent(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def chunk_shape(cells: tuple[int, ...], replications: int, entries: int, least_rows: int) -> tuple[int, ...]:
    """A chunk of about `entries` over the cells and the replications, with room for a pilot to grow."""
    entries = max(entries, 1)
    rows = min(max(replications, least_rows), entries)
    room = entries // rows
    chunks = [1] * len(cells)
    for axis in reversed(range(len(cells))):
        chunks[axis] = min(cells[axis], room)
        room //= chunks[axis]
    if tuple(chunks) != cells:
        return (*chunks, rows)
    # Everything fits. Most of what is left goes to the replications, which grow most often.
    widening = 1
    while cells and room >= 16 and (widening < 4 or rows * room >= 16384):
        chunks[chunks.index(min(chunks))] *= 2
        room, widening = room // 2, widening * 2
    return (*chunks, rows * room)


def _from_origin(shape: tuple[int, ...]) -> Region:
    return tuple(slice(size) for size in shape)


def _checksum(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(4, "little")
