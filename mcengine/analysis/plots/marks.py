"""Pictures with a mark for each cell or replication."""

import numpy as np
import xarray as xr
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mcengine.analysis.figures import figures
from mcengine.analysis.means import computed
from mcengine.analysis.performance import estimator_inputs, limits
from mcengine.analysis.plots.frame import (
    BARS_NOTE,
    COLOURS,
    Frame,
    default_figure,
    half_widths,
    is_numeric,
    longest_axis,
    rival_axis,
    styled,
    symbol,
    varying,
)
from mcengine.analysis.selection import label
from mcengine.analysis.targets import Truth

_MOST_INTERVALS = 1000


def heatmap(
    ds: xr.Dataset, of: str | None = None, x: str | None = None, y: str | None = None, truth: Truth = None
) -> Figure:
    """A figure over two axes. One with an ideal value is white there."""
    of = of or default_figure(ds)
    data = figures(ds, [of], truth)
    x = x or longest_axis(data[of], y)
    y = y or longest_axis(data[of], x)
    finite, ideal = data[of].values[np.isfinite(data[of].values)], data[of].attrs.get("ideal")
    norm = Normalize() if ideal is None else CenteredNorm(ideal)
    norm.autoscale(finite if finite.size else np.arange(2.0))
    places_shown = max(0, 2 - int(np.floor(np.log10(np.abs(finite).max(initial=0) or 1))))
    with styled():
        frame = Frame(data, varying(data[of], x, y), (3.1, 2.4))
        for panel, part in frame:
            values = part[of].transpose(y, x).values
            image = panel.imshow(values, "cividis" if ideal is None else "PuOr", norm, origin="lower", aspect="auto")
            for axis, name, most in ((panel.xaxis, x, 6), (panel.yaxis, y, 12)):
                places = np.arange(0, data.sizes[name], -(-data.sizes[name] // most))
                axis.set_ticks(places, [label(value) for value in data[name].values[places].tolist()])
            panel.tick_params(axis="x", labelrotation=90 * (not is_numeric(data[x])))
            panel.grid(False)
            for (row, column), value in np.ndenumerate(
                values if values.shape[1] <= 5 and len(values) <= 12 else np.empty((0, 0))
            ):
                is_dark = np.mean(image.to_rgba(np.array([value]))[0, :3]) < 0.5
                panel.text(
                    column,
                    row,
                    f"{value:z.{places_shown}f}" * bool(np.isfinite(value)),
                    ha="center",
                    va="center",
                    fontsize=7,
                    color="w" if is_dark else "k",
                )
        frame.figure.colorbar(image, ax=frame.panels, label=symbol(data[of]), aspect=30)
        return frame.finish(symbol(data[x]), symbol(data[y]))


def lollipop(ds: xr.Dataset, of: str | None = None, y: str | None = None, truth: Truth = None) -> Figure:
    """A stick for each rival, from the ideal value or zero to the figure, with its Monte Carlo interval."""
    of = of or default_figure(ds)
    data = figures(ds, [of], truth)
    y = y or rival_axis(data[of]) or longest_axis(data[of])
    base, rows = data[of].attrs.get("ideal", 0), np.arange(data.sizes[y])
    with styled():
        frame = Frame(data, varying(data[of], y), (2.9, 0.6 + 0.25 * rows.size))
        for panel, part in frame:
            panel.axvline(base, color="0.5", linewidth=0.8)
            panel.hlines(rows, base, part[of], color="0.7", linewidth=1)
            panel.errorbar(
                part[of], rows, xerr=half_widths(part, of), fmt="o", markersize=4, capsize=3, color=COLOURS[0]
            )
            panel.set_yticks(rows, map(label, data[y].values.tolist()))
            panel.set_ylim(rows.size - 0.5, -0.5)
            panel.locator_params(axis="x", nbins=4)
        return frame.finish(symbol(data[of]), symbol(data[y]), note=BARS_NOTE)


def zipper(ds: xr.Dataset, truth: Truth = None) -> Figure:
    """Intervals, ranked by how nearly they miss the truth (Morris, White and Crowther, 2019)."""
    coverage = figures(ds.drop_vars("coverage", errors="ignore"), ["coverage"], truth)
    first = ds.isel(replication=slice(_MOST_INTERVALS))
    with styled():
        frame = Frame(coverage, varying(coverage.coverage), sharex=False)
        inputs = computed(xr.Dataset(estimator_inputs(first, truth, None, {})))
        for panel, part in frame:
            at = inputs.sel({axis: part[axis].item() for axis in frame.facets if axis in inputs.dims}).squeeze()
            lower, upper = (
                np.ravel(end - at.truth.values) for end in limits(**{str(k): v.values for k, v in at.items()})
            )
            is_used = np.isfinite(lower + upper)
            lower, upper = lower[is_used], upper[is_used]
            order = np.argsort(np.abs(lower + upper) / np.maximum(upper - lower, 1e-300))
            misses = (lower[order] > 0) | (upper[order] < 0)
            ranks = 100 * (np.arange(order.size) + 0.5) / max(order.size, 1)
            panel.hlines(
                ranks, lower[order], upper[order], [COLOURS[1 if miss else 5] for miss in misses], linewidth=0.6
            )
            panel.axvline(0, color="k", linewidth=0.8)
            reach = float(half_widths(part, "coverage"))
            panel.axhspan(
                100 * (part.coverage - reach),
                100 * (part.coverage + reach),
                color="k",
                alpha=0.25,
                linewidth=0,
                zorder=3,
            )
            panel.locator_params(axis="x", nbins=5)
        keys = {"covers": Line2D([], [], color=COLOURS[5]), "misses": Line2D([], [], color=COLOURS[1])}
        note = f"Up to the first {_MOST_INTERVALS:,} intervals. Grey: the 95% Monte Carlo interval of the coverage."
        return frame.finish("interval less the truth", "centile", keys=keys, note=note)
