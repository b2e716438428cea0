"""The fast fit against EM and against SciPy from several starts, on likelihoods written out afresh."""

import numpy as np
import pytest
from scipy import optimize, special

from mcengine import designs as d
from mcengine.errors import InputError

TOLERANCE = 1e-6
IMAI = {"fit_control": "binomial"}


def log_pmf(x, mean, alpha):
    """Of a count with variance mean + α·mean²."""
    steps = np.log(np.maximum(1 + alpha * np.arange(x.max() + 1), 1e-300))
    rising = np.concatenate([[0], steps.cumsum()])[np.maximum(x, 0)]
    zero = np.log1p(alpha * mean) / alpha if abs(alpha) > 1e-12 else mean
    return np.where(
        x < 0,
        -np.inf,
        rising + special.xlogy(x, mean / (1 + alpha * mean)) - special.gammaln(np.maximum(x, 0) + 1) - zero,
    )


def log_likelihood(pairs, masks, prevalence, means, alphas):
    total = 0
    for samples, mean, alpha in zip(pairs, means, alphas, strict=True):
        for y, (intercept, slope) in zip(samples, masks, strict=True):
            z = intercept + slope * prevalence
            chances = (1 - z) * np.exp(log_pmf(y, mean, alpha)) + z * np.exp(log_pmf(y - 1, mean, alpha))
            total += np.log(np.maximum(chances, 1e-300)).sum()
    return total


def random_counts(rng, size, pmf, mean):
    if pmf == 0:
        return rng.poisson(mean, size)
    if pmf == 1:
        return rng.negative_binomial(1.5, 1.5 / (1.5 + mean), size)
    return rng.binomial(3, min(mean / 3.3, 0.95), size)  # underdispersed


