"""A quantity as a line for each rival: against an axis, against privacy, or against the replications."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullFormatter

from mcengine.analysis.plots.defaults import default_quantity, free_axes, is_numeric, longest_axis, rival_axis
from mcengine.analysis.plots.facet_grid import BARS_NOTE, FacetGrid, half_widths, styled, symbol
from mcengine.analysis.quantities import summary_of
from mcengine.analysis.selection import label, roles
from mcengine.analysis.targets import Truth
from mcengine.experiment.attributes import attribute


@styled
def curves(
    ds: xr.Dataset, of: str | None = None, x: str | None = None, hue: str | None = None, truth: Truth = None
) -> Figure:
    """Plot a quantity against one axis, with 95% Monte Carlo intervals.

    Without `of`, variables whose roles are "curve", "band_lower" and "band_upper" are drawn as a curve in its band.
    Along an axis whose role is "threshold" they end where they have all reached 1.

    Parameters
    ----------
    ds : xarray.Dataset
        Results with a dimension `replication`. Axes that have no other place give panels.
    of : str, optional
        A variable, whose mean is drawn, or a measure of `performance`. The default is "rmse" if there are `estimate`,
        `se` and `truth`, and otherwise the variable whose role is "curve", or the first.
    x : str, optional
        The axis along the bottom. The default is the longest axis of numbers.
    hue : str, optional
        The axis that gives the colours. The default is the longest axis of labels, or a short one of numbers.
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
    >>> figure = mc.plots.curves(ds, "bias", truth=0)
    >>> figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()
    ('n', 'bias')
    """
    if of is None and (drawn := band_variables(ds)):
        return _bands(summary_of(ds, list(drawn.values())), drawn, x, hue)
    of = of or default_quantity(ds)
    data = summary_of(ds, [of], truth)
    x = x or longest_axis(data[of], hue)
    hue = hue or rival_axis(data[of], x)
    grid = FacetGrid(data, free_axes(data[of], x, hue))
    for panel, part in grid:
        for line, style in grid.lines(part, hue, markers=data.sizes[x] <= 30):
            panel.errorbar(_positions(line[x]), line[of], half_widths(line, of), **style)
        if "ideal" in data[of].attrs:
            panel.axhline(data[of].ideal, color="0.5", linewidth=0.8)
        _ticks(panel, data[x])
    return grid.finish(symbol(data[x]), symbol(data[of]), BARS_NOTE)


@styled
def tradeoff(
    ds: xr.Dataset, of: str | None = None, x: str = "protection", hue: str | None = None, truth: Truth = None
) -> Figure:
    """Plot one quantity against another, such as efficiency against privacy.

    Each rival gets a line, along the axis that moves `x`.

    Parameters
    ----------
    ds : xarray.Dataset
        Results with a dimension `replication`. Axes that have no other place give panels.
    of : str, optional
        A variable, whose mean is drawn, or a measure of `performance`. The default is "rmse" if there are `estimate`,
        `se` and `truth`, and otherwise the variable whose role is "curve", or the first.
    x : str, default "protection"
        The quantity along the bottom: a variable, a variable's role, or a measure.
    hue : str, optional
        The axis that gives the colours. The default is the longest axis of labels that `x` has.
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
    >>> axes = {"technique": ["old", "new"], "p": [0.6, 0.7, 0.8]}
    >>> ds = xr.Dataset({"estimate": (("technique", "p", "replication"), estimates)}, axes)
    >>> ds["protection"] = ("technique", "p"), [[0.8, 0.5, 0.2], [0.9, 0.6, 0.3]]
    >>> figure = mc.plots.tradeoff(ds, "rmse", truth=0)
    >>> [text.get_text() for text in figure.legends[0].texts]
    ['old', 'new']
    """
    of = of or default_quantity(ds)
    x = x if x in ds else roles(ds).get(x, x)
    data = summary_of(ds, [x, of], truth)
    hue = hue or next((axis for axis in reversed(free_axes(data[x])) if not is_numeric(data[axis])), None)
    movers = [axis for axis in free_axes(data[x], hue) if (data[x].max(axis) > data[x].min(axis) + 1e-9).any()]
    path = movers[-1] if movers else None
    grid = FacetGrid(data, free_axes(data[of], hue, path))
    for panel, part in grid:
        for line, style in grid.lines(part, hue, markers=True):
            line = line.sortby(line[x]) if path else line
            panel.errorbar(np.ravel(line[x]), np.ravel(line[of]), np.ravel(half_widths(line, of)), **style)
    return grid.finish(symbol(data[x]), symbol(data[of]), BARS_NOTE)


@styled
def convergence(ds: xr.Dataset, of: str | None = None, hue: str | None = None, truth: Truth = None) -> Figure:
    """Plot a quantity from the first so many replications, with its 95% Monte Carlo interval.

    Parameters
    ----------
    ds : xarray.Dataset
        Results with a dimension `replication`. Axes that have no other place give panels.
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

    Examples
    --------
    >>> import xarray as xr
    >>> estimates = np.random.default_rng(1).normal(size=(2, 3, 50))
    >>> axes = {"technique": ["old", "new"], "n": [10, 20, 40]}
    >>> ds = xr.Dataset({"estimate": (("technique", "n", "replication"), estimates)}, axes)
    >>> figure = mc.plots.convergence(ds, "estimate")
    >>> [panel.get_title() for panel in figure.axes]
    ['n = 10', 'n = 20', 'n = 40']
    """
    of = of or default_quantity(ds)
    total = ds.sizes["replication"]
    stops = np.unique(np.geomspace(min(10, total), total, 16).round().astype(int))
    prefixes = [summary_of(ds.isel(replication=slice(stop)), [of], truth) for stop in stops]
    data = prefixes[-1].assign(
        _path=xr.concat([prefix[of] for prefix in prefixes], "replication"),
        _reach=xr.concat([half_widths(prefix, of) for prefix in prefixes], "replication"),
    )
    hue = hue or rival_axis(data[of])
    grid = FacetGrid(data, free_axes(data[of], hue), sharey=False)
    for panel, part in grid:
        for line, style in grid.lines(part, hue):
            path, reach = line["_path"].values, line["_reach"].values
            panel.plot(stops, path, **style)
            panel.fill_between(stops, path - reach, path + reach, color=style["color"], alpha=0.15, linewidth=0)
        panel.set_xscale("log")
        panel.xaxis.set(major_formatter="{x:,.0f}", minor_formatter=NullFormatter())
    return grid.finish("replications", symbol(data[of]), "Bands: 95% Monte Carlo intervals.")


def band_variables(ds: xr.Dataset) -> dict[str, str]:
    """Those of a curve and its band that there are, by role."""
    return {role: name for role in ("curve", "band_lower", "band_upper") if (name := roles(ds).get(role))}


def band_label(ds: xr.Dataset) -> str:
    """The last word of a symbol, since the band's ends are called "lower X" and "upper X"."""
    return symbol(ds[next(iter(band_variables(ds).values()))]).split()[-1]


