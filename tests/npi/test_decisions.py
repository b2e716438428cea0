import itertools

import numpy as np
import pytest
from montecarlo import assert_binomial, assert_same_shares
from npi import definitions
from scipy import stats

from mcengine import designs, npi
from mcengine.errors import InputError
from mcengine.npi import bernoulli, null_distributions

X, Y = [0.9, -0.35, 2.2, 1.4, 3.1], [-1.0, 0.4, 1.1, -0.2]


def futures(y, ends=(-1e3, 1e3)):
    """Each ordering's values just inside their intervals' left ends, and just inside their right ends."""
    edges = np.array([ends[0], *sorted(y), ends[1]])
    places = np.array(list(itertools.combinations_with_replacement(range(len(y) + 1), len(y))))
    nudges = 1e-9 * np.arange(1, len(y) + 1)
    return zip(edges[places] + nudges, edges[places + 1] - nudges, strict=True)


def assert_bounds(found, decision, pairs, trials=None):
    same = np.array([[first == decision, second == decision] for first, second in pairs])
    assert found.rejects == decision
    expected = [same.all(axis=1).mean(), same.any(axis=1).mean()]
    if trials:
        assert_binomial([found.lower, found.upper], trials, expected)
    else:
        assert [found.lower, found.upper] == pytest.approx(expected)


@pytest.mark.parametrize(("n", "m"), [(1, 4), (4, 4), (5, 3)])
def test_yes_no_bounds_against_enumeration(n, m):
    orderings = np.array(list(itertools.combinations_with_replacement(range(n + 1), m)))
    for s, low, high in itertools.product(range(n + 1), range(-1, m + 2), range(-1, m + 2)):
        surely, at_most = (orderings < s).sum(axis=1), (orderings <= s).sum(axis=1)
        expected = (
            ((low <= surely) & (at_most <= high)).mean(),
            (np.maximum(low, surely) <= np.minimum(at_most, high)).mean(),
        )
        assert bernoulli.within(s, n, m, np.array(low), np.array(high)) == pytest.approx(expected, abs=1e-12)


def test_yes_no_bounds_of_large_counts_against_scipy():
    n, s, ks = 200_000, 60_000, np.array([59_700, 60_000, 60_400])
    lower, upper = bernoulli.within(s, n, n, 0 * ks, ks)
    assert lower == pytest.approx(stats.betabinom(n, s + 1, n - s).pmf(np.arange(n)).cumsum()[ks], abs=1e-7)
    assert upper == pytest.approx(stats.betabinom(n, s, n - s + 1).pmf(np.arange(n)).cumsum()[ks], abs=1e-7)


def test_the_yes_no_bootstrap_against_scipy():
    assert bernoulli.bootstrap_within(3, 10, 7, np.array(1), np.array(2)) == pytest.approx(
        stats.betabinom(7, 3.5, 7.5).pmf([1, 2]).sum()
    )


@pytest.mark.parametrize(("s", "bounds"), [(7, (0.6750, 0.8251)), (4, (0.6719, 0.8151))])
def test_the_sign_test_against_independent_figures(s, bounds):
    found = npi.sign_test([1] * s + [-1] * (10 - s), alternative="greater", alpha=0.38)  # rejects from 6
    assert (found.lower, found.upper) == pytest.approx(bounds, abs=5e-5)


@pytest.mark.parametrize("alternative", ["greater", "less"])
def test_the_quantile_test_against_brute_force(alternative):
    def by_count(y):
        return stats.binomtest(int((np.array(y) > 1).sum()), 5, 0.4, alternative).pvalue <= 0.35

    assert_bounds(
        npi.quantile_test(X, 0.6, 1, alternative=alternative, alpha=0.35),
        by_count(X),
        [map(by_count, pair) for pair in futures(X)],
    )


@pytest.mark.parametrize("alternative", ["greater", "less"])
def test_the_signed_rank_test_against_brute_force(alternative):
    def by_ranks(y):
        return stats.wilcoxon(y, alternative=alternative, method="exact").pvalue <= 0.2

    found = npi.signed_rank_test(X, alternative=alternative, alpha=0.2, n_o=10**5, rng=1)
    assert_bounds(found, by_ranks(X), [map(by_ranks, pair) for pair in futures(X)], 10**5)


@pytest.fixture(scope="module")
def extremes():
    boxes = [np.array(part) for part in zip(*itertools.product(futures(X), futures(Y)), strict=True)]
    return [(boxes[0][:, side], boxes[1][:, 1 - side]) for side in (0, 1)]


def test_the_rank_sum_test_against_brute_force(extremes):
    def by_ranks(x, y):
        return stats.mannwhitneyu(x, y, alternative="greater", method="exact", axis=-1).pvalue <= 0.15

    found = npi.rank_sum_test(X, Y, alternative="greater", alpha=0.15, n_o=10**5, rng=1)
    assert_bounds(found, by_ranks(X, Y), zip(*(by_ranks(*pair) for pair in extremes), strict=True), 10**5)


