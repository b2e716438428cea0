"""A store as a lazy xarray Dataset. Unlike `xarray.open_zarr`, it notices a chunk that has gone missing."""

import uuid
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mcengine.allocator import keep_freed_memory
from mcengine.errors import InputError
from mcengine.sweep.store.arrays import Array, Key, extent
from mcengine.sweep.store.files import Files
from mcengine.sweep.store.layout import Layout
from mcengine.sweep.store.reader import Reader


def open_dataset(files: Files, sort: bool = True) -> xr.Dataset:
    keep_freed_memory()
    layout = Layout.read(files)
    record = layout.record
    coordinates: dict[str, Any] = {
        name: (dims, _whole_if_possible(values), layout.arrays[name].attributes)
        for name, (dims, values) in record.coordinates().items()
    }
    # A range costs nothing, where the stored numbers of 10⁸ replications would fill the memory.
    coordinates["replication"] = pd.RangeIndex(record.replications)
    variables = {name: _lazy(files, layout, layout.arrays[name]) for name in (*record.variables, "status")}
    ds = xr.Dataset(variables, coordinates, layout.attributes())
    numeric = (name for name in record.grid.axes if ds[name].dtype.kind in "if")
    unsorted = [name for name in numeric if not ds.indexes[name].is_monotonic_increasing]
    return ds.sortby(unsorted) if sort and unsorted else ds


def _whole_if_possible(values: NDArray[Any]) -> NDArray[Any]:
    is_whole = values.dtype.kind == "f" and ((np.abs(values) <= 2**53) & (values == np.rint(values))).all()
    return values.astype(np.int64) if is_whole else values


def _lazy(files: Files, layout: Layout, array: Array) -> Any:
    values = da.map_blocks(
        _ChunkSource(files, layout, array),
        chunks=da.core.normalize_chunks(tuple(map(min, array.chunks, array.shape)), array.shape),
        meta=np.empty((0,) * len(array.shape), array.dtype),
        dtype=array.dtype,
        name=f"{array.name}-{uuid.uuid4().hex}",
    )
    return xr.Variable(array.dims, values, array.attributes)


class _ChunkSource:
    """No dataclass, because Dask would search each field of one, down to every value of the grid."""

    def __init__(self, files: Files, layout: Layout, array: Array) -> None:
        self.files, self.layout, self.array = files, layout, array

    def __call__(self, block_id: Key = ()) -> NDArray[Any]:
        array, key = self.array, tuple(map(int, block_id))
        values = array.read_chunk(self.files, key)
        if values is None and self.files.is_vacant():
            raise InputError(
                f"{self.files.name} is gone, or a Dask worker cannot see it. To read it in this process, use "
                '.compute(scheduler="threads").'
            )
        if values is None:
            values = Reader(self.files, self.layout).missing_chunk(array, key)
        return array.blank(extent(array.region(key))) if values is None else values

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex
