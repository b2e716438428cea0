"""Estimates, weights, subgroups and regressions on simulated surveys."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mcengine as mc
from mcengine import designs as d

WARNER, FORCED = d.Warner(p=0.7), d.Forced(p_yes=0.2, p_no=0.1)
DESIGNS = [
    (WARNER, ()),
    (d.TwoDeck(w=0.3, p=0.4, q=0.1, t=0.2), ()),
    (d.ItemCount(items=4, p_item=0.4, allocation=0.7), ("p_item", "allocation")),
    (d.ChaudhuriChristofides(items=3, p_item=0.5, p_unrelated=0.3), ("p_item",)),
    (d.Tian(control="negative_binomial", control_mean=2, control_size=3), ("control_mean", "control_size")),
    (d.KowalczykWieczorkowski(control_mean=2, control2_mean=4), ("control_mean", "control2_mean")),
    (d.ContinuousItemCount(shift=1, control_mean=10, control_var=2), ("control_mean", "control_var")),
    (d.Greenberg(p=0.7, mu_y=3, var_y=2), ()),
    (d.EichhornHayre(mu_s=2, var_s=0.3), ()),
]
every_design = pytest.mark.parametrize(("design", "needless"), DESIGNS, ids=[design.name for design, _ in DESIGNS])


def population(design, level=0.3):
    return d.Quantity(mu_x=4 + level, var_x=2.5) if design.population is d.Quantity else d.Trait(prevalence=level)


def simulated(design, n, level=0.3, rng=1):
    found = design.simulate(population(design, level), n, rng=rng)
    values = found if isinstance(found, tuple) else (found,)
    frame = pd.DataFrame({k: v for k, v in zip(("response", "group", "direct"), values, strict=False) if v is not None})
    return frame, {name: name for name in frame}


@pytest.mark.parametrize(
    ("design", "needless"),
    [
        pytest.param(design, needless, id=design.name, marks=pytest.mark.slow if "control_var" in needless else ())
        for design, needless in DESIGNS
    ],
)
def test_a_survey_needs_only_the_estimates_parameters(design, needless):
    bare = type(design)(**{name: getattr(design, name) for name in design.model_fields_set - set(needless)})
    frame, columns = simulated(design, 200_000)
    found = mc.estimate(frame, bare, **columns)
    for name in design.estimators:
        theirs = design.estimate(*(frame[column] for column in columns), estimator=name)
        assert list(found["estimates"][name].values()) == [theirs.estimate, theirs.se, *theirs.ci]
    # Protection moves by less than the estimate and the control's mean do, and their errors are at most 0.01 here.
    assert found["privacy"]["protection"] == pytest.approx(design.protection(population(design)), abs=0.02)
    assert "ci_lower" in str(found)


@every_design
def test_equal_weights_change_nothing(design, needless):
    frame, columns = simulated(design, 400)
    plain = mc.estimate(frame, design, **columns)["estimates"]
    for name, row in mc.estimate(frame.assign(w=37.5), design, **columns, weights="w")["estimates"].items():
        assert row == pytest.approx(plain[name], abs=1e-5)


# A design that asks directly also weighs its two differences by their precision.
@pytest.mark.parametrize(
    "design", [design for design, _ in DESIGNS if not design.asks_directly], ids=lambda design: design.name
)
def test_weights_count_like_repeated_rows(design):
    frame, columns = simulated(design, 400)
    frame["w"] = 1 + np.arange(400) % 3 + 2 * (frame.response > frame.response.mean())
    weighted = mc.estimate(frame, design, **columns, weights="w")["estimates"]["moment"]["estimate"]
    repeated = mc.estimate(frame.loc[frame.index.repeat(frame.w)], design, **columns)
    assert weighted == pytest.approx(repeated["estimates"]["moment"]["estimate"])


def two_places(design):
    (first, columns), (second, _) = simulated(design, 3000, 0.2), simulated(design, 3000, 0.6, rng=2)
    return pd.concat([first.assign(place="Hill"), second.assign(place=["Vale", " vale"] * 1500)]), columns


@every_design
def test_a_subgroup_is_estimated_as_its_rows_alone_are(design, needless):
    frame, columns = two_places(design)
    parts = mc.estimate(frame, design, **columns, by="place")["subgroups"]
    assert list(parts) == ["Hill", "Vale"]
    assert parts["Vale"]["estimates"] == mc.estimate(frame.iloc[3000:], design, **columns)["estimates"]


@every_design
def test_a_regression_finds_the_gap_between_subgroups(design, needless):
    frame, columns = two_places(design)
    found = mc.estimate(frame, design, **columns, formula="place")
    assert found["regressions"]
    for name, fit in found["regressions"].items():
        gap, truth = fit["sensitive"]["place[T.Vale]"], 0.4 if name == "linear" else np.log(1.5 * 4)
        assert abs(gap["estimate"] - truth) < 4 * gap["se"]


@pytest.mark.slow
def test_weighted_errors_match_the_jackknife():
    rng, n = np.random.default_rng(1), 20_000
    frame = pd.DataFrame({"x": rng.normal(size=n), "w": rng.lognormal(0, 0.6, n), "block": np.arange(n) % 50})
    frame["y"] = rng.random(n) < 0.2 + 0.7 * special.expit(frame.x)

    def figures(rows):
        found = mc.estimate(rows, FORCED, response="y", weights="w", formula="x")
        return [found["estimates"]["moment"], found["regressions"]["logistic"]["sensitive"]["x"]]

    left_out = [[row["estimate"] for row in figures(frame[frame.block != block])] for block in range(50)]
    # A standard deviation from 50 blocks has a relative error of 0.1.
    assert [row["se"] for row in figures(frame)] == pytest.approx(7 * np.std(left_out, axis=0), rel=0.3)


def test_answers_at_the_boundary_get_honest_figures():
    frame = pd.DataFrame({"y": [1] * 25 + [0] * 75, "x": np.arange(100) % 7})
    found = mc.estimate(frame, WARNER, response="y", formula="x")
    assert found["estimates"]["ml"]["estimate"] == 0
    assert found["estimates"]["ml"]["se"] == pytest.approx((0.25 * 0.75 / 99) ** 0.5 / 0.4)
    assert found["regressions"] == {}
    assert "no finite maximum" in found["notes"][-1]


def test_reproducibility_of_a_yes_no_survey_is_beta_binomial():
    found = mc.estimate(pd.DataFrame({"y": [1] * 45 + [0] * 55}), WARNER, response="y", epsilon=0.1)
    assert found["reproducibility"]["0.1"]["rp"] == pytest.approx(
        stats.betabinom(100, 45.5, 55.5).pmf(range(41, 50)).sum()
    )


@every_design
def test_reproducibility_is_near_the_normal_limit(design, needless):
    frame, columns = simulated(design, 2000)
    se = mc.estimate(frame, design, **columns)["estimates"]["moment"]["se"]
    (row,) = mc.estimate(frame, design, **columns, epsilon=2**0.5 * se)["reproducibility"].values()
    slack = 4 * row["mcse"] + 0.01  # and the steps of a count
    assert row["rp_lower"] - slack < 2 * special.ndtr(1) - 1 < row["rp_upper"] + slack
    assert row["rp_lower"] - slack < row["rp"] < row["rp_upper"] + slack


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + I(2 * x)", "follows from"),
        ("log(x)", "In row 0"),
        ("x +* 2", "not valid"),
        ("x ~ y", "Write the formula"),
        ("age", "no column 'age'"),
        ("typed", "Row 3, column 'typed'"),
    ],
)
def test_bad_formulas(formula, message):
    frame = pd.DataFrame({"y": [0, 1, 1, 0, 1], "x": range(5), "typed": ["1", "2", "3", "4o", "5"]})
    with pytest.raises(mc.InputError, match=message):
        mc.estimate(frame, WARNER, response="y", formula=formula)


def test_a_subgroup_that_the_formula_does_not_suit_keeps_its_estimates():
    frame = pd.DataFrame({"y": [0, 1, 1, 0] * 10, "female": [0] * 20 + [1] * 20})
    part = mc.estimate(frame, WARNER, response="y", by="female", formula="female")["subgroups"]["1"]
    assert part["estimates"]["moment"]["estimate"] == pytest.approx(0.5)
    assert "female follows from" in part["notes"][0]


@pytest.mark.parametrize(
    "design", [d.Greenberg(p=0.7, mu_y=1, var_y=1), d.ContinuousItemCount(shift=1, control="gamma")]
)
def test_answers_that_the_design_cannot_explain_have_no_privacy_figure(design):
    frame = pd.DataFrame({"y": [-1.0] * 4, "g": [1, 2] * 2, "w": [0.1, 0.7, 0.3, 0.9]})
    found = mc.estimate(frame, design, response="y", weights="w", group="g" if design.group_codes else None)
    assert "privacy" not in found
    assert found["notes"][-1].startswith("Privacy is left out")


def test_a_control_parameter_that_is_set_is_kept_and_the_others_are_estimated():
    wide = {"control": "negative_binomial", "control_size": 1.05, "control2_size": 0.95}
    truth = d.KowalczykWieczorkowski(control="negative_binomial", control_mean=2, control_size=1)
    answers, group, direct = truth.simulate(d.Trait(prevalence=0.3), 4000, rng=1)
    frame = pd.DataFrame({"y": answers, "g": group, "x": direct})
    found = mc.estimate(frame, d.KowalczykWieczorkowski(**wide), response="y", group="g", direct="x")
    first, second = frame.groupby("g").x.mean()
    expected = d.KowalczykWieczorkowski(**wide, control_mean=first, control2_mean=second)
    trait = d.Trait(prevalence=found["estimates"]["moment"]["estimate"])
    assert found["privacy"]["protection"] == pytest.approx(expected.protection(trait))


def test_numbered_subgroups_are_in_order_and_small_ones_say_why_they_have_no_estimate():
    frame = pd.DataFrame({"y": [0, 1, 1, None, 1, 1, 0, None], "wave": [10, 10, 2, 2, 1, 1, 1, 3]})
    parts = mc.estimate(frame, d.Direct(), response="y", by="wave")["subgroups"]
    counts = [(label, part["n_used"], part["n_missing"]) for label, part in parts.items()]
    assert counts == [("1", 3, 0), ("2", 1, 1), ("3", 0, 1), ("10", 2, 0)]
    assert parts["1"]["estimates"]["moment"]["estimate"] == pytest.approx(2 / 3)
    assert "two complete rows" in parts["2"]["notes"][0]


def test_a_covariate_without_values_is_named():
    with pytest.raises(mc.InputError, match="all of age, and there are 1"):
        mc.estimate(pd.DataFrame({"y": [0, 1, 1], "age": [None, None, 3]}), WARNER, response="y", formula="age")


def test_a_design_supplies_its_own_diagnostics_and_regressions():
    class Counted(d.Warner):
        def diagnostics(self, sample):
            return {"yeses": sample.responses.answers.sum()}

        def regressions(self):
            return ("linear",)

    found = mc.estimate(pd.DataFrame({"y": [0, 1, 1, 0] * 10}), Counted(p=0.7), response="y", formula="1")
    assert (found["diagnostics"], list(found["regressions"])) == ({"yeses": 20}, ["linear"])
