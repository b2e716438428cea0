"""Random streams: one SFC64 state for each seed, cell, purpose and replication."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import NDArray

from mcengine._random.state_view import live_words
from mcengine.errors import InputError

States: TypeAlias = NDArray[np.uint64]
"""One row for each stream: the four words of an SFC64 generator."""

Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

_GOLDEN, _MIX_1, _MIX_2 = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
_LIVE_WORDS = 5  # NumPy keeps half of a 64-bit draw after the state, which a reset must clear too


@dataclass(frozen=True, slots=True)
class Streams:
    """The streams of some consecutive replications of one cell.

    A study that is vectorised in blocks has one stream for each block, and `rows` then counts blocks.
    """

    identity: bytes
    rows: range
    activity: Any = None
    """If given, its `row` and `count` show a watching process which rows are running."""

    def __len__(self) -> int:
        return len(self.rows)

    def states(self, purpose: str) -> States:
        """Jump to each row of a SplitMix64 sequence for every word, which takes constant time."""
        rows = np.arange(self.rows.start, self.rows.stop, dtype=np.uint64) * _GOLDEN
        words = np.empty((rows.size, 4), np.uint64)
        for word, key in enumerate(np.frombuffer(self._key(purpose), "<u8")):  # broadcasting is slow along short rows
            np.add(rows, key, out=words[:, word])
        for shift, factor in ((30, _MIX_1), (27, _MIX_2)):
            words ^= words >> shift
            words *= factor
        words ^= words >> 31
        return words

    def generators(self, purpose: str) -> Iterator[np.random.Generator]:
        """Yield a NumPy Generator for each row. It is one object, reset each time: do not keep it."""
        seeds = _RowSeeds(self._key(purpose))
        rng = np.random.Generator(np.random.SFC64(seeds))  # type: ignore[arg-type]
        live = live_words(rng.bit_generator, _LIVE_WORDS).data.cast("B")
        padded = np.zeros((len(self), _LIVE_WORDS), np.uint64)
        padded[:, :4] = self.states(purpose)
        activity = self.activity or SimpleNamespace()
        activity.count = 1
        for row, state in zip(self.rows, padded.view(f"V{live.nbytes}").ravel().tolist(), strict=True):
            seeds.row = activity.row = row
            live[:] = state
            yield rng

    def _key(self, purpose: str) -> bytes:
        return hashlib.blake2b(purpose.encode(), key=self.identity, digest_size=32).digest()


class _RowSeeds(ISpawnableSeedSequence):
    """Makes `rng.spawn()` give fresh streams in every replication of a reused generator."""

    def __init__(self, key: bytes) -> None:
        self.row = 0
        self._entropy = int.from_bytes(key, "little")
        self._current: np.random.SeedSequence | None = None

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        noise = hashlib.shake_128(b"%d %d" % (self._entropy, self.row)).digest(8 * n_words)
        return np.frombuffer(noise, dtype, n_words).copy()

    def spawn(self, n_children: int) -> Sequence[Any]:  # type: ignore[override]
        if self._current is None or self._current.spawn_key != (self.row,):
            self._current = np.random.SeedSequence(self._entropy, spawn_key=(self.row,))
        return self._current.spawn(n_children)


def seeded_states(rng: Seed, count: int = 1) -> States:
    """Start `count` streams from a user's `rng` argument."""
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(f"rng = {rng!r} is not valid: give a whole number from 0, or a Generator.") from None
    return generator.integers(0, 2**64, (count, 4), dtype=np.uint64)
