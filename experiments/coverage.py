"""How often four confidence intervals for a share contain it."""

import numpy as np
from scipy import special

import mcengine as mc


def limits(interval, successes, n, level):
    z = special.ndtri((1 + level) / 2)
    if interval == "clopper_pearson":
        lower = special.betaincinv(successes, n - successes + 1, (1 - level) / 2)
        upper = special.betaincinv(successes + 1, n - successes, (1 + level) / 2)
        return np.where(successes == 0, 0, lower), np.where(successes == n, 1, upper)
    added = 0 if interval == "wald" else z**2
    centre = (successes + added / 2) / (n + added)
    if interval == "wilson":
        reach = z * np.sqrt(successes * (n - successes) / n + added / 4) / (n + added)
    else:
        reach = z * np.sqrt(centre * (1 - centre) / (n + added))
    return centre - reach, centre + reach


@mc.study(shared="interval", per_cell=lambda p: {"truth": p}, block=1000)
def coverage(rng, size, n, p, interval, level=0.95):
    successes = rng.binomial(n, p, size)
    lower, upper = np.transpose([limits(name, successes, n, level) for name in interval], (1, 2, 0))
    return {
        "estimate": successes / n,
        "ci_lower": lower,
        "ci_upper": upper,
        "covered": (lower <= p) & (p <= upper),
    }
