"""The public surveys, against R."""

import json

import numpy as np
import pytest
from sweeps import cli

import mcengine as mc
from mcengine import designs as d


def assert_coefficients(found, estimates, errors, tolerance):
    assert len(found) == len(estimates)
    assert [row["estimate"] for row in found.values()] == pytest.approx(list(estimates.values()), abs=tolerance)
    assert [row["se"] for row in found.values()] == pytest.approx(list(errors.values()), abs=tolerance)


@pytest.fixture(scope="module")
def race(expected):
    return expected["race"]


@pytest.fixture(scope="module")
def listed(shared):
    """What the command line finds in that list experiment."""
    arguments = "--design item_count --set items=3,fit_control=binomial --response y --group treat --formula south+age+male+college --json"
    return json.loads(cli("estimate", shared / "data/race.csv", *arguments.split()).stdout)


def test_races_estimates(listed, race):
    assert (listed["n_used"], listed["n_missing"]) == (1213, 0)
    moment = race["diff_in_means"]["sensitive"]
    assert listed["estimates"]["moment"]["estimate"] == pytest.approx(moment["coef"]["(Intercept)"])
    assert listed["estimates"]["ml"]["estimate"] == pytest.approx(race["ml_intercept"]["prevalence"], abs=1e-5)


def test_races_regressions(listed, race):
    for part in ("sensitive", "control"):
        assert_coefficients(listed["regressions"]["linear"][part], *race["lm_covariates"][part].values(), 1e-9)
        converged = race["ml_covariates"]["newton_check_independent"][part]
        assert_coefficients(listed["regressions"]["ml"][part], *converged.values(), 1e-5)
    assert listed["regressions"]["ml"]["log_likelihood"] == pytest.approx(race["ml_covariates"]["loglik"], abs=1e-6)


def test_races_design_effect(listed, race):
    test, theirs = listed["diagnostics"]["design_effect"], race["design_effect_test"]
    assert test["p_value_selected"] == pytest.approx(theirs["p"], abs=1e-9)
    # The mixture's weights come from 8,192 points, and the terms that they weigh have a standard deviation under 0.1.
    assert test["p_value"] == pytest.approx(theirs["p_gms_false"], abs=2 * 0.1 / 8192**0.5)
    for ours, key in (("estimate", "est"), ("se", "se")):
        assert [row[ours] for row in test["types"].values()] == pytest.approx(theirs[key], abs=5e-5)


def test_races_ceiling_and_floor(listed):
    assert listed["diagnostics"]["ceiling_and_floor"]["treated"] == {"ceiling": 34 / 624, "floor": 19 / 624}


def test_nigeria(shared, expected):
    formula = "y ~ assets + married + I(age/10) + I((age/10)^2) + education + female"
    found = mc.estimate(shared / "data/nigeria.csv", d.Forced(p_yes=1 / 6, p_no=1 / 6), response="y", formula=formula)
    theirs, fit = expected["nigeria"], found["regressions"]["logistic"]
    assert (found["n_used"], found["n_missing"], fit["n_used"]) == (2435, 22, 2423)
    for key in ("estimate", "se"):
        assert found["estimates"]["moment"][key] == pytest.approx(theirs["prevalence"][key])
    *converged, log_likelihood = theirs["newton_check_independent"].values()
    assert_coefficients(fit["sensitive"], *converged, 1e-5)
    assert fit["log_likelihood"] == pytest.approx(log_likelihood)


def test_students(shared, expected):
    for question, theirs in expected["students_unrelated"]["questions"].items():
        design = d.UnrelatedQuestion(p=0.5, p_unrelated=theirs["alpha"])
        found = mc.estimate(shared / "data/students_unrelated.csv", design, response=question)["estimates"]["moment"]
        assert np.allclose([found["estimate"], found["se"]], [theirs["RRuni"]["estimate"], theirs["RRuni"]["se"]])
