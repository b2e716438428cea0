"""Designs that users write, and privacy at the edges of its range."""

import numpy as np
import pytest
from montecarlo import assert_binomial, assert_within_error
from scipy import special, stats

from mcengine import designs as d
from mcengine._random.streams import seeded_states
from mcengine.designs import Branch, Distribution, Draws, Quantity
from mcengine.errors import InputError

NORMAL, INCOME = Quantity(mu_x=4, var_x=2.5), Quantity(mu_x=40, var_x=2500, dist_x="lognormal")
GAMMA = Quantity(mu_x=40, var_x=400, dist_x="gamma")
NOISE, FACTOR = Distribution("normal", 3, 400), Distribution("gamma", 2, 1)


def design_of(*branches):
    return type("Own", (d.QuantitativeDesign,), {"name": "own", "branches": lambda self: list(branches)})()


@pytest.fixture(
    scope="module",
    params=[
        [Branch(0.5, 2), Branch(0.5, 0.5)],
        [Branch(0.7), Branch(0.3, 0, 50)],
        [Branch(0.3, 0, 0), Branch(0.7, -2, 5)],
        [Branch(0.5, 3, NOISE), Branch(0.2, FACTOR, -7), Branch(0, 9), Branch(0.3)],
        [Branch(0.6, FACTOR, NOISE), Branch(0.4, 0, NOISE)],
    ],
)
def respondents(request):
    """A design with these branches, and the true values and answers of people who follow it literally."""
    branches = request.param
    design, rng, n = design_of(*branches), np.random.default_rng(1), 300_000

    def literal(term):
        if not isinstance(term, Distribution):
            return np.full(n, term)
        return rng.normal(3, 20, n) if term.family == "normal" else rng.gamma(4, 0.5, n)

    x, taken = rng.gamma(4, 10, n), rng.choice(len(branches), n, p=[branch.chance for branch in branches])
    answers = np.choose(taken, [literal(branch.factor) * x + literal(branch.offset) for branch in branches])
    return design, x, answers


def test_any_branches_give_an_unbiased_estimate(respondents):
    design, _, answers = respondents
    for found in (design.estimate(answers), design.estimate(design.simulate(GAMMA, answers.size, rng=2))):
        assert_within_error(found.estimate, 40, found.se)


def test_any_branches_have_the_stated_variance(respondents):
    design, _, answers = respondents
    squares = (design.scores(answers) - 40) ** 2
    assert_within_error(squares.mean(), design.variance(GAMMA), squares.std() / squares.size**0.5)


def test_any_branches_have_the_stated_protection(respondents):
    design, x, answers = respondents
    hidden = x[np.argsort(answers)].reshape(-1, 20).var(axis=1, ddof=1) / 400
    assert_within_error(hidden.mean(), design.protection(GAMMA), hidden.std() / hidden.size**0.5, 1e-3)


def test_any_branches_have_the_stated_quantiles(respondents):
    design, _, answers = respondents
    scores, n = np.sort(design.scores(answers)), answers.size
    quantiles, shares = design.representative_sample(GAMMA, 19), np.arange(1, 20) / 20
    below, up_to = (np.searchsorted(scores, quantiles + nudge) / n for nudge in (-1e-6, 1e-6))
    assert_binomial(np.rint(n * shares.clip(below, up_to)) / n, n, shares)


def test_greenberg_written_with_branches():
    own = design_of(Branch(0.7), Branch(0.3, 0, Distribution("normal", 4, 1.578)))
    assert own.privacy(NORMAL) == pytest.approx(1.2234)


