import math

import numpy as np
import pytest
from montecarlo import assert_binomial, assert_within_error
from scipy import special
from sweeps import ROOT, assert_same, built_in, experiment

import mcengine as mc


def test_representative_samples_against_the_corrected_example_6_2(store):
    example = {"n": 30, "epsilon": 1, "var_x": 3, "mu_y": 1, "var_y": 0.04, "n_b": None, "n_o": 10**6}
    ds = mc.run(built_in(2, representative=["normal", "exact"], **example), store).mean("replication")
    assert_binomial([ds.rp_lower, ds.rp_upper], 2 * 10**6, [[0.74964, 0.75699], [0.91843, 0.90383]])


def test_all_orderings_sit_beside_sampled_ones(store):
    ds = mc.run(built_in(50, n=5, m=[3, 8], n_o=[math.inf, 2000], representative="exact"), store)
    exact, sampled = ds.rp_upper.sel(n_o=math.inf), ds.rp_upper.sel(n_o=2000)
    assert (exact == exact[:, 0]).all()
    assert_binomial(sampled.mean("replication"), 100_000, exact[:, 0])


def test_estimates_have_the_stored_truth_and_variance(store):
    ds = mc.run(built_in(4000, n_b=1, n_o=None), store).load()
    squares = (ds.estimate - ds.truth) ** 2
    assert_within_error(ds.estimate.mean("replication"), ds.truth, np.sqrt(ds.variance / ds.n / 4000))
    assert_within_error(squares.mean("replication"), ds.variance / ds.n, squares.std("replication") / 4000**0.5)


def test_the_comparison_is_on_one_population_at_equal_privacy(store):
    ds = mc.run(ROOT / "experiments/compare_techniques.toml", store)
    assert ds.privacy.sel(p=0.7).values == pytest.approx(1.2234, abs=1e-4)
    assert (ds.truth == 4).all()
    assert (ds.rp_lower <= ds.rp_upper).all()


TRAITS = {
    "warner": {"design": "warner", "p": 0.8},
    "two_deck": {"design": "two_deck", "w": 0.3, "p": 0.4, "q": 0.1, "t": 0.2},
    "miller": {"design": "item_count", "items": 3, "p_item": 0.4, "allocation": 0.6},
    "cc": {"design": "chaudhuri_christofides", "items": 3, "p_item": 0.4, "p_unrelated": 0.5},
    "tian": {"design": "tian", "control_mean": 2},
    "kw": {"design": "kowalczyk_wieczorkowski", "control_mean": 2},
    "continuous": {"design": "continuous_item_count", "shift": 1, "control_mean": 7, "control_var": 1},
}


@pytest.fixture(scope="module")
def traits(tmp_path_factory):
    grid = {
        "technique": TRAITS,
        "n": 4000,
        "prevalence": 0.3,
        "epsilon": [0.02, 0.06],
        "n_b": 100,
        "n_o": [math.inf, 500],
        "representative": "exact",
    }
    sweep = experiment("reproducibility", 60, statistic=["mean", "sd"], **grid)
    return mc.run(sweep, tmp_path_factory.mktemp("traits") / "sweep.zarr").load()


def test_a_trait_has_no_statistic_but_the_mean(traits):
    assert traits.rp.sel(statistic="sd").isnull().all()


def test_every_trait_designs_exact_bounds_against_its_sampled_ones(traits):
    ds = traits.sel(statistic="mean")
    exact, sampled = ds.sel(n_o=math.inf, replication=0), ds.sel(n_o=500).mean("replication")
    assert (exact.rp_error <= 1e-4).all()
    assert_binomial([sampled.rp_lower, sampled.rp_upper], 30_000, [exact.rp_lower, exact.rp_upper])


def test_every_trait_design_against_the_normal_limit(traits):
    ds = traits.sel(statistic="mean")
    exact, rp = ds.sel(n_o=math.inf, replication=0), ds.rp.mean("replication")
    # A repeat differs from the first survey with twice the estimator's variance.
    limit = special.erf(ds.epsilon / np.sqrt(4 * ds.variance / 4000)).transpose(*rp.dims)
    assert ((exact.rp_lower < limit + 0.01) & (limit - 0.01 < exact.rp_upper)).all()
    assert_within_error(rp, limit, ds.rp.std("replication") / 60**0.5, exact.rp_upper - exact.rp_lower)


def test_every_trait_designs_stored_estimate_is_unbiased(traits):
    ds = traits.sel(statistic="mean")
    assert_within_error(ds.estimate.mean("replication"), 0.3, np.sqrt(ds.variance / 4000 / 60))


