"""Log-likelihoods of a control variable plus a hidden trait, with their first and second derivatives.

Each has the prevalence π and two parameters, a and b, of one control variable. `data` has two rows, one for
each sample that sees this variable.
"""

import math
from typing import NamedTuple

import numpy as np

from mcengine._utils.compilation import inline, routine
from mcengine._utils.validation import Floats

COUNTS, FREE, NORMAL, LOGNORMAL, GAMMA = range(5)
MAX_COUNT = 10_000
_RECIPROCALS = 1 / np.maximum(np.arange(MAX_COUNT + 2), 1)


class Derivatives(NamedTuple):
    """A log-likelihood, its gradient g and its Hessian h."""

    value: float
    g_pi: float
    g_a: float
    g_b: float
    h_pi: float
    h_pia: float
    h_pib: float
    h_aa: float
    h_ab: float
    h_bb: float


@routine
def count_derivatives(
    data: Floats, masks: Floats, width: int, pi: float, a: float, alpha: float, frees_alpha: bool, has_value: bool
) -> Derivatives:
    """Histograms of X + Z, where Z is 1 with probability masks[0] + masks[1]·π in each sample.

    X has variance μ + αμ²: Poisson for α = 0, negative binomial of size 1/α above, and binomial of size −1/α
    below. `a` is log μ, or for the binomial log(μ/(1 + αμ)), so that it is free. With t(y) = p(y)/p(y − 1), an
    answer y > 0 has probability p(y − 1)·((1 − z)·t(y) + z). The value, whose logarithms are most
    of the cost, is left out unless `has_value`, and never has the terms that no free parameter moves.
    """
    if alpha < 0:
        spread = 1 / (1 - alpha * math.exp(a))
        mu, log_spread = math.exp(a) * spread, math.log(spread)
    else:
        mu = math.exp(a)
        spread, log_spread = 1 + alpha * mu, math.log1p(alpha * mu) if alpha else 0.0
    q = mu / spread
    value = g_pi = h_pi = h_pia = h_pib = size = total = 0.0
    plain = plain_b = plain_bb = mixed = mixed_b = mixed_bb = 0.0
    for sample in range(2):
        z, rate = masks[sample, 0] + masks[sample, 1] * pi, masks[sample, 1]
        above = 0.0
        for y in range(width - 1, 0, -1):
            count, growth = data[sample, y], max(1 + alpha * (y - 1), 0.0)
            if not (above or count):
                continue
            lean = (y - 1) / growth if alpha > 0 else float(y - 1)
            certain = above + (count if z == 0 else 0.0)  # answers whose X is surely y or more
            total += certain
            if certain and alpha and frees_alpha and has_value:
                value += certain * math.log(growth)
            plain_b += certain * lean
            plain_bb += certain * lean * lean
            if count and z:
                t = q * growth * _RECIPROCALS[y] if growth > 1e-12 else 0.0
                inverse = 1 / ((1 - z) * t + z)
                without, pull = (1 - z) * t * inverse, rate * (1 - t) * inverse
                cross, doubt = count * rate * t * inverse * inverse, count * without * (1 - without)
                value -= count * math.log(inverse * _RECIPROCALS[y]) if has_value else 0.0
                g_pi += count * pull
                h_pi -= count * pull * pull
                h_pia -= cross
                h_pib -= cross * lean
                plain += count * without
                plain_b += count * without * lean
                plain_bb += count * without * lean * lean
                mixed += doubt
                mixed_b += doubt * lean
                mixed_bb += doubt * lean * lean
            above += count
        size += above + data[sample, 0]
        if data[sample, 0] and z:
            value += data[sample, 0] * math.log(1 - z) if has_value else 0.0
            g_pi -= data[sample, 0] * rate / (1 - z)
            h_pi -= data[sample, 0] * (rate / (1 - z)) ** 2
    ratio, ratio_1, ratio_2 = _log_ratio(alpha * mu, log_spread)
    value += total * (a if alpha < 0 else a - log_spread) - size * mu * ratio
    expected = total + plain  # the sum of X, given the answers
    if alpha < 0:
        g_a, h_aa = expected - size * mu, mixed - size * mu * spread
        return Derivatives(value, g_pi, g_a, 0.0, h_pi, h_pia, 0.0, h_aa, 0.0, -1.0)
    g_a = (expected - size * mu) / spread
    g_b = plain_b - expected * q - size * mu * mu * ratio_1
    h_aa = (mixed - (expected * alpha + size) * mu) / spread**2
    h_ab = (mixed_b - mixed * q) / spread - g_a * q
    h_bb = mixed_bb - 2 * q * mixed_b + (mixed + expected) * q * q - plain_bb - size * mu**3 * ratio_2
    return Derivatives(value, g_pi, g_a, g_b, h_pi, h_pia / spread, h_pib - h_pia * q, h_aa, h_ab, h_bb)


