import numpy as np
import pytest
from montecarlo import assert_binomial, assert_same_shares
from npi import definitions

from mcengine import npi
from mcengine.errors import InputError

EXAMPLE_6_1 = [-4.1301, 6.8179, 0.6544, -0.4341, -0.1113]


def test_support_against_example_6_1():
    assert npi.finite_support(EXAMPLE_6_1) == pytest.approx((-10.2936, 12.9814))


@pytest.mark.parametrize(
    ("y", "m"),
    [
        (EXAMPLE_6_1, 5),
        pytest.param([0, 1], 40, marks=pytest.mark.slow),
        ([1, 1, 1, 2, 2, 7], 8),
        pytest.param(np.random.default_rng(0).lognormal(size=30), 30, marks=pytest.mark.slow),
        (np.random.default_rng(0).exponential(size=60), 3),
    ],
)
def test_distribution_against_the_literal_procedure(y, m):
    rng = np.random.default_rng(1)
    distances = np.abs([np.mean(definitions.bootstrap_sample(y, m, rng)) - np.mean(y) for _ in range(5000)])
    epsilon = np.quantile(distances, np.linspace(0.03, 0.97, 20))
    found = npi.bootstrap(y, epsilon, n_b=200_000, m=m, rng=2).rp
    assert_same_shares(found, 200_000, (distances[:, None] <= epsilon).mean(axis=0), 5000)


def test_one_future_value_against_its_closed_form():
    ends, epsilon = np.array(definitions.edges(EXAMPLE_6_1)) - np.mean(EXAMPLE_6_1), np.linspace(0, 13, 27)
    levels = np.linspace(0, 1, ends.size)
    expected = np.interp(epsilon, ends, levels) - np.interp(-epsilon, ends, levels)
    assert_binomial(npi.bootstrap(EXAMPLE_6_1, epsilon, n_b=10**6, m=1, rng=3).rp, 10**6, expected)


@pytest.fixture(scope="module")
def runs():
    return [npi.bootstrap(EXAMPLE_6_1, 2.0, n_b=600, rng=seed) for seed in range(1, 2001)]


def test_standard_error_is_the_spread_over_seeds(runs):
    spread = np.std([run.rp for run in runs], ddof=1)
    assert spread == pytest.approx(np.mean([run.se for run in runs]), rel=4 / np.sqrt(2 * 2000))


def test_intervals_cover_a_long_run(runs):
    truth = npi.bootstrap(EXAMPLE_6_1, 2.0, n_b=10**7, rng=0).rp
    assert_binomial(np.mean([run.ci.lower <= truth <= run.ci.upper for run in runs]), 2000, 0.95)


def test_everything_is_within_an_infinite_epsilon():
    assert npi.bootstrap(EXAMPLE_6_1, np.inf, rng=1).rp == 1


def test_a_result_with_long_arrays_has_a_short_repr():
    assert len(repr(npi.bootstrap(EXAMPLE_6_1, np.linspace(0, 3, 500), return_samples=True, rng=1))) < 600


def test_wilson_interval_does_not_collapse():
    assert npi.bootstrap([1, 2], 100, n_b=100, rng=1).ci == pytest.approx((0.963007, 1), abs=1e-6)


def test_the_interval_of_equation_32_collapses():
    assert npi.bootstrap([1, 2], 100, n_b=100, interval="wald", rng=1).ci == (1, 1)


def test_result_follows_the_shape_and_order_of_epsilon():
    flat = npi.bootstrap(EXAMPLE_6_1, [0.5, 1, 2, np.inf], rng=1).rp
    assert (npi.bootstrap(EXAMPLE_6_1, [[2, 1], [0.5, 1]], rng=1).rp == flat[[[2, 1], [0, 1]]]).all()
    assert npi.bootstrap(EXAMPLE_6_1, 1, rng=1).rp == flat[1]


def test_a_constant_sample_always_reproduces():
    assert npi.bootstrap([0.1] * 7, 0, rng=1).rp == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": [1.0]}, "too small"),
        ({"y": [1, np.nan, 2]}, r"y\[1\] is nan"),
        ({"y": [[1, 2], [3, 4]]}, "flat list"),
        ({"y": ["a", "b"]}, "numbers only"),
        ({"y": [-1e300, 1e300]}, "Rescale"),
        ({"epsilon": -1}, "epsilon = -1"),
        ({"epsilon": [np.nan]}, "epsilon = nan"),
        ({"epsilon": []}, "empty"),
        ({"m": 0}, "m = 0"),
        ({"m": 2.5}, "whole number"),
        ({"level": 95}, "0.95"),
        ({"interval": "wilsen"}, "Did you mean 'wilson'"),
        ({"rng": -1}, "rng = -1"),
    ],
)
@pytest.mark.parametrize("procedure", [npi.bootstrap, npi.orderings])
def test_bad_input_is_named(procedure, changes, message):
    with pytest.raises(InputError, match=message):
        procedure(**{"y": [1, 2, 3], "epsilon": 1} | changes)
