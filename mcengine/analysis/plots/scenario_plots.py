"""Plots that set the scenarios side by side: the heat map, and the lollipop, nested loop and zip plots."""

import math

import numpy as np
import xarray as xr
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mcengine.analysis.means import computed
from mcengine.analysis.performance import estimator_inputs, limits
from mcengine.analysis.plots.defaults import default_quantity, free_axes, is_numeric, longest_axis, rival_axis
from mcengine.analysis.plots.facet_grid import BARS_NOTE, COLOURS, FacetGrid, half_widths, styled, symbol, too_many
from mcengine.analysis.quantities import summary_of
from mcengine.analysis.selection import label
from mcengine.analysis.targets import Truth
from mcengine.errors import InputError

_MOST_INTERVALS = 1000
_MOST_SCENARIOS = 2000
_COVERS, _MISSES = COLOURS[5], COLOURS[1]


@styled
def heatmap(
    ds: xr.Dataset, of: str | None = None, x: str | None = None, y: str | None = None, truth: Truth = None
) -> Figure:
    """Plot a quantity as colours over two axes.

    A measure that has an ideal value is white there.

    Parameters
    ----------
    ds : xarray.Dataset
        Results with a dimension `replication`. Axes that have no other place give panels.
    of : str, optional
        A variable, whose mean is drawn, or a measure of `performance`. The default is "rmse" if there are `estimate`,
        `se` and `truth`, and otherwise the variable whose role is "curve", or the first.
    x : str, optional
        The axis along the bottom. The default is the longest axis of numbers.
    y : str, optional
        The axis up the side. The default is chosen in the same way, from the others.
    truth : float, str or xarray.DataArray, optional
        The true value for a measure, or its name in `ds`. The default is ``ds.truth``.

    Returns
    -------
    matplotlib.figure.Figure
        The picture, which its method `savefig` writes to a file.

    Examples
    --------
    >>> import xarray as xr
    >>> estimates = np.random.default_rng(1).normal(size=(2, 3, 50))
    >>> axes = {"technique": ["old", "new"], "n": [10, 20, 40]}
    >>> ds = xr.Dataset({"estimate": (("technique", "n", "replication"), estimates)}, axes)
    >>> figure = mc.plots.heatmap(ds, "rmse", truth=0)
    >>> figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()
    ('n', 'technique')
    """
    of = of or default_quantity(ds)
    data = summary_of(ds, [of], truth)
    x = x or longest_axis(data[of], y)
    y = y or longest_axis(data[of], x)
    if single := [axis for axis in (x, y) if data.sizes[axis] == 1]:
        raise InputError(f"A heatmap needs several values along '{single[0]}'. Choose another axis.")
    finite = data[of].values[np.isfinite(data[of].values)]
    ideal = data[of].attrs.get("ideal")
    norm = Normalize() if ideal is None else CenteredNorm(ideal)
    norm.autoscale(finite if finite.size else np.arange(2.0))
    decimals = max(0, 2 - int(np.floor(np.log10(np.abs(finite).max(initial=0) or 1))))
    grid = FacetGrid(data, free_axes(data[of], x, y), (3.1, 2.4))
    for panel, part in grid:
        values = part[of].transpose(y, x).values
        image = panel.imshow(values, "cividis" if ideal is None else "PuOr", norm, origin="lower", aspect="auto")
        for axis, name, most in ((panel.xaxis, x, 6), (panel.yaxis, y, 12)):
            places = np.arange(0, data.sizes[name], math.ceil(data.sizes[name] / most))
            axis.set_ticks(places, [label(value) for value in data[name].values[places].tolist()])
        panel.tick_params(axis="x", labelrotation=0 if is_numeric(data[x]) else 90)
        panel.grid(False)
        if data.sizes[x] <= 5 and data.sizes[y] <= 12:  # there is room for the numbers
            for row, column in np.argwhere(np.isfinite(values)):
                value = values[row, column]
                colour = "w" if np.mean(image.to_rgba(np.array([value]))[0, :3]) < 0.5 else "k"
                panel.text(column, row, f"{value:z.{decimals}f}", ha="center", va="center", fontsize=7, color=colour)
    grid.figure.colorbar(image, ax=grid.panels, label=symbol(data[of]), aspect=30)
    return grid.finish(symbol(data[x]), symbol(data[y]))


