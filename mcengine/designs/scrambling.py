"""The randomised response designs for a quantity."""

from typing import Annotated, ClassVar

from pydantic import Field

from mcengine.designs.branches import Branch
from mcengine.designs.design import UNSET
from mcengine.designs.distributions import Distribution, Family, check_mean
from mcengine.designs.populations import Mean, Probability, Variance
from mcengine.designs.quantitative import QuantitativeDesign
from mcengine.errors import InputError


class _Device(QuantitativeDesign):
    """A design in which each random variable has the fields `mu_`, `var_` and `dist_`, with its own letter."""

    multiplier: ClassVar[str] = ""

    def distribution(self, letter: str) -> Distribution:
        return Distribution(*(getattr(self, f"{part}_{letter}") for part in ("dist", "mu", "var")))

    def check_parameters(self) -> None:
        for letter in (name[-1] for name, _ in self if name.startswith("mu_")):
            mean = getattr(self, f"mu_{letter}")
            if letter == self.multiplier and mean == 0:
                raise InputError(f"mu_{letter} = 0 is not valid: the answers would say nothing of the mean. Change it.")
            check_mean(getattr(self, f"dist_{letter}"), mean, letter)


class Greenberg(_Device):
    """With probability `p` (γ) the respondent reports X, and otherwise an unrelated quantity Y."""

    name = "greenberg"

    p: Annotated[float, Field(gt=0, le=1)]
    mu_y: Mean
    var_y: Variance = UNSET
    dist_y: Family = "normal"

    def branches(self) -> list[Branch]:
        return [Branch(self.p), Branch(1 - self.p, 0, self.distribution("y"))]


class EichhornHayre(_Device):
    """Every respondent reports X·S, for a random scrambler S."""

    name = "eichhorn_hayre"
    multiplier = "s"

    mu_s: Mean
    var_s: Variance = UNSET
    dist_s: Family = "gamma"

    def branches(self) -> list[Branch]:
        return [Branch(1, self.distribution("s"))]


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


class Additive(_Device):
    """Every respondent reports X + S."""

    name = "additive"

    mu_s: Mean
    var_s: Variance = UNSET
    dist_s: Family = "normal"

    def branches(self) -> list[Branch]:
        return [Branch(1, 1, self.distribution("s"))]


class DianaPerri(Additive):
    """Every respondent reports T·X + S."""

    name = "diana_perri"
    multiplier = "t"

    mu_t: Mean
    var_t: Variance = UNSET
    dist_t: Family = "gamma"

    def branches(self) -> list[Branch]:
        return [Branch(1, self.distribution("t"), self.distribution("s"))]
