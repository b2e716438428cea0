"""Uniform, normal and gamma variates. With the state in registers, they cost a third of what NumPy's do."""

import math

import numpy as np

from mcengine._random.bits import State, load_state, next_bits, next_normal_excess, next_uniform, save_state
from mcengine._random.streams import States
from mcengine._utils.compilation import inline, kernel
from mcengine._utils.validation import Floats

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
