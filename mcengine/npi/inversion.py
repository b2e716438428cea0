"""From characteristic functions to probabilities: the law of one sum over an ordering's counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from mcengine._utils.compilation import kernel
from mcengine._utils.validation import Floats, Ints
from mcengine.npi.characteristic import Complexes, Orderings

OUTSIDE = 1e-8
"""The chance of lying beyond one end of a sum's range."""

_RUN = 64
_MOST_LATTICE_POINTS = 2**23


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
    """Σ Sᵢ·vᵢ over all groups, on a circle that is just longer than its range."""

    def __init__(self, groups: Sequence[Orderings], values: Sequence[Floats], step: float | None) -> None:
        self.groups = groups
        self.values = [each - each.mean() for each in values]
        self._mean = sum(group.m * each.mean() for group, each in zip(groups, values, strict=True))
        # Independent groups each stay within their own reach.
        below, above = (
            sum(
                group.reach(sign * each, OUTSIDE / len(groups)).min()
                for group, each in zip(groups, self.values, strict=True)
            )
            for sign in (-1, 1)
        )
        self.low, self.high = self._mean - below, self._mean + above
        self.points = 0
        """How many lattice points the circle has, or 0 if the sum is taken as continuous."""
        if step is not None and (below + above) / step < _MOST_LATTICE_POINTS:
            base = sum(group.m * each[0] for group, each in zip(groups, values, strict=True))
            self.points = int((below + above) / step + 3) | 1
            self._start, self.period = (base + (math.floor((self.low - base) / step) - 0.5) * step, self.points * step)
        else:
            self.period = 1.05 * (below + above) or 1.0
            self._start = self.low - self.period / 42

    def phases(self) -> list[Floats]:
        return [2 * np.pi / self.period * each for each in self.values]

    def transform(self, ks: Ints, other: "Sum | None" = None, harmonics: int = 0) -> Complexes:
        """Its harmonics `ks`, measured from the circle's start, jointly with the lowest of another sum."""
        other = other or self
        found = np.exp(
            2j * np.pi * np.add.outer(ks * self._offset(), np.arange(-harmonics, harmonics + 1) * other._offset())
        )
        for group, first, second in zip(self.groups, self.phases(), other.phases(), strict=True):
            found *= group.transform(first, ks, second, harmonics)
        return found

    def turn(self, x: Floats) -> Floats:
        """How far round the circle `x` lies: for a lattice, halfway to the next point above."""
        share = (np.clip(x, self._start, self._start + self.period) - self._start) / self.period
        return np.floor(share * self.points + 0.5) / self.points if self.points else share

    def step_terms(self, x: Floats, ks: Ints) -> Complexes:
        """The Fourier coefficients of 1{sum ≤ x}, by x and harmonic."""
        turn = self.turn(x)[:, None]
        divisors = 2j * (self.points * np.sin(np.pi * ks / self.points) if self.points else np.pi * ks)
        return np.where(ks == 0, turn, (1 - np.exp(-2j * np.pi * ks * turn)) / np.where(ks == 0, 1, divisors))

    def spectrum(self, count: int, allowance: float, seconds: float) -> "Spectrum":
        """The harmonics up to `count`, less those that together move no probability by `allowance`."""
        is_whole = 0 < self.points // 2 <= 4 * count
        count = self.points // 2 if is_whole else count
        ks = np.arange(1, count + 1)
        effects = (1 if is_whole else 2 / np.pi) / ks  # with the taper, this covers the error bound's terms too
        for group, phases in zip(self.groups, self.phases(), strict=True):
            effects *= group.bounds(phases, count)
        ranked = np.sort(effects)
        sums = np.add.reduceat(ranked, np.arange(0, count, _RUN)).cumsum() if count else ranked
        affordable = int(seconds / (sum(group.seconds_each() for group in self.groups) + 1e-6))
        skipped = max(
            min(_RUN * int(np.searchsorted(sums, allowance / (1000 if is_whole else 1))), count), count - affordable
        )
        kept = np.flatnonzero(effects > (ranked[skipped - 1] if skipped else 0))
        effects[kept] = 0
        return Spectrum(self, ks[kept], self.transform(ks[kept])[:, 0], 0 if is_whole else count, float(effects.sum()))

    def _offset(self) -> float:
        return (self._mean - self._start) / self.period


@dataclass(frozen=True)
class Spectrum:
    of: Sum
    ks: Ints
    terms: Complexes
    cutoff: int
    """The last harmonic that was looked at, or 0 if a lattice has no more."""
    left_out: float
    """A bound on what the harmonics that were looked at, but not computed, add to a probability."""

    def weights(self, ks: Ints | Floats) -> Floats:
        """Vaaler's taper, with which a truncated series errs by no more than a Fejér kernel's mean."""
        if not self.cutoff:
            return np.ones(ks.size)
        u = np.clip(ks / (self.cutoff + 1), 1e-12, 1 - 1e-12)
        return np.pi * u * (1 - u) / np.tan(np.pi * u) + u

    def below(self, x: Floats) -> tuple[Floats, Floats]:
        """P(sum ≤ x), and a bound on its error that holds whatever atoms the law has."""
        is_inside = (self.of.low <= x) & (x < self.of.high)
        found, error = (x >= self.of.high).astype(np.float64), np.full(x.size, 4 * OUTSIDE)
        # With a cutoff, the kernel of a continuous sum is the one that the bound is for.
        divisors = self.of.points * np.sin(np.pi * self.ks / self.of.points) if not self.cutoff else np.pi * self.ks
        slopes = self.terms * self.weights(self.ks) / (1j * divisors)
        humps = self.terms * (1 - self.ks / (self.cutoff + 1)) / (self.cutoff + 1) * bool(self.cutoff)
        turns = self.of.turn(x[is_inside])
        series, kernels = _series(self.ks, np.array([slopes, humps]), np.append(turns, 0.0))
        found[is_inside] = turns + series[-1] - series[:-1]
        error[is_inside] += self.left_out + np.abs(bool(self.cutoff) / (self.cutoff + 1) + kernels[-1] + kernels[:-1])
        return found, error


@kernel
def _series(ks: Ints, terms: Complexes, turns: Floats) -> Floats:
    """The real part of Σ terms·e^{−2πi·k·turn}, for two rows of terms."""
    out = np.zeros((2, turns.size))
    strides = np.ones(256, np.complex128)
    for place, turn in enumerate(turns):
        strides[1] = np.exp(-2j * np.pi * turn)
        for gap in range(2, strides.size):
            strides[gap] = strides[gap - 1] * strides[1]
        point, last, first, second = 1 + 0j, 0, 0.0, 0.0
        for i, k in enumerate(ks):
            point = point * strides[k - last] if k - last < strides.size else np.exp(-2j * np.pi * (k * turn % 1))
            first, second, last = first + (terms[0, i] * point).real, second + (terms[1, i] * point).real, k
        out[0, place], out[1, place] = first, second
    return out
