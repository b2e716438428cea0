import itertools

import numpy as np
import pytest
from montecarlo import FALSE_ALARM, assert_binomial, assert_within_error
from scipy import integrate, stats

from mcengine import designs
from mcengine._random.streams import seeded_states
from mcengine.designs import Draws, EichhornHayre, Greenberg, OptionalMultiplicative, Quantity
from mcengine.errors import InputError

DESIGNS = [
    Greenberg(p=0.7, mu_y=1, var_y=0.04),
    Greenberg(p=0.3, mu_y=6, var_y=9, dist_y="gamma"),
    EichhornHayre(mu_s=2, var_s=0.2958),
    EichhornHayre(mu_s=-1, var_s=2, dist_s="normal"),
    OptionalMultiplicative(p=0.7, var_s=0.2958),
    OptionalMultiplicative(p=0.4, var_s=3),
    OptionalMultiplicative(p=0.5, var_s=1e-4, dist_s="lognormal"),
    designs.Additive(mu_s=1, var_s=3),
    designs.Additive(mu_s=2, var_s=1, dist_s="gamma"),
    designs.DianaPerri(mu_s=-1, var_s=2, mu_t=2, var_t=0.5),
]
POPULATIONS = [
    Quantity(mu_x=4, var_x=2.5),
    Quantity(mu_x=0, var_x=12),
    Quantity(mu_x=3, var_x=4, dist_x="lognormal"),
    Quantity(mu_x=1, var_x=2, dist_x="gamma"),
]


def scipy_distribution(family, mean, var):
    if family == "normal":
        return stats.norm(mean, np.sqrt(var))
    if family == "gamma":
        return stats.gamma(mean**2 / var, scale=var / mean)
    return stats.lognorm(np.sqrt(np.log1p(var / mean**2)), scale=mean**2 / np.sqrt(mean**2 + var))


def assert_mean(values, expected):
    assert_within_error(values.mean(), expected, values.std() / np.sqrt(values.size))


def test_example_6_1():
    result = Greenberg(p=0.7, mu_y=4, var_y=20).estimate([-4.1301, 6.8179, 0.6544, -0.4341, -0.1113])
    assert result.estimate == pytest.approx(-0.9152, abs=5e-5)


@pytest.mark.parametrize(
    ("design", "mu_x", "var_x", "variance", "privacy"),
    [
        (Greenberg(p=0.7, mu_y=4, var_y=1.578), 4, 2.5, 4.5376, 1.2234),
        (Greenberg(p=0.53, mu_y=4, var_y=1.578), 4, 2.5, 7.3573, 1.9167),
        (OptionalMultiplicative(p=0.7, var_s=0.2958), 2, 4.8, 6.6221, 1.8221),
        (OptionalMultiplicative(p=0.53, var_s=0.2958), 2, 4.8, 6.1796, 1.3796),
        (EichhornHayre(mu_s=2, var_s=0.2958), 2, 12.543, 13.7664, 1.2234),
    ],
)
def test_variance_and_privacy_against_tables_9_to_14(design, mu_x, var_x, variance, privacy):
    population = Quantity(mu_x=mu_x, var_x=var_x)
    assert design.variance(population) == pytest.approx(variance, abs=5e-5)
    assert design.privacy(population) == pytest.approx(privacy, abs=5e-5)


@pytest.fixture(scope="module", params=itertools.product(DESIGNS, POPULATIONS), ids=lambda pair: pair[0].name)
def simulated(request):
    """A design, a population, and the true values and answers of many respondents."""
    design, population = request.param
    draws = Draws(seeded_states(1))
    x = population.distribution.sample(draws, 400_000)
    return design, population, x, design.respond(x, draws)


def test_scores_are_unbiased(simulated):
    design, population, _, answers = simulated
    assert_mean(design.scores(answers), population.mu_x)


def test_scores_have_the_stated_variance(simulated):
    design, population, _, answers = simulated
    assert_mean((design.scores(answers) - population.mu_x) ** 2, design.variance(population))


def test_privacy_is_the_mean_squared_distance_from_the_true_value(simulated):
    design, population, x, answers = simulated
    rescaled = answers if isinstance(design, Greenberg) else design.scores(answers)
    assert_mean((rescaled - x) ** 2, design.privacy(population))


def test_protection_is_the_variance_left_hidden(simulated):
    design, population, x, answers = simulated
    # What X varies among 50 neighbouring answers is what the answer leaves hidden.
    hidden = x[0, np.argsort(answers[0])].reshape(-1, 50).var(axis=1, ddof=1)
    assert_within_error(
        hidden.mean() / population.var_x,
        design.protection(population),
        hidden.std() / population.var_x / np.sqrt(hidden.size),
        1e-3,
    )


def test_the_representative_sample_has_the_quantiles_of_the_scores(simulated):
    design, population, _, answers = simulated
    scores = np.sort(design.scores(answers[0]))
    below = np.searchsorted(scores, design.representative_sample(population, 39), "right") / scores.size
    assert_binomial(below, scores.size, np.arange(1, 40) / 40)


