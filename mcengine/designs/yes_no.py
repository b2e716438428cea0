"""Designs with one group and yes/no answers. Most are one misclassification matrix."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy
from pydantic import model_validator

from mcengine._utils.validation import Floats
from mcengine.designs.categorical import CategoricalDesign
from mcengine.designs.design import Fit
from mcengine.designs.fit_tests import FitTest, fit_test
from mcengine.designs.intervals import Terms
from mcengine.designs.populations import Probability, Trait
from mcengine.designs.sample import Sample
from mcengine.designs.traits import Question
from mcengine.errors import InputError

_LEAST_COUNT = 10


class OneQuestionDesign(CategoricalDesign):
    """The score's variance is known for each prevalence, so the interval is a score interval (Wilson's)."""

    def limits(self, surveys: Floats, estimate: Floats, se: Floats, z: Floats) -> tuple[Floats, Floats]:
        at_zero, slope = self._second_moment()
        k = z**2 / surveys.sum(axis=(1, 2))
        centre = (estimate + k * slope / 2) / (1 + k)
        reach = np.sqrt(np.maximum(centre**2 - (estimate**2 - k * at_zero) / (1 + k), 0))
        return np.minimum(centre - reach, estimate), np.maximum(centre + reach, estimate)

    def surprise(self, surveys: Floats, estimate: Floats, se: Floats, prevalence: Floats) -> Floats:
        at_zero, slope = self._second_moment()
        variance = np.maximum(at_zero + (slope - prevalence) * prevalence, 1e-12) / surveys.sum(axis=(1, 2))
        return np.abs(estimate - prevalence) / np.sqrt(variance)

    def doubt(self, survey: Floats, terms: Callable[[], Sequence[Terms]]) -> str | None:
        others = survey.sum() - survey.max()
        if others < _LEAST_COUNT:
            return f"only {others:.0f} of the answers differ from the commonest, and its level needs {_LEAST_COUNT}"
        return None

    def regressions(self) -> tuple[str, ...]:
        return ("logistic",)

    def observed_privacy(self, sample: Sample, moment: Mapping[str, float]) -> Iterator[dict[str, Any]]:
        (found,) = super().observed_privacy(sample, moment)
        (posteriors,) = self.disclosure(Trait(prevalence=min(max(moment["estimate"], 0), 1))).tolist()
        yield found | {"trait_given_answer": {str(answer): chance for answer, chance in enumerate(posteriors)}}

    def _second_moment(self) -> tuple[float, float]:
        """E(score²) is the first value plus the second times the prevalence."""
        (question,) = self.questions()
        squares = self.score_table(question.carrier.size)[0] ** 2
        return (question.without * squares).sum(), ((question.carrier - question.without) * squares).sum()

    @model_validator(mode="after")
    def _check_identified(self) -> Self:
        (question,) = self.questions()
        settings = ", ".join(f"{name} = {value!r}" for name, value in self)
        if not ((question.without >= 0) & (question.carrier >= 0)).all():
            raise InputError(f"With {settings}, the chance of an answer is not between 0 and 1. Change that.")
        if np.abs(question.carrier - question.without).max() < 1e-9:
            raise InputError(f"With {settings}, answers are the same with the trait and without it. Change that.")
        return self


class YesNoDesign(OneQuestionDesign):
    """The base class of the designs with one answer, 1 for yes or 0 for no.

    A subclass gives its `chances_of_yes`, and everything else follows from them.

    Examples
    --------
    >>> class Kuk(mc.designs.YesNoDesign):
    ...     name = "kuk"
    ...     red_with: float
    ...     red_without: float
    ...
    ...     def chances_of_yes(self):
    ...         return self.red_without, self.red_with
    >>> round(Kuk(red_with=0.8, red_without=0.2).estimate([1] * 38 + [0] * 62).estimate, 3)
    0.3
    """

    is_binary = True

    @abstractmethod
    def chances_of_yes(self) -> tuple[float, float]:
        """Give the probability of a yes without the trait, and with it.

        Returns
        -------
        without : float
            For someone who lacks the trait.
        carrier : float
            For someone who has it.

        Examples
        --------
        >>> mc.designs.Triangular(p=0.3).chances_of_yes()
        (0.3, 1.0)
        """

    def questions(self) -> list[Question]:
        return [Question(0, *(np.array([1 - yes, yes]) for yes in self.chances_of_yes()))]

    def score_table(self, width: int) -> Floats:
        without, carrier = self.chances_of_yes()
        return (np.array([[0.0, 1.0]]) - without) / (carrier - without)

    def answer_rule(self, question: int) -> tuple[int, str]:
        return 1, "An answer to a yes/no question is 1 or 0."

    def fit(self, surveys: Floats, estimators: Sequence[str], z: float) -> list[Fit]:
        """Many surveys of one size have few different counts, and each of those is fitted once."""
        no, yes = surveys[:, 0].T
        n, counts = no[0] + yes[0], np.arange(yes.min(), yes.max() + 1)
        if counts.size >= yes.size or (no + yes != n).any():
            return super().fit(surveys, estimators, z)
        fits = super().fit(np.column_stack([n - counts, counts])[:, None], estimators, z)
        places = (yes - counts[0]).astype(np.intp)
        return [Fit(*np.take(fit, places, axis=1)) for fit in fits]

    def maximum_likelihood(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Fit:
        return moment


class Direct(YesNoDesign):
    """The sensitive question itself.

    Examples
    --------
    >>> design = mc.designs.Direct()
    >>> round(design.estimate([1] * 40 + [0] * 60).estimate, 3)
    0.4
    """

    name = "direct"

    def chances_of_yes(self) -> tuple[float, float]:
        return 0.0, 1.0


class Warner(YesNoDesign):
    """With probability `p` the sensitive question, and otherwise its opposite.

    Parameters
    ----------
    p : float
        The probability of the sensitive question. It cannot be 0.5.

    References
    ----------
    .. [1] Kowalczyk, B. and Wieczorkowski, R. Indirect questioning about sensitive features: on modified Poisson and
       negative binomial item count techniques. Slides of a talk. They follow Warner (1965).

    Examples
    --------
    >>> design = mc.designs.Warner(p=0.7)
    >>> round(design.estimate([1] * 40 + [0] * 60).estimate, 3)
    0.25
    """

    name = "warner"
    p: Probability

    def chances_of_yes(self) -> tuple[float, float]:
        return 1 - self.p, self.p


class Crosswise(Warner):
    """Yes if the answers to the sensitive question and to a neutral one are the same.

    Parameters
    ----------
    p : float
        The prevalence of the neutral trait. It cannot be 0.5.

    Examples
    --------
    >>> design = mc.designs.Crosswise(p=0.7)
    >>> round(design.estimate([1] * 40 + [0] * 60).estimate, 3)
    0.25
    """

    name = "crosswise"


class Triangular(YesNoDesign):
    """Yes if the sensitive trait, a neutral one, or both apply.

    Parameters
    ----------
    p : float
        The prevalence of the neutral trait.

    References
    ----------
    .. [1] Kowalczyk, B. and Wieczorkowski, R. Indirect questioning about sensitive features: on modified Poisson and
       negative binomial item count techniques. Slides of a talk. They follow Yu et al. (2008).

    Examples
    --------
    >>> design = mc.designs.Triangular(p=0.25)
    >>> round(design.estimate([1] * 40 + [0] * 60).estimate, 3)
    0.2
    """

    name = "triangular"
    p: Probability

    def chances_of_yes(self) -> tuple[float, float]:
        return self.p, 1.0


class UnrelatedQuestion(YesNoDesign):
    """With probability `p` the sensitive question, and otherwise an unrelated one.

    Parameters
    ----------
    p : float
        The probability of the sensitive question.
    p_unrelated : float
        The share who say yes to the unrelated question.

    References
    ----------
    .. [1] Kowalczyk, B. and Wieczorkowski, R. Indirect questioning about sensitive features: on modified Poisson and
       negative binomial item count techniques. Slides of a talk. They follow Greenberg et al. (1969).

    Examples
    --------
    >>> design = mc.designs.UnrelatedQuestion(p=0.5, p_unrelated=0.5)
    >>> round(design.estimate([1] * 40 + [0] * 60).estimate, 3)
    0.3
    """

    name = "unrelated_question"
    p: Probability
    p_unrelated: Probability

    def chances_of_yes(self) -> tuple[float, float]:
        unrelated = (1 - self.p) * self.p_unrelated
        return unrelated, min(self.p + unrelated, 1)


class Forced(YesNoDesign):
    """The device forces a yes or a no, or else asks for the truth.

    Parameters
    ----------
    p_yes : float
        The probability of a forced yes.
    p_no : float
        The probability of a forced no.

    Examples
    --------
    >>> design = mc.designs.Forced(p_yes=1 / 6, p_no=1 / 6)
    >>> round(design.estimate([1] * 40 + [0] * 60).estimate, 3)
    0.35
    """

    name = "forced"
    p_yes: Probability
    p_no: Probability

    def chances_of_yes(self) -> tuple[float, float]:
        if self.p_yes + self.p_no > 1 + 1e-9:
            raise InputError(f"p_yes + p_no = {self.p_yes + self.p_no:g} is not valid: keep it below 1.")
        return self.p_yes, 1 - self.p_no


class TwoDeck(OneQuestionDesign):
    """Two yes/no answers, written as 2·first + second.

    Each answer has two chances to be the truth, and is otherwise a fair coin's.

    Parameters
    ----------
    w : float
        The probability that the first answer is true at once.
    p : float
        Failing that, the probability that it is true at the second stage.
    q : float
        As `w`, for the second answer.
    t : float
        As `p`, for the second answer.

    References
    ----------
    .. [1] Kowalczyk, B. and Wieczorkowski, R. Indirect questioning about sensitive features: on modified Poisson and
       negative binomial item count techniques. Slides of a talk. The estimator here is derived from their diagram.

    Examples
    --------
    >>> design = mc.designs.TwoDeck(w=0.3, p=0.4, q=0.1, t=0.2)
    >>> round(design.estimate([0] * 40 + [1] * 25 + [2] * 20 + [3] * 15).estimate, 3)
    0.223
    """

    name = "two_deck"
    least_width = 4
    w: Probability
    p: Probability
    q: Probability
    t: Probability

    def questions(self) -> list[Question]:
        first, second = (np.array([1 - truthful, 1 + truthful]) / 2 for truthful in self._truthful())
        carrier = np.outer(first, second).ravel()
        return [Question(0, carrier[::-1], carrier)]

    def score_table(self, width: int) -> Floats:
        a, b = self._truthful()
        return 0.5 + np.array([[-a - b, b - a, a - b, a + b]]) / (2 * (a * a + b * b))

    def answer_rule(self, question: int) -> tuple[int, str]:
        return 3, "The two answers are written as 2·first + second, from 0 to 3."

    def maximum_likelihood(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Fit:
        (question,), counts = self.questions(), surveys[:, 0].T.copy()
        without, change = question.without[:, None], (question.carrier - question.without)[:, None]

        def log_likelihood(prevalence: Floats) -> Floats:
            return scipy.special.xlogy(counts, without + change * prevalence).sum(axis=0)

        zero, one = np.zeros(len(surveys)), np.ones(len(surveys))
        best = _last_true(lambda x: (counts * change / (without + change * x + 1e-300)).sum(axis=0) > 0, zero, one, 44)
        floor = log_likelihood(best) - z * z / 2
        lower, upper = (_last_true(lambda x: log_likelihood(x) > floor, best, end, 24) for end in (zero, one))
        information = (counts * (change / np.maximum(without + change * best, 1e-100)) ** 2).sum(axis=0)
        is_inside = (best > 0) & (best < 1) & (information > 0)
        return Fit(best, np.where(is_inside, np.maximum(information, 1e-300) ** -0.5, moment.se), lower, upper)

    def fit_test(self, survey: Floats, estimator: str) -> FitTest | None:
        if estimator != "ml":
            return None
        (question,) = self.questions()
        prevalence = self.fit(survey, ["ml"], 1.0)[0].estimate
        is_inside = (prevalence > 0) & (prevalence < 1)
        return fit_test("the two decks", survey[0], self.score_table(4), question.chances, prevalence, is_inside)

    def _truthful(self) -> tuple[float, float]:
        return self.w + (1 - self.w) * self.p, self.q + (1 - self.q) * self.t


def _last_true(holds: Callable[[Floats], Any], start: Floats, end: Floats, halvings: int) -> Floats:
    """How far from `start` towards `end` a condition holds. Either end is returned exactly."""
    near, far = start, end
    for _ in range(halvings):
        middle = (near + far) / 2
        is_true = holds(middle)
        near, far = np.where(is_true, middle, near), np.where(is_true, far, middle)
    return np.where(far == end, end, near)
