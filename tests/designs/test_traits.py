import itertools

import numpy as np
import pandas as pd
import pytest
from montecarlo import FALSE_ALARM, assert_binomial, assert_within_error
from scipy import stats

from mcengine import designs as d
from mcengine._random.streams import seeded_states
from mcengine.designs import Draws, Trait
from mcengine.errors import InputError

POISSON = {"control": "poisson", "control_mean": 2}
NB = {"control": "negative_binomial", "control_mean": 4 / 3, "control_size": 2}


def either(chance, first, second, rng):
    return np.where(rng.random(np.broadcast(first, second).shape) < chance, first, second)


def coin(chance, z, rng):
    return rng.random(z.size) < chance


def deck(z, first, second, rng):
    return either(first, z, either(second, z, coin(0.5, z, rng), rng), rng)


def nb(z, rng):
    return rng.negative_binomial(2, 0.6, z.size)


# Each design beside what its respondents do: the answers that each group would give.
DESIGNS = [
    (d.Direct(), lambda z, rng: [z]),
    (d.Warner(p=0.7), lambda z, rng: [either(0.7, z, ~z, rng)]),
    (d.Crosswise(p=0.2), lambda z, rng: [z == coin(0.2, z, rng)]),
    (d.Triangular(p=0.3), lambda z, rng: [z | coin(0.3, z, rng)]),
    (d.UnrelatedQuestion(p=0.6, p_unrelated=0.25), lambda z, rng: [either(0.6, z, coin(0.25, z, rng), rng)]),
    (d.Forced(p_yes=0.2, p_no=0.1), lambda z, rng: [either(0.7, z, coin(2 / 3, z, rng), rng)]),
    (
        d.TwoDeck(w=0.3, p=0.4, q=0.1, t=0.2),
        lambda z, rng: [2 * deck(z, 0.3, 0.4, rng) + deck(z, 0.1, 0.2, rng)],
    ),
    (
        d.ItemCount(items=4, p_item=0.4, allocation=0.7, fit_control="free"),
        lambda z, rng: [rng.binomial(4, 0.4, z.size) + extra for extra in (z, 0)],
    ),
    (
        d.ChaudhuriChristofides(items=3, p_item=0.5, p_unrelated=0.3, fit_control="free"),
        lambda z, rng: [rng.binomial(3, 0.5, z.size) + (coin(f, z, rng) | s) for f, s in ((0.3, z), (0.7, ~z))],
    ),
    (d.Tian(**POISSON), lambda z, rng: [rng.poisson(2, z.size) + extra for extra in (z, 0)]),
    (
        d.ItemCount(p_item=[0.9, 0.6, 0.15], fit_control="free"),
        lambda z, rng: [sum(coin(p, z, rng) for p in (0.9, 0.6, 0.15)) + extra for extra in (z, 0)],
    ),
    (d.Tian(**NB, allocation=0.4), lambda z, rng: [nb(z, rng) + extra for extra in (z, 0)]),
    (d.KowalczykWieczorkowski(**POISSON), lambda z, rng: [rng.poisson(2, z.size) + z] * 2),
    (d.KowalczykWieczorkowski(**NB), lambda z, rng: [nb(z, rng) + z] * 2),
    (
        d.KowalczykWieczorkowski(
            **POISSON, control2="negative_binomial", control2_mean=4 / 3, control2_size=2, allocation=0.3
        ),
        lambda z, rng: [nb(z, rng) + z, rng.poisson(2, z.size) + z],
    ),
    (
        d.ContinuousItemCount(shift=1, control="normal", control_mean=7, control_var=1),
        lambda z, rng: [rng.normal(7, 1, z.size) + s * z for s in (-1, 1)],
    ),
    (
        d.ContinuousItemCount(shift=2, control="gamma", control_mean=8, control_var=8, allocation=0.6),
        lambda z, rng: [rng.gamma(8, 1, z.size) + s * z for s in (-2, 2)],
    ),
]
each_design = pytest.mark.parametrize(("design", "respondents"), DESIGNS, ids=[design.name for design, _ in DESIGNS])


def test_every_trait_design_is_tested():
    known = {cls for cls in vars(d).values() if isinstance(cls, type) and getattr(cls, "population", None) is Trait}
    assert known - {d.YesNoDesign} == {type(design) for design, _ in DESIGNS}


def cases():
    for (design, _), prevalence in itertools.product(DESIGNS, [0.0, 0.01, 0.3, 0.98]):
        is_slow = isinstance(design, d.ContinuousItemCount) and prevalence in (0.01, 0.98)
        marks = [pytest.mark.slow] if is_slow else []
        yield pytest.param((design, prevalence), id=f"{design.name}-{prevalence}", marks=marks)


