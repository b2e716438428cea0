"""Random numbers for many replications at once, each from its own stream."""

from collections.abc import Callable

import numpy as np

from mcengine._random.streams import States
from mcengine._utils.validation import Floats, Ints
from mcengine.designs import variates
from mcengine.designs.multinomial import multinomial


class Draws:
    """Each method returns a row for each stream, and advances the streams in place."""

    def __init__(self, states: States) -> None:
        self.states = states

    def __repr__(self) -> str:
        return f"<Draws from {len(self.states):,} streams>"

    def uniform(self, n: int) -> Floats:
        return self._filled(variates.fill_uniform, n)

    def normal(self, n: int, mean: float = 0, sd: float = 1) -> Floats:
        return self._filled(variates.fill_normal, n, mean, sd)

    def gamma(self, n: int, shape: float, scale: float = 1) -> Floats:
        return self._filled(variates.fill_gamma, n, shape, scale)

    def multinomial(self, sizes: Ints, chances: Floats) -> Floats:
        """For each size and row of chances, how many fall into each class. The cost does not grow with the size."""
        return multinomial(self.states, sizes, chances)

    def _filled(self, fill: Callable[..., None], n: int, *parameters: float) -> Floats:
        values = np.empty((len(self.states), n))
        fill(self.states, *map(float, parameters), values)
        return values