def check_counts(seed):
    rng = np.random.default_rng(seed)
    sizes, prevalence = (
        np.exp(rng.uniform(0.7, 6.5, 2)).astype(int),
        rng.choice([0, 1, rng.random(), rng.random() ** 3]),
    )
    family, kind = ["poisson", "negative_binomial"][rng.integers(2)], rng.choice(5)
    design = [d.Tian(control=family)] * 2 + [d.KowalczykWieczorkowski(control=family), d.ItemCount(items=3, **IMAI)]
    design = [*design, d.ChaudhuriChristofides(items=3, p_unrelated=0.3, **IMAI)][kind]
    masks, asked = design.masks(), design.asked()
    pairs = []
    for pair in range(len(asked) // 2):
        pmf, mean = rng.integers(3) if kind < 3 else 2, rng.uniform(0.2, 4)
        ns = [sizes[group] for group, _ in asked[2 * pair : 2 * pair + 2]]
        pairs.append(
            [
                random_counts(rng, n, pmf, mean) + (rng.random(n) < a + b * prevalence)
                for n, (a, b) in zip(ns, masks, strict=True)
            ]
        )
    survey = np.array([[np.bincount(y, minlength=60)[:60] for samples in pairs for y in samples]], float)
    found = design.maximum(survey, "ml", design.fit(survey, ["restricted"], 1.96)[0], 1.96)
    a, alphas = found.parameters[0].T
    means = np.exp(a) if kind < 3 else 3 * special.expit(a - np.log(3))
    ours = log_likelihood(pairs, masks, found.fit.estimate[0], means, alphas)
    assert found.fit.lower[0] <= found.fit.estimate[0] <= found.fit.upper[0], seed

    count, is_free = len(pairs), kind < 3 and family != "poisson"
    bounds = [(0, 1), *[(1e-9, 50 if kind < 3 else 3 - 1e-9)] * count, *[(0, 100)] * count * int(is_free)]

    def loss(x):
        return -log_likelihood(pairs, masks, x[0], x[1 : 1 + count], x[1 + count :] if is_free else alphas)

    for start in (0.03, 0.5, 0.97):
        guess = [
            start,
            *(np.clip(np.concatenate(samples).mean() - start / 2, 0.1, 2.9) for samples in pairs),
            *[start] * count * int(is_free),
        ]
        assert ours >= -optimize.minimize(loss, guess, bounds=bounds, method="L-BFGS-B").fun - TOLERANCE, seed
    if kind < 3:
        try:
            slow = d.em(
                [x for _, x in pairs],
                [y for y, _ in pairs],
                [1 / a if a else np.inf for a in alphas],
                tolerance=1e-5,
                max_steps=3000,
            )
        except InputError:
            return
        assert ours >= log_likelihood(pairs, masks, slow.prevalence, slow.means, alphas) - TOLERANCE, seed


def check_free_pmf(seed):
    rng = np.random.default_rng(seed)
    items, sizes = int(rng.integers(1, 8)), np.exp(rng.uniform(0.7, 8, 2)).astype(int)
    design = d.ItemCount(items=items) if seed % 2 else d.ChaudhuriChristofides(items=items, p_unrelated=rng.random())
    masks = design.masks()

    def chances(prevalence, pmf):
        return np.array([np.convolve(pmf, [1 - z, z]) for z in masks @ [1, prevalence]])

    pmf, prevalence = rng.dirichlet([rng.choice([0.2, 3])] * (items + 1)), rng.choice([0, 1, rng.random() ** 2])
    survey = rng.multinomial(sizes, chances(prevalence, pmf))[None].astype(float)

    def profile(prevalence):  # by EM, whose every step is a lower bound
        pmf, z = np.full(items + 1, 1 / (items + 1)), (masks @ [1, prevalence])[:, None]
        for _ in range(300):
            ratios = survey[0] / np.maximum(chances(prevalence, pmf), 1e-300)
            pmf = pmf * ((1 - z) * ratios[:, :-1] + z * ratios[:, 1:]).sum(axis=0) / sizes.sum()
        return special.xlogy(survey[0], np.maximum(chances(prevalence, pmf), 1e-300)).sum()

    found = design.maximum(survey, "ml", design.fit(survey, ["restricted"], 1.96)[0], 1.96)
    ((estimate,), _, (lower,), (upper,)), (value,) = found.fit, found.log_likelihood
    (fitted,) = design.observed_pmfs(survey, estimate)
    assert special.xlogy(survey[0], chances(estimate, fitted)).sum() == pytest.approx(value, abs=1e-4), seed
    assert value >= max(map(profile, [estimate, *np.linspace(0.001, 0.999, 7)])) - 1e-5, seed
    assert lower <= estimate <= upper, seed
    if 0 < estimate < upper < 1 and sizes.min() > 200 and min(estimate, 1 - estimate) < 10 * found.fit.se[0]:
        at_limit = special.xlogy(survey[0], chances(upper, *design.observed_pmfs(survey, upper))).sum()
        assert 2 * (value - at_limit) == pytest.approx(1.96**2, abs=0.02), seed


@pytest.mark.parametrize(
    "seeds", [range(24), pytest.param(range(24, 600), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_free_pmfs(seeds):
    for seed in seeds:
        check_free_pmf(seed)


def check_continuous(seed):
    rng = np.random.default_rng(seed)
    family, shift, n = (
        ["normal", "lognormal", "gamma"][seed % 3],
        rng.uniform(0.3, 4),
        int(np.exp(rng.uniform(2, 6))),
    )
    signs = np.resize([-1, 1], n)
    y = rng.gamma(rng.uniform(3, 20), 1, n) + signs * shift * (rng.random(n) < rng.random())
    design = d.ContinuousItemCount(shift=shift, control=family)
    survey = design.as_survey(design.checked(y, (signs + 3) // 2, None))
    found = design.maximum(survey, design.fit(survey, ["restricted"], 1.96)[0], 1.96)

    def density(x, mean, var):
        if family == "normal":
            return np.exp(-((x - mean) ** 2) / (2 * var)) / np.sqrt(2 * np.pi * var)
        positive, shape, spread = np.maximum(x, 1e-300), mean**2 / var, np.log1p(var / mean**2)
        if family == "gamma":
            return (x > 0) * np.exp(
                shape * np.log(positive * shape / mean)
                - positive * shape / mean
                - special.gammaln(shape)
                - np.log(positive)
            )
        return (
            (x > 0)
            * np.exp(-((np.log(positive / mean) + spread / 2) ** 2) / (2 * spread) - np.log(positive))
            / np.sqrt(2 * np.pi * spread)
        )

    def loss(x):
        return -np.log(
            np.maximum((1 - x[0]) * density(y, *x[1:]) + x[0] * density(y - signs * shift, *x[1:]), 1e-300)
        ).sum()

    bounds = [(0, 1), (0.1, 100), (0.01, 1000)]
    best = min(
        optimize.minimize(loss, [start, y.mean(), y.var()], bounds=bounds, tol=1e-13).fun for start in (0.03, 0.5, 0.97)
    )
    assert found.log_likelihood[0] >= -best - TOLERANCE, seed
    at_ours = optimize.minimize(
        lambda x: loss([found.fit.estimate[0], *x]), [y.mean(), y.var()], bounds=bounds[1:], tol=1e-13
    )
    assert found.log_likelihood[0] == pytest.approx(-at_ours.fun, abs=1e-4), seed


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 3000), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_counts(seeds):
    for seed in seeds:
        check_counts(seed)


@pytest.mark.parametrize(
    "seeds", [range(30), pytest.param(range(30, 600), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_continuous(seeds):
    for seed in seeds:
        check_continuous(seed)


@pytest.mark.parametrize("seed", range(5))
def test_profile_limits_against_scipy(seed):
    design = d.Tian(control="poisson", control_mean=2)
    answers, group, _ = design.simulate(d.Trait(prevalence=0.1), 400, rng=seed)
    pairs, found = (
        [[answers[group == code].astype(int) for code in (1, 0)]],
        design.estimate(answers, group, estimator="ml"),
    )

    def profile(prevalence):
        return -optimize.minimize_scalar(
            lambda m: -log_likelihood(pairs, design.masks(), prevalence, [m], [0]), bounds=(1, 3)
        ).fun

    assert 2 * (profile(found.estimate) - profile(found.ci[1])) == pytest.approx(1.959964**2, abs=0.005)
