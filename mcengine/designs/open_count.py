"""Item counts whose neutral question has no ceiling: it is Poisson or negative binomial."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import Field

from mcengine._utils.validation import Floats
from mcengine.designs.counts import CountDesign
from mcengine.designs.design import ESTIMATORS, UNSET, Fit, Responses, defaults_of, is_unset
from mcengine.designs.likelihoods import MAX_COUNT
from mcengine.designs.populations import Trait
from mcengine.designs.traits import Moments, Question, widened
from mcengine.errors import InputError

POISSON, NEGATIVE_BINOMIAL = "poisson", "negative_binomial"

Control: TypeAlias = Literal["poisson", "negative_binomial"]
ControlMean: TypeAlias = Annotated[float, Field(gt=0, le=1000)]
ControlSize: TypeAlias = Annotated[float, Field(gt=0, le=1e9)]


class Tian(CountDesign):
    """The control group reports a neutral count X, and the treated group X plus the trait.

    `ml` fits the family that `fit_control` or `control` names, and otherwise a negative binomial.
    """

    name = "tian"
    estimators = ESTIMATORS

    control: Control = "poisson"
    control_mean: ControlMean = UNSET
    control_size: ControlSize = UNSET
    fit_control: Control | None = None

    @classmethod
    def takes(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        control = given.get("control", POISSON)
        taken = defaults_of(Tian) | {"fit_control": control}
        return {k: v for k, v in taken.items() if k != "control_size" or control != POISSON}

    @property
    def names_model(self) -> bool:
        return self.fit_control is not None or "control" in self.model_fields_set

    def fitted_families(self) -> list[str]:
        return [self.fit_control or (self.control if self.names_model else NEGATIVE_BINOMIAL)]

    def controls(self) -> list[tuple[str, float, float]]:
        """The family, mean and size of each control variable."""
        return [(self.control, self.control_mean, self.control_size)]

    def control_laws(self) -> list[Floats]:
        return [count_law(mean, 0 if family == POISSON else 1 / size) for family, mean, size in self.controls()]

    def questions_in(self, survey: Floats, moments: Moments, prevalence: float) -> list[Question]:
        if not all(is_unset(mean) and is_unset(size) for _, mean, size in self.controls()):
            return self.completed(self._guess_controls(moments)).questions()
        # The most exposed answers lie in the tails, so those must be well filled to speak for themselves.
        laws = self.observed_laws(survey, prevalence)
        if all(law[law * survey[0, :2].sum() < 50].sum() < 0.02 for law in laws):
            return self.questions_under(laws)
        test = self.fit_test(survey, "ml")
        if test is None or test.rejection:
            raise InputError("the neutral counts fit no family, and are too few to show their own law")
        return self.questions_under([self.law_at(own, self.classes(survey) - 1) for own in self.fitted(survey)[1]])

    def maximum_likelihood(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Fit:
        return widened(self.maximum(surveys, estimator, moment, z).fit, moment, not self.names_model)

    def score_limits(self, population: Trait | None) -> list[tuple[float, float]]:
        """A score is a count or its negative, times a positive weight."""
        return [(0.0, math.inf), (-math.inf, 0.0)] * len(self.controls())

    def classes(self, survey: Floats) -> int:
        """The fitted law's tail runs on past the highest answer."""
        return 2 * survey.shape[2] + 10

    def law_at(self, parameters: Floats, size: int) -> Floats:
        law = _chances(np.exp(parameters[0]), parameters[1], size)
        return np.append(law[:-1], max(1 - law[:-1].sum(), 0))

    def _guess_controls(self, moments: Moments) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, (mean, variance) in zip(("control", "control2"), moments[1::2], strict=False):
            mean = max(mean, 1e-9)
            found |= {f"{name}_mean": mean, f"{name}_size": mean**2 / max(variance - mean, 1e-9 * mean**2)}
        return found

    def answer_rule(self, question: int) -> tuple[int, str]:
        return MAX_COUNT, f"A count is a whole number from 0 to {MAX_COUNT:,}."

    def dispersions(
        self, mean: Floats, variance: Floats, size: Floats, estimator: str
    ) -> tuple[Floats, Floats, list[bool]]:
        """An underdispersed sample gives the Poisson limit."""
        is_wide = [family != POISSON for family in self.fitted_families()]
        mean = np.maximum(mean, 0.1 / size)
        alpha = np.maximum(variance - mean, 0) / mean**2 * is_wide
        if estimator == "ml":
            return alpha, np.zeros_like(alpha), is_wide
        return alpha, 2 * (1 + alpha) * (alpha + 1 / mean) ** 2 / size * is_wide, [False] * len(is_wide)


