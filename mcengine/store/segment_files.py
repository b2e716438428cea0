"""Segments on disk. A file has the length of its header, the header, and the values, each with a checksum."""

import functools
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcengine.experiment.span_set import SpanSet
from mcengine.store.encoding import WORD, ZSTD, from_bytes, packed, sealed, to_bytes, unpacked, unsealed
from mcengine.store.files import PRIVATE, Damage, Files
from mcengine.store.ledger import new_token
from mcengine.store.note_table import note_rows, notes_of
from mcengine.store.record import Inputs
from mcengine.store.segments import Noted, Output, Segment, Values

SEGMENTS = f"{PRIVATE}/segments"
_FIRST_BYTES = 2**16
_PLAIN: tuple[Any, ...] = ((), (), False, "float64", {}, False)


def new_writer() -> str:
    """Writers sort by when they began."""
    return f"{time.time_ns() // 1000:014x}{new_token()[:6]}"


def new_name(epoch: str, writer: str, number: int) -> str:
    return f"{SEGMENTS}/{epoch}-{writer}-{number:08}"


def epoch_of(file: str) -> str:
    return file.rpartition("/")[2].partition("-")[0]


def writer_of(file: str) -> str:
    return file.rpartition("-")[0].rpartition("-")[2]


def write_segment(files: Files, segment: Segment) -> None:
    """To its `file`, in one request."""
    assert segment.file is not None
    parts = [to_bytes(values) for values in segment.load().values()]
    fields: dict[str, Any] = {"outputs": {k: () if v == _PLAIN else v for k, v in segment.outputs.items()}}
    fields["bytes"] = [part.size for part in parts]
    optional = {"notes": note_rows(segment.noted.notes), "inputs": segment.inputs}
    columns = {"starts": segment.spans.starts, "lengths": segment.spans.lengths, "prepared": segment.prepared.starts}
    columns |= {"noted": segment.noted.keys, "numbers": segment.noted.numbers}
    header = packed(fields | {name: value for name, value in optional.items() if value}, columns)
    body = sealed(
        ZSTD.encode(b"".join([*(part.data for part in parts), b"\0"]))
    )  # Zstandard's decoder refuses nothing at all
    files.add(segment.file, b"".join([WORD.pack(len(header)), header, body]))


def read_segment(files: Files, file: str) -> Segment | None:
    """None if it has gone. The values of a large one are left on disk until they are needed."""
    data = files.read(file, _FIRST_BYTES)
    if data is not None and len(data) == _FIRST_BYTES and _header_end(data) > len(data):
        data = files.read(file, _header_end(data))
    if data is None:
        return None
    fields, columns = unpacked(data[WORD.size : _header_end(data)], files.name, file)
    outputs = {name: _output(*(entry or _PLAIN)) for name, entry in fields["outputs"].items()}
    body = StoredValues(files, file, outputs, fields["bytes"], data if len(data) < _FIRST_BYTES else None)
    return Segment(
        SpanSet(columns["starts"], columns["starts"] + columns["lengths"]),
        SpanSet(columns["prepared"], columns["prepared"] + 1),
        outputs,
        Noted(columns["noted"], columns["numbers"], notes_of(fields.get("notes", []))),
        body,
        sum(fields["bytes"]) + 16 * (columns["starts"].size + columns["noted"].size),
        inputs=Inputs.parse(fields["inputs"]) if "inputs" in fields else None,
        file=file,
    )


def read_segments(files: Files, damage: list[Damage] | None = None) -> dict[str, Segment | None]:
    """All that there are, by name. One that cannot be read is None: what it held is simply pending."""

    def read(file: str) -> tuple[str, Segment | None] | None:
        try:
            segment = read_segment(files, file)
        except Damage as error:
            if damage is not None:
                damage.append(error)
            return file, None
        return None if segment is None else (file, segment)

    found: dict[str, Segment | None] = {}
    for _ in range(5):  # one that goes meanwhile may have been merged into another
        entries = files.map(read, sorted(files.sizes(SEGMENTS).keys() - found.keys()))
        found.update(filter(None, entries))
        if all(entries):
            break
    return found


def left_on_disk(segment: Segment, files: Files) -> Segment:
    """A segment that has been written, without its values in memory."""
    assert segment.file is not None
    sizes = [to_bytes(values).size for values in segment.load().values()]
    return replace(segment, load=StoredValues(files, segment.file, segment.outputs, sizes, None))


@dataclass(frozen=True, eq=False)
class StoredValues:
    files: Files
    file: str
    outputs: dict[str, Output]
    sizes: list[int]
    data: bytes | None

    def __call__(self) -> Values:
        return self.decoded() if self.data else _recently_decoded(self)

    def decoded(self) -> Values:
        if (data := self.data or self.files.read(self.file)) is None:
            raise Damage(self.files.name, self.file, "is missing")
        raw = np.frombuffer(ZSTD.decode(unsealed(data[_header_end(data) :], self.files.name, self.file)), np.uint8)
        parts = np.split(raw, np.cumsum(self.sizes))
        return {
            name: from_bytes(part, output.dtype).reshape(-1, *output.shape)
            for (name, output), part in zip(self.outputs.items(), parts, strict=False)
        }


_recently_decoded = functools.lru_cache(maxsize=16)(StoredValues.decoded)


def _header_end(data: bytes) -> int:
    return WORD.size + int.from_bytes(data[: WORD.size], "little")


def _output(dims: Any, shape: Any, per_cell: bool, dtype: str, labels: dict[str, Any], is_unordered: bool) -> Output:
    return Output(tuple(dims), tuple(shape), per_cell, dtype, {k: tuple(v) for k, v in labels.items()}, is_unordered)
