"""The resolved experiment that a store keeps in its attributes."""

import fnmatch
import functools
import json
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Ints
from mcengine.experiment.cell_list import CellList
from mcengine.experiment.choosing import chosen_cells, meet
from mcengine.experiment.grid import Grid
from mcengine.experiment.study import Shared
from mcengine.experiment.values import Value, column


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

    @property
    def least(self) -> int:
        """The replications before which no cell stops."""
        return min(int(self.precision["at_least"]), self.replications) if self.precision else self.replications


@dataclass(frozen=True)
class Variable:
    dims: list[str]
    """Its own dimensions, after those of the cells and the replications."""
    per_cell: bool
    dtype: str = "float64"
    """Or "string"."""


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

    def differing_from(self, other: "Inputs") -> list[str]:
        """The files of which the two have different copies."""
        ours, theirs = self.with_those_of_part(other).files, other.files
        return [name for name in ours.keys() & theirs.keys() if ours[name].digest != theirs[name].digest]

    def with_those_of_part(self, other: "Inputs") -> Self:
        both = self.including(other)
        files = {
            name: entry
            for name, entry in both.files.items()
            if name not in both.written and not (entry.is_listing and fnmatch.filter(both.written, name))
        }
        for name, entry in other.files.items():
            if name in files and not files[name].witness and files[name].digest == entry.digest:
                files[name] = entry
        return replace(both, files=files)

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
    cells: CellList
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
    def from_attributes(cls, attributes: dict[str, Any], places: Ints | None = None) -> Self:
        """Without the cells' `places`, they are worked out from the requests."""
        fields = json.loads(attributes["experiment"])
        fields |= {name: json.loads(attributes[name]) for name in _OWN_ATTRIBUTES if name in attributes}
        study = fields["study"] = StudyRecord(**fields["study"])
        grid = fields["grid"] = Grid.from_table(fields["grid"])
        fields["requests"] = [Request(**request) for request in fields["requests"]]
        fields["variables"] = {name: Variable(**entry) for name, entry in fields["variables"].items()}
        fields["inputs"] = Inputs.parse(fields.get("inputs", {}))
        axes = grid.axes_but(study.shared)
        return cls(
            cells=cells_of(grid, axes, fields["requests"]) if places is None else CellList(axes, places), **fields
        )

    @functools.cached_property
    def attributes(self) -> dict[str, str]:
        """As JSON text. The optional fields have attributes of their own, which are left out when empty."""
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__} | {"grid": self.grid.to_table()}
        del fields["cells"]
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
        """Every constant, case value, axis and label, with its dimension."""
        return self.grid.coordinates() | {name: ((name,), column(values)) for name, values in self.labels.items()}

    def asked(self, request: Request) -> NDArray[np.bool_]:
        """Which cells a request covers, by position."""
        if len(self.requests) == 1:
            return np.ones(self.cells.size, bool)
        asked = self.cells.among(request.axes)
        if request.where is not None:
            asked[asked] = meet(self.grid, CellList(self.cells.axes, self.cells.places[asked]), request.where)
        return asked

    def wanted(self) -> Ints:
        """The most replications that any request asks of each cell."""
        return functools.reduce(np.maximum, (self.asked(one) * one.replications for one in self.requests))

    def required(self) -> Ints:
        """Those that each cell runs whatever its values are."""
        return functools.reduce(np.maximum, (self.asked(one) * one.least for one in self.requests))


def cells_of(grid: Grid, axes: dict[str, tuple[Value, ...]], requests: list[Request]) -> CellList:
    """The cells of each request in turn, which is the order that they came in."""
    listed = CellList(axes, np.empty(0, np.int64))
    for request in requests:
        own = {name: tuple(request.axes[name]) for name in axes}
        cases = {
            axis: {label: by_label[label] for label in map(str, own[axis])} for axis, by_label in grid.cases.items()
        }
        part = Grid(grid.axes | own, cases, grid.constants)
        listed = listed.including(chosen_cells(part, own, request.where).on(axes))
    return listed
