"""Means of many surveys and their variances, from answers or from counts. NumPy is slow along short rows."""

from typing import NamedTuple

import numpy as np

from mcengine._utils.compilation import kernel
from mcengine._utils.validation import Floats


class MeanScores(NamedTuple):
    """By survey and question: the mean score, its estimated variance, and the number of answers."""

    means: Floats
    variances: Floats
    sizes: Floats


def row_moments(values: Floats) -> tuple[Floats, Floats]:
    """Each row's mean, and the estimated variance of that mean."""
    means, variances = np.empty((2, len(values)))
    _row_moments(np.ascontiguousarray(values), means, variances)
    return means, variances


@kernel
def _row_moments(values: Floats, means: Floats, variances: Floats) -> None:
    """Defined by `row_moments` in tests/designs/definitions.py."""
    n = values.shape[1]
    for row in range(len(values)):
        total = squares = 0.0
        for i in range(n):
            total += values[row, i] - values[row, 0]
        mean = values[row, 0] + total / n
        for i in range(n):
            squares += (values[row, i] - mean) ** 2
        means[row], variances[row] = mean, squares / n / (n - 1)


def mean_scores(surveys: Floats, table: Floats) -> MeanScores:
    found = MeanScores(*np.empty((3, *surveys.shape[:2])))
    _mean_scores(np.ascontiguousarray(surveys), table, *found)
    return found


@kernel
def _mean_scores(surveys: Floats, table: Floats, means: Floats, variances: Floats, sizes: Floats) -> None:
    """Defined by `mean_scores` in tests/designs/definitions.py."""
    for row in range(surveys.shape[0]):
        for question in range(surveys.shape[1]):
            size = total = squares = 0.0
            for k in range(surveys.shape[2]):
                count, score = surveys[row, question, k], table[question, k]
                size += count
                total += count * score
                squares += count * score * score
            means[row, question], sizes[row, question] = total / size, size
            variances[row, question] = max(squares / size - (total / size) ** 2, 0) / max(size - 1, 1)
