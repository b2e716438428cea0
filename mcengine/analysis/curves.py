"""Means against one axis, in panels: RP against ε with its lower–upper band, or any variable."""

import itertools
import math
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mcengine.analysis.means import means, shortfall
from mcengine.analysis.selection import axes_of, check_axes, label, variables_of
from mcengine.errors import InputError

MAX_PANELS = 48
MAX_CURVES = 24
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
DASHES = ("-", "--", ":", "-.")
STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
}


@mpl.rc_context(STYLE)
def curves(ds: xr.Dataset, variable: str | None = None, x: str | None = None, hue: str | None = None) -> Figure:
    """Each axis besides `x` and `hue` gives panels."""
    roles = {ds[name].attrs.get("role"): name for name in variables_of(ds)}
    drawn = {role: roles[role] for role in ("curve", "band_lower", "band_upper") if role in roles}
    if variable is not None or not drawn:
        drawn = {"mean": variables_of(ds, [variable] if variable else [])[0]}
    names = list(drawn.values())
    x, hue, facets = _arrange(ds[names], x, hue)
    summary = means(ds, names)
    panels = list(itertools.product(*(range(ds.sizes[axis]) for axis in facets)))
    width = min(ds.sizes[facets[-1]], 4 if len(facets) == 1 else 8) if facets else 1
    height = math.ceil(len(panels) / width)
    figure = Figure(figsize=(max(2.9 * width, 6.4), max(2.2 * height + 1, 4)), layout="constrained")
    grid = figure.subplots(height, width, sharex="col" if len(facets) > 1 else True, sharey=True, squeeze=False).ravel()
    hues = range(ds.sizes[hue]) if hue else [0]
    for panel, indices in zip(grid, panels, strict=False):
        data = summary.isel(dict(zip(facets, indices, strict=True)))
        panel.set_title(", ".join(f"{symbol(ds[axis])} = {label(data[axis].item())}" for axis in facets))
        panel.set_xmargin(0.04 if "mean" in drawn else 0)
        if "mean" not in drawn:
            column = summary.isel({facets[-1]: indices[-1]}) if len(facets) > 1 else summary
            data = data.isel({x: _before_flat_tail(column, x, names)})
        for number in hues:
            _draw(panel, (data.isel({hue: number}) if hue else data), x, drawn, number)
    for panel in grid[len(panels) :]:
        panel.set_visible(False)
    _label(figure, list(grid[: len(panels)]), width, summary, x, hue, drawn)
    return figure


def symbol(values: xr.DataArray) -> str:
    return str(values.attrs.get("symbol", values.name))


def _arrange(ds: xr.Dataset, x: str | None, hue: str | None) -> tuple[str, str | None, list[str]]:
    check_axes(filter(None, (x, hue)), ds)
    varying = sorted((axis for axis in axes_of(ds) if ds.sizes[axis] > 1), key=lambda axis: ds.sizes[axis])
    is_text = {axis: ds[axis].dtype.kind not in "iuf" for axis in varying}
    x = x or max(
        (a for a in varying if a != hue),
        key=lambda a: (not is_text[a], "symbol" in ds[a].attrs, ds.sizes[a]),
        default=None,
    )
    if x is None or x == hue:
        raise InputError("A plot needs an axis with several values to put along x. Use `mcengine show` instead.")
    others = [axis for axis in varying if axis != x]
    hue = hue or next(iter([a for a in others if is_text[a]] + [a for a in others if ds.sizes[a] <= 7]), None)
    facets = [axis for axis in others if axis != hue]
    if math.prod(ds.sizes[axis] for axis in facets) > MAX_PANELS or (hue and ds.sizes[hue] > MAX_CURVES):
        raise InputError(
            f"A plot holds up to {MAX_PANELS} panels of {MAX_CURVES} curves. Choose values of "
            f"{' or '.join(others)} with --sel."
        )
    return x, hue, facets


def _draw(panel: Axes, data: xr.Dataset, x: str, drawn: dict[str, str], number: int) -> None:
    is_numeric = data[x].dtype.kind in "iuf" and np.isfinite(data[x]).all()
    along = data[x].values if is_numeric else [label(value) for value in data[x].values.tolist()]
    values = {role: data[name].broadcast_like(data[x]).values.ravel() for role, name in drawn.items()}
    style = _style(number)
    if "mean" in values:
        reach = 1.96 * np.ravel(data.get(f"{drawn['mean']}_mcse", 0.0))
        panel.errorbar(along, values["mean"], reach, marker="o", markersize=3 * (len(along) <= 30), **style)
    if "band_lower" in values:
        panel.fill_between(along, values["band_lower"], values["band_upper"], color=style["color"], alpha=0.2, lw=0)
    if "curve" in values:
        panel.plot(along, values["curve"], **style)


def _style(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": DASHES[number % len(DASHES)],
        "linewidth": 1.4,
    }


def _label(
    figure: Figure,
    panels: list[Axes],
    width: int,
    summary: xr.Dataset,
    x: str,
    hue: str | None,
    drawn: dict[str, str],
) -> None:
    first = summary[next(iter(drawn.values()))]
    for panel in panels[-width:]:
        panel.set_xlabel(symbol(summary[x]))
        panel.tick_params(labelbottom=True)
    for panel in panels[::width]:
        panel.set_ylabel(symbol(first) if "mean" in drawn else symbol(first).split()[-1])
    entries: dict[str, Any] = {}
    for number, value in enumerate(summary[hue].values.tolist() if hue else ()):
        prefix = "" if isinstance(value, str) else f"{symbol(summary[hue])} = "
        entries[prefix + label(value)] = Line2D([], [], **_style(number))
    if "curve" in drawn:
        entries[summary[drawn["curve"]].attrs["long_name"]] = Line2D([], [], color="0.4")
    if "band_lower" in drawn:
        entries["lower to upper"] = Patch(color="0.4", alpha=0.25, linewidth=0)
    if entries:
        figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=min(len(entries), 5))
    fixed = [f"{symbol(summary[a])} = {label(summary[a].item())}. " for a in axes_of(summary) if summary.sizes[a] == 1]
    bars = "Bars: 95% Monte Carlo intervals. " if "mean" in drawn else ""
    figure.supxlabel(
        "".join(fixed) + bars + shortfall(summary, list(drawn.values())), fontsize=7, color="0.35", wrap=True
    )


def _before_flat_tail(data: xr.Dataset, x: str, names: list[str]) -> slice:
    """Probabilities that have all reached 1 show nothing more."""
    if "symbol" not in data[x].attrs or any(x not in data[name].dims for name in names):
        return slice(None)
    rising = np.any([(data[n] < 0.997).any([a for a in data[n].dims if a != x]) for n in names], axis=0)
    return slice(np.flatnonzero(rising)[-1] + 3 if rising.any() else None)
