"""Zarr arrays as the store lays them out: their metadata, their chunks and the chunks' bytes.

Chunks go through `Files` rather than zarr-python, which cannot order or sync its writes.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numcodecs
import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine.store.encoding import ZSTD, from_bytes, sealed, to_bytes, unsealed
from mcengine.store.files import Damage, Files

Key: TypeAlias = tuple[int, ...]
Region: TypeAlias = tuple[slice, ...]

_FILLS: dict[str, Any] = {"float64": math.nan, "string": "", "bool": False, "uint8": Status.NOT_WANTED.value}
_BLOSC = {"cname": "lz4", "clevel": 5, "blocksize": 0}
_CODECS: dict[str, tuple[Any, dict[str, Any]]] = {
    "zstd": (ZSTD, {"level": ZSTD.level, "checksum": False}),
    "blosc": (numcodecs.Blosc(**_BLOSC, shuffle=1), _BLOSC | {"shuffle": "shuffle", "typesize": 4}),
}


@dataclass(frozen=True)
class Array:
    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: str = "float64"
    attributes: dict[str, Any] = field(default_factory=dict)
    codec: str = "zstd"
    """Or "blosc", which makes consecutive whole numbers a hundred times smaller."""

    @classmethod
    def from_metadata(cls, name: str, metadata: dict[str, Any]) -> Self:
        chunks = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
        dims, shape = tuple(metadata.get("dimension_names") or ()), tuple(metadata["shape"])
        attributes, codec = metadata.get("attributes", {}), metadata["codecs"][1]["name"]
        return cls(name, dims, shape, chunks, metadata["data_type"], attributes, codec)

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
                {"name": self.codec, "configuration": _CODECS[self.codec][1]},
                {"name": "crc32c"},
            ],
            "attributes": self.attributes,
        }

    def chunk_keys(self, dims: slice = slice(None)) -> Iterator[Key]:
        counts = (-(-size // chunk) for size, chunk in zip(self.shape[dims], self.chunks[dims], strict=True))
        return itertools.product(*map(range, counts))

    def region(self, key: Key) -> Region:
        """What a chunk covers of the array."""
        pairs = zip(key, self.chunks, self.shape, strict=True)
        return tuple(slice(i * chunk, max(min((i + 1) * chunk, size), i * chunk)) for i, chunk, size in pairs)

    def inside(self, key: Key) -> Any:
        """An index for the part of a chunk that lies inside the array."""
        return (*(slice(part.stop - part.start) for part in self.region(key)), ...)

    def path(self, key: Key) -> str:
        return ".".join([f"{self.name}/c", *map(str, key)])

    def blank(self, shape: tuple[int, ...] | None = None) -> NDArray[Any]:
        return blank(self.chunks if shape is None else shape, self.dtype)

    def read_chunk(self, files: Files, key: Key) -> NDArray[Any] | None:
        """Read-only, or None if it has no file."""
        if (data := files.read(self.path(key))) is None:
            return None
        raw = _CODECS[self.codec][0].decode(unsealed(data, files.name, self.path(key)))
        values = from_bytes(raw, self.dtype)
        if values.size != math.prod(self.chunks):
            raise Damage(files.name, self.path(key), "has the wrong size")
        return values.reshape(self.chunks)

    def encoded(self, key: Key, values: NDArray[Any]) -> tuple[str, bytes]:
        """A chunk's path and bytes. Values that do not fill the chunk go to its start."""
        whole = values
        if values.shape != self.chunks:
            whole = self.blank()
            whole[tuple(map(slice, values.shape))] = values
        raw = to_bytes(whole) if self.dtype == "string" else whole.ravel()
        return self.path(key), sealed(_CODECS[self.codec][0].encode(raw))


def blank(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    return np.full(shape, _FILLS.get(dtype, 0), object if dtype == "string" else dtype)


def dtype_of(values: NDArray[Any]) -> str:
    return "string" if values.dtype == object else values.dtype.name


def key_of(path: str) -> tuple[str, Key]:
    """The array and the key of a chunk's file."""
    name, _, file = path.rpartition("/")
    return name, tuple(map(int, file.split(".")[1:]))
