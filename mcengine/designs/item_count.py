"""Designs whose answer is a count of neutral items, to which the trait may add one."""

from abc import abstractmethod
from typing import Annotated

import numpy as np
from pydantic import Field

from mcengine.designs.categorical import CategoricalDesign
from mcengine.designs.design import UNSET, Allocation, Fit
from mcengine.designs.likelihoods import COUNTS
from mcengine.designs.maximum import Maximum, maximise
from mcengine.designs.moments import mean_counts
from mcengine.designs.populations import Probability
from mcengine.designs.profile import Model
from mcengine.designs.traits import Moments, Question
from mcengine.validation import Floats

MAX_ITEMS = 100


class CountDesign(CategoricalDesign):
    """Each control variable is seen by both groups, so the questions come in pairs."""

    group_codes = (1, 0)
    allocation: Allocation = 0.5

    @abstractmethod
    def control_laws(self) -> list[Floats]:
        """The probability of each count, for each control variable."""

    @abstractmethod
    def dispersions(
        self, mean: Floats, variance: Floats, size: Floats, estimator: str
    ) -> tuple[Floats, Floats, list[bool]]:
        """α of `likelihoods`, its variance and whether to fit it, from the moments of each pair's second question."""

    def masks(self) -> Floats:
        """The chance that the first and the second question of a pair add one: intercept and slope in π."""
        return np.array([[0.0, 1.0], [0.0, 0.0]])

    def questions(self) -> list[Question]:
        laws, groups = self.control_laws(), iter(self.asked())
        width, found = max(law.size for law in laws) + 1, []
        for law in laws:
            plain = np.concatenate([law, np.zeros(width - law.size)])
            plus_one = np.concatenate([[0.0], plain[:-1]])
            for intercept, slope in self.masks():
                chances = ((1 - z) * plain + z * plus_one for z in (intercept, intercept + slope))
                found.append(Question(next(groups)[0], *chances))
        return found

    def score_table(self, width: int) -> Floats:
        (first, _), (second, _) = self.masks()
        return np.array([np.arange(width) - first, second - np.arange(width)] * (len(self.asked()) // 2))

    def maximum_likelihood(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Fit:
        return self.maximum(surveys, estimator, moment, z).fit

    def maximum(self, surveys: Floats, estimator: str, moment: Fit, z: float) -> Maximum:
        pairs, masks = surveys.reshape(len(surveys), -1, 2, surveys.shape[2]), self.masks()
        means, variances, sizes = (part.reshape(pairs.shape[:3]).T for part in mean_counts(surveys))
        alpha, variance, is_free = self.dispersions(means[1].T, variances[1].T * sizes[1].T, sizes[1].T, estimator)
        added = (masks[:, :1] + masks[:, 1:] * moment.estimate)[:, None]
        mean = (
            np.maximum((sizes * (means - added)).sum(axis=0), 0.2 * (sizes * means).sum(axis=0) + 0.1)
            / sizes.sum(axis=0)
        ).T
        start = np.log(mean / np.maximum(1 + np.minimum(alpha, 0) * mean, 0.02))
        return maximise(
            Model(COUNTS, masks, np.array(is_free)), pairs, np.stack([start, alpha], axis=2), variance, moment, z
        )


class ItemCount(CountDesign):
    """Miller's list: both groups count `items` neutral items, and the treated group the sensitive one too.

    `ml` is Imai's estimator, which takes the neutral count to be binomial.
    """

    name = "item_count"
    items: Annotated[int, Field(ge=1, le=MAX_ITEMS)]
    p_item: Probability = UNSET

    def ceiling_exposure(self) -> float:
        """The share of treated carriers to whom every item applies, so that their answer gives them away."""
        self.check_complete()
        return self.p_item**self.items

    def floor_exposure(self) -> float:
        """The share of treated non-carriers to whom no item applies."""
        self.check_complete()
        return (1 - self.p_item) ** self.items

    def control_laws(self) -> list[Floats]:
        return [np.polynomial.polynomial.polypow([1 - self.p_item, self.p_item], self.items, MAX_ITEMS).astype(float)]

    def guess_controls(self, moments: Moments, prevalence: float) -> dict[str, float]:
        (_, (mean, _)), (intercept, slope) = moments, self.masks()[1]
        return {"p_item": min(max(mean - intercept - slope * prevalence, 1e-9) / self.items, 1)}

    def answer_rule(self, question: int) -> tuple[int, str]:
        highest = self.items + bool(self.masks()[question].any())
        return highest, f"This group's list has {highest} items, so its counts run from 0 to {highest}."

    def dispersions(
        self, mean: Floats, variance: Floats, size: Floats, estimator: str
    ) -> tuple[Floats, Floats, list[bool]]:
        return np.full(mean.shape, -1 / self.items), np.zeros(mean.shape), [False]


class ChaudhuriChristofides(ItemCount):
    """Group 1's extra item is "N or the trait", and group 2's "not N or not the trait".

    N is a neutral trait of known prevalence `p_unrelated`.
    """

    name = "chaudhuri_christofides"
    group_codes = (1, 2)
    p_unrelated: Probability

    def masks(self) -> Floats:
        return np.array([[self.p_unrelated, 1 - self.p_unrelated], [1.0, -self.p_unrelated]])

    def ceiling_exposure(self) -> float:
        """In group 2, a count of 0 gives a carrier away."""
        return self.p_unrelated * super().floor_exposure()

    def floor_exposure(self) -> float:
        return (1 - self.p_unrelated) * super().floor_exposure()
