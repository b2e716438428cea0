"""Regressions of the hidden trait or quantity on covariates."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mcengine._utils.validation import Floats, Ints
from mcengine.designs import FitTest
from mcengine.designs.intervals import Terms, doubt_about_mean, student, welch_df
from mcengine.designs.sample import Sample
from mcengine.errors import InputError
from mcengine.surveys.likelihoods import ListLikelihood, YesNoLikelihood
from mcengine.surveys.newton import Likelihood, maximise

_LARGEST_LOG_ODDS_SE = 0.5


class Regression(NamedTuple):
    """A row of coefficients for the sensitive item and, where the neutral items have a model, one for them."""

    estimate: Floats
    se: Floats
    df: Floats | None = None
    """For Student's intervals, in place of normal ones."""
    log_likelihood: float | None = None
    fit_test: FitTest | None = None
    doubts: Sequence[str | None] = ()
    """For each term of the sensitive item, why its interval is unreliable, if it is."""
    moment: "Regression | None" = None
    """An estimate of the sensitive item's coefficients that assumes less, whose intervals are held too."""

    def limits(self, z: float) -> tuple[Floats, Floats]:
        reach = self.se * (z if self.df is None else student(z, self.df))
        lower, upper = self.estimate - reach, self.estimate + reach
        if self.moment is not None:
            least, greatest = self.moment.limits(z)
            lower[0], upper[0] = np.minimum(lower[0], least[0]), np.maximum(upper[0], greatest[0])
        return lower, upper


def linear(sample: Sample, x: Floats, scored: Sequence[tuple[Ints, Floats]] = ()) -> Regression:
    """Least squares on each group's scores, or on `scored`, summed. The errors are HC3, since variances differ."""
    estimates, variances, terms = [], [], []
    for rows, scores in scored or sample.scored():
        root = np.ones(rows.size) if sample.weights is None else np.sqrt(sample.weights[rows])
        q, r = np.linalg.qr(x[rows] * root[:, None])
        spare = 1 - np.einsum("ij,ij->i", q, q)
        if spare.min() < 1e-9 or first_redundant(r) is not None:
            raise InputError("a term is fixed by one respondent, or none, within a group. Drop it or merge its levels")
        projection, target = np.linalg.solve(r, q.T), scores * root
        residuals = (target - q @ (q.T @ target)) / spare
        estimates.append(projection @ target)
        variances.append(projection**2 @ residuals**2)
        terms.append([Terms(weights * root, residuals / root) for weights in projection])
    sizes = np.array([[own.size for own in part] for part in terms])
    parts = [(np.sum(estimates, axis=0), np.sum(variances, axis=0), welch_df(variances, list(sizes)))]
    if "ml" in sample.design.regressions():
        # The second sample is then the control group, whose scores are its counts negated.
        parts.append((-estimates[1], variances[1], np.maximum(sizes[1] - 1, 1)))
    estimate, variance, df = np.swapaxes(parts, 0, 1)
    doubts = [doubt_about_mean(own) for own in zip(*terms, strict=True)]
    return Regression(estimate, np.sqrt(variance), df, doubts=doubts)


def first_redundant(r: Floats) -> int | None:
    """From the R of a QR decomposition, the first column that those before it already give."""
    is_redundant = np.abs(np.diag(r)) <= 1e-9 * np.linalg.norm(r, axis=0)[: len(r)]
    return int(is_redundant.argmax()) if is_redundant.any() else None


def logistic(sample: Sample, x: Floats) -> Regression:
    """The logit of the trait's probability is linear."""
    return _likeliest(YesNoLikelihood(sample, x), 1, sample)[1]


def of_list(sample: Sample, x: Floats) -> Regression:
    """The trait is logistic and, independently given the covariates, the neutral count has the design's family."""
    likelihood = ListLikelihood(sample, x)
    point, found = _likeliest(likelihood, 2, sample)
    found = found._replace(fit_test=likelihood.fit_test(point))
    if sample.design.names_model:
        return found
    # One step of nonlinear least squares, which needs no independence, from the maximum.
    chances, misses = likelihood.residuals(point)
    scored = [(rows, sign * misses[rows]) for (rows, _), sign in zip(sample.answers(), (1, -1), strict=True)]
    step = linear(sample, x * (chances * (1 - chances))[:, None], scored)
    return found._replace(moment=step._replace(estimate=found.estimate + step.estimate))


REGRESSIONS: dict[str, Callable[..., Regression]] = {"linear": linear, "logistic": logistic, "ml": of_list}
"""By the names that `Design.regressions` gives."""


def _likeliest(likelihood: Likelihood, equations: int, sample: Sample) -> tuple[Floats, Regression]:
    point, at = maximise(likelihood)
    n, inverse = likelihood.shares.size, np.linalg.inv(at.information)
    covariance = inverse / n
    if sample.weights is not None:
        influence = inverse @ (at.scores * likelihood.shares)
        covariance = influence @ influence.T * n / (n - 1)
    back = np.kron(np.eye(equations), likelihood.to_terms)
    estimate, variance = back @ point[: len(back)], np.diag(back @ covariance[: len(back), : len(back)] @ back.T)
    value, k = float(at.values.sum()) if sample.weights is None else None, len(likelihood.basis)
    se = np.sqrt(variance).reshape(equations, -1)
    # How each respondent's log odds move when a coefficient moves by its error, and the others follow.
    moves = (likelihood.to_terms @ covariance[:k, :k] / se[0, :, None]) @ likelihood.basis
    typical = np.sqrt(((moves * moves) ** 2).sum(axis=1) / (moves * moves).sum(axis=1))
    doubt = "the answers fix the log odds only to ±{:.2g}, too loosely for a normal interval"
    doubts = [doubt.format(move) if move > _LARGEST_LOG_ODDS_SE else None for move in typical]
    return point, Regression(estimate.reshape(equations, -1), se, log_likelihood=value, doubts=doubts)