def _bands(data: xr.Dataset, drawn: dict[str, str], x: str | None, hue: str | None) -> Figure:
    names, has_band = list(drawn.values()), {"band_lower", "band_upper"} <= drawn.keys()
    x = x or longest_axis(data[names], hue)
    hue = hue or rival_axis(data[names], x)
    facets = free_axes(data[names], x, hue)
    grid = FacetGrid(data, facets, sharex="col" if len(facets) > 1 else True)
    for panel, part in grid:
        column = grid.data.sel({facets[-1]: part[facets[-1]].item()}) if len(facets) > 1 else grid.data
        for line, style in grid.lines(part.isel({x: _before_flat_tail(column, x, names)}), hue):
            along = _positions(line[x])
            values = {role: line[name].broadcast_like(line[x]).values for role, name in drawn.items()}
            if has_band:
                lower, upper = values["band_lower"], values["band_upper"]
                panel.fill_between(along, lower, upper, color=style["color"], alpha=0.2, linewidth=0)
            for role in ["curve"] if "curve" in values else values:
                panel.plot(along, values[role], **style)
        panel.set_xmargin(0)
    keys: dict[str, Any] = {}
    if len(drawn) == 3:
        curve = data[drawn["curve"]]
        keys[attribute(curve, "legend") or symbol(curve)] = Line2D([], [], color="0.4")
    if has_band:
        keys["lower to upper"] = Patch(color="0.4", alpha=0.25, linewidth=0)
    return grid.finish(symbol(data[x]), band_label(data), keys=keys)


def _before_flat_tail(data: xr.Dataset, x: str, names: list[str]) -> slice:
    """Along a threshold the curves are probabilities, and show nothing more once all have reached 1."""
    if attribute(data[x], "role") != "threshold":
        return slice(None)
    rising = np.any([(data[n] < 0.997).any([a for a in data[n].dims if a != x]) for n in names], axis=0)
    return slice(np.flatnonzero(rising)[-1] + 3 if rising.any() else None)


def _positions(values: xr.DataArray) -> list[Any]:
    is_line = is_numeric(values) and np.isfinite(values).all()
    return values.values.tolist() if is_line else [label(value) for value in values.values.tolist()]


def _ticks(panel: Axes, values: xr.DataArray) -> None:
    if not is_numeric(values):
        is_crowded = sum(len(str(value)) + 2 for value in values.values) > 36
        panel.tick_params(axis="x", labelrotation=90 if is_crowded else 0)
    elif values.min() > 0 and 15 < values.max() / values.min() < np.inf and values.size <= 8:
        panel.set_xscale("log")
        panel.set_xticks(values.values, map(label, values.values.tolist()))
        panel.minorticks_off()
