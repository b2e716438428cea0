"""Multinomial counts as a chain of binomials, each in a time that does not grow with its size."""

import math

import numpy as np

from mcengine._random.bits import State, load_state, next_uniform, save_state
from mcengine._random.streams import States
from mcengine._utils.compilation import inline, kernel, routine
from mcengine._utils.validation import Floats, Ints

_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(1024)])
_RECIPROCALS = 1 / np.arange(1, 129)


def multinomial(states: States, sizes: Ints, chances: Floats) -> Floats:
    remaining = chances[:, ::-1].cumsum(axis=1)[:, ::-1]
    counts = np.zeros((len(states), *chances.shape))
    _split(states, sizes, np.minimum(chances / np.maximum(remaining, 1e-300), 1), counts)
    return counts


@kernel
def _split(states: States, sizes: Ints, hazards: Floats, out: Floats) -> None:
    """`hazards` is each class's chance, given that none before it was hit.

    Defined by `multinomial` in tests/designs/definitions.py.
    """
    lesser = np.minimum(hazards, 1 - hazards)
    odds, log_other = lesser / (1 - lesser), np.log1p(-lesser)
    log_odds = np.log(odds)
    for row in range(out.shape[0]):
        state = load_state(states[row])
        for sample in range(sizes.size):
            left = sizes[sample]
            for k in range(hazards.shape[1]):
                if not left:
                    break
                if left * lesser[sample, k] < 10:
                    count, state = _by_inversion(left, odds[sample, k], log_other[sample, k], state)
                else:
                    count, state = _by_rejection(left, lesser[sample, k], log_odds[sample, k], state)
                hits = left - count if hazards[sample, k] > 0.5 else count
                out[row, sample, k] = hits
                left -= hits
        save_state(states[row], state)


@inline
def _by_inversion(n: int, odds: float, log_other: float, state: State) -> tuple[int, State]:
    u, state = next_uniform(state)
    count, chance = 0, math.exp(n * log_other)
    while u > chance and count < min(n, _RECIPROCALS.size):
        u -= chance
        chance *= (n - count) * odds * _RECIPROCALS[count]
        count += 1
    return count, state


@inline
def _by_rejection(n: int, p: float, log_odds: float, state: State) -> tuple[int, State]:
    """Hörmann's transformed rejection with squeeze (BTRS, 1993), for n·p of 10 or more."""
    sd = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        u, state = next_uniform(state)
        v, state = next_uniform(state)
        margin = 0.5 - abs(u - 0.5)
        point = (2 * a / margin + b) * (u - 0.5) + n * p + 0.5
        if margin >= 0.07 and v * b <= 0.92 * b - 4.2:
            break
        if 0 <= point < n + 1:
            count, mode = int(point), int((n + 1) * p)
            height = _log_factorial(mode) + _log_factorial(n - mode) - _log_factorial(count) - _log_factorial(n - count)
            if math.log(v * (2.83 + 5.1 / b) * sd / (a / (margin * margin) + b)) <= height + (count - mode) * log_odds:
                break
    return int(point), state


@routine
def _log_factorial(k: int) -> float:
    if k < _LOG_FACTORIALS.size:
        return _LOG_FACTORIALS[k]
    return (k + 0.5) * math.log(k) - k + 0.9189385332046728 + 1 / (12 * k)
