"""Each compiled kernel against its definition in NumPy."""

import math

import numba
import numpy as np
import pytest
from montecarlo import assert_same_shares
from npi import definitions
from numpy.testing import assert_allclose, assert_array_equal

from mcengine._random import simd
from mcengine._random.bits import next_bits
from mcengine._random.streams import seeded_states
from mcengine.npi.inversion import Counts
from mcengine.npi.kernels import bootstrap, fourier, orderings, statistics
from mcengine.npi.support import Bounds, Intervals
from mcengine.npi.threshold_counts import ThresholdCounts, Thresholds

TIED_EDGES = np.array([-1.5, 0.3, 1.1, 1.1, 2.9, 4.7])


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def streams():
    return simd.widen(seeded_states(1, 2))


def test_widen_against_its_definition(streams):
    assert_array_equal(streams, [definitions.widen(state) for state in seeded_states(1, 2)])


def test_scalar_and_vector_generators_against_numpy(streams):
    @numba.njit
    def draw(stream, bits):
        state = simd.load_lanes(stream)
        for step in range(len(bits)):
            vector, state = next_bits(state)
            simd.store(bits, step * simd.LANES, vector)

    bits = np.empty((100, simd.LANES), np.uint64)
    draw(streams[0], bits)
    assert_array_equal(bits, definitions.lane_bits(definitions.widen(seeded_states(1)[0]), 100))


@pytest.mark.parametrize("m", [1, 8, 21])
def test_bounded_resamples_against_their_definition(rng, streams, m):
    intervals = Intervals.of(rng.normal(size=(2, 6)).round(1), m)
    expected = []
    for edges, stream in zip(intervals.edges, streams, strict=True):
        bits = definitions.lane_bits(stream, 10 * math.ceil(m / simd.LANES)).reshape(10, -1)[:, :m]
        expected.append([definitions.bounded_resample(edges, uniforms) for uniforms in (bits >> 12) / 2**52])
    means, values = bootstrap.resample(intervals, streams, 10, keeps_values=True)
    assert_allclose(values, expected, atol=1e-13)
    assert_allclose(means, np.mean(expected, axis=2), atol=1e-13)


@pytest.mark.parametrize("ends", [(-math.inf, math.inf), (-9, math.inf), (-math.inf, 9)])
def test_unbounded_resamples_against_their_definition(rng, streams, ends):
    intervals = Intervals.of(rng.normal(size=(2, 4)), 7, Bounds(*ends))
    expected = []
    for edges, stream in zip(intervals.edges, streams, strict=True):
        uniforms = definitions.open_uniforms(stream[:4])
        expected.append([definitions.unbounded_resample(edges, 7, uniforms) for _ in range(20)])
    _, values = bootstrap.resample(intervals, streams, 20, keeps_values=True)
    assert_allclose(values, expected, atol=1e-12)


@pytest.mark.parametrize(("n", "m"), [(2, 3), (4, 2)])
def test_random_orderings_against_their_definition_in_distribution(rng, streams, n, m):
    def shares(drawn):
        return (np.array(drawn)[:, None] == definitions.all_orderings(n, m)).all(axis=2).mean(axis=0)

    _, places = orderings.sample_orderings(Intervals.of(rng.normal(size=(1, n)), m), streams, 20_000, True)
    expected = shares([definitions.random_ordering(n, m, rng) for _ in range(5000)])
    assert_same_shares(shares(places[0]), 20_000, expected, 5000)


@pytest.mark.parametrize(("n", "m"), [(5, 5), (3, 11), (63, 1), (2, 70), (600, 1), (300, 400)])
def test_the_means_of_random_orderings_against_their_definition(rng, streams, n, m):
    intervals = Intervals.of(rng.normal(size=(2, n)), m)
    means, places = orderings.sample_orderings(intervals, streams, 70, True)
    for row, edges in enumerate(intervals.edges):
        assert_allclose(means[:, row], definitions.mean_range(edges, places[row]), rtol=0, atol=1e-12)


