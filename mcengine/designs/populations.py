"""What the survey is about."""

from typing import Annotated, Self, TypeAlias

from pydantic import Field, model_validator

from mcengine.designs.laws import Distribution, Family
from mcengine.settings import Settings

Mean: TypeAlias = Annotated[float, Field(ge=-1e50, le=1e50)]
Variance: TypeAlias = Annotated[float, Field(gt=0, le=1e100)]
Probability: TypeAlias = Annotated[float, Field(ge=0, le=1)]


class Quantity(Settings):
    """A sensitive quantity X, such as an income."""

    mu_x: Mean
    var_x: Variance
    dist_x: Family = "normal"

    @property
    def law(self) -> Distribution:
        return Distribution(self.dist_x, self.mu_x, self.var_x)

    @property
    def truth(self) -> float:
        return self.mu_x

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.law.check("x")
        return self


class Trait(Settings):
    """A sensitive trait. A share `noncompliance` of its carriers answer as if they did not have it."""

    prevalence: Probability
    noncompliance: Probability = 0.0

    @property
    def truth(self) -> float:
        return self.prevalence

    @property
    def admitted(self) -> float:
        return self.prevalence * (1 - self.noncompliance)
