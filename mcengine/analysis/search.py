"""The least size at which a noisy, monotone quantity reaches a target."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from mcengine._utils.proportions import Z_95

_FIRST_REPLICATIONS = 64
_STRIDE = 3.0
_MOST_GROWTH = 4.0
_SPARE = 1.3  # the noise is itself an estimate


class Answer(NamedTuple):
    size: float
    lower: float
    upper: float
    outcome: str
    replications: int


@dataclass
class Search:
    """`evaluate(size, replications)` gives the quantity and its Monte Carlo error.

    Two sizes bracket the target. They close in until the line between them is straight for all that the noise can
    tell. Then the replications grow to what the tolerance needs, at most fourfold, and they close in again.
    """

    evaluate: Callable[[int, int], tuple[float, float]]
    target: float
    rises: bool | None
    smallest: int
    largest: int
    most_replications: int
    tolerance: float

    def run(self, start: int) -> Answer:
        self._used: dict[int, int] = {}
        self._replications = min(_FIRST_REPLICATIONS, self.most_replications)
        if self.rises is None:
            self.rises = self._direction(start)
        centre, reach, last = math.log(start), math.log(_STRIDE) / 2, None
        while True:
            low, high = self._bracket(centre, reach)
            (below, below_se), (above, above_se) = self._excess(low), self._excess(high)
            if not below < 0 <= above:
                excess, se = (below, below_se) if below >= 0 else (above, above_se)
                if abs(excess) < 3 * se and self._refine(_MOST_GROWTH):
                    continue
                if below >= 0:
                    return self._answer(low, low, low, "met at the smallest size")
                return self._answer(math.nan, math.nan, math.nan, "out of reach")
            width = math.log(high / low)
            share = -below / (above - below) if math.isfinite(below) else 0.5
            centre = math.log(low) + share * width
            noise = math.hypot((1 - share) * below_se, share * above_se) * width / (above - below)
            if high - low == 1 or width <= 14 * noise or (low, high, self._replications) == last:
                ends = [math.exp(centre + side * Z_95 * noise) for side in (0, -1, 1)]
                size, lower, upper = (min(max(math.ceil(end - 1e-9), self.smallest), self.largest) for end in ends)
                is_precise = Z_95 * noise <= self.tolerance or lower == upper
                growth = min(_SPARE * (Z_95 * noise / self.tolerance) ** 2, _MOST_GROWTH)
                if is_precise or not self._refine(growth):
                    outcome = "found" if is_precise else "found, but needs more replications"
                    return self._answer(size, lower, upper, outcome)
                noise /= math.sqrt(growth)
            last = (low, high, self._replications)
            reach = min(max(5 * noise, width / 8), math.log(_STRIDE))

    def _bracket(self, centre: float, reach: float) -> tuple[int, int]:
        """Two sizes round `centre`, moved outwards until the target lies between them or a limit is met."""
        low = min(max(math.floor(math.exp(centre - reach) + 1e-9), self.smallest), self.largest - 1)
        high = max(min(math.ceil(math.exp(centre + reach) - 1e-9), self.largest), low + 1)
        step = min(math.exp(2 * reach), _STRIDE)
        while self._excess(low)[0] >= 0 and low > self.smallest:
            low, high = max(min(int(low / step), low - 1), self.smallest), low
            step = min(step**2, _STRIDE)
        while self._excess(low)[0] < 0 and self._excess(high)[0] < 0 and high < self.largest:
            low, high = high, min(max(int(high * step), high + 1), self.largest)
            step = min(step**2, _STRIDE)
        return low, high

    def _direction(self, start: int) -> bool:
        """Widen a pair of sizes until their values clearly differ."""
        low = high = start
        while True:
            low, high = max(int(low / _STRIDE), self.smallest), min(int(high * _STRIDE), self.largest)
            (first, first_se), (second, second_se) = self._value(low), self._value(high)
            if abs(second - first) > 4 * math.hypot(first_se, second_se):
                return second > first
            if (low, high) == (self.smallest, self.largest):
                return not second > self.target  # a flat quantity never arrives

    def _value(self, size: int) -> tuple[float, float]:
        self._used[size] = self._replications
        return self.evaluate(size, self._replications)

    def _excess(self, size: int) -> tuple[float, float]:
        """How far past the target a size is. One without any result falls short."""
        value, se = self._value(size)
        excess = (value - self.target) * (1 if self.rises else -1)
        return (-math.inf if math.isnan(value) else excess), (0.0 if math.isnan(se) else se)

    def _refine(self, growth: float) -> bool:
        before = self._replications
        self._replications = min(math.ceil(growth * before), self.most_replications)
        return self._replications > before

    def _answer(self, size: float, lower: float, upper: float, outcome: str) -> Answer:
        return Answer(size, lower, upper, outcome, sum(self._used.values()))
