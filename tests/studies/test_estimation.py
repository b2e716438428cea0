import functools
import runpy

import numpy as np
import pytest
from montecarlo import assert_within_error
from studies.published import SLIDE_PREVALENCES, SLIDES
from sweeps import ROOT, assert_same, experiment

import mcengine as mc


def estimation(replications=50, **grid):
    return experiment("estimation", replications, **{"n": 400, "prevalence": 0.2} | grid)


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    return functools.cache(lambda name: mc.run(ROOT / f"experiments/slides/{name}.toml", folder / name).load())


def test_every_row_of_the_slides(slides):
    found, published, se = [], [], []
    for (measure, design, control, control2, estimator), table in SLIDES.items():
        is_poisson = control2 in (None, "poisson")
        ds = slides("poisson").sel(design=design) if is_poisson else slides("negative_binomial").sel(first=control)
        for n, row in table.items():
            for prevalence, figure in zip(SLIDE_PREVALENCES, row, strict=True):
                cell = ds.sel(n=n, prevalence=prevalence)
                errors = cell.estimate - cell.truth
                ours = errors.sel(estimator=estimator).values
                if measure == "rmse":
                    found.append(np.sqrt((ours**2).mean()))
                    se.append((ours**2).std() / 2 / found[-1] / 100)
                else:
                    found.append((abs(ours) <= abs(errors.sel(estimator="restricted").values)).mean())
                    se.append(np.sqrt(found[-1] * (1 - found[-1])) / 100)
                published.append(figure)
    assert_within_error(found, published, np.sqrt(2) * np.array(se), 5e-4)


CASES = {"W": {"design": "warner", "p": 0.7}, "T": {"design": "tian", "control_mean": 2}}


@pytest.fixture(scope="module")
def every(tmp_path_factory):
    sweep = estimation(technique=CASES, estimator=["ml_moment_size", "moment", "restricted"])
    return mc.run(sweep, tmp_path_factory.mktemp("estimators") / "sweep.zarr").load()


def test_estimators_share_their_draws(every, store):
    assert_same(mc.run(estimation(technique=CASES), store, batch_seconds=0), every.sel(estimator="moment"))
    assert every.estimate.sel(estimator="restricted", drop=True).equals(
        every.estimate.sel(estimator="moment", drop=True).clip(0, 1)
    )


def test_an_estimator_that_does_not_apply_is_nan_and_no_failure(every):
    assert every.estimate.sel(estimator="ml_moment_size").count("replication").values.tolist() == [0, 50]
    assert (every.status == 1).all()


@pytest.mark.parametrize("study", ["estimation", "reproducibility"])
def test_batches_move_no_bit_in_any_design(tmp_path, study):
    designs = [design for design, _ in runpy.run_path(ROOT / "tests/designs/test_traits.py")["DESIGNS"]]
    cases = {
        str(i): {"design": d.name, "prevalence": 0.2} | d.model_dump(exclude_unset=True) for i, d in enumerate(designs)
    }
    cases["unequal"] = cases.pop("10") | {"p_item": {"value": designs[10].p_item}}
    cases["quantity"] = {"design": "diana_perri", "mu_s": 1, "var_s": 1, "mu_t": 1, "var_t": 0.1, "mu_x": 4, "var_x": 2}
    cases["quantity"] |= {"dist_x": "lognormal"}
    shared = {"estimator": ["moment", "ml", "ml_moment_size"]}
    if study == "reproducibility":
        shared = {"statistic": ["mean", "sd", "iqr"], "epsilon": 0.1, "n_b": 20, "n_o": 20}
    sweep = experiment(study, 60, n=200, technique=cases, **shared)
    assert_same(mc.run(sweep, tmp_path / "a", batch_seconds=0), mc.run(sweep, tmp_path / "b"))


def test_noncompliance_and_a_wrong_control_bias_the_estimates(store):
    grid = {
        "design": "tian",
        "control": "negative_binomial",
        "control_mean": 2,
        "control_size": 1,
        "n": 20_000,
    }
    sweep = estimation(
        1000, noncompliance=[0, 0.25], fit_control=["poisson", "negative_binomial"], estimator="ml", **grid
    )
    estimates = mc.run(sweep, store).estimate.load()
    right = estimates.sel(fit_control="negative_binomial")
    assert_within_error(right.mean("replication"), [0.2, 0.15], right.std("replication") / 1000**0.5)
    assert (estimates.sel(fit_control="poisson").mean("replication") < 0.05).all()


def test_a_size_is_taken_only_by_negative_binomial_cells(store):
    ds = mc.run(
        estimation(design="tian", control=["poisson", "negative_binomial"], control_mean=2, control_size=[1, 5]),
        store,
    )
    assert [np.unique(ds.variance.sel(control=family)).size for family in ds.control.values] == [1, 2]


@pytest.mark.parametrize("name", [pytest.param("equal_privacy", marks=pytest.mark.slow), "equal_privacy_traits"])
def test_the_equal_privacy_experiments_meet_their_targets(store, name):
    ds = mc.run(ROOT / f"experiments/{name}.toml", store).load()
    assert (abs(ds.protection - ds.target_protection) < 1e-6).all()
    assert (ds[[key for key in ds if key.startswith("solved_")]].to_dataarray().count("variable") == 1).all()
    assert ds.estimate.notnull().all()


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"design": "warner", "p": 0.5}, "answers are the same"),
        ({"design": "warner"}, "'p' is missing"),
        ({"design": "tian"}, "'control_mean' is missing"),
        ({"design": "warner", "p": 0.7, "estimator": "mle"}, "Did you mean 'ml'"),
        ({"design": "warner", "p": 0.7, "allocation": 0.3}, "No cell takes 'allocation'"),
        ({"design": "warner", "p": 0.7, "level": 95}, "level = 95"),
        ({"design": "warner", "p": 0.7, "target_protection": 0.5}, "none is"),
        ({"design": "forced", "target_protection": 0.5}, "p_yes and p_no are"),
        ({"design": "warner", "target_protection": 1.5}, "reaches from about 0 to 1"),
        ({"design": "item_count", "p_item": 0.5, "target_protection": 0.5}, "whole number"),
    ],
)
def test_bad_input_is_named(store, grid, message):
    with pytest.raises(mc.InputError, match=message):
        mc.run(estimation(**grid), store)


def test_a_sweep_shows_what_unequal_items_do_to_each_likelihood(store):
    grid = {"design": "item_count", "p_item": {"value": [0.9, 0.85, 0.15, 0.1]}, "n": 2000, "prevalence": 0.1}
    found = mc.performance(mc.run(estimation(2000, fit_control=["free", "binomial"], estimator="ml", **grid), store))
    free, binomial = (found.sel(fit_control=name).load() for name in ("free", "binomial"))
    assert_within_error([free.bias, free.coverage], [0, 0.95], [free.bias_mcse, free.coverage_mcse])
    assert binomial.coverage < 0.01
