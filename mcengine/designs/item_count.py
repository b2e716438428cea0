"""List experiments: the neutral count is of a few items that each apply or do not."""

import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import scipy
from numpy.typing import NDArray
from pydantic import Field, model_validator

from mcengine._utils.validation import Floats
from mcengine.designs.counts import CountDesign, Dispersions, padded
from mcengine.designs.design import UNSET, Fit, defaults_of
from mcengine.designs.design_effect import list_diagnostics
from mcengine.designs.free_pmf import WORKSPACE
from mcengine.designs.likelihoods import FREE
from mcengine.designs.maximum import Maximum, maximise
from mcengine.designs.populations import Probability, Trait
from mcengine.designs.profile import Model
from mcengine.designs.sample import Sample
from mcengine.designs.traits import Question, widened
from mcengine.errors import InputError

MAX_ITEMS = 100

_ANSWERS_PER_COUNT = 50  # with fewer, a free distribution follows the noise, and its profile interval covers about 90%


class ItemCount(CountDesign):
    """A list experiment: both groups count neutral items, and the treated group the sensitive one too.

    The treated group is coded 1, and the control group 0. With ``fit_control="binomial"``, "ml" is Imai's estimator.

    Parameters
    ----------
    allocation : float, default 0.5
        The share of the respondents who are in group 1.
    items : int
        The number of neutral items, up to 100. A vector `p_item` implies it.
    p_item : float or array_like, optional
        The prevalence of every neutral item, or that of each. An estimate does without it.
    fit_control : {"free", "binomial"}, optional
        The distribution that "ml" gives the neutral count. By default it is free, and the interval is widened to hold
        that of "restricted".

    References
    ----------
    .. [1] Kowalczyk, B. and Wieczorkowski, R. Indirect questioning about sensitive features: on modified Poisson and
       negative binomial item count techniques. Slides of a talk. They follow Miller (1984) and Imai (2011).

    Examples
    --------
    >>> population = mc.designs.Trait(prevalence=0.2)
    >>> survey = mc.designs.ItemCount(items=3, p_item=0.4).simulate(population, 20_000, rng=1)
    >>> round(mc.designs.ItemCount(items=3).estimate(*survey).estimate, 2)
    0.18
    """

    name = "item_count"
    items: Annotated[int, Field(ge=1, le=MAX_ITEMS)]
    p_item: Probability | tuple[Probability, ...] = UNSET
    fit_control: Literal["free", "binomial"] | None = None

    @classmethod
    def takes(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return defaults_of(cls) | {"fit_control": "free"}

    @property
    def has_control_group(self) -> bool:
        """Whether one group counts the trait, and the other only the neutral items."""
        return np.array_equal(self.masks(), super().masks())

    def regressions(self) -> tuple[str, ...]:
        return ("linear", "ml") if self.has_control_group else ("linear",)

    def diagnostics(self, sample: Sample) -> dict[str, Any]:
        return list_diagnostics(padded(sample.survey, self.items + 2)[0]) if self.has_control_group else {}

    def ceiling_exposure(self, population: Trait | None = None) -> float:
        """Compute the share of treated carriers whose answer gives them away.

        Parameters
        ----------
        population : Trait, optional
            Not needed, but taken as by the other measures of privacy.

        Returns
        -------
        float
            The probability that every neutral item applies.

        Examples
        --------
        >>> round(mc.designs.ItemCount(items=3, p_item=0.6).ceiling_exposure(), 3)
        0.216
        """
        self.check_complete()
        return float(self.control_pmfs()[0][-1])

    def floor_exposure(self, population: Trait | None = None) -> float:
        """Compute the share of treated non-carriers whose answer gives them away.

        Parameters
        ----------
        population : Trait, optional
            Not needed, but taken as by the other measures of privacy.

        Returns
        -------
        float
            The probability that no neutral item applies.

        Examples
        --------
        >>> round(mc.designs.ItemCount(items=3, p_item=0.6).floor_exposure(), 3)
        0.064
        """
        self.check_complete()
        return float(self.control_pmfs()[0][0])

    def control_pmfs(self) -> list[Floats]:
        return [functools.reduce(np.convolve, (np.array([1 - p, p]) for p in np.broadcast_to(self.p_item, self.items)))]

    def questions_in(self, sample: Sample, prevalence: float) -> list[Question]:
        return self.questions_under(self.observed_pmfs(sample.survey, prevalence)) if self.unset() else self.questions()

    def check_answers(self, sample: Sample, prevalences: Sequence[float]) -> None:
        test = self.model_copy(update={"fit_control": "free"}).fit_test(sample.survey, "ml")
        if test is not None and test.rejection:
            raise InputError("the neutral items seem to go with the trait, or some answers are false")
        super().check_answers(sample, prevalences)

    def answer_rule(self, question: int) -> tuple[int, str]:
        highest = self.items + 1 if self.masks()[question].any() else self.items
        return highest, f"This group's list has {highest} items, so its counts run from 0 to {highest}."

    def classes(self, survey: Floats) -> int:
        return self.items + 2

    def fitted_families(self) -> list[str]:
        return [self.fit_control or "free"]

    def maximum_likelihood(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Fit:
        fit = self.maximum(surveys, estimator, moment, z).fit
        if self.fit_control == "binomial":
            return fit
        counts_seen = np.count_nonzero(surveys[:, 0] + surveys[:, 1], axis=1)
        is_sparse = surveys.sum(axis=2).min(axis=1) < _ANSWERS_PER_COUNT * counts_seen
        # Even a free distribution takes the trait to be independent of the neutral items.
        return widened(fit, moment, is_sparse | (not self.names_model))

    def maximum(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Maximum:
        if self.fit_control == "binomial":
            return super().maximum(surveys, estimator, moment, z)
        model = Model(FREE, self.masks(), np.array([False]), True, np.zeros((1, self.items + 1), WORKSPACE))
        pairs, unused = padded(surveys, self.items + 2)[:, None], np.zeros((len(surveys), 1, 2))
        return maximise(model, pairs, unused, unused[:, :, 0], moment, z)

    def dispersions(self, mean: Floats, variance: Floats, size: Floats, estimator: str) -> Dispersions:
        return np.full(mean.shape, -1 / self.items), np.zeros(mean.shape), [False]

    def fitted(self, survey: Floats) -> tuple[float, Floats, NDArray[np.bool_]]:
        """A free distribution's parameters are the logarithms of its chances."""
        prevalence, parameters, is_inside = super().fitted(survey)
        if self.fit_control == "binomial":
            return prevalence, parameters, is_inside
        pmfs = np.array(self.observed_pmfs(survey, prevalence))
        return prevalence, np.log(pmfs + 1e-300), pmfs * survey.sum() > 1e-3

    def pmf_at(self, parameters: Floats, size: int) -> Floats:
        if self.fit_control == "binomial":
            counts, log_odds = np.arange(size), parameters[0] - np.log(self.items)
            return scipy.special.softmax(np.log(scipy.special.comb(self.items, counts)) + counts * log_odds)
        return scipy.special.softmax(parameters)

    @model_validator(mode="before")
    @classmethod
    def _take_vector(cls, given: dict[str, Any]) -> dict[str, Any]:
        if np.ndim(chances := given.get("p_item", UNSET)) != 1:
            return given
        return {"items": len(chances)} | given | {"p_item": tuple(np.asarray(chances).tolist())}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.p_item, tuple) and len(self.p_item) != self.items:
            raise InputError(f"p_item has {len(self.p_item)} values, but items = {self.items}. Give one for each item.")
        return self


class ChaudhuriChristofides(ItemCount):
    """A list experiment whose extra item mixes the trait with a neutral one, N.

    That item is "N or the trait" in group 1, and "not N or not the trait" in group 2.

    Parameters
    ----------
    allocation : float, default 0.5
        The share of the respondents who are in group 1.
    items : int
        The number of neutral items, up to 100. A vector `p_item` implies it.
    p_item : float or array_like, optional
        The prevalence of every neutral item, or that of each. An estimate does without it.
    fit_control : {"free", "binomial"}, optional
        The distribution that "ml" gives the neutral count. By default it is free, and the interval is widened to hold
        that of "restricted".
    p_unrelated : float
        The known prevalence of N.

    References
    ----------
    .. [1] Kowalczyk, B. and Wieczorkowski, R. Indirect questioning about sensitive features: on modified Poisson and
       negative binomial item count techniques. Slides of a talk. The estimator here is derived from their account of
       Chaudhuri and Christofides (2007).

    Examples
    --------
    >>> population = mc.designs.Trait(prevalence=0.2)
    >>> design = mc.designs.ChaudhuriChristofides(items=3, p_item=0.4, p_unrelated=0.3)
    >>> survey = design.simulate(population, 20_000, rng=1)
    >>> round(design.estimate(*survey).estimate, 2)
    0.18
    """

    name = "chaudhuri_christofides"
    group_codes = (1, 2)
    p_unrelated: Probability

    def masks(self) -> Floats:
        return np.array([[self.p_unrelated, 1 - self.p_unrelated], [1.0, -self.p_unrelated]])

    def ceiling_exposure(self, population: Trait | None = None) -> float:
        """In group 2, a count of 0 gives a carrier away."""
        return self.p_unrelated * super().floor_exposure()

    def floor_exposure(self, population: Trait | None = None) -> float:
        return (1 - self.p_unrelated) * super().floor_exposure()
