"""The distribution of a sum Σ Sᵢ·vᵢ over the counts S of a random ordering, from its characteristic function.

Equations and names are those of `docs/exact.md`.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mcengine._random.simd import LANES
from mcengine._utils.validation import Floats, Ints
from mcengine.npi.kernels.fourier import Complexes, by_resultant, integrals, series

_OUTSIDE = 1e-8  # the chance of lying beyond one end of a sum's range
_RESULTANT_STEPS = 1024
_RUN = 64  # harmonics are skipped this many at a time
_MOST_LATTICE_POINTS = 2**23


class Counts:
    """The counts of m futures in `size` intervals, over all orderings."""

    def __init__(self, size: int, m: int) -> None:
        self.size, self.m = size, m
        self._rho = rho = m / (size + m)
        self._decay = size * math.log((1 + rho) / (1 - rho)) / 2  # eq. (4)
        self._nodes = nodes = int(7 * math.sqrt(size * rho) / (1 - rho) + 8 / -math.log(rho)) + 2
        twice_round = np.arange(2 * nodes + LANES)  # so that no window of nodes has to wrap
        angles = 2 * np.pi * twice_round / nodes
        unwinding = np.exp(-2j * np.pi * (m * twice_round % nodes) / nodes)
        self._circle = np.array([rho / (1 - rho) * np.exp(1j * angles), unwinding])
        self._at_zero = 1.0  # with which `characteristic` gives I itself
        self._at_zero = self.characteristic(np.zeros(size), np.zeros(1, np.int64), np.zeros(size), 0).item().real
        # A rough cost of one harmonic. It is not measured, so that no result depends on the machine.
        self.seconds = 2e-10 * size * (20 + min(nodes, 64 + nodes * 8 / math.sqrt(self._decay + 1) / math.pi))

    def characteristic(self, phases: Floats, ks: Ints, second: Floats, last: int) -> Complexes:
        """Eq. (3) at k·phases + j·second, for ascending k and for j from −last to last."""
        return integrals(phases, ks, second, last, 1 / (1 - self._rho), self._decay, self._circle) / self._at_zero

    def modulus_bounds(self, phases: Floats, count: int) -> Floats:
        """Eq. (5) at k·phases, for k from 1 to `count`."""
        x = self._decay * np.sqrt(np.arange(1, _RESULTANT_STEPS + 2) / _RESULTANT_STEPS)  # decay·R, rounded up
        scaled_bessel = np.where(x < 50, np.i0(np.minimum(x, 50)) * np.exp(-x), 0.41 / np.sqrt(x))  # e⁻ˣ·I₀(x)
        bounds = scaled_bessel * np.exp(np.minimum(x - self._decay, 0)) * self._nodes / self._at_zero
        return by_resultant(phases, count, np.minimum(bounds, 1))

    def reach(self, values: Floats, chance: float) -> float:
        """Eq. (6): what Σ Sᵢ·vᵢ passes with no more than that chance. The values add up to 0."""
        if not values.max() > 0:
            return 0.0
        rates = -math.log(self._rho) / values.max() * (1 / (1 + np.geomspace(1e-2, 1e4, 48)))
        cumulants = -np.log1p(-self._rho / (1 - self._rho) * np.expm1(rates[:, None] * values)).sum(axis=1)
        reaches = (cumulants - math.log(chance * self._at_zero / self._nodes)) / rates
        return min(reaches.min(), self.m * values.max())


def lattice_step(values: Sequence[Floats], tolerance: float) -> float | None:
    """The largest step of which all differences within each array are multiples, if it is not tiny."""
    gaps = np.concatenate([each - each[0] for each in values])
    widest, parts = float(np.abs(gaps).max()), 1
    while widest and parts <= 10**6:
        misses = np.abs(gaps - np.rint(gaps / widest * parts) * widest / parts)
        if misses.max() <= tolerance:
            return widest / parts
        ratio = float(gaps[np.argmax(misses > tolerance)] / widest * parts)
        parts *= max(Fraction(ratio).limit_denominator(10**6 // parts + 1).denominator, 2)
    return None


class Sum:
    """Σ Sᵢ·vᵢ over all groups, wound on a circle that is just longer than its range."""

    def __init__(self, groups: Sequence[Counts], values: Sequence[Floats], step: float | None) -> None:
        self.groups = groups
        centred = [each - each.mean() for each in values]
        mean = sum(group.m * each.mean() for group, each in zip(groups, values, strict=True))
        chance = _OUTSIDE / len(groups)
        below = sum(group.reach(-each, chance) for group, each in zip(groups, centred, strict=True))
        above = sum(group.reach(each, chance) for group, each in zip(groups, centred, strict=True))
        self.low, self.high = mean - below, mean + above
        if step is not None and (below + above) / step < _MOST_LATTICE_POINTS:
            base = sum(group.m * each[0] for group, each in zip(groups, values, strict=True))
            self.points = int((below + above) / step + 3) | 1  # odd, so that harmonics come in pairs
            self.period = self.points * step
            self._start = base + (math.floor((self.low - base) / step) - 0.5) * step
        else:
            self.points = 0  # taken as continuous
            self.period = 1.05 * (below + above) or 1.0
            self._start = self.low - self.period / 42  # the spare twentieth is split between the ends
        self._phases = [2 * np.pi / self.period * each for each in centred]
        self._mean_turn = (mean - self._start) / self.period

    def harmonics(self, ks: Ints, other: "Sum", last: int) -> Complexes:
        """Eq. (7) by k and j: jointly with the harmonics of another sum from −last to last."""
        js = np.arange(-last, last + 1)
        found = np.exp(2j * np.pi * np.add.outer(ks * self._mean_turn, js * other._mean_turn))
        for group, first, second in zip(self.groups, self._phases, other._phases, strict=True):
            found *= group.characteristic(first, ks, second, last)
        return found

    def turn(self, x: Floats) -> Floats:
        """How far round the circle `x` lies: for a lattice, halfway to the next point above."""
        share = (np.clip(x, self._start, self._start + self.period) - self._start) / self.period
        return np.floor(share * self.points + 0.5) / self.points if self.points else share

    def indicator(self, x: Floats, ks: Ints) -> Complexes:
        """Eq. (8): the Fourier coefficients of 1{sum ≤ x}, by x and harmonic."""
        turn = self.turn(x)[:, None]
        divisors = np.where(ks == 0, 1, 2j * _divisors(ks, self.points))
        return np.where(ks == 0, turn, (1 - np.exp(-2j * np.pi * ks * turn)) / divisors)

    def clamp(self, harmonic: int) -> int:
        """A lattice has no harmonics beyond half its points."""
        return min(harmonic, self.points // 2 or harmonic)

    def taper(self, ks: Ints, band: float) -> Floats:
        """A smooth cut-off for eq. (12), or none if it would fall beyond a lattice's last harmonic."""
        if 0 < self.points // 2 <= band:
            return np.ones(ks.size)
        return np.exp(-12 * np.minimum(np.abs(ks) / band, 2) ** 8)

    def spectrum(self, cutoff: int, allowance: float, seconds: float) -> "Spectrum":
        """The harmonics up to `cutoff`, less those that together move no probability by `allowance`."""
        is_complete = 0 < self.points // 2 <= 4 * cutoff
        count = self.points // 2 if is_complete else cutoff
        ks = np.arange(1, count + 1)
        effects = (1 if is_complete else 2 / np.pi) / ks  # on eqs. (9) and (10) together, if |cₖ| were 1
        for group, phases in zip(self.groups, self._phases, strict=True):
            effects *= group.modulus_bounds(phases, count)
        ranked = np.sort(effects)
        sums = np.add.reduceat(ranked, np.arange(0, count, _RUN)).cumsum() if count else ranked
        negligible = _RUN * int(np.searchsorted(sums, allowance / 1000 if is_complete else allowance))
        affordable = int(seconds / (sum(group.seconds for group in self.groups) + 1e-6))
        skipped = max(min(negligible, count), count - affordable)
        kept = np.flatnonzero(effects > (ranked[skipped - 1] if skipped else 0))
        effects[kept] = 0
        harmonics = self.harmonics(ks[kept], self, 0)[:, 0]
        return Spectrum(self, ks[kept], harmonics, 0 if is_complete else cutoff, float(effects.sum()))


