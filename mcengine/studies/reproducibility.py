"""The ε-reproducibility of a design's estimate: by the bootstrap on simulated surveys, and by orderings
on the representative sample."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from mcengine.errors import InputError, suggest
from mcengine.npi.enumeration import check_enumerable, enumerated_shares
from mcengine.npi.resampling import bootstrap_shares
from mcengine.npi.sampling import sampled_shares
from mcengine.npi.support import Intervals, future_size
from mcengine.npi.tally import MAX_DRAWS, Thresholds
from mcengine.streams import States, Streams
from mcengine.studies.survey import ATTRIBUTES, Survey
from mcengine.sweep.spec.values import Value
from mcengine.sweep.study import REQUIRED, Cell, Outputs, Parameters, Rows, Shared, Study
from mcengine.validation import MAX_SAMPLE_SIZE, Floats, Ints, whole_number


class Reproducibility(Study):
    version = "1"
    libraries = ("numba", "scipy")
    releases_gil = True
    shared = MappingProxyType({"epsilon": REQUIRED, "n_b": None, "n_o": None})
    attributes = ATTRIBUTES | {
        "epsilon": {"symbol": "ε", "long_name": "distance from the original estimate"},
        "rp": {"symbol": "RP", "long_name": "reproducibility by the NPI bootstrap", "role": "curve"},
        "rp_lower": {"symbol": "lower RP", "long_name": "lower reproducibility", "role": "band_lower"},
        "rp_upper": {"symbol": "upper RP", "long_name": "upper reproducibility", "role": "band_upper"},
    }

    def parameters(self, given: Parameters) -> Mapping[str, Any]:
        return {**Survey.parameters(given), "m": given.get("n"), "representative": "exact"}

    def cell(self, parameters: Parameters, shared: Shared) -> Cell:
        n = whole_number("n", parameters["n"], 2, MAX_SAMPLE_SIZE)
        m = future_size(parameters.get("m"), n)
        representative = parameters.get("representative", "exact")
        if representative not in ("exact", "normal"):
            hint = suggest(representative, ["exact", "normal"])
            raise InputError(f"representative = {representative!r} is not known. {hint}")
        effort = _Effort.of(shared["epsilon"], shared.get("n_b", ()), shared.get("n_o", ()))
        if not effort.is_sampled.all():
            check_enumerable(n, m)
        return _ReproducibilityCell(Survey.of(parameters), n, m, str(representative), effort)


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
            np.array(
                [whole_number("n_o", count, 1, MAX_DRAWS) for count in n_o if count != math.inf], np.int64
            ),
            np.array([count != math.inf for count in n_o], bool),
        )


class _ReproducibilityCell(Cell):
    def __init__(self, survey: Survey, n: int, m: int, representative: str, effort: _Effort) -> None:
        self._survey, self._n, self._m, self._representative, self._effort = (
            survey,
            n,
            m,
            representative,
            effort,
        )
        self.seconds = 1e-9 * (n + m) * (50 + int(effort.n_b.max(initial=0)) + int(effort.n_o.max(initial=0)))

    def prepare(self) -> Outputs:
        survey, effort = self._survey, self._effort
        if effort.is_sampled.size:
            sample = survey.design.representative_sample(survey.population, self._n, self._representative)
            self._intervals = Intervals.of(sample[None])
        if not effort.is_sampled.all():
            self._exact = enumerated_shares(self._intervals, self._m, effort.epsilon)
        return survey.description

    def run(self, streams: Streams) -> Rows:
        outputs: Outputs = {}
        if self._effort.n_b.size:
            resamples = streams.states("bootstrap")
            parts = [
                self._bootstrap(surveys, resamples[rows])
                for rows, surveys in self._survey.simulated(self._n, streams)
            ]
            estimate, rp = map(np.concatenate, zip(*parts, strict=True))
            outputs |= {"estimate": ((), estimate), "rp": (("n_b", "epsilon"), rp)}
        if self._effort.is_sampled.size:
            lower, upper = self._bounds(streams.states("orderings"))
            outputs |= {"rp_lower": (("n_o", "epsilon"), lower), "rp_upper": (("n_o", "epsilon"), upper)}
        return Rows(outputs)

    def _bootstrap(self, surveys: Floats, resamples: States) -> tuple[Floats, Floats]:
        design, effort = self._survey.design, self._effort
        intervals = Intervals.of(design.scores(surveys))
        return intervals.estimate, bootstrap_shares(intervals, self._m, effort.epsilon, effort.n_b, resamples)

    def _bounds(self, states: States) -> Floats:
        effort = self._effort
        bounds = np.empty((2, len(states), effort.is_sampled.size, effort.epsilon.rungs.size))
        if effort.n_o.size:
            bounds[:, :, effort.is_sampled] = sampled_shares(
                self._intervals, self._m, effort.epsilon, effort.n_o, states
            )
        if not effort.is_sampled.all():
            bounds[:, :, ~effort.is_sampled] = self._exact[:, None, None]
        return bounds
