"""The NPI kernels on one core, beside NumPy versions vectorised across resamples, and SciPy's bootstrap."""

import numpy as np
from scipy import stats
from timing import best_time, print_table

from mcengine import npi

EPSILON = np.linspace(0, 3, 61)
DRAWS = 10_000


def edges_of(y):
    y = np.sort(y)
    gap = np.diff(y).max()
    return np.concatenate([[y[0] - gap], y, [y[-1] + gap]])


def shares(distances_of, y, draws, rng):
    """Work in passes of 1,000 draws, the paper's number. Larger passes fall out of the cache."""
    passes = [distances_of(y, min(1000, draws - done), rng) for done in range(0, draws, 1000)]
    return [np.searchsorted(np.sort(found), EPSILON, side="right") / draws for found in np.hstack(passes)]


def numpy_resamples(y, n_b, rng):
    """The same constant-time algorithm, with flat indexing and one random number for each draw."""
    n, edges = y.size, edges_of(y)
    start, width = np.empty((2, 2 * n + 1, n_b))
    start[: n + 1], width[: n + 1] = edges[:-1, None], np.diff(edges)[:, None]
    columns = np.arange(n_b)
    for count in range(n + 1, 2 * n + 1):
        position = rng.random(n_b) * count
        chosen = position.astype(np.intp)
        flat = chosen * n_b + columns
        whole = width.take(flat)
        left = (position - chosen) * whole
        start[count], width[count] = start.take(flat) + left, whole - left
        width.put(flat, left)
    return start[n + 1 :]


def numpy_bootstrap(y, n_b, rng):
    return [np.abs(numpy_resamples(y, n_b, rng).mean(axis=0) - y.mean())]


def numpy_intervals(n, n_o, rng):
    is_future = rng.permuted(np.tile(np.arange(2 * n) < n, (n_o, 1)), axis=1)
    return np.flatnonzero(is_future).reshape(n_o, n) - (np.arange(n_o) * 2 * n)[:, None] - np.arange(n)


def numpy_orderings(y, n_o, rng):
    edges, intervals = edges_of(y) - y.mean(), numpy_intervals(y.size, n_o, rng)
    low, high = edges.take(intervals).mean(axis=1), edges[1:].take(intervals).mean(axis=1)
    return [np.maximum(-low, high), np.maximum(low, -high)]


def compare(n):
    rng = np.random.default_rng(n)
    y = rng.lognormal(size=n)
    draws = max(20, min(DRAWS, 10**7 // n))
    ours_b, numpy_b, scipy_b, ours_o, numpy_o = (
        best_time(function) / (draws * n) * 1e9
        for function in (
            lambda: npi.bootstrap(y, EPSILON, n_b=draws, rng=rng),
            lambda: shares(numpy_bootstrap, y, draws, rng),
            lambda: stats.bootstrap((y,), np.mean, n_resamples=draws, method="percentile", rng=rng),
            lambda: npi.orderings(y, EPSILON, n_o=draws, rng=rng),
            lambda: shares(numpy_orderings, y, draws, rng),
        )
    )
    versus = "{:.1f} ({:.1f}×)".format
    return [
        n,
        f"{ours_b:.2f}",
        versus(numpy_b, numpy_b / ours_b),
        versus(scipy_b, scipy_b / ours_b),
        f"{ours_o:.2f}",
        versus(numpy_o, numpy_o / ours_o),
    ]


if __name__ == "__main__":
    print("Nanoseconds for each future observation, through the public functions, with 61 values of ε.")
    header = ["n", "bootstrap", "NumPy", "SciPy", "orderings", "NumPy"]
    print_table(header, map(compare, [5, 100, 200, 300, 500, 10_000]))
