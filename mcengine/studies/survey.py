"""What the built-in studies share: a design, a population, and the variables that describe the pair."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mcengine.designs import design_named
from mcengine.errors import InputError, missing
from mcengine.sweep.study import REQUIRED, Outputs, Parameters
from mcengine.validation import Settings

ATTRIBUTES = {
    "truth": {"symbol": "θ", "long_name": "true value", "role": "truth"},
    "estimate": {"symbol": "θ̂", "long_name": "estimate", "role": "estimate"},
    "variance": {"symbol": "n·Var", "long_name": "variance of one respondent's score", "role": "variance"},
    "privacy": {"symbol": "Δ", "long_name": "degree of privacy", "role": "privacy"},
}


@dataclass(frozen=True)
class Survey:
    design: Any
    population: Any

    @staticmethod
    def parameters(given: Parameters) -> Mapping[str, Any]:
        if "design" not in given:
            raise InputError(missing("design", given))
        design = design_named(given["design"])
        return {"design": REQUIRED, "n": REQUIRED} | _defaults(design) | _defaults(design.population)

    @classmethod
    def of(cls, parameters: Parameters) -> Self:
        design = design_named(parameters["design"])
        return cls(_build(design, parameters), _build(design.population, parameters))

    def description(self) -> Outputs:
        values = {
            "truth": self.population.truth,
            "variance": self.design.variance(self.population),
            "privacy": self.design.privacy(self.population),
        }
        return {name: ((), np.array(value, float)) for name, value in values.items()}


@functools.cache
def _defaults(model: type[Settings]) -> dict[str, Any]:
    return {
        name: REQUIRED if field.is_required() else field.default for name, field in model.model_fields.items()
    }


def _build(model: type[Settings], parameters: Parameters) -> Settings:
    return model(**{name: parameters[name] for name in _defaults(model) if name in parameters})