class KowalczykWieczorkowski(Tian):
    """Group 1 reports X₁ directly and X₂ plus the trait, and group 2 reports X₂ and X₁ plus the trait.

    `moment` is the empirical best linear unbiased estimator (EBLUE).
    """

    name = "kowalczyk_wieczorkowski"
    group_codes = (1, 2)
    asks_directly = True

    control2: Control | None = None
    control2_mean: ControlMean = UNSET
    control2_size: ControlSize = UNSET

    @classmethod
    def takes(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        first = given.get("control", POISSON)
        second = given.get("control2") or first
        taken = {**Tian.takes(given), "control2": first, "control2_mean": given.get("control_mean", UNSET)}
        if second != POISSON:  # the first's size is the second's default, whatever the first's family
            taken |= {"control2_size": given.get("control_size", UNSET)}
            taken |= {"control_size": UNSET} if is_unset(given.get("control2_size", UNSET)) else {}
        return taken | ({} if first == second else {"fit_control": None})

    def unset(self) -> list[str]:
        return [name for name in super().unset() if not name.startswith("control2")]

    def controls(self) -> list[tuple[str, float, float]]:
        mean = self.control_mean if is_unset(self.control2_mean) else self.control2_mean
        size = self.control_size if is_unset(self.control2_size) else self.control2_size
        return [*super().controls(), (self.control2 or self.control, mean, size)]

    def fitted_families(self) -> list[str]:
        (first,) = super().fitted_families()
        return [first, self.fit_control or self.control2 or first]

    def asked(self) -> list[tuple[int, str]]:
        return [(1, "answers"), (0, "direct"), (0, "answers"), (1, "direct")]

    def fit_responses(
        self, survey: Floats, responses: Responses, weights: Floats | None, estimators: Sequence[str], z: float
    ) -> list[Fit]:
        """A real respondent's two answers may be correlated, which scales every error."""
        table, errors = self.weighted_scores(survey), np.zeros((2, responses.answers.size))
        for scores, (group, column) in zip(table, self.asked(), strict=True):
            rows = responses.group == self.group_codes[group]
            own = scores[getattr(responses, column)[rows].astype(np.intp)]
            shares = np.ones(own.size) if weights is None else weights[rows]
            errors[int(column == "direct"), rows] = shares / shares.sum() * (own - np.average(own, weights=shares))
        apart, together = (errors**2).sum(), (errors.sum(axis=0) ** 2).sum()
        scale = math.sqrt(together / apart) if together > 1e-20 else 1.0
        fits = []
        for name in estimators:
            own = scale if name in ("moment", "restricted") else max(scale, 1)  # a likelihood makes no use of pairs
            (fit,) = self.fit(survey, [name], own * z)
            fits.append(fit._replace(se=own * fit.se))
        return fits

    def check_independence(self, survey: Floats, responses: Responses) -> None:
        for code in self.group_codes:
            rows = np.flatnonzero(responses.group == code)
            masked, direct = responses.answers[rows], np.asarray(responses.direct)[rows]
            covariance = np.mean((masked - masked.mean()) * (direct - direct.mean()))
            if abs(covariance) > max(0.1, 3 / math.sqrt(rows.size)) * masked.std() * direct.std():
                raise InputError("the two counts are correlated, so the direct answer gives away part of the other")

    def weights(self, variances: Floats) -> Floats:
        """Each of the two differences counts by its precision."""
        first, second = (variances[:, i] + variances[:, i + 1] + 1e-300 for i in (0, 2))
        return np.transpose(np.array([second, second, first, first]) / (first + second))


@functools.lru_cache(maxsize=64)
def count_law(mean: float, alpha: float) -> Floats:
    """The probabilities of a count of variance mean + α·mean², as far as they matter."""
    reach = int(mean + 10 * (mean + alpha * mean**2) ** 0.5 + 40 * (1 + alpha * mean))
    law = _chances(mean, alpha, min(reach, MAX_COUNT) + 1)
    if law.sum() < 1 - 1e-9:
        raise InputError(f"A count of mean {mean:g} and size {1 / alpha:g} can pass {MAX_COUNT:,}. Raise the size.")
    return law[: np.flatnonzero(law > 1e-16)[-1] + 1]


def _chances(mean: float, alpha: float, size: int) -> Floats:
    below = np.arange(size - 1)
    zero = -np.log1p(alpha * mean) / alpha if alpha else -mean
    steps = np.log(mean / (1 + alpha * mean) * (1 + alpha * below) / (below + 1))
    return np.exp(zero + np.concatenate([[0], steps.cumsum()]))
