"""Designs for a quantity. All of them answer Z = A·X + B, with A and B from the randomising device."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mcengine.designs.design import Design, Estimate
from mcengine.designs.draws import Draws
from mcengine.designs.laws import Distribution, product_cdf
from mcengine.designs.populations import Quantity
from mcengine.designs.quantiles import quantiles
from mcengine.errors import InputError, suggest
from mcengine.proportions import normal_quantile
from mcengine.streams import Seed, seeded_states
from mcengine.validation import MAX_SAMPLE_SIZE, Floats, finite_sample, whole_number


@dataclass(frozen=True)
class Branch:
    """With probability `chance`, the answer is `factor`·X + `offset`."""

    chance: float
    factor: Distribution | Literal[0, 1] = 1
    offset: Distribution | Literal[0] = 0

    def answer(self, x: Floats, draws: Draws) -> Floats:
        factor, offset = (
            term.sample(draws, x.shape[1]) if isinstance(term, Distribution) else term
            for term in (self.factor, self.offset)
        )
        return factor * x + offset

    def moments(self, x: Distribution) -> tuple[float, float]:
        """The answer's mean and variance."""
        (a, var_a), (b, var_b) = _moments(self.factor), _moments(self.offset)
        return a * x.mean + b, a * a * x.var + var_a * (x.var + x.mean**2) + var_b

    def cdf(self, x: Distribution, z: Floats) -> Floats:
        if isinstance(self.offset, Distribution):
            return self.offset.cdf(z)
        return product_cdf(x, self.factor, z) if isinstance(self.factor, Distribution) else x.cdf(z)


def _moments(term: Distribution | float) -> tuple[float, float]:
    return (term.mean, term.var) if isinstance(term, Distribution) else (term, 0.0)


class QuantitativeDesign(Design):
    """A subclass lists its `branches`, and everything else follows from them."""

    population = Quantity

    @abstractmethod
    def branches(self) -> list[Branch]: ...

    def simulate(self, population: Quantity, n: int, *, rng: Seed = None) -> Floats:
        """The answers of `n` respondents."""
        n = whole_number("n", n, 1, MAX_SAMPLE_SIZE)
        return self.surveys(population, n, Draws(seeded_states(rng)))[0]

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

    def estimate(self, answers: ArrayLike, *, level: float = 0.95) -> Estimate:
        """The mean score, with its standard error and a normal interval."""
        scores = self.scores(finite_sample("answers", answers))
        mean, se = float(scores.mean()), float(scores.std(ddof=1)) / math.sqrt(scores.size)
        reach = normal_quantile(level) * se
        return Estimate(mean, se, (mean - reach, mean + reach))

    def variance(self, population: Quantity) -> float:
        """The variance of one score, which is n times that of the estimate."""
        return self._answer_moments(population.law)[1] / self._calibration()[0] ** 2

    def privacy(self, population: Quantity) -> float:
        """Δ, the mean squared difference between the answer, on the scale of X, and the true value."""
        return self.variance(population) - population.var_x

    def representative_sample(
        self, population: Quantity, n: int, kind: Literal["exact", "normal"] = "exact"
    ) -> Floats:
        """The i/(n + 1) quantiles of the score, or of a normal with the score's mean and variance."""
        n = whole_number("n", n, 2, MAX_SAMPLE_SIZE)
        shares, x = np.arange(1, n + 1) / (n + 1), population.law
        if kind == "normal":
            return Distribution("normal", x.mean, self.variance(population)).quantile(shares)
        if kind != "exact":
            raise InputError(f"representative = {kind!r} is not known. {suggest(kind, ['exact', 'normal'])}")
        branches = [branch for branch in self.branches() if branch.chance]

        def cdf(z: Floats) -> Floats:
            return sum((branch.chance * branch.cdf(x, z) for branch in branches), np.zeros(z.size))

        mean, variance = self._answer_moments(x)
        return np.sort(self.scores(quantiles(cdf, mean, math.sqrt(variance), shares)))

    def _calibration(self) -> tuple[float, float]:
        """E(Z | X) = slope·X + intercept."""
        branches = self.branches()
        slope = sum(branch.chance * _moments(branch.factor)[0] for branch in branches)
        return slope, sum(branch.chance * _moments(branch.offset)[0] for branch in branches)

    def _answer_moments(self, x: Distribution) -> tuple[float, float]:
        parts = [(branch.chance, *branch.moments(x)) for branch in self.branches()]
        overall = sum(chance * mean for chance, mean, _ in parts)
        return overall, sum(chance * (var + (mean - overall) ** 2) for chance, mean, var in parts)
