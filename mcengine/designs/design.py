"""What every survey design has in common, and the names that experiment files call them by."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from mcengine._random.streams import Seed, seeded_states
from mcengine._utils.audience import option
from mcengine._utils.proportions import normal_quantile
from mcengine._utils.settings import Settings
from mcengine._utils.validation import MAX_SAMPLE_SIZE, Floats, finite_sample, one_of, whole_number
from mcengine.designs.draws import Draws
from mcengine.designs.fit_tests import FitTest
from mcengine.designs.intervals import Terms, doubt_about_mean
from mcengine.errors import InputError, suggest

if TYPE_CHECKING:
    from mcengine.designs.sample import Sample

ESTIMATORS = ("moment", "restricted", "ml", "ml_moment_size")

UNSET = math.nan
"""The default of a parameter that simulation needs, but estimation does not."""

Allocation: TypeAlias = Annotated[float, Field(gt=0, lt=1)]

_DESIGNS: dict[str, type["Design"]] = {}


@dataclass(frozen=True)
class Estimate:
    """One estimator on one survey, as `Design.estimate` returns it.

    Parameters
    ----------
    estimate : float
        The mean or the prevalence.
    se : float
        Its standard error.
    ci : tuple of float
        Its confidence interval.
    fit_test : FitTest or None
        For an estimator that fits a model, the tests of that model.
    unreliable : str or None
        Why these figures should not be trusted, if they should not.

    Examples
    --------
    >>> design = mc.designs.Warner(p=0.7)
    >>> found = design.estimate([1] * 40 + [0] * 60)
    >>> print(np.round([found.estimate, found.se, *found.ci], 3), found.unreliable)
    [0.25  0.123 0.024 0.495] None
    """

    estimate: float
    se: float
    ci: tuple[float, float]
    fit_test: FitTest | None = None
    unreliable: str | None = None


class Fit(NamedTuple):
    """One estimator on many surveys. All four are NaN where it did not converge."""

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats


class Responses(NamedTuple):
    """One survey of a design with two groups, in the order that `Design.estimate` takes.

    Parameters
    ----------
    answers : ndarray
        One for each respondent.
    group : ndarray or None
        Each respondent's group.
    direct : ndarray or None
        The answers to the neutral question, for a design that asks one by itself.

    Examples
    --------
    >>> population = mc.designs.Trait(prevalence=0.2)
    >>> mc.designs.Tian(control_mean=2).simulate(population, 6, rng=1).group
    array([1, 1, 1, 0, 0, 0])
    """

    answers: Floats
    group: NDArray[np.int64] | None = None
    direct: Floats | None = None


class BadAnswer(InputError):
    """A value that the design cannot give. A caller that read a file can name the row from `position`."""

    def __init__(self, name: str, position: int, problem: str) -> None:
        super().__init__(name, position, problem)
        self.name, self.position, self.problem = name, position, problem

    def __str__(self) -> str:
        return f"{self.name}[{self.position}] {self.problem}"


class Design(Settings):
    """A way to ask a sensitive question, and the base class of all designs.

    A design's fields are its parameters, and grids call it by its `name`. To write one, subclass `YesNoDesign` or
    `QuantitativeDesign`. The class attributes declare what it can do, and `mc.estimate` and the built-in studies go by
    those and by its methods.

    Examples
    --------
    >>> design = mc.designs.Warner(p=0.7)
    >>> design
    Warner(p=0.7)
    >>> design.name, design.estimators
    ('warner', ('moment', 'restricted', 'ml'))
    """

    name: ClassVar[str]
    population: ClassVar[type[Settings]]
    estimators: ClassVar[tuple[str, ...]] = ("moment",)
    group_codes: ClassVar[tuple[int, ...]] = ()
    """How the first and the second group are written in data, if there are two."""
    asks_directly: ClassVar[bool] = False
    """Whether respondents also answer a neutral question by itself."""
    is_binary: ClassVar[bool] = False
    """Whether the answer is one yes or no, whose NPI is exact. If so, the design has `chances_of_yes`."""
    takes_support: ClassVar[bool] = False
    """Whether the user says which answers are possible. If so, the design has `scores`, a straight line."""
    has_score_quantiles: ClassVar[bool] = False
    """Whether statistics besides the mean have a true value. If so, the design has `score_quantiles`."""
    fits_weights: ClassVar[bool] = False
    """Whether `weighted_survey` takes sampling weights in. If not, they allow only the moment estimate."""
    estimate_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """Where the true value can lie."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" in vars(cls) and cls.__module__.startswith("mcengine."):
            _DESIGNS[cls.name] = cls

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Only what was given, since giving a default can name a model."""
        return [(name, value) for name, value in self if name in self.model_fields_set]

    @classmethod
    def takes(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """The parameters that count beside those given, and their defaults, or UNSET."""
        return defaults_of(cls)

    @abstractmethod
    def surveys(self, population: Any, n: int, draws: Draws) -> Any:
        """A survey for each stream, in the form that `fit` takes."""

    @abstractmethod
    def fit(self, surveys: Any, estimators: Sequence[str], z: float) -> list[Fit]:
        """Each of these estimators, with intervals of the level that `z` has for a normal."""

    @abstractmethod
    def variance(self, population: Any) -> float:
        """Compute n times the variance of the moment estimator.

        Parameters
        ----------
        population : Quantity or Trait
            Whom the survey asks.

        Returns
        -------
        float
            Divided by the number of respondents, it is the squared standard error.

        Examples
        --------
        >>> population = mc.designs.Trait(prevalence=0.2)
        >>> round(mc.designs.Warner(p=0.7).variance(population), 4)
        1.4725
        """

    @abstractmethod
    def protection(self, population: Any) -> float:
        """Measure how much the answer leaves hidden.

        This is mcengine's own measure. For a quantity it is E Var(X | answer)/Var(X), and for a trait (1 − exposure)/(1
        − prevalence).

        Parameters
        ----------
        population : Quantity or Trait
            Whom the survey asks.

        Returns
        -------
        float
            From 0 for a direct question to 1 for an answer that gives nothing away.

        Examples
        --------
        >>> population = mc.designs.Trait(prevalence=0.2)
        >>> round(mc.designs.Warner(p=0.7).protection(population), 3)
        0.789
        """

    @abstractmethod
    def as_survey(self, responses: Responses) -> Any:
        """Real responses, checked, in the form that `fit` takes."""

    @abstractmethod
    def as_responses(self, survey: Any, rng: np.random.Generator) -> Any:
        """The inverse of `as_survey`."""

    @abstractmethod
    def score_samples(self, surveys: Any) -> list[Floats]:
        """Independent samples, each with a row for every survey, whose means add up to the moment estimate."""

    @abstractmethod
    def representative_samples(self, population: Any, n: int, kind: str) -> list[Floats]:
        """The i/(n + 1) quantiles of each of those or, if `kind` is "normal", of a normal with its moments."""

    @property
    def names_model(self) -> bool:
        """Whether the user chose the model that maximum likelihood fits."""
        return getattr(self, "fit_control", None) is not None or "control" in self.model_fields_set

    def regressions(self) -> tuple[str, ...]:
        """Those that suit a real survey.

        "linear" needs only scores, and "logistic" one question with fixed chances. "ml" needs a list with a control
        group, and adds that group's coefficients to "linear".
        """
        return ("linear",)

    def weighted_survey(self, sample: "Sample") -> Any:
        """The sample's survey with its sampling weights taken in, if the design `fits_weights`."""
        return sample.survey

    def respondent_scores(self, sample: "Sample") -> list[Floats]:
        """`score_samples` of a real survey, in the order of its respondents."""
        return [scores[0] for scores in self.score_samples(sample.survey)]

    def observed_privacy(self, sample: "Sample", moment: Mapping[str, float]) -> Iterator[dict[str, Any]]:
        """Figures of the privacy that a real survey gave, until an InputError says why no more can be had."""
        return iter(())

    def diagnostics(self, sample: "Sample") -> dict[str, Any]:
        """Checks of the design's assumptions on a real survey."""
        return {}

    def fit_responses(
        self, survey: Any, responses: Responses, weights: Floats | None, estimators: Sequence[str], z: float
    ) -> list[Fit]:
        """`fit` for a real survey, whose responses may show more than `survey` keeps."""
        return self.fit(survey, estimators, z)

    def fit_test(self, survey: Any, estimator: str) -> FitTest | None:
        """The tests of the model that an estimator fits, if it fits one."""
        return None

    def doubt(self, survey: Any, terms: Callable[[], Sequence[Terms]]) -> str | None:
        """Why the intervals from one survey may cover less often than they state, if they may."""
        return doubt_about_mean(terms())

    def score_limits(self, population: Any) -> list[tuple[float, float]]:
        """The least and the greatest score that each sample can hold. For a real survey, `population` is None."""
        return [(-math.inf, math.inf)] * len(self.asked())

    def sample_sizes(self, n: int) -> tuple[int, ...]:
        """The sizes of `score_samples`."""
        return tuple(self.group_sizes(n)[group] for group, _ in self.asked())

    def values_in_survey(self, n: int) -> int:
        """How many numbers `surveys` makes for each stream."""
        return n

    def group_sizes(self, n: int) -> tuple[int, ...]:
        if not self.group_codes:
            return (n,)
        first = round(n * self.shares()[0])
        if min(first, n - first) < 2:
            raise InputError(f"n = {n} leaves a group with under two respondents. Raise n, or change allocation.")
        return first, n - first

    def shares(self) -> tuple[float, ...]:
        """Each group's share of the respondents."""
        first = getattr(self, "allocation", 0.5)
        return (first, 1 - first) if self.group_codes else (1.0,)

    def asked(self) -> list[tuple[int, str]]:
        """For each of `score_samples`, its group and the column of `Responses` that holds its answers."""
        return [(group, "answers") for group in range(len(self.shares()))]

    def unset(self) -> list[str]:
        return [name for name in self.takes(vars(self)) if is_unset(getattr(self, name))]

    def check_complete(self) -> None:
        if unset := self.unset():
            raise InputError(f"'{unset[0]}' is missing. Only an estimate can do without it.")

    def simulate(self, population: Any, n: int, *, rng: Seed = None) -> Any:
        """Draw one survey.

        Parameters
        ----------
        population : Quantity or Trait
            Whom the survey asks.
        n : int
            The number of respondents.
        rng : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        ndarray or Responses
            The answers or, for a design with two groups, those and the groups.

        Examples
        --------
        >>> population = mc.designs.Trait(prevalence=0.2)
        >>> mc.designs.Warner(p=0.7).simulate(population, 100, rng=1).shape
        (100,)
        """
        self.check_complete()
        states = seeded_states(rng, 2)
        survey = self.surveys(population, whole_number("n", n, 1, MAX_SAMPLE_SIZE), Draws(states[:1]))
        return self.as_responses(survey, np.random.default_rng(states[1]))

    def estimate(
        self,
        answers: ArrayLike,
        group: ArrayLike | None = None,
        direct: ArrayLike | None = None,
        *,
        estimator: str = "moment",
        level: float = 0.95,
    ) -> Estimate:
        """Estimate the mean or the prevalence from one survey.

        Parameters
        ----------
        answers : array_like
            One for each respondent.
        group : array_like, optional
            For a design with two groups: 1 for the treated and 0 for the control group or, where the groups are
            numbered, 1 and 2.
        direct : array_like, optional
            The answers to the neutral question, for a design that asks one by itself.
        estimator : {"moment", "restricted", "ml", "ml_moment_size"}, default "moment"
            One of the design's `estimators`. "moment" is unbiased, and "restricted" holds it between 0 and 1. The
            others maximise a likelihood.
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        Estimate
            With its standard error, its interval, and any reason to distrust them.

        Examples
        --------
        >>> design = mc.designs.Warner(p=0.7)
        >>> answers = [1] * 25 + [0] * 75
        >>> round(design.estimate(answers).estimate, 3)
        -0.125
        >>> design.estimate(answers, estimator="ml").estimate
        0.0
        """
        if estimator not in self.estimators:
            raise InputError(f"estimator = {estimator!r} does not apply here. {suggest(estimator, self.estimators)}")
        responses = self.checked(answers, group, direct)
        survey = self.as_survey(responses)
        (fit,) = self.fit_responses(survey, responses, None, [estimator], normal_quantile(level))
        estimate, se, lower, upper = np.ravel(fit).tolist()
        if math.isnan(estimate):
            raise InputError(f"The estimator '{estimator}' did not converge on these answers. Use 'moment'.")
        test = self.fit_test(survey, estimator)
        doubt = self.doubt(survey, lambda: [Terms.of_mean(scores[0]) for scores in self.score_samples(survey)])
        return Estimate(estimate, se, (lower, upper), test, test.rejection if test and test.rejection else doubt)

    def check_columns(self, group: object, direct: object) -> None:
        for name, given, is_needed in (("group", group, self.group_codes), ("direct", direct, self.asks_directly)):
            if is_needed and given is None:
                raise InputError(f"The design '{self.name}' needs {option(name)} to be given.")
            if given is not None and not is_needed:
                raise InputError(f"The design '{self.name}' has no {name}. Leave {option(name)} out.")

    def checked(self, answers: ArrayLike, group: ArrayLike | None, direct: ArrayLike | None) -> Responses:
        self.check_columns(group, direct)
        sample, columns = finite_sample("answers", answers), {}
        for name, values in (("group", group), ("direct", direct)):
            columns[name] = None if values is None else finite_sample(name, values)
            if values is not None and np.size(values) != sample.size:
                raise InputError(f"There are {sample.size} answers, but {np.size(values)} values of {name}.")
        if (codes := columns["group"]) is None:
            return Responses(sample)
        first, second = self.group_codes
        meaning = "1 for the group with the sensitive item and 0 for the other" if second == 0 else "1 and 2"
        refuse_unless(np.isin(codes, self.group_codes), "group", codes, f"The groups must be coded {meaning}.")
        if min((codes == first).sum(), (codes == second).sum()) < 2:
            raise InputError("A group is too small: each needs at least two respondents.")
        return Responses(sample, codes.astype(np.int64), columns["direct"])


def plotting_positions(n: int) -> Floats:
    return np.arange(1, n + 1) / (n + 1)


def refuse_unless(is_possible: NDArray[np.bool_], name: str, values: Floats, rule: str) -> None:
    if not is_possible.all():
        position = int(np.argmin(is_possible))
        raise BadAnswer(name, position, f"is {values[position]:g}. {rule}")


def is_unset(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


@functools.cache
def defaults_of(model: type[Settings]) -> dict[str, Any]:
    return {name: UNSET if field.is_required() else field.default for name, field in model.model_fields.items()}


def design_named(name: object, own: Iterable[type[Design]] = ()) -> type[Design]:
    """Find the design that a grid calls by a name.

    Parameters
    ----------
    name : str
        Such as "warner".
    own : iterable of type, optional
        Your own designs, to look among beside the built-in ones.

    Returns
    -------
    type
        A subclass of `Design`.

    Examples
    --------
    >>> mc.designs.design_named("warner")(p=0.7)
    Warner(p=0.7)
    """
    known = _DESIGNS | {design.name: design for design in own}
    return known[one_of("design", name, sorted(known))]
