"""What the built-in studies share: a design, a population, and the variables that describe the pair."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcengine._random.streams import Streams
from mcengine.designs import Design, Draws, design_named, solve
from mcengine.designs.design import defaults_of, is_unset
from mcengine.designs.disclosure import OutOfReach
from mcengine.errors import InputError, missing
from mcengine.experiment.study import REQUIRED, Outputs, Parameters, Study
from mcengine.experiment.values import Value, kind_of

ATTRIBUTES = {
    "truth": {"symbol": "θ", "long_name": "true value", "role": "truth"},
    "estimate": {"symbol": "θ̂", "long_name": "estimate", "role": "estimate"},
    "variance": {"symbol": "n·Var", "long_name": "n times the moment estimator's variance", "role": "variance"},
    "privacy": {"symbol": "Δ", "long_name": "degree of privacy", "role": "privacy"},
    "exposure": {"long_name": "what the answer gives away about the most exposed tenth", "role": "exposure"},
    "protection": {"long_name": "protection, from 0 for a direct question to 1", "role": "protection"},
    "prevalence": {"symbol": "π"},
}
_TARGETS = ("target_privacy", "target_protection")
_VALUES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Survey:
    design: Any
    population: Any
    solved: str | None = None

    @functools.cached_property
    def description(self) -> Outputs:
        values = {"truth": self.population.truth}
        for name in dict.fromkeys(("variance", self.population.privacy_measure, "exposure", "protection")):
            try:
                values[name] = getattr(self.design, name)(self.population)
            except OutOfReach:
                values[name] = np.nan
        values |= {f"solved_{self.solved}": getattr(self.design, self.solved)} if self.solved else {}
        return {name: ((), np.array(value, float)) for name, value in values.items()}

    def simulated(self, n: int, streams: Streams, values_each: int = 0) -> Iterator[tuple[slice, Any]]:
        """Surveys, as many at a time as fit into the processor's cache, and their rows."""
        states = streams.states("data")
        for rows in slices(len(states), values_each or self.design.values_in_survey(n)):
            yield rows, self.design.surveys(self.population, n, Draws(states[rows]))


def slices(rows: int, values_each: int) -> Iterator[slice]:
    step = max(1, _VALUES_AT_ONCE // values_each)
    return (slice(first, first + step) for first in range(0, rows, step))


class SurveyStudy(Study):
    """`designs` are the user's own, which the grid can then name beside the built-in ones."""

    libraries = ("numba", "scipy")
    applies_defaults = True

    def __init__(self, designs: Sequence[type[Design]] = ()) -> None:
        for design in designs:
            if not (isinstance(design, type) and issubclass(design, Design) and "name" in vars(design)):
                raise InputError(f"{design!r:.60} is not valid in designs: give a subclass of Design with a name.")
        self.designs = tuple(designs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(designs=[{', '.join(design.__name__ for design in self.designs)}])"

    @property
    def releases_gil(self) -> bool:  # type: ignore[override]
        """A user's design may not, and is watched like any other code of theirs."""
        return not self.designs

    def design(self, given: Parameters) -> type[Design]:
        if "design" not in given:
            raise InputError(missing("design", given))
        return design_named(given["design"], self.designs)

    def parameters(self, given: Parameters) -> Mapping[str, Any]:
        design = self.design(given)
        population = {k: REQUIRED if is_unset(v) else v for k, v in defaults_of(design.population).items()}
        return {"design": REQUIRED, "n": REQUIRED, **design.takes(given), **population} | dict.fromkeys(_TARGETS)

    def survey(self, parameters: Parameters) -> Survey:
        design = self.design(parameters)
        names = {*_TARGETS, *design.model_fields, *design.population.model_fields}
        return _survey(design, **{name: value for name, value in parameters.items() if name in names})


@functools.lru_cache(maxsize=4096, typed=True)
def _survey(kind: type[Design], /, **given: Value) -> Survey:
    """Cells that differ only in size share one survey, and so solve for a target once."""
    population: Any = kind.population(**{k: given.pop(k) for k in kind.population.model_fields if k in given})
    targets = {name: given.pop(name) for name in _TARGETS if name in given}
    # A sweep knows the model that it simulates, so it names that model even where it is the default.
    given = {name: value for name, value in kind.takes(given).items() if isinstance(value, str)} | given
    if len(targets) > 1:
        raise InputError("Give target_privacy or target_protection, not both.")
    if targets:
        ((name, target),) = targets.items()
        if kind_of(target) != "number":
            raise InputError(f"{name} = {target!r} is not valid: give a number.")
        measure = "protection" if name == "target_protection" else population.privacy_measure
        solved, found = solve(kind, population, measure, float(target), **given)  # type: ignore[arg-type]
        return Survey(found, population, solved)
    found = kind(**given)
    if unset := found.unset():
        raise InputError(missing(unset[0], ()))
    found.variance(population)  # refuses a control variable whose tail is too long
    return Survey(found, population)
