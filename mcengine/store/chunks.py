"""Reading results from the arrays' chunks, each of which must agree with the ledger."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from mcengine.experiment.span_set import Places, SpanSet
from mcengine.store.arrays import Array, Key
from mcengine.store.chunking import Chunking
from mcengine.store.encoding import checksum, to_bytes
from mcengine.store.files import Damage, Files
from mcengine.store.ledger import Ledger

_CACHE_BYTES = 128 * 2**20


class Chunk(NamedTuple):
    """One file of an array. `lead` is its key along the cells and the replications."""

    array: Array
    lead: Key
    own: Key

    @property
    def path(self) -> str:
        return self.array.path(self.lead + self.own)

    def flat(self, values: NDArray[Any]) -> NDArray[Any]:
        """With a row for each replication."""
        return values.reshape(-1, *self.array.chunks[len(self.lead) :])

    def parts(self) -> tuple[Any, Any]:
        """What it has of each row of the variable, and where in its own rows that lies."""
        key, depth = self.lead + self.own, len(self.lead)
        return (slice(None), *self.array.region(key)[depth:]), (slice(None), *self.array.inside(key)[depth:])


def chunks_at(array: Array, lead: Key) -> Iterator[Chunk]:
    return (Chunk(array, lead, own) for own in array.chunk_keys(slice(len(lead), None)))


def checksum_of(flat: NDArray[Any], covered: Places) -> int:
    return checksum(to_bytes(covered.take(flat)))


class Chunks:
    """With `remembers`, chunks stay in memory for the next read."""

    def __init__(self, files: Files, ledger: Ledger, remembers: bool = False) -> None:
        self._files, self._ledger = files, ledger
        self._cache: dict[str, NDArray[Any]] | None = {} if remembers else None
        self._cached_bytes = 0

    def read(self, chunk: Chunk, covered: Places | None = None) -> NDArray[Any] | None:
        """Flat and read-only, or None if the ledger has no such chunk. `covered` saves working those places out."""
        if (path := chunk.path) not in self._ledger.checksums:
            return None
        if (values := chunk.array.read_chunk(self._files, chunk.lead + chunk.own)) is None:
            raise Damage(self._files.name, path, "is missing")
        flat, expected = chunk.flat(values), self._ledger.checksums[path]
        if expected is not None and checksum_of(flat, covered or self.covered(chunk.array, chunk.lead)) != expected:
            raise Damage(self._files.name, path, "lacks results that it should have, as in a copy made during a run")
        return flat

    def covered(self, array: Array, lead: Key) -> Places:
        chunking = self._ledger.layout.chunking(array)
        return chunking.places(chunking.region(lead) & self._ledger.covered(array))

    def copy_into(self, values: dict[str, NDArray[Any]], spans: SpanSet, cells: SpanSet) -> None:
        """`values` has some of the arrays, for `spans` or, if they are per cell, for `cells`."""
        arrays = [array for array in self._ledger.layout.results if array.name in values]
        for chunking, alike in by_chunking(self._ledger, arrays).items():
            wanted = spans if "replication" in alike[0].dims else cells
            held = wanted & self._ledger.held(alike[0])
            self._files.map(functools.partial(self._copy, values, wanted, held, alike), chunking.keys(held))

    def _copy(
        self, values: dict[str, NDArray[Any]], wanted: SpanSet, held: SpanSet, arrays: list[Array], lead: Key
    ) -> None:
        chunking = self._ledger.layout.chunking(arrays[0])
        part, covered = chunking.region(lead) & held, self.covered(arrays[0], lead)
        source, target = chunking.places(part), wanted.places(part)
        for chunk in (chunk for array in arrays for chunk in chunks_at(array, lead)):
            if (flat := self._remembered(chunk, covered)) is not None:
                outer, inner = chunk.parts()
                target.put(values[chunk.array.name][outer], source.take(flat[inner]))

    def _remembered(self, chunk: Chunk, covered: Places) -> NDArray[Any] | None:
        if self._cache is None:
            return self.read(chunk, covered)
        if (flat := self._cache.get(chunk.path)) is None and (flat := self.read(chunk, covered)) is not None:
            if self._cached_bytes > _CACHE_BYTES:
                self._cache, self._cached_bytes = {}, 0
            self._cache[chunk.path] = flat
            self._cached_bytes += flat.nbytes
        return flat


def by_chunking(ledger: Ledger, arrays: list[Array]) -> dict[Chunking, list[Array]]:
    """Arrays whose chunks hold the same replications share the work of finding them."""
    groups: dict[Chunking, list[Array]] = {}
    for array in arrays:
        groups.setdefault(ledger.layout.chunking(array), []).append(array)
    return groups
