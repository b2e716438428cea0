"""Which distribution suits the control variables of an open count."""

from typing import NamedTuple

import scipy
from numpy.typing import ArrayLike

from mcengine._utils.validation import finite_sample
from mcengine.designs.design import Design
from mcengine.designs.open_count import Candidate, Tian
from mcengine.designs.sample import Sample
from mcengine.errors import InputError


class Overdispersion(NamedTuple):
    variance_to_mean: float
    p_value: float


def overdispersion_test(counts: ArrayLike) -> Overdispersion:
    """Test a Poisson distribution against a larger variance.

    This is Fisher's test, which takes (n − 1)·s²/mean to be chi-squared.

    Parameters
    ----------
    counts : array_like
        Answers to a neutral question.

    Returns
    -------
    Overdispersion
        A named tuple of `variance_to_mean` and `p_value`.

    Examples
    --------
    >>> np.round(mc.designs.overdispersion_test([0, 0, 1, 0, 7, 2, 0, 6]), 4).tolist()
    [4.1429, 0.0001]
    """
    sample = finite_sample("counts", counts)
    ratio = float(sample.var(ddof=1) / sample.mean()) if sample.any() else 1.0
    return Overdispersion(ratio, float(scipy.special.chdtrc(sample.size - 1, (sample.size - 1) * ratio)))


def model_choice(
    design: Design, answers: ArrayLike, group: ArrayLike, direct: ArrayLike | None = None
) -> list[Candidate]:
    """Fit each combination of Poisson and negative binomial controls by maximum likelihood.

    Parameters
    ----------
    design : Tian or KowalczykWieczorkowski
        The design that gave the answers.
    answers : array_like
        One for each respondent.
    group : array_like
        Each respondent's group, as for `Design.estimate`.
    direct : array_like, optional
        The answers to the neutral question, for a design that asks one by itself.

    Returns
    -------
    list of Candidate
        Named tuples, best AIC first, of `controls`, `prevalence`, `log_likelihood`, `aic`, `bic`, and Pearson's
        `chi_squared`, `df` and `p_value`. Without a degree of freedom, the last is NaN.

    Examples
    --------
    >>> population = mc.designs.Trait(prevalence=0.2)
    >>> answers, group, _ = mc.designs.Tian(control_mean=2).simulate(population, 2000, rng=1)
    >>> [candidate.controls for candidate in mc.designs.model_choice(mc.designs.Tian(), answers, group)]
    [('poisson',), ('negative_binomial',)]
    """
    if not isinstance(design, Tian):
        raise InputError("Model choice is for the designs 'tian' and 'kowalczyk_wieczorkowski'.")
    return design.candidates(Sample(design, design.checked(answers, group, direct), None))
