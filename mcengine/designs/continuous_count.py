"""The item count whose control variable is continuous."""

import functools
import math
from typing import Annotated, Any, Self

import numpy as np
import scipy
from pydantic import Field, model_validator

from mcengine._utils.validation import Floats
from mcengine.designs.design import UNSET, Allocation, Fit, Responses, defaults_of, plotting_positions
from mcengine.designs.distributions import Distribution, Family
from mcengine.designs.draws import Draws
from mcengine.designs.fit_tests import FitTest, fit_test
from mcengine.designs.intervals import welch_df
from mcengine.designs.likelihoods import GAMMA, LOGNORMAL, NORMAL
from mcengine.designs.maximum import Maximum, maximise
from mcengine.designs.moments import row_moments
from mcengine.designs.populations import Mean, Trait, Variance
from mcengine.designs.profile import Model
from mcengine.designs.quantiles import quantiles
from mcengine.designs.sample import Sample
from mcengine.designs.traits import MomentEstimate, Question, TraitDesign, never_zero, widened
from mcengine.errors import InputError

_FAMILIES: dict[Family, int] = {"normal": NORMAL, "lognormal": LOGNORMAL, "gamma": GAMMA}
_PROBITS = np.linspace(-6, 6, 1201)


class ContinuousItemCount(TraitDesign):
    """Group 1 reports a neutral quantity X less `shift` if they have the trait, and group 2 adds it.

    Parameters
    ----------
    shift : float
        How far the trait moves the answer.
    control : {"normal", "lognormal", "gamma"}, default "normal"
        The family of X.
    control_mean : float, optional
        The mean of X. An estimate does without it.
    control_var : float, optional
        The variance of X. An estimate does without it.
    fit_control : {"normal", "lognormal", "gamma"}, optional
        The family that "ml" fits. By default that is `control` if it is given, and otherwise the likeliest.
    allocation : float, default 0.5
        The share of the respondents who are in group 1.

    Examples
    --------
    >>> population = mc.designs.Trait(prevalence=0.2)
    >>> design = mc.designs.ContinuousItemCount(shift=2, control_mean=10, control_var=4)
    >>> round(design.estimate(*design.simulate(population, 20_000, rng=1)).estimate, 2)
    0.19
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
    def distribution(self) -> Distribution:
        return Distribution(self.control, self.control_mean, self.control_var)

    def questions(self) -> list[Question]:
        """With the answers in narrow classes."""
        return self._questions(self.distribution, self._cuts(self.distribution))

    def questions_in(self, sample: Sample, prevalence: float) -> list[Question]:
        if len(self.unset()) < 2:
            return self.completed(self._guess_controls(sample, prevalence)).questions()
        test = self.fit_test(sample.survey, "ml") if sample.weights is None else None
        if test is None or test.rejection:
            raise InputError("no fitted family describes the neutral answers. Set control_mean and control_var")
        _, control = self._fitted(sample.survey)
        return self._questions(control, self._cuts(control))

    def surveys(self, population: Trait, n: int, draws: Draws) -> Floats:
        """A survey has a row of answers for each group, and the shorter is padded with NaN."""
        sizes = self.group_sizes(n)
        surveys = np.full((len(draws.states), 2, max(sizes)), np.nan)
        for group, (size, shift) in enumerate(zip(sizes, (-self.shift, self.shift), strict=True)):
            neutral = self.distribution.sample(draws, size)
            surveys[:, group, :size] = neutral + shift * (draws.uniform(size) < population.admitted)
        return surveys

    def moment(self, surveys: Floats) -> MomentEstimate:
        groups, gap = _groups(surveys), 2 * self.shift
        (first, second), variances = zip(*map(row_moments, groups), strict=True)
        sizes = [group.shape[1] for group in groups]
        se = np.sqrt(never_zero(sum(variances) / gap**2, 0.5, min(sizes)))
        return MomentEstimate((second - first) / gap, se, welch_df(variances, sizes))

    def variance(self, population: Trait) -> float:
        self.check_complete()
        each = self.control_var / self.shift**2 + population.admitted * (1 - population.admitted)
        return each / 4 / math.prod(self.shares())

    def _guess_controls(self, sample: Sample, prevalence: float) -> dict[str, float]:
        mean, variance = np.mean(sample.answer_moments(), axis=0).tolist()
        if self.control != "normal" and mean <= 0:
            raise InputError(f"a {self.control} control is positive, and the answers' mean is not")
        own = variance - self.shift**2 * prevalence * (1 - prevalence)
        return {"control_mean": mean, "control_var": max(own, 1e-9 * self.shift**2)}

    def maximum_likelihood(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Fit:
        maxima = [self.maximum(surveys, moment, z, family) for family in self._families()]
        best = np.nan_to_num([found.log_likelihood for found in maxima], nan=-np.inf).argmax(axis=0)
        return widened(Fit(*np.choose(best, [found.fit for found in maxima])), moment, not self.names_model)

    def fit_test(self, survey: Floats, estimator: str) -> FitTest | None:
        if estimator != "ml":
            return None
        prevalence, control = self._fitted(survey)
        if math.isnan(prevalence):
            return None
        cuts, sd = self._cuts(control), math.sqrt(control.var)
        unit = min(sd, abs(control.mean) or sd)
        counts, scores = [], []
        for (answers,), own, sign in zip(_groups(survey), cuts, (-1, 1), strict=True):
            counts.append(np.bincount(np.searchsorted(own, answers), minlength=own.size + 1))
            middles = (np.append(own[0], own) + np.append(own, own[-1])) / 2
            # A class that holds answers is scored by their mean, so that the scores give the moment estimate exactly.
            totals = np.bincount(np.searchsorted(own, answers), answers, own.size + 1)
            scores.append(sign * np.where(counts[-1], totals / np.maximum(counts[-1], 1), middles) / (2 * self.shift))

        def chances_at(point: Floats) -> Floats:
            share, step, stretch = point
            moved = Distribution(control.family, control.mean + step * unit, control.var * stretch)
            return np.array([question.chances(share) for question in self._questions(moved, cuts)])

        point, is_inside = np.array([prevalence, 0, 1]), np.array([0 < prevalence < 1, True, True])
        return fit_test(control.family, np.array(counts, float), np.array(scores), chances_at, point, is_inside)

    def maximum(self, surveys: Floats, moment: Fit, z: float, family: Family | None = None) -> Maximum:
        """The answers are standardised first, so that steps of a fixed size suit any unit."""
        family = family or self._families()[0]
        answers = np.concatenate(_groups(surveys), axis=1)
        mean, variance = answers.mean(axis=1), np.maximum(answers.var(axis=1), (1e-3 * self.shift) ** 2)
        if family == "normal":
            surveys = surveys - mean[:, None, None]
            start = [np.zeros_like(mean), -np.log(variance / self.shift**2)]
        else:
            mean = np.maximum(mean, self.shift / 10)
            spread = variance / mean**2
            start = [np.log(mean / self.shift), -np.log(spread if family == "gamma" else np.log1p(spread))]
        model = Model(_FAMILIES[family], np.array([[-1.0, 1.0]]), np.array([True]), True)
        pairs, no_variance = surveys[:, None] / self.shift, np.zeros((len(mean), 1))
        found = maximise(model, pairs, np.transpose(start)[:, None], no_variance, moment, z)
        return found._replace(log_likelihood=found.log_likelihood - answers.shape[1] * math.log(self.shift))

    def score_samples(self, surveys: Floats) -> list[Floats]:
        return [sign * group / (2 * self.shift) for sign, group in zip((-1, 1), _groups(surveys), strict=True)]

    def score_limits(self, population: Trait | None) -> list[tuple[float, float]]:
        if self.control == "normal":
            return super().score_limits(population)
        return [(-math.inf, 0.5), (0.0, math.inf)]  # the answers are above −shift and above 0

    def representative_samples(self, population: Trait, n: int, kind: str) -> list[Floats]:
        share, samples = population.admitted, []
        for shift, size in zip((-self.shift, self.shift), self.group_sizes(n), strict=True):
            mean, variance = self.control_mean + shift * share, self.control_var + shift**2 * share * (1 - share)
            if kind == "normal":
                answers = Distribution("normal", mean, variance).quantile(plotting_positions(size))
            else:
                cdf = functools.partial(self._cdf, shift, share)
                answers = quantiles(cdf, mean, math.sqrt(variance), plotting_positions(size))
            samples.append(answers / (2 * shift))
        return samples

    def _families(self) -> list[Family]:
        return [self.fit_control or self.control] if self.names_model else list(_FAMILIES)

    def _fitted(self, survey: Floats) -> tuple[float, Distribution]:
        """One survey's prevalence and control variable, by `ml`."""
        moment = self.fit(survey, ["restricted"], 1.0)[0]
        maxima = {family: self.maximum(survey, moment, 1.0, family) for family in self._families()}
        family = max(maxima, key=lambda name: np.nan_to_num(maxima[name].log_likelihood[0], nan=-np.inf))
        a, b = maxima[family].parameters[0, 0]
        with np.errstate(over="ignore"):
            spread = np.exp(-b)
            if family == "normal":
                mean, variance = np.nanmean(survey) / self.shift + a, spread
            elif family == "gamma":
                mean, variance = np.exp(a), np.exp(2 * a) * spread
            else:
                mean, variance = np.exp(a + spread / 2), np.exp(2 * a + spread) * np.expm1(spread)
        if not 0 < variance < 1e100:
            return math.nan, self.distribution
        return float(maxima[family].fit.estimate[0]), Distribution(family, mean * self.shift, variance * self.shift**2)

    def _cuts(self, control: Distribution) -> list[Floats]:
        plain = control.quantile(scipy.special.ndtr(_PROBITS))
        return [np.sort(np.concatenate([plain, plain + shift])) for shift in (-self.shift, self.shift)]

    def _questions(self, control: Distribution, cuts: list[Floats]) -> list[Question]:
        def chances(ends: Floats) -> Floats:
            return np.diff(control.cdf(ends), prepend=0, append=1).clip(0)

        shifts = (-self.shift, self.shift)
        return [Question(group, chances(cuts[group]), chances(cuts[group] - shifts[group])) for group in (0, 1)]

    def _cdf(self, shift: float, share: float, z: Floats) -> Floats:
        return (1 - share) * self.distribution.cdf(z) + share * self.distribution.cdf(z - shift)

    def as_survey(self, responses: Responses) -> Floats:
        groups = [responses.answers[responses.group == code] for code in self.group_codes]
        width = max(group.size for group in groups)
        return np.array([[np.pad(group, (0, width - group.size), constant_values=np.nan) for group in groups]])

    def as_responses(self, survey: Floats, rng: np.random.Generator) -> Responses:
        (first,), (second,) = _groups(survey)
        return Responses(np.concatenate([first, second]), np.repeat(self.group_codes, [first.size, second.size]))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.control != "normal" and self.control_mean <= 0:
            raise InputError(f"control_mean = {self.control_mean:g} is not valid: a {self.control} mean is positive.")
        return self


def _groups(surveys: Floats) -> list[Floats]:
    return [surveys[:, group, : np.count_nonzero(~np.isnan(surveys[0, group]))] for group in (0, 1)]
