"""Everything that is reported of one sample."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcengine._random.streams import seeded_states
from mcengine._utils.proportions import share_se
from mcengine.designs.sample import Sample
from mcengine.errors import InputError
from mcengine.npi.statistics import Statistic
from mcengine.npi.support import Bounds
from mcengine.npi.threshold_counts import Thresholds
from mcengine.studies.prediction import Predictor
from mcengine.surveys.estimates import estimates

if TYPE_CHECKING:
    from mcengine.surveys.formulas import Formula

_DRAWS = 10_000


@dataclass(frozen=True)
class Analysis:
    z: float
    epsilon: Thresholds | None
    formula: "Formula | None"
    support: Bounds
    """Of the answers."""

    def of(self, sample: Sample, covariates: pd.DataFrame, is_subgroup: bool = False) -> dict[str, Any]:
        figures, tests, notes = estimates(sample, self.z)
        found: dict[str, Any] = {"estimates": figures}
        try:
            for privacy in sample.design.observed_privacy(sample, figures["moment"]):
                found["privacy"] = privacy | found.get("privacy", {})
        except InputError as error:
            notes.append(f"{'Protection' if 'privacy' in found else 'Privacy'} is left out: {str(error).rstrip('.')}.")
        if self.epsilon is not None:
            try:
                found["reproducibility"] = _reproducibility(sample, self.epsilon, self.support)
            except InputError as error:
                notes.append(f"Reproducibility is left out. {error}")
        if self.formula is not None:
            try:
                regressions = self.formula.regress(sample, covariates, self.z)
            except InputError as error:
                if not is_subgroup:
                    raise
                notes.append(f"There is no regression. {error}")
            else:
                found["regressions"] = regressions.figures
                tests |= {f"{name} regression": test for name, test in regressions.fit_tests.items()}
                notes += regressions.notes
        diagnostics = ({"fit_tests": tests} if tests else {}) | sample.design.diagnostics(sample)
        return found | {"diagnostics": diagnostics, "notes": notes}


def _reproducibility(sample: Sample, epsilon: Thresholds, support: Bounds) -> dict[str, dict[str, float]]:
    """Of the moment estimate, in a second survey with groups of the same sizes."""
    design: Any = sample.design
    n, draws = sample.responses.answers.size, np.array([_DRAWS])
    if design.group_codes:
        design = design.model_copy(update={"allocation": np.mean(sample.responses.group == design.group_codes[0])})
    if design.takes_support:
        if None in (support.low, support.high) and not np.ptp(sample.responses.answers):
            raise InputError("The answers do not vary, so both ends of their support must be given.")
        ends = [None if end is None else float(design.scores(np.array(end))) for end in (support.low, support.high)]
        support = Bounds(*(ends if np.diff(design.scores(np.arange(2.0))) > 0 else ends[::-1]))  # type: ignore[arg-type]
    predictor = Predictor.of(design, None, n, [Statistic.named("mean", n)], epsilon, support)
    samples = design.score_samples(sample.survey)
    first, second = seeded_states(0, 2 * len(samples)).reshape(2, len(samples), 1, -1)
    rp = predictor.bootstrap(sample.survey, draws, list(first))[1].ravel()
    figures = np.array([rp, *predictor.sampled(samples, draws, list(second)).reshape(2, -1)])
    error = np.zeros(rp.size) if design.is_binary else share_se(figures, _DRAWS).max(axis=0)
    return {
        f"{value:g}": dict(zip(("rp", "rp_lower", "rp_upper", "mcse"), row, strict=True))
        for value, row in zip(epsilon.values, np.vstack([figures, error]).T.tolist(), strict=True)
    }
