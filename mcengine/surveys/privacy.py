"""The privacy that a survey gave, in the population that its answers point to."""

from typing import Any

import numpy as np

from mcengine.designs import QuantitativeDesign, Quantity
from mcengine.designs.categorical import CategoricalDesign
from mcengine.designs.counts import CountDesign
from mcengine.designs.fit_tests import contradicts
from mcengine.designs.populations import Trait
from mcengine.designs.traits import TraitDesign, protection_of
from mcengine.designs.yes_no import OneQuestionDesign
from mcengine.errors import InputError
from mcengine.surveys.deconvolution import hidden_share
from mcengine.surveys.sample import Sample


def privacy(sample: Sample, moment: dict[str, float]) -> tuple[dict[str, Any], list[str]]:
    """The figures that the answers support, and a note on those that they do not."""
    design, found = sample.design, {}
    try:
        if isinstance(design, TraitDesign):
            found = _of_trait(design, sample, moment)
        elif isinstance(design, QuantitativeDesign):
            found = {"delta": _delta(design, sample, moment["estimate"])}
            answers = sample.responses.answers
            weights = np.ones(answers.size) if sample.weights is None else sample.weights
            found = hidden_share(design.taken_branches(), answers, weights) | found
    except InputError as error:
        return found, [f"{'Protection' if found else 'Privacy'} is left out: {str(error).rstrip('.')}."]
    return found, []


def _of_trait(design: TraitDesign, sample: Sample, moment: dict[str, float]) -> dict[str, Any]:
    prevalence, lower, upper = (min(max(moment[name], 0), 1) for name in ("estimate", "ci_lower", "ci_upper"))
    moments = [sample.moments(rows, answers) for rows, answers in sample.answers()]
    survey = sample.survey if sample.weights is None or isinstance(design, CategoricalDesign) else None
    design.check_independence(survey, sample.responses)
    questions = design.questions_in(survey, moments, prevalence)

    def is_contradicted(share: float) -> bool:
        chances = [question.chances(share) for question in design.questions_in(survey, moments, share)]
        return contradicts(sample.survey[0], np.array(chances))

    if isinstance(design, CountDesign) and all(map(is_contradicted, [prevalence, *np.linspace(lower, upper, 9)])):
        raise InputError("the counts contradict the design's parameters, or the neutral count goes with the trait")
    protection = protection_of(questions, prevalence)
    found: dict[str, Any] = {"protection": protection, "exposure": 1 - (1 - prevalence) * protection}
    # At an estimate of 0 nobody seems exposed, though the trait may only be rare.
    found["exposure_upper"] = 1 - (1 - upper) * protection_of(questions, upper)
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
