"""The bytes of a store's files: compression, checksums, and documents of JSON with columns of whole numbers."""

import json
import struct
from collections.abc import Mapping
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Ints
from mcengine.store.files import Damage

ZSTD = numcodecs.Zstd(level=-1)
"""Higher levels take four times as long to save 4% of random numbers."""

WORD = struct.Struct("<I")
_DOCUMENT_ZSTD = numcodecs.Zstd(level=1)
_TEXT = numcodecs.VLenUTF8()


def checksum(data: Any) -> int:
    return int(google_crc32c.value(data))


def sealed(data: bytes) -> bytes:
    return data + WORD.pack(checksum(data))


def unsealed(data: bytes, store: str, key: str) -> NDArray[np.uint8]:
    body = np.frombuffer(data, np.uint8)[: -WORD.size]
    if not body.size or WORD.pack(checksum(body)) != data[-WORD.size :]:
        raise Damage(store, key, "fails its checksum")
    return body


def to_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Without a copy, if they are numbers."""
    flat = values.ravel()
    return np.frombuffer(_TEXT.encode(flat.copy()), np.uint8) if flat.dtype == object else flat.view(np.uint8)


def from_bytes(raw: Any, dtype: str) -> NDArray[Any]:
    return _TEXT.decode(raw) if dtype == "string" else np.frombuffer(raw, dtype)


def packed(fields: dict[str, Any], columns: Mapping[str, Ints]) -> bytes:
    """A line of JSON, and then the columns. They mostly rise in even steps, so their differences are kept."""
    filled = {name: column for name, column in columns.items() if column.size}
    lengths = {name: column.size for name, column in filled.items()}
    line = json.dumps(fields | {"columns": lengths}, separators=(",", ":"), default=vars).encode() + b"\n"
    steps = (np.diff(column, prepend=0).astype("<i8").tobytes() for column in filled.values())
    return sealed(_DOCUMENT_ZSTD.encode(b"".join([line, *steps])))


def unpacked(data: bytes, store: str, key: str) -> tuple[dict[str, Any], "Columns"]:
    line, _, rest = bytes(_DOCUMENT_ZSTD.decode(unsealed(data, store, key))).partition(b"\n")
    fields, steps, columns = json.loads(line), np.frombuffer(rest, "<i8"), Columns()
    for name, length in fields.pop("columns").items():
        columns[name], steps = steps[:length].cumsum(), steps[length:]
    return fields, columns


class Columns(dict[str, Ints]):
    """One that was empty is not stored."""

    def __missing__(self, name: str) -> Ints:
        return np.empty(0, np.int64)
