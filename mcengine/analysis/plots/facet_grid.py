"""What all plots share: their style, their panels, their legend and their footnote."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib as mpl
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mcengine._utils.audience import phrase
from mcengine._utils.proportions import Z_95
from mcengine.analysis.means import shortfall
from mcengine.analysis.selection import axes_of, label
from mcengine.errors import InputError

MAX_PANELS = 48
MAX_CURVES = 24
BARS_NOTE = "Bars: 95% Monte Carlo intervals."
# Okabe and Ito's colours, and two of Tol's, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255", "#999933")
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "os^Dv"
_STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.92",
    "legend.frameon": False,
}
styled = mpl.rc_context(_STYLE)
"""Decorates a plot."""


def symbol(values: xr.DataArray) -> str:
    return str(values.attrs.get("symbol", values.name))


def too_many(what: str, axes: Sequence[str]) -> InputError:
    selection = phrase(".sel", "--sel")
    return InputError(f"A picture holds up to {what}. Choose values of {' or '.join(axes)} with {selection}.")


class FacetGrid:
    """A figure with a panel for each combination of the axes `facets`. Iterating gives each panel with its data."""

    def __init__(
        self, data: xr.Dataset, facets: Sequence[str], size: tuple[float, float] = (2.9, 2.2), **sharing: Any
    ) -> None:
        data = data.assign_coords({axis: data[axis] for axis in axes_of(data)})  # numbers for those without labels
        self._fixed = [a for a in axes_of(data) if data.sizes[a] == 1]
        self.data, self.facets = data.squeeze(self._fixed), list(facets)
        self._legend: dict[str, Any] = {}
        count = math.prod(data.sizes[axis] for axis in facets)
        if count > MAX_PANELS:
            raise too_many(f"{MAX_PANELS} panels", facets)
        self._width = min(data.sizes[facets[-1]], 4 if len(facets) == 1 else 8) if facets else 1
        sharing = {"sharex": True, "sharey": True} | sharing
        height = math.ceil(count / self._width)
        inches = max(size[0] * self._width, 6.4), max(size[1] * height + 1, 4)
        self.figure = Figure(figsize=inches, layout="constrained")
        grid = self.figure.subplots(height, self._width, squeeze=False, **sharing).ravel()
        self.panels: list[Axes] = list(grid[:count])
        for spare in grid[count:]:
            spare.remove()

    def __iter__(self) -> Iterator[tuple[Axes, xr.Dataset]]:
        places = itertools.product(*(range(self.data.sizes[axis]) for axis in self.facets))
        for panel, place in zip(self.panels, places, strict=True):
            part = self.data.isel(dict(zip(self.facets, place, strict=True)))
            panel.set_title(textwrap.fill(", ".join(_setting(part[axis]) for axis in self.facets), 38))
            yield panel, part

    def lines(self, part: xr.Dataset, hue: str | None, markers: bool = False) -> Iterator[tuple[xr.Dataset, Any]]:
        """A panel's data and a style for each value of the axis `hue`. The legend gets an entry for each."""
        if hue not in part.dims:
            yield part, _line_style(0, markers)
            return
        if part.sizes[hue] > MAX_CURVES:
            raise too_many(f"{MAX_CURVES} curves", [str(hue)])
        for number in range(part.sizes[hue]):
            line, style = part.isel({hue: number}), _line_style(number, markers)
            self._legend[_setting(line[hue])] = style
            yield line, style

    def finish(self, x: str, y: str, note: str = "", keys: dict[str, Any] | None = None) -> Figure:
        """Add the labels of the axes, the legend with any further `keys`, and the footnote."""
        for panel in self.panels[-self._width :]:
            panel.set_xlabel(x)
            panel.tick_params(labelbottom=True)
        for panel in self.panels[:: self._width]:
            panel.set_ylabel(y)
        if entries := {text: Line2D([], [], **style) for text, style in self._legend.items()} | (keys or {}):
            widths = [0.65 + 0.07 * len(text) for text in entries]
            if sum(widths) < self.figure.get_figwidth():
                self.figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=len(entries))
            else:
                self.figure.set_figwidth(self.figure.get_figwidth() + max(widths))
                self.figure.legend(entries.values(), entries.keys(), loc="outside right center")
        fixed = "".join(f"{_setting(self.data[axis])}. " for axis in self._fixed)
        text = textwrap.fill(f"{fixed}{note} {shortfall(self.data)}".strip(), int(self.figure.get_figwidth() * 18))
        self.figure.supxlabel(text, fontsize=7, color="0.35")
        return self.figure


def _line_style(number: int, has_marker: bool) -> dict[str, Any]:
    style = {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)], "linewidth": 1.4}
    return style | ({"marker": _MARKERS[number % len(_MARKERS)], "markersize": 3.5} if has_marker else {})


def _setting(value: xr.DataArray) -> str:
    return value.item() if isinstance(value.item(), str) else f"{symbol(value)} = {label(value.item())}"


def half_widths(data: xr.Dataset, name: str) -> xr.DataArray:
    return Z_95 * data.get(f"{name}_mcse", xr.zeros_like(data[name]))
