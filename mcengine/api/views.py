"""What the commands that present results see of a store."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mcengine._utils.validation import pick
from mcengine.analysis.selection import select, with_stack
from mcengine.errors import InputError
from mcengine.experiment.cell_list import CELL, CellList, is_sparse
from mcengine.store.dataset import View, as_dataset, open_snapshot
from mcengine.store.locations import files_at


def selected(
    store: str, selection: Mapping[str, Sequence[str]], apart: Sequence[str | None], is_table: bool
) -> xr.Dataset:
    """If most of a large grid was left out, only the wanted cells. The axes `apart` stay dimensions."""
    snapshot = open_snapshot(files_at(store))
    cells = snapshot.store.record.cells
    if not cells.is_sparse:
        return select(as_dataset(snapshot), selection)
    own = {
        name: [pick(name, one, cells.axes[name]) for one in selection[name]] for name in selection if name in cells.axes
    }
    if not (is_shown := cells.among(own)).any():
        raise InputError("All those cells were left out of the sweep. Choose others.")
    dim, together = _stack(cells, is_shown, [name for name in apart if name], is_table)
    ds = with_stack(as_dataset(snapshot, View.stacked(cells, is_shown, dim, together)), dim, together)
    return select(ds, {name: values for name, values in selection.items() if name not in own})


def _stack(cells: CellList, is_shown: NDArray[np.bool_], apart: list[str], is_table: bool) -> tuple[str, list[str]]:
    """The axes that `where` ties to each other, and the dimension that they become."""
    indices = {name: along[is_shown] for name, along in zip(cells.axes, cells.indices, strict=True)}

    def combinations(axes: Sequence[str]) -> int:
        shape = [len(cells.axes[name]) for name in axes]
        return np.unique(np.ravel_multi_index([indices[name] for name in axes], shape)).size if axes else 1

    count = int(is_shown.sum())
    tied = [name for name in indices if combinations([name]) * combinations([*indices.keys() - {name}]) > count]
    named = [name for name in tied if name in apart]
    # Where one axis settles the others, as on a diagonal, they follow along it.
    for name in (named or tied) if len(named) < 2 else ():
        if combinations([name]) == combinations(tied):
            return name, [name, *(other for other in tied if other != name)]
    rectangle = math.prod(combinations([name]) for name in indices)
    if not is_table and not is_sparse(rectangle, count, small=1):  # a picture can have gaps
        return CELL, []
    rest = [name for name in tied if name not in named]
    return (rest[0] if len(rest) == 1 else CELL), rest
