"""The functions that read a store."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from mcengine.errors import InputError, suggest
from mcengine.experiment.cell_list import CELL
from mcengine.store import summary
from mcengine.store.files import Location
from mcengine.store.locations import files_at
from mcengine.store.reader import Reader

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def open(store: Location, *, stacked: bool | Sequence[str] = False) -> "xr.Dataset":
    """Open a sweep's results. This works while the sweep runs.

    Parameters
    ----------
    store : str or Path
        The store's folder or URL.
    stacked : bool or list of str
        Whether to list the cells that were wanted along one dimension, `cell`, with the axes as its coordinates. That
        suits a grid of which `where` keeps a small part. With a list, only those axes are stacked.

    Returns
    -------
    xarray.Dataset
        Lazy, with numeric axes sorted. Reading it raises an error if a file has gone or lacks results, or if the store
        was replaced.

    Examples
    --------
    >>> grid = {"design": "warner", "p": 0.7, "prevalence": 0.2, "n": [100, 300]}
    >>> ds = mc.run(mc.Experiment("estimation", grid, replications=50, seed=1), "sweep.zarr")
    >>> mc.open("sweep.zarr").estimate.dims
    ('n', 'replication')
    """
    from mcengine.store.dataset import View, as_dataset, open_snapshot

    snapshot = open_snapshot(files_at(store))
    cells = snapshot.store.record.cells
    if not stacked:
        return as_dataset(snapshot)
    axes = list(cells.axes) if stacked is True else [stacked] if isinstance(stacked, str) else list(stacked)
    for name in axes:
        if name not in cells.axes:
            raise InputError(f"'{name}' is not an axis of cells. {suggest(name, cells.axes)}")
    return as_dataset(snapshot, View.stacked(cells, cells.among({}), CELL, axes))


def status(store: Location) -> summary.Summary:
    """Count a sweep's replications, without reading any result.

    Parameters
    ----------
    store : str or Path
        The store's folder or URL.

    Returns
    -------
    Summary
        The counts `done`, `failed`, `pending` and `not_wanted`, with `study`, `sizes`, `variables`, `capped`, the
        cells that reached their cap before their precision, and `ungathered`, the finished replications that plain
        xarray does not see yet. With `precision`, `pending` counts to each cell's next checkpoint.

    Examples
    --------
    >>> grid = {"design": "warner", "p": 0.7, "prevalence": 0.2, "n": [100, 300]}
    >>> ds = mc.run(mc.Experiment("estimation", grid, replications=50, seed=1), "sweep.zarr")
    >>> mc.status("sweep.zarr").done
    100
    """
    return summary.summary(Reader.at(store))


def problems(store: Location) -> "pd.DataFrame":
    """List a sweep's failures and warnings.

    Parameters
    ----------
    store : str or Path
        The store's folder or URL.

    Returns
    -------
    pandas.DataFrame
        A row for each in each cell, with `kind`, `message`, `count`, `first_replication` and `traceback`.

    Examples
    --------
    >>> experiment = mc.Experiment(lambda rng, n: {"x": np.log(n)}, {"n": [0, 1]}, replications=5, seed=1)
    >>> ds = mc.run(experiment, "sweep.zarr")
    >>> mc.problems("sweep.zarr")[["n", "kind", "count"]]
       n     kind  count
    0  0  warning      5
    """
    import pandas as pd

    reader = Reader.at(store)
    found, axes = summary.problems(reader), list(reader.record.cells.axes)
    table = pd.DataFrame(map(asdict, found), columns=["kind", "message", "count", "first_replication", "traceback"])
    cells = pd.DataFrame([problem.cell for problem in found], columns=axes, index=table.index)
    return pd.concat([cells, table], axis=1)
