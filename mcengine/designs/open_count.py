"""Item counts whose neutral question has no ceiling: it is Poisson or negative binomial."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np
import scipy
from pydantic import Field

from mcengine._utils.validation import Floats
from mcengine.designs.counts import CountDesign, Dispersions
from mcengine.designs.design import ESTIMATORS, UNSET, Fit, Responses, defaults_of, is_unset
from mcengine.designs.likelihoods import MAX_COUNT
from mcengine.designs.populations import Trait
from mcengine.designs.sample import Sample
from mcengine.designs.traits import Question, widened
from mcengine.errors import InputError

POISSON, NEGATIVE_BINOMIAL = "poisson", "negative_binomial"

Control: TypeAlias = Literal["poisson", "negative_binomial"]
ControlMean: TypeAlias = Annotated[float, Field(gt=0, le=1000)]
ControlSize: TypeAlias = Annotated[float, Field(gt=0, le=1e9)]


class Candidate(NamedTuple):
    controls: tuple[str, ...]
    prevalence: float
    log_likelihood: float
    aic: float
    bic: float
    chi_squared: float
    df: int
    p_value: float


class Tian(CountDesign):
    """The control group, coded 0, reports a neutral count X, and the treated group X plus the trait.

    Parameters
    ----------
    allocation : float, default 0.5
        The share of the respondents who are in group 1.
    control : {"poisson", "negative_binomial"}, default "poisson"
        The family of the neutral count X.
    control_mean : float, optional
        The mean of X. An estimate does without it.
    control_size : float, optional
        The size of a negative binomial X, whose variance is mean + mean²/size.
    fit_control : {"poisson", "negative_binomial"}, optional
        The family that "ml" fits. By default that is `control` if it is given, and otherwise a negative binomial.

    References
    ----------
    .. [1] Kowalczyk, B. and Wieczorkowski, R. Indirect questioning about sensitive features: on modified Poisson and
       negative binomial item count techniques. Slides of a talk. They follow Tian, Tang, Wu and Liu (2017).

    Examples
    --------
    >>> population = mc.designs.Trait(prevalence=0.2)
    >>> survey = mc.designs.Tian(control_mean=2).simulate(population, 20_000, rng=1)
    >>> round(mc.designs.Tian().estimate(*survey).estimate, 2)
    0.21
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

    def fitted_families(self) -> list[str]:
        return [self.fit_control or (self.control if self.names_model else NEGATIVE_BINOMIAL)]

    def controls(self) -> list[tuple[str, float, float]]:
        """The family, mean and size of each control variable."""
        return [(self.control, self.control_mean, self.control_size)]

    def control_pmfs(self) -> list[Floats]:
        return [count_pmf(mean, 0 if family == POISSON else 1 / size) for family, mean, size in self.controls()]

    def questions_in(self, sample: Sample, prevalence: float) -> list[Question]:
        survey = sample.survey
        if not all(is_unset(mean) and is_unset(size) for _, mean, size in self.controls()):
            return self.completed(self._guess_controls(sample)).questions()
        # The most exposed answers lie in the tails, so those must be well filled to speak for themselves.
        pmfs = self.observed_pmfs(survey, prevalence)
        if all(pmf[pmf * survey[0, :2].sum() < 50].sum() < 0.02 for pmf in pmfs):
            return self.questions_under(pmfs)
        test = self.fit_test(survey, "ml")
        if test is None or test.rejection:
            raise InputError("the neutral counts fit no family, and are too few to show their own distribution")
        _, parameters, _ = self.fitted(survey)
        return self.questions_under([self.pmf_at(own, self.classes(survey) - 1) for own in parameters])

    def diagnostics(self, sample: Sample) -> dict[str, Any]:
        if sample.weights is not None:
            return {}
        rows = [candidate._asdict() for candidate in self.candidates(sample)]
        return {"model_choice": {", ".join(row.pop("controls")): row for row in rows}}

    def candidates(self, sample: Sample) -> list[Candidate]:
        """The fit of each combination of families, best AIC first."""
        survey, names = sample.survey, ("control", "control2")[: len(self.controls())]
        factorials = float((survey * scipy.special.gammaln(np.arange(survey.shape[2]) + 1)).sum())
        candidates = []
        for families in itertools.product((POISSON, NEGATIVE_BINOMIAL), repeat=len(names)):
            model = self.model_copy(update=dict(zip(names, families, strict=True)) | {"fit_control": None})
            found = model.maximum(survey, "ml", model.fit(survey, ["restricted"], 1.0)[0], 1.0)
            value, prevalence = float(found.log_likelihood[0]) - factorials, float(found.fit.estimate[0])
            size = 1 + len(families) + families.count(NEGATIVE_BINOMIAL)
            test = model.fit_test(survey, "ml")
            pearson = (math.nan, 0, math.nan) if test is None else (test.chi_squared, test.df, test.p_value)
            aic, bic = (penalty * size - 2 * value for penalty in (2, math.log(sample.responses.answers.size)))
            candidates.append(Candidate(families, prevalence, value, aic, bic, *pearson))
        return sorted(candidates, key=lambda candidate: (math.isnan(candidate.aic), candidate.aic))

    def maximum_likelihood(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Fit:
        return widened(self.maximum(surveys, estimator, moment, z).fit, moment, not self.names_model)

    def score_limits(self, population: Trait | None) -> list[tuple[float, float]]:
        """A score is a count or its negative, times a positive weight."""
        return [(0.0, math.inf), (-math.inf, 0.0)] * len(self.controls())

    def classes(self, survey: Floats) -> int:
        """The fitted distribution's tail runs on past the highest answer."""
        return 2 * survey.shape[2] + 10

    def pmf_at(self, parameters: Floats, size: int) -> Floats:
        pmf = _chances(np.exp(parameters[0]), parameters[1], size)
        return np.append(pmf[:-1], max(1 - pmf[:-1].sum(), 0))

    def _guess_controls(self, sample: Sample) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, (mean, variance) in zip(("control", "control2"), sample.answer_moments()[1::2], strict=False):
            mean = max(mean, 1e-9)
            found |= {f"{name}_mean": mean, f"{name}_size": mean**2 / max(variance - mean, 1e-9 * mean**2)}
        return found

    def answer_rule(self, question: int) -> tuple[int, str]:
        return MAX_COUNT, f"A count is a whole number from 0 to {MAX_COUNT:,}."

    def dispersions(self, mean: Floats, variance: Floats, size: Floats, estimator: str) -> Dispersions:
        """An underdispersed sample gives the Poisson limit."""
        is_wide = [family != POISSON for family in self.fitted_families()]
        mean = np.maximum(mean, 0.1 / size)
        alpha = np.where(is_wide, np.maximum(variance - mean, 0) / mean**2, 0)
        if estimator == "ml":
            return alpha, np.zeros_like(alpha), is_wide
        return alpha, np.where(is_wide, 2 * (1 + alpha) * (alpha + 1 / mean) ** 2 / size, 0), [False] * len(is_wide)


class KowalczykWieczorkowski(Tian):
    """Each group reports one neutral count directly, and the other plus the trait.

    Group 1 reports X directly and X₂ plus the trait, and group 2 the reverse. "moment" is the empirical best linear
    unbiased estimator (EBLUE).

    Parameters
    ----------
    allocation : float, default 0.5
        The share of the respondents who are in group 1.
    control : {"poisson", "negative_binomial"}, default "poisson"
        The family of the neutral count X.
    control_mean : float, optional
        The mean of X. An estimate does without it.
    control_size : float, optional
        The size of a negative binomial X, whose variance is mean + mean²/size.
    fit_control : {"poisson", "negative_binomial"}, optional
        The family that "ml" fits. By default that is `control` if it is given, and otherwise a negative binomial.
    control2 : {"poisson", "negative_binomial"}, optional
        The family of X₂, by default that of X.
    control2_mean : float, optional
        Its mean, by default that of X.
    control2_size : float, optional
        Its size, by default that of X.

    References
    ----------
    .. [1] Kowalczyk, B. and Wieczorkowski, R. Indirect questioning about sensitive features: on modified Poisson and
       negative binomial item count techniques. Slides of a talk.

    Examples
    --------
    >>> population = mc.designs.Trait(prevalence=0.2)
    >>> survey = mc.designs.KowalczykWieczorkowski(control_mean=2).simulate(population, 20_000, rng=1)
    >>> round(mc.designs.KowalczykWieczorkowski().estimate(*survey).estimate, 2)
    0.19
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
        errors, columns = np.zeros((2, responses.answers.size)), ["answers", "direct"]
        for scores, (group, column) in zip(self.weighted_scores(survey), self.asked(), strict=True):
            rows = responses.group == self.group_codes[group]
            own = scores[getattr(responses, column)[rows].astype(np.intp)]
            shares = np.ones(own.size) if weights is None else weights[rows]
            errors[columns.index(column), rows] = shares / shares.sum() * (own - np.average(own, weights=shares))
        apart, together = (errors**2).sum(), (errors.sum(axis=0) ** 2).sum()
        scale = math.sqrt(together / apart) if together > 1e-20 else 1.0
        fits = []
        for name in estimators:
            factor = scale if name in ("moment", "restricted") else max(scale, 1)  # a likelihood makes no use of pairs
            (fit,) = self.fit(survey, [name], factor * z)
            fits.append(fit._replace(se=factor * fit.se))
        return fits

    def check_answers(self, sample: Sample, prevalences: Sequence[float]) -> None:
        for code in self.group_codes:
            rows = np.flatnonzero(sample.responses.group == code)
            masked, direct = sample.responses.answers[rows], np.asarray(sample.responses.direct)[rows]
            covariance = np.mean((masked - masked.mean()) * (direct - direct.mean()))
            if abs(covariance) > max(0.1, 3 / math.sqrt(rows.size)) * masked.std() * direct.std():
                raise InputError("the two counts are correlated, so the direct answer gives away part of the other")
        super().check_answers(sample, prevalences)

    def weights(self, variances: Floats) -> Floats:
        """Each of the two differences counts by its precision."""
        first, second = (variances[:, i] + variances[:, i + 1] + 1e-300 for i in (0, 2))
        return np.transpose(np.array([second, second, first, first]) / (first + second))


@functools.lru_cache(maxsize=64)
def count_pmf(mean: float, alpha: float) -> Floats:
    """The probabilities of a count of variance mean + α·mean², as far as they matter."""
    reach = int(mean + 10 * (mean + alpha * mean**2) ** 0.5 + 40 * (1 + alpha * mean))
    pmf = _chances(mean, alpha, min(reach, MAX_COUNT) + 1)
    if pmf.sum() < 1 - 1e-9:
        raise InputError(f"A count of mean {mean:g} and size {1 / alpha:g} can pass {MAX_COUNT:,}. Raise the size.")
    return pmf[: np.flatnonzero(pmf > 1e-16)[-1] + 1]


def _chances(mean: float, alpha: float, size: int) -> Floats:
    below = np.arange(size - 1)
    zero = -np.log1p(alpha * mean) / alpha if alpha else -mean
    steps = np.log(mean / (1 + alpha * mean) * (1 + alpha * below) / (below + 1))
    return np.exp(zero + np.concatenate([[0], steps.cumsum()]))
