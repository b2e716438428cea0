"""What the commands that present results see of a store."""

import math
from collections.abc import Mapping, Sequence

import xarray as xr

from mcengine._utils.validation import pick
from mcengine.analysis.selection import select, with_cell_labels
from mcengine.errors import InputError
from mcengine.experiment.cell_list import is_sparse
from mcengine.store.dataset import View, as_dataset, open_snapshot
from mcengine.store.locations import files_at


def selected(store: str, selection: Mapping[str, Sequence[str]], apart: Sequence[str | None]) -> xr.Dataset:
    """If most of a large grid was left out, only the wanted cells. They are stacked, but for the axes `apart`."""
    snapshot = open_snapshot(files_at(store))
    cells = snapshot.store.record.cells
    if not cells.is_sparse:
        return select(as_dataset(snapshot), selection)
    own = {
        name: [pick(name, one, cells.axes[name]) for one in selection[name]] for name in selection if name in cells.axes
    }
    if not (is_shown := cells.among(own)).any():
        raise InputError("All those cells were left out of the sweep. Choose others.")
    view = View.stacked(cells, is_shown, apart=list(cells.axes))
    if is_sparse(math.prod(view.sizes.values()), int(is_shown.sum()), small=1):
        view = View.stacked(
            cells, is_shown, apart=[name for name in cells.axes if name in apart or view.sizes[name] == 1]
        )
    ds = with_cell_labels(as_dataset(snapshot, view), [axis for axis, (dim, _) in view.picks.items() if dim != axis])
    return select(ds, {name: values for name, values in selection.items() if name not in own})
