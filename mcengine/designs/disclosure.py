"""What the answer to a quantitative design gives away about X.

The answers are cut into classes. Those are halved until X's mean and the share of true answers no longer differ
between the halves, and the integrals over the device are refined until they settle.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcengine._utils.validation import Floats
from mcengine.designs.branches import Branch, Mixture
from mcengine.designs.distributions import Distribution
from mcengine.designs.populations import worst_tenth
from mcengine.errors import InputError

_ACCURACY = np.array([1e-4, 1e-3])
_MOST_TERMS = 5e6
_LEAST_GAIN, _LEAST_WEIGHT = 5e-7, 2e-6
_WIDEST_LOGNORMAL = 1000  # of variance over squared mean: beyond it, the variance lies in tails that are not reached
_CHANCE, _DEVIATION, _TRUE = range(3)


class Disclosure(NamedTuple):
    protection: float
    exposure: float


class OutOfReach(InputError):
    """A figure that cannot be computed to its stated accuracy."""

    def __str__(self) -> str:
        return "Protection and exposure cannot be computed to their accuracy for distributions this skewed or narrow."


def true_branches(branches: Sequence[Branch]) -> list[list[bool]]:
    """For each known shift and scale under which the true value may be given, the branches that give it so."""
    lines = [(b.factor, b.offset) if b.is_telling and not b.is_random else None for b in branches]
    return [[line == own for line in lines] for own in dict.fromkeys(lines) if own] or [[False] * len(branches)]


class _Classes(NamedTuple):
    middles: Floats
    sums: Floats
    """By the fine and the coarse integrals: each class's chance, and X's deviation and the true answers in it."""
    lost: Floats
    """By each integral, the share of X's variance that lies within the classes."""


@functools.lru_cache(maxsize=64)
def disclosure(branches: tuple[Branch, ...], x: Distribution) -> Disclosure:
    # A fixed answer is told from all others by its value, and then says nothing.
    varying = [branch for branch in branches if branch.is_telling or branch.is_random]
    if any(var < 1e-18 * mean**2 for mean, var in [(x.mean, x.var), *(branch.moments(x) for branch in varying)]):
        raise OutOfReach
    if x.family == "lognormal" and x.var > _WIDEST_LOGNORMAL * x.mean**2:
        raise OutOfReach
    return max((_refined(varying, is_true, x) for is_true in true_branches(varying)), key=lambda found: found.exposure)


def _refined(branches: list[Branch], is_true: list[bool], x: Distribution) -> Disclosure:
    for refinement in (1, 2, 4, 8, 16):
        classes = _classes(branches, is_true, [_mixture(branch, x, refinement) for branch in branches], x)
        fine, coarse = map(_figures, classes.sums, classes.lost)
        if (np.abs(fine - coarse) < _ACCURACY).all():
            return Disclosure(*fine.clip(0, 1).tolist())
    raise OutOfReach


def _mixture(branch: Branch, x: Distribution, refinement: int) -> Mixture:
    effects = branch.effects(x)
    if len(effects) < 3:
        return branch.mixture(x, max(effects, key=effects.__getitem__), refinement)
    # The product's own narrow classes stand in for a grid over both its terms. The coarse integral joins them in pairs.
    product = Branch(1, branch.factor)
    classes = _classes([product], [False], [_mixture(product, x, refinement)], x, 1 / (200 * refinement))
    order = np.argsort(classes.middles)
    middles, (fine, coarse) = classes.middles[order], classes.sums[:, :_TRUE, order]
    pairs = np.add.reduceat([*coarse, coarse[_CHANCE] * middles], np.arange(0, order.size, 2), axis=1)
    chances, deviations, totals = np.concatenate([[*fine, fine[_CHANCE] * middles], pairs], axis=1)
    is_fine, kept = np.arange(chances.size) < order.size, chances > 1e-30
    weights, chances = np.where([is_fine, ~is_fine], chances, 0)[:, kept], chances[kept]
    means = x.mean + math.sqrt(x.var) * deviations[kept] / chances
    return Mixture(branch.offset, np.ones(chances.size), totals[kept] / chances, weights, means)  # type: ignore[arg-type]


def _figures(sums: Floats, lost: float) -> Floats:
    """Protection and exposure. Each class has a column of `sums`, and `lost` is the variance within the classes."""
    chances = sums[_CHANCE]
    doubts = np.append(1 - sums[_TRUE] / np.maximum(chances, 1e-300), 1)
    return np.array([1 - _explained(sums)[0].sum() - lost, 1 - worst_tenth(doubts, np.append(chances, 1))])


def _explained(sums: Floats) -> Floats:
    """Each class's part of the mean square of E(X − mean | class), and of that of P(true | class)."""
    return np.where(sums[_CHANCE] > 1e-30, sums[_DEVIATION:] ** 2 / np.maximum(sums[_CHANCE], 1e-30), 0)


