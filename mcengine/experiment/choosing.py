"""Finding the cells of a grid that meet `where`, without holding its whole rectangle."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Ints
from mcengine.errors import InputError
from mcengine.experiment.cell_list import MAX_RECTANGLE, CellList, too_many_cells
from mcengine.experiment.grid import Grid
from mcengine.experiment.values import MAX_CELLS, Value
from mcengine.experiment.where import Condition

MAX_TRIED = 10**9
_AT_ONCE = 2**18

Points = dict[str, Ints]
"""Points of some of the axes: for each axis, where along it they lie."""


def chosen_cells(grid: Grid, axes: dict[str, tuple[Value, ...]], where: str | None) -> CellList:
    """In C order. `axes` are those of the grid that are not shared."""
    size = math.prod(map(len, axes.values()))
    if size > (limit := MAX_CELLS if where is None else MAX_RECTANGLE):
        raise too_many_cells(axes, limit)
    if where is None:
        return CellList(axes, np.arange(size))
    candidates = CellList(axes, _Search(grid, axes, where).places())
    return CellList(axes, candidates.places[meet(grid, candidates, where)])


def meet(grid: Grid, cells: CellList, where: str) -> NDArray[np.bool_]:
    """Which of these cells meet the condition."""
    columns = _Columns(grid, cells.axes).at(dict(zip(cells.axes, cells.indices, strict=True)))
    return np.broadcast_to(Condition(where).holds(columns), cells.size)


class _Columns:
    """The parameters of single cells, each with the axis that it runs along, or None."""

    def __init__(self, grid: Grid, axes: dict[str, tuple[Value, ...]]) -> None:
        self.axis_of: dict[str, str | None] = {}
        self._values = {}
        for name, (dims, values) in grid.coordinates().items():
            if set(dims) <= set(axes):
                self.axis_of[name] = dims[0] if dims else None
                self._values[name] = values.astype(str if values.dtype == object else float)

    def at(self, points: Points) -> dict[str, NDArray[Any]]:
        known = {name: axis for name, axis in self.axis_of.items() if axis is None or axis in points}
        return {name: self._values[name][() if axis is None else points[axis]] for name, axis in known.items()}


class _Search:
    """Axes join one at a time, and each clause is tried as soon as its own have. So "a == b and c == d" is two small
    searches, and not one of the whole rectangle."""

    def __init__(self, grid: Grid, axes: dict[str, tuple[Value, ...]], where: str) -> None:
        self._where, self._columns, self._tried = where, _Columns(grid, axes), 0
        self._sizes = {name: len(values) for name, values in axes.items()}
        condition = Condition(where)
        condition.may_hold(self._columns.at({name: np.zeros(1, np.int64) for name in axes}))  # to find its mistakes
        self._clauses = [
            ({axis for name in clause.names() if (axis := self._columns.axis_of.get(name))}, clause)
            for clause in condition.clauses()
        ]

    def places(self) -> Ints:
        """Those that no clause rules out, sorted."""
        self._clauses.sort(key=lambda entry: self._combinations(entry[0]))
        if self._combinations(self._clauses[0][0]) > MAX_TRIED:
            raise self._too_long()
        order = list(dict.fromkeys([*(axis for own, _ in self._clauses for axis in sorted(own)), *self._sizes]))
        found, count = [np.empty(0, np.int64)], 0
        for points in self._extended({}, order):
            indices = [points[name] for name in self._sizes]
            found.append(np.atleast_1d(np.ravel_multi_index(indices, tuple(self._sizes.values()))))
            if (count := count + found[-1].size) > MAX_CELLS:
                raise InputError(
                    f"where = {self._where!r} keeps over {MAX_CELLS:,} cells, which is the limit. Tighten it, shorten "
                    "an axis, or split the experiment."
                )
        return np.sort(np.concatenate(found))

    def _extended(self, points: Points, rest: list[str]) -> Iterator[Points]:
        if not rest:
            yield points
            return
        axis, size = rest[0], self._sizes[rest[0]]
        due = [clause for own, clause in self._clauses if axis in own and own <= {*points, axis}]
        count, step = len(next(iter(points.values()), [0])), max(_AT_ONCE // size, 1)
        for first in range(0, count, step):
            some = {name: along[first : first + step] for name, along in points.items()}
            columns = self._columns.at({name: along[:, None] for name, along in some.items()} | {axis: np.arange(size)})
            is_kept = np.ones((min(step, count - first), size), bool)
            for clause in due:
                is_kept &= clause.may_hold(columns)
            self._tried += is_kept.size
            if self._tried > 2 * MAX_TRIED:
                raise self._too_long()
            old, new = np.divmod(np.flatnonzero(is_kept), size)
            if new.size:
                yield from self._extended({name: along[old] for name, along in some.items()} | {axis: new}, rest[1:])

    def _combinations(self, axes: Iterable[str]) -> int:
        return math.prod(self._sizes[axis] for axis in axes)

    def _too_long(self) -> InputError:
        return InputError(
            f"where = {self._where!r} would have to be tried on over {MAX_TRIED:,} cells, which is the limit. Shorten "
            "an axis, or list the cells as cases."
        )
