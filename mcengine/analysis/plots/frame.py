"""What all pictures share: their style, their panels, their legend and their footnote."""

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

from mcengine._utils.proportions import Z_95
from mcengine.analysis.means import COUNTS, shortfall
from mcengine.analysis.selection import axes_of, check_axes, label, variables_of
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


def styled() -> Any:
    return mpl.rc_context(_STYLE)


def symbol(values: xr.DataArray) -> str:
    return str(values.attrs.get("symbol", values.name))


def line_style(number: int, has_marker: bool = False) -> dict[str, Any]:
    style = {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)], "linewidth": 1.4}
    return style | ({"marker": _MARKERS[number % len(_MARKERS)], "markersize": 3.5} if has_marker else {})


def default_figure(ds: xr.Dataset) -> str:
    names = [name for name in variables_of(ds) if name not in COUNTS]
    return "rmse" if {"estimate", "se", "truth"} <= set(names) else "rp" if "rp" in names else names[0]


def varying(data: xr.Dataset | xr.DataArray, *taken: str | None) -> list[str]:
    """The axes with several values that have no role yet, shortest first."""
    check_axes(filter(None, taken), data)
    if len(set(filter(None, taken))) < len(list(filter(None, taken))):
        raise InputError("One axis is given two roles. Choose another for one of them.")
    return sorted((a for a in axes_of(data) if data.sizes[a] > 1 and a not in taken), key=lambda a: data.sizes[a])


def is_numeric(values: xr.DataArray) -> bool:
    return values.dtype.kind in "iuf"


def longest_axis(data: xr.Dataset | xr.DataArray, *taken: str | None) -> str:
    axes = varying(data, *taken)
    if not axes:
        raise InputError("This picture needs one more axis with several values. Use `mcengine show` instead.")
    return max(axes, key=lambda axis: (is_numeric(data[axis]), axis == "epsilon", data.sizes[axis]))


def rival_axis(data: xr.Dataset | xr.DataArray, *taken: str | None) -> str | None:
    """The longest axis of labels or, failing that, the shortest of numbers."""
    axes = varying(data, *taken)
    labelled = [axis for axis in reversed(axes) if not is_numeric(data[axis])]
    return next(iter(labelled + [axis for axis in axes if data.sizes[axis] <= 7]), None)


def rivals(data: xr.Dataset, hue: str | None) -> Iterator[tuple[int, xr.Dataset]]:
    if hue and data.sizes[hue] > MAX_CURVES:
        raise InputError(f"A picture holds up to {MAX_CURVES} curves. Choose values of {hue} with --sel.")
    return enumerate([data.isel({hue: i}) for i in range(data.sizes[hue])] if hue else [data])


class Frame:
    """A figure with a panel for each combination of the axes `facets`."""

    def __init__(
        self, data: xr.Dataset, facets: Sequence[str], size: tuple[float, float] = (2.9, 2.2), **sharing: Any
    ) -> None:
        data = data.assign_coords({axis: data[axis] for axis in axes_of(data)})  # numbers for those without labels
        self._fixed = [a for a in axes_of(data) if data.sizes[a] == 1]
        self.data, self.facets = data.squeeze(self._fixed), list(facets)
        count = math.prod(data.sizes[axis] for axis in facets)
        if count > MAX_PANELS:
            raise InputError(
                f"A picture holds up to {MAX_PANELS} panels. Choose values of {' or '.join(facets)} with --sel."
            )
        self._width = min(data.sizes[facets[-1]], 4 if len(facets) == 1 else 8) if facets else 1
        sharing = {"sharex": True, "sharey": True} | sharing
        height = math.ceil(count / self._width)
        self.figure = Figure(
            figsize=(max(size[0] * self._width, 6.4), max(size[1] * height + 1, 4)), layout="constrained"
        )
        grid = self.figure.subplots(height, self._width, squeeze=False, **sharing).ravel()
        self.panels: list[Axes] = list(grid[:count])
        for spare in grid[count:]:
            spare.remove()

    def __iter__(self) -> Iterator[tuple[Axes, xr.Dataset]]:
        places = itertools.product(*(range(self.data.sizes[axis]) for axis in self.facets))
        for panel, place in zip(self.panels, places, strict=True):
            part = self.data.isel(dict(zip(self.facets, place, strict=True)))
            panel.set_title(textwrap.fill(", ".join(setting(part[axis]) for axis in self.facets), 38))
            yield panel, part

    def finish(
        self,
        x: str,
        y: str,
        hue: str | None = None,
        keys: dict[str, Any] | None = None,
        note: str = "",
        markers: bool = False,
    ) -> Figure:
        for panel in self.panels[-self._width :]:
            panel.set_xlabel(x)
            panel.tick_params(labelbottom=True)
        for panel in self.panels[:: self._width]:
            panel.set_ylabel(y)
        entries = {
            setting(value): Line2D([], [], **line_style(i, markers))
            for i, value in enumerate(self.data[hue] if hue and hue in self.data.dims else ())
        }
        if entries := entries | (keys or {}):
            widths = [0.65 + 0.07 * len(text) for text in entries]
            if sum(widths) < self.figure.get_figwidth():
                self.figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=len(entries))
            else:
                self.figure.set_figwidth(self.figure.get_figwidth() + max(widths))
                self.figure.legend(entries.values(), entries.keys(), loc="outside right center")
        fixed = "".join(f"{setting(self.data[axis])}. " for axis in self._fixed)
        text = textwrap.fill(f"{fixed}{note} {shortfall(self.data)}".strip(), int(self.figure.get_figwidth() * 18))
        self.figure.supxlabel(text, fontsize=7, color="0.35")
        return self.figure


def setting(value: xr.DataArray) -> str:
    return value.item() if isinstance(value.item(), str) else f"{symbol(value)} = {label(value.item())}"


def half_widths(data: xr.Dataset, name: str) -> xr.DataArray:
    return Z_95 * data.get(f"{name}_mcse", xr.zeros_like(data[name]))
