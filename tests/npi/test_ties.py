"""Tests of hypotheses on tied data, against SciPy and against SciPy applied to every ordering."""

import itertools

import numpy as np
import pytest
from montecarlo import assert_binomial
from scipy import stats

from mcengine import InputError, designs, npi

ALTERNATIVES = ["two-sided", "greater", "less"]
X, Y = [2, 2, 3, 3], [1, 2, 2, 2]


def likert(*counts):
    return np.repeat(np.arange(1.0, len(counts) + 1), counts)


def extremes(y):
    """For every ordering, futures just inside the left ends and just inside the right ends. Only points tie."""
    edges = np.array([-1e3, *sorted(y), 1e3])
    places = np.array(list(itertools.combinations_with_replacement(range(len(y) + 1), len(y))))
    nudges = 1e-6 * np.arange(1, len(y) + 1) * (edges[places + 1] > edges[places])
    return edges[places] + nudges, edges[places + 1] - nudges


def bounds(decision, first, second):
    same = np.array([first, second]) == decision
    return [same.all(axis=0).mean(), same.any(axis=0).mean()]


def test_a_quartile_of_likert_answers_is_not_rejected():
    assert not npi.quantile_test(likert(10, 20, 30, 30, 10), 0.25, 2).rejects


def test_the_median_of_a_constant_sample_is_not_rejected():
    assert not npi.sign_test([3, 3, 3], 3).rejects


def test_the_p_value_of_ranks_of_likert_answers():
    assert npi.rank_sum_test(likert(45, 4, 1), likert(34, 11, 5), alpha=0.008, n_o=1).rejects
    assert not npi.rank_sum_test(likert(45, 4, 1), likert(34, 11, 5), alpha=0.006, n_o=1).rejects


def test_equal_likert_samples_have_close_bounds():
    same = npi.rank_sum_test(*[likert(10, 20, 40, 20, 10)] * 2, rng=1)
    assert 0.8 < same.lower <= same.upper < same.lower + 0.01


@pytest.mark.parametrize("rounds", [3, pytest.param(10, marks=pytest.mark.slow)])
@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_decisions_against_scipy(alternative, rounds):
    rng, found = np.random.default_rng(1), []
    for n in (3, 6, 9, 14, 20, 60, 200) * rounds:
        x, y = (rng.choice(5, size, p=rng.dirichlet([3] * 5)) for size in (n, n + 2))
        x[0] = x[1] = 1 + 2 * rng.integers(2)
        options = {"alternative": alternative, "alpha": rng.uniform(0.01, 0.4)}
        share, yes = rng.uniform(0.1, 0.9), x > 1
        theirs = [
            stats.quantile_test(x, q=2, p=share, alternative=alternative),
            stats.quantile_test(x, q=2, alternative=alternative),
            stats.wilcoxon(x - 2, alternative=alternative),
            stats.mannwhitneyu(x, y, alternative=alternative),
            stats.binomtest(yes.sum(), n, 0.2 + 0.6 * share, alternative),
        ]
        ours = [
            npi.quantile_test(x, share, 2, **options),
            npi.sign_test(x, 2, **options),
            npi.signed_rank_test(x, 2, n_o=1, **options),
            npi.rank_sum_test(x, y, n_o=1, **options),
            npi.prevalence_test(yes, designs.Warner(p=0.8), share, **options),
        ]
        found.append([result.rejects for result in ours])
        assert found[-1] == [result.pvalue <= options["alpha"] for result in theirs]
        assert ours[3].statistic == theirs[3].statistic
    assert np.any(found, axis=0).all()


@pytest.mark.parametrize("alternative", ["greater", "less"])
@pytest.mark.parametrize("y", [[0, 0, 1, 1, -1], [2, 2, 2, -3, 0], [-1, -1, 0, 0, 0]])
def test_quantile_bounds_against_every_ordering(y, alternative):
    def by_count(rows):
        return [stats.quantile_test(row, q=0, p=0.4, alternative=alternative).pvalue <= 0.35 for row in rows]

    found = npi.quantile_test(y, 0.4, 0, alternative=alternative, alpha=0.35)
    assert [found.lower, found.upper] == pytest.approx(bounds(by_count([y])[0], *map(by_count, extremes(y))))