def _first_cuts(branches: list[Branch], x: Distribution) -> Floats:
    """Zero is one of them, since a product shows its sign however small it is."""
    cuts = [np.array([-1e150, 0, 1e150])]
    for mean, variance in (branch.moments(x) for branch in branches):
        cuts.append(mean + math.sqrt(variance) * np.sinh(np.linspace(-3, 3, 25)))
        cuts.append(math.sqrt(variance) * np.outer([-1, 1], np.geomspace(1e-5, 0.1, 5)).ravel())
    return np.unique(np.concatenate(cuts))


def _classes(
    branches: list[Branch], is_true: list[bool], mixtures: list[Mixture], x: Distribution, heaviest: float = math.inf
) -> _Classes:
    """A class's weight is its chance plus its share of X's variance. None is left above `heaviest`."""
    cuts = _first_cuts(branches, x)
    chances = np.array([branch.chance for branch in branches])
    true_chances = chances * is_true

    def tails_at(z: Floats) -> Floats:
        return np.array([_tails(mixture, x, z) for mixture in mixtures])

    def between(left: Floats, right: Floats) -> Floats:
        """Each branch's difference is taken in its nearer tail, where it keeps its digits."""
        parts = np.where(right[:, 0, :1] < 0.5, right[:, 0] - left[:, 0], left[:, 1] - right[:, 1])
        sums, true = np.tensordot(chances, parts, 1), np.tensordot(true_chances, parts[:, :1], 1)
        return np.concatenate([sums[:1].clip(0), sums[1:], true.clip(0)])

    tails, cost = tails_at(cuts), sum(mixture.slopes.size for mixture in mixtures)
    low, high, at_low, at_high = cuts[:-1], cuts[1:], tails[..., :-1], tails[..., 1:]
    middles, finished, lost, count = [], [], np.zeros(2), cuts.size
    while low.size:
        count += low.size
        if count * cost > _MOST_TERMS:
            raise OutOfReach
        middle = np.sign(low + high) * np.sqrt(np.abs(low).clip(1e-300)) * np.sqrt(np.abs(high).clip(1e-300))
        middle = middle.clip(low, high)
        at_middle = tails_at(middle)
        halves = np.concatenate([between(at_low, at_middle), between(at_middle, at_high)], axis=-1)
        whole = np.add(*np.split(halves, 2, axis=-1))
        gains = np.add(*np.split(_explained(halves), 2, axis=-1)) - _explained(whole)
        # A cut that leaves nearly all on one side shows nothing of what varies there.
        is_lopsided = halves[_CHANCE, 0] > 0.85 * np.tile(whole[_CHANCE, 0], 2)
        weights = halves[_CHANCE, 0] + _explained(halves)[0, 0]
        is_open = np.tile(gains[:, 0].max(axis=0) > _LEAST_GAIN, 2) | (is_lopsided & (weights > _LEAST_WEIGHT))
        is_open |= (weights > heaviest) | np.tile(gains[0, 0] > heaviest**3 / 2, 2)
        is_open &= np.tile(high - low > 1e-14 * np.abs(middle) + 1e-280, 2)
        # Halving a class recovers three quarters of the variance within it.
        lost += np.tile(gains[0], 2)[:, ~is_open].sum(axis=1) / 6
        finished.append(halves[..., ~is_open])
        middles.append(np.concatenate([low + middle, middle + high])[~is_open] / 2)
        low, high, at_low, at_high = (
            np.concatenate(pair, axis=-1)[..., is_open]
            for pair in ((low, middle), (middle, high), (at_low, at_middle), (at_middle, at_high))
        )
    return _Classes(np.concatenate(middles), np.concatenate(finished, axis=-1).swapaxes(0, 1), lost)


def _tails(mixture: Mixture, x: Distribution, z: Floats) -> Floats:
    """The chance of an answer below and above each z, and X's standardised deviation there.

    The axes are the side, those two figures, the fine and the coarse integral, and z.
    """
    parts, weights, is_rising = [], mixture.weights, mixture.slopes > 0
    for values in mixture.inverted(z):
        tails = mixture.inner.tails(values)
        sides = tails if is_rising.all() else np.where(is_rising, tails, tails[::-1])
        if mixture.x is None:
            above = x.deviation_above(values, tails) @ (weights * np.sign(mixture.slopes)).T
            deviations = np.array([-above, above])
        else:
            deviations = sides @ (weights * (mixture.x - x.mean)).T
        parts.append(np.stack([sides @ weights.T, deviations / math.sqrt(x.var)], axis=1))
    return np.concatenate(parts, axis=2).swapaxes(2, 3)
