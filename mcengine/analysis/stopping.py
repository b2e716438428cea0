"""The Monte Carlo error by which `precision` stops a cell."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mcengine.errors import InputError, suggest
from mcengine.validation import Floats

if TYPE_CHECKING:
    import xarray as xr


def check(rule: dict[str, Any], variables: list[str]) -> None:
    if (name := rule["of"]) not in variables:
        raise InputError(f"precision is of '{name}', which the study does not return. {suggest(name, variables)}")


def errors(ds: "xr.Dataset", rule: dict[str, Any]) -> Floats:
    """Each cell's largest error of a mean, over its shared axes, and never too hopeful.

    A run of equal values is not precision. So, as in Agresti and Coull's interval for a share, two imagined
    values join each end of the range. Where all values are equal they lie 1, or the value's size, away.
    """
    import xarray as xr  # slow, and most runs need none of this

    from mcengine.analysis.means import computed
    from mcengine.analysis.selection import finished

    values = finished(ds, rule["of"])
    moments = ("count", "mean", "var", "min", "max")
    count, mean, var, low, high = computed(xr.Dataset({m: getattr(values, m)("replication") for m in moments})).values()
    reach = xr.where(high > low, (high - mean) ** 2 + (mean - low) ** 2, np.maximum(mean**2, 1))
    error = np.sqrt((count * var + 2 * reach) / (count + 4) / count.clip(1)).fillna(np.inf)
    # A shared value without any result, such as an estimator that does not apply, holds nothing up.
    own = [dim for dim in error.dims if dim not in ds.status.dims]
    worst = error.where(count > 0, -1).max(own)
    return worst.where(worst >= 0, np.inf).transpose(*ds.status.dims[:-1]).values
