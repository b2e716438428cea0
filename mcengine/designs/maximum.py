"""Maximum likelihood for item counts, by safeguarded Newton steps on the profile of the prevalence.

EM needs hundreds of steps, and tens of thousands near 0, which is one of its fixed points. This takes about three.
"""

import math
from typing import NamedTuple

import numpy as np

from mcengine._utils.compilation import inline, lean_kernel, routine
from mcengine._utils.validation import Floats
from mcengine.designs.design import Fit
from mcengine.designs.free_law import start_law
from mcengine.designs.likelihoods import COUNTS, FREE
from mcengine.designs.profile import A_BY_PI, B_BY_PI, GAIN, PI_BY_B, WIDTH, A, B, Model, Point, profile

_EDGE = 1e-13  # an answer may be impossible at exactly 0 or 1
_SCAN = 16
_CLEAR_SE = 0.2
_FAR_FROM_EDGE = 10.0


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
            state[c, WIDTH], size = _extent(model.family, survey[c])
            is_small |= size < 50
            if model.family == FREE:
                start_law(survey[c], model.laws[c])
        start = min(max(guess[row], 0.02), 0.98)
        _restart(state, theta[row])
        best = _dash(model, survey, state, start)
        if math.isnan(best[1]):
            _restart(state, theta[row])
            best = _climb(
                model, survey, state, profile(model, survey, state, start, start, 1e-10, True), _EDGE, 1 - _EDGE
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
            theta[row, c, 0], theta[row, c, 1] = best_state[c, A], best_state[c, B]
            widening += b_variance[row, c] * best_state[c, PI_BY_B] ** 2 / information if information > 0 else 0.0
        estimate = 0.0 if pi <= _EDGE else 1.0 if pi >= 1 - _EDGE else pi
        se = math.sqrt(widening / information) if 0 < estimate < 1 and information > 0 else guess_se[row]
        if estimate == 1 or (estimate == 0 and model.reveals_carriers):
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
        state[c, A], state[c, B], state[c, A_BY_PI], state[c, B_BY_PI] = (start[c, 0], start[c, 1], 0.0, 0.0)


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
        _, value, slope, information = profile(model, survey, state, previous, pi, np.inf, is_near)
        if not information > 0:
            break
        previous, pi = pi, min(max(pi + slope / information, _EDGE), 1 - _EDGE)
        distance = slope * (pi - previous)
        for c in range(len(state)):
            distance += abs(state[c, GAIN])
        if is_near and distance < 1e-7:
            for c in range(len(state)):
                state[c, A] += state[c, A_BY_PI] * (pi - previous)
            return pi, value, slope - information * (pi - previous), information
    return pi, np.nan, 0.0, 0.0


@inline
def _extent(family: int, samples: Floats) -> tuple[int, float]:
    """The width in use, and the size of the smaller sample."""
    width, first, second = 1, 0.0, 0.0
    for y in range(samples.shape[1]):
        if family in (COUNTS, FREE):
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
        point = profile(model, survey, state, pi, following, 1e-10, True)
    return point[0], np.nan, 0.0, 0.0


@routine
def _scan(
    model: Model, survey: Floats, state: Floats, start: Floats, best: Point, best_state: Floats, climbing: Floats
) -> Point:
    """Walk over all prevalences, and climb each hill."""
    before = (0.0, 0.0, 1.0, 0.0)
    for step in range(_SCAN + 1):
        pi = min(max(step / _SCAN, _EDGE), 1 - _EDGE)
        _restart(state, start)  # a parameter that has run off to infinity would not come back
        point = profile(model, survey, state, pi, pi, 1e-10, True)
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
        pi, value, slope, _ = profile(model, survey, state, pi, following, 0.05, True)
        root = math.sqrt(max(2 * (best[1] - value), 0.0))
        if root < z:
            near = pi
        else:
            far, has_tried_end = pi, True
        following = pi + (root - z) * root / slope if min(pi, 1 - pi) > 1e-9 else np.nan
        if abs(root - z) < 0.03 and 0 <= (following - near) / (far - near) <= 1:
            return following
    return end if min(far, 1 - far) < 1e-9 else far
