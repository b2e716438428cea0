"""What the survey is about."""

from typing import Annotated, ClassVar, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from mcengine._utils.settings import Settings
from mcengine._utils.validation import Floats
from mcengine.designs.distributions import Distribution, Family, check_mean

Mean: TypeAlias = Annotated[float, Field(ge=-1e50, le=1e50)]
Variance: TypeAlias = Annotated[float, Field(gt=0, le=1e100)]
Probability: TypeAlias = Annotated[float, Field(ge=0, le=1)]


class Quantity(Settings):
    """A population with a sensitive quantity X, such as an income.

    Parameters
    ----------
    mu_x : float
        The mean of X.
    var_x : float
        Its variance.
    dist_x : {"normal", "lognormal", "gamma"}, default "normal"
        Its family.

    Examples
    --------
    >>> mc.designs.Quantity(mu_x=40, var_x=400, dist_x="gamma").distribution
    Distribution(family='gamma', mean=40.0, var=400.0)
    """

    privacy_measure: ClassVar[str] = "privacy"
    """The design's method that `target_privacy` sets."""

    mu_x: Mean
    var_x: Variance
    dist_x: Family = "normal"

    @property
    def distribution(self) -> Distribution:
        return Distribution(self.dist_x, self.mu_x, self.var_x)

    @property
    def truth(self) -> float:
        return self.mu_x

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_mean(self.dist_x, self.mu_x, "x")
        return self


class Trait(Settings):
    """A population in which some carry a sensitive trait.

    Parameters
    ----------
    prevalence : float
        The share who carry it.
    noncompliance : float, default 0
        The share of the carriers who answer as if they did not.

    Examples
    --------
    >>> mc.designs.Trait(prevalence=0.2, noncompliance=0.5).admitted
    0.1
    """

    privacy_measure: ClassVar[str] = "exposure"

    prevalence: Probability
    noncompliance: Probability = 0.0

    @property
    def truth(self) -> float:
        return self.prevalence

    @property
    def admitted(self) -> float:
        return self.prevalence * (1 - self.noncompliance)


def worst_tenth(doubts: Floats, shares: Floats) -> float:
    """The mean doubt that is left about the tenth of people about whom it is least. Classes have these shares."""
    order = np.argsort(doubts, kind="stable")
    weights = np.diff(np.minimum(shares[order].cumsum(), 0.1), prepend=0)
    return float((weights * doubts[order])[weights > 0].sum() / 0.1)
