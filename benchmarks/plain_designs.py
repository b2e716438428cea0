"""The baseline for the designs: NumPy, vectorised across replications, and on counts wherever those are enough."""

import numpy as np

from mcengine import designs

Z = 1.96
_VALUES_AT_ONCE = 2**16


def estimates(design, population, n, runs):
    """The moment estimate, its standard error and a normal interval."""
    rng = np.random.default_rng(1)
    if hasattr(design, "score_table"):
        mean, variance = _from_counts(design, population, n, runs, rng)
    else:
        step = max(1, _VALUES_AT_ONCE // n)
        parts = [_from_answers(design, population, n, min(step, runs - done), rng) for done in range(0, runs, step)]
        mean, variance = np.hstack(parts)
    se = np.sqrt(variance)
    return mean, se, mean - Z * se, mean + Z * se


def _from_counts(design, population, n, runs, rng):
    questions, mean, variance = design.questions(), 0, 0
    for question, scores in zip(questions, design.score_table(questions[0].carrier.size), strict=True):
        size, chances = design.group_sizes(n)[question.group], question.chances(population.prevalence)
        counts = rng.multinomial(size, chances / chances.sum(), runs)
        first, second = counts @ scores / size, counts @ scores**2 / size
        mean, variance = mean + first, variance + np.maximum(second - first**2, 0) / (size - 1)
    return mean, variance


def _from_answers(design, population, n, runs, rng):
    if isinstance(design, designs.ContinuousItemCount):
        shape = (2, runs, n // 2)
        shifts = np.array([-design.shift, design.shift])[:, None, None]
        answers = _draw(design.distribution, shape, rng) + shifts * (rng.random(shape) < population.prevalence)
        return (answers.mean(axis=2) / shifts[..., 0]).mean(axis=0), answers.var(axis=2).sum(axis=0) / n
    x, (first, *others) = _draw(population.distribution, (runs, n), rng), design.branches()
    answers = _draw(first.factor, x.shape, rng) * x + _draw(first.offset, x.shape, rng)
    for branch in others:
        other = _draw(branch.factor, x.shape, rng) * x + _draw(branch.offset, x.shape, rng)
        answers = np.where(rng.random(x.shape) < branch.chance, other, answers)
    return design.scores(answers.mean(axis=1)), answers.var(axis=1) / n


def _draw(distribution, shape, rng):
    if not isinstance(distribution, designs.Distribution):
        return distribution
    if distribution.family == "gamma":
        return rng.gamma(distribution.mean**2 / distribution.var, distribution.var / distribution.mean, shape)
    return rng.normal(distribution.mean, distribution.var**0.5, shape)


def em(distribution, fits_size, frees_size, n, runs):
    """On histograms, dropping each replication once it moves by under 10⁻⁶. It gives no error or interval."""
    rng, y = np.random.default_rng(1), np.arange(16.0)
    plain = distribution.pmf(y)
    direct, masked = (
        rng.multinomial(n // 2, chances, (runs, 2)) * 1.0
        for chances in (plain, 0.8 * plain + 0.2 * distribution.pmf(y - 1))
    )
    mean = direct @ y / (n // 2)
    alpha = np.maximum(direct @ y**2 / (n // 2) - mean**2 - mean, 1e-6) / mean**2 * fits_size
    total, prevalence = (direct + masked) @ y, np.full(runs, 0.5)
    while prevalence.size:
        odds = (prevalence / (1 - prevalence))[:, None] * (1 / mean + alpha)
        weight = odds[:, :, None] * y
        carriers = masked * weight / (weight + (1 + alpha[:, :, None] * np.maximum(y - 1, 0) if fits_size else 1))
        each = carriers.sum(axis=2)
        before, prevalence, mean = prevalence, each.sum(axis=1) / n, (total - each) / n
        if frees_size:  # one Newton step on the expected counts
            counts = direct + masked - carriers
            counts[:, :, :-1] += carriers[:, :, 1:]
            beyond, size = n - counts.cumsum(axis=2), 1 / alpha
            terms = 1 / (size[:, :, None] + y)
            slope = (beyond * terms).sum(axis=2) - n * np.log1p(mean / size)
            curve = (beyond * terms**2).sum(axis=2) - n * mean / (size * (size + mean))
            alpha = 1 / np.clip(size + slope / np.abs(curve), size / 2, np.minimum(2 * size, 1e6))
        if not (going := np.abs(prevalence - before) > 1e-6).all():
            prevalence, mean, alpha, total, direct, masked = (
                a[going] for a in (prevalence, mean, alpha, total, direct, masked)
            )


def list_em(distribution, n, runs):
    """For a free distribution of the neutral count, with the same rule for stopping."""
    rng, plain = np.random.default_rng(1), np.append(distribution, 0)
    control, treated = (
        rng.multinomial(n // 2, chances, runs) * 1.0 for chances in (plain, 0.8 * plain + 0.2 * np.roll(plain, 1))
    )
    prevalence, pmfs = (
        np.full((runs, 1), 0.5),
        np.tile(np.append(np.full(distribution.size, 1 / distribution.size), 0), (runs, 1)),
    )
    while prevalence.size:
        with_trait = prevalence * np.roll(pmfs, 1, axis=1)
        carriers = treated * with_trait / (with_trait + (1 - prevalence) * pmfs + 1e-300)
        pmfs = (control + treated - carriers + np.roll(carriers, -1, axis=1)) / n
        before, prevalence = prevalence, carriers.sum(axis=1, keepdims=True) / (n // 2)
        if not (going := np.abs(prevalence - before)[:, 0] > 1e-6).all():
            prevalence, pmfs, control, treated = (a[going] for a in (prevalence, pmfs, control, treated))
