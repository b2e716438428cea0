"""Standard errors and intervals for a share of independent trials."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Floats, confidence_level, one_of


class Interval(NamedTuple):
    lower: Floats
    upper: Floats


def normal_quantile(level: Any) -> float:
    """The number of standard errors on each side of a central interval."""
    return NormalDist().inv_cdf((1 + confidence_level(level)) / 2)


Z_95 = normal_quantile(0.95)


def share_se(share: Floats, trials: float | NDArray[np.int64]) -> Floats:
    return np.sqrt(share * (1 - share) / trials)


def share_interval(share: Floats, trials: float, level: float, method: str = "wilson") -> Interval:
    """Wilson's interval, which does not collapse at 0 and 1, or Wald's."""
    z = normal_quantile(level)
    if one_of("interval", method, ["wilson", "wald"]) == "wald":
        centre, reach = share, z * share_se(share, trials)
    else:
        prior = z * z / trials
        centre = (share + prior / 2) / (1 + prior)
        reach = np.sqrt(prior * share * (1 - share) + prior * prior / 4) / (1 + prior)
    return Interval(np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1))
