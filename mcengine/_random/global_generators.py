"""NumPy's and Python's global generators, seeded from a replication's stream once a study is seen to use them."""

import builtins
import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcengine._random.state_view import live_words
from mcengine._random.streams import Streams

REPLICATION, SET_UP = "global generator", "global generator in set-up"
"""The purposes of the streams that seed them."""

_UNDRAWN = 624  # a Mersenne Twister's position after it is seeded


@dataclass(frozen=True, eq=False)
class GlobalGenerator:
    """Both are Mersenne Twisters, and stay so: a study that seeds one itself gets its usual numbers."""

    name: str
    seed_each: Callable[[Streams, str], Iterator[None]]
    """Each step seeds it from the next stream, with at least 128 bits. With 32, long runs would hold copies."""
    seed: Callable[[Any], None]
    draw: Callable[[], float]
    twin: Callable[[int], Any]
    """A generator of the same kind."""
    state: Callable[[], tuple[tuple[int, ...], int]]
    """Its words and its position among them."""

    def drawn_words(self) -> tuple[int, ...] | None:
        """Its words, unless it has only just been seeded."""
        words, position = self.state()
        return None if position == _UNDRAWN else words


def _seed_numpy(streams: Streams, purpose: str) -> Iterator[None]:
    """Writing its words takes a third of the time of seeding it with an array."""
    twister = np.random.get_bit_generator()  # type: ignore[attr-defined]
    if not isinstance(twister, np.random.MT19937):
        np.random.set_bit_generator(twister := np.random.MT19937())  # type: ignore[attr-defined]
    words = live_words(twister, _UNDRAWN // 2)
    for source in streams.generators(f"{purpose} of NumPy"):
        np.random.seed(0)  # noqa: NPY002  (this resets its position, and drops a normal value that it has in hand)
        words[:] = source.bit_generator.random_raw(words.size)
        yield


def _seed_python(streams: Streams, purpose: str) -> Iterator[None]:
    for high, low, _, _ in streams.states(f"{purpose} of Python").tolist():
        random.seed(high << 64 | low)
        yield


def _numpy_state() -> tuple[tuple[int, ...], int]:
    state: Any = np.random.get_state(legacy=False)["state"]  # noqa: NPY002
    return tuple(state.get("key", ())), state.get("pos", _UNDRAWN)


def _python_state() -> tuple[tuple[int, ...], int]:
    *words, position = random.getstate()[1]
    return tuple(words), position


GENERATORS = (
    GlobalGenerator("np.random", _seed_numpy, np.random.seed, np.random.random, np.random.RandomState, _numpy_state),
    GlobalGenerator("random", _seed_python, random.seed, random.random, random.Random, _python_state),
)


class Seeding:
    """Seeding takes microseconds, so a generator that the study has not used is only watched.

    A twin in the same state runs beside it. When their next draws differ, someone has used it.
    """

    def __init__(self) -> None:
        self.in_use: list[GlobalGenerator] = []
        self.seeded: list[GlobalGenerator] = []
        self._twins: dict[GlobalGenerator, Any] = {}

    def begin(self, seed_all: bool) -> None:
        """Choose those to seed in the coming replications, and watch the others."""
        if not (seed_all or self.in_use or self.seeded) and self._twins:
            return
        self.seeded = list(GENERATORS) if seed_all else list(self.in_use)
        for generator in GENERATORS:
            if generator in self.seeded:
                self._twins.pop(generator, None)
            elif generator not in self._twins:
                start = int(generator.draw() * 2**32)
                generator.seed(start)
                self._twins[generator] = generator.twin(start)

    def notice_use(self) -> bool:
        """Whether any that was only watched has been used. It is seeded from now on."""
        used = [generator for generator, twin in self._twins.items() if generator.draw() != twin.random()]
        self.in_use += used
        return bool(used)

    def seed(self, streams: Streams, purpose: str = REPLICATION) -> None:
        """From the first of the streams."""
        if self.seeded:
            next(self.each(streams, purpose))

    def each(self, streams: Streams, purpose: str = REPLICATION) -> Iterator[object]:
        """Each step seeds them from the next stream."""
        plain = Streams(streams.identity, streams.rows)
        return zip(*(generator.seed_each(plain, purpose) for generator in self.seeded), strict=True)


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """Leave the global generators as they were found."""
    ours, pythons = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(ours)  # noqa: NPY002
        random.setstate(pythons)


@contextlib.contextmanager
def fixed_for_import() -> Iterator[None]:
    """What a module draws as it loads is then the same in every process and run."""
    with preserved():
        for generator in GENERATORS:
            generator.seed(0)
        yield


@contextlib.contextmanager
def shielded_imports() -> Iterator[None]:
    """Keep imports away from a replication's global draws.

    Some packages draw or seed as they load, which happens only in the first replication of each process.
    """
    plain = builtins.__import__

    def shielded(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if level or name in sys.modules:
            return plain(name, globals, locals, fromlist, level)
        builtins.__import__ = plain  # for the imports that this one sets off
        try:
            with fixed_for_import():
                return plain(name, globals, locals, fromlist, level)
        finally:
            builtins.__import__ = shielded

    builtins.__import__ = shielded
    try:
        yield
    finally:
        builtins.__import__ = plain
