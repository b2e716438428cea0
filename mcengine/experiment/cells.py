"""The cells of a grid as one study sees them. A cell is known by its position, in C order."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcengine.errors import InputError, missing, suggest
from mcengine.experiment.grid import EXPERIMENT_KEYS, Grid
from mcengine.experiment.study import REQUIRED, Parameters, Study
from mcengine.experiment.values import MAX_CELLS, Value, equals_default

MAX_TOTAL_REPLICATIONS = 10**10
MAX_SHARED_VALUES = 1_000_000
_VALUES: Any = (int, float, str, tuple, list, np.generic, np.ndarray)  # the defaults that a grid could hold too


class Point(NamedTuple):
    """All that a cell's numbers depend on. Equal points give equal results."""

    parameters: dict[str, Value]
    identity: bytes
    """The key of its streams."""
    arguments: Parameters
    """What the study's `cell` gets."""

    def key(self) -> bytes:
        return _digest(self.identity, self.parameters)


@dataclass(frozen=True)
class Rectangle:
    """The axes that are not shared. Unlike `Cells`, this needs no study."""

    axes: dict[str, tuple[Value, ...]]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def index(self, position: int) -> tuple[int, ...]:
        index = []
        for values in reversed(self.axes.values()):
            position, i = divmod(position, len(values))
            index.append(i)
        return tuple(index[::-1])

    def coordinates(self, position: int) -> dict[str, Value]:
        return {name: self.axes[name][i] for name, i in zip(self.axes, self.index(position), strict=True)}

    def describe(self, position: int) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.coordinates(position).items()) or "the only cell"

    def positions(self, selection: Mapping[str, Iterable[Value]]) -> NDArray[np.intp]:
        """Where the cells of a smaller rectangle lie, in the shape that this one's order of axes gives."""
        positions: Any = np.zeros((), np.intp)
        for name, values in self.axes.items():
            place = {value: i for i, value in enumerate(values)}
            positions = positions[..., None] * len(values) + [place[value] for value in selection[name]]
        return positions

    def check_size(self, replications: int) -> None:
        if self.size > MAX_CELLS:
            sizes = " × ".join(f"{len(values):,} {name}" for name, values in self.axes.items())
            raise InputError(
                f"The grid has {self.size:,} cells ({sizes}), and the limit is {MAX_CELLS:,}. "
                "Shorten an axis, or split the experiment."
            )
        if self.size * replications > MAX_TOTAL_REPLICATIONS:
            raise InputError(
                f"{self.size:,} cells × {replications:,} replications is past the limit of "
                f"{MAX_TOTAL_REPLICATIONS:,} in all. Lower replications, or split the experiment."
            )


