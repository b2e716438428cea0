"""The likelihood of one prevalence, at the best values of the control variables' parameters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.compilation import inline, routine
from mcengine._utils.validation import Floats
from mcengine.designs.free_pmf import WORKSPACE, Records, free_profile
from mcengine.designs.likelihoods import COUNTS, FREE, Derivatives, continuous_derivatives, count_derivatives

STATE = np.dtype([(name, float) for name in ("a", "b", "a_by_pi", "b_by_pi", "pi_by_b", "width", "gain")], align=True)
"""For each control variable: its parameters, how their best values move with π, the profile's cross derivative, how
many answers are in use, and what one more step would gain."""


class Point(NamedTuple):
    """A prevalence, and the profile there."""

    pi: float
    value: float
    slope: float
    information: float


class Model(NamedTuple):
    family: int
    masks: Floats
    """For counts, each sample's chance of adding 1, as intercept and slope. Otherwise its shift, first."""
    frees_b: NDArray[np.bool_]
    """For each control variable."""
    reveals_carriers: bool
    """Whether some answer all but proves the trait, as a list's top count does."""
    workspaces: Records = np.empty((0, 0), WORKSPACE)
    """For each control variable, that of `free_pmf`."""


@routine
def profile(
    model: Model, survey: Floats, state: Records, previous: float, pi: float, tolerance: float, has_value: bool
) -> Point:
    """Maximise over each control variable at one prevalence, starting along the tangent from the last."""
    value = slope = information = 0.0
    for c in range(len(survey)):
        samples, own = survey[c], state[c]
        width, frees_b = int(own.width), model.frees_b[c]
        if model.family == FREE:  # a list has one control variable
            value, slope, information = free_profile(samples, model.masks, width, pi, model.workspaces[c])
            break
        least_b = 0.0 if frees_b and model.family == COUNTS else -np.inf
        a = own.a + min(max(own.a_by_pi * (pi - previous), -0.5), 0.5)
        b = max(own.b + min(max(own.b_by_pi * (pi - previous), -0.5), 0.5), least_b)
        here = _evaluate(model, samples, width, pi, a, b, frees_b, has_value)
        gain = step_a = step_b = 0.0
        for _ in range(200):
            step_a, step_b = _ascent(here, here.g_a, here.g_b, frees_b)
            if b + step_b < least_b:
                step_b = least_b - b
                step_a = _ascent(here, here.g_a + here.h_ab * step_b, 0.0, False)[0]
            gain = here.g_a * step_a + here.g_b * step_b
            if not gain > tolerance:
                break
            length = 1 / max(1.0, abs(step_a), abs(step_b) / (1 + abs(b)))
            trial = _evaluate(model, samples, width, pi, a + length * step_a, b + length * step_b, frees_b, True)
            while not trial.value >= here.value - 1e-13 * abs(here.value) and length * gain > 1e-14:
                length /= 3
                trial = _evaluate(model, samples, width, pi, a + length * step_a, b + length * step_b, frees_b, True)
            a, b = a + length * step_a, b + length * step_b
            here = trial
        else:
            value = np.nan
        own.a_by_pi, own.b_by_pi = _ascent(here, here.h_pia, here.h_pib, frees_b and b > least_b)
        value += here.value + gain / 2
        slope += here.g_pi + here.h_pia * step_a + here.h_pib * step_b
        information -= here.h_pi + here.h_pia * own.a_by_pi + here.h_pib * own.b_by_pi
        own.a, own.b = (a + step_a, b + step_b) if abs(step_a) + abs(step_b) < 0.5 else (a, b)
        own.gain, own.pi_by_b = gain, here.h_pib + here.h_ab * own.a_by_pi
    return Point(pi, value, slope, information)


@inline
def _evaluate(
    model: Model, samples: Floats, width: int, pi: float, a: float, b: float, frees_b: bool, has_value: bool
) -> Derivatives:
    if model.family == COUNTS:
        return count_derivatives(samples, model.masks, width, pi, a, b, frees_b, has_value)
    return continuous_derivatives(model.family, samples, model.masks[0], pi, a, b)


@inline
def _ascent(here: Derivatives, by_a: float, by_b: float, frees_b: bool) -> tuple[float, float]:
    """Newton's step for a gradient. Where the surface is not concave, it still leads uphill."""
    curve_a = abs(here.h_aa) + 1e-300
    if not frees_b:
        return by_a / curve_a, 0.0
    step_b = (by_b + here.h_ab * by_a / curve_a) / (abs(-here.h_bb - here.h_ab**2 / curve_a) + 1e-300)
    return (by_a + here.h_ab * step_b) / curve_a, step_b