@pytest.mark.parametrize("alternative", ["greater", "less"])
@pytest.mark.parametrize("y", [[0, 0, 1, 1, -1], [2, 2, 2, -3, 0], [-1, -1, 0, 0, 0]])
def test_signed_rank_bounds_against_every_ordering(y, alternative):
    def by_ranks(rows):
        signs = np.array(list(itertools.product([0, 1], repeat=5)))
        ranks = np.nan_to_num(
            stats.rankdata(np.where(np.equal(rows, 0), np.nan, np.abs(rows)), axis=1, nan_policy="omit")
        )
        excess = ranks @ signs.T - (ranks * np.greater(rows, 0)).sum(axis=1, keepdims=True)
        return (excess * (1 if alternative == "greater" else -1) >= 0).mean(axis=1) <= 0.3

    found = npi.signed_rank_test(y, alternative=alternative, alpha=0.3, n_o=50_000, rng=1)
    assert_binomial([found.lower, found.upper], 50_000, bounds(by_ranks([y])[0], *map(by_ranks, extremes(y))))


def assert_two_sample_bounds(found, rejects):
    (x_left, x_right), (y_left, y_right) = extremes(X), extremes(Y)
    i, j = np.indices((70, 70)).reshape(2, -1)
    pairs = [(x_left[i], y_right[j]), (x_right[i], y_left[j])]

    assert found.rejects == rejects([X], [Y])[0]
    assert_binomial([found.lower, found.upper], 10**5, bounds(found.rejects, *(rejects(*pair) for pair in pairs)))


def test_rank_sum_bounds_against_every_ordering():
    def by_ranks(x, y):
        is_tied = (np.diff(np.sort(np.hstack([x, y])), axis=1) == 0).any(axis=1)
        normal, exact = (
            stats.mannwhitneyu(x, y, True, "greater", 1, method).pvalue for method in ("asymptotic", "exact")
        )
        return np.where(is_tied, normal, exact) <= 0.15

    assert_two_sample_bounds(npi.rank_sum_test(X, Y, alternative="greater", alpha=0.15, n_o=10**5, rng=1), by_ranks)


def test_precedence_bounds_against_every_ordering():
    def precedes(x, y):  # many of y before the second of x
        return stats.nhypergeom(8, 4, 2).sf((np.array(y) < np.sort(x)[:, 1:2]).sum(axis=1) - 1) <= 0.25

    assert_two_sample_bounds(npi.precedence_test(Y, X, 2, alpha=0.25, n_o=10**5, rng=1), precedes)


def test_resamples_that_must_tie_do_so_to_the_last_bit():
    x, y, seen = likert(7, 9, 30) / 10, likert(21, 9, 3) / 10, []
    npi.bootstrap_test(lambda *both: seen.append(np.concatenate(both)) or 1.0, x, y, n_b=20, rng=1)
    npi.bootstrap(x, 1, statistic=lambda row: seen.append(row) or 0, n_b=20, rng=1)
    values = np.concatenate([*seen, npi.bootstrap(y, 1, n_b=20, return_samples=True, rng=1).samples.ravel()])
    nearest = np.round(values, 1)
    assert ((values == nearest) | (np.abs(values - nearest) > 1e-9)).all()


def test_a_resample_with_no_spread_does_not_reject():
    found = npi.bootstrap_test(stats.ttest_ind, [0, 0, 0, 0, 1], [0, 0, 0, 0, 0, 2], rng=1)
    assert not found.rejects
    assert found.rp > 0.8


@pytest.mark.parametrize("test", [stats.ttest_rel, stats.pearsonr, lambda x, y: stats.wilcoxon(x - y)])
def test_a_paired_test_is_refused(test):
    before = np.arange(20.0)
    with pytest.raises(InputError, match="pairs its samples"):
        npi.bootstrap_test(test, before + 1 + np.cos(before) / 10, before, rng=1)
