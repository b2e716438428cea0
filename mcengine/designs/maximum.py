"""Maximum likelihood for item counts, by safeguarded Newton steps on the profile of the prevalence.

EM needs hundreds of steps, and tens of thousands near 0, which is one of its fixed points. This takes about three.
"""

import math
from typing import NamedTuple

import numpy as np

from mcengine._utils.compilation import inline, lean_kernel, routine
from mcengine._utils.validation import Floats
from mcengine.designs.design import Fit
from mcengine.designs.free_pmf import Records, start_pmf
from mcengine.designs.likelihoods import COUNTS, FREE
from mcengine.designs.profile import STATE, Model, Point, profile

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
    *figures, log_likelihood = np.full((5, len(data)), np.nan)
    found = Maximum(Fit(*figures), log_likelihood, np.array(start, order="C"))
    data, b_variance, guess, guess_se = map(np.ascontiguousarray, (data, b_variance, moment.estimate, moment.se))
    _maximise_each(model, data, b_variance, guess, guess_se, z, np.zeros((3, data.shape[1]), STATE), found)
    return found


@lean_kernel
def _maximise_each(
    model: Model, data: Floats, b_var: Floats, guess: Floats, guess_se: Floats, z: float, states: Records, out: Maximum
) -> None:
    """Defined by `count_maximum`, `free_profile` and `continuous_maximum` in tests/designs/definitions.py."""
    state, best_state, climbing = states[0], states[1], states[2]
    for row in range(len(data)):
        survey, parameters = data[row], out.parameters[row]
        is_small = False
        for c in range(len(survey)):
            state[c].width, size = _extent(model.family, survey[c])
            is_small |= size < 50
            if model.family == FREE:
                start_pmf(survey[c], model.workspaces[c])
        start = min(max(guess[row], 0.02), 0.98)
        _restart(state, parameters)
        best = _dash(model, survey, state, start)
        if math.isnan(best.value):
            _restart(state, parameters)
            foot = profile(model, survey, state, start, start, 1e-10, True)
            best = _climb(model, survey, state, foot, _EDGE, 1 - _EDGE)
        _copy(state, best_state)
        # A second maximum needs weak data, or a model that fits badly and so disagrees with the moments.
        agrees = abs(best.pi - guess[row]) < 2 * guess_se[row] and best.information > 0
        if is_small or guess_se[row] > _CLEAR_SE or not agrees:
            best = _scan(model, survey, state, parameters, best, best_state, climbing)
        pi, value, _, information = best
        widening = 1.0
        for c in range(len(survey)):
            parameters[c, 0], parameters[c, 1] = best_state[c].a, best_state[c].b
            widening += b_var[row, c] * best_state[c].pi_by_b ** 2 / information if information > 0 else 0.0
        if not math.isfinite(value):
            continue
        estimate = 0.0 if pi <= _EDGE else 1.0 if pi >= 1 - _EDGE else pi
        se = math.sqrt(widening / information) if 0 < estimate < 1 and information > 0 else guess_se[row]
        out.fit.estimate[row], out.fit.se[row], out.log_likelihood[row] = estimate, se, value
        if estimate == 1 or (estimate == 0 and model.reveals_carriers):
            # This edge rests on never seeing a rare answer. As for any count of zero, the likelihood
            # must fall twice as far for the interval to cover.
            widening *= 2
        if _FAR_FROM_EDGE * se < min(pi, 1 - pi) and not is_small:  # the profile is a parabola
            out.fit.lower[row], out.fit.upper[row] = pi - z * se, pi + z * se
            continue
        for end, limits in ((0.0, out.fit.lower), (1.0, out.fit.upper)):
            _copy(best_state, state)
            limits[row] = _limit(model, survey, state, best, end, z * math.sqrt(widening), se)


@inline
def _restart(state: Records, start: Floats) -> None:
    for c in range(len(state)):
        state[c].a, state[c].b = start[c, 0], start[c, 1]
        state[c].a_by_pi = state[c].b_by_pi = 0.0


@inline
def _copy(source: Records, target: Records) -> None:
    for c in range(len(source)):
        target[c] = source[c]


@routine
def _dash(model: Model, survey: Floats, state: Records, pi: float) -> Point:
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
            distance += abs(state[c].gain)
        if is_near and distance < 1e-7:
            for c in range(len(state)):
                state[c].a += state[c].a_by_pi * (pi - previous)
            return Point(pi, value, slope - information * (pi - previous), information)
    return Point(pi, np.nan, 0.0, 0.0)


@inline
def _extent(family: int, samples: Floats) -> tuple[int, float]:
    """The width in use, and the size of the smaller sample."""
    width, first, second = 1, 0.0, 0.0
    for y in range(samples.shape[1]):
        if family in (COUNTS, FREE):
            first, second = first + samples[0, y], second + samples[1, y]
            width = y + 1 if samples[0, y] or samples[1, y] else width
        else:  # the padding comes last
            first = first if math.isnan(samples[0, y]) else y + 1.0
            second = second if math.isnan(samples[1, y]) else y + 1.0
    return width, min(first, second)


@routine
def _climb(model: Model, survey: Floats, state: Records, point: Point, low: float, high: float) -> Point:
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
    return Point(point.pi, np.nan, 0.0, 0.0)


@routine
def _scan(
    model: Model, survey: Floats, state: Records, start: Floats, best: Point, best_state: Records, climbing: Records
) -> Point:
    """Walk over all prevalences, and climb each hill."""
    before = Point(0.0, 0.0, 1.0, 0.0)
    for step in range(_SCAN + 1):
        pi = min(max(step / _SCAN, _EDGE), 1 - _EDGE)
        _restart(state, start)  # a parameter that has run off to infinity would not come back
        point = profile(model, survey, state, pi, pi, 1e-10, True)
        if (before.slope > 0 >= point.slope) or (step == _SCAN and point.slope > 0) or point.value > best.value:
            _copy(state, climbing)
            top = _climb(model, survey, climbing, point, max(before.pi, _EDGE), min(pi + 1 / _SCAN, 1 - _EDGE))
            if top.value > best.value or math.isnan(best.value):
                best = top
                _copy(climbing, best_state)
        before = point
    return best


@routine
def _limit(model: Model, survey: Floats, state: Records, best: Point, end: float, z: float, se: float) -> float:
    """Where the signed root of the likelihood ratio reaches z, going from the maximum towards `end`."""
    pi = near = best.pi
    far = min(max(end, _EDGE), 1 - _EDGE)
    direction, has_tried_end = 2 * end - 1, False
    fall, information = max(-direction * best.slope, 0.0), best.information if best.information > 0 else se**-2
    following = pi + direction * z * z / (fall + math.sqrt(fall * fall + information * z * z))
    for _ in range(60):
        if abs(far - near) < 1e-9:
            break
        if not 0 < (following - near) / (far - near) < 1:
            following = (near + far) / 2 if has_tried_end else far
            has_tried_end = True
        pi, value, slope, _ = profile(model, survey, state, pi, following, 0.05, True)
        root = math.sqrt(max(2 * (best.value - value), 0.0))
        if root < z:
            near = pi
        else:
            far, has_tried_end = pi, True
        following = pi + (root - z) * root / slope if min(pi, 1 - pi) > 1e-9 else np.nan
        if abs(root - z) < 0.03 and 0 <= (following - near) / (far - near) <= 1:
            return following
    return end if min(far, 1 - far) < 1e-9 else far
