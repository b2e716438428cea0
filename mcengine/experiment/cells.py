"""The cells of a grid as one study sees them."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Ints
from mcengine.errors import InputError, missing, suggest
from mcengine.experiment.cell_list import CellList
from mcengine.experiment.function import FunctionStudy
from mcengine.experiment.grid import EXPERIMENT_KEYS, Grid
from mcengine.experiment.study import REQUIRED, Parameters, Study
from mcengine.experiment.values import MAX_CELLS, Value, equals_default

Takers: TypeAlias = dict[tuple[str, Value] | None, set[str]]
"""The parameters that some cell takes: of all cells, and of those of each case."""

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


class Cells:
    """The grid must have been through `with_shared_defaults`."""

    def __init__(self, study: Study, grid: Grid, listed: CellList, seed: int, same_data: tuple[str, ...] = ()) -> None:
        self.study, self.grid, self.listed, self._same_data = study, grid, listed, same_data
        self._seed = str(seed).encode()
        self.shared = grid.values_of(study.shared)
        if math.prod(map(len, self.shared.values())) > MAX_SHARED_VALUES:
            raise InputError(
                f"The shared axes ({', '.join(self.shared)}) have over {MAX_SHARED_VALUES:,} combinations. Shorten one."
            )
        self._constants = {k: v for k, v in grid.constants.items() if k not in study.shared}

    def point(self, position: int) -> Point:
        coordinates = self.listed.coordinates(position)
        given = self._given(coordinates)
        taken = self.study.parameters(given)
        parameters = streamed = _unlike_defaults(given, taken)
        if self._same_data:
            common = self._given({k: v for k, v in coordinates.items() if k not in self._same_data})
            streamed = _unlike_defaults({k: v for k, v in common.items() if k not in self._same_data}, taken)
        return Point(parameters, _digest(self._seed, streamed), self._arguments(parameters, taken))

    def keys(self, positions: Iterable[int]) -> NDArray[np.bytes_]:
        return np.fromiter((self.point(int(position)).key() for position in positions), "S16")

    def first_equals(self, check_stop: Callable[[], None]) -> Ints:
        """For each cell, the first that is equal to it. That is mostly itself."""
        if self._is_uniform and not self.grid.cases:
            return np.arange(self.listed.size)
        _, first, inverse = np.unique(
            self.keys(_stoppable(range(self.listed.size), check_stop)), return_index=True, return_inverse=True
        )
        return first[inverse]

    def validate(self, check_stop: Callable[[], None]) -> None:
        """Check every name in the grid, and the values of the cells that are wanted."""
        takers: Takers = {}
        problem: InputError | None = None
        for position in _stoppable(self._distinct(self.listed), check_stop):
            given, taken = self._noted(self.listed.coordinates(position), takers)
            problem = problem or self._problem(position, given, taken)
        try:
            self._check_names(takers)  # first, since a misspelt name also leaves the right one missing
        except InputError:  # a cell that `where` leaves out may take it
            size = math.prod(self.listed.shape)
            places = np.arange(size) if size <= MAX_CELLS else np.random.default_rng(0).integers(size, size=10_000)
            others = CellList(self.listed.axes, places)
            for position in self._distinct(others):
                self._noted(others.coordinates(position), takers)
            self._check_names(takers)
        if problem is not None:
            raise problem

    @property
    def _is_uniform(self) -> bool:
        """A function takes the same parameters whatever their values are, and checks none before it runs."""
        return isinstance(self.study, FunctionStudy)

    def _distinct(self, listed: CellList) -> Iterable[int]:
        """The cells that checks could tell apart."""
        if not self._is_uniform:
            return range(listed.size)
        cases = np.zeros(listed.size, np.int64)
        for (name, values), along in zip(listed.axes.items(), listed.indices, strict=True):
            if name in self.grid.cases:
                cases = cases * len(values) + along
        return np.sort(np.unique(cases, return_index=True)[1]).tolist()

    def _noted(self, coordinates: dict[str, Value], takers: Takers) -> tuple[Parameters, Mapping[str, Any]]:
        """What a cell is given and what it takes, which is added to `takers`."""
        given = self._given(coordinates)
        taken = self.study.parameters(given)
        for group in (None, *((axis, coordinates[axis]) for axis in self.grid.cases)):
            takers.setdefault(group, set()).update(taken)
        return given, taken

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
            place = f"At {self.listed.describe(position)}: " if self.listed.axes else ""
            return InputError(f"{place}{error}")
        return None

    def _check_names(self, takers: Takers) -> None:
        for name in (*self.listed.axes, *self._constants):
            if name in self.grid.cases and name in takers[None]:
                raise InputError(
                    f"'{name}' is a parameter of the study, so it cannot name an axis of cases. "
                    f"Rename the axis, and set {name} in each case."
                )
            if name not in self.grid.cases and name not in takers[None]:
                raise InputError(f"No cell takes '{name}'. {self._remedy(name, takers[None])}")
        for axis, cases in self.grid.cases.items():
            for label, case in cases.items():
                if untaken := sorted(case.keys() - takers.get((axis, label), case.keys())):
                    raise InputError(
                        f"The case {axis}.{label} sets '{untaken[0]}', which its cells do not take. "
                        + self._remedy(untaken[0], takers[axis, label])
                    )

    def _remedy(self, name: str, taken: set[str]) -> str:
        if name in EXPERIMENT_KEYS:
            return "It belongs to the experiment: move it above [grid]."
        return suggest(name, sorted({*taken, *self.study.shared}))


def with_shared_defaults(study: Study, grid: Grid) -> Grid:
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


def _stoppable(positions: Iterable[int], check_stop: Callable[[], None]) -> Iterator[int]:
    """A million cells take up to a minute, which counts against a run's time."""
    for count, position in enumerate(positions, 1):
        if count % 4096 == 0:
            check_stop()
        yield position


def _unlike_defaults(given: Parameters, taken: Mapping[str, Any]) -> dict[str, Value]:
    return {
        name: value
        for name, value in given.items()
        if name in taken and (taken[name] is REQUIRED or not equals_default(value, taken[name]))
    }


def _digest(prefix: bytes, parameters: Parameters) -> bytes:
    return hashlib.blake2b(prefix + ascii(sorted(parameters.items())).encode(), digest_size=16).digest()
