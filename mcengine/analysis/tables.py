"""Summaries as tables. Every axis is shown: none is pooled over."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mcengine.analysis.means import COUNTS, count_name
from mcengine.analysis.selection import axes_of, check_axes, label
from mcengine.errors import InputError

MAX_ENTRIES = 1_000_000


def rounded(value: float, mcse: float) -> str:
    """`value ± mcse`, with the digits that the error supports."""
    if math.isnan(value):
        return "–"
    if isinstance(value, int) and not mcse:
        return str(value)
    if not (math.isfinite(value) and 1e-13 * abs(value) < mcse < math.inf):
        return f"{value:.6g}"
    digits = -math.floor(math.log10(mcse / 3))  # so that the error shows as 3 to 29
    if not -4 <= digits <= 9:
        return f"{value:.{max(digits + math.floor(math.log10(abs(value) or mcse)), 0)}e} ± {mcse:.1e}"
    places = max(digits, 0)
    return f"{round(value, digits) + 0.0:.{places}f} ± {round(mcse, digits):.{places}f}"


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
) -> Iterator[tuple[str, pd.DataFrame]]:
    """A caption and a table for each set of variables that have the same axes.

    Other axes than `rows` and `columns` become rows too, or join the caption if they have one value.
    `as_one` gives a single table with every axis, in which a variable repeats along those that it lacks.
    Unless all rest on the same number of replications, each is followed by its count.
    """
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
        groups.setdefault(
            tuple(a for a in axes_of(summary[name]) if summary.sizes[a] > 1 or a in (*rows, *columns)), []
        ).append(name)
    for axes, group in groups.items():
        across = [axis for axis in columns if axis in axes]
        down = [axis for axis in dict.fromkeys([*rows, *axes]) if axis in axes and axis not in across]
        fixed = dict.fromkeys(axis for name in group for axis in axes_of(summary[name]) if axis not in axes)
        parts = {}
        for name in group:
            parts[name] = _table(summary[name], summary.get(f"{name}_mcse"), down, across)
            if name in counts:
                parts[counts[name]] = _count_table(summary[counts[name]], summary[name], down, across)
        table = pd.concat(parts, axis=1) if across else pd.DataFrame({k: v.iloc[:, 0] for k, v in parts.items()})
        table.attrs["counts"] = list(counts.values())
        yield ", ".join(f"{axis} = {label(summary[axis].item())}" for axis in fixed), table


def records(summary: xr.Dataset, names: Sequence[str]) -> list[dict[str, Any]]:
    """One dict for each variable at each point of its axes."""
    found = []
    for name in names:
        fields = {"value": name, "mcse": f"{name}_mcse", "used": count_name(summary, name)}
        fields |= {count.removeprefix("n_"): count for count in COUNTS}
        present = {field: summary[key] for field, key in fields.items() if key in summary}
        arrays = [
            array.transpose(*summary[name].dims).values.ravel().tolist() for array in xr.broadcast(*present.values())
        ]
        axes = axes_of(summary[name])
        points = itertools.product(*(summary[axis].values.tolist() for axis in axes))
        for point, *figures in zip(points, *arrays, strict=True):
            found.append(
                {"variable": name, "at": dict(zip(axes, point, strict=True))} | dict(zip(present, figures, strict=True))
            )
    return found


def _uneven_counts(summary: xr.Dataset, names: Sequence[str]) -> dict[str, str]:
    """The name of each figure's count, or nothing if one number says all."""
    counts = {name: key for name in names if (key := count_name(summary, name))}
    seen = {int(n) for key in counts.values() for n in np.unique(summary[key].values)} - {0}
    return counts if len(seen) > 1 else {}


def _count_table(counts: xr.DataArray, figures: xr.DataArray, down: list[str], across: list[str]) -> pd.DataFrame:
    """One column serves for all the values of an axis that the counts lack."""
    spanned = [axis for axis in across if axis not in counts.dims]
    counts = counts.broadcast_like(figures, exclude=spanned).expand_dims({axis: [""] for axis in spanned})
    return _table(counts, None, down, across)


def _table(figures: xr.DataArray, mcse: xr.DataArray | None, down: list[str], across: list[str]) -> pd.DataFrame:
    values = figures.transpose(*down, *across, ...)
    errors = np.zeros(values.shape) if mcse is None else mcse.transpose(*values.dims).values
    entries = list(map(rounded, values.values.ravel().tolist(), errors.ravel().tolist()))
    index, header = (
        pd.MultiIndex.from_product([list(map(label, values[a].values.tolist())) for a in axes], names=axes)
        if axes
        else pd.Index([""])
        for axes in (down, across)
    )
    return pd.DataFrame(np.reshape(entries, (len(index), len(header))), index, header)
