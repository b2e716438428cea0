"""Means over the replications with their Monte Carlo errors, and descriptive statistics."""

import warnings
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Floats
from mcengine.analysis.influence import Family, reduce, without_repeats
from mcengine.analysis.selection import check_rectangle, finished, variables_of
from mcengine.errors import InputError

COUNTS = {f"n_{status.name.lower()}": status.value for status in (Status.DONE, Status.FAILED, Status.PENDING)}
SUMMARIES = ["mean", "sd", "median", "q0.25", "q0.75", "iqr", "lower_whisker", "upper_whisker"]
_MEAN = Family(lambda x, status: [where_done(x, status)], {"_mean": lambda x, n: x})


def means(ds: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """For each variable, lazily: its mean, `<name>_mcse`, and `<name>_used`, the number of values behind them."""
    result = counts(ds)
    for name in names:
        if "replication" in ds[name].dims:
            found = reduce({"x": ds[name], "status": status_of(ds)}, [_MEAN])
            result.update({name: found["_mean"], f"{name}_mcse": found["_mean_mcse"], f"{name}_used": found["_mean_n"]})
            result[name].attrs = ds[name].attrs
        else:
            result[name] = ds[name]
    return result


def summarise(ds: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """Describe each variable by its mean, sd, median, quartiles, IQR and whiskers over the replications.

    The whiskers are the most extreme values within 1.5 IQR of the quartiles. Replications that are not done, or not
    finite, are left out.

    Parameters
    ----------
    ds : xarray.Dataset or xarray.DataArray
        Results with a dimension `replication`.

    Returns
    -------
    xarray.Dataset
        Each variable along a new dimension `summary`, and ``<variable>_used``, the number of values behind it. It is
        as lazy as `ds`, but takes each cell's replications into memory at once.

    Examples
    --------
    >>> import xarray as xr
    >>> ds = xr.Dataset({"estimate": ("replication", [1.0, 2.0, 3.0, 4.0, 40.0])})
    >>> mc.summarise(ds).estimate.sel(summary=["mean", "median", "upper_whisker"]).values.tolist()
    [10.0, 3.0, 4.0]
    """
    ds = ds if isinstance(ds, xr.Dataset) else ds.to_dataset(name=ds.name or "value")
    result = counts(ds)
    for name in variables_of(ds):
        if "replication" in (values := finished(ds, name)).dims:
            if len(values.chunksizes.get("replication", ())) > 1:
                chunks = [-1 if dim == "replication" else "auto" for dim in values.dims]
                values = values.copy(data=values.data.rechunk(chunks, block_size_limit=2**24))
            rows = xr.apply_ufunc(
                _summaries,
                values,
                input_core_dims=[["replication"]],
                output_core_dims=[["summary"]],
                dask="parallelized",
                output_dtypes=[float],
                dask_gufunc_kwargs={"output_sizes": {"summary": len(SUMMARIES) + 1}},
            )
            result[name] = rows[..., :-1]
            result[f"{name}_used"] = rows[..., -1].astype(np.int64, keep_attrs=False)
    return result.assign_coords(summary=SUMMARIES)


def counts(ds: xr.Dataset) -> xr.Dataset:
    """`n_done`, `n_failed` and `n_pending` in each cell."""
    if not isinstance(ds, xr.Dataset):
        raise InputError(f"{ds!r:.60} is not a Dataset. Give the results of mc.run or mc.open.")
    if "replication" not in ds.dims:
        raise InputError("These results have no dimension 'replication'. Rename the one that counts the repeats.")
    status = status_of(ds).broadcast_like(ds.replication) if "status" not in ds else ds.status
    return xr.Dataset(
        {name: status.reduce(_count, "replication", keep_attrs=False, code=code) for name, code in COUNTS.items()}
    )


def _count(status: Any, axis: int | tuple[int], code: int) -> Any:
    """In two steps that Dask keeps symbolic, so that selecting from a huge grid afterwards costs little."""

    def in_chunk(chunk: Floats) -> Floats:
        distinct = without_repeats(chunk)
        found = np.count_nonzero(distinct == code, axis=-1) * (chunk.shape[-1] // distinct.shape[-1])
        return np.broadcast_to(found, chunk.shape[:-1])

    (along,) = np.atleast_1d(axis).tolist()
    if not isinstance(status, da.Array):
        return (status == code).sum(along)
    axes = tuple(range(status.ndim))
    by_chunk = da.blockwise(in_chunk, axes, da.moveaxis(status, along, -1), axes, meta=np.empty((0,) * status.ndim))
    return da.blockwise(sum, axes[:-1], by_chunk, axes, concatenate=False, meta=np.empty((0,) * len(axes[1:]), int))


def status_of(ds: xr.Dataset) -> xr.DataArray:
    return ds.status if "status" in ds else xr.DataArray(Status.DONE.value)


def where_done(values: Floats, status: Floats) -> Floats:
    is_done = status == Status.DONE.value
    return values if is_done.all() else np.where(is_done, values, np.nan)


def computed(ds: xr.Dataset) -> xr.Dataset:
    check_rectangle(ds)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a cell without values is NaN, and is counted
        return ds.compute(scheduler="threads")  # a cluster's workers may not see the store


def totals(summary: xr.Dataset) -> list[int]:
    """The replications that are done, failed and pending in all cells."""
    return [int(summary[name].sum()) for name in COUNTS]


def count_name(summary: xr.Dataset, name: str) -> str | None:
    """Where a summary says how many replications are behind a variable's mean, or a measure."""
    if f"{name}_used" in summary:
        return f"{name}_used"
    return f"{name}_n" if f"{name}_n" in summary and f"{name}_mcse" in summary else None


def shortfall(summary: xr.Dataset) -> str:
    """One line on the replications that a summary rests on, and on those that it lacks."""
    done, failed, pending = totals(summary)
    used = {str(name): summary[key] for name in summary if (key := count_name(summary, str(name)))}
    gaps = _grouped({name: f"{int((summary.n_done - count).sum()):,}" for name, count in used.items()})
    not_numbers = "; ".join(f"{gap} of {names}" for gap, names in gaps.items() if gap != "0") or "0"
    ranges = _grouped({name: _range(count.where(summary.n_done > 0)) for name, count in used.items()})
    basis = "; ".join(span if len(ranges) == 1 else f"{span} for {names}" for span, names in ranges.items())
    line = f"Replications: {done:,} done, {pending:,} pending, {failed:,} failed. NaN or infinite: {not_numbers}."
    return f"{line} Behind each figure: {basis}." if basis else line


def _grouped(texts: dict[str, str]) -> dict[str, str]:
    """For each text, the names that have it."""
    return {text: ", ".join(name for name in texts if texts[name] == text) for text in texts.values()}


def _range(counts: xr.DataArray) -> str:
    known = counts.values[counts.notnull().values]
    low, high = (known.min(), known.max()) if known.size else (0, 0)
    return f"{low:,.0f}" if low == high else f"{low:,.0f} to {high:,.0f}"


def _summaries(values: Floats) -> Floats:
    ordered = np.sort(np.where(np.isfinite(values), values, np.nan), axis=-1)
    is_used = ~np.isnan(ordered)
    n = is_used.sum(axis=-1, keepdims=True)

    def quantile(share: float) -> Floats:
        place = share * np.maximum(n - 1, 0)
        low, high = (np.take_along_axis(ordered, end(place).astype(int), -1) for end in (np.floor, np.ceil))
        return low + (high - low) * (place % 1)

    with np.errstate(all="ignore"):
        mean = ordered.sum(axis=-1, where=is_used, keepdims=True) / n
        sd = np.sqrt(((ordered - mean) ** 2).sum(axis=-1, where=is_used, keepdims=True) / np.maximum(n - 1, 0))
    first, median, third = map(quantile, (0.25, 0.5, 0.75))
    inside = np.where(np.abs(ordered - (first + third) / 2) <= 2 * (third - first) * (1 + 1e-12), ordered, np.nan)
    whiskers = (extreme.reduce(inside, axis=-1, keepdims=True) for extreme in (np.fmin, np.fmax))
    return np.concatenate([mean, sd, median, first, third, third - first, *whiskers, n], axis=-1)