class Spectrum(NamedTuple):
    of: Sum
    ks: Ints
    harmonics: Complexes
    cutoff: int
    """The last harmonic that was looked at, or 0 if a lattice has no more."""
    left_out: float
    """A bound on what the harmonics that were looked at, but not computed, add to a probability."""

    def weights(self, ks: Ints | Floats) -> Floats:
        """Vaaler's weights in eq. (9)."""
        if not self.cutoff:
            return np.ones(ks.size)
        u = np.clip(ks / (self.cutoff + 1), 1e-12, 1 - 1e-12)
        return np.pi * u * (1 - u) / np.tan(np.pi * u) + u

    def significant(self) -> Ints:
        """The harmonics that matter to this distribution, however high."""
        return self.ks[np.abs(self.harmonics) / self.ks > 1e-7]

    def cdf(self, x: Floats) -> tuple[Floats, Floats]:
        """P(sum ≤ x) by eq. (9), and by eq. (10) a bound on its error that holds whatever atoms there are."""
        is_inside = (self.of.low <= x) & (x < self.of.high)
        found, error = (x >= self.of.high).astype(np.float64), np.full(x.size, 4 * _OUTSIDE)
        divisors = _divisors(self.ks, 0 if self.cutoff else self.of.points)  # the bound is for a continuous sum's
        terms = self.harmonics * self.weights(self.ks) / (1j * divisors)
        fejer_terms = self.harmonics * (1 - self.ks / (self.cutoff + 1)) / (self.cutoff + 1)
        turns = self.of.turn(x[is_inside])
        sums, fejer = series(self.ks, np.array([terms, fejer_terms]), np.append(turns, 0.0))  # the last is at t = 0
        found[is_inside] = turns + sums[-1] - sums[:-1]
        truncation = np.abs(1 / (self.cutoff + 1) + fejer[-1] + fejer[:-1]) if self.cutoff else 0
        error[is_inside] += self.left_out + truncation
        return found, error


def _divisors(ks: Ints, points: int) -> Any:
    """dₖ of eq. (8), for a lattice of that many points, or with 0 for a continuous sum."""
    return points * np.sin(np.pi * ks / points) if points else np.pi * ks
