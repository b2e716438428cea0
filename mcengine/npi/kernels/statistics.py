"""A statistic's value and its range over an ordering, and the counts of its distances within each ε."""

from typing import Any

import numpy as np

from mcengine._utils.compilation import inline, kernel
from mcengine._utils.validation import Floats, Ints

_BLOCK = 256


@kernel
def variances(values: Floats, out: Floats) -> None:
    """Of each row. Defined by `definitions.variances`."""
    for row in range(len(values)):
        origin = values[row, values.shape[1] // 2]
        total = squares = 0.0
        for k in range(values.shape[1]):
            total += values[row, k] - origin
            squares += (values[row, k] - origin) ** 2
        out[row] = max(squares - total * total / values.shape[1], 0.0) / (values.shape[1] - 1)


@kernel
def linear_range(edges: Floats, orderings: Any, places: Ints, weights: Floats, out: Floats) -> None:
    """The range of a weighted sum of order statistics. Defined by `definitions.linear_range`.

    Values in one interval keep their order, so at an extreme its last few are at the right end.
    """
    for row in range(len(orderings)):
        low = high = rising = least = most = 0.0
        for k in range(places.size - 1, -1, -1):
            interval = orderings[row, places[k]]
            rising += weights[k]
            least, most = min(least, rising), max(most, rising)
            if k == 0 or orderings[row, places[k - 1]] != interval:
                low += (rising - least) * edges[interval] + least * edges[interval + 1]
                high += (rising - most) * edges[interval] + most * edges[interval + 1]
                rising = least = most = 0.0
        out[0, row], out[1, row] = low, high


@kernel
def variance_range(edges: Floats, orderings: Any, out: Floats) -> None:
    """Defined by `definitions.variance_range`.

    The largest variance has the k lowest at their left ends and the rest at their right ends.
    """
    m = orderings.shape[1]
    for row in range(len(orderings)):
        intervals = orderings[row]
        origin = edges[intervals[m // 2]]
        total = squares = left_total = left_squares = 0.0
        for k in range(m):
            left, right = edges[np.uint32(intervals[k])] - origin, edges[np.uint32(intervals[k] + 1)] - origin
            total, squares = total + right, squares + right * right
            left_total, left_squares = left_total + left, left_squares + left * left
        most = m * squares - total * total
        for k in range(m):
            left, right = edges[np.uint32(intervals[k])] - origin, edges[np.uint32(intervals[k] + 1)] - origin
            total, squares = total + (left - right), squares + (left * left - right * right)
            most = max(most, m * squares - total * total)
        least = _least_squares(edges, intervals, origin, left_total, left_squares)
        # What is left of a difference of equal sums is rounding, which a square root would magnify.
        out[0, row] = (least if least > 1e-13 * left_squares else 0.0) / (m - 1)
        out[1, row] = max(most, 0.0) / m / (m - 1)


@inline
def _least_squares(edges: Floats, intervals: Any, origin: float, total: float, squares: float) -> float:
    """The smallest clamps all values towards one point. From all left ends, move up those below the mean."""
    m, k = intervals.size, 0
    while k < m:
        left, right = edges[np.uint32(intervals[k])] - origin, edges[np.uint32(intervals[k] + 1)] - origin
        count = 1
        if right * m > total:  # near the mean, the values of one interval must move together
            while k + count < m and intervals[k + count] == intervals[k]:
                count += 1
            if right * m > total + count * (right - left):
                if left * m >= total:
                    break
                rest = total - count * left
                return squares - count * left * left - rest * rest / (m - count) if count < m else 0.0
        total, squares = total + count * (right - left), squares + count * (right * right - left * left)
        k += count
    return squares - total * total / m


@kernel
def bin_distances(distances: Floats, done: int, stops: Ints, slack: Floats, ladder: Floats, bins: Ints) -> None:
    """Add each distance to the bin of the first rung that it does not exceed, apart for each stop.

    Defined, with `cumulative_shares`, by `definitions.shares_within`.
    """
    places = np.empty(_BLOCK, np.int64)
    for row in range(len(distances)):
        begin, allowance = 0, slack[row]
        for stop in range(stops.size):
            while begin < min(stops[stop] - done, distances.shape[1]):
                block = distances[row, begin : min(stops[stop] - done, begin + _BLOCK)]
                places[: block.size] = 0
                # A binary search, one level at a time for all distances: no branch, and no wait on a load.
                step = ladder.size >> 1
                while step:
                    for i in range(block.size):
                        places[i] += step * (ladder[np.uint64(places[i] + step - 1)] + allowance < block[i])
                    step >>= 1
                for i in range(block.size):
                    bins[row, stop, np.uint64(places[i])] += 1
                begin += block.size


@kernel
def cumulative_shares(bins: Ints, stops: Ints, rungs: Ints) -> Floats:
    """Add up the bins over rungs and stops. Defined, with `bin_distances`, by `definitions.shares_within`."""
    out = np.empty((len(bins), stops.size, rungs.size))
    within = np.empty(bins.shape[1:], np.int64)
    for row in range(len(bins)):
        for stop in range(bins.shape[1]):
            running = 0
            for rung in range(bins.shape[2]):
                running += bins[row, stop, rung]
                within[stop, rung] = running + (within[stop - 1, rung] if stop else 0)
        for s in range(stops.size):
            for e in range(rungs.size):
                out[row, s, e] = within[stops[s], rungs[e]] / within[stops[s], -1]
    return out
