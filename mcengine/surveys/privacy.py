"""The privacy that a survey gave, in the population that its answers point to."""

from typing import Any

from mcengine.designs import QuantitativeDesign, Quantity, Trait
from mcengine.designs.design import is_unset
from mcengine.designs.traits import TraitDesign
from mcengine.designs.yes_no import OneQuestionDesign
from mcengine.errors import InputError
from mcengine.surveys.sample import Sample


def privacy(sample: Sample, estimate: float) -> dict[str, Any]:
    design = sample.design
    if isinstance(design, QuantitativeDesign):
        return _of_quantity(design, sample, estimate)
    if not isinstance(design, TraitDesign):
        return {}
    trait = Trait(prevalence=min(max(estimate, 0), 1))
    moments = [sample.moments(rows, answers) for rows, answers in sample.answers()]
    guesses = design.guess_controls(moments, trait.prevalence)
    design = design.model_copy(update={name: value for name, value in guesses.items() if is_unset(vars(design)[name])})
    found: dict[str, Any] = {"protection": design.protection(trait), "exposure": design.exposure(trait)}
    if isinstance(design, OneQuestionDesign):
        found["trait_given_answer"] = {str(k): p for k, p in enumerate(design.disclosure(trait)[0].tolist())}
    return found


def _of_quantity(design: QuantitativeDesign, sample: Sample, mean: float) -> dict[str, Any]:
    """A score's variance is linear in that of the hidden values, which gives the latter."""
    if unset := design.unset():
        raise InputError(f"it needs {' and '.join(unset)}")
    _, seen = sample.moments(*sample.scored()[0])
    once, twice = (design.variance(Quantity(mu_x=mean, var_x=k * (seen or 1.0))) for k in (1, 2))
    if twice <= once or not (var_x := seen * (1 + (seen - once) / (twice - once))) > 0:
        raise InputError("the answers vary less than the design's own noise")
    population = Quantity(mu_x=mean, var_x=var_x)
    return {"protection": design.protection(population), "delta": design.privacy(population)}
