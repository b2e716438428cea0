"""The ε-reproducibility of a design's estimate: by the bootstrap and by orderings, on simulated surveys."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from mcengine._random.streams import States, Streams
from mcengine._utils.validation import MAX_SAMPLE_SIZE, Ints, one_of, whole_number
from mcengine.errors import InputError
from mcengine.experiment.study import REQUIRED, Cell, Outputs, Parameters, Rows, Shared
from mcengine.experiment.values import Value
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import bounds_of, future_size
from mcengine.npi.threshold_counts import MAX_DRAWS, Thresholds
from mcengine.studies.prediction import Predictor
from mcengine.studies.survey import ATTRIBUTES, Survey, SurveyStudy, slices

REPRESENTATIVES = ("sample", "exact", "normal")

_OWN_TOLERANCE = 1e-3  # surveys differ by far more, and a tenth of it takes skewed ones a hundred times as long


class Reproducibility(SurveyStudy):
    """The study "reproducibility": how likely a second survey's estimate is to lie within ε of the first.

    The grid takes `design` with its parameters and the population's, `n`, `m`, `representative`, `support` and the
    shared axes `epsilon`, `statistic`, `n_b` and `n_o`. With `n_b`, the NPI bootstrap gives `rp`. With `n_o`, orderings
    give `rp_lower` and `rp_upper`.

    Parameters
    ----------
    designs : sequence of type, optional
        Your own subclasses of `Design`, which the grid can then name beside the built-in ones.

    References
    ----------
    .. [1] Alghamdi, F. M., Coolen, F. P. A. and Coolen-Maturi, T. Reproducibility of estimates based on randomised
       response methods.

    Examples
    --------
    >>> grid = {"design": "warner", "p": 0.7, "prevalence": 0.2, "n": 500, "epsilon": 0.1, "n_b": 100}
    >>> ds = mc.run(mc.Experiment("reproducibility", grid, replications=20, seed=1), "warner.zarr")
    >>> round(float(ds.rp.mean()), 1)
    0.8
    """

    version = "2"
    shared = MappingProxyType({"epsilon": REQUIRED, "statistic": "mean", "n_b": None, "n_o": None})
    attributes = ATTRIBUTES | {
        "epsilon": {"symbol": "ε", "long_name": "distance from the original estimate", "role": "threshold"},
        "rp": {
            "symbol": "RP",
            "long_name": "reproducibility by the NPI bootstrap",
            "role": "curve",
            "legend": "NPI bootstrap",
        },
        "rp_lower": {"symbol": "lower RP", "long_name": "lower reproducibility", "role": "band_lower"},
        "rp_upper": {"symbol": "upper RP", "long_name": "upper reproducibility", "role": "band_upper"},
        "rp_error": {"long_name": "numerical error of the bounds at n_o = inf"},
    }

    def parameters(self, given: Parameters) -> Mapping[str, Any]:
        taken = {**super().parameters(given), "m": given.get("n"), "representative": "sample"}
        return taken | ({"support": "paper"} if self.design(given).takes_support else {})

    def cell(self, parameters: Parameters, shared: Shared) -> Cell:
        survey, n = self.survey(parameters), whole_number("n", parameters["n"], 2, MAX_SAMPLE_SIZE)
        m = future_size(parameters.get("m"), n)
        representative = one_of("representative", parameters.get("representative", "sample"), REPRESENTATIVES)
        for size in (n, m):
            survey.design.group_sizes(size)
        effort = _Effort.of(shared["epsilon"], shared.get("n_b", ()), shared.get("n_o", ()))
        statistics = [Statistic.named(name, m) for name in shared["statistic"]]
        bounds = bounds_of(parameters.get("support", "paper"), must_be_finite="n_o" in shared)
        predictor = Predictor.of(survey.design, survey.population, m, statistics, effort.epsilon, bounds)
        applies = np.array([statistic in predictor.statistics for statistic in statistics])
        if survey.design.is_binary and representative == "normal":  # its bounds rest on a count
            representative = "exact"
        # A normal's quantiles are not possible answers, so what limits those does not bind them.
        bounder = predictor
        if representative == "normal":
            bounder = replace(predictor, bounds=[bounds] * len(predictor.bounds))
        return _ReproducibilityCell(survey, n, representative, predictor, bounder, applies, effort)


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
    bounder: Predictor
    """The one for the orderings."""
    applies: Any
    """Which of the statistics the design has. The others are NaN."""
    effort: _Effort

    def __post_init__(self) -> None:
        draws = 50 + int(self.effort.n_b.max(initial=0)) + int(self.effort.n_o.max(initial=0))
        if self.representative != "sample" or self.effort.is_sampled.all():
            self.seconds = 1e-9 * (self.n + self.predictor.m) * draws * self.applies.size

    def prepare(self) -> Outputs:
        design, population = self.survey.design, self.survey.population
        if self.representative != "sample" and self.effort.is_sampled.size and self.applies.any():
            samples = design.representative_samples(population, self.n, self.representative)
            self._samples = [row[None] for row in samples]
            if not self.effort.is_sampled.all():
                self._exact = self.bounder.exact(self._samples)
        truths = np.full(self.applies.size, np.nan)
        truths[self.applies] = [_truth(self.survey, statistic) for statistic in self.predictor.statistics]
        return self.survey.description | {"truth": (("statistic",), truths)}

    def run(self, streams: Streams) -> Rows:
        effort, shape = self.effort, (len(streams), self.applies.size)
        estimate, rp = np.full(shape, np.nan), np.full((*shape, effort.n_b.size, effort.epsilon.rungs.size), np.nan)
        bounds = np.full((2, *shape, effort.is_sampled.size, effort.epsilon.rungs.size), np.nan)
        error = np.full((*shape, effort.epsilon.rungs.size), np.nan)
        resampling, ordering = self._states(streams, "bootstrap"), self._states(streams, "orderings")
        is_own = self.representative == "sample"
        for rows, surveys in self._surveys(streams):
            if effort.n_b.size:
                found = self.predictor.bootstrap(surveys, effort.n_b, [each[rows] for each in resampling])
                estimate[rows, self.applies], rp[rows, self.applies] = found
            if not effort.is_sampled.size:
                continue
            samples = self.survey.design.score_samples(surveys) if is_own else self._samples
            if effort.n_o.size:
                statistics, draws = np.ix_(self.applies, effort.is_sampled)
                states = [each[rows] for each in ordering]
                bounds[:, rows, statistics, draws] = self.bounder.sampled(samples, effort.n_o, states)
            if not effort.is_sampled.all():
                exact = self.bounder.exact(samples, _OWN_TOLERANCE) if is_own else self._exact
                statistics, draws = np.ix_(self.applies, ~effort.is_sampled)
                bounds[:, rows, statistics, draws], error[rows, self.applies] = exact[:2, :, :, None], exact[2]
        outputs: Outputs = {}
        if effort.n_b.size:
            outputs |= {"estimate": (("statistic",), estimate), "rp": (("statistic", "n_b", "epsilon"), rp)}
        if effort.is_sampled.size:
            dims = ("statistic", "n_o", "epsilon")
            outputs |= {"rp_lower": (dims, bounds[0]), "rp_upper": (dims, bounds[1])}
        if not effort.is_sampled.all():
            outputs |= {"rp_error": (("statistic", "epsilon"), error)}
        return Rows(outputs)

    def _surveys(self, streams: Streams) -> Iterable[tuple[slice, Any]]:
        """Rows and their surveys, which are not simulated if nothing reads them."""
        if not self.applies.any():
            return ()
        if self.effort.n_b.size or self.representative == "sample":
            return self.survey.simulated(self.n, streams, self._values_each())
        return ((rows, None) for rows in slices(len(streams), self._values_each()))

    def _values_each(self) -> int:
        """Statistics besides the mean hold many draws' values at once, so fewer replications go together."""
        keeps_values = any(statistic.name != "mean" for statistic in self.predictor.statistics)
        return max(self.n, self.predictor.m * (32 if keeps_values else 1))

    def _states(self, streams: Streams, purpose: str) -> list[States]:
        return [streams.states(f"{purpose} {number}") for number in range(len(self.survey.design.sample_sizes(self.n)))]


def _truth(survey: Survey, statistic: Statistic) -> float:
    """What a statistic of the scores tends to. The least and the greatest score tend to nothing."""
    if statistic.name == "mean":
        return survey.population.truth
    if not statistic.quantiles:
        variance = survey.design.variance(survey.population)
        return variance if statistic.name == "var" else math.sqrt(variance)
    shares, weights = np.transpose(statistic.quantiles)
    if shares[0] in (0, 1):
        return math.nan
    return float(weights @ survey.design.score_quantiles(survey.population, shares))
