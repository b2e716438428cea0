"""What the procedures return."""

from dataclasses import dataclass

import numpy as np

from mcengine._utils.proportions import Interval
from mcengine._utils.validation import Floats, Ints


class _Result:
    def __repr__(self) -> str:
        # Long arrays show only their ends, and NumPy's scalars look like plain numbers.
        with np.printoptions(precision=4, threshold=8, edgeitems=2, legacy="1.25"):
            fields = [" ".join(f"{name}={value!r}".split()) for name, value in vars(self).items()]
        return f"{type(self).__name__}({', '.join(fields)})"


@dataclass(frozen=True, repr=False)
class BootstrapResult(_Result):
    """The ε-reproducibility of an estimate by the NPI bootstrap, from `bootstrap`.

    Parameters
    ----------
    estimate : float
        The statistic of the sample itself.
    rp, se : ndarray
        The reproducibility and its Monte Carlo standard error, in the shape of `epsilon`.
    ci : tuple of ndarray
        The ends `lower` and `upper` of an interval for the Monte Carlo error.
    samples : ndarray or None
        The resamples, a row for each, if they were asked for.

    Examples
    --------
    >>> mc.npi.bootstrap([1, 2, 3], epsilon=[0, 100], rng=1)
    BootstrapResult(estimate=2.0, rp=array([0., 1.]), se=array([0., 0.]), ci=..., samples=None)
    """

    estimate: float
    rp: Floats
    se: Floats
    ci: Interval
    samples: Floats | None = None


@dataclass(frozen=True, repr=False)
class OrderingsResult(_Result):
    """The lower and upper ε-reproducibility of an estimate, from `orderings`.

    Parameters
    ----------
    estimate : float
        The statistic of the sample itself.
    lower, upper : ndarray
        The bounds, in the shape of `epsilon`.
    lower_se, upper_se : ndarray
        Their Monte Carlo standard errors, which are zero with ``n_o=inf``.
    lower_ci, upper_ci : tuple of ndarray
        The ends `lower` and `upper` of intervals for their Monte Carlo or numerical error.
    error : ndarray
        The numerical error of both bounds with ``n_o=inf``, and otherwise zero.
    method : str
        One or more of "enumeration", "lattice", "fourier" and "sampling".

    Examples
    --------
    >>> mc.npi.orderings([1, 2, 3], epsilon=1, n_o=np.inf)
    OrderingsResult(estimate=2.0, lower=0.6, upper=1.0, ..., method='enumeration')
    """

    estimate: float
    lower: Floats
    upper: Floats
    lower_se: Floats
    upper_se: Floats
    lower_ci: Interval
    upper_ci: Interval
    error: Floats
    method: str


@dataclass(frozen=True, repr=False)
class AllOrderings(_Result):
    """Every ordering of a small sample, from `all_orderings`.

    Parameters
    ----------
    counts : ndarray
        A row for each ordering: the number of future observations in each of the n + 1 intervals.
    lower_mean, upper_mean : ndarray
        The least and the greatest future mean of each ordering.
    estimate : float
        The mean of the sample itself.

    Examples
    --------
    >>> mc.npi.all_orderings([1, 3], m=1).counts.tolist()
    [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    """

    counts: Ints
    lower_mean: Floats
    upper_mean: Floats
    estimate: float


@dataclass(frozen=True, repr=False)
class DecisionBounds(_Result):
    """A test's decision, and bounds on the probability that a repeat comes to the same one.

    Parameters
    ----------
    rejects : bool
        Whether the test rejects its null hypothesis on the data themselves.
    statistic : float
        The test's statistic.
    lower, upper : float
        The lower and the upper reproducibility of the decision.
    lower_se, upper_se : float
        Their Monte Carlo standard errors, which are zero where nothing was sampled.

    Examples
    --------
    >>> mc.npi.sign_test([1, 2, 3, 4, 5, 6, 7, 8])
    DecisionBounds(rejects=True, statistic=8.0, lower=..., upper=1.0, lower_se=0.0, upper_se=0.0)
    """

    rejects: bool
    statistic: float
    lower: float
    upper: float
    lower_se: float = 0.0
    upper_se: float = 0.0


@dataclass(frozen=True, repr=False)
class DecisionBootstrap(_Result):
    """A test's decision and its reproducibility by the NPI bootstrap, from `bootstrap_test`.

    Parameters
    ----------
    rejects : bool
        Whether the test rejects its null hypothesis on the data themselves.
    rp, se : float
        The share of resamples with the same decision, and its Monte Carlo standard error.

    Examples
    --------
    >>> mc.npi.bootstrap_test(lambda y: y.mean() > 0, [11, 12, 13], rng=1)
    DecisionBootstrap(rejects=True, rp=1.0, se=0.0)
    """

    rejects: bool
    rp: float
    se: float
