"""The Monte Carlo error by which `precision` stops a cell."""

import numpy as np
import xarray as xr

from mcengine.analysis.means import computed
from mcengine.analysis.selection import finished
from mcengine.errors import InputError, suggest
from mcengine.validation import Floats


def stopping_error(ds: xr.Dataset, name: str) -> Floats:
    """Each cell's largest error of the mean of `name`, over its shared axes, and never too hopeful.

    A run of equal values is not precision. So, as in Agresti and Coull's interval for a share, two imagined
    values join each end of the range. Where all values are equal they lie 1, or the value's size, away.
    """
    choices = [
        key for key, values in ds.data_vars.items() if "replication" in values.dims and key != "status"
    ]
    if name not in choices:
        raise InputError(
            f"precision is of '{name}', which the study does not return. {suggest(name, choices)}"
        )
    values = finished(ds, name)
    moments = ("count", "mean", "var", "min", "max")
    count, mean, var, low, high = computed(
        xr.Dataset({m: getattr(values, m)("replication") for m in moments})
    ).values()
    reach = xr.where(high > low, (high - mean) ** 2 + (mean - low) ** 2, np.maximum(mean**2, 1))
    error = np.sqrt((count * var + 2 * reach) / (count + 4) / count.clip(1)).fillna(np.inf)
    # A shared value without any result, such as an estimator that does not apply, holds nothing up.
    own = [dim for dim in error.dims if dim not in ds.status.dims]
    worst = error.where(count > 0, -1).max(own)
    return worst.where(worst >= 0, np.inf).transpose(*ds.status.dims[:-1]).values
