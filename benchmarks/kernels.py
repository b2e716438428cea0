"""The functions of `mc.npi` on one core, with 61 values of ε."""

import math
from functools import partial

import numba
import numpy as np
import plain_npi
from plain_npi import EPSILON, STATISTICS
from scipy import stats
from timing import Row

from mcengine import npi
from mcengine._random import simd
from mcengine._random.bits import next_bits
from mcengine._random.streams import seeded_states

SIZES = (5, 370, 3700, 100_000)
rng = np.random.default_rng(1)


def draws(n):
    return min(10_000, 10**7 // n)


def ours(function, n, statistic="mean"):
    count = {"n_b" if function == "bootstrap" else "n_o": draws(n)}
    return partial(getattr(npi, function), rng.lognormal(size=n), EPSILON, statistic=statistic, rng=rng, **count)


def against_numpy(function, statistic, n):
    plain = partial(getattr(plain_npi, function), [rng.lognormal(size=n)], draws(n), rng, STATISTICS[statistic])
    return ours(function, n, statistic), plain


def against_scipy(n):
    theirs = partial(stats.bootstrap, [rng.lognormal(size=n)], np.mean, n_resamples=draws(n), method="percentile")
    return ours("bootstrap", n), theirs


@numba.njit
def _random_words(stream, count):
    state = simd.load_lanes(stream)
    for _ in range(0, count, simd.LANES):
        _, state = next_bits(state)
    simd.save_lanes(stream, state)


def against_bits(function, bits_each, n):
    (stream,) = simd.widen(seeded_states(1))
    return ours(function, n), partial(_random_words, stream, n * draws(n) * bits_each // 64)


def exact(n):
    y, epsilon = stats.norm.ppf(np.arange(1, n + 1) / (n + 1)), np.linspace(0, 6 / n**0.5, 61)
    return partial(npi.orderings, y, epsilon, n_o=math.inf), partial(npi.orderings, y, epsilon, n_o=10**6)


def rows():
    for function, bits_each in (("bootstrap", 64), ("orderings", 2)):
        for statistic in STATISTICS:
            yield Row(
                f"`npi.{function}`, {statistic}", "NumPy", "n", SIZES, partial(against_numpy, function, statistic)
            )
        floor = partial(against_bits, function, bits_each)
        yield Row(f"`npi.{function}`, mean", "limit: its random bits", "n", SIZES, floor)
    yield Row("`npi.bootstrap`, mean", "SciPy's ordinary bootstrap", "n", SIZES, against_scipy)
    yield Row("`npi.orderings`, exact", "our sampler, 10⁶ orderings", "n", (5, 37, 370, 3700), exact)
