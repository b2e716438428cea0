"""Choosing variables, axes and values by name, with errors that list the choices."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import xarray as xr

from mcengine._utils.audience import phrase
from mcengine._utils.statuses import Status
from mcengine._utils.validation import pick
from mcengine.errors import InputError, suggest

MOST_CELLS = 10**7
"""Only a grid that `where` leaves mostly empty can be larger."""


def axes_of(data: xr.Dataset | xr.DataArray) -> list[str]:
    return [str(dim) for dim in data.dims if dim != "replication"]


def check_axes(names: Iterable[str], ds: xr.Dataset | xr.DataArray) -> None:
    for name in names:
        if name not in axes_of(ds):
            raise InputError(f"'{name}' is not an axis of these results. {suggest(name, axes_of(ds))}")


def stored_variables(ds: xr.Dataset) -> list[str]:
    return [str(name) for name in ds.data_vars if name != "status"]


def variables_of(ds: xr.Dataset, names: Sequence[str] = ()) -> list[str]:
    """The variables that are named or, by default, all of them."""
    known = stored_variables(ds)
    if not known:
        status = phrase("mc.status", "`mcengine status`")
        raise InputError(f"There are no results yet. {status} shows what is pending or has failed.")
    for name in names:
        if name not in known:
            raise InputError(f"There is no variable '{name}'. {suggest(name, known)}")
    return list(dict.fromkeys(names)) or known


def roles(ds: xr.Dataset) -> dict[str, str]:
    """The variable that has each role."""
    return {ds[name].attrs["role"]: name for name in stored_variables(ds) if "role" in ds[name].attrs}


def select(ds: xr.Dataset, selection: Mapping[str, Sequence[Any]]) -> xr.Dataset:
    """Keep the given values of each axis. They may be text from a command line."""
    for name, wanted in selection.items():
        if name in ds.coords and not ds[name].dims:  # naming a constant's own value changes nothing
            pick(name, wanted[0], [ds[name].item()])
            continue
        check_axes([name], ds)
        values = ds[name].values.tolist()
        ds = ds.isel({name: list(dict.fromkeys(values.index(pick(name, one, values)) for one in wanted))})
    return ds


def with_stack(ds: xr.Dataset, dim: str, axes: Sequence[str]) -> xr.Dataset:
    """Note that a dimension stands for several axes, which tables then show. If it is none of them, it gets labels."""
    if len(axes) < 2:
        return ds
    if dim not in axes:
        columns = ([f"{axis}={label(value)}" for value in ds[axis].values.tolist()] for axis in axes)
        ds = ds.assign_coords({dim: list(map(", ".join, zip(*columns, strict=True)))})
    return ds.assign_coords({dim: ds[dim].assign_attrs(stacks=" ".join(axes)).variable})


def check_rectangle(ds: xr.Dataset) -> None:
    """Refuse to compute over cells that are nearly all left out."""
    for name in ("status", "n_done"):
        if (
            name in ds
            and ds[name].chunks
            and (cells := math.prod(ds.sizes[axis] for axis in axes_of(ds[name]))) > MOST_CELLS
        ):
            raise InputError(
                f"These results span {cells:,} cells, most of which were left out. Choose some with .sel, or open "
                "only the wanted ones with mc.open(store, stacked=True)."
            )


def stacked_in(data: xr.Dataset | xr.DataArray, axis: str) -> list[str]:
    """The axes that one stands for: mostly just itself."""
    return data[axis].attrs["stacks"].split() if "stacks" in data[axis].attrs else [axis]


def finished(ds: xr.Dataset, name: str) -> xr.DataArray:
    """A variable, with NaN in the replications that are not done."""
    values = ds[name]
    return values.where(ds.status == Status.DONE.value) if "status" in ds and "replication" in values.dims else values


def label(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)
