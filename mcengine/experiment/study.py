"""The interface between the engine and the science. Built-in studies and users' functions both use it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, TypeAlias

from mcengine._random.streams import Streams
from mcengine._utils.validation import Floats
from mcengine.experiment.notes import Note
from mcengine.experiment.values import Value

REQUIRED: Any = inspect.Parameter.empty
"""The default of a parameter that has none."""

Parameters: TypeAlias = Mapping[str, Value]
Shared: TypeAlias = Mapping[str, tuple[Value, ...]]
"""The values of each shared axis. One that the grid holds constant has a single value."""

Outputs: TypeAlias = dict[str, tuple[tuple[str, ...], Floats]]
"""For each variable, its own dimensions and its values."""

_NOTHING: Mapping[str, Any] = MappingProxyType({})


@dataclass
class Rows:
    """What `Cell.run` returns: a row for each replication.

    Parameters
    ----------
    outputs : dict
        For each variable, the names of its own dimensions and its values, which have the replications first.
    notes : dict, optional
        Failures and warnings, by the stream's place among those that were run.

    Examples
    --------
    >>> rows = mc.Rows({"estimate": ((), np.zeros(10)), "limits": (("end",), np.zeros((10, 2)))})
    """

    outputs: Outputs
    notes: dict[int, Note] = field(default_factory=dict)


class Cell(ABC):
    """One point of the grid, as a `Study` runs it.

    Examples
    --------
    >>> class Tosses(mc.Cell):
    ...     def __init__(self, n):
    ...         self.n = n
    ...     def run(self, streams):
    ...         heads = [rng.binomial(self.n, 0.5) for rng in streams.generators("data")]
    ...         return mc.Rows({"heads": ((), np.array(heads))})
    """

    seconds: float | None = None
    """A rough time for one replication, if known. It spares the engine a trial."""

    def prepare(self) -> Outputs:
        """Do the costly set-up, once on each worker.

        Returns
        -------
        dict
            The variables that need no replication, each as its dimensions and its values.

        Examples
        --------
        >>> def prepare(self):
        ...     return {"truth": ((), np.array(self.n / 2))}
        """
        return {}

    @abstractmethod
    def run(self, streams: Streams) -> Rows:
        """Run a replication for each stream. A row must depend on its own stream alone.

        Parameters
        ----------
        streams : Streams
            Its `generators(purpose)` yields a NumPy Generator for each replication. Purposes are independent.

        Returns
        -------
        Rows
            The outputs.

        Examples
        --------
        >>> def run(self, streams):
        ...     return mc.Rows({"x": ((), np.array([rng.random() for rng in streams.generators("data")]))})
        """

    def replay(self, streams: Streams) -> Outputs:
        """Like `run`, but exceptions and warnings reach the caller."""
        return self.run(streams).outputs


class Study(ABC):
    """A study whose cells differ in their parameters, or keep costly set-up. For most, a function is enough.

    Notes
    -----
    A subclass may set `shared`, the shared axes with their defaults, and `block`, `labels`, `unrepeatable` and
    `depends_on`, which are as in `study`. `version` must change whenever its numbers would. With `releases_gil`, it
    may run in threads, and with `applies_defaults` its `cell` gets only the values that differ from the defaults.

    Examples
    --------
    >>> class Tosses(mc.Cell):
    ...     def __init__(self, n):
    ...         self.n = n
    ...     def run(self, streams):
    ...         heads = [rng.binomial(self.n, 0.5) for rng in streams.generators("data")]
    ...         return mc.Rows({"heads": ((), np.array(heads))})
    >>> class Coin(mc.Study):
    ...     def parameters(self, given):
    ...         return {"n": mc.REQUIRED}
    ...     def cell(self, parameters, shared):
    ...         return Tosses(parameters["n"])
    >>> mc.run(mc.Experiment(Coin, {"n": [5, 10]}, replications=20, seed=1), "sweep.zarr").heads.shape
    (2, 20)
    """

    version: str = ""
    """Changes whenever the numbers would."""
    libraries: Sequence[str] = ()
    """Packages besides NumPy whose versions workers must share with the driver."""
    releases_gil: bool = False
    block: int = 1
    """The replications that one stream gives."""
    shared: Mapping[str, Any] = _NOTHING
    """The shared axes and their defaults. One whose default is None may be left out."""
    attributes: Mapping[str, Mapping[str, str]] = _NOTHING
    """`symbol`, `long_name`, `legend` and `role` of variables and parameters, for tables and plots."""
    labels: Mapping[str, Sequence[Value]] = _NOTHING
    """Coordinates of the outputs' own dimensions."""
    unrepeatable: Sequence[str] = ()
    """Outputs, such as timings, that the same draws do not give again."""
    depends_on: Sequence[str] = ()
    """Files and folders that it reads in ways that the engine cannot see."""
    applies_defaults: bool = False
    """Whether `cell` fills in the defaults itself, and so gets only the parameters that differ from them."""

    @abstractmethod
    def parameters(self, given: Parameters) -> Mapping[str, Any]:
        """Name the parameters that a cell takes, shared axes aside.

        Parameters
        ----------
        given : dict
            What the grid gives that cell.

        Returns
        -------
        dict
            Each one's default, or `REQUIRED`. One whose default is None may be absent.

        Examples
        --------
        >>> def parameters(self, given):
        ...     return {"n": mc.REQUIRED, "m": given.get("n")}
        """

    @abstractmethod
    def cell(self, parameters: Parameters, shared: Shared) -> Cell:
        """Check a cell's values, cheaply, and make it.

        Parameters
        ----------
        parameters : dict
            Its values. They include the defaults, but for those that are None.
        shared : dict
            All the values of each shared axis.

        Returns
        -------
        Cell
            It need not have done its set-up.

        Examples
        --------
        >>> def cell(self, parameters, shared):
        ...     if parameters["n"] < 1:
        ...         raise mc.InputError("n must be at least 1.")
        ...     return Tosses(parameters["n"])
        """
