"""Tests that rest on a count, and so have exact bounds."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcengine._utils.validation import finite_number, finite_sample
from mcengine.errors import InputError
from mcengine.npi import bernoulli, null_laws
from mcengine.npi.decisions import DecisionBounds, decision
from mcengine.npi.null_laws import Alternative, accepted, tail_levels


def quantile_test(
    y: ArrayLike, share: float, value: float, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """Test that the `share` quantile is `value`, as `scipy.stats.quantile_test` does.

    The statistic is the number of observations above `value`. Those equal to it count on whichever side favours it.
    """
    sample, value = finite_sample("y", y), finite_number("value", value)
    n, above, tied = sample.size, int((sample > value).sum()), int((sample == value).sum())
    chances = null_laws.binomial(n, 1 - finite_number("share", share, 0, 1))
    low, high = accepted(chances, tail_levels(alpha, alternative))
    if not tied:
        return _by_count(above, n, low, high)
    # No interval straddles the value, so each future is known to be below it, equal to it or above it.
    repeats = bernoulli.fewer(above + 1, n, n)[high + 1] - bernoulli.fewer(above + tied, n, n)[low]
    accepts = min(max(float(repeats), 0.0), 1.0)
    return decision(above, above > high or above + tied < low, accepts, accepts, math.inf)


def sign_test(
    y: ArrayLike, median: float = 0, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """The quantile test of the median."""
    return quantile_test(y, 0.5, median, alternative=alternative, alpha=alpha)


def prevalence_test(
    answers: ArrayLike, design: Any, prevalence: float, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """The exact binomial test of a prevalence, from the answers (1 or 0) to a yes/no design.

    It decides as `scipy.stats.binomtest` does.
    """
    if isinstance(design, type) or not hasattr(design, "chances_of_yes"):
        raise InputError("design must be one with a single yes/no answer, such as mc.designs.Warner(p=0.7).")
    no, yes = map(int, design.as_survey(design.checked(answers, None, None))[0, 0])
    (without, carrier), levels = design.chances_of_yes(), tail_levels(alpha, alternative)
    chance = without + (carrier - without) * finite_number("prevalence", prevalence, 0, 1)
    chances = null_laws.binomial(yes + no, chance)
    if alternative == "two-sided":
        return _by_count(yes, yes + no, *null_laws.likeliest(chances, alpha))
    return _by_count(yes, yes + no, *accepted(chances, levels if carrier > without else levels[::-1]))


def _by_count(successes: int, n: int, low: int, high: int) -> DecisionBounds:
    lower, upper = map(float, bernoulli.within(successes, n, n, np.array(low), np.array(high)))
    return decision(successes, not low <= successes <= high, lower, upper, math.inf)
