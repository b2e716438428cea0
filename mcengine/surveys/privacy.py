"""The privacy that a survey gave, in the population that its answers point to."""

from typing import Any

import numpy as np

from mcengine.designs import QuantitativeDesign, Quantity
from mcengine.designs.categorical import CategoricalDesign
from mcengine.designs.populations import Trait
from mcengine.designs.traits import TraitDesign, protection_of
from mcengine.designs.yes_no import OneQuestionDesign
from mcengine.errors import InputError
from mcengine.surveys.deconvolution import hidden_share
from mcengine.surveys.sample import Sample


def privacy(sample: Sample, estimate: float) -> tuple[dict[str, Any], list[str]]:
    """The figures that the answers support, and a note on those that they do not."""
    design, found = sample.design, {}
    try:
        if isinstance(design, TraitDesign):
            found = _of_trait(design, sample, min(max(estimate, 0), 1))
        elif isinstance(design, QuantitativeDesign):
            found = {"delta": _delta(design, sample, estimate)}
            answers = sample.responses.answers
            weights = np.ones(answers.size) if sample.weights is None else sample.weights
            found = hidden_share(design.taken_branches(), answers, weights) | found
    except InputError as error:
        return found, [f"{'Protection' if found else 'Privacy'} is left out: {str(error).rstrip('.')}."]
    return found, []


def _of_trait(design: TraitDesign, sample: Sample, prevalence: float) -> dict[str, Any]:
    moments = [sample.moments(rows, answers) for rows, answers in sample.answers()]
    survey = sample.survey if sample.weights is None or isinstance(design, CategoricalDesign) else None
    protection = protection_of(design.questions_in(survey, moments, prevalence), prevalence)
    found: dict[str, Any] = {"protection": protection, "exposure": 1 - (1 - prevalence) * protection}
    if isinstance(design, OneQuestionDesign):
        (posteriors,) = design.disclosure(Trait(prevalence=prevalence)).tolist()
        found["trait_given_answer"] = {str(answer): chance for answer, chance in enumerate(posteriors)}
    return found


def _delta(design: QuantitativeDesign, sample: Sample, mean: float) -> float:
    """Δ needs only two moments. A score's variance is linear in that of the hidden values, which gives the latter."""
    if unset := design.unset():
        raise InputError(f"it needs {' and '.join(unset)}")
    _, seen = sample.moments(*sample.scored()[0])
    once, twice = (design.variance(Quantity(mu_x=mean, var_x=k * (seen or 1.0))) for k in (1, 2))
    if twice <= once or not (var_x := seen * (1 + (seen - once) / (twice - once))) > 0:
        raise InputError("the answers vary less than the design's own noise")
    return design.privacy(Quantity(mu_x=mean, var_x=var_x))
