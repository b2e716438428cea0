"""The loops of the Fourier inversion. Equations are those of `docs/exact.md`."""

import cmath
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._random import simd
from mcengine._random.simd import LANES, aligned_zeros, load, store
from mcengine._utils.compilation import kernel, routine
from mcengine._utils.validation import Floats, Ints

Complexes: TypeAlias = NDArray[np.complex128]

_NEGLIGIBLE = 24.0  # e to the minus this


@kernel
def by_resultant(phases: Floats, count: int, table: Floats) -> Floats:
    """Look up R² of eq. (4) in `table`, at k·phases for each k. Defined by `definitions.by_resultant`."""
    size = phases.size
    turn_re, turn_im = aligned_zeros(size, np.float64), aligned_zeros(size, np.float64)
    re, im = aligned_zeros(size, np.float64), aligned_zeros(size, np.float64)
    for i in range(size):
        turn_re[i], turn_im[i], re[i] = math.cos(phases[i]), math.sin(phases[i]), 1.0
    out, scale = np.empty(count), (table.size - 1) / size**2
    for k in range(count):
        sum_re = sum_im = load(re, size)  # the padding: zeros
        for i in range(0, size, LANES):
            x, y = load(re, i), load(im, i)
            cos, sin = load(turn_re, i), load(turn_im, i)
            x, y = x * cos - y * sin, x * sin + y * cos
            store(re, i, x)
            store(im, i, y)
            sum_re, sum_im = sum_re + x, sum_im + y
        out[k] = table[min(int((simd.total(sum_re) ** 2 + simd.total(sum_im) ** 2) * scale), table.size - 1)]
    return out


@kernel
def integrals(phases: Floats, ks: Ints, second: Floats, last: int, one: float, decay: float, circle: Complexes) -> Any:
    """I(k·phases + j·second) of eq. (3), for ascending k and for |j| ≤ `last`. Defined by `definitions.integrals`.

    `one` is 1/(1 − ρ). At each node θ, the rows of `circle` hold ρ·e^{iθ}/(1 − ρ) and e^{−imθ}.
    """
    nodes = (circle.shape[1] - LANES) // 2
    out = np.zeros((ks.size, 2 * last + 1), np.complex128)
    rows = np.empty((3, phases.size), np.complex128)
    points, steps, starts = rows[0], rows[1], rows[2]
    strides = np.ones((64 if ks.size > 256 else 2, phases.size), np.complex128)
    work = np.empty((4, nodes + LANES))
    for i in range(phases.size):  # loops compile in a third of the time that array expressions take
        steps[i], starts[i] = cmath.rect(1.0, second[i]), cmath.rect(1.0, -last * second[i])
        stride = cmath.rect(1.0, phases[i])
        for power in range(1, len(strides)):
            strides[power, i] = strides[power - 1, i] * stride
    for row in range(ks.size):
        gap = ks[row] - (ks[row - 1] if row else 0)
        for i in range(phases.size):  # a short step from the last harmonic spares a sine and a cosine
            if gap < len(strides):
                starts[i] *= strides[gap, i]
            else:
                starts[i] = cmath.rect(1.0, ks[row] * phases[i] - last * second[i])
            points[i] = starts[i]
        for j in range(out.shape[1]):
            resultant = 0j
            for i in range(points.size):
                resultant += points[i]
            resultant /= points.size
            lowest_cosine = (1 - _NEGLIGIBLE / decay) / max(abs(resultant), 1e-300)  # by eq. (4)
            if lowest_cosine < 1:
                half = math.acos(max(lowest_cosine, -1.0)) * nodes / (2 * math.pi)
                first = math.floor(-math.atan2(resultant.imag, resultant.real) * nodes / (2 * math.pi) - half) % nodes
                out[row, j] = _integral(points, one, circle, first, min(int(2 * half) + 3, nodes), work)
            for i in range(points.size if last else 0):
                points[i] *= steps[i]
    return out


@routine
def _integral(points: Complexes, one: float, circle: Complexes, first: int, width: int, work: Floats) -> complex:
    """Eq. (3) over `width` nodes. At each, `re` and `im` hold the product of the factors' reciprocals."""
    z_re, z_im, re, im = work[0], work[1], work[2], work[3]
    padded = -(-width // LANES) * LANES
    for node in range(padded):
        z_re[node], z_im[node] = circle[0, first + node].real, circle[0, first + node].imag
        re[node], im[node] = 1.0, 0.0
    for i in range(points.size):
        x, y = points[i].real, points[i].imag
        for node in range(0, padded, LANES):
            c, s = load(z_re, node), load(z_im, node)
            a, b = s * y - c * x + one, c * y + s * x  # the factor's reciprocal is a − ib
            old_re, old_im = load(re, node), load(im, node)
            store(re, node, old_re * a + old_im * b)
            store(im, node, old_im * a - old_re * b)
        if i % 16 == 15:  # every reciprocal's modulus is 1 or more, so a product that is vast stays so
            for node in range(padded):
                re[node], im[node] = min(max(re[node], -1e30), 1e30), min(max(im[node], -1e30), 1e30)
    total = 0j
    for node in range(width):
        scale = 1 / (re[node] * re[node] + im[node] * im[node])
        total += circle[1, first + node] * complex(re[node] * scale, -im[node] * scale)
    return total


@kernel
def series(ks: Ints, terms: Complexes, turns: Floats) -> Floats:
    """The real part of Σ terms·e^{−2πi·k·turn}, for two rows of terms. Defined by `definitions.series`."""
    out = np.zeros((2, turns.size))
    strides = np.ones(256, np.complex128)
    for place, turn in enumerate(turns):
        strides[1] = np.exp(-2j * np.pi * turn)
        for gap in range(2, strides.size):
            strides[gap] = strides[gap - 1] * strides[1]
        point, last = 1 + 0j, 0
        first = second = 0.0
        for i, k in enumerate(ks):
            point = point * strides[k - last] if k - last < strides.size else np.exp(-2j * np.pi * (k * turn % 1))
            first += (terms[0, i] * point).real
            second += (terms[1, i] * point).real
            last = k
        out[0, place], out[1, place] = first, second
    return out
