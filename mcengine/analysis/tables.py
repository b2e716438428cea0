"""Summaries as tables. Every axis is shown: none is pooled over."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mcengine.analysis.means import COUNTS, count_name
from mcengine.analysis.selection import axes_of, check_axes, label, stacked_in
from mcengine.errors import InputError

MAX_ENTRIES = 1_000_000


class Table(NamedTuple):
    """Numbers under their labels. The first level of the columns names a quantity, or one of `counts`."""

    caption: str
    values: pd.DataFrame
    errors: pd.DataFrame
    """The Monte Carlo error of each value, or 0 if it has none."""
    counts: list[str]


def rounded(value: float, mcse: float) -> str:
    """`value ± mcse`, with the digits that the error supports."""
    number, error = rounded_apart(value, mcse)
    return f"{number} ± {error}" if error else number or "–"


def rounded_apart(value: float, mcse: float) -> tuple[str, str]:
    """The value and its error, each empty if there is none to show."""
    if math.isnan(value):
        return "", ""
    if isinstance(value, int) and not mcse:
        return str(value), ""
    if not (math.isfinite(value) and 1e-13 * abs(value) < mcse < math.inf):
        return f"{value:.6g}", ""
    digits = -math.floor(math.log10(mcse / 3))  # so that the error shows as 3 to 29
    if not -4 <= digits <= 9:
        return f"{value:.{max(digits + math.floor(math.log10(abs(value) or mcse)), 0)}e}", f"{mcse:.1e}"
    places = max(digits, 0)
    return f"{round(value, digits):z.{places}f}", f"{round(mcse, digits):.{places}f}"


def check_size(ds: xr.Dataset, names: Sequence[str]) -> None:
    entries = sum(math.prod(ds.sizes[axis] for axis in axes_of(ds[name])) for name in names)
    if entries > MAX_ENTRIES:
        raise InputError(f"The table would have {entries:,} entries, and the limit is {MAX_ENTRIES:,}. Use --sel.")


def tables(
    summary: xr.Dataset,
    names: Sequence[str],
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    as_one: bool = False,
) -> Iterator[Table]:
    """A table for each set of quantities that have the same axes.

    Other axes than `rows` and `columns` become rows too, or join the caption if they have one value.
    `as_one` gives a single table with every axis, in which a variable repeats along those that it lacks.
    Unless all rest on the same number of replications, each is followed by its count.
    """
    for axis in axes_of(summary):
        if len(stacked := stacked_in(summary, axis)) > 1 and (leading := [name for name in rows if name in stacked]):
            summary = summary.sortby(leading)
            summary[axis].attrs = {"stacks": " ".join(dict.fromkeys([*leading, *stacked]))}
            rows = [axis if name in stacked else name for name in rows if name not in leading[1:]]
    check_axes([*rows, *columns], summary)
    if len({*rows, *columns}) < len(rows) + len(columns):
        raise InputError("An axis is named twice among the rows and the columns. Name each once.")
    counts = _uneven_counts(summary, names)
    if as_one:
        keys = {*names, *(f"{name}_mcse" for name in names)}
        summary = summary.assign({k: summary[k].broadcast_like(summary[list(names)]) for k in summary if k in keys})
        rows = [*rows, *(axis for axis in axes_of(summary[list(names)]) if axis not in (*rows, *columns))]
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        axes = tuple(axis for axis in axes_of(summary[name]) if summary.sizes[axis] > 1 or axis in (*rows, *columns))
        groups.setdefault(axes, []).append(name)
    for axes, group in groups.items():
        across = [axis for axis in columns if axis in axes]
        down = [axis for axis in dict.fromkeys([*rows, *axes]) if axis in axes and axis not in across]
        fixed = dict.fromkeys(axis for name in group for axis in axes_of(summary[name]) if axis not in axes)
        caption = ", ".join(f"{axis} = {label(summary[axis].item())}" for axis in fixed)
        values = {}
        for name in group:
            values[name] = summary[name]
            if name in counts:
                values[counts[name]] = _counts_beside(summary[name], summary[counts[name]], across)
        errors = {name: summary.get(f"{name}_mcse", xr.zeros_like(array)) for name, array in values.items()}
        yield Table(caption, _frame(values, down, across), _frame(errors, down, across), list(counts.values()))


def records(summary: xr.Dataset, names: Sequence[str]) -> list[dict[str, Any]]:
    """One dict for each variable at each point of its axes."""
    found = []
    for name in names:
        fields = {"value": name, "mcse": f"{name}_mcse", "used": count_name(summary, name)}
        fields |= {count.removeprefix("n_"): count for count in COUNTS}
        present = {field: summary[key] for field, key in fields.items() if key in summary}
        arrays = [a.transpose(*summary[name].dims).values.ravel().tolist() for a in xr.broadcast(*present.values())]
        points = _points(summary[name], axes_of(summary[name]), lambda value: value)
        for row, numbers in enumerate(zip(*arrays, strict=True)):
            at = {axis: column[row] for axis, column in points.items()}
            found.append({"variable": name, "at": at, **dict(zip(present, numbers, strict=True))})
    return found


def _uneven_counts(summary: xr.Dataset, names: Sequence[str]) -> dict[str, str]:
    """The name of each quantity's count, or nothing if one number says all."""
    counts = {name: key for name in names if (key := count_name(summary, name))}
    seen = {int(n) for key in counts.values() for n in np.unique(summary[key].values)} - {0}
    return counts if len(seen) > 1 else {}


def _counts_beside(values: xr.DataArray, counts: xr.DataArray, across: list[str]) -> xr.DataArray:
    """One column serves for all the values of an axis that the counts lack."""
    spanned = [axis for axis in across if axis not in counts.dims]
    return counts.broadcast_like(values, exclude=spanned).expand_dims({axis: [""] for axis in spanned})


def _frame(arrays: dict[str, xr.DataArray], down: list[str], across: list[str]) -> pd.DataFrame:
    """The arrays side by side. Entries are Python's numbers, so that a count among floats stays whole."""
    index, parts = _index(next(iter(arrays.values())), down), {}
    for name, array in arrays.items():
        entries = array.transpose(*down, *across, ...).values.reshape(len(index), -1)
        parts[name] = pd.DataFrame(entries.astype(object), index, _index(array, across))
    frame = pd.concat(parts, axis=1)
    return frame if across else frame.droplevel(1, axis=1)


def _index(array: xr.DataArray, axes: list[str]) -> pd.Index:
    columns = _points(array, axes, label)
    return pd.MultiIndex.from_arrays(list(columns.values()), names=list(columns)) if axes else pd.Index([""])


def _points(array: xr.DataArray, axes: list[str], convert: Callable[[Any], Any]) -> dict[str, NDArray[Any]]:
    """Every combination of the axes' values, as a column for each."""
    places = np.indices([array.sizes[axis] for axis in axes])
    return {
        name: np.array(list(map(convert, array[name].values.tolist())), object)[along.ravel()]
        for axis, along in zip(axes, places, strict=True)
        for name in stacked_in(array, axis)
    }
