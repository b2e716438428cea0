"""Real answers break the distributions that formulas assume. Findings are then right, or say that they are not."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import untidy
from montecarlo import assert_binomial, assert_within_error
from scipy import optimize, special
from sweeps import cli

import mcengine as mc
from mcengine import designs as d
from mcengine._random.streams import seeded_states

LIST, IMAI = d.ItemCount(items=4), d.ItemCount(items=4, fit_control="binomial")
INCOME = d.Quantity(mu_x=40, var_x=2500, dist_x="lognormal")


def findings(design, *columns, **options):
    frame = pd.DataFrame(dict(zip(("response", "group", "direct"), columns, strict=False)))
    return mc.estimate(
        frame.assign(**options.pop("covariates", {})), design, **{name: name for name in frame}, **options
    )


def says(found, *words):
    return any(all(word in note for word in words) for note in found["notes"])


@pytest.fixture(scope="module")
def unequal():
    return untidy.responses(LIST, untidy.unequal_items, 0.1, 20_000, np.random.default_rng(1))


def test_ml_is_right_on_unequal_items(unequal):
    found = findings(LIST, *unequal)["estimates"]["ml"]
    assert_within_error(found["estimate"], 0.1, found["se"])


def test_imais_model_is_fitted_as_asked_and_called_unreliable(unequal):
    named = findings(IMAI, *unequal)
    assert named["estimates"]["ml"]["estimate"] < 0.02
    assert named["diagnostics"]["fit_tests"]["ml"]["p_value"] < 1e-9
    assert says(named, "'ml' is unreliable", "binomial")
    assert "binomial" in IMAI.estimate(*unequal, estimator="ml").unreliable


def test_protection_is_right_on_unequal_items(unequal):
    free = findings(LIST, *unequal)
    truth = d.ItemCount(p_item=[0.9, 0.85, 0.15, 0.1]).protection(d.Trait(prevalence=0.1))
    assert free["privacy"]["protection"] == pytest.approx(truth, abs=0.05)  # a binomial's is twice as far off


def test_ml_allows_for_overdispersion_unless_a_poisson_is_named():
    answers = untidy.responses(
        d.Tian(), lambda rng, n: rng.negative_binomial(2, 0.5, n), 0.1, 40_000, np.random.default_rng(1)
    )
    found = d.Tian().estimate(*answers, estimator="ml")
    assert_within_error(found.estimate, 0.1, found.se)
    for named in (d.Tian(control="poisson"), d.Tian(fit_control="poisson")):
        assert findings(named, *answers)["estimates"]["ml"]["estimate"] < 0.06


def test_a_continuous_control_gets_the_likeliest_family():
    design = d.ContinuousItemCount(shift=1)
    found = design.estimate(
        *untidy.responses(design, lambda rng, n: rng.lognormal(1, 0.6, n), 0.2, 4000, np.random.default_rng(1)),
        estimator="ml",
    )
    assert found.fit_test.model == "lognormal"
    assert_within_error(found.estimate, 0.2, found.se)


def test_ml_covers_a_rare_trait_behind_a_lognormal_control():
    design = d.ContinuousItemCount(shift=1, control="lognormal", control_mean=2, control_var=1)
    (fit,) = design.fit(design.surveys(d.Trait(prevalence=0.03), 400, d.Draws(seeded_states(1, 1000))), ["ml"], 1.96)
    assert_binomial(min(np.mean((fit.lower < 0.03) & (fit.upper > 0.03)), 0.96), 1000, 0.96)


@pytest.mark.parametrize(
    ("design", "neutral"),
    [(d.Tian(), untidy.ZERO_INFLATED.draw), (d.ContinuousItemCount(shift=1), untidy.LIKERT.draw)],
    ids=["counts", "continuous"],
)
def test_a_default_family_that_does_not_fit_is_withheld(design, neutral):
    found = findings(design, *untidy.responses(design, neutral, 0.1, 4000, np.random.default_rng(1)))
    assert list(found["estimates"]) == ["moment", "restricted"]
    assert says(found, "'ml' is withheld", "Pearson")
    assert ("privacy" in found) == isinstance(design, d.Tian)


def test_default_list_intervals_hold_those_that_assume_no_independence():
    x = np.arange(2000) // 2 % 2
    answers = untidy.list_tied_to_the_trait(0.2 + 0.2 * x, 2000, np.random.default_rng(1))
    default, named = (
        findings(design, *answers, covariates={"x": x}, formula="x")
        for design in (LIST, d.ItemCount(items=4, fit_control="free"))
    )
    rows = pd.DataFrame([default["estimates"]["ml"], default["estimates"]["restricted"], named["estimates"]["ml"]])
    assert (rows.ci_lower[0], rows.ci_upper[0]) == (rows.ci_lower[1:].min(), rows.ci_upper[1:].max())
    # With one 0/1 covariate the intercept is a prevalence, so the linear regression gives the step in closed form.
    wide, narrow, linear = (
        found["regressions"][kind]["sensitive"]["Intercept"]
        for found, kind in ((default, "ml"), (named, "ml"), (named, "linear"))
    )
    fitted = special.expit(narrow["estimate"])
    stepped = narrow["estimate"] + (np.array([linear["ci_lower"], linear["ci_upper"]]) - fitted) / fitted / (1 - fitted)
    expected = min(stepped[0], narrow["ci_lower"]), max(stepped[1], narrow["ci_upper"])
    assert (wide["ci_lower"], wide["ci_upper"]) == pytest.approx(expected, rel=1e-6)
    assert wide["ci_lower"] < narrow["ci_lower"]


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_respondents_two_counts_may_be_correlated(sign):
    rng, group, design = np.random.default_rng(1), np.arange(1000) % 2 + 1, d.KowalczykWieczorkowski()
    fits = []
    for _ in range(400):
        share = rng.random(1000)
        masked, direct = rng.poisson(6 * share) + (rng.random(1000) < 0.2), rng.poisson(3 + sign * (6 * share - 3))
        fits.append(design.estimate(masked, group, direct))
    spread = np.std([fit.estimate for fit in fits], ddof=1)
    assert_within_error(np.mean([fit.se for fit in fits]), spread, spread / 800**0.5)
    assert (
        design.estimate(masked, group, direct, estimator="ml").se
        >= design.fit(design.as_survey(design.checked(masked, group, direct)), ["ml"], 1.96)[0].se
    )
    found = findings(design, masked, group, direct, formula="1")
    errors = found["estimates"]["moment"]["se"], found["regressions"]["linear"]["sensitive"]["Intercept"]["se"]
    assert errors == pytest.approx((fits[-1].se,) * 2, rel=2 / 1000)  # HC3 divides by n − 1 once more


def test_people_who_tick_the_top_count(shared):
    frame = pd.read_csv(shared / "data/exports/top_count.csv").assign(x=lambda rows: np.arange(len(rows)) % 7)
    found = mc.estimate(frame, LIST, response="y", group="treat", formula="x")
    assert (list(found["estimates"]), list(found["regressions"])) == (["moment", "restricted"], ["linear"])
    assert found["diagnostics"]["fit_tests"]["ml"]["hausman_p_value"] < 0.01
    assert says(found, "'ml' is withheld", "Hausman")
    assert says(found, "ml regression is withheld")
    assert "ml" in mc.estimate(frame, IMAI, response="y", group="treat", formula="x")["regressions"]


@pytest.mark.parametrize(
    "design",
    [
        d.ItemCount(p_item=[0.9, 0.6, 0.15]),
        d.ChaudhuriChristofides(items=3, p_item=0.4, p_unrelated=0.3, fit_control="binomial"),
        d.Tian(control_mean=2),
        d.TwoDeck(w=0.3, p=0.4, q=0.1, t=0.2),
    ],
    ids=lambda design: design.name,
)
def test_the_tests_of_a_true_model_have_their_size(design):
    surveys = design.surveys(d.Trait(prevalence=0.3), 3000, d.Draws(seeded_states(1, 400)))
    tests = [design.fit_test(survey[None], "ml") for survey in surveys]
    assert_binomial(np.mean([(test.p_value < 0.2, test.hausman_p_value < 0.2) for test in tests], axis=0), 400, 0.2)


def test_a_lists_regression_against_its_likelihood_written_out():
    rng, n = np.random.default_rng(1), 3000
    x, treated = rng.normal(size=n), np.arange(n) % 2
    count = (rng.random((n, 4)) < special.expit(np.add.outer(0.3 * x, [2, 1.5, -1.5, -2]))).sum(axis=1)
    count += treated * (rng.random(n) < special.expit(x - 1))

    def loss(b):
        logs = np.log(special.comb(4, range(5))) + np.pad(b[4:], 1) + np.outer(b[2] + b[3] * x, range(5))
        pmf, trait = np.pad(special.softmax(logs, axis=1), ((0, 0), (0, 1))), treated * special.expit(b[0] + b[1] * x)
        return -np.log((1 - trait) * pmf[range(n), count] + trait * pmf[range(n), count - 1]).sum()

    best, steps = optimize.minimize(loss, np.zeros(7), bounds=[(-4, 4)] * 7, tol=1e-13).x, 1e-3 * np.eye(7)
    curvature = [
        [loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b) for a in steps]
        for b in steps
    ]
    fit = findings(LIST, count, treated, covariates={"x": x}, formula="x")["regressions"]["ml"]
    ours = pd.DataFrame([*fit["sensitive"].values(), *fit["control"].values()])
    assert ours.estimate.values == pytest.approx(best[:4], abs=2e-3)  # the weak prior moves them by under that
    assert ours.se.values == pytest.approx(np.diag(np.linalg.inv(curvature) * 4e-6)[:4] ** 0.5, rel=2e-3)
    assert_within_error(ours.estimate[:2], [-1, 1], ours.se[:2])


@pytest.mark.parametrize("terms", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_likelihood_that_is_higher_at_infinity_is_said_to_be(terms):
    design, rng, n, outcomes = d.Warner(p=0.7), np.random.default_rng(1), 200, []
    for _ in range(20):
        x = np.column_stack([np.ones(n), rng.normal(size=(n, terms))])
        yes = rng.random(n) < 0.3 + 0.4 * special.expit(x[:, 1] - 0.5)
        gains = np.where(yes, 1, -1) * np.log(7 / 3)
        # The best plane passes through as many respondents as there are covariates, who may go to either side.
        through = np.array(list(itertools.combinations(range(n), terms)))
        sides = np.linalg.svd(x[through])[2][:, -1] @ x.T
        best = max(((sign * sides > 1e-9) @ gains + gains[through].clip(0).sum(axis=1)).max() for sign in (1, -1))
        at_infinity = np.log(np.where(yes, 0.3, 0.7)).sum() + best
        found = findings(design, yes, covariates={"a": x[:, 1], "b": x[:, -1]}, formula="+".join("ab"[:terms]))
        outcomes.append(says(found, "no finite maximum"))
        assert outcomes[-1] or found["regressions"]["logistic"]["log_likelihood"] >= at_infinity
    assert any(outcomes)
    assert terms == 2 or not all(outcomes)


@pytest.mark.parametrize(
    "design", [d.Additive(mu_s=0, var_s=2400), d.EichhornHayre(mu_s=1, var_s=0.28)], ids=["sum", "product"]
)
def test_protection_follows_the_shape_of_the_answers(design):
    assert design.protection(INCOME) == pytest.approx(0.30, abs=0.005)
    found = findings(design, design.simulate(INCOME, 100_000, rng=1))["privacy"]
    assert_within_error(found["protection"], 0.30, found["protection_se"])
    assert found["protection_se"] < 0.02
    assert found["exposure"] == 0


def test_no_factor_hides_a_zero():
    rng = np.random.default_rng(1)
    x = rng.lognormal(10, 0.7, 2000) * (rng.random(2000) > 0.3)
    for design in (d.EichhornHayre(mu_s=1, var_s=0.1), d.OptionalMultiplicative(p=0.7, var_s=0.1)):
        assert findings(design, untidy.scrambled(design, x, rng))["privacy"]["exposure"] == pytest.approx(1)


def test_no_privacy_is_given_where_the_neutral_answers_tell_of_the_trait():
    rng, group = np.random.default_rng(1), np.arange(20_000) % 2
    trait, activity = rng.random(group.size) < 0.2, rng.gamma(1, 5, group.size)
    count = rng.binomial(4, np.where(trait, 0.6, 0.25)) + group * trait
    for found in (
        findings(LIST, count, group),
        findings(d.Tian(), count, group),
        findings(d.Tian(control_mean=5), rng.poisson(1, group.size) + group * trait, group),
        findings(d.KowalczykWieczorkowski(), rng.poisson(activity) + trait, group + 1, rng.poisson(activity)),
    ):
        assert "privacy" not in found
        assert says(found, "Privacy is left out")


def test_an_estimate_of_zero_does_not_pass_for_perfect_privacy():
    design = d.Forced(p_yes=0.05, p_no=0.05)
    found = findings(design, np.arange(500) < 25)
    upper = d.Trait(prevalence=found["estimates"]["moment"]["ci_upper"])
    assert found["privacy"]["exposure_upper"] == pytest.approx(design.exposure(upper))
    assert found["privacy"]["exposure_upper"] > 0.3


def test_a_logistic_term_that_rests_on_few_is_called_unreliable():
    rows = np.arange(4000)
    found = findings(d.Warner(p=0.7), rows % 20 < 9, covariates={"few": rows < 40}, formula="few")
    assert says(found, "logistic regression", "unreliable for few.")


def test_equal_counts_leave_room_for_one_more():
    (row,) = findings(d.Tian(), np.zeros(40), np.arange(40) % 2, epsilon=0)["reproducibility"].values()
    assert_within_error(row["rp_lower"], 0.25, row["mcse"])  # in each group, no future lies above the data


def test_equal_quantities_need_both_ends_of_their_support():
    assert says(findings(d.Additive(mu_s=0), np.ones(40), epsilon=0), "Reproducibility is left out", "both ends")


def test_an_unrelated_question_that_hides_nobody():
    design = d.Greenberg(p=0.56, mu_y=1000, var_y=2)
    found = findings(design, design.simulate(d.Quantity(mu_x=4, var_x=2.5), 2000, rng=1))["privacy"]
    assert (found["protection"], found["exposure"]) == pytest.approx((0.44, 1), abs=1e-3)


def test_no_protection_is_given_where_the_shape_cannot_be_seen():
    design, rng = d.Additive(mu_s=0, var_s=1), np.random.default_rng(1)
    for answers, reason in (
        (rng.normal(0, 3, 20), "under 50"),
        (rng.normal(0, 10, 500) * (rng.random(500) < 0.2), "no population"),
    ):
        found = findings(design, answers)
        assert list(found["privacy"]) == ["delta"]
        assert says(found, "Protection is left out", reason)


def test_an_interval_that_cannot_hold_its_level_says_so():
    design, rng = d.Additive(mu_s=0), np.random.default_rng(1)
    assert says(findings(design, [1, 2, 2, 3, 90]), "unreliable", "5 answers")
    assert says(findings(design, np.append(rng.lognormal(3, 0.3, 99), 500)), "unreliable", "skewed")
    assert says(findings(design, np.ones(100)), "unreliable", "do not vary")
    assert says(findings(d.Direct(), np.arange(300) < 2), "unreliable", "only 2")
    heavy = {"covariates": {"w": np.append(500, np.ones(999))}, "weights": "w"}
    assert says(findings(design, rng.normal(size=1000), **heavy), "unreliable", "too few")
    rare = findings(design, rng.normal(size=1000), covariates={"rare": np.arange(1000) < 4}, formula="rare")
    assert says(rare, "regression", "unreliable for rare.")
    assert not says(findings(design, untidy.LIKERT.draw(rng, 100)), "unreliable")


def test_a_lists_futures_are_possible_counts():
    counts = np.repeat([0, 1, 2, 3, 0, 1, 2, 3, 4], [31, 94, 94, 31, 25, 81, 94, 44, 6])
    (row,) = findings(d.ItemCount(items=3), counts, np.arange(500) >= 250, epsilon=0.05)["reproducibility"].values()
    assert_within_error([row["rp_lower"], row["rp_upper"]], [0.25, 0.43], row["mcse"], 0.005)


@pytest.fixture
def incomes():
    return np.append(np.random.default_rng(1).lognormal(3, 0.5, 99), 500)


def test_resamples_stop_at_the_one_end_that_is_given(incomes):
    resamples = mc.npi.bootstrap(incomes, 1, support=(0, None), return_samples=True, rng=1).samples
    assert 0 < resamples.min() < incomes.min() < 500 < resamples.max() < mc.npi.finite_support(incomes)[1]


def test_the_command_line_takes_one_end_of_the_support(incomes, tmp_path):
    exact = mc.npi.orderings(incomes, 3, support=(0, mc.npi.finite_support(incomes)[1]), n_o=10**6, rng=1)
    pd.DataFrame({"y": incomes}).to_csv(tmp_path / "a.csv")
    arguments = "estimate a.csv --design additive --set mu_s=7 --response y --epsilon 3 --json --support 0,"
    (row,) = json.loads(cli(*arguments.split(), cwd=tmp_path).stdout)["reproducibility"].values()
    assert_within_error([row["rp_lower"], row["rp_upper"]], [exact.lower, exact.upper], row["mcse"] * 1.01)


def test_an_answer_outside_the_support_is_refused(incomes):
    with pytest.raises(mc.InputError, match=r"Row 99, .* ends at 400"):
        findings(d.Additive(mu_s=7), incomes, epsilon=3, support=(None, 400))
