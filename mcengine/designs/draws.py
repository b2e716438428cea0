"""Random numbers for many replications at once, each from its own stream."""

import threading

import numpy as np

from mcengine.compiled import kernel
from mcengine.designs.multinomial import multinomial
from mcengine.streams import States, live_state
from mcengine.validation import Floats, Ints

_UNIFORM, _NORMAL, _GAMMA = range(3)


class _ThreadGenerator(threading.local):
    def __init__(self) -> None:
        self.rng = np.random.Generator(np.random.SFC64(0))
        self.live = live_state(self.rng)


_generator = _ThreadGenerator()


class Draws:
    """Each method returns a row for each stream, and advances the streams in place."""

    def __init__(self, states: States) -> None:
        self.states = states

    def uniform(self, n: int) -> Floats:
        return self._draw(_UNIFORM, n)

    def normal(self, n: int) -> Floats:
        return self._draw(_NORMAL, n)

    def gamma(self, shape: float, n: int) -> Floats:
        return self._draw(_GAMMA, n, shape)

    def multinomial(self, sizes: Ints, chances: Floats) -> Floats:
        """For each size and row of chances, how many fall into each class. The cost does not grow with the size."""
        return multinomial(self.states, sizes, chances)

    def _draw(self, kind: int, n: int, shape: float = 0.0) -> Floats:
        values = np.empty((len(self.states), n))
        _fill(_generator.rng, _generator.live, self.states, kind, float(shape), values)
        return values


@kernel
def _fill(rng: np.random.Generator, live: States, states: States, kind: int, shape: float, out: Floats) -> None:
    for row in range(out.shape[0]):
        for word in range(4):
            live[word] = states[row, word]
        for i in range(out.shape[1]):
            if kind == _UNIFORM:
                out[row, i] = rng.random()
            elif kind == _NORMAL:
                out[row, i] = rng.standard_normal()
            else:
                out[row, i] = rng.standard_gamma(shape)
        for word in range(4):
            states[row, word] = live[word]
