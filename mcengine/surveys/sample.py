"""The respondents of one survey, with their scores and sampling weights."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcengine.designs import Design, Responses
from mcengine.designs.categorical import CategoricalDesign, mean_scores
from mcengine.designs.design import Fit
from mcengine.validation import Floats, Ints


@dataclass(frozen=True)
class Sample:
    design: Design
    responses: Responses
    weights: Floats | None

    @functools.cached_property
    def survey(self) -> Any:
        """In the form that the design fits. Weighted counts add up to the effective size of their sample."""
        survey = self.design.as_survey(self.responses)
        if self.weights is not None and isinstance(self.design, CategoricalDesign):
            table = self.design.score_table(survey.shape[2])
            for question, (rows, answers) in enumerate(self._answers(self.design)):
                weights, scores = self.weights[rows], table[question, answers]
                mean, variance = _weighted_mean(scores, weights)
                size = weights.sum() ** 2 / (weights @ weights)
                if np.ptp(scores):
                    size = 1 + np.average((scores - mean) ** 2, weights=weights) / variance
                survey[0, question] = np.bincount(answers, weights, survey.shape[2]) * (size / weights.sum())
        return survey

    def scored(self) -> list[tuple[Ints, Floats]]:
        """The rows and scores of samples whose means add up to the moment estimate."""
        design = self.design
        if not isinstance(design, CategoricalDesign):
            return [(self._rows(group), scores[0]) for group, scores in enumerate(design.score_samples(self.survey))]
        table = design.score_table(self.survey.shape[2])
        table = table * design.weights(mean_scores(self.survey, table)[1]).T
        return [(rows, scores[answers]) for scores, (rows, answers) in zip(table, self._answers(design), strict=True)]

    def fits(self, z: float) -> dict[str, Fit]:
        design = self.design
        if self.weights is None or isinstance(design, CategoricalDesign):
            return dict(zip(design.estimators, design.fit(self.survey, design.estimators, z), strict=True))
        mean, variance = np.sum([_weighted_mean(scores, self.weights[rows]) for rows, scores in self.scored()], axis=0)
        se = math.sqrt(variance)
        return {"moment": Fit(*np.array([[mean], [se], [mean - z * se], [mean + z * se]]))}

    def part(self, is_kept: Any) -> "Sample":
        *columns, weights = (None if values is None else values[is_kept] for values in (*self.responses, self.weights))
        return Sample(self.design, self.design.checked(*columns), weights)  # type: ignore[arg-type]

    def _rows(self, group: int) -> Ints:
        if self.responses.group is None:
            return np.arange(self.responses.answers.size)
        return np.flatnonzero(self.responses.group == self.design.group_codes[group])

    def _answers(self, design: CategoricalDesign) -> list[tuple[Ints, Ints]]:
        asked = ((self._rows(group), getattr(self.responses, column)) for group, column in design.asked())
        return [(rows, values[rows].astype(np.int64)) for rows, values in asked]


def _weighted_mean(values: Floats, weights: Floats) -> tuple[float, float]:
    """Hájek's mean, and its linearised variance."""
    shares = weights / weights.sum()
    mean = float(shares @ values)
    return mean, ((shares * (values - mean)) ** 2).sum() * values.size / (values.size - 1)
