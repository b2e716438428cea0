"""How many replications a skewed quantity needs before its Monte Carlo error can be trusted."""

import numpy as np
import xarray as xr

from mcengine.analysis.influence import Family, reduce
from mcengine.analysis.means import computed, means
from mcengine.analysis.performance import estimator_inputs
from mcengine.analysis.selection import finished
from mcengine.analysis.targets import Truth

_REPLICATIONS_PER_SQUARED_SKEWNESS = 50
_MOMENTS = Family(
    lambda x, centre: [(x - centre) ** 2, (x - centre) ** 2 * (x - centre)],
    {"_variance": lambda second, third, n: second, "_skewness": lambda second, third, n: third / second**1.5},
)


def replications_needed(ds: xr.Dataset, name: str, value: xr.DataArray, truth: Truth) -> xr.DataArray:
    """In each cell, for a variable's mean or a measure that is no share, with this `value`."""
    needed = xr.DataArray(0.0)
    for terms in _terms(ds, name, truth):
        skewness = _skewness(terms, value if name in ds else _mean(terms))
        needed = xr.ufuncs.maximum(needed, _REPLICATIONS_PER_SQUARED_SKEWNESS * skewness**2)
    return needed


def _terms(ds: xr.Dataset, name: str, truth: Truth) -> list[xr.DataArray]:
    """The values, one for each replication, whose means make the quantity."""
    if name in ds:
        return [finished(ds, name)]
    inputs = estimator_inputs(ds, truth)
    ds = xr.Dataset(inputs)
    if name == "width":
        return [finished(ds, "ci_upper") - ds.ci_lower if "ci_lower" in inputs else finished(ds, "se")]
    error = finished(ds, "estimate") - inputs.get("truth", 0)
    if name in ("bias", "relbias"):
        return [error]
    if name in ("mse", "rmse"):
        return [error**2]
    if name == "modelse":
        return [finished(ds, "se") ** 2]
    squares = (error - _mean(error)) ** 2
    return [squares] if name == "empse" else [squares, finished(ds, "se") ** 2]


def _mean(values: xr.DataArray) -> xr.DataArray:
    return computed(means(values.to_dataset(name="_values"), ["_values"]))["_values"]


def _skewness(values: xr.DataArray, centre: xr.DataArray) -> xr.DataArray:
    """0 for values that differ only by rounding."""
    found = computed(reduce({"x": values, "centre": centre}, [_MOMENTS]))
    return found["_skewness"].where(np.sqrt(found["_variance"]) > 1e-12 * abs(centre), 0)
