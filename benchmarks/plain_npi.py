"""The baseline for NPI: the same algorithms in NumPy, vectorised across resamples and orderings."""

import numpy as np

EPSILON = np.linspace(0, 3, 61)
STATISTICS = {
    "mean": lambda x: x.mean(axis=1),
    "median": lambda x: np.median(x, axis=1),
    "q0.25": lambda x: np.quantile(x, 0.25, axis=1),
    "var": lambda x: x.var(axis=1, ddof=1),
    "sd": lambda x: x.std(axis=1, ddof=1),
    "iqr": lambda x: np.subtract(*np.quantile(x, [0.75, 0.25], axis=1)),
}


def bootstrap(samples, n_b, rng, statistic=STATISTICS["mean"]):
    """The statistics of independent samples add up to the estimate."""

    def gaps(count):
        return sum(statistic(_resamples(y, count, rng)) - statistic(y[None]) for y in samples)

    return _shares(np.abs(_in_passes(gaps, n_b)))


def orderings(samples, n_o, rng, statistic=STATISTICS["mean"]):
    """Only the left and the right ends are tried, which is less than true bounds of a spread need."""

    def ends(y, count):
        edges, intervals = _edges(y), _intervals(y.size, count, rng)
        return np.array([statistic(side.take(intervals)) for side in (edges, edges[1:])]) - statistic(y[None])

    low, high = _in_passes(lambda count: sum(ends(y, count) for y in samples), n_o)
    return _shares(np.maximum(-low, high)), _shares(np.maximum(low, -high))


def _in_passes(draw, total):
    """Of 1,000 draws, the paper's number. Larger passes fall out of the cache."""
    return np.hstack([draw(min(1000, total - done)) for done in range(0, total, 1000)])


def _shares(distances):
    return np.searchsorted(np.sort(distances), EPSILON, side="right") / distances.size


def _edges(y):
    y = np.sort(y)
    gap = np.diff(y).max()
    return np.concatenate([[y[0] - gap], y, [y[-1] + gap]])


def _resamples(y, n_b, rng):
    n, edges = y.size, _edges(y)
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
    return start[n + 1 :].T


def _intervals(n, n_o, rng):
    is_future = rng.permuted(np.tile(np.arange(2 * n) < n, (n_o, 1)), axis=1)
    return np.flatnonzero(is_future).reshape(n_o, n) - (np.arange(n_o) * 2 * n)[:, None] - np.arange(n)
