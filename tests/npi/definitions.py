"""What each compiled kernel computes, slowly and plainly. `test_kernels.py` holds the kernels to these."""

import bisect
import itertools
from fractions import Fraction

import numpy as np
from scipy import stats

LANES = 8


# Random bits


def generator(state):
    """NumPy's own SFC64, in the given state."""
    bits = np.random.SFC64()
    bits.state = bits.state | {"state": {"state": np.array(state)}}
    return bits


def widen(state):
    """The state after it has drawn the lanes' states, and then those: word by word, with an entry for each lane."""
    bits = generator(state)
    lanes = bits.random_raw(4 * LANES)
    return np.concatenate([bits.state["state"]["state"], lanes])


def lane_bits(stream, steps):
    """By step and lane, from a row of `widen`."""
    return np.transpose([generator(state).random_raw(steps) for state in stream[4:].reshape(4, LANES).T])


def open_uniforms(state):
    """Endless numbers strictly between 0 and 1."""
    bits = generator(state)
    while True:
        yield ((bits.random_raw() >> 12) + 0.5) / 2**52


# The bootstrap


def bounded_resample(edges, uniforms):
    """Each uniform number picks an interval and a place in it. The left part stays, and the right part goes last."""
    intervals, future = list(itertools.pairwise(edges)), []
    for uniform in uniforms:
        chosen, position = divmod(uniform * len(intervals), 1)
        start, end = intervals[int(chosen)]
        value = start + position * (end - start)
        intervals[int(chosen)] = (start, value)
        intervals.append((value, end))
        future.append(value)
    return future


def unbounded_resample(edges, m, uniforms):
    """The same, but an endless interval takes further numbers from `uniforms` for a draw from its tail."""
    intervals, values = list(itertools.pairwise(edges)), list(edges[1:-1])
    for _ in range(m):
        chosen, position = divmod(next(uniforms) * len(intervals), 1)
        start, end = intervals[int(chosen)]
        if np.isinf(end):
            value = start + tail_excess(edges, values, uniforms)
        elif np.isinf(start):
            value = end - tail_excess(edges, values, uniforms)
        else:
            value = start + position * (end - start)
        intervals[int(chosen)] = (start, value)
        intervals.append((value, end))
        values.append(value)
    return values[-m:]


def tail_excess(edges, values, uniforms):
    """How far past the extreme value, in a tail of mass 1/(n + 1): exponential on a half line, and else normal."""
    mass = 1 / (len(values) + 1)
    if np.isfinite(edges[0]):
        return (max(values) - edges[0]) * np.log(next(uniforms)) / np.log(mass)
    if np.isfinite(edges[-1]):
        return (edges[-1] - min(values)) * np.log(next(uniforms)) / np.log(mass)
    cutoff = stats.norm.isf(mass)
    sd = np.ptp(values) / 2 / cutoff
    while True:  # Marsaglia's rejection
        excess = -np.log(next(uniforms)) / cutoff
        if next(uniforms) < np.exp(-(excess**2) / 2):
            return sd * excess


# Orderings, each as the intervals of its m futures in rising order


def all_orderings(n, m):
    return np.array(list(itertools.combinations_with_replacement(range(n + 1), m)), np.int32)


def random_ordering(n, m, rng):
    """Any m of the n + m ranks go to the futures."""
    return np.sort(rng.choice(n + m, m, replace=False)) - np.arange(m)


def mean_range(edges, orderings):
    return np.array([edges[orderings].mean(axis=-1), edges[orderings + 1].mean(axis=-1)])


def corners(edges, ordering):
    """Every way to put each future at one end of its interval."""
    return np.array(list(itertools.product(*zip(edges[ordering], edges[ordering + 1], strict=True))))


def linear_range(edges, ordering, places, weights):
    values = np.sort(corners(edges, ordering))[:, places] @ weights
    return values.min(), values.max()


def variance_range(edges, ordering):
    """The variance is convex, so it is greatest at a corner, and least with all values clamped towards their mean."""
    left, right = edges[ordering], edges[ordering + 1]
    excess = [np.clip(point, left, right).mean() - point for point in edges]  # falls linearly between edges
    centre = np.interp(0, np.negative(excess), edges)
    return variances(np.clip(centre, left, right)), variances(corners(edges, ordering)).max()


def variances(values):
    return np.var(values, axis=-1, ddof=1)


def shares_within(distances, epsilon, stops, slack):
    """For one row: by stop and ε, the share of the distances before the stop that are within ε."""
    return np.array([(distances[:stop, None] <= epsilon + slack).mean(axis=0) for stop in stops])


# Fourier inversion, with the equations of docs/exact.md


def by_resultant(phases, count, table):
    ks = np.arange(1, count + 1)
    lengths = np.abs(np.exp(1j * np.outer(ks, phases)).mean(axis=1))
    return table[(lengths**2 * (table.size - 1)).astype(int)]


def integrals(phases, ks, second, last, m, nodes):
    """I of eq. (3) by k and j, over all the nodes."""
    rho = m / (phases.size + m)
    angles = 2 * np.pi * np.arange(nodes) / nodes

    def integral(a):
        factors = (1 - rho) / (1 - rho * np.exp(1j * np.add.outer(angles, a)))
        return np.exp(-1j * m * angles) @ factors.prod(axis=1)

    return np.array([[integral(k * phases + j * second) for j in range(-last, last + 1)] for k in ks])


def series(ks, terms, turns):
    return (terms @ np.exp(-2j * np.pi * np.outer(ks, turns))).real


# The paper's procedures word for word, as oracles for the public functions


def edges(y):
    y = sorted(y)
    gap = max(b - a for a, b in itertools.pairwise(y))
    return [y[0] - gap, *y, y[-1] + gap]


def bootstrap_sample(y, m, rng):
    points, future = edges(y), []
    for _ in range(m):
        interval = rng.integers(len(points) - 1)
        future.append(rng.uniform(points[interval], points[interval + 1]))
        bisect.insort(points, future[-1])
    return future


def ordering_distances(y, intervals):
    """Equations (23) to (25), given the interval of each future observation."""
    ends, estimate = edges(y), sum(y) / len(y)
    low = sum(ends[i] for i in intervals) / len(intervals)
    high = sum(ends[i + 1] for i in intervals) / len(intervals)
    return max(estimate - low, high - estimate), max(low - estimate, estimate - high)


def exact_bounds(y, m, epsilon):
    """Lower and upper RP in rational arithmetic."""
    y = [Fraction(value) for value in y]
    everything = itertools.combinations_with_replacement(range(len(y) + 1), m)
    distances = [ordering_distances(y, intervals) for intervals in everything]
    return [[sum(d[side] <= e for d in distances) / len(distances) for e in epsilon] for side in (0, 1)]
