"""Student's t for a sum of weighted means, and when its interval cannot be trusted."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from mcengine._utils.validation import Floats

# Sugden, Smith and Jones (2000) ask for 28 + 25·skewness². The samples whose intervals miss are those that understate
# their skewness, so its factor is doubled.
_LEAST_SIZE, _SIZE_PER_SQUARED_SKEWNESS = 28, 50


class Terms(NamedTuple):
    """One sample's part of an estimate's error, which is the sum of weight × residual over its respondents."""

    weights: Floats
    residuals: Floats

    @classmethod
    def of_mean(cls, values: Floats) -> "Terms":
        return cls(np.full(values.size, 1 / values.size), values - values.mean())

    @property
    def size(self) -> float:
        """That of an unweighted sample whose variance is known as well."""
        squares = (self.weights / np.abs(self.weights).max()) ** 2
        return float(squares.sum() ** 2 / (squares @ squares))


def student(z: float, df: Any) -> Any:
    """The quantile of Student's t that has the same tail as `z` has of a normal. `df` is at least 1."""
    return np.exp(_log_student(z)(1 / df))


@functools.lru_cache(maxsize=16)
def _log_student(z: float) -> np.polynomial.Chebyshev:
    """A series in 1/df, good to nine digits at usual levels. SciPy's own call would double a replication's cost."""
    tail = scipy.special.ndtr(-z)
    return np.polynomial.Chebyshev.interpolate(lambda x: np.log(-scipy.special.stdtrit(1 / x, tail)), 18, (0, 1))


def welch_df(variances: Sequence[Any], sizes: Sequence[Any]) -> Any:
    """Welch and Satterthwaite's degrees of freedom for a sum of independent means with these variances."""
    total = sum(variance + 1e-300 for variance in variances)
    shares = ((variance + 1e-300) / total for variance in variances)
    return 1 / sum(share**2 / np.maximum(size - 1, 1) for share, size in zip(shares, sizes, strict=True))


def doubt_about_mean(samples: Sequence[Terms]) -> str | None:
    """Why a t interval may cover less often than it states, if it may."""
    size = min(sample.size for sample in samples)
    if size < _LEAST_SIZE:
        return f"it rests on {size:.0f} answers{' in a group' if len(samples) > 1 else ''}, too few to show their shape"
    errors = np.concatenate([sample.weights * sample.residuals for sample in samples])
    if not any(np.ptp(sample.residuals) for sample in samples):
        return "the answers do not vary, so their spread is unknown"
    errors /= np.abs(errors).max()
    squares = errors * errors
    skewness = float(squares @ errors) / float(squares.sum()) ** 1.5
    shortfall = _LEAST_SIZE / size + _SIZE_PER_SQUARED_SKEWNESS * skewness**2
    if shortfall > 1:
        times = math.ceil(10 * shortfall) / 10
        return f"the answers are so skewed that it needs at least {times:g} times as many"
    return None
