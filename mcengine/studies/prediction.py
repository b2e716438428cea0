"""NPI for a design's estimate: by its scores in general, and exactly for a single yes/no answer."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcengine._random.streams import States
from mcengine._utils.validation import Floats, Ints
from mcengine.errors import InputError
from mcengine.npi import bernoulli, curves
from mcengine.npi.enumeration import enumerated_shares, is_enumerable
from mcengine.npi.exact import TOLERANCE, exact_shares
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import PAPER, Bounds, Intervals
from mcengine.npi.threshold_counts import Thresholds


@dataclass(frozen=True)
class Predictor(ABC):
    """Results end in the dimensions statistic, number of draws (where there is one) and ε."""

    design: Any
    m: int
    statistics: list[Statistic]
    epsilon: Thresholds
    bounds: list[Bounds]
    """For each of the design's samples."""

    @staticmethod
    def of(
        design: Any, population: Any, m: int, statistics: list[Statistic], epsilon: Thresholds, support: Bounds
    ) -> "Predictor":
        """The statistics that the design does not have are dropped.

        Where `support` leaves an end open, futures stop at the scores that the design and the population can give.
        """
        bounds = [_within(support, *limits) for limits in design.score_limits(population)]
        if not design.takes_support:
            if support != PAPER:
                raise InputError("support is for quantities. Leave it out: a trait's design limits the answers.")
            bounds = [each._replace(step=1.0) for each in bounds]  # the trait moves a score by up to one
        statistics = [each for each in statistics if design.has_score_quantiles or each.name == "mean"]
        return (_ByCounts if design.is_binary else _ByScores)(design, m, statistics, epsilon, bounds)

    @abstractmethod
    def bootstrap(self, surveys: Any, n_b: Ints, states: Sequence[States]) -> tuple[Floats, Floats]:
        """Each survey's estimates and RP. There are `states` for each of the design's samples."""

    @abstractmethod
    def sampled(self, samples: list[Floats], n_o: Ints, states: Sequence[States]) -> Floats:
        """Lower and upper RP for each stream. The score samples have one row, or a row for each stream."""

    @abstractmethod
    def exact(self, samples: list[Floats], tolerance: float = TOLERANCE) -> Floats:
        """Lower and upper RP over all orderings, and their error, for each row. NaN where that is out of reach."""


def _within(support: Bounds, floor: float, ceiling: float) -> Bounds:
    """Answers with two limits have a known support. One limit only stops the paper's rule."""
    return Bounds(floor, ceiling) if math.isfinite(ceiling - floor) else support._replace(floor=floor, ceiling=ceiling)


class _ByScores(Predictor):
    def bootstrap(self, surveys: Any, n_b: Ints, states: Sequence[States]) -> tuple[Floats, Floats]:
        groups = self._groups(self.design.score_samples(surveys))
        estimates = np.transpose([curves.estimates(groups, statistic) for statistic in self.statistics])
        return estimates, curves.bootstrap_shares(groups, self.statistics, self.epsilon, n_b, states)

    def sampled(self, samples: list[Floats], n_o: Ints, states: Sequence[States]) -> Floats:
        return curves.sampled_shares(self._groups(samples), self.statistics, self.epsilon, n_o, states)

    def exact(self, samples: list[Floats], tolerance: float = TOLERANCE) -> Floats:
        every = self._groups(samples)
        found = np.full((3, len(samples[0]), len(self.statistics), self.epsilon.rungs.size), np.nan)
        for row, (place, statistic) in itertools.product(range(len(samples[0])), enumerate(self.statistics)):
            groups = [group.row(row) for group in every]
            if statistic.name == "mean":
                found[:, row, place] = exact_shares(groups, self.epsilon.values, tolerance)[:3]
            elif is_enumerable(groups[0].n, self.m, statistic):
                found[:2, row, place], found[2, row, place] = enumerated_shares(groups[0], statistic, self.epsilon), 0
        return found

    def _groups(self, samples: list[Floats]) -> list[Intervals]:
        parts = zip(samples, self.design.sample_sizes(self.m), self.bounds, strict=True)
        return [Intervals.of(sample, m, bounds) for sample, m, bounds in parts]


class _ByCounts(Predictor):
    """Nothing is sampled, so every number of draws gives the same."""

    def bootstrap(self, surveys: Any, n_b: Ints, states: Sequence[States]) -> tuple[Floats, Floats]:
        counts, places = np.unique(surveys[:, 0, 1].astype(int), return_inverse=True)
        n = int(surveys[0].sum())
        found = np.array([bernoulli.bootstrap_within(yes, n, self.m, *self._window(yes, n)) for yes in counts.tolist()])
        return self.design.moment(surveys).estimate[:, None], found[places, None, None].repeat(n_b.size, axis=2)

    def sampled(self, samples: list[Floats], n_o: Ints, states: Sequence[States]) -> Floats:
        shape = (2, len(states[0]), 1, n_o.size, self.epsilon.rungs.size)
        return np.broadcast_to(self.exact(samples)[:2, :, :, None], shape)

    def exact(self, samples: list[Floats], tolerance: float = TOLERANCE) -> Floats:
        (scores,), n = samples, samples[0].shape[1]
        counts, places = np.unique((scores == self.design.score_table(2)[0, 1]).sum(axis=1), return_inverse=True)
        found = np.array([bernoulli.within(yes, n, self.m, *self._window(yes, n)) for yes in counts.tolist()])
        lower, upper = found[places].swapaxes(0, 1)
        return np.array([lower, upper, np.zeros_like(lower)])[:, :, None]

    def _window(self, yes: int, n: int) -> tuple[Ints, Ints]:
        without, carrier = self.design.chances_of_yes()
        return bernoulli.window(yes, n, self.m, self.epsilon.values * abs(carrier - without))
