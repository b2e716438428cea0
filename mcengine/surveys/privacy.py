"""The privacy that a survey gave, in the population that its answers point to."""

from typing import Any

import numpy as np

from mcengine.designs import ContinuousItemCount, ItemCount, QuantitativeDesign, Quantity, Trait
from mcengine.designs.categorical import mean_counts
from mcengine.designs.item_count import CountDesign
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
    guesses = _controls(sample, trait.prevalence)
    design = design.model_copy(update={name: guesses[name] for name in design.unset() if name in guesses})
    if "control2_mean" in guesses and "control2_mean" not in design.model_fields_set:
        design = design.model_copy(update={k: v for k, v in guesses.items() if k.startswith("control2")})
    found: dict[str, Any] = {"protection": design.protection(trait), "exposure": design.exposure(trait)}
    if isinstance(design, OneQuestionDesign):
        found["trait_given_answer"] = {str(k): p for k, p in enumerate(design.disclosure(trait)[0].tolist())}
    return found


def _of_quantity(design: QuantitativeDesign, sample: Sample, mean: float) -> dict[str, Any]:
    """A score's variance is linear in that of the hidden values, which gives the latter."""
    if unset := design.unset():
        raise InputError(f"it needs {' and '.join(unset)}")
    ((_, scores),) = sample.scored()
    seen = float(np.average((scores - mean) ** 2, weights=sample.weights)) * scores.size / (scores.size - 1)
    once, twice = (design.variance(Quantity(mu_x=mean, var_x=k * (seen or 1.0))) for k in (1, 2))
    if twice <= once or not (var_x := seen * (1 + (seen - once) / (twice - once))) > 0:
        raise InputError("the answers vary less than the design's own noise")
    population = Quantity(mu_x=mean, var_x=var_x)
    return {"protection": design.protection(population), "delta": design.privacy(population)}


def _controls(sample: Sample, prevalence: float) -> dict[str, float]:
    """Moment estimates of the control variables' parameters."""
    design = sample.design
    if isinstance(design, ContinuousItemCount):
        first, second = (
            (mean := np.average(scores, weights=weights), np.average((scores - mean) ** 2, weights=weights))
            for rows, scores in sample.scored()
            for weights in [None if sample.weights is None else sample.weights[rows]]
        )
        variance = design.shift**2 * max(2 * (first[1] + second[1]) - prevalence * (1 - prevalence), 1e-9)
        if design.control != "normal" and second[0] <= first[0]:
            raise InputError(f"a {design.control} control is positive, and the answers' mean is not")
        return {"control_mean": design.shift * (second[0] - first[0]), "control_var": variance}
    if not isinstance(design, CountDesign):
        return {}
    means, variances, sizes = (part[0, 1::2] for part in mean_counts(sample.survey))
    means = np.maximum(means - design.masks()[1] @ [1, prevalence], 1e-9)
    if isinstance(design, ItemCount):
        return {"p_item": min(float(means[0]) / design.items, 1)}
    found: dict[str, float] = {}
    for name, mean, variance in zip(("control", "control2"), means.tolist(), variances * sizes, strict=False):
        found |= {f"{name}_mean": mean, f"{name}_size": mean**2 / max(variance - mean, 1e-9 * mean**2)}
    return found
