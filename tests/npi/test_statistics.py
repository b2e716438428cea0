import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from montecarlo import FALSE_ALARM, assert_binomial, assert_same_shares
from npi import definitions
from scipy import optimize, stats

from mcengine import npi
from mcengine.errors import InputError
from mcengine.npi.statistics import Statistic

PLAIN = {
    "mean": np.mean,
    "median": np.median,
    "q0.1": lambda x: np.quantile(x, 0.1),
    "var": lambda x: np.var(x, ddof=1),
    "sd": lambda x: np.std(x, ddof=1),
    "iqr": stats.iqr,
}
each_statistic = pytest.mark.parametrize("name", PLAIN)
Y = np.array([0.3, 1.1, 1.1, 2.9, 4.0, 9.5])
EPSILON = np.linspace(0.01, 12, 25)


@each_statistic
@pytest.mark.parametrize("m", [2, 3, pytest.param(5, marks=pytest.mark.slow)])
def test_ranges_against_brute_force(name, m):
    """Every corner of the box, and for the convex variance a numerical minimum too."""
    edges = np.array(definitions.edges(Y[:4]))
    places = np.array(list(itertools.combinations_with_replacement(range(5), m)), np.int32)
    for intervals, least, most in zip(places, *Statistic.named(name, m).range(edges, places), strict=True):
        box = [(edges[i], edges[i + 1]) for i in intervals]
        values = [PLAIN[name](corner) for corner in itertools.product(*box)]
        if name in ("var", "sd"):
            values.append(PLAIN[name](optimize.minimize(np.var, np.mean(box, axis=1), bounds=box, tol=1e-14).x))
        assert (least, most) == pytest.approx((min(values), max(values)), abs=1e-6)


@each_statistic
def test_sampled_orderings_against_enumeration(name):
    epsilon = np.linspace(0, 12, 25)
    every = npi.orderings(Y, epsilon, statistic=name, n_o=math.inf, m=9)
    sampled = npi.orderings(Y, epsilon, statistic=name, n_o=100_000, m=9, rng=1)
    assert_binomial([sampled.lower, sampled.upper], 100_000, [every.lower, every.upper])


@each_statistic
def test_the_estimate_against_numpy(name):
    assert npi.orderings(Y, 1, statistic=name, rng=1).estimate == pytest.approx(PLAIN[name](Y))


def bootstrap(statistic):
    return npi.bootstrap(Y, EPSILON, statistic=statistic, n_b=500, m=9, return_samples=True, rng=1)


@each_statistic
def test_bootstrap_against_its_own_samples(name):
    found = bootstrap(name)
    distances = np.abs([PLAIN[name](sample) - PLAIN[name](Y) for sample in found.samples])
    assert (found.rp == (distances[:, None] <= EPSILON).mean(axis=0)).all()


@each_statistic
def test_bootstrap_of_a_name_against_that_of_a_function(name):
    assert (bootstrap(name).rp == bootstrap(PLAIN[name]).rp).all()


@each_statistic
def test_bootstrap_lies_between_the_bounds(name):
    rp, bounds = bootstrap(name).rp, npi.orderings(Y, EPSILON, statistic=name, n_o=math.inf, m=9)
    assert_binomial(rp, 500, rp.clip(bounds.lower, bounds.upper))


sampled_curves = st.builds(
    lambda name, y: npi.orderings(y, np.arange(0, 60, 0.5), statistic=name, n_o=200, rng=1),
    st.sampled_from(list(PLAIN)),
    st.lists(st.integers(-20, 20), min_size=2, max_size=30),
)


@given(sampled_curves)
def test_the_lower_bound_is_below_the_upper(result):
    assert (result.lower <= result.upper).all()


@given(sampled_curves)
def test_bounds_rise_with_epsilon(result):
    assert (np.diff([result.lower, result.upper]) >= 0).all()


@given(
    st.sampled_from(list(PLAIN)),
    st.lists(st.integers(-20, 20), min_size=2, max_size=30),
    st.integers(-1000, 1000),
)
def test_bounds_do_not_depend_on_shift_and_scale(name, y, shift):
    epsilon = np.arange(0, 60, 0.5)
    plain = npi.orderings(y, epsilon, statistic=name, n_o=200, rng=1)
    moved = npi.orderings(
        np.multiply(y, 0.1) + shift, epsilon * 0.1 ** (1 + (name == "var")), statistic=name, n_o=200, rng=1
    )
    np.testing.assert_array_equal([plain.lower, plain.upper], [moved.lower, moved.upper])


