"""Designs for a quantity. All of them answer Z = A·X + B, with A and B from the randomising device."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from mcengine._utils.validation import MAX_SAMPLE_SIZE, Floats, one_of, whole_number
from mcengine.designs.branches import Branch, calibration, moments_of
from mcengine.designs.deconvolution import hidden_share
from mcengine.designs.design import Design, Fit, Responses, plotting_positions
from mcengine.designs.disclosure import disclosure
from mcengine.designs.distributions import Distribution
from mcengine.designs.draws import Draws
from mcengine.designs.intervals import student
from mcengine.designs.moments import row_moments
from mcengine.designs.populations import Quantity
from mcengine.designs.quantiles import quantiles
from mcengine.designs.sample import Sample
from mcengine.errors import InputError


class QuantitativeDesign(Design):
    """The base class of the designs for a quantity X.

    A subclass lists its `branches`, and everything else follows from them.

    Examples
    --------
    >>> class Doubled(mc.designs.QuantitativeDesign):
    ...     name = "doubled"
    ...     p: float
    ...
    ...     def branches(self):
    ...         return [mc.designs.Branch(self.p, factor=2), mc.designs.Branch(1 - self.p)]
    >>> Doubled(p=0.5).estimate([3, 6, 9]).estimate
    4.0
    """

    population = Quantity
    takes_support = True
    has_score_quantiles = True

    @abstractmethod
    def branches(self) -> list[Branch]:
        """List the outcomes of the randomising device.

        Returns
        -------
        list of Branch
            Their chances add up to 1.

        Examples
        --------
        >>> design = mc.designs.Greenberg(p=0.7, mu_y=4, var_y=1.578)
        >>> [round(branch.chance, 1) for branch in design.branches()]
        [0.7, 0.3]
        """

    def surveys(self, population: Quantity, n: int, draws: Draws) -> Floats:
        """A row of `n` answers for each stream."""
        return self.respond(population.distribution.sample(draws, n), draws)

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
        """The mean score, with Student's interval."""
        answer, variance = row_moments(surveys)
        mean, se = self.scores(answer), np.sqrt(variance) / abs(self._calibration()[0])
        reach = student(z, surveys.shape[1] - 1) * se
        return [Fit(mean, se, mean - reach, mean + reach)] * len(estimators)

    def score_samples(self, surveys: Floats) -> list[Floats]:
        return [self.scores(surveys)]

    def representative_samples(self, population: Quantity, n: int, kind: Any) -> list[Floats]:
        return [self.representative_sample(population, n, kind)]

    def as_survey(self, responses: Responses) -> Floats:
        return responses.answers[None]

    def as_responses(self, survey: Floats, rng: np.random.Generator) -> Floats:
        return survey[0]

    def protection(self, population: Quantity) -> float:
        """E Var(X | Z)/Var(X), the share of X's variance that the answer leaves hidden, to 0.0001."""
        self.check_complete()
        return disclosure(self.taken_branches(), population.distribution).protection

    def exposure(self, population: Quantity) -> float:
        """Measure how surely the answers of the most exposed tenth are their true values.

        Parameters
        ----------
        population : Quantity
            Whom the survey asks.

        Returns
        -------
        float
            The mean over that tenth of P(the answer is the true value | answer), to 0.001.

        Examples
        --------
        >>> population = mc.designs.Quantity(mu_x=4, var_x=2.5)
        >>> round(mc.designs.Greenberg(p=0.7, mu_y=4, var_y=2.5).exposure(population), 2)
        0.7
        """
        self.check_complete()
        return disclosure(self.taken_branches(), population.distribution).exposure

    def variance(self, population: Quantity) -> float:
        """The variance of one score, which is n times that of the estimate."""
        return self._answer_moments(population.distribution)[1] / self._calibration()[0] ** 2

    def privacy(self, population: Quantity) -> float:
        """Compute Δ, the mean squared difference between the answer and the true value.

        The answer is first put on the scale on which the answers that depend on X are unbiased.

        Parameters
        ----------
        population : Quantity
            Whom the survey asks.

        Returns
        -------
        float
            In the squared unit of X.

        References
        ----------
        .. [1] Alghamdi, F. M., Coolen, F. P. A. and Coolen-Maturi, T. Reproducibility of estimates based on randomised
           response methods.

        Examples
        --------
        >>> design = mc.designs.Greenberg(p=0.7, mu_y=4, var_y=1.578)
        >>> population = mc.designs.Quantity(mu_x=4, var_x=2.5)
        >>> round(design.privacy(population), 4)
        1.2234
        """
        self.check_complete()
        branches, total = self.taken_branches(), 0.0
        slope, intercept = calibration([branch for branch in branches if branch.is_telling])
        for branch in branches:
            (a, var_a), (b, var_b) = moments_of(branch.factor), moments_of(branch.offset)
            bias = (a - slope) * population.mu_x + b - intercept
            variance = (a - slope) ** 2 * population.var_x + var_a * (population.var_x + population.mu_x**2) + var_b
            total += branch.chance * (bias**2 + variance)
        return total / slope**2

    def observed_privacy(self, sample: Sample, moment: Mapping[str, float]) -> Iterator[dict[str, Any]]:
        if unset := self.unset():
            raise InputError(f"it needs {' and '.join(unset)}")
        # Δ needs only two moments. A score's variance is linear in that of the hidden values, which gives the latter.
        _, seen = sample.moments(*sample.scored()[0])
        once, twice = (self.variance(Quantity(mu_x=moment["estimate"], var_x=k * (seen or 1.0))) for k in (1, 2))
        if twice <= once or not (var_x := seen * (1 + (seen - once) / (twice - once))) > 0:
            raise InputError("the answers vary less than the design's own noise")
        yield {"delta": self.privacy(Quantity(mu_x=moment["estimate"], var_x=var_x))}
        answers = sample.responses.answers
        weights = np.ones(answers.size) if sample.weights is None else sample.weights
        yield hidden_share(self.taken_branches(), answers, weights)

    def representative_sample(self, population: Quantity, n: int, kind: Literal["exact", "normal"] = "exact") -> Floats:
        """Compute the i/(n + 1) quantiles of the score.

        Parameters
        ----------
        population : Quantity
            Whom the survey asks.
        n : int
            How many.
        kind : {"exact", "normal"}, default "exact"
            Those of the score itself, or of a normal with its mean and variance.

        Returns
        -------
        ndarray
            The `n` scores, in ascending order.

        References
        ----------
        .. [1] Alghamdi, F. M., Coolen, F. P. A. and Coolen-Maturi, T. Reproducibility of estimates based on randomised
           response methods.

        Examples
        --------
        >>> design = mc.designs.Greenberg(p=0.7, mu_y=4, var_y=1.578)
        >>> population = mc.designs.Quantity(mu_x=4, var_x=2.5)
        >>> design.representative_sample(population, 3).round(2)
        array([2.58, 4.  , 5.42])
        """
        shares = plotting_positions(whole_number("n", n, 2, MAX_SAMPLE_SIZE))
        if one_of("representative", kind, ("exact", "normal")) == "normal":
            return Distribution("normal", population.mu_x, self.variance(population)).quantile(shares)
        return self.score_quantiles(population, shares)

    def score_quantiles(self, population: Quantity, shares: Floats) -> Floats:
        """For ascending shares strictly between 0 and 1."""
        x, is_rising = population.distribution, self._calibration()[0] > 0
        mean, variance = self._answer_moments(x)
        answer_shares = shares if is_rising else 1 - shares[::-1]
        found = quantiles(lambda z: self._cdf(x, z), mean, math.sqrt(variance), answer_shares)
        return np.sort(self.scores(found.clip(*self._answer_ends(x))))

    def score_limits(self, population: Quantity | None) -> list[tuple[float, float]]:
        if population is None:
            return super().score_limits(population)
        low, high = sorted(self.scores(np.array(self._answer_ends(population.distribution))).tolist())
        return [(low, high)]

    def taken_branches(self) -> tuple[Branch, ...]:
        """Those that have a chance."""
        return tuple(branch for branch in self.branches() if branch.chance > 0)

    def _cdf(self, x: Distribution, z: Floats) -> Floats:
        return sum((branch.chance * branch.cdf(x, z) for branch in self.taken_branches()), np.zeros(z.size))

    def _answer_ends(self, x: Distribution) -> tuple[float, float]:
        lows, highs = zip(*(branch.ends(x) for branch in self.taken_branches()), strict=True)
        return min(lows), max(highs)

    def _calibration(self) -> tuple[float, float]:
        """E(Z | X) = slope·X + intercept."""
        slope, intercept = calibration(self.branches())
        if math.isnan(slope + intercept):
            raise InputError(f"An estimate with this design needs {' and '.join(self.unset())}.")
        return slope, intercept

    @model_validator(mode="after")
    def _check_branches(self) -> Self:
        self.check_parameters()
        branches = self.branches()
        if not (isinstance(branches, list | tuple) and all(isinstance(branch, Branch) for branch in branches)):
            raise InputError("branches() must return a list of mc.designs.Branch.")
        total = sum(branch.chance for branch in branches)
        if abs(total - 1) > 1e-9:
            raise InputError(f"The branches' chances add up to {total:.10g}. They must add up to 1.")
        slopes = np.maximum([branch.chance for branch in branches], 0) * [moments_of(b.factor)[0] for b in branches]
        if abs(slopes.sum()) <= 1e-12 * np.abs(slopes).sum():
            raise InputError("The branches' factors average 0, so the answers would say nothing of the mean.")
        return self

    def check_parameters(self) -> None:
        """Refuse, by the parameters' own names, what `branches` would refuse in general terms."""

    def _answer_moments(self, x: Distribution) -> tuple[float, float]:
        self.check_complete()
        parts = [(branch.chance, *branch.moments(x)) for branch in self.branches()]
        overall = sum(chance * mean for chance, mean, _ in parts)
        return overall, sum(chance * (var + (mean - overall) ** 2) for chance, mean, var in parts)
