"""Counts of the distances within each ε, in memory that does not depend on how many there are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mcengine._utils.compilation import kernel
from mcengine._utils.validation import Floats, Ints, numeric
from mcengine.errors import InputError

MAX_DRAWS = 10**12
_BLOCK = 256


@dataclass(frozen=True)
class Thresholds:
    """Values of ε in the form that a `ThresholdCounts` searches."""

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

    @property
    def values(self) -> Floats:
        return self.ladder[self.rungs]


class ThresholdCounts:
    """Takes a sequence of distances for each row, in pieces. `stops` are the lengths of the prefixes to report."""

    def __init__(self, epsilon: Thresholds, stops: Ints, slack: Floats) -> None:
        self._epsilon, self._stops, self._sorted_stops, self._slack = epsilon, stops, np.sort(stops), slack
        self._bins = np.zeros((len(slack), stops.size, epsilon.ladder.size), np.int64)
        self._done = 0

    def add(self, distances: Floats) -> None:
        _bin(distances, self._done, self._sorted_stops, self._slack, self._epsilon.ladder, self._bins)
        self._done += distances.shape[1]

    def shares(self) -> Floats:
        """The share within each ε, by row and stop."""
        rungs = self._epsilon.rungs
        found = _shares(self._bins, np.searchsorted(self._sorted_stops, self._stops), rungs.ravel())
        return found.reshape(found.shape[:2] + rungs.shape)


@kernel
def _bin(distances: Floats, done: int, stops: Ints, slack: Floats, ladder: Floats, bins: Ints) -> None:
    """Add each distance to the bin of the first rung that it does not exceed, in its stretch between stops."""
    places = np.empty(_BLOCK, np.int64)
    for row in range(len(distances)):
        begin, allowance = 0, slack[row]
        for stop in range(stops.size):
            while begin < min(stops[stop] - done, distances.shape[1]):
                block = distances[row, begin : min(stops[stop] - done, begin + _BLOCK)]
                places[: block.size] = 0
                # A binary search, one level at a time for all distances: no branch, and no wait on a load.
                step = ladder.size >> 1
                while step:
                    for i in range(block.size):
                        places[i] += step * (ladder[np.uint64(places[i] + step - 1)] + allowance < block[i])
                    step >>= 1
                for i in range(block.size):
                    bins[row, stop, np.uint64(places[i])] += 1
                begin += block.size


@kernel
def _shares(bins: Ints, stops: Ints, rungs: Ints) -> Floats:
    out = np.empty((len(bins), stops.size, rungs.size))
    within = np.empty(bins.shape[1:], np.int64)
    for row in range(len(bins)):
        for stop in range(bins.shape[1]):
            running = 0
            for rung in range(bins.shape[2]):
                running += bins[row, stop, rung]
                within[stop, rung] = running + (within[stop - 1, rung] if stop else 0)
        for s in range(stops.size):
            for e in range(rungs.size):
                out[row, s, e] = within[stops[s], rungs[e]] / within[stops[s], -1]
    return out
