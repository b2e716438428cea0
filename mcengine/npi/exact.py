"""The lower and upper reproducibility of a mean over all orderings, without sampling where that can be done.

Equations and names are those of `docs/exact.md`. Each ε keeps the first answer that is good enough, whatever
others are asked for.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mcengine._random.streams import seeded_states
from mcengine._utils.proportions import share_se
from mcengine._utils.validation import Floats, Ints
from mcengine.npi.curves import Groups, sampled_shares, slack
from mcengine.npi.enumeration import enumerated_shares, is_enumerable
from mcengine.npi.inversion import Counts, Spectrum, Sum, lattice_step
from mcengine.npi.statistics import Statistic
from mcengine.npi.threshold_counts import Thresholds

TOLERANCE = 1e-4
MEAN = Statistic("mean")

_CUTOFFS = {2**18: 0.2, 2**20: 0.03, 2**22: 0.03}  # with the share of the tolerance spent on skipping harmonics
_MOST_JOINT_TERMS = 3_000_000
_SIGMAS = 4.0
_DIGITS = 8


class Exact(NamedTuple):
    lower: Floats
    upper: Floats
    error: Floats
    """Of both. Where sampling was needed, it is four standard errors."""
    method: Any
    """An array of names."""


def exact_shares(groups: Groups, epsilon: Floats, tolerance: float = TOLERANCE) -> Exact:
    """For a flat array of ε. The groups' means add up to the estimate."""
    if len(groups) == 1 and is_enumerable(groups[0].n, groups[0].m, MEAN):
        lower, upper = enumerated_shares(groups[0], MEAN, Thresholds.of(epsilon))
        return Exact(lower, upper, np.zeros(epsilon.size), np.full(epsilon.size, "enumeration", object))
    bounds, error = np.full((2, epsilon.size), np.inf), np.full(epsilon.size, np.inf)
    method = np.full(epsilon.size, "sampling", object)
    means = _FutureMeans(groups, tolerance)
    for cutoff, share in _CUTOFFS.items():
        if (is_open := error > tolerance).any() and means.can_afford(cutoff):
            bounds[:, is_open], error[is_open], name = means.invert(epsilon[is_open], cutoff, share * tolerance)
            method[is_open & (error <= tolerance)] = name
    if (is_open := error > tolerance).any():
        bounds[:, is_open], error[is_open] = _sampled(groups, epsilon[is_open], tolerance)
    lower, upper = bounds.round(_DIGITS).clip(0, 1) + 0.0  # adding turns −0 into 0
    return Exact(np.minimum(lower, upper), upper, error, method)


