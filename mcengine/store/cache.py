"""A write-back cache over one array, so that many small results cost one write of each chunk."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcengine.store.arrays import Array, Key, Region, extent, view
from mcengine.store.files import Files


class CachedArray:
    """Holds slabs: one chunk along the first `lead` dimensions, and everything along the others.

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
        self._slabs: dict[Key, NDArray[Any]] = {}
        self._dirty: set[Key] = set()
        self.nbytes = 0

    @property
    def is_dirty(self) -> bool:
        return bool(self._dirty)

    def slab_keys(self) -> Iterator[Key]:
        return self.array.chunk_keys(slice(self._lead))

    def slab(self, key: Key, writing: bool = False) -> NDArray[Any]:
        if key not in self._slabs:
            self._slabs[key] = self._load(key)
            self.nbytes += self._slabs[key].nbytes
        if writing:
            self._dirty.add(key)
        return self._slabs[key]

    def peek(self, key: Key) -> NDArray[Any]:
        """A slab for reading, which does not stay in memory."""
        return self._slabs[key] if key in self._slabs else self._load(key)

    def cell(self, index: tuple[int, ...], writing: bool = False) -> NDArray[Any]:
        """A view of one cell of an array that has no replications."""
        key, inner = self._locate(index)
        return view(self.slab(key, writing), *inner)

    def rows(
        self, index: tuple[int, ...], start: int, stop: int, writing: bool = False
    ) -> Iterator[tuple[NDArray[Any], slice]]:
        """Views of one cell's replications, each with the part of `start:stop` that it holds."""
        (key, inner), length = self._locate(index), self.array.chunks[len(index)]
        for chunk in range(start // length, (stop - 1) // length + 1):
            first = chunk * length
            low, high = max(start, first), min(stop, first + length)
            part = view(self.slab((*key, chunk), writing), *inner, slice(low - first, high - first))
            yield part, slice(low - start, high - start)

    def read(self, index: tuple[int, ...], start: int, stop: int) -> NDArray[Any]:
        return np.concatenate([part for part, _ in self.rows(index, start, stop)])

    def overlaps(self, region: Region) -> Iterator[tuple[Key, Region]]:
        """The slabs that meet a region, and the part of each that does. Dimensions left out count whole."""
        whole = (*region, *(slice(0, size) for size in self.array.shape[len(region) :]))[: self._lead]
        spans = (range(p.start // n, (p.stop - 1) // n + 1) for p, n in zip(whole, self.array.chunks, strict=False))
        for key in itertools.product(*spans):
            pairs = zip(whole, self.array.region(key), strict=True)
            yield key, tuple(slice(max(p.start - own.start, 0), p.stop - own.start) for p, own in pairs)

    def flush(self) -> None:
        chunks = [
            (chunk, self._slabs[key][part]) for key in sorted(self._dirty) for chunk, part in self._chunks_of(key)
        ]
        self._files.map(lambda entry: self.array.write_chunk(self._files, *entry), chunks)
        self._dirty.clear()

    def forget(self) -> None:
        """Free the slabs that have nothing to write."""
        self._slabs = {key: self._slabs[key] for key in self._dirty}
        self.nbytes = sum(slab.nbytes for slab in self._slabs.values())

    def _locate(self, index: tuple[int, ...]) -> tuple[Key, tuple[int, ...]]:
        key = tuple(map(int.__floordiv__, index, self.array.chunks))
        return key, tuple(map(int.__mod__, index, self.array.chunks))

    def _chunks_of(self, key: Key) -> Iterator[tuple[Key, tuple[Any, ...]]]:
        for rest in self.array.chunk_keys(slice(self._lead, None)):
            yield key + rest, (..., *self.array.region(key + rest)[self._lead :])

    def _load(self, key: Key) -> NDArray[Any]:
        slab = self.array.blank(extent(self.array.region(key)) + self.array.shape[self._lead :])
        for chunk, part in self._chunks_of(key):
            values = self.array.read_chunk(self._files, chunk)
            if values is None and self._on_missing is not None:
                values = self._on_missing(self.array, chunk)
            if values is not None:
                slab[part] = values
        return slab
