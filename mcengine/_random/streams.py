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

# Arrays of no dimension, which NumPy takes faster than scalars.
_GOLDEN, _MIX_1, _MIX_2, *_SHIFTS = (
    np.array(n, np.uint64) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 30, 27, 31)
)
_MANY_ROWS = 256
_LIVE_WORDS = 5  # NumPy keeps half of a 64-bit draw after the state, which a reset must clear too
_LIVE_STATE = np.dtype(f"V{8 * _LIVE_WORDS}")


@dataclass(frozen=True, slots=True)
class Streams:
    """The streams of some consecutive replications of one cell.

    A study that is vectorised in blocks has one stream for each block, and `rows` then counts blocks.
    """

    identity: bytes
    rows: range
    activity: Any = None
    """If given, its `row` and `count` show a watching process which rows are running."""
    generator: "RowGenerator | None" = None
    """If given, `generators` resets this one, and so can serve only one purpose at a time."""

    def __len__(self) -> int:
        return len(self.rows)

    def states(self, purpose: str) -> States:
        return _states(self._key(purpose), self.rows, 4)

    def generators(self, purpose: str) -> Iterator[np.random.Generator]:
        """Yield a NumPy Generator for each row. It is one object, reset each time: do not keep it."""
        key, generator = self._key(purpose), self.generator or RowGenerator()
        rng, seeds, live = generator.rng, generator.seeds, generator.live
        seeds.start(key)
        activity = self.activity or SimpleNamespace()
        activity.count = 1
        states = _states(key, self.rows, _LIVE_WORDS).view(_LIVE_STATE).ravel().tolist()
        for row, state in zip(self.rows, states, strict=True):
            seeds.row = activity.row = row
            live[:] = state
            yield rng

    def _key(self, purpose: str) -> bytes:
        return hashlib.blake2b(purpose.encode(), key=self.identity, digest_size=32).digest()


class RowGenerator:
    """Making one takes as long as ten cheap replications."""

    def __init__(self) -> None:
        self.seeds = _RowSeeds()
        self.rng = np.random.Generator(np.random.SFC64(self.seeds))  # type: ignore[arg-type]
        self.live = live_words(self.rng.bit_generator, _LIVE_WORDS).data.cast("B")


def _states(key: bytes, rows: range, width: int) -> States:
    """Jump to each row of a SplitMix64 sequence for every word, which takes constant time. Words past four are 0."""
    steps, starts = np.arange(rows.start, rows.stop, dtype=np.uint64) * _GOLDEN, np.frombuffer(key, "<u8")
    words = np.zeros((steps.size, width), np.uint64)
    if steps.size < _MANY_ROWS:
        np.add(steps[:, None], starts, out=words[:, :4])
    else:  # broadcasting is slow along short rows
        for word, start in enumerate(starts):
            np.add(steps, start, out=words[:, word])
    words ^= words >> _SHIFTS[0]
    words *= _MIX_1
    words ^= words >> _SHIFTS[1]
    words *= _MIX_2
    words ^= words >> _SHIFTS[2]
    return words


class _RowSeeds(ISpawnableSeedSequence):
    """Makes `rng.spawn()` give fresh streams in every replication of a reused generator."""

    def __init__(self) -> None:
        self.start(b"")

    def start(self, key: bytes) -> None:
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
