"""A store as a lazy xarray Dataset."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mcengine._utils.validation import Ints
from mcengine.experiment.cell_list import CellList
from mcengine.store.arrays import Array
from mcengine.store.blocks import BlockSource, Snapshot
from mcengine.store.chunking import Chunking
from mcengine.store.files import Files
from mcengine.store.reader import Reader

_BLOCK_VALUES = 2**18
_MOSTLY_EMPTY = 8  # times as large, where most of a block is cells that were not wanted or that stopped early


@dataclass(frozen=True)
class View:
    """Which cells a Dataset shows, and along which dimensions."""

    addresses: dict[str, Ints]
    """For each dimension, where along it each cell lies."""
    picks: dict[str, tuple[str, Ints]]
    """For each axis, the dimension that it runs along, and its values there as places on the axis."""
    is_shown: NDArray[np.bool_]

    @classmethod
    def whole(cls, cells: CellList) -> Self:
        """The rectangle, with numeric axes sorted."""
        orders = {name: _order(values) for name, values in cells.axes.items()}
        addresses = {name: orders[name].argsort()[along] for name, along in zip(orders, cells.indices, strict=True)}
        return cls(addresses, {name: (name, order) for name, order in orders.items()}, np.ones(cells.size, bool))

    @classmethod
    def stacked(cls, cells: CellList, is_shown: NDArray[np.bool_], dim: str, together: Sequence[str]) -> Self:
        """Some cells, with the axes `together` as one dimension. The others keep the values that occur."""
        whole, addresses, picks = cls.whole(cells), {}, dict[str, tuple[str, Ints]]()
        groups = {dim: list(together)} if not cells.axes else {}
        for name in cells.axes:
            groups |= {dim: list(together)} if name in together else {name: [name]}
        for name, axes in groups.items():
            codes = np.zeros(cells.size, np.int64)
            for axis in axes:
                codes = codes * len(cells.axes[axis]) + whole.addresses[axis]
            distinct, first = np.unique(codes[is_shown], return_index=True)
            addresses[name] = distinct.searchsorted(codes)
            picks |= {axis: (name, whole.picks[axis][1][whole.addresses[axis][is_shown][first]]) for axis in axes}
        return cls(addresses, picks, is_shown)

    @property
    def sizes(self) -> dict[str, int]:
        return dict.fromkeys(self.addresses, 1) | {dim: places.size for dim, places in self.picks.values()}

    def chunking(self, cells: tuple[int, ...], rows: int | None) -> Chunking:
        """Cells that are not shown go past the last block."""
        triples = zip(self.addresses.values(), self.sizes.values(), cells, strict=True)
        addresses = tuple(np.where(self.is_shown, along, size + block) for along, size, block in triples)
        return Chunking(addresses, self.is_shown.size, cells, rows)


def open_snapshot(files: Files) -> Snapshot:
    identity, store = files.identity(), Reader.of(files)
    return Snapshot(store, identity or files.identity())  # the store may have appeared between the two looks


def as_dataset(snapshot: Snapshot, view: View | None = None, rows: int | None = None) -> xr.Dataset:
    """By default, the whole rectangle with all its replications."""
    layout = snapshot.state.layout
    record, view, rows = layout.record, view or View.whole(layout.record.cells), rows or layout.rows
    coordinates: dict[str, Any] = {}
    for name, (dims, values) in record.coordinates().items():
        dim, places = view.picks[dims[0]] if dims and dims[0] in view.picks else (None, ...)
        coordinates[name] = dim or dims, _whole_if_possible(values)[places], layout.arrays[name].attributes
    # A range costs nothing, where the stored numbers of 10⁸ replications would fill the memory.
    coordinates["replication"] = pd.RangeIndex(rows)
    fullness = np.minimum(snapshot.state.limits[view.is_shown], rows).sum() / rows / math.prod(view.sizes.values())
    size = _BLOCK_VALUES * (_MOSTLY_EMPTY if fullness < 1 / _MOSTLY_EMPTY else 1)
    depth = len(layout.arrays["status"].dims) - 1
    arrays = [_as_shown(layout.arrays[name], depth, view, rows, size) for name in (*record.variables, "status")]
    lead = len(view.sizes) + 1
    alike = next(array for array in arrays if "replication" in array.dims)
    arrays[-1] = replace(arrays[-1], chunks=alike.chunks[:lead])  # so that masking needs no rechunking
    if record.cells.is_sparse:  # so that arithmetic with per-cell values needs none either
        arrays = [
            one if "replication" in one.dims else replace(one, chunks=alike.chunks[: lead - 1] + one.chunks[lead - 1 :])
            for one in arrays
        ]
    chunkings, variables = {}, {}
    for array in arrays:
        shape = array.chunks[: lead - 1], array.chunks[lead - 1] if "replication" in array.dims else None
        if shape not in chunkings:
            chunkings[shape] = view.chunking(*shape)
        variables[array.name] = _lazy(array, BlockSource(snapshot, array, chunkings[shape]))
    ds = xr.Dataset(variables, coordinates, layout.attributes())
    numeric = (name for name in record.grid.axes if name in record.shared and ds[name].dtype.kind in "if")
    # Labels that differ between replications are stored as they arrived, which is a matter of chance.
    unsorted = [name for name in (*numeric, *record.unordered) if not ds.indexes[name].is_monotonic_increasing]
    return ds.sortby(unsorted) if unsorted else ds


def _as_shown(stored: Array, depth: int, view: View, rows: int, size: int) -> Array:
    """With blocks of about `size` values, each of whole chunks, and as long along the replications as can be."""
    sizes = view.sizes
    block = list(stored.chunks[:depth]) if stored.dims[:depth] == tuple(sizes) else [1] * len(sizes)
    if "replication" in stored.dims:
        sizes, block, depth = sizes | {"replication": rows}, [*block, stored.chunks[depth]], depth + 1
    shape, own = tuple(sizes.values()), stored.shape[depth:]
    block = list(map(min, block, shape))
    for axis in reversed(range(len(block))):
        block[axis] = min(block[axis] * max(size // math.prod([*block, *own]), 1), shape[axis])
    return replace(stored, dims=(*sizes, *stored.dims[depth:]), shape=shape + own, chunks=(*block, *own))


def _order(values: tuple[Any, ...]) -> Ints:
    return np.arange(len(values)) if isinstance(values[0], str | bool) else np.argsort(values, kind="stable")


def _whole_if_possible(values: NDArray[Any]) -> NDArray[Any]:
    is_whole = values.dtype.kind == "f" and ((np.abs(values) <= 2**53) & (values == np.rint(values))).all()
    return values.astype(np.int64) if is_whole else values


def _lazy(array: Array, source: BlockSource) -> xr.Variable:
    dtype = array.blank(()).dtype
    values = da.map_blocks(
        source,
        chunks=da.core.normalize_chunks(array.chunks, array.shape),
        meta=np.empty((0,) * len(array.shape), dtype),
        dtype=dtype,
        name=f"{array.name}-{uuid.uuid4().hex}",
    )
    return xr.Variable(array.dims, values, array.attributes)
