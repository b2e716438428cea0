"""Tests that rest on a count, and so have exact bounds."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcengine._utils.validation import finite_number, finite_sample
from mcengine.errors import InputError
from mcengine.npi import bernoulli, null_distributions
from mcengine.npi.decisions import decision
from mcengine.npi.null_distributions import Alternative, accepted, tail_levels
from mcengine.npi.results import DecisionBounds


def quantile_test(
    y: ArrayLike, share: float, value: float, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """Test a quantile, and bound the decision's reproducibility exactly.

    It decides as `scipy.stats.quantile_test` does. The statistic is the number of observations above `value`. Those
    equal to it count on whichever side favours it.

    Parameters
    ----------
    y : array_like
        The sample: at least two finite numbers, in any order. Ties are allowed.
    share : float
        Which quantile, such as 0.25 for the lower quartile.
    value : float
        That quantile under the null hypothesis.
    alternative : {"two-sided", "greater", "less"}
        Where the truth lies under the alternative hypothesis.
    alpha : float
        The significance level.

    Returns
    -------
    DecisionBounds
        The decision `rejects`, the `statistic`, and the `lower` and `upper` probability that a repeat of the same
        size comes to the same decision.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Section 4 reviews the method and gives its sources.

    Examples
    --------
    >>> result = mc.npi.quantile_test(np.arange(20), 0.25, 12.5)
    >>> result.rejects, round(result.lower, 2), round(result.upper, 2)
    (True, 0.83, 0.9)
    """
    sample, value = finite_sample("y", y), finite_number("value", value)
    n = sample.size
    above, tied = int((sample > value).sum()), int((sample == value).sum())
    chances = null_distributions.binomial(n, 1 - finite_number("share", share, 0, 1))
    low, high = accepted(chances, tail_levels(alpha, alternative))
    if not tied:
        return _by_count(above, n, low, high)
    # No interval straddles the value, so each future is known to be below it, equal to it or above it.
    chance = bernoulli.fewer(above + 1, n, n)[high + 1] - bernoulli.fewer(above + tied, n, n)[low]
    accepts = min(max(float(chance), 0.0), 1.0)
    return decision(above, above > high or above + tied < low, accepts, accepts, np.inf)


def sign_test(
    y: ArrayLike, median: float = 0, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """Test a median, and bound the decision's reproducibility exactly.

    This is `quantile_test` with a share of one half.

    Parameters
    ----------
    y : array_like
        The sample: at least two finite numbers, in any order. Ties are allowed.
    median : float
        The median under the null hypothesis.
    alternative : {"two-sided", "greater", "less"}
        Where the truth lies under the alternative hypothesis.
    alpha : float
        The significance level.

    Returns
    -------
    DecisionBounds
        The decision `rejects`, the `statistic`, and the `lower` and `upper` probability that a repeat of the same
        size comes to the same decision.

    References
    ----------
    .. [1] F. M. Alghamdi, F. P. A. Coolen and T. Coolen-Maturi, "Reproducibility of estimates based on randomised
       response methods", Journal of Statistical Theory and Practice, accepted manuscript.
       Section 4 reviews the method and gives its sources.

    Examples
    --------
    >>> result = mc.npi.sign_test([4.1, 5.6, 3.3, 6.2, 4.8, 5.3, 3.9], 3, alternative="greater")
    >>> result.rejects, round(result.lower, 2), round(result.upper, 2)
    (True, 0.5, 1.0)
    """
    return quantile_test(y, 0.5, median, alternative=alternative, alpha=alpha)


def prevalence_test(
    answers: ArrayLike, design: Any, prevalence: float, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> DecisionBounds:
    """Test a prevalence under a yes/no design, and bound the decision's reproducibility exactly.

    It decides as `scipy.stats.binomtest` does. The statistic is the number of yes answers.

    Parameters
    ----------
    answers : array_like
        Each respondent's answer: 1 for yes, and 0 for no.
    design : YesNoDesign
        A design with a single yes/no answer, such as ``mc.designs.Warner(p=0.7)``.
    prevalence : float
        The share with the trait under the null hypothesis.
    alternative : {"two-sided", "greater", "less"}
        Where the truth lies under the alternative hypothesis.
    alpha : float
        The significance level.

    Returns
    -------
    DecisionBounds
        The decision `rejects`, the `statistic`, and the `lower` and `upper` probability that a repeat of the same
        size comes to the same decision.

    Examples
    --------
    >>> result = mc.npi.prevalence_test([1] * 52 + [0] * 48, mc.designs.Warner(p=0.7), 0.2)
    >>> result.rejects, round(result.lower, 2), round(result.upper, 2)
    (True, 0.71, 0.76)
    """
    if isinstance(design, type) or not hasattr(design, "chances_of_yes"):
        raise InputError("design must be one with a single yes/no answer, such as mc.designs.Warner(p=0.7).")
    no, yes = map(int, design.as_survey(design.checked(answers, None, None))[0, 0])
    without, carrier = design.chances_of_yes()
    levels = tail_levels(alpha, alternative)
    chance = without + (carrier - without) * finite_number("prevalence", prevalence, 0, 1)
    chances = null_distributions.binomial(yes + no, chance)
    if alternative == "two-sided":
        return _by_count(yes, yes + no, *null_distributions.likeliest(chances, alpha))
    return _by_count(yes, yes + no, *accepted(chances, levels if carrier > without else levels[::-1]))


def _by_count(successes: int, n: int, low: int, high: int) -> DecisionBounds:
    lower, upper = map(float, bernoulli.within(successes, n, n, np.array(low), np.array(high)))
    return decision(successes, not low <= successes <= high, lower, upper, np.inf)
