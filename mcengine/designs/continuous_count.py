"""The item count whose control variable is continuous."""

import functools
import math
from typing import Annotated, Any, Self

import numpy as np
import scipy
from pydantic import Field, model_validator

from mcengine.designs import likelihoods
from mcengine.designs.design import UNSET, Allocation, Fit, Responses, defaults_of, plotting_positions
from mcengine.designs.draws import Draws
from mcengine.designs.laws import Distribution, Family
from mcengine.designs.maximum import Maximum, maximise
from mcengine.designs.moments import row_moments
from mcengine.designs.populations import Mean, Trait, Variance
from mcengine.designs.profile import Model
from mcengine.designs.quantiles import quantiles
from mcengine.designs.traits import Moments, Question, TraitDesign, never_zero
from mcengine.errors import InputError
from mcengine.validation import Floats

_FAMILIES = {"normal": likelihoods.NORMAL, "lognormal": likelihoods.LOGNORMAL, "gamma": likelihoods.GAMMA}
_PROBITS = np.linspace(-6, 6, 1201)


class ContinuousItemCount(TraitDesign):
    """Group 1 reports X − shift·trait, and group 2 reports X + shift·trait.

    A survey has a row of answers for each group, and the shorter is padded with NaN.
    """

    name = "continuous_item_count"
    group_codes = (1, 2)

    shift: Annotated[float, Field(gt=0, le=1e50)]
    control: Family = "normal"
    control_mean: Mean = UNSET
    control_var: Variance = UNSET
    fit_control: Family | None = None
    allocation: Allocation = 0.5

    @classmethod
    def takes(cls, given: Any) -> dict[str, Any]:
        return defaults_of(cls) | {"fit_control": given.get("control", "normal")}

    @property
    def law(self) -> Distribution:
        return Distribution(self.control, self.control_mean, self.control_var)

    def questions(self) -> list[Question]:
        """With the answers in narrow classes."""
        plain, found = self.law.quantile(scipy.special.ndtr(_PROBITS)), []
        for group, shift in enumerate((-self.shift, self.shift)):
            cuts = np.sort(np.concatenate([plain, plain + shift]))
            without, carrier = (
                np.diff(self.law.cdf(cuts - moved), prepend=0, append=1).clip(0) for moved in (0, shift)
            )
            found.append(Question(group, without, carrier))
        return found

    def surveys(self, population: Trait, n: int, draws: Draws) -> Floats:
        sizes = self.group_sizes(n)
        surveys = np.full((len(draws.states), 2, max(sizes)), np.nan)
        for group, (size, shift) in enumerate(zip(sizes, (-self.shift, self.shift), strict=True)):
            surveys[:, group, :size] = self.law.sample(draws, size) + shift * (
                draws.uniform(size) < population.admitted
            )
        return surveys

    def moment(self, surveys: Floats) -> tuple[Floats, Floats]:
        groups, gap = _groups(surveys), 2 * self.shift
        (first, first_variance), (second, second_variance) = map(row_moments, groups)
        variance = never_zero((first_variance + second_variance) / gap**2, 0.5, min(group.shape[1] for group in groups))
        return (second - first) / gap, np.sqrt(variance)

    def variance(self, population: Trait) -> float:
        self.check_complete()
        each = self.control_var / self.shift**2 + population.admitted * (1 - population.admitted)
        return each / 4 / math.prod(self.shares())

    def guess_controls(self, moments: Moments, prevalence: float) -> dict[str, float]:
        mean, variance = np.mean(moments, axis=0).tolist()
        if self.control != "normal" and mean <= 0:
            raise InputError(f"a {self.control} control is positive, and the answers' mean is not")
        own = variance - self.shift**2 * prevalence * (1 - prevalence)
        return {"control_mean": mean, "control_var": max(own, 1e-9 * self.shift**2)}

    def maximum_likelihood(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Fit:
        return self.maximum(surveys, moment, z).fit

    def maximum(self, surveys: Floats, moment: Fit, z: float) -> Maximum:
        """The answers are standardised first, so that steps of a fixed size suit any unit."""
        family, answers = self.fit_control or self.control, np.concatenate(_groups(surveys), axis=1)
        mean, variance = answers.mean(axis=1), np.maximum(answers.var(axis=1), (1e-3 * self.shift) ** 2)
        if family == "normal":
            surveys, start = surveys - mean[:, None, None], [0 * mean, -np.log(variance / self.shift**2)]
        else:
            mean = np.maximum(mean, self.shift / 10)
            spread = variance / mean**2
            start = [np.log(mean / self.shift), -np.log(spread if family == "gamma" else np.log1p(spread))]
        model = Model(_FAMILIES[family], np.array([[-1.0, 1.0]]), np.array([True]))
        found = maximise(
            model, surveys[:, None] / self.shift, np.transpose(start)[:, None], np.zeros((len(mean), 1)), moment, z
        )
        return found._replace(log_likelihood=found.log_likelihood - answers.shape[1] * math.log(self.shift))

    def score_samples(self, surveys: Floats) -> list[Floats]:
        return [sign * group / (2 * self.shift) for sign, group in zip((-1, 1), _groups(surveys), strict=True)]

    def representative_samples(self, population: Trait, n: int, kind: str) -> list[Floats]:
        share, samples = population.admitted, []
        for shift, size in zip((-self.shift, self.shift), self.group_sizes(n), strict=True):
            normal = Distribution(
                "normal", self.control_mean + shift * share, self.control_var + shift**2 * share * (1 - share)
            )
            cdf, shares = functools.partial(self._cdf, shift, share), plotting_positions(size)
            answers = (
                normal.quantile(shares)
                if kind == "normal"
                else quantiles(cdf, normal.mean, math.sqrt(normal.var), shares)
            )
            samples.append(answers / (2 * shift))
        return samples

    def _cdf(self, shift: float, share: float, z: Floats) -> Floats:
        return (1 - share) * self.law.cdf(z) + share * self.law.cdf(z - shift)

    def as_survey(self, responses: Responses) -> Floats:
        groups = [responses.answers[responses.group == code] for code in self.group_codes]
        width = max(group.size for group in groups)
        return np.array([[np.pad(group, (0, width - group.size), constant_values=np.nan) for group in groups]])

    def as_responses(self, survey: Floats, rng: np.random.Generator) -> Responses:
        first, second = (group[0] for group in _groups(survey))
        return Responses(np.concatenate([first, second]), np.repeat(self.group_codes, [first.size, second.size]))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.control != "normal" and self.control_mean <= 0:
            raise InputError(f"control_mean = {self.control_mean:g} is not valid: a {self.control} mean is positive.")
        return self


def _groups(surveys: Floats) -> list[Floats]:
    return [surveys[:, group, : np.count_nonzero(~np.isnan(surveys[0, group]))] for group in (0, 1)]