class _FutureMeans:
    """The least future mean L, the greatest U, and the width D = U − L."""

    def __init__(self, groups: Groups, tolerance: float) -> None:
        self._tolerance, self._slack = tolerance, float(slack(groups, MEAN)[0])
        self._counts = [Counts(group.n + 1, group.m) for group in groups]
        edges = [group.edges[0] / group.m for group in groups]
        step = lattice_step(edges, self._slack / max(group.m for group in groups))
        self._least = Sum(self._counts, [each[:-1] for each in edges], step)
        self._greatest = Sum(self._counts, [each[1:] for each in edges], step)
        self._width = Sum(self._counts, [np.diff(each) for each in edges], step)
        # In seconds: no step may cost more than a sixteenth of what sampling would.
        self._budget = (_SIGMAS / 2 / tolerance) ** 2 * 2e-10 * (100 + sum(g.n + g.m for g in groups)) / 16

    def can_afford(self, cutoff: int) -> bool:
        return cutoff == min(_CUTOFFS) or cutoff * sum(each.size for each in self._counts) * 3e-10 < self._budget

    def invert(self, epsilon: Floats, cutoff: int, allowance: float) -> tuple[Floats, Floats, str]:
        """The lower and upper RP, their error, and the method's name."""
        epsilon = epsilon + self._slack
        least = self._least.spectrum(cutoff, allowance, self._budget)
        greatest = self._greatest.spectrum(cutoff, allowance, self._budget)
        upper, upper_error = _difference(least, greatest, epsilon)  # eq. (1)
        lower, lower_error = _difference(greatest, least, epsilon)  # eq. (2), without the joint term
        is_always_wider = 2 * epsilon < self._width.low
        lower[is_always_wider] = lower_error[is_always_wider] = 0
        if (straddles := ~is_always_wider & (2 * epsilon < self._width.high)).any():
            width = self._width.spectrum(cutoff // 16, allowance, self._budget)
            allowed = np.minimum(self._tolerance - lower_error[straddles], self._tolerance / 5)
            joint, joint_error = self._joint(epsilon[straddles], least, greatest, width, allowed)
            lower[straddles] += joint
            lower_error[straddles] += joint_error
        error = np.maximum(lower_error, upper_error) + 10.0**-_DIGITS
        return np.array([lower, upper]), error, "fourier" if least.cutoff or greatest.cutoff else "lattice"

    def _joint(self, epsilon: Floats, least: Spectrum, greatest: Spectrum, width: Spectrum, allowed: Floats) -> Floats:
        """P(L < −ε, U > ε) and its error."""
        narrow, narrow_error = width.cdf(2 * epsilon)
        joint = (1 - narrow + narrow_error) / 2  # it lies between 0 and P(D > 2ε)
        error = joint.copy()
        density = (1 + 2 * np.abs(least.harmonics[least.ks < 64]).sum()) / self._least.period
        for band, width_band in self._bands(max(least.significant().size, greatest.significant().size)):
            if not (is_open := (error > allowed) & (allowed > 0)).any():
                break
            starts_below = self._below_and_wide(least, -epsilon[is_open], band, width_band)
            ends_below = self._below_and_wide(greatest, epsilon[is_open], band, width_band)
            versions = starts_below - ends_below  # eq. (11)
            disagreement = np.abs(versions[1:] - versions[0]).max(axis=0)
            is_unseen = (width.ks > width_band // 2) & (width_band < (self._width.points // 2 or np.inf))
            comb = (np.abs(width.harmonics[is_unseen]) / (2 * np.pi * width.ks[is_unseen]) ** 2).sum()
            spans_lattice = 0 < self._width.points <= width_band and 0 < self._least.points <= band
            margin = 0 if spans_lattice else self._tolerance / 20
            new_error = 3 * disagreement + 2 * density * self._width.period * comb + margin  # eq. (13)
            joint[is_open] = np.where(new_error < error[is_open], versions[0], joint[is_open])
            error[is_open] = np.fmin(new_error, error[is_open])
        return np.array([joint, error])

    def _bands(self, significant: int) -> Iterator[tuple[int, int]]:
        """The bands of a mean and of the width to try in eq. (12), while they are affordable."""
        seconds = sum(each.seconds for each in self._counts)
        if 0 < self._least.points * self._width.points * seconds < 0.2:
            yield max(self._least.points, self._greatest.points), self._width.points
        for doublings in range(13):
            band, width_band = 48 << doublings, 32 << doublings
            terms = (self._least.clamp(band) + significant) * (2 * self._width.clamp(width_band) + 1)
            if doublings and (terms > _MOST_JOINT_TERMS or terms * seconds > self._budget):
                return
            yield band, width_band

    def _below_and_wide(self, mean: Spectrum, x: Floats, band: int, width_band: int) -> Floats:
        """Eq. (12): P(mean ≤ x, D > 2|x|), at full resolution and at three lower ones."""
        significant, last = mean.significant(), self._width.clamp(width_band)
        ks = np.union1d(np.arange(mean.of.clamp(band) + 1), significant)
        js = np.arange(-last, last + 1)
        harmonics = mean.of.harmonics(ks, self._width, last)
        below = mean.of.indicator(x, ks) * np.where(ks, 2, 1)  # each k above 0 stands for −k too
        wide = (js == 0) - self._width.indicator(2 * np.abs(x), js)
        versions = []
        for resolution in (1, 0.85, 0.7, 0.55):
            kept = np.where(np.isin(ks, significant), mean.weights(ks / resolution), 0)
            weights = np.maximum(mean.of.taper(ks, band * resolution), kept)
            over_k = np.einsum("ek,kj->ej", below * weights, harmonics)
            versions.append(np.einsum("ej,ej->e", over_k, wide * self._width.taper(js, width_band * resolution)).real)
        return np.array(versions)


def _difference(first: Spectrum, second: Spectrum, epsilon: Floats) -> tuple[Floats, Floats]:
    """P(first ≤ ε) − P(second < −ε), and its error."""
    up_to, up_to_error = first.cdf(epsilon)
    under, under_error = second.cdf(-epsilon)
    return up_to - under, up_to_error + under_error


def _sampled(groups: Groups, epsilon: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """Both bounds and their error, with a fixed seed. A pilot says how many orderings each ε needs, by eq. (14)."""

    def shares(counts: Ints, seed: int) -> Floats:
        states = list(seeded_states(seed, len(groups))[:, None])
        return sampled_shares(groups, [MEAN], Thresholds.of(epsilon), counts, states)[:, 0, 0]

    def variance(found: Floats, count: Ints | int) -> Floats:
        from_half = np.maximum(np.abs(found - 0.5) - _SIGMAS**2 / count - _SIGMAS * share_se(found, count), 0)
        return (0.25 - from_half**2).max(axis=0)

    most = (_SIGMAS / 2 / tolerance) ** 2
    pilot = int(most / 100) + 100
    sixteenths = np.ceil(64 * variance(shares(np.array([pilot]), 0)[:, 0], pilot))
    needed = np.ceil(sixteenths * most / 16).astype(np.int64)
    counts, places = np.unique(needed, return_inverse=True)
    found = shares(counts, 1)[:, places, np.arange(epsilon.size)]
    return found, _SIGMAS * np.sqrt(variance(found, needed) / needed)
