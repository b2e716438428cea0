"""Summaries as tables. Every axis is shown: none is pooled over."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mcengine.analysis.means import COUNTS
from mcengine.analysis.selection import axes_of, check_axes, label
from mcengine.errors import InputError

MAX_ENTRIES = 1_000_000


def rounded(value: float, mcse: float) -> str:
    """`value ± mcse`, with the digits that the error supports."""
    if math.isnan(value):
        return "–"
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
    """
    check_axes([*rows, *columns], summary)
    if len({*rows, *columns}) < len(rows) + len(columns):
        raise InputError("An axis is named twice among the rows and the columns. Name each once.")
    if as_one:
        summary = summary.assign(
            {
                k: summary[k].broadcast_like(summary[list(names)])
                for k in summary
                if k in names or str(k).removesuffix("_mcse") in names
            }
        )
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
        parts = {name: _table(summary, name, down, across) for name in group}
        table = pd.concat(parts, axis=1) if across else pd.DataFrame({k: v.iloc[:, 0] for k, v in parts.items()})
        yield ", ".join(f"{axis} = {label(summary[axis].item())}" for axis in fixed), table


def records(summary: xr.Dataset, names: Sequence[str]) -> list[dict[str, Any]]:
    """One dict for each variable at each point of its axes."""
    found = []
    for name in names:
        fields = {
            "value": name,
            "mcse": f"{name}_mcse",
            "used": f"{name}_used" if f"{name}_used" in summary else "n_used",
        }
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


def _table(summary: xr.Dataset, name: str, down: list[str], across: list[str]) -> pd.DataFrame:
    values = summary[name].transpose(*down, *across, ...)
    errors = (
        summary[f"{name}_mcse"].transpose(*values.dims).values if f"{name}_mcse" in summary else np.zeros(values.shape)
    )
    entries = list(map(rounded, values.values.ravel().tolist(), errors.ravel().tolist()))
    index, header = (
        pd.MultiIndex.from_product([list(map(label, summary[a].values.tolist())) for a in axes], names=axes)
        if axes
        else pd.Index([""])
        for axes in (down, across)
    )
    return pd.DataFrame(np.reshape(entries, (len(index), len(header))), index, header)
