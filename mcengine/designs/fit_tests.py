"""Whether the answers agree with a model that was fitted to them by maximum likelihood.

Both tests set counts against what the model expects. The covariance of those misses is the multinomial one, less
the part that the fit absorbs (Rao and Robson, 1974). A parameter at the edge of its range absorbs nothing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from mcengine._utils.validation import Floats, Ints

REJECTION_LEVEL = 0.01

_LEAST_EXPECTED, _MOST_CLASSES = 5, 40


@dataclass(frozen=True)
class FitTest:
    """Two tests of a model that was fitted by maximum likelihood.

    Parameters
    ----------
    model : str
        The distribution that it takes the neutral answers to have.
    chi_squared : float
        Pearson's statistic, on classes that expect five answers or more.
    df : int
        Its degrees of freedom.
    p_value : float
        Its p-value, or NaN without a degree of freedom.
    hausman_p_value : float
        Of the difference from the moment estimate, which assumes no distribution.

    Examples
    --------
    >>> population = mc.designs.Trait(prevalence=0.2)
    >>> answers, group, _ = mc.designs.Tian(control_mean=2).simulate(population, 2000, rng=1)
    >>> test = mc.designs.Tian(control="poisson").estimate(answers, group, estimator="ml").fit_test
    >>> test.model, test.rejection
    ('poisson', None)
    """

    model: str
    chi_squared: float
    df: int
    p_value: float
    hausman_p_value: float

    @classmethod
    def of(cls, model: str, misses: Floats, covariance: Floats, scales: Floats) -> "FitTest":
        """The last miss is the moment estimate's, and the others are of counts. `scales` are their rough errors."""
        misses, covariance = misses / scales, covariance / np.outer(scales, scales)
        variances, directions = np.linalg.eigh(covariance[:-1, :-1])
        is_left = variances > 0.1
        statistic = float(((misses[:-1] @ directions[:, is_left]) ** 2 / variances[is_left]).sum())
        df = int(is_left.sum())
        # Where the two estimators all but coincide, a gap of a fraction of their error is no evidence.
        gap = abs(misses[-1]) / math.sqrt(max(covariance[-1, -1], 0.01))
        p_value = float(scipy.special.chdtrc(df, statistic)) if df else math.nan
        return cls(model, statistic, df, p_value, math.erfc(gap / math.sqrt(2)))

    @property
    def rejection(self) -> str | None:
        """Why the model is rejected at the 1% level, if it is."""
        reasons = []
        if self.p_value < REJECTION_LEVEL:
            reasons.append(f"does not fit the answers (Pearson's test, p = {self.p_value:.2g})")
        if self.hausman_p_value < REJECTION_LEVEL:
            reasons.append(f"disagrees with the moment estimate (Hausman's test, p = {self.hausman_p_value:.2g})")
        return f"its model ({self.model}) {' and '.join(reasons)}" if reasons else None


def fit_test(
    model: str,
    counts: Floats,
    scores: Floats,
    chances_at: Callable[[Floats], Floats],
    fitted: Floats,
    is_inside: NDArray[np.bool_],
) -> FitTest:
    """`counts`, `scores` and the chances have a row for each question and a column for each answer.

    The questions' mean scores add up to the moment estimate. `is_inside` says which parameters are off their edges.
    """
    sizes, chances = counts.sum(axis=1), chances_at(fitted).reshape(counts.shape)
    steps = 1e-6 * np.eye(fitted.size)[np.flatnonzero(is_inside)]
    slopes = np.reshape([(chances_at(fitted + h) - chances_at(fitted - h)) / 2e-6 for h in steps], (-1, *chances.shape))
    features = class_features(sizes[:, None] * chances, scores / sizes[:, None])
    expected = np.einsum("qfa,qa->f", features, sizes[:, None] * chances)
    misses = np.einsum("qfa,qa->f", features, counts) - expected
    centred = np.concatenate(features - features @ chances[:, :, None], axis=1)
    covariance = (centred * (sizes[:, None] * chances).ravel()) @ centred.T
    moves = (slopes * sizes[:, None]).reshape(-1, chances.size)
    absorbed = centred @ moves.T
    information = moves @ (slopes / np.where(chances > 1e-14, chances, np.inf)).reshape(moves.shape).T
    scales = np.sqrt(np.append(expected[:-1], covariance[-1, -1] + 1e-300))
    return FitTest.of(model, misses, covariance - absorbed @ pseudo_inverse(information) @ absorbed.T, scales)


def contradicts(counts: Floats, chances: Floats) -> bool:
    """Whether Pearson's test rejects each question's chances. It makes no allowance for any that were fitted."""
    width = max(counts.shape[1], chances.shape[1])
    counts, chances = (np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in (counts, chances))
    statistic, df = 0.0, 0
    for seen, expected in zip(counts, counts.sum(axis=1, keepdims=True) * chances, strict=True):
        classes = _pooled(expected)
        statistic += (np.bincount(classes, seen - expected) ** 2 / np.bincount(classes, expected)).sum()
        df += classes[-1]
    return bool(df) and scipy.special.chdtrc(df, statistic) < REJECTION_LEVEL


def pseudo_inverse(information: Floats) -> Floats:
    """Scaled first, so that a parameter's unit does not decide whether it counts."""
    units = np.sqrt(np.diag(information)) + 1e-150
    return np.linalg.pinv(information / np.outer(units, units), 1e-9, hermitian=True) / np.outer(units, units)


def _pooled(expected: Floats) -> Ints:
    """Each answer's class, when neighbours are joined until enough are expected."""
    least = max(_LEAST_EXPECTED, expected.sum() / _MOST_CLASSES if expected.size > 1000 else 0)
    classes, number, gathered = np.empty(expected.size, np.int64), 0, 0.0
    beyond = expected.sum() - expected.cumsum()
    for answer, here in enumerate(expected.tolist()):
        classes[answer] = number
        gathered += here
        if gathered >= least and beyond[answer] >= least:
            number, gathered = number + 1, 0.0
    return classes


def class_features(expected: Floats, scores: Floats) -> Floats:
    """For each question, what each answer adds to every class's count and, in the last row, to the moment estimate."""
    classes = [_pooled(row) for row in expected]
    firsts = np.cumsum([0, *(own[-1] + 1 for own in classes)])
    rows = np.arange(firsts[-1])[:, None]
    counted = np.array(classes)[:, None] + firsts[:-1, None, None] == rows
    return np.concatenate([counted, scores[:, None]], axis=1)
