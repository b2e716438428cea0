"""Which distribution suits the control variables of an open count."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from mcengine._utils.validation import finite_sample
from mcengine.designs.design import Design
from mcengine.designs.open_count import NEGATIVE_BINOMIAL, POISSON, Tian
from mcengine.errors import InputError


class Overdispersion(NamedTuple):
    variance_to_mean: float
    p_value: float


class Candidate(NamedTuple):
    controls: tuple[str, ...]
    prevalence: float
    log_likelihood: float
    aic: float
    bic: float
    chi_squared: float
    df: int
    p_value: float


def overdispersion_test(counts: ArrayLike) -> Overdispersion:
    """Fisher's test of a Poisson against a larger variance: (n − 1)·s²/mean is chi-squared."""
    sample = finite_sample("counts", counts)
    ratio = float(sample.var(ddof=1) / sample.mean()) if sample.any() else 1.0
    return Overdispersion(ratio, float(scipy.special.chdtrc(sample.size - 1, (sample.size - 1) * ratio)))


def model_choice(
    design: Design, answers: ArrayLike, group: ArrayLike, direct: ArrayLike | None = None
) -> list[Candidate]:
    """Fit each combination of Poisson and negative binomial controls by ML, best AIC first.

    Pearson's test pools neighbouring counts until five answers are expected. Without a degree of freedom
    left, its p-value is NaN.
    """
    if not isinstance(design, Tian):
        raise InputError("Model choice is for the designs 'tian' and 'kowalczyk_wieczorkowski'.")
    responses = design.checked(answers, group, direct)
    survey, names = design.as_survey(responses), ("control", "control2")[: len(design.controls())]
    factorials = float((survey * scipy.special.gammaln(np.arange(survey.shape[2]) + 1)).sum())
    candidates = []
    for families in itertools.product((POISSON, NEGATIVE_BINOMIAL), repeat=len(names)):
        model = design.model_copy(update=dict(zip(names, families, strict=True)) | {"fit_control": None})
        found = model.maximum(survey, "ml", model.fit(survey, ["restricted"], 1.0)[0], 1.0)
        value, prevalence = float(found.log_likelihood[0]) - factorials, float(found.fit.estimate[0])
        size = 1 + len(families) + families.count(NEGATIVE_BINOMIAL)
        test = model.fit_test(survey, "ml")
        pearson = (math.nan, 0, math.nan) if test is None else (test.chi_squared, test.df, test.p_value)
        aic, bic = (penalty * size - 2 * value for penalty in (2, math.log(responses.answers.size)))
        candidates.append(Candidate(families, prevalence, value, aic, bic, *pearson))
    return sorted(candidates, key=lambda candidate: (math.isnan(candidate.aic), candidate.aic))
