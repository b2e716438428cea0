"""The maximum of a regression's likelihood, in which a hidden trait is logistic. It may lie at infinity."""

import functools
import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import scipy

from mcengine._utils.validation import Floats
from mcengine.designs.sample import Sample
from mcengine.errors import InputError


class Evaluation(NamedTuple):
    """Respondents run along the last axis."""

    values: Floats
    scores: Floats
    information: Floats
    """Observed, of the weighted mean of `values`."""
    without: Floats
    """The logarithm of each answer's chance without the trait."""
    carrier: Floats


class Likelihood(ABC):
    """The trait's coefficients come first. They are of orthonormal covariates, so that units do not matter."""

    ridge: Floats
    """The precision of a weak prior on each parameter, for each respondent."""

    def __init__(self, sample: Sample, x: Floats) -> None:
        n, (q, r) = len(x), np.linalg.qr(x)
        self.shares = np.full(n, 1 / n) if sample.weights is None else sample.weights / sample.weights.sum()
        self.basis, self.to_terms = np.ascontiguousarray(q.T) * n**0.5, np.linalg.inv(r) * n**0.5

    @abstractmethod
    def at(self, point: Floats) -> Evaluation: ...


class _Summit(NamedTuple):
    value: float
    is_finite: bool
    point: Floats
    at: Evaluation


def maximise(likelihood: Likelihood) -> tuple[Floats, Evaluation]:
    """The highest of the maximum nearest to zero and those on the way to the best limit at infinity."""
    best = _climb(likelihood, np.zeros(likelihood.ridge.size))
    (k, n), limit = likelihood.basis.shape, -math.inf
    if best.is_finite:
        without, carrier = (likelihood.shares * np.maximum(logs, -1e3) for logs in (best.at.without, best.at.carrier))
        to_beat = float(likelihood.shares @ best.at.values - without.sum())
        gain, direction = _best_half_space(likelihood.basis, carrier - without, best.point[:k], to_beat)
        limit = best.value + gain - to_beat
        if n * (best.value - limit) < 4:
            others = [_climb(likelihood, np.append(scale * direction, best.point[k:])) for scale in (5, 50)]
            best = max(best, *others, key=lambda summit: summit.value)
    if not best.is_finite or limit > best.value:
        raise InputError(
            "the likelihood has no finite maximum. For some respondents the answers point to a probability of 0 or 1, "
            "as when fewer say yes than the design forces. Use fewer terms, or the interval of the prevalence"
        )
    return best.point, best.at


def _climb(likelihood: Likelihood, start: Floats) -> _Summit:
    """Newton's method in a trust region."""

    @functools.lru_cache(maxsize=1)
    def at(*coordinates: float) -> Evaluation:
        found = likelihood.at(np.array(coordinates))
        return found._replace(information=found.information + np.diag(likelihood.ridge))

    def loss_and_slope(point: Floats) -> tuple[float, Floats]:
        found, pull = at(*point), likelihood.ridge * point
        return float(pull @ point / 2 - likelihood.shares @ found.values), pull - found.scores @ likelihood.shares

    settings = {"method": "trust-exact", "options": {"gtol": 1e-9, "maxiter": 100}}
    point = scipy.optimize.minimize(loss_and_slope, start, jac=True, hess=lambda x: at(*x).information, **settings).x
    loss, slope = loss_and_slope(point)
    found = at(*point)
    if not np.linalg.eigvalsh(found.information)[0] > 1e-9:
        return _Summit(-loss, False, point, found)
    # On the way to infinity the slope vanishes, but Newton's step does not.
    step = np.linalg.solve(found.information, slope)
    return _Summit(-loss, bool(np.abs(step).max() <= 1e-3), point - step, found)


def _best_half_space(basis: Floats, gains: Floats, fitted: Floats, to_beat: float) -> tuple[float, Floats]:
    """The greatest sum of gains on one side of a plane, as far as a seeded search finds it, and that plane's normal.

    At infinity, those on that side surely have the trait, and the others surely do not.
    """
    (k, n), rng = basis.shape, np.random.default_rng(0)
    sums, directions = _best_on_lines(basis, gains, fitted[None], basis.mean(axis=1)[None] + 1e-3 * rng.normal(size=k))
    # There are about n**k half-spaces, so chance lifts the best no further than this above the fitted one.
    if n * (to_beat - sums[0]) < k * math.log(n):
        directions = np.vstack([directions, rng.normal(size=(min(max(12_000 // n, 1), 60), k))])
        for _ in range(min(8 * k, 80)):
            sums, directions = _best_on_lines(basis, gains, directions, rng.normal(size=directions.shape))
    return float(sums.max()), directions[sums.argmax()]


def _best_on_lines(basis: Floats, gains: Floats, normals: Floats, moves: Floats) -> tuple[Floats, Floats]:
    """For each row, the best of the normals ±(normal + t·move). Each respondent changes side at one t."""
    here, rates = normals @ basis, moves @ basis
    crossings = -here / np.where(rates == 0, 1e-100, rates)
    order = crossings.argsort(axis=1)
    crossings, changes = (np.take_along_axis(part, order, axis=1) for part in (crossings, np.sign(rates) * gains))
    sums = ((rates < 0) @ gains)[:, None] + changes.cumsum(axis=1)
    following = np.column_stack([crossings[:, 1:], crossings[:, -1] + 1 + np.abs(crossings[:, -1])])
    is_gap = np.tile(following - crossings > 1e-9 * (1 + np.abs(crossings)), 2)  # equal covariates cross together
    both = np.where(is_gap, np.hstack([sums, gains.sum() - sums]), -np.inf)
    is_flipped, places = np.divmod(both.argmax(axis=1), gains.size)
    found = normals + (crossings + following)[np.arange(len(normals)), places, None] / 2 * moves
    return both.max(axis=1), found * (np.where(is_flipped, -1, 1) / (np.linalg.norm(found, axis=1) + 1e-300))[:, None]
