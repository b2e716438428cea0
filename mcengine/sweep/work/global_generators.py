"""NumPy's and Python's global generators, seeded from a replication's stream once a study is seen to use them."""

import builtins
import contextlib
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcengine.streams import States, Streams

REPLICATION, SET_UP = "global generators", "global generators in set-up"
"""The purposes of the streams that seed them."""

_UNDRAWN = 624  # a Mersenne Twister's position after it is seeded


@dataclass(frozen=True, eq=False)
class GlobalGenerator:
    """Both are Mersenne Twisters, and stay so: a study that seeds one itself gets its usual numbers."""

    name: str
    seeds: Callable[[States], Iterable[Any]]
    """A 128-bit seed from each stream. With 32 bits, 100,000 replications would hold a pair of copies."""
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


def _numpy_state() -> tuple[tuple[int, ...], int]:
    state: Any = np.random.get_state(legacy=False)["state"]  # noqa: NPY002
    return tuple(state.get("key", ())), state.get("pos", _UNDRAWN)


def _python_state() -> tuple[tuple[int, ...], int]:
    *words, position = random.getstate()[1]
    return tuple(words), position


GENERATORS = (
    GlobalGenerator(
        "np.random",
        lambda states: states.astype("<u8").view("<u4")[:, :4],
        np.random.seed,
        np.random.random,
        np.random.RandomState,
        _numpy_state,
    ),
    GlobalGenerator(
        "random",
        lambda states: [high << 64 | low for high, low in states[:, 2:].tolist()],
        random.seed,
        random.random,
        random.Random,
        _python_state,
    ),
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

    def each(self, streams: Streams, purpose: str = REPLICATION) -> Iterator[None]:
        """Each step seeds them from the next stream."""
        states = streams.states(purpose)
        steps = [map(generator.seed, generator.seeds(states)) for generator in self.seeded]
        for _ in zip(*steps, strict=True):
            yield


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
            with preserved():
                for generator in GENERATORS:
                    generator.seed(0)
                return plain(name, globals, locals, fromlist, level)
        finally:
            builtins.__import__ = shielded

    builtins.__import__ = shielded
    try:
        yield
    finally:
        builtins.__import__ = plain