@pytest.mark.parametrize("var_x", [2, 10])
@pytest.mark.parametrize(
    "design",
    [
        designs.Additive(mu_s=1, var_s=0.25, dist_s="gamma"),
        designs.Additive(mu_s=1, var_s=2, dist_s="gamma"),
        designs.DianaPerri(mu_s=1, var_s=0.05, mu_t=2, var_t=0.5),
        pytest.param(designs.DianaPerri(mu_s=1, var_s=2, dist_s="gamma", mu_t=2, var_t=0.1), marks=pytest.mark.slow),
    ],
)
def test_the_representative_sample_of_a_sum_with_a_sharp_edge(design, var_x):
    population = Quantity(mu_x=1, var_x=var_x, dist_x="gamma")
    scores = np.sort(design.scores(design.simulate(population, 10**6, rng=1)))
    below = np.searchsorted(scores, design.representative_sample(population, 39)) / scores.size
    assert_binomial(below, scores.size, np.arange(1, 40) / 40)


@pytest.mark.parametrize("family", ["normal", "lognormal", "gamma"])
def test_draws_against_scipy(family):
    values = designs.Distribution(family, 2, 5).sample(Draws(seeded_states(1, 100)), 1000)
    assert stats.kstest(values.ravel(), scipy_distribution(family, 2, 5).cdf).pvalue > FALSE_ALARM


@pytest.mark.parametrize("population", POPULATIONS)
@pytest.mark.parametrize(
    ("dist_s", "var_s"),
    [
        ("gamma", 0.3),
        pytest.param("gamma", 9, marks=pytest.mark.slow),
        ("normal", 4),
        pytest.param("lognormal", 1, marks=pytest.mark.slow),
    ],
)
def test_exact_representative_sample_against_adaptive_quadrature(population, dist_s, var_s):
    x, s = (
        scipy_distribution(population.dist_x, population.mu_x, population.var_x),
        scipy_distribution(dist_s, 2, var_s),
    )
    z = 2 * EichhornHayre(mu_s=2, var_s=var_s, dist_s=dist_s).representative_sample(population, 100)[::11]

    def below(share):
        factor = s.ppf(share)
        return np.where(factor > 0, x.cdf(z / factor), x.sf(z / factor))

    found = integrate.quad_vec(below, 0, 1, epsabs=1e-8, points=[s.cdf(0)])[0]
    assert found == pytest.approx(np.arange(1, 101)[::11] / 101, abs=1e-6)


def test_normal_representative_sample_against_example_6_2():
    sample = DESIGNS[0].representative_sample(Quantity(mu_x=4, var_x=3), 3, "normal")
    assert sample - 0.9 == pytest.approx([1.1724, 3.1, 5.0276], abs=5e-5)  # the paper centres it on E(Z)


def test_intervals_cover():
    design, population = DESIGNS[2], POPULATIONS[0]
    intervals = [design.estimate(design.simulate(population, 500, rng=seed)).ci for seed in range(2000)]
    assert_binomial(np.mean([low <= 4 <= high for low, high in intervals]), 2000, 0.95)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Greenberg(p=0, mu_y=1, var_y=1), "p = 0 is not valid"),
        (lambda: Greenberg(p=True, mu_y=1, var_y=1), "p = True is not valid"),
        (lambda: Greenberg(p=0.5, mu_y=1, var_y=-1), "var_y = -1 .* greater than 0"),
        (lambda: Greenberg(p=0.5, muy=1, var_y=1), "Did you mean 'mu_y'"),
        (lambda: Greenberg(p=0.5, var_y=1), "'mu_y' is missing"),
        (lambda: EichhornHayre(mu_s=0, var_s=1, dist_s="normal"), "mu_s = 0"),
        (lambda: EichhornHayre(mu_s=-1, var_s=1), "gamma distribution has a positive mean"),
        (lambda: Quantity(mu_x=np.nan, var_x=1), "mu_x = nan"),
        (lambda: Quantity(mu_x=1, var_x=1, dist_x="cauchy"), "'lognormal'"),
        (lambda: designs.design_named("greenburg"), "Did you mean 'greenberg'"),
        (lambda: DESIGNS[0].estimate([1.0]), "too small"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_additive_protection_against_its_closed_form():
    population = POPULATIONS[0]
    for var_s in (0.01, 1, 100):
        assert designs.Additive(mu_s=3, var_s=var_s).protection(population) == pytest.approx(
            var_s / (var_s + 2.5), abs=1e-4
        )


def test_greenbergs_protection_against_its_closed_forms():
    population = POPULATIONS[0]
    assert Greenberg(p=1, mu_y=0, var_y=1).protection(population) < 1e-4
    assert Greenberg(p=0.7, mu_y=4, var_y=2.5).protection(population) == pytest.approx(1 - 0.7**2, abs=1e-4)
    assert Greenberg(p=0.7, mu_y=400, var_y=1e-4).protection(population) == pytest.approx(0.3, abs=1e-4)


def test_protection_at_equal_privacy_against_independent_figures():
    population = POPULATIONS[0]
    equal_delta = [
        Greenberg(p=0.7, mu_y=4, var_y=1.578),
        EichhornHayre(mu_s=2, var_s=0.264519),
        OptionalMultiplicative(p=0.7, var_s=0.094471),
    ]
    assert [design.protection(population) for design in equal_delta] == pytest.approx([0.44, 0.28, 0.28], abs=0.01)


def test_a_design_prints_only_the_parameters_that_it_was_given():
    assert repr(Greenberg(p=0.7, mu_y=4)) == "Greenberg(p=0.7, mu_y=4.0)"
