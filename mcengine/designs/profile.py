"""Maximum likelihood for item counts, by safeguarded Newton steps on the profile of the prevalence.

EM needs hundreds of steps, and tens of thousands near 0, which is one of its fixed points. This takes about three.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine.compiled import inline, lean_kernel, routine
from mcengine.designs.design import Fit
from mcengine.designs.likelihoods import COUNTS, Terms, continuous_terms, count_terms
from mcengine.validation import Floats

Point: TypeAlias = tuple[float, float, float, float]
"""A prevalence, and the profile's value, slope and information there."""

_EDGE = 1e-13  # an answer may be impossible at exactly 0 or 1
_SCAN = 16
_CLEAR_SE = 0.2
_FAR_FROM_EDGE = 10.0
_A, _B, _A_BY_PI, _B_BY_PI, _PI_BY_B, _WIDTH, _GAIN = range(7)


class Model(NamedTuple):
    family: int
    masks: Floats
    """For counts, each sample's chance of adding 1, as intercept and slope. Otherwise its shift, first."""
    frees_b: NDArray[np.bool_]
    """For each control variable."""


class Maximum(NamedTuple):
    fit: Fit
    log_likelihood: Floats
    parameters: Floats
    """By survey and control variable, a and b of `likelihoods`."""


def maximise(model: Model, data: Floats, start: Floats, b_variance: Floats, moment: Fit, z: float) -> Maximum:
    """`data` goes by survey, control variable and sample, and `start` holds a and b at the moment estimate.

    `b_variance` is that of a b which is held fixed, but was estimated. It widens the interval.
    """
    found, parameters = np.empty((5, len(data))), np.array(start, order="C")
    data, b_variance, guess, guess_se = map(np.ascontiguousarray, (data, b_variance, moment.estimate, moment.se))
    _maximise_each(model, data, parameters, b_variance, guess, guess_se, z, np.zeros((3, data.shape[1], 7)), found)
    return Maximum(Fit(*found[:4]), found[4], parameters)


@lean_kernel
def _maximise_each(
    model: Model,
    data: Floats,
    theta: Floats,
    b_variance: Floats,
    guess: Floats,
    guess_se: Floats,
    z: float,
    states: Floats,
    out: Floats,
) -> None:
    state, best_state, climbing = states[0], states[1], states[2]
    for row in range(len(data)):
        survey, is_small = data[row], False
        for c in range(len(survey)):
            state[c, _WIDTH], size = _extent(model.family, survey[c])
            is_small |= size < 50
        start = min(max(guess[row], 0.02), 0.98)
        _restart(state, theta[row])
        best = _dash(model, survey, state, start)
        if math.isnan(best[1]):
            _restart(state, theta[row])
            best = _climb(
                model,
                survey,
                state,
                _profile(model, survey, state, start, start, 1e-10, True),
                _EDGE,
                1 - _EDGE,
            )
        _copy(state, best_state)
        # A second maximum needs weak data, or a model that fits badly and so disagrees with the moments.
        if (
            is_small
            or guess_se[row] > _CLEAR_SE
            or not abs(best[0] - guess[row]) < 2 * guess_se[row]
            or not best[3] > 0
        ):
            best = _scan(model, survey, state, theta[row], best, best_state, climbing)
        pi, value, _, information = best
        widening = 1.0
        for c in range(len(survey)):
            theta[row, c, 0], theta[row, c, 1] = best_state[c, _A], best_state[c, _B]
            widening += b_variance[row, c] * best_state[c, _PI_BY_B] ** 2 / information if information > 0 else 0.0
        estimate = 0.0 if pi <= _EDGE else 1.0 if pi >= 1 - _EDGE else pi
        se = math.sqrt(widening / information) if 0 < estimate < 1 and information > 0 else guess_se[row]
        if model.family == COUNTS and (estimate == 1 or (estimate == 0 and best_state[0, _B] < 0)):
            # This edge rests on never seeing a rare answer. As for any count of zero, the likelihood
            # must fall twice as far for the interval to cover.
            widening *= 2
        for side in range(2):
            if _FAR_FROM_EDGE * se < min(pi, 1 - pi) and not is_small:  # the profile is a parabola
                out[2 + side, row] = pi + (2 * side - 1) * z * se
            else:
                _copy(best_state, state)
                out[2 + side, row] = _limit(model, survey, state, best, float(side), z * math.sqrt(widening), se)
        out[0, row], out[1, row], out[4, row] = estimate, se, value
        if not math.isfinite(value):
            for entry in range(5):
                out[entry, row] = np.nan


@inline
def _restart(state: Floats, start: Floats) -> None:
    for c in range(len(state)):
        state[c, _A], state[c, _B], state[c, _A_BY_PI], state[c, _B_BY_PI] = (
            start[c, 0],
            start[c, 1],
            0.0,
            0.0,
        )


@inline
def _copy(source: Floats, target: Floats) -> None:
    for c in range(source.shape[0]):
        for entry in range(source.shape[1]):
            target[c, entry] = source[c, entry]


