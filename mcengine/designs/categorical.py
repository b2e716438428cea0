"""Trait designs whose answers fall into categories. Counts are sufficient, so no respondent is simulated."""

import functools
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from mcengine._utils.validation import Floats
from mcengine.designs.design import Responses, plotting_positions, refuse_unless
from mcengine.designs.distributions import Distribution
from mcengine.designs.draws import Draws
from mcengine.designs.intervals import welch_df
from mcengine.designs.moments import mean_scores
from mcengine.designs.populations import Trait
from mcengine.designs.sample import Sample
from mcengine.designs.traits import MomentEstimate, TraitDesign, never_zero


class CategoricalDesign(TraitDesign):
    """A survey is a matrix with a row of counts for each question, in the order of `questions`."""

    fits_weights = True
    least_width: ClassVar[int] = 2
    """How many answers a survey has room for, even if nobody gives them."""

    @abstractmethod
    def score_table(self, width: int) -> Floats:
        """The score of each answer to each question. The questions' mean scores add up to the estimate."""

    @abstractmethod
    def answer_rule(self, question: int) -> tuple[int, str]:
        """The highest answer to a question, and a sentence that says so."""

    def values_in_survey(self, n: int) -> int:
        return sum(question.carrier.size for question in self.questions())

    def surveys(self, population: Trait, n: int, draws: Draws) -> Floats:
        questions, sizes = self.questions(), self.group_sizes(n)
        chances = np.array([question.chances(population.admitted) for question in questions])
        return draws.multinomial(np.array([sizes[question.group] for question in questions]), chances)

    def moment(self, surveys: Floats) -> MomentEstimate:
        table = self.score_table(surveys.shape[2])
        means, variances, sizes = mean_scores(surveys, table)
        step, weights = np.abs(np.diff(table)).max(), self.weights(variances)
        # Question by question: a NumPy reduction picks its order by the batch's shape, which moves the last bit.
        parts = (weights**2 * variances).T
        estimate, variance = functools.reduce(np.add, (weights * means).T), functools.reduce(np.add, parts)
        se = np.sqrt(never_zero(variance, step, sizes[:1].min()))
        return MomentEstimate(estimate, se, welch_df(list(parts), list(sizes.T)) if self.group_codes else None)

    def weighted_scores(self, survey: Floats) -> Floats:
        """The `score_table` of one survey, times its `weights`."""
        table = self.score_table(survey.shape[2])
        return table * self.weights(mean_scores(survey, table).variances).T

    def weighted_survey(self, sample: Sample) -> Floats:
        """Each question's weighted counts add up to the effective size of its sample."""
        survey, width = np.empty_like(sample.survey), sample.survey.shape[2]
        for question, (rows, answers) in enumerate(sample.answers()):
            classes = answers.astype(np.intp)
            counts = np.bincount(classes, np.asarray(sample.weights)[rows], width)
            size = sample.effective_size(rows, self.score_table(width)[question, classes])
            survey[0, question] = counts * (size / counts.sum())
        return survey

    def respondent_scores(self, sample: Sample) -> list[Floats]:
        questions = zip(self.weighted_scores(sample.survey), sample.answers(), strict=True)
        return [scores[answers.astype(np.intp)] for scores, (_, answers) in questions]

    def variance(self, population: Trait) -> float:
        variances = self._variances(population)[None]
        return float((self.weights(variances) ** 2 * variances).sum())

    def score_samples(self, surveys: Floats) -> list[Floats]:
        table = self.score_table(surveys.shape[2])
        weights = self.weights(mean_scores(surveys, table).variances)
        return [
            np.tile(scores, len(surveys)).repeat(surveys[:, question].astype(np.intp).ravel()).reshape(len(surveys), -1)
            * weights[:, question, None]
            for question, scores in enumerate(table)
        ]

    def representative_samples(self, population: Trait, n: int, kind: str) -> list[Floats]:
        questions, samples = self.questions(), []
        weights = self.weights(self._variances(population)[None])[0]
        table = self.score_table(questions[0].carrier.size)
        for question, scores, size in zip(questions, table * weights[:, None], self.sample_sizes(n), strict=True):
            chances, shares = question.chances(population.admitted), plotting_positions(size)
            mean = (chances * scores).sum()
            if kind == "normal":
                samples.append(Distribution("normal", mean, (chances * (scores - mean) ** 2).sum()).quantile(shares))
            else:
                samples.append(scores[np.searchsorted(chances.cumsum(), shares - 1e-12)])
        return samples

    def weights(self, variances: Floats) -> Floats:
        """What each question's mean score is multiplied by, given the variances of those means."""
        return np.ones_like(variances)

    def as_survey(self, responses: Responses) -> Floats:
        samples = []
        for question, (group, column) in enumerate(self.asked()):
            values, (highest, rule) = getattr(responses, column), self.answer_rule(question)
            is_bad = (values < 0) | (values > highest) | (values != np.rint(values))
            belongs = responses.group == self.group_codes[group] if self.group_codes else np.full(values.size, True)
            refuse_unless(~(belongs & is_bad), column, values, rule)
            samples.append(values[belongs].astype(np.intp))
        width = max(self.least_width, *(sample.max() + 1 for sample in samples))
        return np.array([[np.bincount(sample, minlength=width) for sample in samples]], float)

    def score_limits(self, population: Trait | None) -> list[tuple[float, float]]:
        highest = [self.answer_rule(question)[0] for question in range(len(self.asked()))]
        table = self.score_table(max(highest) + 1)
        return [(scores[: top + 1].min(), scores[: top + 1].max()) for scores, top in zip(table, highest, strict=True)]

    def as_responses(self, survey: Floats, rng: np.random.Generator) -> Floats | Responses:
        columns: dict[str, dict[int, Floats]] = {"answers": {}, "direct": {}}
        for (group, column), counts in zip(self.asked(), survey[0].astype(np.intp), strict=True):
            columns[column][group] = rng.permutation(np.repeat(np.arange(counts.size, dtype=float), counts))
        if not self.group_codes:
            return columns["answers"][0]
        answers, direct = (np.concatenate([by[0], by[1]]) if by else None for by in columns.values())
        sizes = [columns["answers"][group].size for group in (0, 1)]
        return Responses(np.asarray(answers), np.repeat(self.group_codes, sizes), direct)

    def _variances(self, population: Trait) -> Floats:
        """n times the variance of each question's mean score."""
        self.check_complete()
        questions = self.questions()
        chances = np.array([question.chances(population.admitted) for question in questions])
        table = self.score_table(chances.shape[1])
        centred = table - (chances * table).sum(axis=1, keepdims=True)
        return (chances * centred**2).sum(axis=1) / [self.shares()[question.group] for question in questions]
