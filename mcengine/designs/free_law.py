"""The likelihood of one prevalence, at the best of all laws of a neutral count.

An answer y has the chance (1 − z)·p[y] + z·p[y − 1], where z is its sample's chance of adding one. The logarithm is
concave in p, and its Hessian is tridiagonal. Subtracting n·Σp makes the best p add up to 1 with no constraint.
"""

import math

import numpy as np

from mcengine._utils.compilation import inline, lean_kernel, routine
from mcengine._utils.validation import Floats

ROWS = 8
"""Of the working space, which has a column for each count. The first is the law."""
_LAW, _SAVED, _GRADIENT, _DIAGONAL, _BESIDE, _STEP, _CROSS, _DRIFT = range(ROWS)


def best_law(samples: Floats, masks: Floats, prevalence: float) -> Floats:
    """The law of one control variable. Each row of `samples` runs to one above its highest count."""
    work = np.zeros((ROWS, samples.shape[1] - 1))
    _fit_law(np.ascontiguousarray(samples), masks, min(max(prevalence, 1e-9), 1 - 1e-9), work)
    return work[_LAW] / work[_LAW].sum()


@lean_kernel
def _fit_law(samples: Floats, masks: Floats, pi: float, work: Floats) -> None:
    start_law(samples, work)
    free_profile(samples, masks, samples.shape[1], pi, work)


@inline
def start_law(samples: Floats, work: Floats) -> None:
    """Each answer is shared between the two counts that could have led to it."""
    total = 0.0
    for y in range(work.shape[1]):
        work[_LAW, y] = samples[0, y] + 3 * samples[1, y] + samples[0, y + 1] + samples[1, y + 1] / 4
        total += work[_LAW, y]
    for y in range(work.shape[1]):
        work[_LAW, y] /= total


@routine
def free_profile(samples: Floats, masks: Floats, width: int, pi: float, work: Floats) -> tuple[float, float, float]:
    """The value, slope and information in π, by Newton steps from the law in `work`. The value is NaN if they fail."""
    counts = min(width, work.shape[1])
    for y in range(work.shape[1]):
        work[_LAW, y] = max(work[_LAW, y], 1e-9) if y < counts else 0.0
    best, length = -math.inf, 1.0
    for _ in range(300):
        value, slope, information = _derivatives(samples, masks, width, pi, work)
        if value >= best - 1e-13 * abs(best):
            best, length = value, 1.0
            _solve(work, counts)
            gain = 0.0
            for y in range(counts):
                gain += work[_GRADIENT, y] * work[_STEP, y]
                slope += work[_CROSS, y] * work[_STEP, y]
                information -= work[_CROSS, y] * work[_DRIFT, y]
                work[_SAVED, y] = work[_LAW, y]
            if gain < 1e-8:
                return value + gain / 2, slope, information
        else:
            length /= 4
        for y in range(counts):
            work[_LAW, y] = max(work[_SAVED, y] + length * work[_STEP, y], 1e-3 * work[_SAVED, y])
    return math.nan, 0.0, 0.0


@routine
def _derivatives(samples: Floats, masks: Floats, width: int, pi: float, work: Floats) -> tuple[float, float, float]:
    """The value and its derivatives by π. Those by the law, and by both, go into `work`."""
    counts = min(width, work.shape[1])
    for y in range(counts):
        work[_GRADIENT, y] = work[_DIAGONAL, y] = work[_BESIDE, y] = work[_CROSS, y] = 0.0
    value = slope = information = size = 0.0
    for sample in range(2):
        z, rate = masks[sample, 0] + masks[sample, 1] * pi, masks[sample, 1]
        for y in range(width):
            seen = samples[sample, y]
            if not seen:
                continue
            same = work[_LAW, y] if y < counts else 0.0
            below = work[_LAW, y - 1] if y else 0.0
            chance, by_pi = (1 - z) * same + z * below, rate * (below - same)
            first = seen / chance
            second = first / chance
            size, value = size + seen, value + seen * math.log(chance)
            slope, information = slope + first * by_pi, information + second * by_pi * by_pi
            if y < counts:
                work[_GRADIENT, y] += first * (1 - z)
                work[_DIAGONAL, y] += second * (1 - z) * (1 - z)
                work[_CROSS, y] -= first * rate + second * by_pi * (1 - z)
            if y:
                work[_GRADIENT, y - 1] += first * z
                work[_DIAGONAL, y - 1] += second * z * z
                work[_BESIDE, y - 1] += second * z * (1 - z)
                work[_CROSS, y - 1] += first * rate - second * by_pi * z
    for y in range(counts):
        work[_GRADIENT, y] -= size
        value -= size * work[_LAW, y]
    return value + size, slope, information


@inline
def _solve(work: Floats, counts: int) -> None:
    """Newton's step, and how the law drifts with π, by Thomas's elimination."""
    for y in range(counts):
        # Coleman and Li's (1996) term stops a chance that is falling at zero.
        work[_DIAGONAL, y] = work[_DIAGONAL, y] * (1 + 1e-10) + max(-work[_GRADIENT, y], 0.0) / work[_LAW, y]
        work[_STEP, y], work[_DRIFT, y] = work[_GRADIENT, y], work[_CROSS, y]
        if y:
            factor = work[_BESIDE, y - 1] / work[_DIAGONAL, y - 1]
            work[_DIAGONAL, y] -= factor * work[_BESIDE, y - 1]
            work[_STEP, y] -= factor * work[_STEP, y - 1]
            work[_DRIFT, y] -= factor * work[_DRIFT, y - 1]
    step = drift = 0.0
    for y in range(counts - 1, -1, -1):
        work[_STEP, y] = step = (work[_STEP, y] - work[_BESIDE, y] * step) / work[_DIAGONAL, y]
        work[_DRIFT, y] = drift = (work[_DRIFT, y] - work[_BESIDE, y] * drift) / work[_DIAGONAL, y]