@pytest.fixture(scope="module", params=cases())
def fitted(request):
    """A design, a prevalence, and each estimator's fit to many surveys of 1,000 respondents."""
    design, prevalence = request.param
    runs = 1000 if isinstance(design, d.ContinuousItemCount) else 4000
    surveys = design.surveys(Trait(prevalence=prevalence), 1000, Draws(seeded_states(1, runs)))
    return (
        design,
        prevalence,
        dict(zip(design.estimators, design.fit(surveys, design.estimators, 1.959964), strict=True)),
    )


def test_the_moment_estimate_is_unbiased(fitted):
    _, prevalence, fits = fitted
    estimates = fits["moment"].estimate
    assert_within_error(estimates.mean(), prevalence, estimates.std() / estimates.size**0.5, 1e-12)


def test_the_moment_estimate_has_the_stated_variance(fitted):
    design, prevalence, fits = fitted
    squares, variance = (fits["moment"].estimate - prevalence) ** 2, design.variance(Trait(prevalence=prevalence))
    assert_within_error(squares.mean(), variance / 1000, squares.std() / squares.size**0.5, 1e-12)


def test_every_estimate_has_an_error_and_lies_in_an_interval_of_some_width(fitted):
    *_, fits = fitted
    for fit in fits.values():
        assert (
            (fit.se > 0) & (fit.lower <= fit.estimate) & (fit.estimate <= fit.upper) & (fit.lower < fit.upper)
        ).all()


def test_only_the_moment_interval_leaves_0_to_1(fitted):
    *_, fits = fitted
    for name, fit in fits.items():
        assert name == "moment" or (fit.lower.min() >= 0 and fit.upper.max() <= 1)


def test_intervals_cover(fitted):
    _, prevalence, fits = fitted
    for fit in fits.values():
        covered = ((fit.lower <= prevalence + 1e-12) & (prevalence <= fit.upper)).mean()
        # At a boundary, or with a handful of yes answers, an interval can miss on one side only.
        assert_binomial(min(covered, 0.95) if prevalence != 0.3 else covered, fit.lower.size, 0.95)


@each_design
def test_simulation_against_literal_respondents(design, respondents):
    rng = np.random.default_rng(1)
    ours = design.simulate(Trait(prevalence=0.2), 100_000, rng=2)
    for group, answers in enumerate(respondents(rng.random(400_000) < 0.2, rng)):
        simulated = ours.answers[ours.group == design.group_codes[group]] if design.group_codes else ours
        assert stats.ks_2samp(simulated, answers * 1.0).pvalue > FALSE_ALARM


