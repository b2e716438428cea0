"""The lower and upper reproducibility of a mean over all orderings, without sampling where that can be done.

With L and U the least and the greatest future mean, less the estimate,

    upper = P(L ≤ ε) − P(U < −ε),    lower = P(U ≤ ε) − P(L < −ε) + P(L < −ε, U > ε).

The single laws come with strict error bounds. The joint term matters only where U − L can pass 2ε, and is
refined until it settles. Each ε keeps the first answer that is good enough, whatever others are asked for.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcengine._random.streams import seeded_states
from mcengine._utils.proportions import share_se
from mcengine._utils.validation import Floats
from mcengine.npi.characteristic import Orderings
from mcengine.npi.curves import sampled_shares, slack
from mcengine.npi.enumeration import enumerated_shares, is_enumerable
from mcengine.npi.inversion import Spectrum, Sum, lattice_step
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Intervals
from mcengine.npi.threshold_counts import Thresholds

TOLERANCE = 1e-4
MEAN = Statistic("mean")

_SPECTRA = ((2**18, 0.2), (2**20, 0.03), (2**22, 0.03))  # harmonics, and the tolerance spent on skipping some
_MOST_JOINT_TERMS = 3_000_000
_SIGMAS = 4.0
_DIGITS = 8


class Exact(NamedTuple):
    lower: Floats
    upper: Floats
    error: Floats
    """Of both. Where sampling was needed, it is four standard errors."""
    method: NDArray[np.object_]


def exact_shares(groups: Sequence[Intervals], epsilon: Floats, tolerance: float = TOLERANCE) -> Exact:
    """For a flat array of ε. The groups' means add up to the estimate."""
    if len(groups) == 1 and is_enumerable(groups[0].n, groups[0].m, MEAN):
        lower, upper = enumerated_shares(groups[0], MEAN, Thresholds.of(epsilon))
        return Exact(lower, upper, np.zeros(epsilon.size), np.full(epsilon.size, "enumeration", object))
    found, method = np.full((3, epsilon.size), np.inf), np.full(epsilon.size, "sampling", object)
    laws = _Laws(groups, tolerance)
    for count, share in _SPECTRA:
        if (is_open := found[2] > tolerance).any() and laws.can_scan(count):
            found[:, is_open], name = laws.invert(epsilon[is_open], count, share * tolerance)
            method[is_open & (found[2] <= tolerance)] = name
    if (is_open := found[2] > tolerance).any():
        found[:, is_open] = _sampled(groups, epsilon[is_open], tolerance)
    lower, upper = found[:2].round(_DIGITS).clip(0, 1) + 0.0
    return Exact(np.minimum(lower, upper), upper, found[2], method)


