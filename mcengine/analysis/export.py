"""Every replication as tidy CSV or Parquet, or as NetCDF, a block at a time."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask.config
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import xarray as xr

from mcengine._utils.statuses import Status
from mcengine.analysis.formats import spreadsheet_text
from mcengine.analysis.means import computed, status_of
from mcengine.analysis.selection import check_rectangle
from mcengine.errors import InputError, suggest

_VALUES_AT_ONCE = 2**22
_SUFFIXES = (".csv", ".parquet", ".nc")


def export(ds: xr.Dataset, path: str | Path) -> None:
    """Write every replication as tidy CSV or Parquet, or as NetCDF.

    The results are read a block at a time, and the file appears whole or not at all.

    Parameters
    ----------
    ds : xarray.Dataset
        The results.
    path : str or pathlib.Path
        A file that ends in .csv, .parquet or .nc. The first two get a row for each replication at each point of the
        axes. In CSV, a label that a spreadsheet would run as a formula gets a leading apostrophe.

    Examples
    --------
    >>> import pathlib, xarray as xr
    >>> ds = xr.Dataset({"estimate": (("n", "replication"), [[0.5, 1.5]])}, {"n": [10]})
    >>> mc.export(ds, "results.csv")
    >>> print(pathlib.Path("results.csv").read_text())
    "n","replication","estimate"
    10,0,0.5
    10,1,1.5
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"{path} is not a kind of file that can be written. {suggest(suffix, _SUFFIXES)}")
    check_rectangle(ds)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        if suffix == ".nc":
            with dask.config.set(scheduler="threads"):
                ds.to_netcdf(draft, engine="h5netcdf")
        else:
            _write_rows(ds, draft, is_csv=suffix == ".csv")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_rows(ds: xr.Dataset, path: Path, is_csv: bool) -> None:
    """A row for each replication at each point of the axes, without those that nobody wanted."""
    # Results seldom repeat, so a dictionary of them would only cost time.
    repeating = [str(name) for name in ds.variables if name == "status" or "replication" not in ds[name].dims]
    parquet_writer = functools.partial(pyarrow.parquet.ParquetWriter, use_dictionary=repeating)
    start = pyarrow.csv.CSVWriter if is_csv else parquet_writer
    with contextlib.ExitStack() as stack:
        writer = None
        for block in _blocks(ds):
            table = _table(block, is_csv)
            writer = writer or stack.enter_context(start(str(path), table.schema))
            writer.write_table(table)


def _order(ds: xr.Dataset) -> list[Any]:
    return list(dict.fromkeys([*status_of(ds).dims, *ds.dims]))


def _blocks(ds: xr.Dataset) -> Iterator[xr.Dataset]:
    dims, steps = _order(ds), list[int]()
    room = max(_VALUES_AT_ONCE // len(ds.variables), 1)
    for dim in reversed(dims):
        steps.insert(0, min(ds.sizes[dim], room))
        room = max(room // ds.sizes[dim], 1)
    for corner in itertools.product(*(range(0, ds.sizes[d], step) for d, step in zip(dims, steps, strict=True))):
        yield computed(ds.isel({d: slice(at, at + step) for d, at, step in zip(dims, corner, steps, strict=True)}))


def _table(block: xr.Dataset, is_csv: bool) -> Any:
    sizes = {dim: block.sizes[dim] for dim in _order(block)}

    def spread(variable: Any) -> Any:
        return variable.set_dims(sizes).values.ravel()

    kept = spread(status_of(block).variable) != Status.NOT_WANTED.value
    escape = spreadsheet_text if is_csv else str
    columns = {}
    for name in dict.fromkeys([*sizes, *block.coords, *block.data_vars]):
        variable = block[name].variable
        if variable.dtype.kind in "OUT":
            texts = pa.array([escape(text) for text in variable.values.ravel().tolist()], pa.string())
            places = xr.Variable(variable.dims, np.arange(variable.size).reshape(variable.shape))
            columns[escape(name)] = texts.take(spread(places)[kept])
        else:
            columns[escape(name)] = pa.array(spread(variable)[kept], from_pandas=True)
    return pa.table(columns)
