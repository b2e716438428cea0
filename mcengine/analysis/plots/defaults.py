"""Which quantity a plot shows, and which axis goes where, unless the caller says."""

import xarray as xr

from mcengine._utils.audience import phrase
from mcengine.analysis.means import COUNTS
from mcengine.analysis.selection import axes_of, check_axes, roles, variables_of
from mcengine.errors import InputError
from mcengine.experiment.attributes import attribute


def default_quantity(ds: xr.Dataset) -> str:
    names = [name for name in variables_of(ds) if name not in COUNTS]
    return "rmse" if {"estimate", "se", "truth"} <= set(names) else roles(ds).get("curve", names[0])


def free_axes(data: xr.Dataset | xr.DataArray, *taken: str | None) -> list[str]:
    """The axes with several values that have no place yet, shortest first."""
    named = [axis for axis in taken if axis]
    check_axes(named, data)
    if len(set(named)) < len(named):
        raise InputError("One axis is given two roles. Choose another for one of them.")
    return sorted((a for a in axes_of(data) if data.sizes[a] > 1 and a not in named), key=lambda a: data.sizes[a])


def is_numeric(values: xr.DataArray) -> bool:
    return values.dtype.kind in "iuf"


def longest_axis(data: xr.Dataset | xr.DataArray, *taken: str | None) -> str:
    """Numbers come before labels, and a threshold before other numbers."""
    if not (axes := free_axes(data, *taken)):
        table = phrase("mc.performance or mc.summarise", "`mcengine show`")
        raise InputError(f"This picture needs one more axis with several values. Use {table} instead.")
    return max(axes, key=lambda a: (is_numeric(data[a]), attribute(data[a], "role") == "threshold", data.sizes[a]))


def rival_axis(data: xr.Dataset | xr.DataArray, *taken: str | None) -> str | None:
    """The longest axis of labels or, failing that, the shortest of numbers."""
    axes = free_axes(data, *taken)
    labelled = [axis for axis in reversed(axes) if not is_numeric(data[axis])]
    return next(iter(labelled + [axis for axis in axes if data.sizes[axis] <= 7]), None)
