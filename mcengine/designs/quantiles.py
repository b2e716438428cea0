"""Quantiles of a continuous distribution that is known by its distribution function."""

from collections.abc import Callable

import numpy as np
import scipy

from mcengine._utils.validation import Floats

_PIECE = 8192
_TOLERANCE = 1e-12


def quantiles(cdf: Callable[[Floats], Floats], mean: float, sd: float, shares: Floats) -> Floats:
    """Solve cdf(z) = share for ascending shares.

    SciPy's vectorised root finder costs milliseconds a call, which is more than a light cell's whole work.
    """
    # By Cantelli's inequality, no quantile lies outside this table.
    reach = np.arcsinh(1.01 / np.sqrt(min(shares[0], 1 - shares[-1])))
    table = mean + sd * np.sinh(np.linspace(-reach, reach, 48 + min(shares.size // 8, _PIECE)))

    def probit(z: Floats) -> Floats:
        return scipy.special.ndtri(np.clip(cdf(z), 1e-12, 1 - 1e-12))

    levels = np.maximum.accumulate(probit(table))
    pieces = np.split(scipy.special.ndtri(shares), range(_PIECE, shares.size, _PIECE))
    return np.concatenate([_solve(probit, table, levels, targets, sd) for targets in pieces])


def _solve(probit: Callable[[Floats], Floats], table: Floats, levels: Floats, targets: Floats, sd: float) -> Floats:
    """Secant steps inside a bracket, on the probit scale where most distributions are nearly straight."""
    above = np.searchsorted(levels, targets)
    low, high = table[above - 1], table[above]
    older, older_miss = low, levels[above - 1] - targets
    newer, newer_miss = high, levels[above] - targets
    roots, open_ones = np.empty_like(targets), np.arange(targets.size)
    for step in range(200):
        with np.errstate(divide="ignore", invalid="ignore"):
            secant = newer - newer_miss * (newer - older) / (newer_miss - older_miss)
        halve = ~((low <= secant) & (secant <= high)) | (step > 6 and step % 2 == 1)
        roots[open_ones] = guess = np.where(halve, (low + high) / 2, secant)
        is_close = (np.abs(newer_miss) < 1e-9) & ~halve & (np.abs(guess - newer) < 1e-9 * sd)
        going = ~is_close & (high - low > _TOLERANCE * sd + 1e-15 * np.abs(guess))
        if not going.any():
            break
        open_ones, older, older_miss = open_ones[going], newer[going], newer_miss[going]
        newer = guess[going]
        newer_miss = probit(newer) - targets[open_ones]
        low, high = np.where(newer_miss < 0, newer, low[going]), np.where(newer_miss < 0, high[going], newer)
    return roots