@inline
def _log_ratio(x: float, log1p_x: float) -> tuple[float, float, float]:
    """log(1 + x)/x and its two derivatives."""
    if abs(x) < 1e-3:
        return (
            1 - x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x / 5))),
            -1 / 2 + x * (2 / 3 - x * (3 / 4 - x * 4 / 5)),
            2 / 3 - x * (3 / 2 - x * 12 / 5),
        )
    ratio = log1p_x / x
    first = (1 / (1 + x) - ratio) / x
    return ratio, first, (-1 / (1 + x) ** 2 - 2 * first) / x


@routine
def continuous_derivatives(family: int, data: Floats, shifts: Floats, pi: float, a: float, b: float) -> Derivatives:
    """Answers X + shift·Z, with a shift for each sample, in rows that are padded with NaN.

    (a, b) is the mean and the log precision of X or of log X, or for a gamma the log mean and the log shape.
    """
    scale = math.exp(b)
    if family == GAMMA:
        digamma, trigamma = _digammas(scale)
        constants = scale, scale * b - math.lgamma(scale), b + 1 - digamma, scale - scale * scale * trigamma
    else:
        constants = scale, (b - math.log(2 * math.pi)) / 2, 0.0, 0.0
    value = g_pi = g_a = g_b = h_pi = h_pia = h_pib = h_aa = h_ab = h_bb = 0.0
    for sample in range(2):
        for y in data[sample]:
            if math.isnan(y):
                break
            log_0, a_0, b_0, aa_0, ab_0, bb_0 = _log_density(family, y, a, constants)
            log_1, a_1, b_1, aa_1, ab_1, bb_1 = _log_density(family, y - shifts[sample], a, constants)
            lesser = math.exp(-abs(log_1 - log_0))
            f_0, f_1 = (lesser, 1.0) if log_1 > log_0 else (1.0, lesser)
            inverse = 1 / ((1 - pi) * f_0 + pi * f_1)
            w_0, w_1 = (1 - pi) * f_0 * inverse, pi * f_1 * inverse
            pull, cross = (f_1 - f_0) * inverse, f_0 * f_1 * inverse * inverse
            d_a, d_b = a_1 - a_0, b_1 - b_0
            value += max(log_0, log_1) - math.log(inverse)
            g_pi += pull
            g_a = g_a + w_0 * a_0 + w_1 * a_1
            g_b = g_b + w_0 * b_0 + w_1 * b_1
            h_pi -= pull * pull
            h_pia += cross * d_a
            h_pib += cross * d_b
            h_aa += w_0 * aa_0 + w_1 * aa_1 + w_0 * w_1 * d_a * d_a
            h_ab += w_0 * ab_0 + w_1 * ab_1 + w_0 * w_1 * d_a * d_b
            h_bb += w_0 * bb_0 + w_1 * bb_1 + w_0 * w_1 * d_b * d_b
    return Derivatives(value, g_pi, g_a, g_b, h_pi, h_pia, h_pib, h_aa, h_ab, h_bb)


@inline
def _log_density(
    family: int, x: float, a: float, constants: tuple[float, float, float, float]
) -> tuple[float, float, float, float, float, float]:
    """With its derivatives by a, b, aa, ab and bb."""
    scale, constant, first, second = constants
    if family != NORMAL and x <= 0:
        return -np.inf, 0.0, 0.0, 0.0, 0.0, 0.0
    log_x = 0.0 if family == NORMAL else math.log(x)
    if family == GAMMA:
        ratio = math.exp(log_x - a)
        fit = scale * (log_x - a - ratio)
        by_a, by_b = scale * (ratio - 1), fit + scale * first
        return constant + fit - log_x, by_a, by_b, -scale * ratio, by_a, by_b + second
    gap = (x if family == NORMAL else log_x) - a
    fit = -scale * gap * gap / 2
    return constant + fit - log_x, scale * gap, fit + 0.5, -scale, scale * gap, fit


@inline
def _digammas(x: float) -> tuple[float, float]:
    """The digamma and trigamma functions, by recurrence and then their asymptotic series."""
    first = second = 0.0
    while x < 12:
        first -= 1 / x
        second += 1 / (x * x)
        x += 1
    r = 1 / (x * x)
    first += math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240)))
    return first, second + (1 + 0.5 / x + r * (1 / 6 - r * (1 / 30 - r * (1 / 42 - r / 30)))) / x