@styled
def lollipop(ds: xr.Dataset, of: str | None = None, y: str | None = None, truth: Truth = None) -> Figure:
    """Plot a stick for each rival, from the ideal value or zero to its quantity.

    This is the lollipop plot of [1]_. Each stick ends in a 95% Monte Carlo interval.

    Parameters
    ----------
    ds : xarray.Dataset
        Results with a dimension `replication`. Axes that have no other place give panels.
    of : str, optional
        A variable, whose mean is drawn, or a measure of `performance`. The default is "rmse" if there are `estimate`,
        `se` and `truth`, and otherwise the variable whose role is "curve", or the first.
    y : str, optional
        The axis of the rivals. The default is the longest axis of labels, or else one of numbers.
    truth : float, str or xarray.DataArray, optional
        The true value for a measure, or its name in `ds`. The default is ``ds.truth``.

    Returns
    -------
    matplotlib.figure.Figure
        The picture, which its method `savefig` writes to a file.

    References
    ----------
    .. [1] Morris TP, White IR, Crowther MJ (2019). Using simulation studies to evaluate statistical methods.
       Statistics in Medicine 38, 2074-2102.

    Examples
    --------
    >>> import xarray as xr
    >>> estimates = np.random.default_rng(1).normal(size=(2, 3, 50))
    >>> axes = {"technique": ["old", "new"], "n": [10, 20, 40]}
    >>> ds = xr.Dataset({"estimate": (("technique", "n", "replication"), estimates)}, axes)
    >>> figure = mc.plots.lollipop(ds, "bias", truth=0)
    >>> [panel.get_title() for panel in figure.axes]
    ['n = 10', 'n = 20', 'n = 40']
    """
    of = of or default_quantity(ds)
    data = summary_of(ds, [of], truth)
    y = y or rival_axis(data[of]) or longest_axis(data[of])
    base, rows = data[of].attrs.get("ideal", 0), np.arange(data.sizes[y])
    grid = FacetGrid(data, free_axes(data[of], y), (2.9, 0.6 + 0.25 * rows.size))
    for panel, part in grid:
        panel.axvline(base, color="0.5", linewidth=0.8)
        panel.hlines(rows, base, part[of], color="0.7", linewidth=1)
        panel.errorbar(part[of], rows, xerr=half_widths(part, of), fmt="o", markersize=4, capsize=3, color=COLOURS[0])
        panel.set_yticks(rows, map(label, data[y].values.tolist()))
        panel.set_ylim(rows.size - 0.5, -0.5)
        panel.locator_params(axis="x", nbins=4)
    return grid.finish(symbol(data[of]), symbol(data[y]), BARS_NOTE)


@styled
def nested_loop(ds: xr.Dataset, of: str | None = None, hue: str | None = None, truth: Truth = None) -> Figure:
    """Plot every scenario side by side, with a staircase below for each axis.

    This is the nested loop plot of [1]_.

    Parameters
    ----------
    ds : xarray.Dataset
        Results with a dimension `replication`.
    of : str, optional
        A variable, whose mean is drawn, or a measure of `performance`. The default is "rmse" if there are `estimate`,
        `se` and `truth`, and otherwise the variable whose role is "curve", or the first.
    hue : str, optional
        The axis that gives the colours. The default is the longest axis of labels, or a short one of numbers.
    truth : float, str or xarray.DataArray, optional
        The true value for a measure, or its name in `ds`. The default is ``ds.truth``.

    Returns
    -------
    matplotlib.figure.Figure
        The picture, which its method `savefig` writes to a file.

    References
    ----------
    .. [1] Rücker G, Schwarzer G (2014). Presenting simulation results in a nested loop plot.
       BMC Medical Research Methodology 14, 129.

    Examples
    --------
    >>> import xarray as xr
    >>> estimates = np.random.default_rng(1).normal(size=(2, 3, 50))
    >>> axes = {"technique": ["old", "new"], "n": [10, 20, 40]}
    >>> ds = xr.Dataset({"estimate": (("technique", "n", "replication"), estimates)}, axes)
    >>> figure = mc.plots.nested_loop(ds, "rmse", truth=0)
    >>> [text.get_text() for text in figure.legends[0].texts]
    ['old', 'new']
    """
    of = of or default_quantity(ds)
    data = summary_of(ds, [of], truth)
    hue = hue or rival_axis(data[of])
    loops = free_axes(data[of], hue) or [longest_axis(data[of], hue)]
    shape = [data.sizes[axis] for axis in loops]
    if math.prod(shape) > _MOST_SCENARIOS:
        raise too_many(f"{_MOST_SCENARIOS:,} scenarios", loops)
    steps = np.arange(math.prod(shape) + 1)
    grid = FacetGrid(data, [], (8, 3.4 + 0.45 * len(loops)))
    panel = grid.panels[0]
    for line, style in grid.lines(grid.data, hue):
        panel.stairs(line[of].transpose(*loops).values.ravel(), steps, baseline=None, **style)
    low, high = panel.get_ylim()
    ticks = [tick for tick in panel.get_yticks() if low <= tick <= high]
    depth = (high - low) / 7
    for row, (axis, places) in enumerate(zip(loops, np.indices(shape), strict=True), 1):
        floor = low - depth * (row + 0.1)
        panel.stairs(floor + depth * 0.45 * places.ravel() / (data.sizes[axis] - 1), steps, baseline=None, color="0.4")
        values = [label(value) for value in data[axis].values.tolist()]
        shown = values if len(", ".join(values)) < 90 else [*values[:2], "…", values[-1]]
        panel.text(steps[-1] / 150, floor + depth * 0.55, f"{symbol(data[axis])}: {', '.join(shown)}", fontsize=8)
    panel.set(xticks=[], yticks=ticks, ylim=(low - depth * (len(loops) + 0.3), high), xlim=(0, steps[-1]))
    return grid.finish("scenario", symbol(data[of]))


