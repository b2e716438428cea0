"""The characteristic function of Σ Sᵢ·vᵢ, where the counts S are those of a uniformly random ordering.

Such counts are independent geometric variables, given that they add up to m. So the function is an integral over
an angle θ of Π (1 − ρ)/(1 − ρ·e^{i(θ + t·vᵢ)}), which the trapezoidal rule gives to many digits. Where the phases t·vᵢ
are spread round the circle the integrand is tiny, and a bound on it says which angles can be left out.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._random import simd
from mcengine._random.simd import LANES, aligned_zeros, load, store
from mcengine._utils.compilation import inline, kernel, routine
from mcengine._utils.validation import Floats, Ints

Complexes: TypeAlias = NDArray[np.complex128]

_NEGLIGIBLE = 24.0  # e to the minus this
_ALIGNMENT_STEPS = 1024
_STRIDES = 64


class Orderings:
    """The orderings of m futures in `count` intervals."""

    def __init__(self, count: int, m: int) -> None:
        self.count, self.m = count, m
        self.rho = rho = m / (count + m)
        # A factor's modulus is at most exp(−decay·(1 − cos a)), because the logarithm is concave.
        self._decay = count * math.log((1 + rho) / (1 - rho)) / 2
        self.nodes = int(7 * math.sqrt(count * rho) / (1 - rho) + 8 / -math.log(rho)) + 2
        twice_round = np.arange(2 * self.nodes + LANES)  # so that no window of nodes has to wrap
        angles = 2 * np.pi * twice_round / self.nodes
        turns = np.exp(-2j * np.pi * (m * twice_round % self.nodes) / self.nodes)
        self._circle = np.array([rho / (1 - rho) * np.exp(1j * angles), turns])
        self._at_zero = 1.0
        self._at_zero = float(self.transform(np.zeros(count), np.zeros(1, np.int64), np.zeros(count), 0)[0, 0].real)

    def transform(self, values: Floats, ks: Ints, second: Floats, harmonics: int) -> Complexes:
        """At the phases k·values + j·second, for ascending k and for j from −harmonics to harmonics."""
        found = _integrals(values, ks, second, harmonics, 1 / (1 - self.rho), self._decay, self._circle)
        return found / self._at_zero

    def bounds(self, phases: Floats, count: int) -> Floats:
        """Upper bounds on the modulus at k·phases, for k from 1 to `count`."""
        strength = self._decay * np.sqrt(np.arange(1, _ALIGNMENT_STEPS + 2) / _ALIGNMENT_STEPS)
        # Over the circle, exp(x·cos θ) averages I₀(x).
        mean = np.where(strength < 50, np.i0(np.minimum(strength, 50)) * np.exp(-strength), 0.41 / np.sqrt(strength))
        table = np.minimum(mean * np.exp(np.minimum(strength - self._decay, 0)) * self.nodes / self._at_zero, 1)
        return _by_alignment(phases, count, table)

    def seconds_each(self) -> float:
        """A rough cost of one frequency, which does not depend on the machine."""
        return 2e-10 * self.count * (20 + min(self.nodes, 64 + self.nodes * 8 / math.sqrt(self._decay + 1) / math.pi))

    def reach(self, values: Floats, miss: float) -> Floats:
        """For several rates, Chernoff's bound on what Σ Sᵢ·vᵢ passes with chance `miss`. The values add up to 0."""
        if not values.max() > 0:
            return np.zeros(1)
        rates = -math.log(self.rho) / values.max() * (1 / (1 + np.geomspace(1e-2, 1e4, 48)))
        growth = -np.log1p(-self.rho / (1 - self.rho) * np.expm1(rates[:, None] * values)).sum(axis=1)
        return np.append((growth - math.log(miss * self._at_zero / self.nodes)) / rates, self.m * values.max())


