"""The kernels against their definitions. Those of maximum likelihood have a file of their own."""

import numpy as np
import pytest
from designs import definitions
from montecarlo import FALSE_ALARM, assert_binomial
from scipy import stats

from mcengine._random.streams import seeded_states
from mcengine.designs import Draws
from mcengine.designs.free_pmf import best_pmf
from mcengine.designs.moments import mean_scores, row_moments


def test_uniform_values_are_those_of_numpys_sfc64():
    expected = [definitions.uniform(state, 50) for state in seeded_states(1, 3)]
    draws = Draws(seeded_states(1, 3))
    assert np.array_equal(np.hstack([draws.uniform(20), draws.uniform(30)]), expected)


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (lambda draws, n: draws.uniform(n), stats.uniform()),
        (lambda draws, n: draws.normal(n, 3, 2), definitions.normal(3, 2)),
        *((lambda draws, n, a=a: draws.gamma(n, a, 2), definitions.gamma(a, 2)) for a in (0.05, 0.9, 1, 3.4, 1e6)),
    ],
)
def test_variates_fill_fine_classes_and_far_tails_as_they_should(draw, distribution):
    values = np.sort(draw(Draws(seeded_states(1, 1000)), 5000), axis=None)
    tail = np.geomspace(4e-6, 5e-4, 8)
    shares = np.concatenate([tail, np.arange(1, 1000) / 1000, 1 - tail[::-1]])
    counts = np.diff(np.searchsorted(values, distribution.ppf(shares)), prepend=0, append=values.size)
    expected = values.size * np.diff(shares, prepend=0, append=1)
    assert stats.chisquare(counts, expected).pvalue > FALSE_ALARM
    assert np.abs((counts - expected) / np.sqrt(expected)).max() < stats.norm.isf(FALSE_ALARM / counts.size / 2)


@pytest.mark.parametrize(("size", "chance"), [(7, 0.3), (500, 0.01), (500, 0.4), (500, 0.9), (200_000, 0.25)])
def test_counts_against_the_binomial(size, chance):
    counts = Draws(seeded_states(1, 100_000)).multinomial(
        np.array([size]), np.array([[0.1 * (1 - chance), chance, 0.9 * (1 - chance)]])
    )
    assert (counts.sum(axis=2) == size).all()
    cuts = np.unique(stats.binom.ppf(np.linspace(0.01, 0.99, 25), size, chance))
    assert_binomial((counts[:, 0, 1, None] <= cuts).mean(axis=0), 100_000, stats.binom.cdf(cuts, size, chance))


@pytest.mark.parametrize("size", [4, 40])
def test_joint_counts_against_the_multinomial(size):
    chances, runs = np.array([0.1, 0.6, 0.3]), 100_000
    counts = Draws(seeded_states(1, runs)).multinomial(np.array([size]), chances[None])[:, 0]
    outcomes, seen = np.unique(counts, axis=0, return_counts=True)
    expected = definitions.multinomial(size, chances).pmf(outcomes)
    is_common = expected > 1e-4
    assert_binomial(seen[is_common] / runs, runs, expected[is_common])


def test_row_moments():
    values = np.random.default_rng(1).normal(1e6, 1, (5, 30))
    np.testing.assert_allclose(row_moments(values), definitions.row_moments(values), rtol=1e-12)


def test_mean_scores():
    rng = np.random.default_rng(1)
    surveys, table = rng.integers(0, 20, (4, 2, 6)).astype(float), rng.normal(size=(2, 6))
    np.testing.assert_allclose(mean_scores(surveys, table), definitions.mean_scores(surveys, table), rtol=1e-12)


@pytest.mark.parametrize("masks", [[[0, 1], [0, 0]], [[0.3, 0.7], [1, -0.3]]], ids=["list", "both groups add"])
def test_best_pmf(masks):
    masks = np.array(masks, float)
    chances = definitions.answer_chances(masks, 0.3, [0.2, 0.4, 0.3, 0.1])
    counts = np.random.default_rng(1).multinomial(500, chances).astype(float)
    (expected,) = definitions.best_pmf(counts, masks, [0.2])
    assert best_pmf(counts, masks, 0.2) == pytest.approx(expected, abs=1e-5)
