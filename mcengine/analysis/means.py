"""Means over the replications, with their Monte Carlo errors."""

import warnings
from collections.abc import Sequence

import numpy as np
import xarray as xr

from mcengine.analysis.selection import DONE, FAILED, PENDING, finished


def means(ds: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """For each variable: its mean, `<name>_mcse`, and `<name>_used`, the number of values behind them.

    `n_done`, `n_failed` and `n_pending` count each cell's replications. The result is computed, by chunks.
    """
    result = {
        f"n_{word}": (ds.status == code).sum("replication")
        for word, code in (("done", DONE), ("failed", FAILED), ("pending", PENDING))
    }
    for name in names:
        values = finished(ds, name)
        if "replication" not in values.dims:
            result[name] = values
            continue
        used = values.count("replication")
        result[name] = values.mean("replication", keep_attrs=True)
        result[f"{name}_mcse"] = np.sqrt(values.var("replication") / (used - 1).where(used > 1))
        result[f"{name}_used"] = used
    return computed(xr.Dataset(result))


def computed(ds: xr.Dataset) -> xr.Dataset:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a cell without values is NaN, and is counted
        return ds.compute(scheduler="threads")  # a cluster's workers may not see the store


def shortfall(summary: xr.Dataset, names: Sequence[str]) -> str:
    """One line on the replications that a summary rests on, and on those that it lacks."""
    done, failed, pending = (int(summary[f"n_{word}"].sum()) for word in ("done", "failed", "pending"))
    gaps = {n: int((summary.n_done - summary[f"{n}_used"]).sum()) for n in names if f"{n}_used" in summary}
    not_numbers = ", ".join(f"{count:,} of {name}" for name, count in gaps.items() if count) or "0"
    return f"Replications: {done:,} done, {pending:,} pending, {failed:,} failed. NaN values: {not_numbers}."
