"""The likelihood of one prevalence, at the best values of the control variables' parameters."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.compilation import inline, routine
from mcengine._utils.validation import Floats
from mcengine.designs.free_law import free_profile
from mcengine.designs.likelihoods import COUNTS, FREE, Terms, continuous_terms, count_terms

Point: TypeAlias = tuple[float, float, float, float]
"""A prevalence, and the profile's value, slope and information there."""

A, B, A_BY_PI, B_BY_PI, PI_BY_B, WIDTH, GAIN = range(7)
"""The columns of `state`, which has a row for each control variable."""


class Model(NamedTuple):
    family: int
    masks: Floats
    """For counts, each sample's chance of adding 1, as intercept and slope. Otherwise its shift, first."""
    frees_b: NDArray[np.bool_]
    """For each control variable."""
    reveals_carriers: bool
    """Whether some answer all but proves the trait, as a list's top count does."""
    laws: Floats = np.empty((0, 0, 0))
    """For each control variable, the working space of `free_law`."""


@routine
def profile(
    model: Model, survey: Floats, state: Floats, previous: float, pi: float, tolerance: float, has_value: bool
) -> Point:
    """Maximise over each control variable at one prevalence, starting along the tangent from the last."""
    value = slope = information = 0.0
    for c in range(len(survey)):
        samples, width, frees_b = survey[c], int(state[c, WIDTH]), model.frees_b[c]
        if model.family == FREE:
            own = free_profile(samples, model.masks, width, pi, model.laws[c])
            value, slope, information = value + own[0], slope + own[1], information + own[2]
            continue
        least_b = 0.0 if frees_b and model.family == COUNTS else -np.inf
        a = state[c, A] + min(max(state[c, A_BY_PI] * (pi - previous), -0.5), 0.5)
        b = max(state[c, B] + min(max(state[c, B_BY_PI] * (pi - previous), -0.5), 0.5), least_b)
        terms = _terms(model, samples, width, pi, a, b, frees_b, has_value)
        gain = step_a = step_b = 0.0
        for _ in range(200):
            step_a, step_b = _ascent(terms, terms[2], terms[3], frees_b)
            if b + step_b < least_b:
                step_b = least_b - b
                step_a = _ascent(terms, terms[2] + terms[8] * step_b, 0.0, False)[0]
            gain = terms[2] * step_a + terms[3] * step_b
            if not gain > tolerance:
                break
            length = 1 / max(1.0, abs(step_a), abs(step_b) / (1 + abs(b)))
            trial = _terms(model, samples, width, pi, a + length * step_a, b + length * step_b, frees_b, True)
            while not trial[0] >= terms[0] - 1e-13 * abs(terms[0]) and length * gain > 1e-14:
                length /= 3
                trial = _terms(model, samples, width, pi, a + length * step_a, b + length * step_b, frees_b, True)
            a, b, terms = a + length * step_a, b + length * step_b, trial
        else:
            value = np.nan
        a_by_pi, b_by_pi = _ascent(terms, terms[5], terms[6], frees_b and b > least_b)
        value += terms[0] + gain / 2
        slope += terms[1] + terms[5] * step_a + terms[6] * step_b
        information -= terms[4] + terms[5] * a_by_pi + terms[6] * b_by_pi
        state[c, GAIN], is_sure = gain, abs(step_a) + abs(step_b) < 0.5
        state[c, A], state[c, B] = a + step_a * is_sure, b + step_b * is_sure
        state[c, A_BY_PI], state[c, B_BY_PI], state[c, PI_BY_B] = (a_by_pi, b_by_pi, terms[6] + terms[8] * a_by_pi)
    return pi, value, slope, information


@inline
def _terms(
    model: Model, samples: Floats, width: int, pi: float, a: float, b: float, frees_b: bool, has_value: bool
) -> Terms:
    if model.family == COUNTS:
        return count_terms(samples, model.masks, width, pi, a, b, frees_b, has_value)
    return continuous_terms(model.family, samples, model.masks[0], pi, a, b)


@inline
def _ascent(terms: Terms, by_a: float, by_b: float, frees_b: bool) -> tuple[float, float]:
    """Newton's step for a gradient. Where the surface is not concave, it still leads uphill."""
    curve_a = abs(terms[7]) + 1e-300
    if not frees_b:
        return by_a / curve_a, 0.0
    step_b = (by_b + terms[8] * by_a / curve_a) / (abs(-terms[9] - terms[8] ** 2 / curve_a) + 1e-300)
    return (by_a + terms[8] * step_b) / curve_a, step_b