@routine
def _dash(model: Model, survey: Floats, state: Floats, pi: float) -> Point:
    """Plain Newton steps on all parameters at once, which nearly always arrive. The value is NaN if not."""
    previous, distance = pi, np.inf
    for _ in range(8):
        is_near = distance < 3e-2
        _, value, slope, information = _profile(model, survey, state, previous, pi, np.inf, is_near)
        if not information > 0:
            break
        previous, pi = pi, min(max(pi + slope / information, _EDGE), 1 - _EDGE)
        distance = slope * (pi - previous)
        for c in range(len(state)):
            distance += abs(state[c, _GAIN])
        if is_near and distance < 1e-7:
            for c in range(len(state)):
                state[c, _A] += state[c, _A_BY_PI] * (pi - previous)
            return pi, value, slope - information * (pi - previous), information
    return pi, np.nan, 0.0, 0.0


@inline
def _extent(family: int, samples: Floats) -> tuple[int, float]:
    """The width in use, and the size of the smaller sample."""
    width, first, second = 1, 0.0, 0.0
    for y in range(samples.shape[1]):
        if family == COUNTS:
            first, second = first + samples[0, y], second + samples[1, y]
            width = y + 1 if samples[0, y] or samples[1, y] else width
        else:
            first, second = first + (not math.isnan(samples[0, y])), second + (not math.isnan(samples[1, y]))
    return width, min(first, second)


@routine
def _climb(model: Model, survey: Floats, state: Floats, point: Point, low: float, high: float) -> Point:
    """From `point` to a maximum between `low` and `high`. Its value is NaN if none is reached."""
    has_tried_low = has_tried_high = False
    for _ in range(100):
        pi, value, slope, information = point
        if slope > 0:
            low, has_tried_low = pi, True
        else:
            high, has_tried_high = pi, True
        if not math.isfinite(value) or high - low < 1e-12 or slope * slope <= 1e-10 * abs(information):
            return point
        step = slope / information if information > 0 else math.copysign(1.0, slope)
        following = pi + step
        if following <= low and not has_tried_low:
            following = low
        elif following >= high and not has_tried_high:
            following = high
        elif not low < following < high or (min(pi, 1 - pi) < 1e-6 and abs(step) < 1e-3 * (high - low)):
            following = (low + high) / 2
        point = _profile(model, survey, state, pi, following, 1e-10, True)
    return point[0], np.nan, 0.0, 0.0


@routine
def _scan(
    model: Model,
    survey: Floats,
    state: Floats,
    start: Floats,
    best: Point,
    best_state: Floats,
    climbing: Floats,
) -> Point:
    """Walk over all prevalences, and climb each hill."""
    before = (0.0, 0.0, 1.0, 0.0)
    for step in range(_SCAN + 1):
        pi = min(max(step / _SCAN, _EDGE), 1 - _EDGE)
        _restart(state, start)  # a parameter that has run off to infinity would not come back
        point = _profile(model, survey, state, pi, pi, 1e-10, True)
        if (before[2] > 0 >= point[2]) or (step == _SCAN and point[2] > 0) or point[1] > best[1]:
            _copy(state, climbing)
            top = _climb(model, survey, climbing, point, max(before[0], _EDGE), min(pi + 1 / _SCAN, 1 - _EDGE))
            if top[1] > best[1] or math.isnan(best[1]):
                best = top
                _copy(climbing, best_state)
        before = point
    return best


@routine
def _limit(model: Model, survey: Floats, state: Floats, best: Point, end: float, z: float, se: float) -> float:
    """Where the signed root of the likelihood ratio reaches z, going from the maximum towards `end`."""
    pi, near, far = best[0], best[0], min(max(end, _EDGE), 1 - _EDGE)
    direction, has_tried_end = 2 * end - 1, False
    fall, information = max(-direction * best[2], 0.0), best[3] if best[3] > 0 else se**-2
    following = pi + direction * z * z / (fall + math.sqrt(fall * fall + information * z * z))
    for _ in range(60):
        if abs(far - near) < 1e-9:
            break
        if not 0 < (following - near) / (far - near) < 1:
            following, has_tried_end = ((near + far) / 2 if has_tried_end else far), True
        pi, value, slope, _ = _profile(model, survey, state, pi, following, 0.05, True)
        root = math.sqrt(max(2 * (best[1] - value), 0.0))
        if root < z:
            near = pi
        else:
            far, has_tried_end = pi, True
        following = pi + (root - z) * root / slope if min(pi, 1 - pi) > 1e-9 else np.nan
        if abs(root - z) < 0.03 and 0 <= (following - near) / (far - near) <= 1:
            return following
    return end if min(far, 1 - far) < 1e-9 else far


@routine
def _profile(
    model: Model, survey: Floats, state: Floats, previous: float, pi: float, tolerance: float, has_value: bool
) -> Point:
    """Maximise over each control variable at one prevalence, starting along the tangent from the last."""
    value = slope = information = 0.0
    for c in range(len(survey)):
        samples, width, frees_b = survey[c], int(state[c, _WIDTH]), model.frees_b[c]
        least_b = 0.0 if frees_b and model.family == COUNTS else -np.inf
        a = state[c, _A] + min(max(state[c, _A_BY_PI] * (pi - previous), -0.5), 0.5)
        b = max(state[c, _B] + min(max(state[c, _B_BY_PI] * (pi - previous), -0.5), 0.5), least_b)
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
        state[c, _GAIN], is_sure = gain, abs(step_a) + abs(step_b) < 0.5
        state[c, _A], state[c, _B] = a + step_a * is_sure, b + step_b * is_sure
        state[c, _A_BY_PI], state[c, _B_BY_PI], state[c, _PI_BY_B] = (
            a_by_pi,
            b_by_pi,
            terms[6] + terms[8] * a_by_pi,
        )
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