def literal_with_tails(y, m, is_half_line, rng):
    points = sorted(y)
    for _ in range(m):
        n, chosen = len(points), rng.integers(len(points) + 1)
        if is_half_line and chosen in (0, n):
            value = rng.uniform(0, points[0]) if chosen == 0 else points[-1] * (1 + rng.exponential() / np.log(n + 1))
        elif chosen in (0, n):
            centre = (points[0] + points[-1]) / 2
            value = centre + np.sign(chosen - 0.5) * (points[-1] - centre) * stats.norm._isf(
                rng.random() / (n + 1)
            ) / stats.norm._isf(1 / (n + 1))
        else:
            value = rng.uniform(points[chosen - 1], points[chosen])
        points = sorted([*points, value])
    return (sum(points) - sum(y)) / m


@pytest.mark.parametrize("support", [pytest.param("unbounded", marks=pytest.mark.slow), (0, math.inf)])
def test_tails_against_the_literal_procedure(support):
    rng = np.random.default_rng(1)
    means = [literal_with_tails(Y.tolist(), 8, support != "unbounded", rng) for _ in range(10_000)]
    samples = npi.bootstrap(Y, 1, n_b=100_000, m=8, support=support, return_samples=True, rng=2).samples
    assert stats.ks_2samp(samples.mean(axis=1), means).pvalue > FALSE_ALARM


@pytest.mark.parametrize(("support", "stays_positive"), [("unbounded", False), ((0, math.inf), True)])
def test_only_a_half_line_keeps_resamples_positive(support, stays_positive):
    samples = npi.bootstrap(Y, 1, n_b=100_000, m=8, support=support, return_samples=True, rng=2).samples
    assert (samples.min() > 0) == stays_positive


def test_a_half_line_that_ends_above_mirrors_one_that_starts_below():
    first, second = (
        npi.bootstrap(y, [1, 3], n_b=10**5, support=ends, rng=1).rp
        for y, ends in ((Y, (0, math.inf)), (-Y, (-math.inf, 0)))
    )
    assert_same_shares(first, 10**5, second, 10**5)


def test_the_default_support_is_the_finite_support():
    assert (
        npi.orderings(Y, 3, n_o=math.inf, support=npi.finite_support(Y)).lower
        == npi.orderings(Y, 3, n_o=math.inf).lower
    )


def test_resamples_fill_a_known_support():
    samples = npi.bootstrap(Y, 1, support=(0, 10), return_samples=True, rng=1).samples
    assert 0 < samples.min() < 0.3 < 9.5 < samples.max() < 10


def test_the_next_observation():
    assert npi.probability([1, 2, 3], (1, 3)) == (0.5, 0.5)
    assert npi.probability([1, 2, 3], [(1.5, 2), (0, 1.7), (2.2, 2.3)]) == (0.25, 0.75)
    assert npi.probability([1, 2, 3], (-math.inf, 1.5)) == (0.25, 0.5)
    assert npi.probability([1, 2, 2], (2, 2)) == (0.25, 0.25)
    assert npi.probability([1, 2, 3], (0, 1), support=(0, 9)) == (0.25, 0.25)


def test_the_least_epsilon_of_the_bootstrap_is_a_quantile_of_its_distances():
    found = npi.bootstrap(
        Y,
        1,
        n_b=1000,
        return_samples=True,
        rng=np.random.SeedSequence(np.random.default_rng(1).integers(0, 2**64, 4, np.uint64).tolist()),
    )
    assert npi.least_epsilon(Y, 0.9, of="bootstrap", n_b=1000, rng=1) == pytest.approx(
        np.sort(abs(found.samples.mean(axis=1) - Y.mean()))[899]
    )


def test_the_least_epsilon_can_be_zero():
    assert npi.least_epsilon([1, 2, 3], 0.5, of="upper", n_o=math.inf) == 0


def test_the_least_epsilon_inverts_the_exact_lower_bound():
    y = stats.norm.ppf(np.arange(1, 61) / 61)
    assert npi.orderings(y, npi.least_epsilon(y, 0.9, n_o=math.inf), n_o=math.inf).lower == pytest.approx(0.9, abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: npi.bootstrap(Y, 1, statistic="medain"), "Did you mean 'median'"),
        (lambda: npi.bootstrap(Y, 1, statistic="q25"), "not known"),
        (lambda: npi.bootstrap(Y, 1, statistic=np.sort), "one finite number"),
        (lambda: npi.orderings(Y, 1, statistic="var", m=1), "two future values"),
        (lambda: npi.orderings(Y, 1, support="unbounded"), "finite support"),
        (lambda: npi.orderings(Y, 1, support=(1, 20)), "0.3 lies outside"),
        (lambda: npi.orderings(Y, 1, support=(20, 0)), "ends in order"),
        (lambda: npi.probability(Y, (2, 1)), "ends in order"),
        (lambda: npi.least_epsilon(Y, 90), "up to 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
