"""Regressions of the hidden trait or quantity on covariates."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from mcengine.designs import ItemCount
from mcengine.designs.yes_no import OneQuestionDesign
from mcengine.errors import InputError
from mcengine.surveys.sample import Sample
from mcengine.validation import Floats

# From the linear predictors: each respondent's log-likelihood, and its first and second derivatives by them.
Terms = Callable[[Floats], tuple[Floats, Floats, Floats]]


class Regression(NamedTuple):
    """A row of coefficients for the sensitive item and, where the neutral items have a model, one for them."""

    estimate: Floats
    se: Floats
    log_likelihood: float | None = None


def regressions_for(sample: Sample) -> dict[str, Callable[[Sample, Floats], Regression]]:
    if isinstance(sample.design, OneQuestionDesign):
        return {"logistic": logistic}
    return {"linear": linear, "ml": imai} if type(sample.design) is ItemCount else {"linear": linear}


def linear(sample: Sample, x: Floats) -> Regression:
    """Least squares on each sample's scores, summed. The errors are HC3, since scores differ in variance."""
    parts = []
    for rows, scores in sample.scored():
        root = np.ones(rows.size) if sample.weights is None else np.sqrt(sample.weights[rows])
        q, r = np.linalg.qr(x[rows] * root[:, None])
        spare = 1 - np.einsum("ij,ij->i", q, q)
        if spare.min() < 1e-9 or first_redundant(r) is not None:
            raise InputError("a term is fixed by one respondent, or none, within a group. Drop it or merge its levels")
        projection, target = np.linalg.solve(r, q.T), scores * root
        parts.append((projection @ target, projection**2 @ ((target - q @ (q.T @ target)) / spare) ** 2))
    estimate, variance = np.sum(parts, axis=0)
    if type(sample.design) is not ItemCount:
        return Regression(estimate[None], np.sqrt(variance)[None])
    return Regression(np.array([estimate, -parts[1][0]]), np.sqrt([variance, parts[1][1]]))


def first_redundant(r: Floats) -> int | None:
    """From the R of a QR decomposition, the first column that those before it already give."""
    is_redundant = np.abs(np.diag(r)) <= 1e-9 * np.linalg.norm(r, axis=0)[: len(r)]
    return int(is_redundant.argmax()) if is_redundant.any() else None


def logistic(sample: Sample, x: Floats) -> Regression:
    """The logit of the trait's probability is linear."""
    assert isinstance(sample.design, OneQuestionDesign)
    (question,), answers = sample.design.questions(), sample.responses.answers.astype(np.intp)
    with np.errstate(divide="ignore"):
        without, carrier = np.log(question.without)[answers], np.log(question.carrier)[answers]

    def terms(linear: Floats) -> tuple[Floats, Floats, Floats]:
        value, prior, posterior = _mixture(linear[0], without, carrier)
        return value, (posterior - prior)[None], (posterior * (1 - posterior) - prior * (1 - prior))[None, None]

    return _maximise(terms, 1, x, sample.weights)


def imai(sample: Sample, x: Floats) -> Regression:
    """The trait is logistic and, independently given the covariates, the neutral count is binomial logistic."""
    assert isinstance(sample.design, ItemCount)
    items, count, treated = sample.design.items, sample.responses.answers, np.asarray(sample.responses.group)
    with np.errstate(divide="ignore"):
        without, carrier = (np.log(scipy.special.comb(items, neutral)) for neutral in (count, count - treated))

    def terms(linear: Floats) -> tuple[Floats, Floats, Floats]:
        trait, item = linear
        value, prior, posterior = _mixture(trait, without, carrier - treated * item)
        chance, doubt = scipy.special.expit(item), posterior * (1 - posterior)
        cross = -treated * doubt
        return (
            value + count * item + items * scipy.special.log_expit(-item),
            np.array([posterior - prior, count - treated * posterior - items * chance]),
            np.array([[doubt - prior * (1 - prior), cross], [cross, -cross - items * chance * (1 - chance)]]),
        )

    return _maximise(terms, 2, x, sample.weights)


def _mixture(logit: Floats, without: Floats, carrier: Floats) -> tuple[Floats, Floats, Floats]:
    """From log-probabilities of an answer: that of the mixture, and P(trait) before and after the answer."""
    value = np.logaddexp(without, carrier + logit) + scipy.special.log_expit(-logit)
    return value, scipy.special.expit(logit), scipy.special.expit(logit + carrier - without)


def _maximise(terms: Terms, equations: int, x: Floats, weights: Floats | None) -> Regression:
    """Newton's method in a trust region, on orthonormal covariates so that their units do not matter."""
    n, k = x.shape
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    q, r = np.linalg.qr(x)
    basis, back = np.ascontiguousarray(q.T) * n**0.5, np.kron(np.eye(equations), np.linalg.inv(r) * n**0.5)

    @functools.lru_cache(maxsize=1)
    def at(*point: float) -> tuple[float, Floats, Floats, Floats]:
        value, first, second = terms(np.reshape(point, (equations, k)) @ basis)
        information = -np.block([[(basis * (shares * entry)) @ basis.T for entry in row] for row in second])
        return -float(shares @ value), -((first * shares) @ basis.T).ravel(), information, first

    point = scipy.optimize.minimize(
        lambda point: at(*point)[:2],
        np.zeros(equations * k),
        jac=True,
        hess=lambda point: at(*point)[2],
        method="trust-exact",
        options={"gtol": 1e-9, "maxiter": 100},
    ).x
    loss, slope, information, first = at(*point)
    # On the way to infinity the slope vanishes, but Newton's step does not.
    if not np.linalg.eigvalsh(information)[0] > 1e-9 or np.abs(np.linalg.solve(information, slope)).max() > 1e-3:
        raise InputError(
            "the likelihood has no finite maximum. For some respondents the answers point to a probability of 0 or 1, "
            "as when fewer say yes than the design forces. Use fewer terms, or the interval of the prevalence"
        )
    inverse = np.linalg.inv(information)
    covariance = inverse / n
    if weights is not None:
        influence = inverse @ ((first * shares)[:, None] * basis).reshape(-1, n)
        covariance = influence @ influence.T * n / (n - 1)
    estimate, variance = back @ (point - inverse @ slope), np.diag(back @ covariance @ back.T)
    return Regression(estimate.reshape(-1, k), np.sqrt(variance).reshape(-1, k), -n * loss if weights is None else None)
