"""What each compiled kernel of `mcengine.designs` computes, in plain NumPy and SciPy.

A kernel that draws is defined by its distribution, and one that maximises by its likelihood and a general optimiser.
`masks` has a row for each of two samples: its chance of adding one to the neutral count is intercept + slope·π.
"""

import numpy as np
from scipy import optimize, special, stats

STARTS = (0.03, 0.5, 0.97)


def uniform(state, n):
    """The middle of the one in 2⁵² equal parts of (0, 1) that each of SFC64's words falls into."""
    bits = np.random.SFC64()
    bits.state = bits.state | {"state": {"state": state}}
    return (bits.random_raw(n) // 2**12 + 0.5) / 2**52


def normal(mean, sd):
    return stats.norm(mean, sd)


def gamma(shape, scale):
    return stats.gamma(shape, scale=scale)


def multinomial(size, chances):
    return stats.multinomial(size, chances)


def row_moments(values):
    return values.mean(axis=1), values.var(axis=1, ddof=1) / values.shape[1]


def mean_scores(surveys, table):
    """By survey and question, the mean of the respondents' scores, its variance, and their number."""
    found = np.empty((3, *surveys.shape[:2]))
    for survey, question in np.ndindex(surveys.shape[:2]):
        scores = table[question].repeat(surveys[survey, question].astype(int))
        found[:, survey, question] = scores.mean(), scores.var(ddof=1) / scores.size, scores.size
    return found


def answer_chances(masks, prevalence, pmf):
    """For each sample, of the answers from 0 to one above the highest neutral count."""
    return np.array([np.convolve(pmf, [1 - z, z]) for z in masks @ [1, prevalence]])


def free_log_likelihood(counts, masks, prevalence, pmf):
    return special.xlogy(counts, np.maximum(answer_chances(masks, prevalence, pmf), 1e-300)).sum()


def best_pmf(counts, masks, prevalences, steps=300):
    """For each prevalence, the likeliest distribution of the neutral count, by EM."""
    z = (masks[:, 0] + np.multiply.outer(prevalences, masks[:, 1]))[:, :, None]
    pmf = np.full((len(z), 1, counts.shape[1] - 1), 1 / (counts.shape[1] - 1))
    for _ in range(steps):
        chances = np.zeros((len(z), *counts.shape))
        chances[..., :-1] += (1 - z) * pmf
        chances[..., 1:] += z * pmf
        ratios = counts / np.maximum(chances, 1e-300)
        pmf = pmf * ((1 - z) * ratios[..., :-1] + z * ratios[..., 1:]).sum(axis=1, keepdims=True) / counts.sum()
    return pmf[:, 0]


def free_profile(counts, masks, prevalences):
    """The log-likelihood at each prevalence's `best_pmf`. Each step of EM is a lower bound."""
    pmfs = best_pmf(counts, masks, prevalences)
    return [free_log_likelihood(counts, masks, *pair) for pair in zip(prevalences, pmfs, strict=True)]


def count_pmf(width, mean, alpha):
    """Of a count with variance mean + α·mean², along a last axis: Poisson, negative binomial or binomial."""
    mean, alpha, below = mean[..., None], alpha[..., None], np.arange(width - 1)
    alpha = np.where(np.abs(alpha) > 1e-100, alpha, 1e-100)
    ratios = np.maximum(1 + alpha * below, 0) * mean / (1 + alpha * mean) / (below + 1)
    return np.concatenate([np.exp(-np.log1p(alpha * mean) / alpha), ratios], axis=-1).cumprod(axis=-1)


def count_log_likelihood(counts, masks, prevalence, means, alphas):
    """`counts` goes by control variable, sample and answer. The parameters may have a leading axis of points."""
    plain = count_pmf(counts.shape[2], np.asarray(means, float), np.asarray(alphas, float))[..., None, :]
    plus_one = np.zeros_like(plain)
    plus_one[..., 1:] = plain[..., :-1]
    z = (masks[:, 0] + np.multiply.outer(prevalence, masks[:, 1]))[..., None, :, None]
    return (counts * np.log(np.maximum((1 - z) * plain + z * plus_one, 1e-300))).sum(axis=(-3, -2, -1))


def count_maximum(counts, masks, highest_mean, alphas=None):
    """The greatest log-likelihood that SciPy finds. Unless `alphas` are given, they are fitted too."""
    controls, fitted_alphas = len(counts), len(counts) if alphas is None else 0
    bounds = np.array([(0, 1), *[(1e-9, highest_mean)] * controls, *[(0, 100)] * fitted_alphas])
    answer_means = counts.sum(axis=1) @ np.arange(counts.shape[2]) / counts.sum(axis=(1, 2))

    def loss_and_slope(x):  # SciPy's own differences, but all in one call
        steps = np.where(x + 1e-8 < bounds[:, 1], 1e-8, -1e-8)
        points = np.vstack([x, x + np.diag(steps)])
        means, rest = points[:, 1 : 1 + controls], points[:, 1 + controls :]
        losses = -count_log_likelihood(counts, masks, points[:, 0], means, rest if alphas is None else alphas)
        return losses[0], (losses[1:] - losses[0]) / steps

    guesses = ([start, *np.clip(answer_means - start / 2, 0.1, 2.9), *[start] * fitted_alphas] for start in STARTS)
    return max(-optimize.minimize(loss_and_slope, guess, jac=True, bounds=bounds).fun for guess in guesses)


def density(family, x, mean, var):
    if family == "normal":
        return np.exp(-((x - mean) ** 2) / (2 * var)) / np.sqrt(2 * np.pi * var)
    positive = np.maximum(x, 1e-300)
    if family == "gamma":
        shape = mean**2 / var
        logs = shape * np.log(positive * shape / mean) - positive * shape / mean - special.gammaln(shape)
    else:
        spread = np.log1p(var / mean**2)
        logs = -((np.log(positive / mean) + spread / 2) ** 2) / (2 * spread) - np.log(2 * np.pi * spread) / 2
    return np.where(x > 0, np.exp(logs - np.log(positive)), 0)


def continuous_maximum(family, answers, shifts, prevalence=None):
    """The greatest log-likelihood that SciPy finds, over all prevalences or at one. The trait adds `shifts`."""

    def loss(x):
        share, mean, var = x
        without, carrier = density(family, answers, mean, var), density(family, answers - shifts, mean, var)
        return -np.log(np.maximum((1 - share) * without + share * carrier, 1e-300)).sum()

    starts, shares = (STARTS, (0, 1)) if prevalence is None else ([prevalence], (prevalence, prevalence))
    bounds = [shares, (0.1, 100), (0.01, 1000)]
    guesses = ([start, answers.mean(), answers.var()] for start in starts)
    return max(-optimize.minimize(loss, guess, bounds=bounds, tol=1e-13).fun for guess in guesses)
