"""Designs whose answer is a neutral count, to which the trait may add one."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Floats
from mcengine.designs.categorical import CategoricalDesign
from mcengine.designs.design import Allocation, Fit
from mcengine.designs.fit_tests import FitTest, contradicts, fit_test
from mcengine.designs.free_pmf import best_pmf
from mcengine.designs.likelihoods import COUNTS
from mcengine.designs.maximum import Maximum, maximise
from mcengine.designs.moments import mean_scores
from mcengine.designs.profile import Model
from mcengine.designs.sample import Sample
from mcengine.designs.traits import Question
from mcengine.errors import InputError

Dispersions: TypeAlias = tuple[Floats, Floats, list[bool]]
"""For each control variable: α of `likelihoods`, its variance, and whether to fit it."""


class CountDesign(CategoricalDesign):
    """Each control variable is seen by both groups, so the questions come in pairs."""

    group_codes = (1, 0)
    allocation: Allocation = 0.5

    @abstractmethod
    def control_pmfs(self) -> list[Floats]:
        """The probability of each count, for each control variable."""

    @abstractmethod
    def fitted_families(self) -> list[str]:
        """What maximum likelihood takes each control variable to be."""

    @abstractmethod
    def dispersions(self, mean: Floats, variance: Floats, size: Floats, estimator: str) -> Dispersions:
        """From the moments of each pair's second question."""

    @abstractmethod
    def pmf_at(self, parameters: Floats, size: int) -> Floats:
        """The chances of the first `size` counts, under one control variable's fitted parameters."""

    def masks(self) -> Floats:
        """The chance that the first and the second question of a pair add one: intercept and slope in π."""
        return np.array([[0.0, 1.0], [0.0, 0.0]])

    def questions(self) -> list[Question]:
        return self.questions_under(self.control_pmfs())

    def questions_under(self, pmfs: Sequence[Floats]) -> list[Question]:
        groups = (group for group, _ in self.asked())
        width, found = max(pmf.size for pmf in pmfs) + 1, []
        for pmf in pmfs:
            plain = np.concatenate([pmf, np.zeros(width - pmf.size)])
            plus_one = np.concatenate([[0.0], plain[:-1]])
            for intercept, slope in self.masks():
                chances = ((1 - z) * plain + z * plus_one for z in (intercept, intercept + slope))
                found.append(Question(next(groups), *chances))
        return found

    def score_table(self, width: int) -> Floats:
        (first, _), (second, _) = self.masks()
        return np.array([np.arange(width) - first, second - np.arange(width)] * (len(self.asked()) // 2))

    def maximum(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Maximum:
        """Under the family that `dispersions` describes."""
        pairs, masks = surveys.reshape(len(surveys), -1, 2, surveys.shape[2]), self.masks()
        counts = np.tile(np.arange(surveys.shape[2], dtype=float), (surveys.shape[1], 1))
        means, variances, sizes = (part.reshape(pairs.shape[:3]).T for part in mean_scores(surveys, counts))
        alpha, alpha_var, is_free = self.dispersions(means[1].T, variances[1].T * sizes[1].T, sizes[1].T, estimator)
        added = (masks[:, :1] + masks[:, 1:] * moment.estimate)[:, None]
        totals = np.maximum((sizes * (means - added)).sum(axis=0), 0.2 * (sizes * means).sum(axis=0) + 0.1)
        mean = (totals / sizes.sum(axis=0)).T
        start = np.log(mean / np.maximum(1 + np.minimum(alpha, 0) * mean, 0.02))
        model = Model(COUNTS, masks, np.array(is_free), bool((alpha < 0).any()))
        return maximise(model, pairs, np.stack([start, alpha], axis=2), alpha_var, moment, z)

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
            pmfs = [self.pmf_at(own, counts.shape[2] - 1) for own in point[1:].reshape(parameters.shape)]
            return np.array([question.chances(point[0]) for question in self.questions_under(pmfs)])

        model = " and ".join(self.fitted_families()).replace("_", " ")
        point, is_inside = np.append(prevalence, parameters), np.append(0 < prevalence < 1, is_inside)
        return fit_test(model, counts[0], self.weighted_scores(counts), chances_at, point, is_inside)

    def check_answers(self, sample: Sample, prevalences: Sequence[float]) -> None:
        for prevalence in prevalences:
            chances = [question.chances(prevalence) for question in self.questions_in(sample, prevalence)]
            if not contradicts(sample.survey[0], np.array(chances)):
                return
        raise InputError("the counts contradict the design's parameters, or the neutral count goes with the trait")

    def classes(self, survey: Floats) -> int:
        """How many answers a fitted model tells apart: one more than it has counts."""
        return survey.shape[2] + 1

    def observed_pmfs(self, survey: Floats, prevalence: float) -> list[Floats]:
        """The likeliest distribution of each control variable, out of all distributions."""
        counts = padded(survey, self.classes(survey))
        return [best_pmf(pair, self.masks(), prevalence) for pair in counts.reshape(-1, 2, counts.shape[2])]


def padded(surveys: Floats, width: int) -> Floats:
    return np.pad(surveys, ((0, 0), (0, 0), (0, width - surveys.shape[2])))
