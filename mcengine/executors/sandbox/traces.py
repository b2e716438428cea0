"""Evidence of where a replication's random numbers came from."""

import abc
import contextlib
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from mcengine._random.streams import States, Streams
from mcengine.errors import Unsound
from mcengine.provenance.source import is_local_file


@dataclass(frozen=True, slots=True, kw_only=True)
class TracedStreams(Streams):
    """Notes whether anything is drawn from the streams."""

    inner: Streams
    uses: list[bool] = field(default_factory=list)

    def states(self, purpose: str) -> States:
        self.uses.append(True)
        return self.inner.states(purpose)

    def generators(self, purpose: str) -> Iterator[np.random.Generator]:
        for rng in self.inner.generators(purpose):
            before = str(rng.bit_generator.state)
            self.uses.append(True)  # in case the caller never comes back
            yield rng
            child: Any = rng.spawn(1)[0].bit_generator.seed_seq
            self.uses[-1] = str(rng.bit_generator.state) != before or child.spawn_key[-1] > 0


def own_generators(replicate: Callable[[], Any]) -> tuple[str, ...]:
    """Run a replication under a profile function, and say where it makes or seeds generators."""
    places: list[str] = []

    def look(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and _starts_a_generator(frame) and not _is_engines(frame):
            places.append(_users_line(frame))

    before = sys.getprofile()
    sys.setprofile(look)
    with contextlib.suppress(Exception):
        replicate()
    sys.setprofile(before)
    return tuple(dict.fromkeys(places))


def _starts_a_generator(frame: FrameType) -> bool:
    # NumPy's generators are compiled, but each new one asks in Python whether its seed is an ISeedSequence.
    if frame.f_code is abc.ABCMeta.__instancecheck__.__code__:
        return frame.f_locals["cls"] is ISeedSequence
    return frame.f_code is random.Random.seed.__code__


def _is_engines(frame: FrameType) -> bool:
    return frame.f_back is not None and frame.f_back.f_globals.get("__name__", "").startswith("mcengine.")


def _users_line(frame: FrameType | None) -> str:
    while frame is not None and not is_local_file(frame.f_code.co_filename):
        frame = frame.f_back
    return (
        "in a function that it calls"
        if frame is None
        else f"at {Path(frame.f_code.co_filename).name}, line {frame.f_lineno}"
    )


class KeptGenerators:
    """The generators that came with the study, in its globals, closures or objects. Each worker has a copy."""

    def __init__(self, generators: dict[str, Any]) -> None:
        self._generators = generators
        self._states = {name: pickle.dumps(generator) for name, generator in generators.items()}

    def check(self, rerun: Callable[[], Any]) -> None:
        """Refuse any that the last replications drew from, unless they seeded it first."""
        ends = {name: pickle.dumps(generator) for name, generator in self._generators.items()}
        moved = [name for name, state in ends.items() if state != self._states[name]]
        if not moved:
            return
        for name in moved:
            self._generators[name].random()
        rerun()
        for name in moved:
            if pickle.dumps(self._generators.pop(name)) != ends[name]:
                raise Unsound(
                    f"The study draws from a generator that is made outside it, in '{name}'. Each worker would get "
                    "a copy of it, and their replications would be copies of each other.\nDraw from the argument "
                    "rng instead, and pass that on to helpers. Leave random_state out, or set it to "
                    "rng.integers(2**31) inside the study."
                )