def test_a_known_scale_and_shift_add_no_privacy():
    assert design_of(Branch(0.7), Branch(0.3, 0, 50)).privacy(NORMAL) == pytest.approx(0.3 * (46**2 + 2.5))
    assert design_of(Branch(0.7, 10, 3), Branch(0.3, 0, 503)).privacy(NORMAL) == pytest.approx(0.3 * (46**2 + 2.5))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: design_of(Branch(0.3), Branch(0.3, 2)), "add up to 0.6"),
        (lambda: design_of(), "add up to 0"),
        (lambda: design_of(Branch(1.5), Branch(-0.5, 2)), "chance of 1.5"),
        (lambda: design_of(Branch(0.5, 1), Branch(0.5, -1)), "average 0"),
        (lambda: design_of(Branch(1, stats.norm())), "factor of"),
        (lambda: design_of((1, 1, 0)), "list of mc.designs.Branch"),
        (lambda: Distribution("uniform", 1, 1), "family = 'uniform'"),
        (lambda: Distribution("normal", 1, 0), "variance above 0"),
        (lambda: Distribution("gamma", -1, 1), "positive mean"),
    ],
)
def test_bad_branches_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


class Kuk(d.YesNoDesign):
    red_with: float
    red_without: float
    deck: str = "red"

    def chances_of_yes(self):
        return self.red_without, self.red_with


def test_a_quantitative_designs_plain_floats_are_solved_for():
    class Forced(d.QuantitativeDesign):
        p: float
        value: float

        def branches(self):
            return [Branch(self.p), Branch(1 - self.p, 0, self.value)]

    assert d.solve(Forced, NORMAL, "protection", 0.35, value=9.0)[1].p == pytest.approx(0.65, abs=1e-4)
    assert d.solve(Forced, NORMAL, "privacy", 0.5 * 11.5, p=0.5)[1].value == pytest.approx(7)


def test_a_yes_no_designs_plain_floats_are_solved_for():
    found = d.solve(Kuk, d.Trait(prevalence=0.2), "protection", 0.6, red_without=0.2)[1]
    assert 0.2 / (0.2 * found.red_with + 0.8 * 0.2) == pytest.approx(0.6)


def test_a_chance_above_1_is_refused():
    with pytest.raises(InputError, match="not between 0 and 1"):
        Kuk(red_with=1.2, red_without=0.1)


def by_densities(x, s, positive_only):
    """Protection of the answer X·S, from densities on a fine grid of logarithms."""
    step, explained = 0.02, 0
    logs = np.arange(-12, 10, step)
    answers = np.arange(-700, 14, 5 * step)[:, None]
    density = np.exp(s.logpdf(np.exp(answers - logs)) + answers - logs)
    for values in np.exp(logs) * np.array([[1]] if positive_only else [[1], [-1]]):
        weights = x.pdf(values) * np.abs(values) * step
        chances, sums = density @ weights, density @ (weights * (values - x.mean()))
        explained += (sums**2 / (chances + 1e-300)).sum() * 5 * step
    return 1 - explained / x.var()


@pytest.mark.parametrize(
    ("mu_x", "var_s"),
    [pytest.param(0, 30, marks=pytest.mark.slow), (1, 10), pytest.param(0, 0.5, marks=pytest.mark.slow)],
)
def test_a_scrambler_that_spans_many_orders_of_magnitude(mu_x, var_s):
    found = d.EichhornHayre(mu_s=1, var_s=var_s).protection(Quantity(mu_x=mu_x, var_x=1))
    assert found == pytest.approx(by_densities(stats.norm(mu_x), stats.gamma(1 / var_s, scale=var_s), False), abs=1e-4)


def test_the_sign_of_a_product_always_shows():
    centred = Quantity(mu_x=0, var_x=1)
    assert d.EichhornHayre(mu_s=1, var_s=1e4).protection(centred) == pytest.approx(1 - 2 / np.pi, abs=1e-4)


def test_no_scrambler_reaches_a_protection_that_hides_the_sign():
    centred = Quantity(mu_x=0, var_x=1)
    with pytest.raises(InputError, match=r"reaches from .* to 0.363"):
        d.solve(d.EichhornHayre, centred, "protection", 0.5, mu_s=1)


@pytest.mark.parametrize("var_x", [1e-4, 1, 30, 900])
@pytest.mark.parametrize("var_s", [1e-3, 0.3, 100])
def test_lognormal_products_against_their_closed_form(var_x, var_s):
    a, b = np.log1p(var_x), np.log1p(var_s)
    design, population = (
        d.EichhornHayre(mu_s=1, var_s=var_s, dist_s="lognormal"),
        Quantity(mu_x=1, var_x=var_x, dist_x="lognormal"),
    )
    assert design.protection(population) == pytest.approx(1 - np.expm1(a * a / (a + b)) / var_x, abs=1e-4)


