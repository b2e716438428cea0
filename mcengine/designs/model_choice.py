"""Which distribution suits the control variables of an open count."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from mcengine.designs.design import Design
from mcengine.designs.open_count import NEGATIVE_BINOMIAL, POISSON, Tian, count_law
from mcengine.errors import InputError
from mcengine.validation import Floats, finite_sample

_LEAST_EXPECTED = 5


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
        chi_squared, classes = _pearson(survey[0], prevalence, found.parameters[0])
        df = classes - len(survey[0]) - size
        p_value = float(scipy.special.chdtrc(df, chi_squared)) if df > 0 else math.nan
        aic, bic = (penalty * size - 2 * value for penalty in (2, math.log(responses.answers.size)))
        candidates.append(Candidate(families, prevalence, value, aic, bic, chi_squared, df, p_value))
    return sorted(candidates, key=lambda candidate: (math.isnan(candidate.aic), candidate.aic))


def _pearson(survey: Floats, prevalence: float, parameters: Floats) -> tuple[float, int]:
    statistic, classes = 0.0, 0
    for question, observed in enumerate(survey):
        log_mean, alpha = parameters[question // 2]
        try:
            law = count_law(math.exp(log_mean), float(alpha))
        except (InputError, ValueError):  # a fit that failed, or ran off to an endless tail
            return math.nan, 0
        law = law if question % 2 else np.convolve(law, [1 - prevalence, prevalence])
        expected, starts, gathered = observed.sum() * law, [0], 0.0
        for count, (here, beyond) in enumerate(zip(expected, expected.sum() - expected.cumsum(), strict=True)):
            gathered += here
            if min(gathered, beyond) >= _LEAST_EXPECTED:
                starts, gathered = [*starts, count + 1], 0.0
        seen, due = (np.add.reduceat(np.pad(row, (0, law.size)), starts) for row in (observed, expected))
        statistic, classes = statistic + float(((seen - due) ** 2 / due).sum()), classes + len(starts)
    return statistic, classes
