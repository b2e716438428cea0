"""Designs whose answer is a neutral count, to which the trait may add one."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Floats
from mcengine.designs.categorical import CategoricalDesign
from mcengine.designs.design import Allocation, Fit
from mcengine.designs.fit_tests import FitTest, fit_test
from mcengine.designs.free_law import best_law
from mcengine.designs.likelihoods import COUNTS
from mcengine.designs.maximum import Maximum, maximise
from mcengine.designs.moments import mean_counts
from mcengine.designs.profile import Model
from mcengine.designs.traits import Question


class CountDesign(CategoricalDesign):
    """Each control variable is seen by both groups, so the questions come in pairs."""

    group_codes = (1, 0)
    allocation: Allocation = 0.5

    @abstractmethod
    def control_laws(self) -> list[Floats]:
        """The probability of each count, for each control variable."""

    @abstractmethod
    def fitted_families(self) -> list[str]:
        """What maximum likelihood takes each control variable to be."""

    @abstractmethod
    def dispersions(
        self, mean: Floats, variance: Floats, size: Floats, estimator: str
    ) -> tuple[Floats, Floats, list[bool]]:
        """α of `likelihoods`, its variance and whether to fit it, from the moments of each pair's second question."""

    @abstractmethod
    def law_at(self, parameters: Floats, size: int) -> Floats:
        """The chances of the first `size` counts, under one control variable's fitted parameters."""

    def masks(self) -> Floats:
        """The chance that the first and the second question of a pair add one: intercept and slope in π."""
        return np.array([[0.0, 1.0], [0.0, 0.0]])

    def questions(self) -> list[Question]:
        return self.questions_under(self.control_laws())

    def questions_under(self, laws: Sequence[Floats]) -> list[Question]:
        groups = iter(self.asked())
        width, found = max(law.size for law in laws) + 1, []
        for law in laws:
            plain = np.concatenate([law, np.zeros(width - law.size)])
            plus_one = np.concatenate([[0.0], plain[:-1]])
            for intercept, slope in self.masks():
                chances = ((1 - z) * plain + z * plus_one for z in (intercept, intercept + slope))
                found.append(Question(next(groups)[0], *chances))
        return found

    def score_table(self, width: int) -> Floats:
        (first, _), (second, _) = self.masks()
        return np.array([np.arange(width) - first, second - np.arange(width)] * (len(self.asked()) // 2))

    def maximum(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Maximum:
        """Under the family that `dispersions` describes."""
        pairs, masks = surveys.reshape(len(surveys), -1, 2, surveys.shape[2]), self.masks()
        means, variances, sizes = (part.reshape(pairs.shape[:3]).T for part in mean_counts(surveys))
        alpha, variance, is_free = self.dispersions(means[1].T, variances[1].T * sizes[1].T, sizes[1].T, estimator)
        added = (masks[:, :1] + masks[:, 1:] * moment.estimate)[:, None]
        mean = (
            np.maximum((sizes * (means - added)).sum(axis=0), 0.2 * (sizes * means).sum(axis=0) + 0.1)
            / sizes.sum(axis=0)
        ).T
        start = np.log(mean / np.maximum(1 + np.minimum(alpha, 0) * mean, 0.02))
        model = Model(COUNTS, masks, np.array(is_free), bool((alpha < 0).any()))
        return maximise(model, pairs, np.stack([start, alpha], axis=2), variance, moment, z)

    def fitted(self, survey: Floats) -> tuple[float, Floats, NDArray[np.bool_]]:
        """One survey's prevalence by `ml`, each control variable's parameters, and which of those are off an edge."""
        found = self.maximum(survey, "ml", self.fit(survey, ["restricted"], 1.0)[0], 1.0)
        parameters = found.parameters[0]
        is_inside = np.column_stack([np.abs(parameters[:, 0]) < 12, parameters[:, 1] > 1e-6])
        return float(found.fit.estimate[0]), parameters, is_inside

    def fit_test(self, survey: Floats, estimator: str) -> FitTest | None:
        if estimator in ("moment", "restricted"):
            return None
        prevalence, parameters, is_inside = self.fitted(survey)
        if np.isnan(prevalence):
            return None
        counts = padded(survey, self.classes(survey))

        def chances_at(point: Floats) -> Floats:
            laws = [self.law_at(own, counts.shape[2] - 1) for own in point[1:].reshape(parameters.shape)]
            return np.array([question.chances(point[0]) for question in self.questions_under(laws)])

        model = " and ".join(self.fitted_families()).replace("_", " ")
        point, is_inside = np.append(prevalence, parameters), np.append(0 < prevalence < 1, is_inside)
        return fit_test(model, counts[0], self.weighted_scores(counts), chances_at, point, is_inside)

    def classes(self, survey: Floats) -> int:
        """How many answers a fitted model tells apart: one more than it has counts."""
        return survey.shape[2] + 1

    def observed_laws(self, survey: Floats, prevalence: float) -> list[Floats]:
        """The likeliest law of each control variable, out of all laws."""
        counts = padded(survey, self.classes(survey))
        return [best_law(pair, self.masks(), prevalence) for pair in counts.reshape(-1, 2, counts.shape[2])]


def padded(surveys: Floats, width: int) -> Floats:
    return np.pad(surveys, ((0, 0), (0, 0), (0, width - surveys.shape[2])))