class Cells:
    def __init__(self, study: Study, grid: Grid, seed: int, same_data: tuple[str, ...] = ()) -> None:
        grid = _with_shared_defaults(study, grid)
        self.study, self.grid, self._same_data = study, grid, same_data
        self._seed = str(seed).encode()
        self.rectangle = Rectangle({k: v for k, v in grid.axes.items() if k not in study.shared})
        self.shared = grid.values_of(study.shared)
        if math.prod(map(len, self.shared.values())) > MAX_SHARED_VALUES:
            raise InputError(
                f"The shared axes ({', '.join(self.shared)}) have over {MAX_SHARED_VALUES:,} combinations. Shorten one."
            )
        self._constants = {k: v for k, v in grid.constants.items() if k not in study.shared}

    def point(self, position: int) -> Point:
        coordinates = self.rectangle.coordinates(position)
        given = self._given(coordinates)
        taken = self.study.parameters(given)
        parameters = streamed = _unlike_defaults(given, taken)
        if self._same_data:
            common = self._given({k: v for k, v in coordinates.items() if k not in self._same_data})
            streamed = _unlike_defaults({k: v for k, v in common.items() if k not in self._same_data}, taken)
        return Point(parameters, _digest(self._seed, streamed), self._arguments(parameters, taken))

    def keys(self, positions: Iterable[int]) -> NDArray[np.bytes_]:
        return np.fromiter((self.point(int(position)).key() for position in positions), "S16")

    def validate(self, wanted: NDArray[np.bool_]) -> None:
        """Check every name in the grid, and the values of the cells that are wanted."""
        takers: dict[tuple[str, Value] | None, set[str]] = {}
        problem: InputError | None = None
        for position, is_wanted in enumerate(wanted.tolist()):
            coordinates = self.rectangle.coordinates(position)
            given = self._given(coordinates)
            taken = self.study.parameters(given)
            for group in (None, *((axis, coordinates[axis]) for axis in self.grid.cases)):
                takers.setdefault(group, set()).update(taken)
            if is_wanted and problem is None:
                problem = self._problem(position, given, taken)
        self._check_names(takers)  # first, since a misspelt name also leaves the right one missing
        if problem is not None:
            raise problem

    def _given(self, coordinates: dict[str, Value]) -> dict[str, Value]:
        given = self._constants | coordinates
        for axis, cases in self.grid.cases.items():
            if axis in coordinates:
                given |= cases[str(given.pop(axis))]
        return given

    def _arguments(self, parameters: Parameters, taken: Mapping[str, Any]) -> Parameters:
        if self.study.applies_defaults:
            return parameters
        return {**{name: default for name, default in taken.items() if isinstance(default, _VALUES)}, **parameters}

    def _problem(self, position: int, given: Parameters, taken: Mapping[str, Any]) -> InputError | None:
        try:
            for name, default in taken.items():
                if default is REQUIRED and name not in given:
                    raise InputError(f"'{name}' is missing. Add it to the grid.")
            self.study.cell(self._arguments(_unlike_defaults(given, taken), taken), self.shared)
        except InputError as error:
            place = f"At {self.rectangle.describe(position)}: " if self.rectangle.axes else ""
            return InputError(f"{place}{error}")
        return None

    def _check_names(self, takers: dict[tuple[str, Value] | None, set[str]]) -> None:
        for name in (*self.rectangle.axes, *self._constants):
            if name in self.grid.cases and name in takers[None]:
                raise InputError(
                    f"'{name}' is a parameter of the study, so it cannot name an axis of cases. "
                    f"Rename the axis, and set {name} in each case."
                )
            if name not in self.grid.cases and name not in takers[None]:
                raise InputError(f"No cell takes '{name}'. {self._remedy(name, takers[None])}")
        for axis, cases in self.grid.cases.items():
            for label, case in cases.items():
                if untaken := sorted(case.keys() - takers[axis, label]):
                    raise InputError(
                        f"The case {axis}.{label} sets '{untaken[0]}', which its cells do not take. "
                        + self._remedy(untaken[0], takers[axis, label])
                    )

    def _remedy(self, name: str, taken: set[str]) -> str:
        if name in EXPERIMENT_KEYS:
            return "It belongs to the experiment: move it above [grid]."
        return suggest(name, sorted({*taken, *self.study.shared}))


def _with_shared_defaults(study: Study, grid: Grid) -> Grid:
    defaults = {}
    for name, default in study.shared.items():
        if name in grid.cases or name in grid.case_axis_of() or isinstance(grid.constants.get(name), tuple):
            raise InputError(
                f"'{name}' is shared by all cells, so it cannot be a vector or be set by cases. Give it a "
                "value or a list directly under [grid], above the cases."
            )
        if name in grid.names() or default is None:
            continue
        if default is REQUIRED:
            raise InputError(missing(name, grid.names()))
        defaults[name] = default
    added = Grid.parse(defaults)
    return Grid(grid.axes | added.axes, grid.cases, grid.constants | added.constants)


def _unlike_defaults(given: Parameters, taken: Mapping[str, Any]) -> dict[str, Value]:
    return {
        name: value
        for name, value in given.items()
        if name in taken and (taken[name] is REQUIRED or not equals_default(value, taken[name]))
    }


def _digest(prefix: bytes, parameters: Parameters) -> bytes:
    return hashlib.blake2b(prefix + ascii(sorted(parameters.items())).encode(), digest_size=16).digest()
