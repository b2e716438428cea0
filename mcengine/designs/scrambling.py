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
    """With probability `p` the respondent reports X, and otherwise an unrelated quantity Y.

    Parameters
    ----------
    p : float
        The probability of the sensitive question, γ.
    mu_y : float
        The mean of Y.
    var_y : float, optional
        Its variance. An estimate does without it.
    dist_y : {"normal", "lognormal", "gamma"}, default "normal"
        Its family.

    References
    ----------
    .. [1] Alghamdi, F. M., Coolen, F. P. A. and Coolen-Maturi, T. Reproducibility of estimates based on randomised
       response methods. It follows Greenberg, Kuebler, Abernathy and Horvitz (1971).

    Examples
    --------
    >>> design = mc.designs.Greenberg(p=0.7, mu_y=4, var_y=1.578)
    >>> population = mc.designs.Quantity(mu_x=4, var_x=2.5)
    >>> round(design.variance(population), 4), round(design.privacy(population), 4)
    (4.5376, 1.2234)
    """

    name = "greenberg"

    p: Annotated[float, Field(gt=0, le=1)]
    mu_y: Mean
    var_y: Variance = UNSET
    dist_y: Family = "normal"

    def branches(self) -> list[Branch]:
        return [Branch(self.p), Branch(1 - self.p, 0, self.distribution("y"))]


class EichhornHayre(_Device):
    """Every respondent reports X·S, for a random scrambler S.

    Parameters
    ----------
    mu_s : float
        The mean of S.
    var_s : float, optional
        The variance of S. An estimate does without it.
    dist_s : {"normal", "lognormal", "gamma"}, default "gamma"
        The family of S.

    References
    ----------
    .. [1] Alghamdi, F. M., Coolen, F. P. A. and Coolen-Maturi, T. Reproducibility of estimates based on randomised
       response methods. It follows Eichhorn and Hayre (1983).

    Examples
    --------
    >>> design = mc.designs.EichhornHayre(mu_s=2, var_s=0.4)
    >>> population = mc.designs.Quantity(mu_x=4, var_x=2.5)
    >>> round(design.variance(population), 4), round(design.privacy(population), 4)
    (4.35, 1.85)
    """

    name = "eichhorn_hayre"
    multiplier = "s"

    mu_s: Mean
    var_s: Variance = UNSET
    dist_s: Family = "gamma"

    def branches(self) -> list[Branch]:
        return [Branch(1, self.distribution("s"))]


class OptionalMultiplicative(QuantitativeDesign):
    """With probability `p` the respondent reports X·S, where S has mean 1, and otherwise X.

    Parameters
    ----------
    p : float, optional
        The probability of scrambling, ψ. An estimate does without it.
    var_s : float, optional
        The variance of S. An estimate does without it.
    dist_s : {"normal", "lognormal", "gamma"}, default "gamma"
        The family of S.

    References
    ----------
    .. [1] Alghamdi, F. M., Coolen, F. P. A. and Coolen-Maturi, T. Reproducibility of estimates based on randomised
       response methods. It follows Gupta, Gupta and Singh (2002).

    Examples
    --------
    >>> design = mc.designs.OptionalMultiplicative(p=0.7, var_s=0.1)
    >>> population = mc.designs.Quantity(mu_x=4, var_x=2.5)
    >>> round(design.variance(population), 4), round(design.privacy(population), 4)
    (3.795, 1.295)
    """

    name = "optional_multiplicative"

    p: Probability = UNSET
    var_s: Variance = UNSET
    dist_s: Family = "gamma"

    def branches(self) -> list[Branch]:
        return [Branch(self.p, Distribution(self.dist_s, 1.0, self.var_s)), Branch(1 - self.p)]

    def _calibration(self) -> tuple[float, float]:
        return 1.0, 0.0  # whatever `p` is, so an estimate needs no parameter


class Additive(_Device):
    """Every respondent reports X + S, for a random scrambler S.

    Parameters
    ----------
    mu_s : float
        The mean of S.
    var_s : float, optional
        The variance of S. An estimate does without it.
    dist_s : {"normal", "lognormal", "gamma"}, default "normal"
        The family of S.

    References
    ----------
    .. [1] Alghamdi, F. M., Coolen, F. P. A. and Coolen-Maturi, T. Reproducibility of estimates based on randomised
       response methods. It credits the design to Warner (1971).

    Examples
    --------
    >>> design = mc.designs.Additive(mu_s=0, var_s=1)
    >>> population = mc.designs.Quantity(mu_x=4, var_x=2.5)
    >>> round(design.variance(population), 4), round(design.privacy(population), 4)
    (3.5, 1.0)
    """

    name = "additive"

    mu_s: Mean
    var_s: Variance = UNSET
    dist_s: Family = "normal"

    def branches(self) -> list[Branch]:
        return [Branch(1, 1, self.distribution("s"))]


class DianaPerri(Additive):
    """Every respondent reports T·X + S, for random scramblers T and S.

    Parameters
    ----------
    mu_s : float
        The mean of S.
    var_s : float, optional
        The variance of S. An estimate does without it.
    dist_s : {"normal", "lognormal", "gamma"}, default "normal"
        The family of S.
    mu_t : float
        The mean of T.
    var_t : float, optional
        The variance of T. An estimate does without it.
    dist_t : {"normal", "lognormal", "gamma"}, default "gamma"
        The family of T.

    References
    ----------
    .. [1] Alghamdi, F. M., Coolen, F. P. A. and Coolen-Maturi, T. Reproducibility of estimates based on randomised
       response methods. It credits the design to Diana and Perri (2011).

    Examples
    --------
    >>> design = mc.designs.DianaPerri(mu_s=0, var_s=1, mu_t=1, var_t=0.1)
    >>> population = mc.designs.Quantity(mu_x=4, var_x=2.5)
    >>> round(design.variance(population), 4), round(design.privacy(population), 4)
    (5.35, 2.85)
    """

    name = "diana_perri"
    multiplier = "t"

    mu_t: Mean
    var_t: Variance = UNSET
    dist_t: Family = "gamma"

    def branches(self) -> list[Branch]:
        return [Branch(1, self.distribution("t"), self.distribution("s"))]
