"""The likelihood of one prevalence, at the best of all distributions of a neutral count.

An answer y has the chance (1 − z)·p[y] + z·p[y − 1], where z is its sample's chance of adding one. The logarithm is
concave in p, and its Hessian is tridiagonal. Subtracting n·Σp makes the best p add up to 1 with no constraint.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.compilation import inline, lean_kernel, routine
from mcengine._utils.validation import Floats

Records: TypeAlias = NDArray[Any]
"""A structured array. A kernel reads its fields as attributes."""

_FIELDS = ("p", "saved", "gradient", "diagonal", "beside", "step", "cross", "drift")
WORKSPACE = np.dtype([(name, float) for name in _FIELDS], align=True)
"""For each count: its chance, and that before the step; the gradient; the negated Hessian's diagonal and the entry
beside it; Newton's step; the derivative of the gradient by π, and that of the best p."""


def best_pmf(samples: Floats, masks: Floats, prevalence: float) -> Floats:
    """The distribution of one control variable. Each row of `samples` runs to one above its highest count."""
    work = np.zeros(samples.shape[1] - 1, WORKSPACE)
    _fit_pmf(np.ascontiguousarray(samples), masks, min(max(prevalence, 1e-9), 1 - 1e-9), work)
    return work["p"] / work["p"].sum()


@lean_kernel
def _fit_pmf(samples: Floats, masks: Floats, pi: float, work: Records) -> None:
    """Defined by `best_pmf` in tests/designs/definitions.py."""
    start_pmf(samples, work)
    free_profile(samples, masks, samples.shape[1], pi, work)


@inline
def start_pmf(samples: Floats, work: Records) -> None:
    """Each answer is shared between the two counts that could have led to it."""
    total = 0.0
    for y in range(work.size):
        work[y].p = samples[0, y] + 3 * samples[1, y] + samples[0, y + 1] + samples[1, y + 1] / 4
        total += work[y].p
    for y in range(work.size):
        work[y].p /= total


@routine
def free_profile(samples: Floats, masks: Floats, width: int, pi: float, work: Records) -> tuple[float, float, float]:
    """The value, slope and information in π, by Newton steps from the p in `work`. The value is NaN if they fail."""
    counts = min(width, work.size)
    for y in range(work.size):
        work[y].p = max(work[y].p, 1e-9) if y < counts else 0.0
    best, length = -math.inf, 1.0
    for _ in range(300):
        value, slope, information = _derivatives(samples, masks, width, pi, work)
        if value >= best - 1e-13 * abs(best):
            best, length = value, 1.0
            _solve(work, counts)
            gain = 0.0
            for y in range(counts):
                gain += work[y].gradient * work[y].step
                slope += work[y].cross * work[y].step
                information -= work[y].cross * work[y].drift
                work[y].saved = work[y].p
            if gain < 1e-8:
                return value + gain / 2, slope, information
        else:
            length /= 4
        for y in range(counts):
            work[y].p = max(work[y].saved + length * work[y].step, 1e-3 * work[y].saved)
    return math.nan, 0.0, 0.0


@routine
def _derivatives(samples: Floats, masks: Floats, width: int, pi: float, work: Records) -> tuple[float, float, float]:
    """The value and its derivatives by π. Those by the distribution, and by both, go into `work`."""
    counts = min(width, work.size)
    for y in range(counts):
        work[y].gradient = work[y].diagonal = work[y].beside = work[y].cross = 0.0
    value = slope = information = size = 0.0
    for sample in range(2):
        z, rate = masks[sample, 0] + masks[sample, 1] * pi, masks[sample, 1]
        for y in range(width):
            seen = samples[sample, y]
            if not seen:
                continue
            same = work[y].p if y < counts else 0.0
            below = work[y - 1].p if y else 0.0
            chance, by_pi = (1 - z) * same + z * below, rate * (below - same)
            first = seen / chance
            second = first / chance
            size += seen
            value += seen * math.log(chance)
            slope += first * by_pi
            information += second * by_pi * by_pi
            if y < counts:
                work[y].gradient += first * (1 - z)
                work[y].diagonal += second * (1 - z) * (1 - z)
                work[y].cross -= first * rate + second * by_pi * (1 - z)
            if y:
                work[y - 1].gradient += first * z
                work[y - 1].diagonal += second * z * z
                work[y - 1].beside += second * z * (1 - z)
                work[y - 1].cross += first * rate - second * by_pi * z
    for y in range(counts):
        work[y].gradient -= size
        value -= size * work[y].p
    return value + size, slope, information


@inline
def _solve(work: Records, counts: int) -> None:
    """Newton's step, and how the distribution drifts with π, by Thomas's elimination."""
    for y in range(counts):
        # Coleman and Li's (1996) term stops a chance that is falling at zero.
        work[y].diagonal = work[y].diagonal * (1 + 1e-10) + max(-work[y].gradient, 0.0) / work[y].p
        work[y].step, work[y].drift = work[y].gradient, work[y].cross
        if y:
            factor = work[y - 1].beside / work[y - 1].diagonal
            work[y].diagonal -= factor * work[y - 1].beside
            work[y].step -= factor * work[y - 1].step
            work[y].drift -= factor * work[y - 1].drift
    step = drift = 0.0
    for y in range(counts - 1, -1, -1):
        work[y].step = step = (work[y].step - work[y].beside * step) / work[y].diagonal
        work[y].drift = drift = (work[y].drift - work[y].beside * drift) / work[y].diagonal
