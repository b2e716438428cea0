"""Designs for a quantity. All of them answer Z = A·X + B, with A and B from the randomising device."""

import functools
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from mcengine.designs.branches import Branch, moments_of
from mcengine.designs.design import REPRESENTATIVES, Design, Fit, Responses, plotting_positions
from mcengine.designs.draws import Draws
from mcengine.designs.laws import Distribution
from mcengine.designs.moments import row_moments
from mcengine.designs.populations import Quantity
from mcengine.designs.quantiles import quantiles, rough_quantiles
from mcengine.validation import MAX_SAMPLE_SIZE, Floats, one_of, whole_number

_PROBITS = np.sinh(np.linspace(-2, 2, 65)) * 1.8


class QuantitativeDesign(Design):
    """A subclass lists its `branches`, and everything else follows from them."""

    population = Quantity

    @abstractmethod
    def branches(self) -> list[Branch]: ...

    def surveys(self, population: Quantity, n: int, draws: Draws) -> Floats:
        """A row of `n` answers for each stream."""
        return self.respond(population.law.sample(draws, n), draws)

    def respond(self, x: Floats, draws: Draws) -> Floats:
        """The answers of respondents whose true values are `x`."""
        first, *others = self.branches()
        answers, passed = first.answer(x, draws), first.chance
        if others:
            device = draws.uniform(x.shape[1])
            for branch in others:
                answers = np.where(device < passed, answers, branch.answer(x, draws))
                passed += branch.chance
        return answers

    def scores(self, answers: Floats) -> Floats:
        """Each respondent's unbiased estimate of the mean of X."""
        slope, intercept = self._calibration()
        return (answers - intercept) / slope

    def fit(self, surveys: Floats, estimators: Sequence[str], z: float) -> list[Fit]:
        """The mean score, with a normal interval."""
        answer, variance = row_moments(surveys)
        mean, se = self.scores(answer), np.sqrt(variance) / abs(self._calibration()[0])
        return [Fit(mean, se, mean - z * se, mean + z * se)] * len(estimators)

    def score_samples(self, surveys: Floats) -> list[Floats]:
        return [self.scores(surveys)]

    def representative_samples(self, population: Quantity, n: int, kind: Any) -> list[Floats]:
        return [self.representative_sample(population, n, kind)]

    def as_survey(self, responses: Responses) -> Floats:
        return responses.answers[None]

    def as_responses(self, survey: Floats, rng: np.random.Generator) -> Floats:
        return survey[0]

    def protection(self, population: Quantity) -> float:
        """E Var(X | Z)/Var(X), the share of X's variance that the answer leaves hidden.

        Cutting the answers into classes loses what lies within them, in proportion to their squared width.
        Two widths give that loss, and so the limit.
        """
        self.check_complete()
        x = population.law
        cuts = self._cuts(x)
        below = self._cdf(x, cuts)
        telling = [branch for branch in self.branches() if branch.chance and branch.factor]
        moment = np.sum([weight * b.chance * b.cdf(law, cuts) for b in telling for weight, law in x.tilts()], axis=0)

        def explained(step: int) -> float:
            chances, sums = (np.diff(below[::step], prepend=0, append=1), np.diff(moment[::step], prepend=0, append=0))
            return float((sums[chances > 1e-11] ** 2 / chances[chances > 1e-11]).sum())

        return min(max(1 - (4 * explained(1) - explained(2)) / 3 / x.var, 0), 1)

    def variance(self, population: Quantity) -> float:
        """The variance of one score, which is n times that of the estimate."""
        return self._answer_moments(population.law)[1] / self._calibration()[0] ** 2

    def privacy(self, population: Quantity) -> float:
        """Δ, the mean squared difference between the answer, on the scale of X, and the true value."""
        return self.variance(population) - population.var_x

    def representative_sample(self, population: Quantity, n: int, kind: Literal["exact", "normal"] = "exact") -> Floats:
        """The i/(n + 1) quantiles of the score, or of a normal with the score's mean and variance."""
        n = whole_number("n", n, 2, MAX_SAMPLE_SIZE)
        shares, x = plotting_positions(n), population.law
        if one_of("representative", kind, REPRESENTATIVES) == "normal":
            return Distribution("normal", x.mean, self.variance(population)).quantile(shares)
        mean, variance = self._answer_moments(x)
        return np.sort(self.scores(quantiles(lambda z: self._cdf(x, z), mean, math.sqrt(variance), shares)))

    def _cdf(self, x: Distribution, z: Floats) -> Floats:
        return sum((b.chance * b.cdf(x, z) for b in self.branches() if b.chance), np.zeros(z.size))

    def _cuts(self, x: Distribution) -> Floats:
        """Rough quantiles of every branch, and the points halfway between them."""
        found = []
        for branch in self.branches():
            mean, variance = branch.moments(x)
            found.append(rough_quantiles(functools.partial(branch.cdf, x), mean, math.sqrt(variance), _PROBITS))
        coarse = np.unique(found)
        return np.interp(np.arange(2 * coarse.size - 1) / 2, np.arange(coarse.size), coarse)

    def _calibration(self) -> tuple[float, float]:
        """E(Z | X) = slope·X + intercept."""
        branches = self.branches()
        slope = sum(branch.chance * moments_of(branch.factor)[0] for branch in branches)
        return slope, sum(branch.chance * moments_of(branch.offset)[0] for branch in branches)

    def _answer_moments(self, x: Distribution) -> tuple[float, float]:
        self.check_complete()
        parts = [(branch.chance, *branch.moments(x)) for branch in self.branches()]
        overall = sum(chance * mean for chance, mean, _ in parts)
        return overall, sum(chance * (var + (mean - overall) ** 2) for chance, mean, var in parts)
