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


def test_against_independent_figures(shared_rows):
    for row in shared_rows("reference/paper_orderings.csv"):
        found = npi.orderings(
            representative(int(row["n"]), float(row["variance"])), float(row["epsilon"]), n_o=math.inf
        )
        assert (found.lower, found.upper) == pytest.approx(
            (float(row["exact_lower"]), float(row["exact_upper"])), abs=2e-5
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "m"),
    [
        (13, 13),
        (40, 5),
        pytest.param(6, 50, marks=pytest.mark.slow),
        pytest.param(15, 15, marks=pytest.mark.slow),
    ],
)
def test_inversion_never_claims_more_than_enumeration_shows(kind, n, m):
    """Small samples are the roughest, and their truth is known."""
    y = messy_sample(kind, n, np.random.default_rng(n))
    epsilon = np.append(np.linspace(0, 1.5 * y.std(), 25), np.arange(1, 8) / m)
    truth = npi.orderings(y, epsilon, n_o=math.inf, m=m)
    (lower, upper, error), _ = exact._Laws([Intervals.of(y[None], m)], 3e-4).invert(epsilon, 2**15, 1e-5)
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


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(-1e4, 1e4), st.floats(1e-3, 1e3))
def test_order_monotony_and_invariance(seed, shift, scale):
    y, epsilon = np.random.default_rng(seed).normal(size=60), np.linspace(0, 1.2, 30)
    plain, moved = (
        npi.orderings(y, epsilon, n_o=math.inf),
        npi.orderings(shift + scale * y, scale * epsilon, n_o=math.inf),
    )
    assert (plain.lower <= plain.upper).all()
    assert (np.diff([plain.lower, plain.upper]) >= 0).all()
    assert (np.abs([plain.lower - moved.lower, plain.upper - moved.upper]) <= plain.error + moved.error).all()


def test_a_value_does_not_depend_on_the_others_asked_for():
    groups = [Intervals.of(np.random.default_rng(1).gamma(4, size=(1, 40)), 40)]
    together = exact.exact_shares(groups, np.array([0.05, 0.2, 0.9]))
    assert together.lower.tolist() == [exact.exact_shares(groups, np.array([e])).lower[0] for e in (0.05, 0.2, 0.9)]