class _Laws:
    def __init__(self, groups: Sequence[Intervals], tolerance: float) -> None:
        self._tolerance, self._slack = tolerance, float(slack(groups, MEAN)[0])
        orderings = [Orderings(group.n + 1, group.m) for group in groups]
        edges = [group.edges[0] / group.m for group in groups]
        step = lattice_step(edges, self._slack / max(group.m for group in groups))
        self._least = Sum(orderings, [each[:-1] for each in edges], step)
        self._most = Sum(orderings, [each[1:] for each in edges], step)
        self._width = Sum(orderings, [np.diff(each) for each in edges], step)
        self._intervals = sum(group.count for group in orderings)
        self._term_seconds = sum(group.seconds_each() for group in orderings)
        # No step may cost more than a small part of what sampling would.
        self._budget = (_SIGMAS / 2 / tolerance) ** 2 * 2e-10 * (100 + sum(g.n + g.m for g in groups)) / 16

    def can_scan(self, count: int) -> bool:
        return count == _SPECTRA[0][0] or count * self._intervals * 3e-10 < self._budget

    def invert(self, epsilon: Floats, count: int, allowance: float) -> tuple[Floats, str]:
        reach = epsilon + self._slack
        least, most = (law.spectrum(count, allowance, self._budget) for law in (self._least, self._most))
        (low_in, low_out), least_errors = (part.reshape(2, -1) for part in least.below(np.concatenate([reach, -reach])))
        (high_in, high_out), most_errors = (part.reshape(2, -1) for part in most.below(np.concatenate([reach, -reach])))
        lower, lower_error = high_in - low_out, most_errors[0] + least_errors[1]
        is_wider = 2 * reach < self._width.low
        lower[is_wider] = lower_error[is_wider] = 0
        if (overlaps := ~is_wider & (2 * reach < self._width.high)).any():
            widths = self._width.spectrum(count // 16, allowance, self._budget)
            joint, joint_error = self._joint(
                reach[overlaps], least, most, widths, self._tolerance - lower_error[overlaps]
            )
            lower[overlaps] += joint
            lower_error[overlaps] += joint_error
        error = np.maximum(lower_error, least_errors[0] + most_errors[1]) + 10.0**-_DIGITS
        return np.array([lower, low_in - high_out, error]), "fourier" if least.cutoff or most.cutoff else "lattice"

    def _joint(self, reach: Floats, least: Spectrum, most: Spectrum, widths: Spectrum, allowed: Floats) -> Floats:
        """P(L < −ε, U > ε) and its error. It is P(L < −ε, U − L > 2ε) − P(U ≤ ε, U − L > 2ε)."""
        narrow, narrow_error = widths.below(2 * reach)
        found = np.array([(1 - narrow + narrow_error) / 2] * 2)  # it lies between 0 and P(U − L > 2ε)
        allowed = np.minimum(allowed, self._tolerance / 5)
        density = (1 + 2 * np.abs(least.terms[least.ks < 64]).sum()) / self._least.period
        for band, harmonics in self._sizes(least, most):
            is_open = (found[1] > allowed) & (allowed > 0)
            if not is_open.any():
                break
            first, second = (
                self._wider_and_below(law, sign * reach[is_open], reach[is_open], band, harmonics)
                for law, sign in ((least, -1), (most, 1))
            )
            versions = first - second
            # A comb in the widths that is too fine to be seen yet moves the corner of the event.
            unseen = (widths.ks > harmonics // 2) & (harmonics < (self._width.points // 2 or np.inf))
            comb = (np.abs(widths.terms[unseen]) / (2 * np.pi * widths.ks[unseen]) ** 2).sum()
            error = 3 * np.abs(versions[1:] - versions[0]).max(axis=0) + 2 * density * self._width.period * comb
            # Short of a lattice's last harmonic, agreement between resolutions is evidence and no proof.
            is_whole = 0 < self._width.points <= harmonics and 0 < self._least.points <= band
            error += 0 if is_whole else self._tolerance / 20
            found[:, is_open] = np.where(error < found[1, is_open], [versions[0], error], found[:, is_open])
        return found

    def _sizes(self, least: Spectrum, most: Spectrum) -> Iterator[tuple[int, int]]:
        revivals = max(_revivals(law).size for law in (least, most))
        if 0 < self._least.points * self._width.points * self._term_seconds < 0.2:
            yield max(self._least.points, self._most.points), self._width.points
        for doublings in itertools.count():
            band, harmonics = 48 << doublings, 32 << doublings
            terms = (_last(band, self._least) + revivals) * (2 * _last(harmonics, self._width) + 1)
            if doublings > 12 or (
                doublings and (terms > _MOST_JOINT_TERMS or terms * self._term_seconds > self._budget)
            ):
                return
            yield band, harmonics

    def _wider_and_below(self, law: Spectrum, x: Floats, reach: Floats, band: int, harmonics: int) -> Floats:
        """P(sum ≤ x, U − L > 2·reach), at full resolution and at three lower ones."""
        last, last_width = _last(band, law.of), _last(harmonics, self._width)
        revivals = _revivals(law)
        ks, js = np.union1d(np.arange(last + 1), revivals), np.arange(-last_width, last_width + 1)
        table = law.of.transform(ks, self._width, last_width)
        below = law.of.step_terms(x, ks) * np.where(ks, 2, 1)
        wider = (js == 0) - self._width.step_terms(2 * reach, js)
        versions = []
        for resolution in (1, 0.85, 0.7, 0.55):
            along = np.maximum(
                _taper(ks, band * resolution, law.of), np.isin(ks, revivals) * law.weights(ks / resolution)
            )
            inner = np.einsum("ek,kj->ej", below * along, table)
            versions.append(np.einsum("ej,ej->e", inner, wider * _taper(js, harmonics * resolution, self._width)).real)
        return np.array(versions)


def _last(harmonic: int, of: Sum) -> int:
    return min(harmonic, of.points // 2 or harmonic)


def _revivals(law: Spectrum) -> NDArray[np.int64]:
    """The harmonics that matter to the single law, high ones included."""
    return law.ks[np.abs(law.terms) / law.ks > 1e-7]


def _taper(ks: NDArray[np.int64], width: float, of: Sum) -> Floats:
    """A smooth cut-off, or none if it would fall beyond a lattice's last harmonic."""
    return np.ones(ks.size) if 0 < of.points // 2 <= width else np.exp(-12 * np.minimum(np.abs(ks) / width, 2) ** 8)


def _sampled(groups: Sequence[Intervals], epsilon: Floats, tolerance: float) -> Floats:
    """With a fixed seed. A pilot says how many orderings each ε needs, in sixteenths of the most."""

    def shares(counts: NDArray[np.int64], seed: int) -> Floats:
        return sampled_shares(
            groups, [MEAN], Thresholds.of(epsilon), counts, list(seeded_states(seed, len(groups))[:, None])
        )[:, 0, 0]

    def spread(found: Floats, count: NDArray[np.int64] | int) -> Floats:
        nearer_half = np.maximum(np.abs(found - 0.5) - _SIGMAS**2 / count - _SIGMAS * share_se(found, count), 0)
        return (0.25 - nearer_half**2).max(axis=0)

    most = (_SIGMAS / 2 / tolerance) ** 2
    pilot = int(most / 100) + 100
    needed = np.ceil(np.ceil(64 * spread(shares(np.array([pilot]), 0)[:, 0], pilot)) * most / 16).astype(np.int64)
    counts, places = np.unique(needed, return_inverse=True)
    found = shares(counts, 1)[:, places, np.arange(epsilon.size)]
    return np.array([*found, _SIGMAS * np.sqrt(spread(found, needed) / needed)])
