"""Everything that is reported of one sample."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcengine.designs import YesNoDesign
from mcengine.designs.traits import TraitDesign
from mcengine.errors import InputError
from mcengine.npi.statistics import Statistic
from mcengine.npi.tally import Thresholds
from mcengine.proportions import share_se
from mcengine.streams import seeded_states
from mcengine.studies.prediction import Predictor
from mcengine.surveys.diagnostics import diagnostics
from mcengine.surveys.privacy import privacy
from mcengine.surveys.sample import Sample

if TYPE_CHECKING:
    from mcengine.surveys.formulas import Formula

_DRAWS = 10_000


@dataclass(frozen=True)
class Analysis:
    z: float
    epsilon: Thresholds | None
    formula: "Formula | None"

    def of(self, sample: Sample, covariates: pd.DataFrame, is_subgroup: bool = False) -> dict[str, Any]:
        estimates, notes = {}, []
        for name, fit in sample.fits(self.z).items():
            if math.isnan(fit.estimate[0]):
                notes.append(f"The estimator '{name}' did not converge.")
            else:
                estimates[name] = dict(
                    zip(("estimate", "se", "ci_lower", "ci_upper"), np.ravel(fit).tolist(), strict=True)
                )
        found: dict[str, Any] = {"estimates": estimates}
        moment = estimates["moment"]["estimate"]
        if isinstance(sample.design, TraitDesign) and not -1e-12 <= moment <= 1 + 1e-12:
            notes.append("The moment estimate is outside 0 to 1: chance, a wrong parameter or group, or false answers.")
        try:
            found["privacy"] = privacy(sample, moment)
        except InputError as error:
            notes.append(f"Privacy is left out: {str(error).rstrip('.')}.")
        if self.epsilon is not None:
            found["reproducibility"] = _reproducibility(sample, self.epsilon)
        if self.formula is not None:
            try:
                found["regressions"], failures = self.formula.regress(sample, covariates, self.z)
                notes += failures
            except InputError as error:
                if not is_subgroup:
                    raise
                notes.append(f"There is no regression. {error}")
        return found | {"diagnostics": diagnostics(sample), "notes": notes}


def _reproducibility(sample: Sample, epsilon: Thresholds) -> dict[str, dict[str, float]]:
    """Of the moment estimate, in a second survey with groups of the same sizes."""
    design, n, draws = sample.design, sample.responses.answers.size, np.array([_DRAWS])
    if design.group_codes:
        design = design.model_copy(update={"allocation": np.mean(sample.responses.group == design.group_codes[0])})
    predictor = Predictor.of(design, n, [Statistic.named("mean", n)], epsilon, None)
    samples = [scores[0] for scores in design.score_samples(sample.survey)]
    first, second = seeded_states(0, 2 * len(samples)).reshape(2, len(samples), 1, -1)
    rp = predictor.bootstrap(sample.survey, draws, list(first))[1].ravel()
    figures = np.array([rp, *predictor.sampled(samples, draws, list(second)).reshape(2, -1)])
    error = share_se(figures, _DRAWS).max(axis=0) * (not isinstance(design, YesNoDesign))
    return {
        f"{value:g}": dict(zip(("rp", "rp_lower", "rp_upper", "mcse"), row, strict=True))
        for value, row in zip(epsilon.values, np.vstack([figures, error]).T.tolist(), strict=True)
    }
