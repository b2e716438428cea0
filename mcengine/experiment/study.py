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
    outputs: Outputs
    """Each array has the replications first, and then the dimensions that it names."""
    notes: dict[int, Note] = field(default_factory=dict)
    """Failures and warnings, by the stream's place in the batch."""


class Cell(ABC):
    """One point of the grid."""

    seconds: float | None = None
    """A rough time for one replication, if known. It spares the engine a trial."""

    def prepare(self) -> Outputs:
        """Do the costly set-up, once on each worker, and return the variables that need no replication."""
        return {}

    @abstractmethod
    def run(self, streams: Streams) -> Rows:
        """Run a replication for each stream. A row must depend on its own stream alone."""

    def replay(self, streams: Streams) -> Outputs:
        """Like `run`, but exceptions and warnings reach the caller."""
        return self.run(streams).outputs


class Study(ABC):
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
    """`symbol`, `long_name` and `role` of variables and parameters, for tables and plots."""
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
        """The names that this cell takes, shared axes aside, and their defaults."""

    @abstractmethod
    def cell(self, parameters: Parameters, shared: Shared) -> Cell:
        """Check the values, cheaply. `parameters` has the defaults too, but for those that are None."""
