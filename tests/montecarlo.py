"""Tolerances that come from Monte Carlo error."""

import numpy as np
from scipy import stats

FALSE_ALARM = 1e-4
"""The chance that a correct program fails one assertion, over all the values that it compares."""


def assert_within_error(found, expected, se, rounding=0.0):
    miss = np.abs(np.asarray(found) - np.asarray(expected))
    allowed = stats.norm.isf(FALSE_ALARM / 2 / miss.size) * np.asarray(se) + rounding
    assert (miss <= allowed).all(), f"found {found}, expected {expected} ± {allowed}"


def assert_binomial(shares, trials, probabilities):
    """Exact binomial limits, which also hold near 0 and 1."""
    counts = np.rint(np.asarray(shares) * trials)
    low, high = stats.binom.interval(1 - FALSE_ALARM / counts.size, trials, np.clip(probabilities, 0, 1))
    assert ((low <= counts) & (counts <= high)).all(), f"found {shares}, expected {probabilities}"


def assert_same_shares(first, first_trials, second, second_trials):
    pooled = (first * first_trials + second * second_trials) / (first_trials + second_trials)
    se = np.sqrt(pooled * (1 - pooled) * (1 / first_trials + 1 / second_trials))
    assert_within_error(first, second, se)
