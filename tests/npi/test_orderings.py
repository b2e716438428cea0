import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from montecarlo import FALSE_ALARM, assert_binomial, assert_same_shares
from npi import definitions
from scipy import stats

from mcengine import npi
from mcengine._random import simd
from mcengine._random.streams import seeded_states
from mcengine.errors import InputError
from mcengine.npi.kernels.orderings import sample_orderings
from mcengine.npi.support import Intervals

small_samples = st.lists(st.integers(-6, 6), min_size=2, max_size=6)


def test_table_5_with_distances_equal_to_epsilon():
    y = stats.norm(3.1, math.sqrt(8.1673)).ppf([0.25, 0.5, 0.75])
    result = npi.orderings(y, np.arange(7) * (y[1] - y[0]) / 3, n_o=math.inf)
    assert result.lower.tolist() == [0, 0, 0.3, 0.6, 0.8, 0.9, 1]
    assert result.upper.tolist() == [0.6, 0.8, 0.9, 1, 1, 1, 1]


def test_enumeration_has_no_standard_error():
    result = npi.orderings([1, 2, 3], [0.5, 1], n_o=math.inf)
    assert not result.lower_se.any()


@given(small_samples, st.integers(1, 5), st.sampled_from([0, 1e6]), st.sampled_from([1, 0.1, 1 / 3]))
def test_enumeration_against_rational_arithmetic_under_shift_and_scale(y, m, shift, scale):
    epsilon = [Fraction(k, len(y) * m) for k in range(60)]  # every one of them is a possible distance
    result = npi.orderings(np.multiply(y, scale) + shift, np.array(epsilon, float) * scale, n_o=math.inf, m=m)
    assert [result.lower.tolist(), result.upper.tolist()] == definitions.exact_bounds(y, m, epsilon)


@pytest.mark.parametrize(("n", "m"), [(2, 1), (3, 3), (9, 9), (5, 70), (70, 3), (2, 700), (700, 2), (64, 1)])
def test_sampling_against_enumeration_on_tied_data(n, m):
    y = np.random.default_rng(n).poisson(3, n) * 0.1
    epsilon = np.arange(40) / 120
    exact = npi.orderings(y, epsilon, n_o=math.inf, m=m)
    sampled = npi.orderings(y, epsilon, n_o=200_000, m=m, rng=1)
    assert_binomial([sampled.lower, sampled.upper], 200_000, [exact.lower, exact.upper])


@pytest.mark.parametrize(("n", "m"), [(32, 32), pytest.param(100, 100, marks=pytest.mark.slow), (150, 41), (41, 150)])
def test_sampling_against_the_literal_procedure(n, m):
    rng = np.random.default_rng(m)
    y = rng.lognormal(size=n).tolist()
    distances = np.array(
        [definitions.ordering_distances(y, definitions.random_ordering(n, m, rng)) for _ in range(5000)]
    )
    epsilon = np.quantile(distances[:, 0], np.linspace(0.03, 0.9, 15))
    found = npi.orderings(y, epsilon, n_o=200_000, m=m, rng=2)
    expected = (distances.T[:, :, None] <= epsilon).mean(axis=1)
    assert_same_shares(np.array([found.lower, found.upper]), 200_000, expected, 5000)


@pytest.mark.parametrize(
    ("n", "m"), [(5, 5), (3, 11), (11, 3), (63, 1), pytest.param(2, 70, marks=pytest.mark.slow), (600, 1)]
)
def test_every_ordering_is_equally_likely(n, m):
    intervals = Intervals.of(np.random.default_rng(1).normal(size=(1, n)), m)
    _, (places,) = sample_orderings(intervals, simd.widen(seeded_states(1)), 160_000, True)
    counts = Counter(map(bytes, places)).values()
    assert len(counts) == math.comb(n + m, m)
    assert stats.chisquare(list(counts)).pvalue > FALSE_ALARM


sampled_curves = st.builds(
    lambda y, m: npi.orderings(y, np.linspace(0, 400, 50), n_o=300, m=m, rng=1),
    st.lists(st.floats(-100, 100), min_size=2, max_size=80),
    st.integers(1, 80),
)


@given(sampled_curves)
def test_the_lower_bound_is_below_the_upper(result):
    assert (result.lower <= result.upper).all()


@given(sampled_curves)
def test_bounds_rise_to_one_with_epsilon(result):
    assert (np.diff([result.lower, result.upper]) >= 0).all()
    assert result.lower[-1] == 1


def test_listing_has_each_ordering_once():
    y = [1.0, 2.5, 7.0]
    listing = npi.all_orderings(y, m=4)
    assert len({tuple(row) for row in listing.counts}) == len(listing.counts) == math.comb(7, 3)


def test_listed_means_follow_from_the_counts():
    y = [1.0, 2.5, 7.0]
    listing = npi.all_orderings(y, m=4)
    assert listing.lower_mean == pytest.approx(listing.counts @ definitions.edges(y)[:-1] / 4)
    assert listing.upper_mean == pytest.approx(listing.counts @ definitions.edges(y)[1:] / 4)


def test_too_many_orderings_are_not_listed():
    with pytest.raises(InputError, match="too many orderings"):
        npi.all_orderings(np.arange(30))


def test_all_orderings_of_a_large_sample_are_only_for_the_mean():
    with pytest.raises(InputError, match="finite n_o"):
        npi.orderings(np.arange(100), 1, statistic="median", n_o=math.inf)
