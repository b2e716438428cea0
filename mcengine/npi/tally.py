"""Counts of the distances within each ε, in memory that does not depend on how many there are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mcengine.compiled import kernel
from mcengine.errors import InputError
from mcengine.validation import Floats, Ints, numeric

BLOCK = 256
"""How many distances a kernel gathers before it bins them."""

MAX_DRAWS = 10**12


@dataclass(frozen=True)
class Thresholds:
    """Values of ε in the form that `tally` searches."""

    ladder: Floats
    """Sorted, and padded with at least one infinity to a power of two."""
    rungs: Ints
    """Where each value, in the user's order and shape, stands on the ladder."""

    @classmethod
    def of(cls, epsilon: ArrayLike) -> Self:
        values = numeric("epsilon", epsilon)
        if values.size == 0:
            raise InputError("epsilon is empty. Give at least one distance.")
        if not (values >= 0).all():
            bad = values[~(values >= 0)].flat[0]
            raise InputError(f"epsilon = {bad} is not valid: it is a distance, so give 0 or more.")
        ladder = np.full(1 << values.size.bit_length(), np.inf)
        ladder[: values.size] = np.sort(values, axis=None)
        return cls(ladder, np.searchsorted(ladder, values))

    def shares(self, bins: Ints) -> Floats:
        """Turn bins, along the last axis, into the share of the distances within each ε."""
        within = bins.cumsum(axis=-1)
        return (within / within[..., -1:])[..., self.rungs]


@kernel
def tally(distances: Floats, slack: float, ladder: Floats, bins: Ints, scratch: Ints) -> None:
    """Add each distance to the bin of the first rung that it does not exceed."""
    count = distances.size
    scratch[:count] = 0
    # A binary search, one level at a time for all distances: no branch, and no wait on a load.
    step = ladder.size >> 1
    while step:
        for i in range(count):
            scratch[i] += step * (ladder[np.uint64(scratch[i] + step - 1)] + slack < distances[i])
        step >>= 1
    for i in range(count):
        bins[np.uint64(scratch[i])] += 1


@kernel
def tally_prefixes(
    distances: Floats, done: int, stops: Ints, slack: float, ladder: Floats, bins: Ints, scratch: Ints
) -> None:
    """Bin the distances that follow `done` others, in one row of `bins` for each stretch between stops."""
    begin = 0
    for stop in range(stops.size):
        end = min(stops[stop] - done, distances.size)
        if end > begin:
            tally(distances[begin:end], slack, ladder, bins[stop], scratch)
            begin = end
