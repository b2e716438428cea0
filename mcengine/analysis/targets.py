"""What an estimator is held to: the true value, and the confidence level of its intervals."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mcengine.errors import InputError, suggest
from mcengine.experiment.attributes import confidence_levels

Truth: TypeAlias = float | str | xr.DataArray | None
Level: TypeAlias = float | str | xr.DataArray | None


def true_value(ds: xr.Dataset, truth: Truth) -> xr.DataArray | None:
    """The truth along the axes of `ds`, if it is known."""
    if truth is None and "truth" not in ds:
        return None
    return _on_grid(ds, "truth", "truth" if truth is None else truth)


def confidence_level(ds: xr.Dataset, level: Level) -> xr.DataArray:
    """As given, or as a coordinate's role declares. A parameter's name alone says nothing."""
    return _on_grid(ds, "level", next(iter(confidence_levels(ds)), 0.95) if level is None else level)


def with_level(ds: xr.Dataset, level: Level) -> xr.Dataset:
    """The same results, declaring this confidence level to whatever measures them."""
    declared = confidence_level(ds, level).variable.copy()
    declared.attrs = {"role": "confidence_level"}
    return ds.assign_coords({name: ds[name].drop_attrs() for name in confidence_levels(ds)} | {"_level": declared})


def _on_grid(ds: xr.Dataset, name: str, given: float | str | xr.DataArray) -> xr.DataArray:
    if isinstance(given, str) and given not in ds:
        raise InputError(f"{name} = '{given}' is not in the results. {suggest(given, [*ds.data_vars, *ds.coords])}")
    values = ds[given] if isinstance(given, str) else _aligned(ds, name, xr.DataArray(given))
    if values.dtype.kind not in "iuf":
        raise InputError(f"{name} must be a number, or numbers along the results' own axes.")
    return values.astype(float)


def _aligned(ds: xr.Dataset, name: str, values: xr.DataArray) -> xr.DataArray:
    """With the coordinates of `ds`, so that xarray finds no cell to drop."""
    for dim in values.dims:
        if dim in ds.coords and dim in values.coords:  # a single value, if `ds` has been narrowed to it
            places = _places(name, str(dim), values[dim].values, ds[dim].values)
            values = values.isel({dim: xr.Variable(ds[dim].dims, places)})
        elif dim not in ds.dims:
            raise InputError(f"{name} runs along '{dim}', which is not an axis of the results. {suggest(dim, ds.dims)}")
        elif values.sizes[dim] != ds.sizes[dim]:
            raise InputError(f"{name} has {values.sizes[dim]} values along '{dim}', and the results {ds.sizes[dim]}.")
    return xr.DataArray(values.variable, {dim: ds[dim] for dim in values.dims if dim in ds.coords})


def _places(name: str, dim: str, have: NDArray[Any], want: NDArray[Any]) -> NDArray[np.intp]:
    """Where in `have` each value of `want` is. Numbers may differ by rounding, as 0.3 and 0.1 * 3 do."""
    index, wanted = pd.Index(have), want.ravel()
    if not index.is_unique:
        raise InputError(f"{name} repeats {dim} = {index[index.duplicated()][0]}. Give each value once.")
    places = index.get_indexer(wanted)
    if (places < 0).any() and have.dtype.kind in "iuf" and want.dtype.kind in "iuf":
        order = np.argsort(have)
        nearest = order[pd.Index(have[order], float).get_indexer(wanted.astype(float), method="nearest")]
        rounding = 1e-6 if np.float32 in (have.dtype, want.dtype) else 1e-9
        near_zero = 1e-14 * np.abs(have[np.isfinite(have)]).max(initial=0) * (wanted == 0)
        places = np.where(np.isclose(have[nearest], wanted, rtol=rounding, atol=near_zero), nearest, places)
    if (places < 0).any():
        raise InputError(
            f"{name} has no value at {dim} = {wanted[places < 0].tolist()[0]!r}. Give it for every value of the "
            "axis, or choose the others with .sel first."
        )
    return places.reshape(want.shape)