@kernel
def _by_alignment(phases: Floats, count: int, table: Floats) -> Floats:
    """Look up the squared length of the mean of e^{i·k·phase} in `table`, for each k."""
    size = phases.size
    turn_re, turn_im = aligned_zeros(size, np.float64), aligned_zeros(size, np.float64)
    re, im, out = aligned_zeros(size, np.float64), aligned_zeros(size, np.float64), np.empty(count)
    for i in range(size):
        turn_re[i], turn_im[i], re[i] = math.cos(phases[i]), math.sin(phases[i]), 1.0
    scale = (table.size - 1) / size**2
    for k in range(count):
        sum_re = sum_im = load(re, size)  # the padding: zeros
        for i in range(0, size, LANES):
            x, y, c, s = load(re, i), load(im, i), load(turn_re, i), load(turn_im, i)
            x, y = x * c - y * s, x * s + y * c
            store(re, i, x)
            store(im, i, y)
            sum_re, sum_im = sum_re + x, sum_im + y
        out[k] = table[min(int((simd.total(sum_re) ** 2 + simd.total(sum_im) ** 2) * scale), table.size - 1)]
    return out


@kernel
def _integrals(
    values: Floats, ks: Ints, second: Floats, harmonics: int, one: float, decay: float, circle: Complexes
) -> Complexes:
    nodes = (circle.shape[1] - LANES) // 2
    out = np.zeros((ks.size, 2 * harmonics + 1), np.complex128)
    rows = np.empty((3, values.size), np.complex128)
    points, steps, starts = rows[0], rows[1], rows[2]
    strides = np.ones((_STRIDES if ks.size > 256 else 2, values.size), np.complex128)
    work = np.empty((4, nodes + LANES))
    for i in range(values.size):  # loops compile in a third of the time that array expressions take
        steps[i], starts[i], stride = _turn(second[i]), _turn(-harmonics * second[i]), _turn(values[i])
        for gap in range(1, len(strides)):
            strides[gap, i] = strides[gap - 1, i] * stride
    for f in range(ks.size):
        gap = ks[f] - (ks[f - 1] if f else 0)
        for i in range(values.size):  # a short step from the last harmonic spares a sine and a cosine
            if gap < len(strides):
                starts[i] *= strides[gap, i]
            else:
                starts[i] = _turn(ks[f] * values[i] - harmonics * second[i])
            points[i] = starts[i]
        for j in range(out.shape[1]):
            mean = 0j
            for i in range(points.size):
                mean += points[i]
            mean /= points.size
            lowest_cosine = (1 - _NEGLIGIBLE / decay) / max(abs(mean), 1e-300)
            if lowest_cosine < 1:
                half = math.acos(max(lowest_cosine, -1.0)) * nodes / (2 * math.pi)
                first = math.floor(-math.atan2(mean.imag, mean.real) * nodes / (2 * math.pi) - half) % nodes
                out[f, j] = _integral(points, one, circle, first, min(int(2 * half) + 3, nodes), work)
            for i in range(points.size if harmonics else 0):
                points[i] *= steps[i]
    return out


@inline
def _turn(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


@routine
def _integral(points: Complexes, one: float, circle: Complexes, first: int, width: int, work: Any) -> complex:
    z_re, z_im, re, im = work[0], work[1], work[2], work[3]
    padded = -(-width // LANES) * LANES
    for node in range(padded):
        z = circle[0, first + node]
        z_re[node], z_im[node], re[node], im[node] = z.real, z.imag, 1.0, 0.0
    for i in range(points.size):
        x, y = points[i].real, points[i].imag
        for node in range(0, padded, LANES):
            c, s, p, q = load(z_re, node), load(z_im, node), load(re, node), load(im, node)
            a, b = s * y - c * x + one, c * y + s * x
            store(re, node, p * a + q * b)
            store(im, node, q * a - p * b)
        if i % 16 == 15:  # every factor's modulus is 1 or more, so a product that is vast stays so
            for node in range(padded):
                re[node], im[node] = min(max(re[node], -1e30), 1e30), min(max(im[node], -1e30), 1e30)
    total = 0j
    for node in range(width):
        scale = 1 / (re[node] * re[node] + im[node] * im[node])
        total += circle[1, first + node] * complex(re[node] * scale, -im[node] * scale)
    return total
