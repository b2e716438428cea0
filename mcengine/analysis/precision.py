"""The Monte Carlo error by which `precision` stops a cell. Most runs need none of it, so xarray loads late."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mcengine._utils.validation import Floats
from mcengine.analysis.measures import MEASURES, possible
from mcengine.errors import InputError, suggest

if TYPE_CHECKING:
    import xarray as xr


def check(rule: dict[str, Any], variables: list[str], constants: list[str]) -> None:
    truth = rule.get("truth")
    if isinstance(truth, str) and truth not in (*variables, *constants):
        raise InputError(f"In precision, truth = '{truth}' is not known. {suggest(truth, constants)}")
    choices = variables + possible(variables, truth is not None or "truth" in (*variables, *constants))
    if (name := rule["of"]) not in choices:
        needs = "A measure needs 'estimate', and most a truth: add truth = … to precision."
        hint = needs if name in MEASURES else suggest(name, choices)
        raise InputError(f"precision is of '{name}', which the study does not give. {hint}")


def errors(ds: "xr.Dataset", rule: dict[str, Any]) -> tuple[Floats, Floats]:
    """Each cell's largest error over its shared axes, and a guess at the replications that would meet the rule.

    The error is never too hopeful. If none can meet the rule, all are inf.

    A run of equal values is not precision. So, as in Agresti and Coull's interval for a share, two imagined
    values join each end of the range. Where all values are equal they lie 1, or the value's size, away.

    Skewed values look most precise when they have missed their long tail, so stopping there would be biased. Until
    there are enough for their skewness, the error counts as infinite.
    """
    import xarray as xr

    from mcengine.analysis.means import computed, count_name
    from mcengine.analysis.quantities import summary_of
    from mcengine.analysis.selection import finished
    from mcengine.analysis.skewness import replications_needed

    name = rule["of"]
    found = summary_of(ds, [name], rule.get("truth"))
    count, mean = found[count_name(found, name)], found[name]
    variance = found[f"{name}_mcse"].fillna(0) ** 2 * count
    # Values of 0 and 1 show in their variance, and need no more passes.
    is_binary = abs(variance * (count - 1) / count.clip(1) - mean * (1 - mean)) < 1e-12
    is_share = (is_binary | (count == 0)).all() if name in ds else MEASURES[name].is_share
    guess = variance / rule["mcse"] ** 2 * ds.sizes["replication"] / count.clip(1)

    def worst(values: xr.DataArray, unknown: float) -> Floats:
        """A shared value without any result, such as an estimator that does not apply, holds nothing up."""
        largest = values.where(count > 0, -1).max([dim for dim in values.dims if dim not in ds.status.dims])
        return largest.where(largest >= 0, unknown).transpose(*ds.status.dims[:-1]).values

    if not ((variance / (count + 4) <= (1.001 * rule["mcse"]) ** 2) & (count > 0)).any():
        return np.full(ds.status.shape[:-1], np.inf), worst(guess, 0)  # what follows could only raise the errors
    if is_share:
        reach = mean**2 + (1 - mean) ** 2
    elif name in ds:
        values = finished(ds, name)
        low, high = computed(xr.Dataset({"low": values.min("replication"), "high": values.max("replication")})).values()
        reach = xr.where(high > low, (high - mean) ** 2 + (mean - low) ** 2, np.maximum(mean**2, 1))
    else:
        reach = xr.where(variance > 0, 2 * variance, np.maximum(mean**2, 1))
    error = np.sqrt((count * variance + 2 * reach) / (count + 4) / count.clip(1)).fillna(np.inf)
    if not is_share:
        needed = replications_needed(ds, name, mean, rule.get("truth"))
        guess = np.fmax(guess, needed.where(~is_binary, 0))
        error = error.where((count >= needed) | (is_binary & (name in ds)), np.inf)
    return worst(error, np.inf), worst(guess, 0)
