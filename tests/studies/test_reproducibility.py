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
    ds = mc.run(built_in(50, n=5, m=[3, 8], n_o=[math.inf, 2000]), store)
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


def test_every_trait_design_against_the_normal_limit_and_its_own_sampler(store):
    grid = {
        "technique": TRAITS,
        "n": 4000,
        "prevalence": 0.3,
        "epsilon": [0.02, 0.06],
        "n_b": 100,
        "n_o": [math.inf, 500],
    }
    ds = mc.run(experiment("reproducibility", 60, statistic=["mean", "sd"], **grid), store).load()
    assert ds.rp.sel(statistic="sd").isnull().all()
    ds = ds.sel(statistic="mean")
    exact, sampled, rp = (
        ds.sel(n_o=math.inf, replication=0),
        ds.sel(n_o=500).mean("replication"),
        ds.rp.mean("replication"),
    )
    assert (exact.rp_error <= 1e-4).all()
    assert_binomial([sampled.rp_lower, sampled.rp_upper], 30_000, [exact.rp_lower, exact.rp_upper])
    # A repeat differs from the first survey with twice the estimator's variance.
    limit = special.erf(ds.epsilon / np.sqrt(4 * ds.variance / 4000)).transpose(*rp.dims)
    assert ((exact.rp_lower < limit + 0.01) & (limit - 0.01 < exact.rp_upper)).all()
    assert_within_error(rp, limit, ds.rp.std("replication") / 60**0.5, exact.rp_upper - exact.rp_lower)
    assert_within_error(ds.estimate.mean("replication"), 0.3, np.sqrt(ds.variance / 4000 / 60))


def test_statistics_share_their_draws(tmp_path):
    every = mc.run(built_in(statistic=["iqr", "mean", "var"], n_b=[700, 50], n_o=[40, 900]), tmp_path / "a")
    for name in ("mean", "var"):
        assert_same(mc.run(built_in(statistic=name), tmp_path / name), every.sel(statistic=name, n_b=50, n_o=40))


def test_support_in_a_sweep(store):
    cases = {"open": {"support": "unbounded"}, "known": {"support": {"value": [-50, 50]}}, "paper": {}}
    rp = mc.run(built_in(300, n=10, n_o=None, epsilon=1.5, ends=cases), store).rp.mean("replication")
    assert rp.sel(ends="known") < rp.sel(ends="paper") - 0.2
    with pytest.raises(mc.InputError, match="finite support"):
        mc.run(built_in(support="unbounded"), store.with_name("other"))
