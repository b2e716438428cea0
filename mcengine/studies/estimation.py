"""How well a design's estimators recover the truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from mcengine._random.streams import Streams
from mcengine._utils.proportions import normal_quantile
from mcengine._utils.validation import MAX_SAMPLE_SIZE, one_of, whole_number
from mcengine.designs.design import ESTIMATORS
from mcengine.experiment.study import Cell, Outputs, Parameters, Rows, Shared
from mcengine.studies.survey import ATTRIBUTES, Survey, SurveyStudy

_VARIABLES = ("estimate", "se", "ci_lower", "ci_upper")


class Estimation(SurveyStudy):
    """The study "estimation": how well a design's estimators recover the truth.

    The grid takes `design` with its parameters and the population's, `n`, `level` and the shared axis `estimator`. Each
    replication stores `estimate`, `se`, `ci_lower` and `ci_upper`.

    Parameters
    ----------
    designs : sequence of type, optional
        Your own subclasses of `Design`, which the grid can then name beside the built-in ones.

    Examples
    --------
    >>> grid = {"design": "warner", "p": 0.7, "prevalence": 0.2, "n": 500}
    >>> ds = mc.run(mc.Experiment("estimation", grid, replications=200, seed=1), "warner.zarr")
    >>> round(float(ds.estimate.mean()), 1)
    0.2
    """

    version = "2"
    shared = MappingProxyType({"estimator": "moment"})
    attributes = ATTRIBUTES | {
        "se": {"long_name": "standard error", "role": "se"},
        "ci_lower": {"long_name": "lower confidence limit", "role": "ci_lower"},
        "ci_upper": {"long_name": "upper confidence limit", "role": "ci_upper"},
        "level": {"long_name": "confidence level", "role": "confidence_level"},
    }

    def parameters(self, given: Parameters) -> Mapping[str, Any]:
        return {**super().parameters(given), "level": 0.95}

    def cell(self, parameters: Parameters, shared: Shared) -> Cell:
        estimators = [one_of("estimator", name, ESTIMATORS) for name in shared["estimator"]]
        survey, n = self.survey(parameters), whole_number("n", parameters["n"], 2, MAX_SAMPLE_SIZE)
        survey.design.group_sizes(n)
        return _EstimationCell(survey, n, estimators, normal_quantile(parameters.get("level", 0.95)))


@dataclass
class _EstimationCell(Cell):
    survey: Survey
    n: int
    estimators: list[str]
    z: float

    def prepare(self) -> Outputs:
        return self.survey.description

    def run(self, streams: Streams) -> Rows:
        design = self.survey.design
        applying = {place: name for place, name in enumerate(self.estimators) if name in design.estimators}
        found = np.full((len(_VARIABLES), len(streams), len(self.estimators)), np.nan)
        for rows, surveys in self.survey.simulated(self.n, streams):
            for place, fit in zip(applying, design.fit(surveys, list(applying.values()), self.z), strict=True):
                found[:, rows, place] = fit
        return Rows({name: (("estimator",), values) for name, values in zip(_VARIABLES, found, strict=True)})
