"""The resolved experiment that a store keeps in its attributes."""

import functools
import json
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Ints
from mcengine.experiment import where
from mcengine.experiment.cells import Rectangle
from mcengine.experiment.grid import Grid
from mcengine.experiment.study import Shared
from mcengine.experiment.values import Value


@dataclass(frozen=True)
class StudyRecord:
    name: str
    version: str
    block: int
    shared: list[str]
    folder: str | None
    """From the store to the study's file, where that path gives nothing private away."""
    code: dict[str, str]


@dataclass(frozen=True)
class Request:
    """What one experiment asked for. The store wants the union of its requests."""

    axes: dict[str, list[Value]]
    replications: int
    where: str | None = None
    precision: dict[str, Any] | None = None


@dataclass(frozen=True)
class Variable:
    dims: list[str]
    """Its own dimensions, after those of the cells and the replications."""
    per_cell: bool


@dataclass(frozen=True)
class InputFile:
    digest: str
    place: str
    """A digest of its absolute path."""
    is_listing: bool = False
    stamp: list[int] | None = None
    """A large file's size and times, which spare it another hashing."""
    witness: list[Any] | None = None
    """The key of a cell, and the start and stop of replications that used it."""


@dataclass(frozen=True)
class Inputs:
    """What a user's study depends on besides its code."""

    files: dict[str, InputFile] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)
    """Files that it writes, which are no inputs even if it reads them."""
    libraries: dict[str, str] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    """How its code's absolute paths were described, so that they still are after a move."""

    def including(self, other: "Inputs") -> Self:
        """With those of a store whose results are taken over."""
        written = list(dict.fromkeys(self.written + other.written))
        return replace(
            self, files=other.files | self.files, written=written, libraries=other.libraries | self.libraries
        )

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Self:
        fields["files"] = {name: InputFile(**entry) for name, entry in fields.get("files", {}).items()}
        return cls(**fields)


_OWN_ATTRIBUTES: dict[str, Any] = {"inputs": Inputs(), "unordered": [], "capped": None}


@dataclass(frozen=True)
class Record:
    study: StudyRecord
    seed: int
    same_data: list[str]
    grid: Grid
    requests: list[Request]
    variables: dict[str, Variable] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    """The lengths of the outputs' dimensions that are not axes."""
    labels: dict[str, list[Value]] = field(default_factory=dict)
    accepted_changes: list[dict[str, Any]] = field(default_factory=list)
    inputs: Inputs = field(default_factory=Inputs)
    unordered: list[str] = field(default_factory=list)
    """The outputs' dimensions whose labels have differed between replications."""
    capped: list[list[int]] | None = None
    """The index of each cell that reached its cap before its precision. None until that is known."""

    @classmethod
    def from_attributes(cls, attributes: dict[str, Any]) -> Self:
        fields = json.loads(attributes["experiment"])
        fields |= {name: json.loads(attributes[name]) for name in _OWN_ATTRIBUTES if name in attributes}
        fields["study"], fields["grid"] = StudyRecord(**fields["study"]), Grid.parse(fields["grid"])
        fields["requests"] = [Request(**request) for request in fields["requests"]]
        fields["variables"] = {name: Variable(**entry) for name, entry in fields["variables"].items()}
        fields["inputs"] = Inputs.parse(fields.get("inputs", {}))
        return cls(**fields)

    def attributes(self) -> dict[str, str]:
        """As JSON text. The optional fields have attributes of their own, which are left out when empty."""
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__} | {"grid": self.grid.to_table()}
        own = {name: value for name, empty in _OWN_ATTRIBUTES.items() if (value := fields.pop(name)) != empty}
        parts = {"experiment": fields} | own
        return {name: json.dumps(part, default=vars, ensure_ascii=False) for name, part in parts.items()}

    @property
    def has_precision(self) -> bool:
        return any(request.precision for request in self.requests)

    @property
    def has_results(self) -> bool:
        """Whether any replication has ever succeeded."""
        return not all(variable.per_cell for variable in self.variables.values())

    @functools.cached_property
    def rectangle(self) -> Rectangle:
        return Rectangle({k: v for k, v in self.grid.axes.items() if k not in self.study.shared})

    @functools.cached_property
    def shared(self) -> Shared:
        return self.grid.values_of(self.study.shared)

    @functools.cached_property
    def replications(self) -> int:
        return max(request.replications for request in self.requests)

    def own_shape(self, variable: Variable) -> tuple[int, ...]:
        return tuple(self.sizes.get(dim) or len(self.shared[dim]) for dim in variable.dims)

    def row_bytes(self) -> int:
        """What one replication takes, uncompressed."""
        sizes = (math.prod(self.own_shape(one)) for one in self.variables.values() if not one.per_cell)
        return 1 + 8 * sum(sizes)

    def coordinates(self) -> dict[str, tuple[tuple[str, ...], NDArray[Any]]]:
        """Every axis, constant, case value and label, with its dimension."""
        grid = self.grid
        found: dict[str, Any] = {name: ((), _plain([value]).reshape(())) for name, value in grid.constants.items()}
        found |= {key: ((axis,), column(grid.along_cases(key, axis))) for key, axis in grid.case_axis_of().items()}
        return found | {name: ((name,), _plain(list(values))) for name, values in (grid.axes | self.labels).items()}

    def asked(self, request: Request) -> NDArray[np.bool_]:
        """Which cells a request covers, by position."""
        positions = self.rectangle.positions(request.axes)
        if request.where is not None:
            meets = where.evaluate(request.where, self._columns(request))
            positions = positions[np.broadcast_to(meets, positions.shape)]
        asked = np.zeros(self.rectangle.size, bool)
        asked[positions] = True
        return asked

    def wanted(self) -> Ints:
        """The most replications that any request asks of each cell."""
        return functools.reduce(np.maximum, (self.asked(one) * one.replications for one in self.requests))

    def _columns(self, request: Request) -> dict[str, NDArray[Any]]:
        axes = self.rectangle.axes
        picks = (Rectangle({name: values}).positions(request.axes) for name, values in axes.items())
        mesh = dict(zip(axes, np.ix_(*picks), strict=True))
        return {
            name: (values[mesh[dims[0]]] if dims else values).astype(str if values.dtype == object else float)
            for name, (dims, values) in self.coordinates().items()
            if name not in self.study.shared and set(dims) <= set(axes)
        }


def column(values: list[Any]) -> NDArray[Any]:
    """Numbers are always floats, so that an axis of whole numbers can gain 0.5. Vectors are JSON text."""
    if any(isinstance(value, str | tuple) for value in values):
        texts = [v if isinstance(v, str) else "" if v is None else json.dumps(v) for v in values]
        return np.array(texts, object)
    return np.array(values, float)


def _plain(values: list[Any]) -> NDArray[Any]:
    """Values that have no gaps, which a boolean could not hold."""
    return np.array(values) if isinstance(values[0], bool) else column(values)
