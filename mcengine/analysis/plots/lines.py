"""Pictures made of lines."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullFormatter

from mcengine.analysis.figures import figures
from mcengine.analysis.plots.frame import (
    BARS_NOTE,
    Frame,
    default_figure,
    half_widths,
    is_numeric,
    line_style,
    longest_axis,
    rival_axis,
    rivals,
    styled,
    symbol,
    varying,
)
from mcengine.analysis.selection import label, variables_of
from mcengine.analysis.targets import Truth
from mcengine.errors import InputError

_MOST_SCENARIOS = 2000


def curves(
    ds: xr.Dataset, of: str | None = None, x: str | None = None, hue: str | None = None, truth: Truth = None
) -> Figure:
    """A figure against one axis, with Monte Carlo intervals. By default, RP against ε with its lower–upper band."""
    roles = {ds[name].attrs.get("role"): name for name in variables_of(ds)}
    if of is None and (drawn := {role: roles[role] for role in ("curve", "band_lower", "band_upper") if role in roles}):
        return _bands(figures(ds, list(drawn.values())), drawn, x, hue)
    of = of or default_figure(ds)
    data = figures(ds, [of], truth)
    x = x or longest_axis(data[of], hue)
    hue = hue or rival_axis(data[of], x)
    with styled():
        frame, has_markers = Frame(data, varying(data[of], x, hue)), data.sizes[x] <= 30
        for panel, part in frame:
            for number, line in rivals(part, hue):
                panel.errorbar(_positions(line[x]), line[of], half_widths(line, of), **line_style(number, has_markers))
            if "ideal" in data[of].attrs:
                panel.axhline(data[of].ideal, color="0.5", linewidth=0.8)
            _ticks(panel, data[x])
        return frame.finish(symbol(data[x]), symbol(data[of]), hue, note=BARS_NOTE, markers=has_markers)


def nested_loop(ds: xr.Dataset, of: str | None = None, hue: str | None = None, truth: Truth = None) -> Figure:
    """Every scenario side by side, with a staircase below for each axis (Rücker and Schwarzer, 2014)."""
    of = of or default_figure(ds)
    data = figures(ds, [of], truth)
    hue = hue or rival_axis(data[of])
    loops = varying(data[of], hue) or [longest_axis(data[of], hue)]
    shape = [data.sizes[axis] for axis in loops]
    if math.prod(shape) > _MOST_SCENARIOS:
        raise InputError(f"A nested loop holds up to {_MOST_SCENARIOS:,} scenarios. Choose some with --sel.")
    with styled():
        frame, steps = Frame(data, [], (8, 3.4 + 0.45 * len(loops))), np.arange(math.prod(shape) + 1)
        ((panel, part),) = frame
        for number, line in rivals(part, hue):
            panel.stairs(line[of].transpose(*loops).values.ravel(), steps, baseline=None, **line_style(number))
        low, high = panel.get_ylim()
        ticks, depth = [tick for tick in panel.get_yticks() if low <= tick <= high], (high - low) / 7
        for row, (axis, places) in enumerate(zip(loops, np.indices(shape), strict=True), 1):
            floor = low - depth * (row + 0.1)
            panel.stairs(
                floor + depth * 0.45 * places.ravel() / (data.sizes[axis] - 1), steps, baseline=None, color="0.4"
            )
            values = [label(value) for value in data[axis].values.tolist()]
            shown = values if len(", ".join(values)) < 90 else [*values[:2], "…", values[-1]]
            panel.text(steps[-1] / 150, floor + depth * 0.55, f"{symbol(data[axis])}: {', '.join(shown)}", fontsize=8)
        panel.set(xticks=[], yticks=ticks, ylim=(low - depth * (len(loops) + 0.3), high), xlim=(0, steps[-1]))
        return frame.finish("scenario", symbol(data[of]), hue)


def tradeoff(
    ds: xr.Dataset, of: str | None = None, x: str = "protection", hue: str | None = None, truth: Truth = None
) -> Figure:
    """Efficiency or reproducibility against privacy: a line for each design, along the axis that moves its privacy."""
    of = of or default_figure(ds)
    data = figures(ds, [x, of], truth)
    hue = hue or next((axis for axis in reversed(varying(data[x])) if not is_numeric(data[axis])), None)
    movers = [axis for axis in varying(data[x], hue) if (data[x].max(axis) > data[x].min(axis) + 1e-9).any()]
    path = movers[-1] if movers else None
    with styled():
        frame = Frame(data, varying(data[of], hue, path))
        for panel, part in frame:
            for number, line in rivals(part, hue):
                line = line.sortby(line[x]) if path else line
                along, values, reach = (np.ravel(v) for v in (line[x], line[of], half_widths(line, of)))
                panel.errorbar(along, values, reach, **line_style(number, True))
        return frame.finish(symbol(data[x]), symbol(data[of]), hue, note=BARS_NOTE, markers=True)


def convergence(ds: xr.Dataset, of: str | None = None, hue: str | None = None, truth: Truth = None) -> Figure:
    """A figure from the first so many replications, with its 95% Monte Carlo interval."""
    of, total = of or default_figure(ds), ds.sizes["replication"]
    stops = np.unique(np.geomspace(min(10, total), total, 16).round().astype(int))
    prefixes = [figures(ds.isel(replication=slice(stop)), [of], truth) for stop in stops]
    data, hue = prefixes[-1], hue or rival_axis(prefixes[-1][of])
    for name, values in (("path", [p[of] for p in prefixes]), ("reach", [half_widths(p, of) for p in prefixes])):
        data = data.assign({f"_{name}": xr.concat(values, "replication")})
    with styled():
        frame = Frame(data, varying(data[of], hue), sharey=False)
        for panel, part in frame:
            for number, line in rivals(part, hue):
                path, reach, style = line["_path"].values, line["_reach"].values, line_style(number)
                panel.plot(stops, path, **style)
                panel.fill_between(stops, path - reach, path + reach, color=style["color"], alpha=0.15, linewidth=0)
            panel.set_xscale("log")
            panel.xaxis.set(major_formatter="{x:,.0f}", minor_formatter=NullFormatter())
        return frame.finish("replications", symbol(data[of]), hue, note="Bands: 95% Monte Carlo intervals.")


def _bands(data: xr.Dataset, drawn: dict[str, str], x: str | None, hue: str | None) -> Figure:
    names = list(drawn.values())
    x = x or longest_axis(data[names], hue)
    hue = hue or rival_axis(data[names], x)
    facets = varying(data[names], x, hue)
    with styled():
        frame = Frame(data, facets, sharex="col" if len(facets) > 1 else True)
        for panel, part in frame:
            column = frame.data.sel({facets[-1]: part[facets[-1]].item()}) if len(facets) > 1 else frame.data
            for number, line in rivals(part.isel({x: _before_flat_tail(column, x, names)}), hue):
                along, style = _positions(line[x]), line_style(number)
                values = {role: line[name].broadcast_like(line[x]).values for role, name in drawn.items()}
                if "band_lower" in values:
                    panel.fill_between(
                        along, values["band_lower"], values["band_upper"], color=style["color"], alpha=0.2, linewidth=0
                    )
                for role in ["curve"] if "curve" in values else values:
                    panel.plot(along, values[role], **style)
            panel.set_xmargin(0)
        keys = {"NPI bootstrap": Line2D([], [], color="0.4")} if len(drawn) == 3 else {}
        band = {"lower to upper": Patch(color="0.4", alpha=0.25, linewidth=0)} if "band_lower" in drawn else {}
        return frame.finish(symbol(data[x]), symbol(data[names[0]]).split()[-1], hue, keys | band)


def _before_flat_tail(data: xr.Dataset, x: str, names: list[str]) -> slice:
    """Probabilities that have all reached 1 show nothing more."""
    if x != "epsilon":
        return slice(None)
    rising = np.any([(data[n] < 0.997).any([a for a in data[n].dims if a != x]) for n in names], axis=0)
    return slice(np.flatnonzero(rising)[-1] + 3 if rising.any() else None)


def _positions(values: xr.DataArray) -> list[Any]:
    is_line = is_numeric(values) and np.isfinite(values).all()
    return values.values.tolist() if is_line else [label(value) for value in values.values.tolist()]


def _ticks(panel: Axes, values: xr.DataArray) -> None:
    if not is_numeric(values):
        panel.tick_params(axis="x", labelrotation=90 * (sum(len(str(v)) + 2 for v in values.values) > 36))
    elif values.min() > 0 and 15 < values.max() / values.min() < np.inf and values.size <= 8:
        panel.set_xscale("log")
        panel.set_xticks(values.values, map(label, values.values.tolist()))
        panel.minorticks_off()
