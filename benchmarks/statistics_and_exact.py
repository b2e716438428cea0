"""Exact mode beside our own sampler, and the other statistics beside vectorised NumPy. One core."""

import math

import numpy as np
from kernels import EPSILON, edges_of, numpy_intervals, numpy_resamples, shares
from scipy import stats
from timing import best_time, print_table

from mcengine import npi

NUMPY = {
    "median": lambda x: np.median(x, axis=1),
    "var": lambda x: x.var(axis=1, ddof=1),
    "iqr": lambda x: np.subtract(*np.quantile(x, [0.75, 0.25], axis=1)),
}


def exact(n):
    y, epsilon = stats.norm.ppf(np.arange(1, n + 1) / (n + 1)), np.linspace(0, 6 / n**0.5, 61)
    ours = best_time(lambda: npi.orderings(y, epsilon, n_o=math.inf))
    sampler = best_time(lambda: npi.orderings(y, epsilon, n_o=10**6), 0)
    error = npi.orderings(y, epsilon, n_o=math.inf).error.max()
    return [f"{n:,}", f"{ours * 1e3:,.0f}", f"{sampler * 1e3:,.0f}", f"{error:.0e}"]


def statistic(name, n, draws=5000):
    rng, plain = np.random.default_rng(1), NUMPY[name]
    y = rng.lognormal(size=n)
    edges, estimate = edges_of(y), plain(y[None])

    def by_resamples(y, count, rng):
        return [np.abs(plain(numpy_resamples(y, count, rng).T) - estimate)]

    def by_ends(y, count, rng):  # less than true bounds need, which flatters NumPy for var and iqr
        intervals = numpy_intervals(n, count, rng)
        low, high = (plain(ends.take(intervals)) - estimate for ends in (edges, edges[1:]))
        return [np.maximum(-low, high), np.maximum(low, -high)]

    row = [name, n]
    for ours, theirs in (
        (lambda: npi.bootstrap(y, EPSILON, statistic=name, n_b=draws), by_resamples),
        (lambda: npi.orderings(y, EPSILON, statistic=name, n_o=draws), by_ends),
    ):
        fast, slow = best_time(ours, 0.2), best_time(lambda theirs=theirs: shares(theirs, y, draws, rng), 0.2)
        row += [f"{fast / draws / n * 1e9:.1f}", f"{slow / fast:.1f}×"]
    return row


if __name__ == "__main__":
    print_table(["n", "exact, ms", "10⁶ orderings, ms", "stated error"], map(exact, [30, 45, 100, 500, 10_000]))
    header = ["statistic", "n", "bootstrap, ns", "against NumPy", "orderings, ns", "against NumPy"]
    print_table(header, (statistic(name, n) for name in NUMPY for n in (100, 500)))