def test_statistics_share_their_draws(tmp_path):
    every = mc.run(built_in(statistic=["iqr", "mean", "var"], n_b=[700, 50], n_o=[40, 900]), tmp_path / "a")
    for name in ("mean", "var"):
        assert_same(mc.run(built_in(statistic=name), tmp_path / name), every.sel(statistic=name, n_b=50, n_o=40))


def test_a_wide_support_lowers_reproducibility(store):
    cases = {"open": {"support": "unbounded"}, "known": {"support": {"value": [-50, 50]}}, "paper": {}}
    rp = mc.run(built_in(300, n=10, n_o=None, epsilon=1.5, ends=cases), store).rp.mean("replication")
    assert rp.sel(ends="known") < rp.sel(ends="paper") - 0.2


def test_orderings_refuse_an_unbounded_support(store):
    with pytest.raises(mc.InputError, match="finite support"):
        mc.run(built_in(support="unbounded"), store)


INCOMES = {"design": "eichhorn_hayre", "mu_s": 1, "var_s": 0.3, "mu_x": 40, "var_x": 6400, "dist_x": "lognormal"}


def test_the_band_is_of_the_same_surveys_as_the_curve(store):
    cases = {name: case | {"prevalence": 0.3, "n": 60} for name, case in TRAITS.items()} | {"EH": INCOMES | {"n": 100}}
    grid = {"technique": cases, "epsilon": [0.1, 0.3, 20], "n_b": 1000, "n_o": 1000}
    ds = mc.run(experiment("reproducibility", 200, **grid), store).load()
    nearest = ds.rp.clip(ds.rp_lower, ds.rp_upper)
    assert_within_error(ds.rp, nearest, np.sqrt(2 * 0.25 / 1000))
    assert (ds.rp_lower.sel(epsilon=0.3, technique=list(TRAITS)).std("replication") > 0.002).all()
    means = ds.sel(technique="EH", epsilon=20).mean("replication")
    assert means.rp_lower < means.rp < means.rp_upper
    assert means.rp_lower < 0.887 < means.rp_upper  # how often two such surveys really agree


def test_each_survey_has_its_own_bounds_over_all_orderings(store):
    grid = INCOMES | {"n": 6, "epsilon": [10, 40], "n_o": [math.inf, 4000], "statistic": ["mean", "var", "q0.25"]}
    ds = mc.run(experiment("reproducibility", 12, **grid), store).load()
    for bound in (ds.rp_lower, ds.rp_upper):
        assert_binomial(bound.sel(n_o=4000), 4000, bound.sel(n_o=math.inf))
    assert np.unique(ds.rp_lower.sel(n_o=math.inf, statistic="mean", epsilon=40)).size > 6
    assert (ds.rp_error == 0).all()


def test_a_positive_population_has_no_negative_futures(store):
    cases = {"default": {}, "floor": {"support": "0,"}, "far": {"support": {"value": [-1e4, "paper"]}}}
    grid = INCOMES | {"n": 10, "epsilon": 25, "n_o": math.inf, "representative": "exact", "ends": cases}
    lower = mc.run(experiment("reproducibility", 1, **grid), store).rp_lower.values.ravel()
    design, population = (
        mc.designs.EichhornHayre(mu_s=1, var_s=0.3),
        mc.designs.Quantity(mu_x=40, var_x=6400, dist_x="lognormal"),
    )
    sample = design.representative_sample(population, 10)
    expected = [mc.npi.orderings(sample, 25, support=(end, None), n_o=math.inf).lower for end in (0, 0, -1e4)]
    assert lower == pytest.approx(expected)
    assert lower[0] > mc.npi.orderings(sample, 25, n_o=math.inf).lower + 0.01


def test_each_statistic_has_its_own_truth(store):
    statistics = ["mean", "var", "sd", "median", "q0.9", "iqr"]
    ds = mc.run(built_in(200, n=5000, n_b=1, n_o=None, epsilon=1, mu_y=1, statistic=[*statistics, "q1"]), store)
    found = mc.performance(ds).load()
    assert found.bias.sel(statistic="q1").isnull()
    assert_within_error(found.bias.sel(statistic=statistics), 0, found.bias_mcse.sel(statistic=statistics))


def test_an_exposure_that_is_out_of_reach_is_nan_and_no_failure(store):
    ds = mc.run(built_in(2, n=10, p=0.56, mu_y=1000, mu_x=[4, 1e20]), store)
    assert ds.exposure.values == pytest.approx([1, np.nan], abs=1e-3, nan_ok=True)
    assert (ds.status == 1).all()