def test_the_precedence_test_against_brute_force(extremes):
    def precedes(x, y):  # many of y before the second of x
        count = (np.array(y) < np.sort(x)[..., 1:2]).sum(axis=-1)
        return stats.nhypergeom(9, 4, 2).sf(count - 1) <= 0.2

    found = npi.precedence_test(Y, X, 2, alpha=0.2, n_o=10**5, rng=1)
    assert_bounds(found, precedes(X, Y), zip(*(precedes(*pair) for pair in extremes), strict=True), 10**5)


def test_the_exponential_likelihood_ratio_test_against_brute_force():
    y, critical = np.abs(X), stats.gamma(5, scale=2 / 5).ppf(0.3)
    pairs = [(low.mean() < critical, high.mean() < critical) for low, high in futures(y, (0, npi.finite_support(y)[1]))]
    assert_bounds(
        npi.likelihood_ratio_test(y, 2, 1, family="exponential", alpha=0.3, n_o=10**5, rng=1),
        y.mean() < critical,
        pairs,
        10**5,
    )


def test_the_normal_likelihood_ratio_test_against_brute_force():
    critical = 2 * stats.norm.ppf(0.9) / 5**0.5
    pairs = [(low.mean() > critical, high.mean() > critical) for low, high in futures(X, npi.finite_support(X))]
    assert_bounds(npi.likelihood_ratio_test(X, 0, 1, sd=2, alpha=0.1, n_o=10**5, rng=1), True, pairs, 10**5)


def test_two_sided_regions_against_scipy():
    rng = np.random.default_rng(1)
    for n in (12, 60, 600):
        for _ in range(30):
            x, y = rng.normal(2.5 / n**0.5, 1, n), rng.normal(size=n + 3)
            method = "exact" if n < 100 else "asymptotic"
            assert npi.signed_rank_test(x, n_o=1).rejects == (
                stats.wilcoxon(x, method=method, correction=True).pvalue <= 0.05
            )
            assert npi.rank_sum_test(x, y, n_o=1).rejects == (stats.mannwhitneyu(x, y, method=method).pvalue <= 0.05)


def test_the_two_sided_region_of_twenty_fair_trials():
    assert null_distributions.accepted(null_distributions.binomial(20, 0.5), (0.025, 0.025)) == (6, 14)


def test_a_prevalence_test_against_scipy():
    answers = [1] * 48 + [0] * 52
    found = npi.prevalence_test(answers, designs.Warner(p=0.7), 0.2, alternative="greater")
    assert found.rejects == (stats.binomtest(48, 100, 0.38, "greater").pvalue <= 0.05)


def test_a_mirrored_design_gives_the_same_prevalence_test():
    answers = [1] * 48 + [0] * 52
    found = npi.prevalence_test(answers, designs.Warner(p=0.7), 0.2, alternative="greater")
    mirrored = npi.prevalence_test(1 - np.array(answers), designs.Warner(p=0.3), 0.2, alternative="greater")
    assert (mirrored.rejects, mirrored.lower, mirrored.upper) == pytest.approx(
        (found.rejects, found.lower, found.upper)
    )


@pytest.mark.parametrize(
    "test", [stats.ttest_ind, pytest.param(stats.ks_2samp, marks=pytest.mark.slow), lambda x, y: x.max() > y.max() + 1]
)
def test_any_test_against_the_literal_bootstrap(test):
    rng = np.random.default_rng(1)

    def rejects(x, y):
        result = test(np.array(x), np.array(y))
        return result.pvalue <= 0.2 if hasattr(result, "pvalue") else result

    decision = rejects(X, Y)
    same = [
        rejects(definitions.bootstrap_sample(X, 5, rng), definitions.bootstrap_sample(Y, 4, rng)) == decision
        for _ in range(1500)
    ]
    found = npi.bootstrap_test(test, X, Y, alpha=0.2, n_b=3000, rng=2)
    assert found.rejects == decision
    assert_same_shares(found.rp, 3000, np.mean(same), 1500)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: npi.sign_test(X, alternative="two_sided"), "Did you mean 'two-sided'"),
        (lambda: npi.sign_test(X, alpha=5), "alpha = 5"),
        (lambda: npi.quantile_test(X, 25, 1), "share = 25"),
        (lambda: npi.prevalence_test([0, 2], designs.Direct(), 0.5), "is 2"),
        (lambda: npi.prevalence_test([0, 1], designs.Tian(), 0.5), "yes/no"),
        (lambda: npi.prevalence_test([0, 1], designs.Direct, 0.5), "yes/no"),
        (lambda: npi.likelihood_ratio_test([1, 2], 1, -1, family="exponential"), "positive means"),
        (lambda: npi.precedence_test(X, Y, 5), "r = 5"),
        (lambda: npi.bootstrap_test(np.sum, X), "p-value"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
