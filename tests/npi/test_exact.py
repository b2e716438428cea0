import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from montecarlo import assert_within_error
from scipy import stats

from mcengine import npi
from mcengine.npi import exact
from mcengine.npi.support import Intervals


def representative(n, variance):
    return stats.norm(0, math.sqrt(variance)).ppf(np.arange(1, n + 1) / (n + 1))


def messy_sample(kind, n, rng):
    return {
        "skewed": lambda: rng.lognormal(size=n),
        "tied": lambda: rng.choice(rng.normal(size=n // 3), n),
        "rounded": lambda: 1000 + rng.gamma(3, size=n).round(1),
        "whole": lambda: rng.poisson(3, n) * 1.0,
        "whole but one": lambda: np.append(rng.poisson(3, n - 1), rng.random()),
        "outlier": lambda: np.append(rng.normal(size=n - 1), 10 ** rng.uniform(1, 4)),
        "mostly zero": lambda: np.append(np.zeros(n - 4), rng.lognormal(size=4)),
    }[kind]()


KINDS = ["skewed", "tied", "rounded", "whole", "whole but one", "outlier", "mostly zero"]


def test_the_limit_of_table_8():
    found = npi.orderings(representative(30, 4.002 / 0.49), 1, n_o=math.inf)
    assert (found.lower, found.upper) == pytest.approx((0.749639, 0.918428), abs=1e-6)
    assert found.error <= 1e-4


# The settings of the paper's Tables 7 and 9 to 14, with bounds that were computed independently to about 10⁻⁵.
INDEPENDENT = [
    (5, 8.1673, 1, 0.16667, 0.78571),
    (30, 8.1673, 1, 0.74964, 0.91843),
    (100, 8.1673, 1, 0.97903, 0.99319),
    (1000, 8.1673, 1, 1.0, 1.0),
    (100, 4.5376, 0.1, 0.12437, 0.39912),
    (100, 4.5376, 0.7, 0.96927, 0.98936),
    (300, 4.5376, 0.1, 0.35399, 0.51598),
    (300, 4.5376, 0.7, 0.99989, 0.99997),
    (500, 4.5376, 0.1, 0.48282, 0.60129),
    (500, 4.5376, 0.7, 1.0, 1.0),
    (100, 7.3573, 0.1, 0.06674, 0.34736),
    (100, 7.3573, 0.7, 0.90436, 0.95958),
    (300, 7.3573, 0.1, 0.26241, 0.43496),
    (300, 7.3573, 0.7, 0.9976, 0.99901),
    (500, 7.3573, 0.1, 0.37428, 0.50588),
    (500, 7.3573, 0.7, 0.99993, 0.99997),
    (100, 6.6221, 0.1, 0.07816, 0.35774),
    (100, 6.6221, 0.7, 0.92237, 0.96841),
    (300, 6.6221, 0.1, 0.28087, 0.45148),
    (300, 6.6221, 0.7, 0.99864, 0.99947),
    (500, 6.6221, 0.1, 0.39651, 0.52566),
    (500, 6.6221, 0.7, 0.99997, 0.99999),
    (100, 6.1796, 0.1, 0.08599, 0.36482),
    (100, 6.1796, 0.7, 0.93303, 0.97346),
    (300, 6.1796, 0.1, 0.29344, 0.46268),
    (300, 6.1796, 0.7, 0.99909, 0.99965),
    (500, 6.1796, 0.1, 0.41155, 0.53898),
    (500, 6.1796, 0.7, 0.99998, 0.99999),
    (100, 13.7664, 0.1, 0.01418, 0.29475),
    (100, 13.7664, 0.7, 0.7597, 0.87871),
    (300, 13.7664, 0.1, 0.16846, 0.34937),
    (300, 13.7664, 0.7, 0.97193, 0.98554),
    (500, 13.7664, 0.1, 0.25885, 0.40124),
    (500, 13.7664, 0.7, 0.99607, 0.99799),
]


@pytest.mark.parametrize(("n", "variance", "epsilon", "lower", "upper"), INDEPENDENT)
def test_against_independent_figures(n, variance, epsilon, lower, upper):
    found = npi.orderings(representative(n, variance), epsilon, n_o=math.inf)
    assert (found.lower, found.upper) == pytest.approx((lower, upper), abs=2e-5)


def rough_cases():
    for kind in KINDS:
        is_heavy = kind in ("tied", "whole but one", "mostly zero")
        yield pytest.param(kind, 13, 13, marks=[pytest.mark.slow] if is_heavy else [])
        yield pytest.param(kind, 40, 5, marks=[pytest.mark.slow] if is_heavy else [])
        yield pytest.param(kind, 6, 50, marks=pytest.mark.slow)
        yield pytest.param(kind, 15, 15, marks=pytest.mark.slow)


@pytest.mark.parametrize(("kind", "n", "m"), list(rough_cases()))
def test_inversion_never_claims_more_than_enumeration_shows(kind, n, m):
    """Small samples are the roughest, and their truth is known."""
    y = messy_sample(kind, n, np.random.default_rng(n))
    epsilon = np.append(np.linspace(0, 1.5 * y.std(), 25), np.arange(1, 8) / m)
    truth = npi.orderings(y, epsilon, n_o=math.inf, m=m)
    (lower, upper), error, _ = exact._FutureMeans([Intervals.of(y[None], m)], 3e-4).invert(epsilon, 2**15, 1e-5)
    assert truth.method == "enumeration"
    assert (np.abs([lower - truth.lower, upper - truth.upper]) <= error).all()


def check_against_sampling(kind, seed, tolerance, orderings):
    rng = np.random.default_rng(seed)
    y = messy_sample(kind, int(rng.integers(16, 90)), rng)
    epsilon = np.append(np.linspace(0, 3 * y.std() / math.sqrt(y.size), 8), [0.2, 0.5])
    found, sampled = (
        npi.orderings(y, epsilon, n_o=math.inf, tolerance=tolerance),
        npi.orderings(y, epsilon, n_o=orderings, rng=seed + 10),
    )
    assert (found.error <= tolerance).all()
    bounds = np.array([found.lower, found.upper])
    assert_within_error(
        [sampled.lower, sampled.upper],
        bounds,
        np.sqrt((bounds * (1 - bounds) + 1 / orderings) / orderings),
        found.error,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_messy_samples_against_sampling(kind):
    check_against_sampling(kind, 0, 2e-3, 2 * 10**6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_messy_samples_against_a_long_run(kind):
    check_against_sampling(kind, 1, 1e-4, 2 * 10**8)


@pytest.fixture(scope="module", params=range(3))
def curves(request):
    return npi.orderings(np.random.default_rng(request.param).normal(size=60), np.linspace(0, 1.2, 30), n_o=math.inf)


def test_the_lower_bound_is_below_the_upper(curves):
    assert (curves.lower <= curves.upper).all()


def test_bounds_rise_with_epsilon(curves):
    assert (np.diff([curves.lower, curves.upper]) >= 0).all()


@pytest.mark.slow
@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(-1e4, 1e4), st.floats(1e-3, 1e3))
def test_bounds_do_not_depend_on_shift_and_scale(seed, shift, scale):
    y, epsilon = np.random.default_rng(seed).normal(size=60), np.linspace(0, 1.2, 30)
    plain, moved = (
        npi.orderings(y, epsilon, n_o=math.inf),
        npi.orderings(shift + scale * y, scale * epsilon, n_o=math.inf),
    )
    assert (np.abs([plain.lower - moved.lower, plain.upper - moved.upper]) <= plain.error + moved.error).all()


def test_a_value_does_not_depend_on_the_others_asked_for():
    groups = [Intervals.of(np.random.default_rng(1).gamma(4, size=(1, 40)), 40)]
    together = exact.exact_shares(groups, np.array([0.05, 0.2, 0.9]))
    assert together.lower.tolist() == [exact.exact_shares(groups, np.array([e])).lower[0] for e in (0.05, 0.2, 0.9)]
