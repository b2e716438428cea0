"""Designs for a trait: what their answers give away, and the estimators that all of them have."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mcengine._utils.validation import Floats
from mcengine.designs.design import Design, Fit, is_unset
from mcengine.designs.intervals import student
from mcengine.designs.populations import Trait, worst_tenth
from mcengine.designs.sample import Sample


class MomentEstimate(NamedTuple):
    """The unbiased estimate, a standard error that is never zero, and its degrees of freedom."""

    estimate: Floats
    se: Floats
    df: Floats | None = None
    """None where the interval does not rest on the standard error."""


class Question(NamedTuple):
    """What one group is asked: the chance of each answer without the trait and with it."""

    group: int
    without: Floats
    carrier: Floats

    def chances(self, prevalence: float | Floats) -> Floats:
        return (1 - prevalence) * self.without + prevalence * self.carrier


class TraitDesign(Design):
    population = Trait
    estimators: ClassVar[tuple[str, ...]] = ("moment", "restricted", "ml")
    estimate_range = (0.0, 1.0)

    @abstractmethod
    def questions(self) -> list[Question]: ...

    @abstractmethod
    def moment(self, surveys: Any) -> MomentEstimate: ...

    @abstractmethod
    def maximum_likelihood(self, surveys: Any, estimator: str, moment: Fit, z: float) -> Fit: ...

    def questions_in(self, sample: Sample, prevalence: float) -> list[Question]:
        """`questions`, with what the parameters leave open taken from a real survey."""
        return self.questions()

    def observed_privacy(self, sample: Sample, moment: Mapping[str, float]) -> Iterator[dict[str, Any]]:
        prevalence, lower, upper = (min(max(moment[name], 0), 1) for name in ("estimate", "ci_lower", "ci_upper"))
        self.check_answers(sample, [prevalence, *np.linspace(lower, upper, 9)])
        questions = self.questions_in(sample, prevalence)
        protection = _protection(questions, prevalence)
        # At an estimate of 0 nobody seems exposed, though the trait may only be rare.
        at_upper = 1 - (1 - upper) * _protection(questions, upper)
        yield {"protection": protection, "exposure": 1 - (1 - prevalence) * protection, "exposure_upper": at_upper}

    def check_answers(self, sample: Sample, prevalences: Sequence[float]) -> None:
        """Refuse a real survey that `questions_in` describes at none of these prevalences."""

    def completed(self, guesses: dict[str, float]) -> Self:
        """With these values for the parameters that are not set."""
        return self.model_copy(update={name: value for name, value in guesses.items() if is_unset(vars(self)[name])})

    def limits(self, surveys: Any, estimate: Floats, se: Floats, z: Floats) -> tuple[Floats, Floats]:
        """The moment estimate's interval."""
        return estimate - z * se, estimate + z * se

    def surprise(self, surveys: Any, estimate: Floats, se: Floats, prevalence: Floats) -> Floats:
        """The z at which `limits` would just reach a prevalence."""
        return np.abs(estimate - prevalence) / se

    def fit(self, surveys: Any, estimators: Sequence[str], z: float) -> list[Fit]:
        estimate, se, df = self.moment(surveys)
        reach = np.full_like(se, z) if df is None else student(z, df)
        fits = {"moment": Fit(estimate, se, *self.limits(surveys, estimate, se, reach))}
        if set(estimators) - {"moment"}:
            # As for a likelihood ratio, the interval is measured from the best possible value, so it is never empty.
            inside = estimate.clip(0, 1)
            wider = np.hypot(reach, self.surprise(surveys, estimate, se, inside))
            lower, upper = self.limits(surveys, estimate, se, wider)
            fits["restricted"] = Fit(inside, se, lower.clip(0, inside), upper.clip(inside, 1))
        return [fits.get(name) or self.maximum_likelihood(surveys, name, fits["restricted"], z) for name in estimators]

    def disclosure(self, population: Trait) -> Floats:
        """Compute P(trait | answer).

        Parameters
        ----------
        population : Trait
            Whom the survey asks.

        Returns
        -------
        ndarray
            A row for each question, and a column for each answer from 0. It is NaN for an answer that cannot occur.

        Examples
        --------
        >>> population = mc.designs.Trait(prevalence=0.2)
        >>> mc.designs.Triangular(p=0.25).disclosure(population).round(3)
        array([[0. , 0.5]])
        """
        self.check_complete()
        share = population.prevalence
        rows = [1 - (1 - share) * _doubt(question, share) for question in self.questions()]
        possible = [question.without + question.carrier > 0 for question in self.questions()]
        return np.where(possible, rows, np.nan)

    def exposure(self, population: Trait) -> float:
        """Measure how surely the answers of the most exposed tenth of the carriers give them away.

        Parameters
        ----------
        population : Trait
            Whom the survey asks.

        Returns
        -------
        float
            The mean of P(trait | answer) over that tenth, in the worst group.

        Examples
        --------
        >>> population = mc.designs.Trait(prevalence=0.2)
        >>> round(mc.designs.Warner(p=0.7).exposure(population), 3)
        0.368
        """
        return 1 - (1 - population.prevalence) * self.protection(population)

    def protection(self, population: Trait) -> float:
        """(1 − exposure)/(1 − prevalence)."""
        self.check_complete()
        return _protection(self.questions(), population.prevalence)


def _protection(questions: Sequence[Question], prevalence: float) -> float:
    return min(worst_tenth(_doubt(question, prevalence), question.carrier) for question in questions)


def widened(fit: Fit, restricted: Fit, where: Any) -> Fit:
    """Widen a likelihood's interval to hold the one that assumes no distribution, since no test sees a mild misfit."""
    lower = np.where(where, np.minimum(fit.lower, restricted.lower), fit.lower)
    return fit._replace(lower=lower, upper=np.where(where, np.maximum(fit.upper, restricted.upper), fit.upper))


def _doubt(question: Question, prevalence: float) -> Floats:
    """P(no trait | answer)/P(no trait), which stays defined at a prevalence of 0 or 1."""
    chances = question.chances(min(max(prevalence, 1e-15), 1 - 1e-15))
    return question.without / np.maximum(chances, 1e-300)


def never_zero(variance: Any, step: float, n: float) -> Floats:
    """Where all answers agree, take the variance of the mean as if two of n + 4 had differed by `step`."""
    return np.where(variance > 1e-12 * step**2 / n**2, variance, step**2 * 2 * (n + 2) / (n + 4) ** 2 / n)
