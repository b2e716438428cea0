"""The likelihoods of regressions of a hidden trait: on yes/no answers, and on a list's counts."""

from typing import Any

import numpy as np
import scipy

from mcengine._utils.validation import Floats, Ints
from mcengine.designs import FitTest
from mcengine.designs.fit_tests import class_features, pseudo_inverse
from mcengine.designs.sample import Sample
from mcengine.surveys.newton import Evaluation, Likelihood


class YesNoLikelihood(Likelihood):
    def __init__(self, sample: Sample, x: Floats) -> None:
        super().__init__(sample, x)
        design: Any = sample.design
        (question,), answers = design.questions(), sample.responses.answers.astype(np.intp)
        with np.errstate(divide="ignore"):
            self._without, self._carrier = np.log(question.without)[answers], np.log(question.carrier)[answers]
        self.ridge = np.zeros(len(self.basis))

    def at(self, point: Floats) -> Evaluation:
        values, prior, posterior = _mixture(point @ self.basis, self._without, self._carrier)
        information = (self.basis * (self.shares * (prior * (1 - prior) - posterior * (1 - posterior)))) @ self.basis.T
        return Evaluation(values, (posterior - prior) * self.basis, information, self._without, self._carrier)


class ListLikelihood(Likelihood):
    """A neutral count y has a chance in proportion to C(items, y)·exp(y·x'ψ + δ[y]).

    With no δ that is Imai's (2011) binomial logistic model. A free distribution has one for each count between the
    least and the greatest. The parameters are the trait's coefficients, ψ and δ.
    """

    def __init__(self, sample: Sample, x: Floats) -> None:
        super().__init__(sample, x)
        design: Any = sample.design
        self._answers, self._treated = sample.responses.answers.astype(np.intp), np.asarray(sample.responses.group)
        (self._family,), counts = design.fitted_families(), np.arange(design.items + 1)
        self._with_delta = counts[:0]
        if self._family == "free":
            prevalence = float(design.moment(sample.survey).estimate[0].clip(0.01, 0.99))
            (pmf,) = design.observed_pmfs(sample.survey, prevalence)
            least, greatest = np.flatnonzero(pmf * len(x) > 1e-3)[[0, -1]]
            counts, self._with_delta = counts[least : greatest + 1], counts[least + 1 : greatest]
        # Two more rows, of chance 0, stand for one count too many and, as row −1, one too few.
        self._log_ways = np.full(design.items + 3, -1e6)
        self._log_ways[counts] = np.log(scipy.special.comb(design.items, counts))
        self._counts = np.arange(design.items + 3.0)[:, None]
        # A count that nobody has would send its δ to minus infinity.
        self.ridge = np.append(np.zeros(2 * len(self.basis)), np.full(self._with_delta.size, 0.01 / len(x)))

    def at(self, point: Floats) -> Evaluation:
        basis, shares, k = self.basis, self.shares, len(self.basis)
        logit, log_pmf, pmf = self._predict(point)
        without, carrier = self._logs(self._answers, log_pmf)
        values, prior, posterior = _mixture(logit, without, carrier)
        # Louis's (1982) identity: the information with the trait known, less the variance that its doubt adds.
        centred, free = self._counts - (pmf * self._counts).sum(axis=0), pmf[self._with_delta]
        cross = (basis * shares) @ (free * centred[self._with_delta]).T
        information = np.zeros((point.size, point.size))
        information[:k, :k] = (basis * (shares * prior * (1 - prior))) @ basis.T
        of_items = (basis * (shares * (pmf * centred**2).sum(axis=0))) @ basis.T
        of_deltas = np.diag(free @ shares) - (free * shares) @ free.T
        information[k:, k:] = np.block([[of_items, cross], [cross.T, of_deltas]])
        scores, change = self._scores(self._answers, pmf, prior, posterior)
        information -= (change * (shares * posterior * (1 - posterior))) @ change.T
        return Evaluation(values, scores, information, without, carrier)

    def residuals(self, point: Floats) -> tuple[Floats, Floats]:
        """Each respondent's chance of the trait, and their count less its expected value."""
        logit, _, pmf = self._predict(point)
        chances = scipy.special.expit(logit)
        return chances, self._answers - (pmf * self._counts).sum(axis=0) - self._treated * chances

    def fit_test(self, point: Floats) -> FitTest:
        """As in `designs.fit_tests`, of each group's counts summed over the covariates."""
        logit, log_pmf, pmf = self._predict(point)
        weights, is_in = self.shares * self.shares.size, np.array([self._treated == 1, self._treated == 0])
        counts, sizes, design_effect = np.arange(len(pmf) - 1), is_in @ weights, np.mean(weights**2)
        answers = [np.full(logit.size, y) for y in counts]
        mixtures = [_mixture(logit, *self._logs(own, log_pmf)) for own in answers]
        chances = np.exp([values for values, _, _ in mixtures])
        expected = (is_in * weights) @ chances.T
        seen = np.array([np.bincount(self._answers, weights * rows, counts.size) for rows in is_in])
        features = class_features(expected / design_effect, np.outer(np.array([1, -1]) / sizes, counts))
        covariance = np.zeros((features.shape[1],) * 2)
        for table, squares in zip(features, is_in * weights**2, strict=True):
            covariance += table @ (np.diag(chances @ squares) - (chances * squares) @ chances.T) @ table.T
        # The features' covariances with the scores, and the scores' own: by the weights, and by their squares.
        crossed, informations = np.zeros((2, len(covariance), point.size)), np.zeros((2, point.size, point.size))
        for y, (_, prior, posterior) in enumerate(mixtures):
            scores = self._scores(answers[y], pmf, prior, posterior)[0]
            weighted = scores * (chances[y] * np.array([weights, weights**2]))[:, None]
            crossed += features[:, :, y].T @ (is_in @ weighted.swapaxes(1, 2))
            informations += weighted @ scores.T
        pull, totals = crossed[0] @ pseudo_inverse(informations[0]), np.einsum("gfa,ga->f", features, expected)
        scales = np.sqrt(np.append(totals[:-1] * design_effect, covariance[-1, -1]))
        covariance += pull @ informations[1] @ pull.T - pull @ crossed[1].T - crossed[1] @ pull.T
        return FitTest.of(self._family, np.einsum("gfa,ga->f", features, seen - expected), covariance, scales)

    def _predict(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """Each respondent's logit of the trait, and their distribution of the neutral count with its logarithm."""
        trait, item, deltas = np.split(point, [len(self.basis), 2 * len(self.basis)])
        log_ways = self._log_ways.copy()
        log_ways[self._with_delta] += deltas
        log_pmf = log_ways[:, None] + self._counts * (item @ self.basis)
        log_pmf -= log_pmf.max(axis=0)
        pmf = np.exp(log_pmf)
        totals = pmf.sum(axis=0)
        return trait @ self.basis, log_pmf - np.log(totals), pmf / totals

    def _logs(self, answers: Ints, log_pmf: Floats) -> tuple[Floats, Floats]:
        """Of each answer's chance without the trait and with it."""
        rows = np.arange(answers.size)
        return log_pmf[answers, rows], log_pmf[answers - self._treated, rows]

    def _scores(self, answers: Ints, pmf: Floats, prior: Floats, posterior: Floats) -> tuple[Floats, Floats]:
        """The scores, and how those that a known trait would give change with it."""
        plain, lowered = (neutral == self._with_delta[:, None] for neutral in (answers, answers - self._treated))
        change = np.vstack([self.basis, -self._treated * self.basis, 1.0 * lowered - plain])
        excess = answers - (pmf * self._counts).sum(axis=0)
        without = np.vstack([-prior * self.basis, excess * self.basis, plain - pmf[self._with_delta]])
        return without + posterior * change, change


def _mixture(logit: Floats, without: Floats, carrier: Floats) -> tuple[Floats, Floats, Floats]:
    """From log-probabilities of an answer: that of the mixture, and P(trait) before and after the answer."""
    value = np.logaddexp(without, carrier + logit) + scipy.special.log_expit(-logit)
    return value, scipy.special.expit(logit), scipy.special.expit(logit + carrier - without)
