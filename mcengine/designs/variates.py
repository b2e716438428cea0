"""Random variates. With the state in registers, they cost a third of what NumPy's do."""

import math

import numpy as np

from mcengine._random.bits import State, load_state, next_bits, next_normal_excess, next_uniform, save_state
from mcengine._random.streams import States
from mcengine._utils.compilation import inline, kernel, routine
from mcengine._utils.validation import Floats, Ints

_LAYERS, _TAIL = 256, 3.6541528853610088  # with that many layers of equal area, the tail starts here


def _layer_widths() -> Floats:
    """From the bottom up. The lowest is widened to hold the tail's area too."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    widths = [area / height, _TAIL]
    while len(widths) < _LAYERS:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_WIDTHS = _layer_widths()
_HEIGHTS = np.exp(-(_WIDTHS**2) / 2)
_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(1024)])
_RECIPROCALS = 1 / np.arange(1, 129)


@kernel
def fill_uniform(states: States, out: Floats) -> None:
    """Defined by `uniform` in tests/designs/definitions.py."""
    for row in range(out.shape[0]):
        state = load_state(states[row])
        for i in range(out.shape[1]):
            out[row, i], state = next_uniform(state)
        save_state(states[row], state)


@kernel
def fill_normal(states: States, mean: float, sd: float, out: Floats) -> None:
    """Defined by `normal` in tests/designs/definitions.py."""
    for row in range(out.shape[0]):
        state = load_state(states[row])
        for i in range(out.shape[1]):
            z, state = _next_normal(state)
            out[row, i] = mean + sd * z
        save_state(states[row], state)


@kernel
def fill_gamma(states: States, shape: float, scale: float, out: Floats) -> None:
    """Marsaglia and Tsang's method (2000). A shape below 1 is raised by 1, and the value scaled down again.

    Defined by `gamma` in tests/designs/definitions.py.
    """
    d = (shape + 1 if shape < 1 else shape) - 1 / 3
    c = 1 / math.sqrt(9 * d)
    for row in range(out.shape[0]):
        state, i = load_state(states[row]), 0
        while i < out.shape[1]:
            z, state = _next_normal(state)
            u, state = next_uniform(state)
            v = (1 + c * z) ** 3
            if v > 0 and (u < 1 - z**4 * 0.0331 or math.log(u) < z * z / 2 + d * (1 - v + math.log(v))):
                out[row, i] = scale * d * v
                i += 1
        if shape < 1:
            for i in range(out.shape[1]):
                u, state = next_uniform(state)
                out[row, i] *= u ** (1 / shape)
        save_state(states[row], state)


@inline
def _next_normal(state: State) -> tuple[float, State]:
    """Marsaglia and Tsang's ziggurat (2000): a point in one of the layers that cover the density."""
    while True:
        bits, state = next_bits(state)
        layer = np.int64(bits) & (_LAYERS - 1)
        z = float(((np.int64(bits) >> 11) + 0.5) * 2.0**-52 * _WIDTHS[layer])
        if abs(z) < _WIDTHS[layer + 1]:
            return z, state
        if layer == 0:
            excess, state = next_normal_excess(_TAIL, state)
            return math.copysign(_TAIL + excess, z), state
        u, state = next_uniform(state)
        if _HEIGHTS[layer] + u * (_HEIGHTS[layer + 1] - _HEIGHTS[layer]) < math.exp(-z * z / 2):
            return z, state


@kernel
def fill_multinomial(states: States, sizes: Ints, hazards: Floats, out: Floats) -> None:
    """A chain of binomials. `hazards` is each class's chance, given that none before it was hit.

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
