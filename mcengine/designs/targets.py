"""Solving for the one parameter that gives a design a chosen privacy."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy

from mcengine._utils.validation import one_of
from mcengine.designs.design import UNSET, Design
from mcengine.errors import InputError

_ZOOMS = 12
_LARGEST_MISS = 1e-4


def solve(design: type[Design], population: Any, measure: str, target: float, **given: Any) -> tuple[str, Design]:
    """Find the one parameter that is left out, so that a design has a chosen privacy.

    Of several solutions, that of least variance is taken.

    Parameters
    ----------
    design : type
        A subclass of `Design`.
    population : Quantity or Trait
        Whom the survey asks.
    measure : {"protection", "privacy", "exposure"}
        The method whose value is chosen.
    target : float
        That value.
    **given : object
        The design's other parameters.

    Returns
    -------
    name : str
        The parameter that was left out.
    design : Design
        The design that meets the target.

    Examples
    --------
    >>> population = mc.designs.Trait(prevalence=0.2)
    >>> name, design = mc.designs.solve(mc.designs.Warner, population, "protection", 0.5)
    >>> name, round(design.p, 3)
    ('p', 0.857)
    """
    if not hasattr(design, one_of("measure", measure, ("protection", "privacy", "exposure"))):
        raise InputError(f"A design for a trait has no {measure}. Give protection or exposure.")
    name = free_parameter(design, given)
    errors: list[Exception] = []

    def build(value: float) -> Design:
        return design(**given, **{name: value})

    def miss(value: float) -> float:
        try:
            return getattr(build(value), measure)(population) - target
        except (ValueError, ArithmeticError) as error:  # a user's design need not check its parameters' range
            errors.append(error)
            return math.nan

    misses = {value: miss(value) for value in _candidates(design, name)}
    if np.isnan(list(misses.values())).all():
        raise errors[len(errors) // 2]
    for _ in range(_ZOOMS):
        values = sorted(misses)
        roots = [value for value in values if abs(misses[value]) < 1e-12 * max(target, 1e-300)]
        for a, b in itertools.pairwise(values):
            if misses[a] * misses[b] < 0:
                roots += _root(miss, a, b, _LARGEST_MISS * (target if measure == "privacy" else 1))
        if roots:  # mirror images, as in Warner's design, differ in variance by rounding alone
            variances = {root: build(root).variance(population) for root in roots}
            return name, build(max(root for root in roots if variances[root] <= min(variances.values()) * 1.0001))
        # The target may lie on a narrow peak, or just short of where the design stops being valid.
        nearest = int(np.nanargmin([abs(misses[value]) for value in values]))
        around = np.linspace(values[max(nearest - 1, 0)], values[min(nearest + 1, len(values) - 1)], 8)[1:-1]
        misses |= {value: miss(value) for value in around.tolist()}
    low, high = (float(extreme(list(misses.values()))) + target for extreme in (np.nanmin, np.nanmax))
    if low < target < high:
        raise InputError(f"No value of {name} gives {measure} = {target:g}: the measure jumps over it.")
    # The search closed in on the nearer end only.
    ends = f"{max(low, 0):.4g} to about {high:.2g}" if target <= low else f"about {max(low, 0):.2g} to {high:.4g}"
    advice = "choose a target in that range, or change the other parameters"
    raise InputError(f"No value of {name} gives {measure} = {target:g}. It reaches from {ends}: {advice}.")


def _root(miss: Callable[[float], float], low: float, high: float, allowed: float) -> list[float]:
    """None if the measure jumps over its target, or the design is not valid on the way."""
    try:
        root = scipy.optimize.brentq(miss, low, high, xtol=1e-300, rtol=1e-10, disp=False)
    except ValueError:
        return []
    return [root] if abs(miss(root)) <= allowed else []


def free_parameter(design: type[Design], given: Mapping[str, Any]) -> str:
    blanks: dict[str, Any] = {name: UNSET for name, field in design.model_fields.items() if field.is_required()}
    absent = design.model_construct(**blanks | dict(given)).unset()
    if len(absent) != 1:
        state = f"{' and '.join(absent)} are" if absent else "none is"
        raise InputError(f"A target needs exactly one of the design's parameters to be left out, but {state}.")
    if design.model_fields[absent[0]].annotation is int:
        raise InputError(f"A target cannot be met by choosing {absent[0]}, a whole number. Leave out another.")
    return absent[0]


def _candidates(design: type[Design], name: str) -> list[float]:
    """Values to try first. A field that states no range may be a probability, a variance or a mean."""
    rules = design.model_fields[name].metadata
    low = max((getattr(rule, key) for rule in rules for key in ("ge", "gt") if hasattr(rule, key)), default=-math.inf)
    high = min((getattr(rule, key) for rule in rules for key in ("le", "lt") if hasattr(rule, key)), default=math.inf)
    shares = np.concatenate([[0, 1], scipy.special.expit(np.sinh(np.linspace(-3.3, 3.3, 33)))])
    if high - low < 1000:
        return (low + (high - low) * shares).tolist()
    positive = 10.0 ** np.concatenate([np.arange(-12, -3, 3), np.arange(-3, 4, 0.5), np.arange(4, 25, 4)])
    values = np.concatenate([-positive, [0], positive, [] if rules else shares])
    return values[(low <= values) & (values <= high)].tolist()
