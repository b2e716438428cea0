"""Tests that rest on a count, and so have exact bounds."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcengine.errors import InputError
from mcengine.npi import bernoulli, null_laws
from mcengine.npi.decisions import DecisionBounds, decision
from mcengine.npi.null_laws import Alternative, accepted, tail_levels
from mcengine.validation import finite_number, finite_sample


def quantile_test(
    y: ArrayLike, share: float, value: float, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """Test that the `share` quantile is `value`, by the number of observations above it. Those equal are dropped."""
    sample, value = finite_sample("y", y), finite_number("value", value)
    chance = 1 - finite_number("share", share, 0, 1)
    return _by_count(int((sample > value).sum()), int((sample != value).sum()), chance, tail_levels(alpha, alternative))


def sign_test(
    y: ArrayLike, median: float = 0, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """The quantile test of the median."""
    return quantile_test(y, 0.5, median, alternative=alternative, alpha=alpha)


def prevalence_test(
    answers: ArrayLike, design: Any, prevalence: float, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """The exact binomial test of a prevalence, from the answers (1 or 0) to a yes/no design."""
    if not hasattr(design, "chances_of_yes"):
        raise InputError("design must be one with a single yes/no answer, such as mc.designs.Warner(p=0.7).")
    no, yes = map(int, design.as_survey(design.checked(answers, None, None))[0, 0])
    (without, carrier), levels = design.chances_of_yes(), tail_levels(alpha, alternative)
    chance = without + (carrier - without) * finite_number("prevalence", prevalence, 0, 1)
    return _by_count(yes, yes + no, chance, levels if carrier > without else levels[::-1])


def _by_count(successes: int, n: int, chance: float, levels: tuple[float, float]) -> DecisionBounds:
    if not n:
        raise InputError("Every observation equals the value that is tested, so there is nothing to count.")
    low, high = accepted(null_laws.binomial(n, chance), levels)
    lower, upper = map(float, bernoulli.within(successes, n, n, np.array(low), np.array(high)))
    return decision(successes, (low, high), lower, upper, math.inf)
