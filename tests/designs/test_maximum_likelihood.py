"""The fast fit against its definitions: SciPy from several starts, and EM."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pytest
from designs import definitions
from scipy import optimize, special

from mcengine import designs as d
from mcengine.errors import InputError

TOLERANCE, Z = 1e-6, 1.96
IMAI = {"fit_control": "binomial"}


def seeds(few, many):
    cases = [range(few), pytest.param(range(few, many), marks=pytest.mark.slow)]
    return pytest.mark.parametrize("seeds", cases, ids=["few", "many"])


class Fitted(NamedTuple):
    design: Any
    counts: Any
    estimate: float
    se: float
    lower: float
    upper: float
    value: float
    alphas: Any = None


def maximum(design, survey):
    return design.maximum(survey, "ml", design.fit(survey, ["restricted"], Z)[0], Z)


def random_counts(rng, size, family, mean):
    if family == "poisson":
        return rng.poisson(mean, size)
    if family == "negative_binomial":
        return rng.negative_binomial(1.5, 1.5 / (1.5 + mean), size)
    return rng.binomial(3, min(mean / 3.3, 0.95), size)  # underdispersed


@functools.cache
def count_fit(seed):
    rng, families = np.random.default_rng(seed), ["poisson", "negative_binomial", "binomial"]
    sizes = np.exp(rng.uniform(0.7, 6.5, 2)).astype(int)
    prevalence, family = rng.choice([0, 1, rng.random(), rng.random() ** 3]), families[rng.integers(2)]
    designs = [d.Tian(control=family)] * 2 + [d.KowalczykWieczorkowski(control=family), d.ItemCount(items=3, **IMAI)]
    design = [*designs, d.ChaudhuriChristofides(items=3, p_unrelated=0.3, **IMAI)][rng.choice(5)]
    is_open, groups, samples = isinstance(design, d.Tian), [group for group, _ in design.asked()], []
    for pair in np.reshape(groups, (-1, 2)):
        true_family, mean = families[rng.integers(3)] if is_open else "binomial", rng.uniform(0.2, 4)
        for n, z in zip(sizes[pair], design.masks() @ [1, prevalence], strict=True):
            samples.append(random_counts(rng, n, true_family, mean) + (rng.random(n) < z))
    width = max(sample.max() for sample in samples) + 2
    survey = np.array([[np.bincount(sample, minlength=width) for sample in samples]], float)
    found, counts = maximum(design, survey), survey.reshape(-1, 2, width)
    a, alphas = found.parameters[0].T
    means = np.exp(a) if is_open else 3 * special.expit(a - np.log(3))
    value = definitions.count_log_likelihood(counts, design.masks(), found.fit.estimate[0], means, alphas)
    return Fitted(design, counts, *np.ravel(found.fit), value, alphas)


@seeds(60, 3000)
def test_scipy_does_no_better_on_counts(seeds):
    for seed in seeds:
        fit = count_fit(seed)
        highest_mean = 50 if isinstance(fit.design, d.Tian) else 3 - 1e-9
        alphas = None if "negative_binomial" in fit.design.fitted_families() else fit.alphas
        best = definitions.count_maximum(fit.counts, fit.design.masks(), highest_mean, alphas)
        assert fit.value >= best - TOLERANCE, seed


@seeds(60, 3000)
def test_em_does_no_better_on_open_counts(seeds):
    for seed in seeds:
        fit = count_fit(seed)
        if not isinstance(fit.design, d.Tian):
            continue
        masked, direct = (
            [np.arange(row.size).repeat(row) for row in rows] for rows in fit.counts.astype(int).swapaxes(0, 1)
        )
        try:
            slow = d.em(direct, masked, [1 / a if a else np.inf for a in fit.alphas], tolerance=1e-5, max_steps=3000)
        except InputError:
            continue
        value = definitions.count_log_likelihood(
            fit.counts, fit.design.masks(), slow.prevalence, slow.means, fit.alphas
        )
        assert fit.value >= value - TOLERANCE, seed


@functools.cache
def free_fit(seed):
    rng = np.random.default_rng(seed)
    items, sizes = int(rng.integers(1, 8)), np.exp(rng.uniform(0.7, 8, 2)).astype(int)
    design = d.ItemCount(items=items) if seed % 2 else d.ChaudhuriChristofides(items=items, p_unrelated=rng.random())
    pmf, prevalence = rng.dirichlet([rng.choice([0.2, 3])] * (items + 1)), rng.choice([0, 1, rng.random() ** 2])
    counts = rng.multinomial(sizes, definitions.answer_chances(design.masks(), prevalence, pmf)).astype(float)
    found = maximum(design, counts[None])
    return Fitted(design, counts, *np.ravel(found.fit), found.log_likelihood[0])


def at_observed_pmf(fit, prevalence):
    (pmf,) = fit.design.observed_pmfs(fit.counts[None], prevalence)
    return definitions.free_log_likelihood(fit.counts, fit.design.masks(), prevalence, pmf)


@seeds(24, 600)
def test_em_does_no_better_on_a_free_distribution(seeds):
    for seed in seeds:
        fit = free_fit(seed)
        prevalences = [fit.estimate, *np.linspace(0.001, 0.999, 7)]
        assert fit.value >= max(definitions.free_profile(fit.counts, fit.design.masks(), prevalences)) - 1e-5, seed


@seeds(24, 600)
def test_the_observed_distribution_gives_the_free_maximum(seeds):
    for seed in seeds:
        fit = free_fit(seed)
        assert at_observed_pmf(fit, fit.estimate) == pytest.approx(fit.value, abs=1e-4), seed


@seeds(24, 600)
def test_a_free_profile_falls_by_the_chi_squared_quantile_at_its_limit(seeds):
    for seed in seeds:
        fit = free_fit(seed)
        is_near_edge = min(fit.estimate, 1 - fit.estimate) < 10 * fit.se
        if 0 < fit.estimate < fit.upper < 1 and fit.counts.sum(axis=1).min() > 200 and is_near_edge:
            assert 2 * (fit.value - at_observed_pmf(fit, fit.upper)) == pytest.approx(Z**2, abs=0.02), seed


@seeds(60, 3000)
@pytest.mark.parametrize("fitted", [count_fit, free_fit])
def test_the_interval_holds_the_estimate(fitted, seeds):
    for seed in seeds:
        fit = fitted(seed)
        assert fit.lower <= fit.estimate <= fit.upper, seed


def continuous_fit(seed):
    """Our maximum, and its definition as a function of the prevalence."""
    rng, family = np.random.default_rng(seed), ["normal", "lognormal", "gamma"][seed % 3]
    shift, n = rng.uniform(0.3, 4), int(np.exp(rng.uniform(2, 6)))
    signs = np.resize([-1, 1], n)
    answers = rng.gamma(rng.uniform(3, 20), 1, n) + signs * shift * (rng.random(n) < rng.random())
    design = d.ContinuousItemCount(shift=shift, control=family)
    survey = design.as_survey(design.checked(answers, np.resize([1, 2], n), None))
    found = design.maximum(survey, design.fit(survey, ["restricted"], Z)[0], Z)
    return found, functools.partial(definitions.continuous_maximum, family, answers, signs * shift)


@seeds(12, 600)
def test_scipy_does_no_better_on_continuous_answers(seeds):
    for seed in seeds:
        found, best = continuous_fit(seed)
        assert found.log_likelihood[0] >= best() - TOLERANCE, seed


@seeds(12, 600)
def test_a_continuous_maximum_is_the_profile_at_its_estimate(seeds):
    for seed in seeds:
        found, best = continuous_fit(seed)
        assert found.log_likelihood[0] == pytest.approx(best(found.fit.estimate[0]), abs=1e-4), seed


@pytest.mark.parametrize("seed", range(5))
def test_profile_limits_against_scipy(seed):
    design = d.Tian(control="poisson", control_mean=2)
    responses = design.simulate(d.Trait(prevalence=0.1), 400, rng=seed)
    counts, found = design.as_survey(responses), design.estimate(*responses, estimator="ml")

    def profile(prevalence):
        return -optimize.minimize_scalar(
            lambda mean: -definitions.count_log_likelihood(counts, design.masks(), prevalence, [mean], [0]),
            bounds=(1, 3),
        ).fun

    assert 2 * (profile(found.estimate) - profile(found.ci[1])) == pytest.approx(1.959964**2, abs=0.005)
