"""The randomised response designs for a quantity."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from mcengine.designs.branches import Branch
from mcengine.designs.design import UNSET
from mcengine.designs.laws import Distribution, Family
from mcengine.designs.populations import Mean, Probability, Quantity, Variance
from mcengine.designs.quantitative import QuantitativeDesign
from mcengine.errors import InputError


class Greenberg(QuantitativeDesign):
    """With probability `p` (γ) the respondent reports X, and otherwise an unrelated quantity Y."""

    name = "greenberg"

    p: Annotated[float, Field(gt=0, le=1)]
    mu_y: Mean
    var_y: Variance = UNSET
    dist_y: Family = "normal"

    def branches(self) -> list[Branch]:
        return [Branch(self.p), Branch(1 - self.p, 0, Distribution(self.dist_y, self.mu_y, self.var_y))]

    def privacy(self, population: Quantity) -> float:
        """Δ of the answer itself, which is already on the scale of X."""
        self.check_complete()
        return (1 - self.p) * (self.var_y + population.var_x + (population.mu_x - self.mu_y) ** 2)

    @model_validator(mode="after")
    def _check(self) -> Self:
        Distribution(self.dist_y, self.mu_y, self.var_y).check("y")
        return self


class EichhornHayre(QuantitativeDesign):
    """Every respondent reports X·S, for a random scrambler S."""

    name = "eichhorn_hayre"

    mu_s: Mean
    var_s: Variance = UNSET
    dist_s: Family = "gamma"

    def branches(self) -> list[Branch]:
        return [Branch(1, Distribution(self.dist_s, self.mu_s, self.var_s))]

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_factor(Distribution(self.dist_s, self.mu_s, self.var_s), "s")
        return self


class OptionalMultiplicative(QuantitativeDesign):
    """With probability `p` (ψ) the respondent reports X·S, where S has mean 1, and otherwise X."""

    name = "optional_multiplicative"

    p: Probability = UNSET
    var_s: Variance = UNSET
    dist_s: Family = "gamma"

    def branches(self) -> list[Branch]:
        return [Branch(self.p, Distribution(self.dist_s, 1.0, self.var_s)), Branch(1 - self.p)]

    def _calibration(self) -> tuple[float, float]:
        return 1.0, 0.0  # whatever `p` is, so an estimate needs no parameter


class Additive(QuantitativeDesign):
    """Every respondent reports X + S."""

    name = "additive"

    mu_s: Mean
    var_s: Variance = UNSET
    dist_s: Family = "normal"

    def branches(self) -> list[Branch]:
        return [Branch(1, 1, Distribution(self.dist_s, self.mu_s, self.var_s))]

    @model_validator(mode="after")
    def _check(self) -> Self:
        Distribution(self.dist_s, self.mu_s, self.var_s).check("s")
        return self


class DianaPerri(Additive):
    """Every respondent reports T·X + S."""

    name = "diana_perri"

    mu_t: Mean
    var_t: Variance = UNSET
    dist_t: Family = "gamma"

    def branches(self) -> list[Branch]:
        return [Branch(1, Distribution(self.dist_t, self.mu_t, self.var_t), super().branches()[0].offset)]

    @model_validator(mode="after")
    def _check_factor(self) -> Self:
        _check_factor(Distribution(self.dist_t, self.mu_t, self.var_t), "t")
        return self


def _check_factor(factor: Distribution, suffix: str) -> None:
    if factor.mean == 0:
        raise InputError(f"mu_{suffix} = 0 is not valid: the answers would say nothing of the mean. Change it.")
    factor.check(suffix)
