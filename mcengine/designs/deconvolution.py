"""The privacy of a real survey of a quantity, under the distribution of X that its answers point to.

That distribution is the likeliest of all on a grid (Kiefer and Wolfowitz, 1956), by EM on classes of the answers.
"""

from typing import Any

import numpy as np
import scipy

from mcengine._utils.validation import Floats
from mcengine.designs.branches import Branch, moments_of
from mcengine.designs.disclosure import true_branches
from mcengine.designs.populations import worst_tenth
from mcengine.errors import InputError

_LEAST_SIZE = 50
_LARGEST_SE = 0.15
_RESAMPLES = 24
_STEPS = 200


def hidden_share(branches: tuple[Branch, ...], answers: Floats, weights: Floats) -> dict[str, float]:
    """`protection` and `exposure`, each with a standard error."""
    weights = weights / weights.max()
    size = weights.sum() ** 2 / (weights @ weights)  # Kish's
    if size < _LEAST_SIZE:
        raise InputError(f"under {_LEAST_SIZE} answers do not show the shape of the hidden values")
    cuts = _cuts(np.sort(answers))
    classes = np.searchsorted(cuts, answers)
    shares = np.bincount(classes, weights) / weights.sum()
    means = np.bincount(classes, weights * answers) / np.bincount(classes, weights)
    unrelated = sum((_chances(b, np.zeros(1), cuts)[0] for b in branches if not b.is_telling), np.zeros(means.size))
    x = _grid(branches, _near_evidence(means, size * shares, size * unrelated))
    parts = np.array([_chances(branch, x, cuts) for branch in branches])
    given_x, true = parts.sum(axis=0), np.max([parts[own].sum(axis=0) for own in true_branches(branches)], axis=0)
    # No factor hides a zero.
    is_zero = np.bincount(classes, answers != 0) == 0
    true[:, is_zero] = parts[[branch.is_telling and branch.offset == 0 for branch in branches]].sum(axis=0)[:, is_zero]
    resamples = np.random.default_rng(0).multinomial(round(size), shares, _RESAMPLES) / round(size)
    pmfs = _likeliest(np.vstack([shares, resamples]), given_x)
    # Kolmogorov's distance at the 5% level, but no less than rounded answers account for.
    if np.abs((pmfs[0] @ given_x - shares).cumsum()).max() > max(1.36 / size**0.5, 0.02):
        raise InputError("no population gives answers of this shape under the design's distributions")
    figures = np.array([_figures(pmf, x, given_x, true) for pmf in pmfs])
    # The fit follows the noise, and so hides too little. The bootstrap removes some of that bias, and in
    # simulations up to 0.6/√n was left.
    corrected = (2 * figures[0] - figures[1:].mean(axis=0)).clip(0, 1)
    bias = 0.6 / size**0.5
    errors = np.hypot(figures[1:].std(axis=0, ddof=1), [bias, bias if true.any() else 0])
    if not errors[0] < _LARGEST_SE:
        raise InputError("the answers are too few or too noisy to show the shape of the hidden values")
    names = ("protection", "protection_se", "exposure", "exposure_se")
    return dict(zip(names, np.transpose([corrected, errors]).ravel().tolist(), strict=True))


def _cuts(ordered: Floats) -> Floats:
    """Between distinct answers, and closer together in the tails. Zero has a class to itself, as has a value that
    many give, and no class spans one of the widest gaps.
    """
    reach = -scipy.special.ndtri(0.5 / ordered.size)
    shares = scipy.special.ndtr(np.linspace(-reach, reach, min(int(2 * ordered.size**0.4), 100)))
    ranks = np.unique((shares * ordered.size).astype(int))
    values = np.unique(ordered)
    places, repeats = np.unique(np.searchsorted(values, ordered[ranks]), return_counts=True)
    below = np.unique([*places, *(places[repeats > 1] - 1), *np.argsort(np.diff(values))[-3:]])
    zero = np.flatnonzero(values == 0)
    below = np.union1d(below, np.append(zero - 1, zero))
    below = below[(below >= 0) & (below < values.size - 1)]
    return (values[below] + values[below + 1]) / 2


def _chances(branch: Branch, x: Floats, cuts: Floats) -> Floats:
    """Of taking this branch and answering in each class, with a row for each x."""
    return branch.chance * np.diff(branch.cdf_given(x, cuts), prepend=0, append=1).clip(0)


def _near_evidence(means: Floats, counts: Floats, unrelated: Floats) -> Floats:
    """The means of the classes near those that hold more answers than an unrelated question accounts for.

    Otherwise a chance surplus of its answers, far from X, would pass for most of X's variance.
    """

    def exceeds(seen: Floats, expected: Floats) -> Any:
        return scipy.special.gammainc(seen, expected) < 1e-4  # the tail of a Poisson count

    def first(seen: Floats, expected: Floats) -> int:
        return int(np.argmax(exceeds(seen, expected) | exceeds(seen.cumsum(), expected.cumsum())))

    low, high = sorted([means[first(counts, unrelated)], means[-1 - first(counts[::-1], unrelated[::-1])]])
    return means[(2 * low - high <= means) & (means <= 2 * high - low)]


def _grid(branches: tuple[Branch, ...], means: Floats) -> Floats:
    """The values of X that would give the classes' mean answers."""
    lines = {(moments_of(branch.factor)[0], moments_of(branch.offset)[0]) for branch in branches}
    return np.unique([(means - intercept) / slope for slope, intercept in lines if slope])


def _likeliest(shares: Floats, given_x: Floats) -> Floats:
    """A distribution for each row of shares."""
    pmfs = shares @ (given_x / (given_x.sum(axis=0) + 1e-300)).T
    for _ in range(_STEPS):
        pmfs = pmfs * ((shares / (pmfs @ given_x + 1e-100)) @ given_x.T) + 1e-100
    return pmfs / pmfs.sum(axis=1, keepdims=True)


def _figures(pmf: Floats, x: Floats, given_x: Floats, true: Floats) -> tuple[float, float]:
    chances, deviations = pmf @ given_x + 1e-300, x - pmf @ x
    explained = (((pmf * deviations) @ given_x) ** 2 / chances).sum() / (pmf @ deviations**2)
    return min(max(1 - explained, 0), 1), max(1 - worst_tenth(1 - pmf @ true / chances, chances), 0)
