"""The cells that were asked for. A cell is known by its position in their list, which never changes."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Ints
from mcengine.errors import InputError
from mcengine.experiment.values import MAX_CELLS, Value

MAX_RECTANGLE = 10**12
CELL = "cell"
"""The dimension that takes the place of the axes where the cells are stacked."""
NONE = -1
_SMALL_RECTANGLE, _SPARSE_SHARE = 10_000, 0.1


@dataclass(frozen=True, eq=False)
class CellList:
    """Unlike `Cells`, this needs no study."""

    axes: dict[str, tuple[Value, ...]]
    """Those that are not shared. They span the rectangle."""
    places: Ints
    """Each cell's place in the rectangle, in C order."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CellList) and self.axes == other.axes and np.array_equal(self.places, other.places)

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())

    @property
    def size(self) -> int:
        return self.places.size

    @property
    def is_sparse(self) -> bool:
        return is_sparse(math.prod(self.shape), self.size)

    @functools.cached_property
    def indices(self) -> tuple[Ints, ...]:
        """For each axis, where along it each cell lies."""
        return np.unravel_index(self.places, self.shape) if self.axes else ()

    def index(self, position: int) -> tuple[int, ...]:
        return tuple(along.item(position) for along in self.indices)

    def coordinates(self, position: int) -> dict[str, Value]:
        pairs = zip(self.axes.items(), self.indices, strict=True)
        return {name: values[along.item(position)] for (name, values), along in pairs}

    def describe(self, position: int) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.coordinates(position).items()) or "the only cell"

    def among(self, selection: Mapping[str, Iterable[Value]]) -> NDArray[np.bool_]:
        """Which cells have one of the given values on each axis that is named."""
        is_chosen = np.ones(self.size, bool)
        for (name, values), along in zip(self.axes.items(), self.indices, strict=True):
            if name in selection:
                chosen = set(selection[name])
                is_chosen &= np.array([value in chosen for value in values])[along]
        return is_chosen

    def on(self, axes: dict[str, tuple[Value, ...]]) -> "CellList":
        """The same cells in a larger rectangle."""
        places = np.zeros(self.size, np.int64)
        own = dict(zip(self.axes, self.indices, strict=True))
        for name, values in axes.items():
            place = {value: i for i, value in enumerate(values)}
            places = places * len(values) + np.array([place[value] for value in self.axes[name]])[own[name]]
        return CellList(axes, places)

    def including(self, other: "CellList") -> "CellList":
        """On the other's axes, with its new cells at the end."""
        known = self.on(other.axes).places
        return CellList(other.axes, np.append(known, np.setdiff1d(other.places, known, assume_unique=True)))


def is_sparse(rectangle: int, cells: int, small: int = _SMALL_RECTANGLE) -> bool:
    """Whether a rectangle is large, and mostly left out."""
    return rectangle > max(small, cells / _SPARSE_SHARE)


def too_many_cells(axes: Mapping[str, tuple[Value, ...]], limit: int = MAX_CELLS) -> InputError:
    sizes = " × ".join(f"{len(values):,} {name}" for name, values in axes.items())
    remedy = "leave cells out with where" if limit == MAX_CELLS else "use cases"
    return InputError(
        f"The grid has {math.prod(map(len, axes.values())):,} cells ({sizes}), and the limit is {limit:,}. "
        f"Shorten an axis, {remedy}, or split the experiment."
    )