@styled
def zipper(ds: xr.Dataset, truth: Truth = None) -> Figure:
    """Plot the confidence intervals, ranked by how nearly they miss the truth.

    This is the zip plot of [1]_. It shows up to the first 1,000 intervals of each scenario.

    Parameters
    ----------
    ds : xarray.Dataset
        Results with `estimate` and `se`, or `ci_lower` and `ci_upper`. Each scenario gets a panel.
    truth : float, str or xarray.DataArray, optional
        The true value, or its name in `ds`. The default is ``ds.truth``.

    Returns
    -------
    matplotlib.figure.Figure
        The picture, which its method `savefig` writes to a file.

    References
    ----------
    .. [1] Morris TP, White IR, Crowther MJ (2019). Using simulation studies to evaluate statistical methods.
       Statistics in Medicine 38, 2074-2102.

    Examples
    --------
    >>> import xarray as xr
    >>> estimates = np.random.default_rng(1).normal(size=100)
    >>> ds = xr.Dataset({"estimate": ("replication", estimates), "se": ("replication", np.ones(100))})
    >>> figure = mc.plots.zipper(ds, truth=0)
    >>> [text.get_text() for text in figure.legends[0].texts]
    ['covers', 'misses']
    """
    coverage = summary_of(ds.drop_vars("coverage", errors="ignore"), ["coverage"], truth)
    grid = FacetGrid(coverage, free_axes(coverage.coverage), sharex=False)
    inputs = computed(xr.Dataset(estimator_inputs(ds.isel(replication=slice(_MOST_INTERVALS)), truth)))
    for panel, part in grid:
        at = inputs.sel({axis: part[axis].item() for axis in grid.facets if axis in inputs.dims}).squeeze()
        ends = limits(**{str(name): values.values for name, values in at.items()})
        lower, upper = (np.ravel(end - at.truth.values) for end in ends)
        is_used = np.isfinite(lower + upper)
        lower, upper = lower[is_used], upper[is_used]
        order = np.argsort(np.abs(lower + upper) / np.maximum(upper - lower, 1e-300))
        misses = (lower[order] > 0) | (upper[order] < 0)
        ranks = 100 * (np.arange(order.size) + 0.5) / max(order.size, 1)
        panel.hlines(ranks, lower[order], upper[order], [_MISSES if miss else _COVERS for miss in misses], lw=0.6)
        panel.axvline(0, color="k", linewidth=0.8)
        share, reach = float(part.coverage), float(half_widths(part, "coverage"))
        panel.axhspan(100 * (share - reach), 100 * (share + reach), color="k", alpha=0.25, linewidth=0, zorder=3)
        panel.locator_params(axis="x", nbins=5)
    keys = {"covers": Line2D([], [], color=_COVERS), "misses": Line2D([], [], color=_MISSES)}
    note = f"Up to the first {_MOST_INTERVALS:,} intervals. Grey: the 95% Monte Carlo interval of the coverage."
    return grid.finish("interval less the truth", "centile", note, keys)
