"""Which estimates of a real survey are offered, and what is said of them."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from mcengine.designs import Design, FitTest
from mcengine.designs.sample import Sample

FIGURES = ("estimate", "se", "ci_lower", "ci_upper")


class Section(NamedTuple):
    """One part of the findings, by estimator."""

    figures: dict[str, Any]
    fit_tests: dict[str, Any]
    notes: list[str]

    def offers(self, name: str, subject: str, test: FitTest | None, design: Design) -> bool:
        """Record a fit's test, and say whether its figures stand. A model that the user named always does."""
        if test is None:
            return True
        self.fit_tests[name] = dataclasses.asdict(test)
        if not test.rejection:
            return True
        self.notes.append(f"{subject} is {'unreliable' if design.names_model else 'withheld'}: {test.rejection}.")
        return design.names_model


def estimates(sample: Sample, z: float) -> Section:
    design, found = sample.design, Section({}, {}, [])
    for name, fit in sample.fits(z).items():
        if math.isnan(fit.estimate[0]):
            found.notes.append(f"The estimator '{name}' did not converge.")
        elif found.offers(name, f"The estimator '{name}'", design.fit_test(sample.survey, name), design):
            found.figures[name] = dict(zip(FIGURES, np.ravel(fit).tolist(), strict=True))
    if doubt := design.doubt(sample.survey, sample.terms):
        found.notes.append(f"The confidence interval is unreliable: {doubt}.")
    low, high = design.estimate_range
    if not low - 1e-12 <= found.figures["moment"]["estimate"] <= high + 1e-12:
        causes = "chance, a wrong parameter or group, or false answers"
        found.notes.append(f"The moment estimate is outside {low:g} to {high:g}: {causes}.")
    return found
