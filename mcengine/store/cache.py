"""A write-back cache over one array, so that many small results cost one write of each chunk."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcengine.store.arrays import Array, Key, Region, extent, view
from mcengine.store.files import Files

_CACHE_BYTES = 128 * 2**20


class CachedArray:
    """Holds entries, which are one chunk along the first `lead` dimensions, and everything along the others.

    `on_missing` gets a second try at each chunk that turns out to have no file.
    """

    def __init__(
        self,
        files: Files,
        array: Array,
        lead: int,
        on_missing: Callable[[Array, Key], NDArray[Any] | None] | None = None,
    ) -> None:
        self.array, self._files, self._lead, self._on_missing = array, files, lead, on_missing
        self._entries: dict[Key, NDArray[Any]] = {}
        self.dirty: set[Key] = set()
        self.nbytes = 0

    def get(self, key: Key, writing: bool = False) -> NDArray[Any]:
        if key not in self._entries:
            self._entries[key] = self._load(key)
            self.nbytes += self._entries[key].nbytes
        if writing:
            self.dirty.add(key)
        return self._entries[key]

    def peek(self, key: Key) -> NDArray[Any]:
        """An entry for reading, which does not stay in memory."""
        return self._entries[key] if key in self._entries else self._load(key)

    def cell(self, index: tuple[int, ...], writing: bool = False) -> NDArray[Any]:
        """A view of one cell of an array that has no replications."""
        key, inner = self._locate(index)
        return view(self.get(key, writing), *inner)

    def rows(
        self, index: tuple[int, ...], start: int, stop: int, writing: bool = False
    ) -> Iterator[tuple[NDArray[Any], slice]]:
        """Views of one cell's replications, each with the part of `start:stop` that it holds."""
        (key, inner), length = self._locate(index), self.array.chunks[len(index)]
        for chunk in range(start // length, (stop - 1) // length + 1):
            first = chunk * length
            low, high = max(start, first), min(stop, first + length)
            part = view(self.get((*key, chunk), writing), *inner, slice(low - first, high - first))
            yield part, slice(low - start, high - start)

    def read(self, index: tuple[int, ...], start: int, stop: int) -> NDArray[Any]:
        return np.concatenate([part for part, _ in self.rows(index, start, stop)])

    def overlaps(self, region: Region) -> Iterator[tuple[Key, Region]]:
        """The entries that meet a region, and the part of each that does. Dimensions left out count whole."""
        whole = (*region, *(slice(0, size) for size in self.array.shape[len(region) :]))[: self._lead]
        spans = (range(p.start // n, (p.stop - 1) // n + 1) for p, n in zip(whole, self.array.chunks, strict=False))
        for key in itertools.product(*spans):
            pairs = zip(whole, self.array.region(key), strict=True)
            yield key, tuple(slice(max(p.start - own.start, 0), p.stop - own.start) for p, own in pairs)

    def flush(self) -> None:
        chunks = [
            (chunk, self._entries[key][part]) for key in sorted(self.dirty) for chunk, part in self._chunks_of(key)
        ]
        self._files.map(lambda entry: self.array.write_chunk(self._files, *entry), chunks)
        self.dirty.clear()

    def forget(self) -> None:
        """Free the entries that have nothing to write."""
        self._entries = {key: self._entries[key] for key in self.dirty}
        self.nbytes = sum(entry.nbytes for entry in self._entries.values())

    def _locate(self, index: tuple[int, ...]) -> tuple[Key, tuple[int, ...]]:
        key = tuple(map(int.__floordiv__, index, self.array.chunks))
        return key, tuple(map(int.__mod__, index, self.array.chunks))

    def _chunks_of(self, key: Key) -> Iterator[tuple[Key, tuple[Any, ...]]]:
        for rest in self.array.chunk_keys(slice(self._lead, None)):
            yield key + rest, (..., *self.array.region(key + rest)[self._lead :])

    def _load(self, key: Key) -> NDArray[Any]:
        entry = self.array.blank(extent(self.array.region(key)) + self.array.shape[self._lead :])
        for chunk, part in self._chunks_of(key):
            values = self.array.read_chunk(self._files, chunk)
            if values is None and self._on_missing is not None:
                values = self._on_missing(self.array, chunk)
            if values is not None:
                entry[part] = values
        return entry


class Cache:
    """The cached arrays of one store, in the order in which they are saved."""

    def __init__(self, arrays: list[CachedArray]) -> None:
        self._arrays = arrays

    @property
    def is_full(self) -> bool:
        return sum(cached.nbytes for cached in self._arrays) > _CACHE_BYTES

    @property
    def is_dirty(self) -> bool:
        return any(cached.dirty for cached in self._arrays)

    def flush(self) -> None:
        for cached in self._arrays:
            cached.flush()
        self.forget()

    def forget(self) -> None:
        for cached in self._arrays:
            cached.forget()

    def trim(self) -> None:
        if self.is_full:
            self.forget()