@pytest.mark.parametrize("m", [1, 4, 7])
def test_a_walk_in_two_parts_against_all_orderings(rng, m):
    edges = np.sort(rng.normal(size=6))
    expected = definitions.mean_range(edges, definitions.all_orderings(4, m))
    walk = orderings.Walk.start(4, m)
    first, depth = orderings.next_means(edges, m, walk, 0, 3)
    rest, _ = orderings.next_means(edges, m, walk, depth, expected.shape[1] - 3)
    found = np.hstack([first, rest])
    assert_allclose(found[:, found[0].argsort()], expected[:, expected[0].argsort()], atol=1e-13)


def test_variances_against_their_definition(rng):
    values, found = 1e6 + rng.normal(size=(5, 9)), np.empty(5)
    statistics.variances(values, found)
    assert_allclose(found, definitions.variances(values), rtol=1e-12)


@pytest.mark.parametrize("places", [[2], [0, 1], [0, 1, 3, 4]])
def test_a_linear_range_against_its_definition(rng, places):
    every, weights = definitions.all_orderings(4, 5), rng.normal(size=len(places))
    found = np.empty((2, len(every)))
    statistics.linear_range(TIED_EDGES, every, np.array(places), weights, found)
    expected = [definitions.linear_range(TIED_EDGES, ordering, places, weights) for ordering in every]
    assert_allclose(found.T, expected, atol=1e-13)


@pytest.mark.parametrize("m", [2, 3, 5])
def test_a_variance_range_against_its_definition(m):
    every = definitions.all_orderings(4, m)
    found = np.empty((2, len(every)))
    statistics.variance_range(TIED_EDGES, every, found)
    assert_allclose(found.T, [definitions.variance_range(TIED_EDGES, ordering) for ordering in every], atol=1e-13)


def test_binned_shares_against_their_definition(rng):
    distances, epsilon = rng.exponential(size=(2, 900)).round(1), np.array([1.0, 0.0, 0.3, np.inf, 0.3])
    stops, slack = np.array([900, 10, 450]), np.array([0.0, 0.15])
    counts = ThresholdCounts(Thresholds.of(epsilon), stops, slack)
    counts.add(distances[:, :300].copy())
    counts.add(distances[:, 300:].copy())
    expected = [definitions.shares_within(distances[row], epsilon, stops, slack[row]) for row in range(2)]
    assert_array_equal(counts.shares(), expected)


def test_the_lookup_by_resultant_against_its_definition(rng):
    phases, table = rng.normal(0, 0.05, 13), rng.random(1025)
    assert_array_equal(fourier.by_resultant(phases, 200, table), definitions.by_resultant(phases, 200, table))


@pytest.mark.parametrize(("size", "m"), [(5, 9), (80, 80)])
@pytest.mark.parametrize(("ks", "last"), [([0, 1, 2, 9, 500], 2), ([*range(0, 780, 3), 2000], 0)])
def test_integrals_against_their_definition(rng, size, m, ks, last):
    counts = Counts(size, m)
    phases, second = rng.normal(0, 0.02, (2, size))
    expected = definitions.integrals(phases, ks, second, last, m, counts._nodes)
    at_zero = definitions.integrals(phases, [0], second, 0, m, counts._nodes)
    # Nodes are left out where the integrand is below e⁻²⁴.
    assert_allclose(counts.characteristic(phases, np.array(ks), second, last), expected / at_zero, rtol=0, atol=1e-9)


def test_a_series_against_its_definition(rng):
    ks, turns = np.array([1, 2, 7, 200, 900, 901]), rng.random(5)
    terms = rng.normal(size=(2, 6)) + 1j * rng.normal(size=(2, 6))
    assert_allclose(fourier.series(ks, terms, turns), definitions.series(ks, terms, turns), atol=1e-11)
