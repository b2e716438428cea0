"""Microseconds for each replication on one core, simulation included, beside EM vectorised across replications."""

import numpy as np
from scipy import stats
from timing import best_time, print_table

from mcengine.streams import Streams
from mcengine.studies.estimation import Estimation

RUNS = 10_000
POISSON = {"design": "kowalczyk_wieczorkowski", "control_mean": 2}
NB = POISSON | {"control": "negative_binomial", "control_mean": 4 / 3, "control_size": 2}


def ours(parameters, estimator, n=500, runs=RUNS):
    cell = Estimation().cell({"n": n, "prevalence": 0.2} | parameters, {"estimator": (estimator,)})
    return best_time(lambda: cell.run(Streams(b"benchmark", range(runs)))) / runs * 1e6


def numpy_em(law, fits_size, frees_size=False, n=500, runs=2000):
    """On histograms, dropping each replication once it moves by under 10⁻⁶. It gives no error or interval."""
    rng, y = np.random.default_rng(1), np.arange(16.0)
    plain = law.pmf(y)
    direct, masked = (
        rng.multinomial(n // 2, chances, (runs, 2)) * 1.0 for chances in (plain, 0.8 * plain + 0.2 * law.pmf(y - 1))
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


def versus(name, parameters, estimator, *em_arguments):
    fast, slow = ours(parameters, estimator), best_time(lambda: numpy_em(*em_arguments)) / 2000 * 1e6
    return [name, f"{fast:.1f}", f"{slow:.0f}", f"{slow / fast:.0f}×"]


def by_size(name, parameters, estimator):
    small, large = (ours(parameters, estimator, n) for n in (500, 200_000))
    return [name, estimator, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"]


if __name__ == "__main__":
    fits = [
        ("Poisson–Poisson `ml`", POISSON, "ml", stats.poisson(2), False),
        ("NB–NB `ml_moment_size`", NB, "ml_moment_size", stats.nbinom(2, 0.6), True),
        ("NB–NB `ml`", NB, "ml", stats.nbinom(2, 0.6), True, True),
    ]
    print_table(["fit", "mcengine, µs", "NumPy EM, µs", "ratio"], (versus(*fit) for fit in fits))
    designs = {
        "warner": {"design": "warner", "p": 0.7},
        "two_deck": {"design": "two_deck", "w": 0.3, "p": 0.4, "q": 0.1, "t": 0.2},
        "item_count": {"design": "item_count", "items": 4, "p_item": 0.4},
        "tian": POISSON | {"design": "tian"},
        "Poisson–Poisson": POISSON,
        "NB–NB": NB,
    }
    rows = (
        by_size(name, parameters, estimator) for name, parameters in designs.items() for estimator in ("moment", "ml")
    )
    print_table(["design", "estimator", "n = 500, µs", "n = 200,000, µs", "ratio"], rows)
