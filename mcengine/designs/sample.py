"""The respondents of one survey, with their scores and sampling weights."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcengine._utils.validation import Floats, Ints
from mcengine.designs.design import Design, Fit, Responses
from mcengine.designs.intervals import Terms, student, welch_df
from mcengine.errors import InputError


@dataclass
class Sample:
    """Making one checks the answers against the design."""

    design: Design
    responses: Responses
    weights: Floats | None
    survey: Any = field(init=False)
    """In the form that the design fits. Weighted counts add up to the effective size of their sample."""

    def __post_init__(self) -> None:
        self.survey = self.design.as_survey(self.responses)
        if self.weights is not None:
            self.survey = self.design.weighted_survey(self)

    def answers(self) -> list[tuple[Ints, Floats]]:
        """The rows and answers of each question."""
        found = []
        for group, column in self.design.asked():
            values, codes = getattr(self.responses, column), self.responses.group
            rows = np.arange(values.size) if codes is None else np.flatnonzero(codes == self.design.group_codes[group])
            found.append((rows, values[rows]))
        return found

    def scored(self) -> list[tuple[Ints, Floats]]:
        """Each group's rows and its respondents' scores. The groups' means add up to the moment estimate."""
        by_group: dict[int, tuple[Ints, Floats]] = {}
        questions = zip(self.design.asked(), self.answers(), self.design.respondent_scores(self), strict=True)
        for (group, _), (rows, _), scores in questions:
            _, earlier = by_group.get(group, (rows, 0.0))
            by_group[group] = rows, scores + earlier
        return list(by_group.values())

    def moments(self, rows: Ints, values: Floats) -> tuple[float, float]:
        """The population's mean (Hájek's) and variance, from the values of some rows."""
        weights = None if self.weights is None else self.weights[rows]
        mean = float(np.average(values, weights=weights))
        return mean, float(np.average((values - mean) ** 2, weights=weights)) * rows.size / (rows.size - 1)

    def answer_moments(self) -> list[tuple[float, float]]:
        """The mean and the variance of the answers to each question."""
        return [self.moments(rows, answers) for rows, answers in self.answers()]

    def fits(self, z: float) -> dict[str, Fit]:
        design = self.design
        if self.weights is None or design.fits_weights:
            fits = design.fit_responses(self.survey, self.responses, self.weights, design.estimators, z)
            return dict(zip(design.estimators, fits, strict=True))
        mean, variances = 0.0, []
        for rows, scores in self.scored():
            centre, _ = self.moments(rows, scores)
            mean += centre
            variances.append(self._variance_of_mean(rows, scores - centre))
        se = math.sqrt(sum(variances))
        reach = se * student(z, welch_df(variances, [terms.size for terms in self.terms()]))
        return {"moment": Fit(*np.array([[mean], [se], [mean - reach], [mean + reach]]))}

    def terms(self) -> list[Terms]:
        """Those of the moment estimate."""
        return [Terms(self._shares(rows), scores - self.moments(rows, scores)[0]) for rows, scores in self.scored()]

    def part(self, rows: Any) -> "Sample":
        *columns, weights = (None if values is None else values[rows] for values in (*self.responses, self.weights))
        if (size := np.size(columns[0])) < 2:  # type: ignore[arg-type]
            raise InputError(f"An estimate needs two complete rows, and there are {size}.")
        return Sample(self.design, self.design.checked(*columns), weights)  # type: ignore[arg-type]

    def _shares(self, rows: Ints) -> Floats:
        """Of the total weight of these rows."""
        weights = np.ones(rows.size) if self.weights is None else self.weights[rows]
        return weights / weights.sum()

    def _variance_of_mean(self, rows: Ints, centred: Floats) -> float:
        """By linearisation."""
        gaps = self._shares(rows) * centred
        return float(gaps @ gaps) * rows.size / (rows.size - 1)

    def effective_size(self, rows: Ints, scores: Floats) -> float:
        """That of an unweighted sample with the same shares and standard error or, if all scores agree, Kish's."""
        if not np.ptp(scores):
            return 1 / float((self._shares(rows) ** 2).sum())
        mean, variance = self.moments(rows, scores)
        return 1 + variance * (1 - 1 / rows.size) / self._variance_of_mean(rows, scores - mean)
