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
    return design.candidates(Sample(design, design.checked(answers, group, direct), None))
