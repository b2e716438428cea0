"""Designs for a trait: what their answers give away, and the estimators that all of them have."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from mcengine.designs.design import Design, Fit
from mcengine.designs.populations import Trait
from mcengine.validation import Floats

Moments: TypeAlias = list[tuple[float, float]]
"""The mean and the variance of the answers to each question."""

_MOST_EXPOSED = 0.1


class Question(NamedTuple):
    """What one group is asked: the chance of each answer without the trait and with it."""

    group: int
    without: Floats
    carrier: Floats

    def chances(self, prevalence: float) -> Floats:
        return (1 - prevalence) * self.without + prevalence * self.carrier


class TraitDesign(Design):
    population = Trait
    estimators: ClassVar[tuple[str, ...]] = ("moment", "restricted", "ml")

    @abstractmethod
    def questions(self) -> list[Question]: ...

    @abstractmethod
    def moment(self, surveys: Any) -> tuple[Floats, Floats]:
        """The unbiased estimate, and a standard error that is never zero."""

    @abstractmethod
    def maximum_likelihood(self, surveys: Any, estimator: str, moment: Fit, z: float) -> Fit: ...

    def guess_controls(self, moments: Moments, prevalence: float) -> dict[str, float]:
        """Moment estimates of the control variables' parameters, by name."""
        return {}

    def limits(self, surveys: Any, estimate: Floats, se: Floats, z: Floats) -> tuple[Floats, Floats]:
        """The moment estimate's interval."""
        return estimate - z * se, estimate + z * se

    def surprise(self, surveys: Any, estimate: Floats, se: Floats, prevalence: Floats) -> Floats:
        """The z at which `limits` would just reach a prevalence."""
        return np.abs(estimate - prevalence) / se

    def fit(self, surveys: Any, estimators: Sequence[str], z: float) -> list[Fit]:
        estimate, se = self.moment(surveys)
        fits = {"moment": Fit(estimate, se, *self.limits(surveys, estimate, se, np.full_like(se, z)))}
        if set(estimators) - {"moment"}:
            # As for a likelihood ratio, the interval is measured from the best possible value, so it is never empty.
            inside = estimate.clip(0, 1)
            lower, upper = self.limits(surveys, estimate, se, np.hypot(z, self.surprise(surveys, estimate, se, inside)))
            fits["restricted"] = Fit(inside, se, lower.clip(0, inside), upper.clip(inside, 1))
        return [fits.get(name) or self.maximum_likelihood(surveys, name, fits["restricted"], z) for name in estimators]

    def disclosure(self, population: Trait) -> Floats:
        """P(trait | answer), with a row for each question. It is NaN for an answer that cannot occur."""
        self.check_complete()
        share = population.prevalence
        rows = [1 - (1 - share) * _doubt(question, share) for question in self.questions()]
        possible = [question.without + question.carrier > 0 for question in self.questions()]
        return np.where(possible, rows, np.nan)

    def exposure(self, population: Trait) -> float:
        """The mean P(trait | answer) over the most exposed tenth of the carriers, in the worst group."""
        return 1 - (1 - population.prevalence) * self.protection(population)

    def protection(self, population: Trait) -> float:
        """(1 − exposure)/(1 − prevalence)."""
        self.check_complete()
        found = []
        for question in self.questions():
            doubt = _doubt(question, population.prevalence)
            order = np.argsort(doubt, kind="stable")
            weights = np.diff(np.minimum(question.carrier[order].cumsum(), _MOST_EXPOSED), prepend=0)
            found.append((weights * doubt[order])[weights > 0].sum() / _MOST_EXPOSED)
        return float(min(found))


def _doubt(question: Question, prevalence: float) -> Floats:
    """P(no trait | answer)/P(no trait), which stays defined at a prevalence of 0 or 1."""
    chances = question.chances(min(max(prevalence, 1e-15), 1 - 1e-15))
    return question.without / np.maximum(chances, 1e-300)


def never_zero(variance: Any, step: float, n: float) -> Floats:
    """Where all answers agree, take the variance of the mean as if two of n + 4 had differed by `step`."""
    return np.where(variance > 1e-12 * step**2 / n**2, variance, step**2 * 2 * (n + 2) / (n + 4) ** 2 / n)
