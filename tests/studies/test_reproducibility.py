import math

import numpy as np
import pytest
from montecarlo import assert_binomial, assert_within_error
from sweeps import ROOT, built_in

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
    assert_within_error(
        squares.mean("replication"), ds.variance / ds.n, squares.std("replication") / 4000**0.5
    )


def test_the_comparison_is_on_one_population_at_equal_privacy(store):
    ds = mc.run(ROOT / "experiments/compare_techniques.toml", store)
    assert ds.privacy.sel(p=0.7).values == pytest.approx(1.2234, abs=1e-4)
    assert (ds.truth == 4).all()
    assert (ds.rp_lower <= ds.rp_upper).all()
