"""Means of many surveys and their variances, from answers or from counts. NumPy is slow along short rows."""

import numpy as np

from mcengine._utils.compilation import kernel
from mcengine._utils.validation import Floats


def row_moments(values: Floats) -> tuple[Floats, Floats]:
    """Each row's mean, and the estimated variance of that mean."""
    means, variances = found = np.empty((2, len(values)))
    _row_moments(np.ascontiguousarray(values), found)
    return means, variances


@kernel
def _row_moments(values: Floats, out: Floats) -> None:
    n = values.shape[1]
    for row in range(len(values)):
        total = squares = 0.0
        for i in range(n):
            total += values[row, i] - values[row, 0]
        mean = values[row, 0] + total / n
        for i in range(n):
            squares += (values[row, i] - mean) ** 2
        out[0, row], out[1, row] = mean, squares / n / (n - 1)


def mean_scores(surveys: Floats, table: Floats) -> tuple[Floats, Floats, Floats]:
    """By survey and question: the mean score, its estimated variance, and the number of answers."""
    means, variances, sizes = found = np.empty((3, *surveys.shape[:2]))
    _mean_scores(np.ascontiguousarray(surveys), table, found)
    return means, variances, sizes


@kernel
def _mean_scores(surveys: Floats, table: Floats, out: Floats) -> None:
    for row in range(surveys.shape[0]):
        for question in range(surveys.shape[1]):
            size = total = squares = 0.0
            for k in range(surveys.shape[2]):
                count, score = surveys[row, question, k], table[question, k]
                size, total, squares = size + count, total + count * score, squares + count * score * score
            out[0, row, question], out[2, row, question] = total / size, size
            out[1, row, question] = max(squares / size - (total / size) ** 2, 0) / max(size - 1, 1)


def mean_counts(surveys: Floats) -> tuple[Floats, Floats, Floats]:
    """As `mean_scores`, of the answers themselves."""
    return mean_scores(surveys, np.tile(np.arange(surveys.shape[2], dtype=float), (surveys.shape[1], 1)))
