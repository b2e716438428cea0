"""A store as a lazy xarray Dataset. Unlike `xarray.open_zarr`, it notices a chunk or a store that has gone."""

import uuid
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mcengine._utils.allocator import keep_freed_memory
from mcengine.errors import InputError
from mcengine.store.arrays import Array, Key, extent
from mcengine.store.files import Files
from mcengine.store.layout import Layout
from mcengine.store.reader import Reader


def open_dataset(files: Files, sort: bool = True) -> xr.Dataset:
    keep_freed_memory()
    identity, layout = files.identity(), Layout.read(files)
    if identity is None:  # the store may have appeared between the two looks
        identity = files.identity()
    record = layout.record
    coordinates: dict[str, Any] = {
        name: (dims, _whole_if_possible(values), layout.arrays[name].attributes)
        for name, (dims, values) in record.coordinates().items()
    }
    # A range costs nothing, where the stored numbers of 10⁸ replications would fill the memory.
    coordinates["replication"] = pd.RangeIndex(record.replications)
    sources = (_ChunkSource(files, identity, layout, layout.arrays[name]) for name in (*record.variables, "status"))
    variables = {source.array.name: _lazy(source) for source in sources}
    ds = xr.Dataset(variables, coordinates, layout.attributes())
    numeric = (name for name in record.grid.axes if ds[name].dtype.kind in "if")
    # Labels that differ between replications are stored as they arrived, which is a matter of chance.
    unsorted = [name for name in (*numeric, *record.unordered) if not ds.indexes[name].is_monotonic_increasing]
    return ds.sortby(unsorted) if sort and unsorted else ds


def _whole_if_possible(values: NDArray[Any]) -> NDArray[Any]:
    is_whole = values.dtype.kind == "f" and ((np.abs(values) <= 2**53) & (values == np.rint(values))).all()
    return values.astype(np.int64) if is_whole else values


def _lazy(source: "_ChunkSource") -> Any:
    array = source.array
    values = da.map_blocks(
        source,
        chunks=da.core.normalize_chunks(tuple(map(min, array.chunks, array.shape)), array.shape),
        meta=np.empty((0,) * len(array.shape), array.dtype),
        dtype=array.dtype,
        name=f"{array.name}-{uuid.uuid4().hex}",
    )
    return xr.Variable(array.dims, values, array.attributes)


class _ChunkSource:
    """No dataclass, because Dask would search each field of one, down to every value of the grid."""

    def __init__(self, files: Files, identity: bytes | None, layout: Layout, array: Array) -> None:
        self.files, self.identity, self.layout, self.array = files, identity, layout, array

    def __call__(self, block_id: Key = ()) -> NDArray[Any]:
        try:
            return self._read(tuple(map(int, block_id)))
        finally:  # afterwards, and in place of any error, since another store's chunk may look sound or damaged
            if self.files.identity() != self.identity:
                raise self._lost() from None

    def _read(self, key: Key) -> NDArray[Any]:
        values = self.array.read_chunk(self.files, key)
        if values is None and self.files.is_vacant():
            raise self._lost()
        if values is None:
            values = Reader(self.files, self.layout).missing_chunk(self.array, key)
        return self.array.blank(extent(self.array.region(key))) if values is None else values

    def _lost(self) -> InputError:
        if self.files.is_vacant():
            return InputError(
                f"{self.files.name} is gone, or a Dask worker cannot see it. To read it in this process, use "
                '.compute(scheduler="threads").'
            )
        return InputError(
            f"{self.files.name} has been replaced by another store since this Dataset was opened. Open the new "
            "one with mc.open. To keep results past their store, call .load() first."
        )

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex
