"""Every design under both built-in studies, a batch at a time on one core."""

from functools import partial

import numpy as np
import plain_designs
import plain_npi
from scipy import stats
from timing import Row

import mcengine as mc
from mcengine._random.streams import Streams

SIZES = (5, 370, 3700, 100_000)
QUANTITY, TRAIT = {"mu_x": 6, "var_x": 3}, {"prevalence": 0.2}
DESIGNS = {
    "greenberg": QUANTITY | {"p": 0.65, "mu_y": 5, "var_y": 2},
    "eichhorn_hayre": QUANTITY | {"mu_s": 1.5, "var_s": 0.4},
    "optional_multiplicative": QUANTITY | {"p": 0.6, "var_s": 0.25},
    "additive": QUANTITY | {"mu_s": 0, "var_s": 2},
    "diana_perri": QUANTITY | {"mu_s": 0, "var_s": 2, "mu_t": 1, "var_t": 0.2},
    "direct": TRAIT,
    "warner": TRAIT | {"p": 0.75},
    "crosswise": TRAIT | {"p": 0.2},
    "triangular": TRAIT | {"p": 0.3},
    "unrelated_question": TRAIT | {"p": 0.6, "p_unrelated": 0.3},
    "forced": TRAIT | {"p_yes": 0.15, "p_no": 0.1},
    "two_deck": TRAIT | {"w": 0.3, "p": 0.4, "q": 0.1, "t": 0.2},
    "item_count": TRAIT | {"items": 4, "p_item": 0.4},
    "chaudhuri_christofides": TRAIT | {"items": 4, "p_item": 0.4, "p_unrelated": 0.3},
    "tian": TRAIT | {"control_mean": 2},
    "kowalczyk_wieczorkowski": TRAIT | {"control_mean": 2},
    "continuous_item_count": TRAIT | {"shift": 2, "control_mean": 10, "control_var": 4},
}
NB = {"control": "negative_binomial", "control_mean": 4 / 3, "control_size": 2}
FITS = {
    "Poisson `ml`": ({}, "ml", stats.poisson(2), False, False),
    "negative binomial `ml_moment_size`": (NB, "ml_moment_size", stats.nbinom(2, 0.6), True, False),
    "negative binomial `ml`": (NB, "ml", stats.nbinom(2, 0.6), True, True),
}


def batch(study, parameters, shared, runs):
    cell = study.cell(parameters, shared)
    cell.prepare()
    return cell.survey, partial(cell.run, Streams(b"benchmark", range(runs)))


def estimation(name, n):
    parameters = DESIGNS[name] | {"design": name, "n": n}
    runs = 10_000 if hasattr(mc.designs.design_named(name), "score_table") else min(10_000, 4 * 10**6 // n)
    survey, ours = batch(mc.Estimation(), parameters, {"estimator": ("moment",)}, runs)
    return ours, partial(plain_designs.estimates, survey.design, survey.population, n, runs)


def reproducibility(name, n):
    runs, draws, rng = max(1, 2000 // n), min(1000, 4 * 10**6 // n), np.random.default_rng(1)
    shared = {"epsilon": tuple(plain_npi.EPSILON.tolist()), "statistic": ("mean",), "n_b": (draws,), "n_o": (draws,)}
    survey, ours = batch(mc.Reproducibility(), DESIGNS[name] | {"design": name, "n": n}, shared, runs)
    samples = survey.design.representative_samples(survey.population, n, "exact")

    def theirs():  # it is spared the simulation of each survey
        return [
            (plain_npi.bootstrap(samples, draws, rng), plain_npi.orderings(samples, draws, rng)) for _ in range(runs)
        ]

    return ours, theirs


def fit(changes, estimator, distribution, fits_size, frees_size, n):
    parameters = DESIGNS["kowalczyk_wieczorkowski"] | changes | {"design": "kowalczyk_wieczorkowski", "n": n}
    _, ours = batch(mc.Estimation(), parameters, {"estimator": (estimator,)}, 2000)
    return ours, partial(plain_designs.em, distribution, fits_size, frees_size, n, 2000)


def free_pmf(n):
    parameters = TRAIT | {"design": "item_count", "p_item": (0.8, 0.6, 0.4, 0.15), "n": n}
    survey, ours = batch(mc.Estimation(), parameters, {"estimator": ("ml",)}, 2000)
    return ours, partial(plain_designs.list_em, survey.design.control_pmfs()[0], n, 2000)


def rows():
    for study in (estimation, reproducibility):
        yield from (Row(f"`{study.__name__}`, {name}", "NumPy", "n", SIZES, partial(study, name)) for name in DESIGNS)
    for name, arguments in FITS.items():
        yield Row(f"`estimation`, {name}", "NumPy EM", "n", (50, *SIZES[1:]), partial(fit, *arguments))
    yield Row("`estimation`, a list's free `ml`", "NumPy EM", "n", (50, *SIZES[1:]), free_pmf)