@pytest.mark.parametrize(("first", "second"), [(0.2, 0.5), (0.5, 30), (400, 2)])
def test_gamma_sums_against_their_closed_form(first, second):
    population = Quantity(mu_x=first, var_x=first, dist_x="gamma")
    found = d.Additive(mu_s=second, var_s=second, dist_s="gamma").protection(population)
    assert found == pytest.approx(second / (first + second), abs=1e-4)


def test_a_product_plus_noise_against_its_limits():
    both = d.DianaPerri(mu_s=0, var_s=1e-6, mu_t=1, var_t=0.3, dist_t="lognormal")
    a, b = np.log1p(2500 / 1600), np.log1p(0.3)
    assert both.protection(INCOME) == pytest.approx(1 - np.expm1(a * a / (a + b)) / np.expm1(a), abs=1e-4)
    assert d.DianaPerri(mu_s=0, var_s=5, mu_t=1, var_t=1e-8).protection(NORMAL) == pytest.approx(2 / 3, abs=1e-4)


def test_what_is_out_of_reach_is_said():
    for population in (Quantity(mu_x=1e20, var_x=1), Quantity(mu_x=1, var_x=1e6, dist_x="lognormal")):
        with pytest.raises(InputError, match="cannot be computed"):
            d.Additive(mu_s=0, var_s=1).protection(population)


def test_exposure_of_a_quantity_in_the_plain_cases():
    assert d.Greenberg(p=0.56, mu_y=1000, var_y=1).exposure(NORMAL) == pytest.approx(1, abs=1e-3)
    assert d.Greenberg(p=0.04, mu_y=1000, var_y=1).exposure(NORMAL) == pytest.approx(0.4, abs=1e-3)
    assert d.Greenberg(p=0.56, mu_y=4, var_y=2.5).exposure(NORMAL) == pytest.approx(0.56, abs=1e-3)
    assert d.EichhornHayre(mu_s=1, var_s=0.3).exposure(NORMAL) == 0
    assert design_of(Branch(1, 2, 5)).exposure(NORMAL) == pytest.approx(1)


def test_exposure_lies_in_the_tails_under_a_narrow_unrelated_question():
    # A narrower unrelated question leaves the tails to X, so the most exposed are the outer tenth.
    x, y = stats.norm(0, 2.5**0.5), stats.norm(0, 1)
    edges = np.linspace(0, 8, 80_001)
    edge = np.interp(-0.05, -0.7 * x.sf(edges) - 0.3 * y.sf(edges), edges)
    assert d.Greenberg(p=0.7, mu_y=4, var_y=1).exposure(NORMAL) == pytest.approx(0.7 * x.sf(edge) / 0.05, abs=1e-3)


FIRST, SECOND = np.array([3, 0, 4, 1, 4.0]), np.array([1, 2, 1, 0, 1, 1, 2.0])


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_a_mean_has_students_interval(level):
    found = d.Additive(mu_s=1).estimate(FIRST, level=level)
    assert found.ci == pytest.approx(stats.ttest_1samp(FIRST - 1, 0).confidence_interval(level))


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_a_difference_of_means_has_welchs_interval(level):
    welch = stats.ttest_ind(FIRST, SECOND, equal_var=False).confidence_interval(level)
    answers, is_first = np.append(FIRST, SECOND), np.arange(12) < 5
    assert d.ItemCount(items=3).estimate(answers, is_first, level=level).ci == pytest.approx(welch)
    assert d.ContinuousItemCount(shift=0.5).estimate(answers, 1 + is_first, level=level).ci == pytest.approx(welch)


def test_the_interval_of_a_few_normal_answers_covers():
    design = d.Additive(mu_s=0, var_s=1)
    for n in (5, 10):
        (fit,) = design.fit(
            design.surveys(NORMAL, n, Draws(seeded_states(1, 20_000))), ["moment"], special.ndtri(0.975)
        )
        assert_binomial(np.mean((fit.lower < 4) & (fit.upper > 4)), 20_000, 0.95)