@each_design
def test_privacy_against_literal_respondents(design, respondents):
    rng, population = np.random.default_rng(1), Trait(prevalence=0.2)
    z, exposures = rng.random(400_000) < 0.2, []
    for answers in respondents(z, rng):
        classes = pd.qcut(answers, 200, labels=False) if answers.dtype == float else answers
        posterior = pd.Series(z).groupby(classes).transform("mean")[z]
        exposures.append(posterior.nlargest(z.sum() // 10).mean())
    # The top tenth of the carriers is 8,000 people, among some 8,000/exposure who answer alike.
    exposure = design.exposure(population)
    assert_within_error(max(exposures), exposure, exposure * np.sqrt((1 - exposure) / 8000), 1e-9)
    assert design.protection(population) == pytest.approx((1 - exposure) / 0.8)


def test_disclosure_against_the_published_formulas():
    population = Trait(prevalence=0.2)
    assert d.Triangular(p=0.3).disclosure(population)[0] == pytest.approx([0, 0.2 / (0.2 + 0.8 * 0.3)])
    assert d.Triangular(p=0.3).exposure(population) == pytest.approx(0.2 / (0.2 + 0.8 * 0.3))
    assert d.Tian(control_mean=2).disclosure(population)[0, :12] == pytest.approx(np.arange(12) / (np.arange(12) + 8))
    assert d.ItemCount(items=3, p_item=0.6).disclosure(population)[0, [0, 4]] == pytest.approx([0, 1])


def test_a_lists_ceiling_and_floor_exposure():
    miller, population = d.ItemCount(items=3, p_item=0.6), Trait(prevalence=0.2)
    assert (miller.ceiling_exposure(), miller.floor_exposure()) == pytest.approx((0.216, 0.064))
    assert (miller.ceiling_exposure(population), miller.floor_exposure(population)) == pytest.approx((0.216, 0.064))
    assert d.ItemCount(p_item=(0.9, 0.2)).ceiling_exposure(population) == pytest.approx(0.18)


def test_a_direct_question_has_no_protection():
    assert d.Direct().protection(Trait(prevalence=0.2)) == 0


def test_two_deck_variance_against_its_closed_form():
    a, b = 0.3 + 0.7 * 0.4, 0.1 + 0.9 * 0.2
    closed = (a * a + b * b + 2 * a * a * b * b) / (4 * (a * a + b * b) ** 2) - (2 * 0.3 - 1) ** 2 / 4
    assert DESIGNS[6][0].variance(Trait(prevalence=0.3)) == pytest.approx(closed)


def test_an_estimate_at_the_boundary_is_honest():
    answers = [1] * 25 + [0] * 75
    moment, ml = (d.Warner(p=0.7).estimate(answers, estimator=name) for name in ("moment", "ml"))
    wilson = stats.binomtest(25, 100).proportion_ci(method="wilson")
    assert (moment.estimate, *moment.ci) == pytest.approx((np.array([0.25, *wilson]) - 0.3) / 0.4)
    assert (ml.estimate, ml.ci[0], ml.se) == pytest.approx((0, 0, np.sqrt(0.25 * 0.75 / 99) / 0.4))


def test_answers_that_all_agree_leave_some_doubt():
    assert d.Warner(p=0.7).estimate([0] * 100, estimator="ml").ci[1] > 0.01
    assert d.Direct().estimate([0] * 50).se > 0.01
    assert d.Tian().estimate([0] * 20, [0, 1] * 10).se > 0.01


def check(found, estimate, se=None, tolerance=1e-6):
    assert found.estimate == pytest.approx(estimate, abs=tolerance)
    assert se is None or found.se == pytest.approx(se, abs=max(tolerance, 1e-4))


@pytest.fixture
def read(shared, expected):
    """A public survey, and what R gives for it."""
    return lambda name: (pd.read_csv(shared / "data" / expected[name]["file"]), expected[name])


def test_forced_answers_against_r(read):
    data, r = read("nigeria")
    check(
        d.Forced(p_yes=1 / 6, p_no=1 / 6).estimate(data.y.dropna()),
        r["prevalence"]["estimate"],
        r["prevalence"]["se"],
    )


def test_an_unrelated_question_against_r(read):
    data, r = read("students_unrelated")
    for name, item in r["questions"].items():
        check(
            d.UnrelatedQuestion(p=0.5, p_unrelated=item["alpha"]).estimate(data[name]),
            item["RRuni"]["estimate"],
            item["RRuni"]["se"],
        )


def test_a_list_against_r(read):
    data, r = read("race")
    sensitive, ml = r["diff_in_means"]["sensitive"], r["ml_intercept"]
    check(
        d.ItemCount(items=3).estimate(data.y, data.treat),
        sensitive["coef"]["(Intercept)"],
        sensitive["se"]["(Intercept)"],
    )
    check(
        d.ItemCount(items=3, fit_control="binomial").estimate(data.y, data.treat, estimator="ml"),
        ml["prevalence"],
        ml["prevalence_se"],
        2e-5,
    )


def test_open_counts_against_r(read):
    for suffix, first, second in (
        ("pp", "poisson", "poisson"),
        ("pnb", "poisson", NB["control"]),
        ("nbnb", NB["control"], NB["control"]),
    ):
        data, r = read(f"synthetic_improved_ict_{suffix}")
        design = d.KowalczykWieczorkowski(control=first, control2=second)
        check(design.estimate(data.y, data.group, data.x), r["eblue"])
        check(design.estimate(data.y, data.group, data.x, estimator="ml_moment_size"), r["em_tol_1e13"]["pi"])
        xs, ys = (
            [data[column][data.group == group] for group in groups] for column, groups in (("x", (1, 2)), ("y", (2, 1)))
        )
        sizes = [2 if family != "poisson" else np.inf for family in (first, second)]
        assert d.em(xs, ys, sizes).prevalence == pytest.approx(
            r.get("em_r_known_2_tol_1e13", r["em_tol_1e13"])["pi"], abs=1e-6
        )
        if tian := r.get("tian_control_x1_treatment_y2"):
            answers = np.concatenate([xs[0], ys[0]]), np.repeat([0, 1], 500)
            check(d.Tian(control=first).estimate(*answers), tian.pop("moment"))
            check(
                d.Tian(control=first).estimate(*answers, estimator="ml_moment_size"),
                next(iter(tian.values()))["pi"],
            )


def test_a_continuous_control_against_r(read):
    data, r = read("synthetic_continuous_ict")
    check(d.ContinuousItemCount(shift=1).estimate(data.y, data.group), r["moment"])
    for family in ("normal", "lognormal"):
        check(
            d.ContinuousItemCount(shift=1, control=family).estimate(data.y, data.group, estimator="ml"),
            r[f"em_{family}_tol_1e13"]["pi"],
        )


def test_model_choice_finds_an_overdispersed_control():
    mixed = d.KowalczykWieczorkowski(
        **POISSON, control2="negative_binomial", control2_mean=4 / 3, control2_size=2, allocation=0.3
    )
    best, *_ = d.model_choice(mixed, *mixed.simulate(Trait(prevalence=0.2), 20_000, rng=1))
    assert best.controls[1] == "negative_binomial"


def poisson_survey(seed):
    answers, group, _ = d.Tian(control_mean=2).simulate(Trait(prevalence=0.2), 2000, rng=seed)
    (poisson,) = (c for c in d.model_choice(d.Tian(), answers, group) if c.controls == ("poisson",))
    return answers, group, poisson


def test_the_tests_of_a_poisson_have_their_size():
    p_values = [
        [poisson.p_value, d.overdispersion_test(answers[group == 0]).p_value]
        for answers, group, poisson in map(poisson_survey, range(400))
    ]
    assert_binomial(np.mean(np.less(p_values, 0.1), axis=0), 400, 0.1)


def test_aic_and_bic_against_the_likelihood_written_out():
    answers, group, poisson = poisson_survey(399)
    mean = (answers.sum() - 1000 * poisson.prevalence) / 2000
    share = poisson.prevalence * group
    value = np.log((1 - share) * stats.poisson.pmf(answers, mean) + share * stats.poisson.pmf(answers - 1, mean)).sum()
    assert (poisson.aic, poisson.bic) == pytest.approx((4 - 2 * value, 2 * np.log(2000) - 2 * value))


def test_solving_for_a_quantitys_target():
    quantity = d.Quantity(mu_x=4, var_x=2.5)
    assert d.solve(d.Greenberg, quantity, "privacy", 1.2234, mu_y=4, var_y=1.578)[1].p == pytest.approx(0.7)
    assert d.solve(d.Greenberg, quantity, "privacy", 1.5234, p=0.7, var_y=1.578)[1].mu_y == pytest.approx(5)
    assert d.solve(d.Additive, quantity, "protection", 0.5, mu_s=0)[1].var_s == pytest.approx(2.5, rel=1e-3)


def test_solving_for_a_traits_target():
    trait = Trait(prevalence=0.2)
    for protection in (0.001, 0.5, 0.9999):
        p = 0.5 + abs(d.solve(d.Warner, trait, "protection", protection)[1].p - 0.5)
        assert (1 - p) / (0.2 * p + 0.8 * (1 - p)) == pytest.approx(protection)


def test_a_target_out_of_reach_is_refused_with_the_range():
    quantity = d.Quantity(mu_x=4, var_x=2.5)
    with pytest.raises(InputError, match=r"reaches from 1.875 to"):
        d.solve(d.Greenberg, quantity, "privacy", 1, p=0.25, mu_y=4)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: d.Warner(p=0.5), "p = 0.5, answers are the same"),
        (lambda: d.Triangular(p=1), "answers are the same"),
        (lambda: d.Forced(p_yes=0.5, p_no=0.5), "answers are the same"),
        (lambda: d.Forced(p_yes=0.7, p_no=0.5), "keep it below 1"),
        (lambda: d.TwoDeck(w=0, p=0, q=0, t=0), "answers are the same"),
        (lambda: d.ContinuousItemCount(shift=0), "shift = 0"),
        (lambda: d.ItemCount(items=3, p_item=[0.5, 0.2]), "2 values, but items = 3"),
        (lambda: d.ItemCount(p_item=[0.5, 20]), "less than or equal to 1"),
        (lambda: d.Direct().estimate([0, 1, 2]), r"answers\[2\] is 2"),
        (lambda: d.Direct().estimate([0, 1], [0, 1]), "has no group"),
        (lambda: d.Direct().estimate([0, 1], estimator="ml_moment_size"), "does not apply"),
        (lambda: d.ItemCount(items=3).estimate([1, 2, 3, 4]), "needs group"),
        (lambda: d.ItemCount(items=3).estimate([1, 4, 4, 2], [1, 1, 0, 0]), r"answers\[2\] is 4"),
        (
            lambda: d.ItemCount(items=3).estimate([1, 2, 3, 2], [1, 1, 2, 2]),
            "1 for the group with the sensitive item",
        ),
        (lambda: d.Tian().estimate([1, 2.5, 3, 2], [1, 1, 0, 0]), "whole number"),
        (lambda: d.Tian().simulate(Trait(prevalence=0.1), 100), "'control_mean' is missing"),
        (lambda: d.Tian(control_mean=2).simulate(Trait(prevalence=0.1), 3), "under two respondents"),
        (
            lambda: d.ContinuousItemCount(shift=1, control="gamma").estimate(
                [-5, 2, 3, 2], [1, 1, 2, 2], estimator="ml"
            ),
            "did not converge",
        ),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
