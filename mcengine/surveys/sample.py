"""The respondents of one survey, with their scores and sampling weights."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcengine._utils.validation import Floats, Ints
from mcengine.designs import Design, Responses
from mcengine.designs.categorical import CategoricalDesign
from mcengine.designs.design import Fit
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
        if self.weights is not None and isinstance(self.design, CategoricalDesign):
            width = self.survey.shape[2]
            table = self.design.score_table(width)
            for question, (rows, answers) in enumerate(self.answers()):
                classes = answers.astype(np.intp)
                counts = np.bincount(classes, self.weights[rows], width)
                size = self._effective_size(rows, table[question, classes])
                self.survey[0, question] = counts * (size / counts.sum())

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
        design, (rows, answers) = self.design, zip(*self.answers(), strict=True)
        if isinstance(design, CategoricalDesign):
            table = design.weighted_scores(self.survey)
            scores = [row[given.astype(np.intp)] for row, given in zip(table, answers, strict=True)]
        else:
            scores = [sample[0] for sample in design.score_samples(self.survey)]
        by_group: dict[int, tuple[Ints, Floats]] = {}
        for (group, _), own_rows, own in zip(design.asked(), rows, scores, strict=True):
            by_group[group] = own_rows, own + by_group[group][1] if group in by_group else own
        return list(by_group.values())

    def moments(self, rows: Ints, values: Floats) -> tuple[float, float]:
        """The population's mean (Hájek's) and variance, from the values of some rows."""
        weights = None if self.weights is None else self.weights[rows]
        mean = float(np.average(values, weights=weights))
        return mean, float(np.average((values - mean) ** 2, weights=weights)) * rows.size / (rows.size - 1)

    def fits(self, z: float) -> dict[str, Fit]:
        design = self.design
        if self.weights is None or isinstance(design, CategoricalDesign):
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
        if self.weights is None:
            return [Terms.of_mean(scores) for _, scores in self.scored()]
        return [Terms(self._shares(rows), scores - self.moments(rows, scores)[0]) for rows, scores in self.scored()]

    def part(self, rows: Any) -> "Sample":
        *columns, weights = (None if values is None else values[rows] for values in (*self.responses, self.weights))
        if (size := np.size(columns[0])) < 2:  # type: ignore[arg-type]
            raise InputError(f"An estimate needs two complete rows, and there are {size}.")
        return Sample(self.design, self.design.checked(*columns), weights)  # type: ignore[arg-type]

    def _shares(self, rows: Ints) -> Floats:
        assert self.weights is not None
        return self.weights[rows] / self.weights[rows].sum()

    def _variance_of_mean(self, rows: Ints, centred: Floats) -> float:
        """By linearisation."""
        gaps = self._shares(rows) * centred
        return float(gaps @ gaps) * rows.size / (rows.size - 1)

    def _effective_size(self, rows: Ints, scores: Floats) -> float:
        """That of an unweighted sample with the same shares and standard error or, if all scores agree, Kish's."""
        if not np.ptp(scores):
            return 1 / float((self._shares(rows) ** 2).sum())
        mean, variance = self.moments(rows, scores)
        return 1 + variance * (1 - 1 / rows.size) / self._variance_of_mean(rows, scores - mean)
