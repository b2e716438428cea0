"""Counts of the distances within each ε, in memory that does not depend on how many there are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mcengine._utils.validation import Floats, Ints, numeric
from mcengine.errors import InputError
from mcengine.npi.kernels.statistics import bin_distances, cumulative_shares

MAX_DRAWS = 10**12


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
    """Takes a sequence of distances for each row, some at a time. `stops` are the lengths of the prefixes to report."""

    def __init__(self, epsilon: Thresholds, stops: Ints, slack: Floats) -> None:
        self._epsilon, self._stops, self._slack = epsilon, stops, slack
        self._sorted_stops = np.sort(stops)
        self._bins = np.zeros((len(slack), stops.size, epsilon.ladder.size), np.int64)
        self._done = 0

    def add(self, distances: Floats) -> None:
        bin_distances(distances, self._done, self._sorted_stops, self._slack, self._epsilon.ladder, self._bins)
        self._done += distances.shape[1]

    def shares(self) -> Floats:
        """The share within each ε, by row and stop."""
        rungs = self._epsilon.rungs
        found = cumulative_shares(self._bins, np.searchsorted(self._sorted_stops, self._stops), rungs.ravel())
        return found.reshape(found.shape[:2] + rungs.shape)
