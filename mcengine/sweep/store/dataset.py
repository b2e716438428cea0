"""A store as an xarray Dataset."""

import numpy as np
import pandas as pd
import xarray as xr

from mcengine.sweep.store.files import Files
from mcengine.sweep.store.layout import Layout


def open_dataset(files: Files, sort: bool = True) -> xr.Dataset:
    layout = Layout.read(files)
    ds = xr.open_zarr(
        files.for_xarray(), consolidated=True, drop_variables=["replication"], decode_timedelta=False
    )
    # A range costs nothing, where the stored numbers of 10⁸ replications would fill the memory.
    numbers = xr.indexes.PandasIndex(pd.RangeIndex(ds.sizes["replication"]), "replication")
    ds = ds.assign_coords(xr.Coordinates.from_xindex(numbers))
    for name in layout.record.coordinates():
        coordinate = ds.variables[name].compute()
        values = coordinate.values
        if values.dtype.kind == "f" and (np.abs(values) <= 2**53).all() and (values == np.rint(values)).all():
            coordinate = coordinate.copy(data=values.astype(np.int64))
        elif values.dtype.kind in "OT":
            coordinate = coordinate.copy(data=values.astype(object))
        ds = ds.assign_coords({name: coordinate})
    numeric = (name for name in layout.record.grid.axes if ds[name].dtype.kind in "if")
    unsorted = [name for name in numeric if not ds.indexes[name].is_monotonic_increasing]
    variables = {name: ds.variables[name] for name in (*layout.record.variables, "status")}
    ds = xr.Dataset(variables, ds.coords, ds.attrs).drop_encoding()
    return ds.sortby(unsorted) if sort and unsorted else ds
