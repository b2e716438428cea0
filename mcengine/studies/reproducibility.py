"""The ε-reproducibility of a design's estimate: by the bootstrap on simulated surveys, and by orderings
on the representative sample."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from mcengine.designs import QuantitativeDesign, YesNoDesign
from mcengine.designs.design import REPRESENTATIVES
from mcengine.errors import InputError
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import bounds_of, future_size
from mcengine.npi.tally import MAX_DRAWS, Thresholds
from mcengine.streams import States, Streams
from mcengine.studies.prediction import Predictor
from mcengine.studies.survey import ATTRIBUTES, Survey, SurveyStudy
from mcengine.sweep.spec.values import Value
from mcengine.sweep.study import REQUIRED, Cell, Outputs, Parameters, Rows, Shared
from mcengine.validation import MAX_SAMPLE_SIZE, Floats, Ints, one_of, whole_number


class Reproducibility(SurveyStudy):
    version = "1"
    shared = MappingProxyType({"epsilon": REQUIRED, "statistic": "mean", "n_b": None, "n_o": None})
    attributes = ATTRIBUTES | {
        "epsilon": {"symbol": "ε", "long_name": "distance from the original estimate"},
        "rp": {"symbol": "RP", "long_name": "reproducibility by the NPI bootstrap", "role": "curve"},
        "rp_lower": {"symbol": "lower RP", "long_name": "lower reproducibility", "role": "band_lower"},
        "rp_upper": {"symbol": "upper RP", "long_name": "upper reproducibility", "role": "band_upper"},
        "rp_error": {"long_name": "numerical error of the bounds at n_o = inf"},
    }

    def parameters(self, given: Parameters) -> Mapping[str, Any]:
        taken = {**super().parameters(given), "m": given.get("n")}
        design = self.design(given)
        taken |= {} if issubclass(design, YesNoDesign) else {"representative": "exact"}
        return taken | ({"support": "paper"} if issubclass(design, QuantitativeDesign) else {})

    def cell(self, parameters: Parameters, shared: Shared) -> Cell:
        survey, n = self.survey(parameters), whole_number("n", parameters["n"], 2, MAX_SAMPLE_SIZE)
        m = future_size(parameters.get("m"), n)
        representative = one_of("representative", parameters.get("representative", "exact"), REPRESENTATIVES)
        for size in (n, m):
            survey.design.group_sizes(size)
        effort = _Effort.of(shared["epsilon"], shared.get("n_b", ()), shared.get("n_o", ()))
        statistics = [Statistic.named(name, m) for name in shared["statistic"]]
        bounds = bounds_of(parameters.get("support", "paper"), must_be_finite="n_o" in shared)
        predictor = Predictor.of(survey.design, m, statistics, effort.epsilon, bounds)
        applies = np.array([statistic in predictor.statistics for statistic in statistics])
        return _ReproducibilityCell(survey, n, representative, predictor, applies, effort)


@dataclass(frozen=True)
class _Effort:
    """The shared axes, checked."""

    epsilon: Thresholds
    n_b: Ints
    n_o: Ints
    """The finite values."""
    is_sampled: Any
    """Which values of `n_o` are finite."""

    @staticmethod
    @functools.lru_cache(maxsize=4, typed=True)
    def of(epsilon: tuple[Value, ...], n_b: tuple[Value, ...], n_o: tuple[Value, ...]) -> "_Effort":
        if not (n_b or n_o):
            raise InputError("Nothing is asked for. Give n_b for the bootstrap, n_o for the bounds, or both.")
        if isinstance(epsilon[0], str | bool):
            raise InputError(f"epsilon = {epsilon[0]!r} is not valid: give a number.")
        return _Effort(
            Thresholds.of(np.array(epsilon)),
            np.array([whole_number("n_b", count, 1, MAX_DRAWS) for count in n_b], np.int64),
            np.array([whole_number("n_o", count, 1, MAX_DRAWS) for count in n_o if count != math.inf], np.int64),
            np.array([count != math.inf for count in n_o], bool),
        )


@dataclass
class _ReproducibilityCell(Cell):
    survey: Survey
    n: int
    representative: str
    predictor: Predictor
    applies: Any
    """Which of the statistics the design has. The others are NaN."""
    effort: _Effort

    def __post_init__(self) -> None:
        draws = 50 + int(self.effort.n_b.max(initial=0)) + int(self.effort.n_o.max(initial=0))
        self.seconds = 1e-9 * (self.n + self.predictor.m) * draws * self.applies.size

    def prepare(self) -> Outputs:
        survey, is_sampled = self.survey, self.effort.is_sampled
        if is_sampled.size:
            self._samples = survey.design.representative_samples(survey.population, self.n, self.representative)
        if is_sampled.all():
            return survey.description
        self._exact = np.full((3, self.applies.size, self.effort.epsilon.rungs.size), np.nan)
        if self.applies.any():
            self._exact[:, self.applies] = self.predictor.exact(self._samples)
        return survey.description | {"rp_error": (("statistic", "epsilon"), self._exact[2])}

    def run(self, streams: Streams) -> Rows:
        outputs: Outputs = {}
        if self.effort.n_b.size:
            estimate, rp = self._bootstrap(streams)
            outputs |= {"estimate": (("statistic",), estimate), "rp": (("statistic", "n_b", "epsilon"), rp)}
        if self.effort.is_sampled.size:
            dims, (lower, upper) = ("statistic", "n_o", "epsilon"), self._bounds(streams)
            outputs |= {"rp_lower": (dims, lower), "rp_upper": (dims, upper)}
        return Rows(outputs)

    def _bootstrap(self, streams: Streams) -> tuple[Floats, Floats]:
        n_b, states = self.effort.n_b, self._states(streams, "bootstrap")
        estimate = np.full((len(streams), self.applies.size), np.nan)
        rp = np.full((*estimate.shape, n_b.size, self.effort.epsilon.rungs.size), np.nan)
        for rows, surveys in self.survey.simulated(self.n, streams, self._values_each()) if self.applies.any() else ():
            found = self.predictor.bootstrap(surveys, n_b, [each[rows] for each in states])
            estimate[rows, self.applies], rp[rows, self.applies] = found
        return estimate, rp

    def _bounds(self, streams: Streams) -> Floats:
        effort, states = self.effort, self._states(streams, "orderings")
        bounds = np.full(
            (2, len(streams), self.applies.size, effort.is_sampled.size, effort.epsilon.rungs.size), np.nan
        )
        places, step = np.ix_(self.applies, effort.is_sampled), max(1, 2**16 // self._values_each())
        for first in range(0, len(streams) * bool(effort.n_o.size and self.applies.any()), step):
            rows = slice(first, first + step)
            bounds[:, rows, places[0], places[1]] = self.predictor.sampled(
                self._samples, effort.n_o, [each[rows] for each in states]
            )
        if not effort.is_sampled.all():
            bounds[:, :, :, ~effort.is_sampled] = self._exact[:2, None, :, None]
        return bounds

    def _values_each(self) -> int:
        """Statistics besides the mean hold many draws' values at once, so fewer replications go together."""
        keeps_values = any(statistic.name != "mean" for statistic in self.predictor.statistics)
        return max(self.n, self.predictor.m * (32 if keeps_values else 1))

    def _states(self, streams: Streams, purpose: str) -> list[States]:
        return [streams.states(f"{purpose} {number}") for number in range(len(self.survey.design.sample_sizes(self.n)))]
