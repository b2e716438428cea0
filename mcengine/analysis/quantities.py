"""Quantities by name. A quantity is a variable's mean or a performance measure.

A summary is a Dataset of quantities, with their Monte Carlo errors and their counts of replications.
"""

from collections.abc import Sequence

import xarray as xr

from mcengine.analysis.comparison import compare
from mcengine.analysis.means import COUNTS, computed, count_name, means, summarise
from mcengine.analysis.measures import MEASURES
from mcengine.analysis.performance import performance
from mcengine.analysis.selection import stored_variables, variables_of
from mcengine.analysis.tables import check_size
from mcengine.analysis.targets import Truth
from mcengine.errors import InputError, suggest


def summary_of(ds: xr.Dataset, names: Sequence[str], truth: Truth = None) -> xr.Dataset:
    """Each name's values and `_mcse`, with the counts of replications, computed. A variable hides a measure's name.

    If `ds` is a summary that has them already, they are only picked out.
    """
    if "replication" not in ds.dims and {*names, *COUNTS} <= ds.keys():
        keys = [*COUNTS, *(key for name in names for key in (name, f"{name}_mcse", count_name(ds, name)))]
        return computed(ds[[key for key in keys if key in ds]])
    variables = stored_variables(ds)
    for name in names:
        if name not in (*variables, *MEASURES):
            raise InputError(f"There is no variable or measure '{name}'. {suggest(name, [*variables, *MEASURES])}")
    found = means(ds, [name for name in names if name in variables])
    if measures := [name for name in names if name not in variables]:
        found.update(performance(ds, truth, measures=measures))
    return computed(found)


def summary_to_show(
    ds: xr.Dataset,
    variables: list[str],
    measures: list[str],
    reference: dict[str, list[str]],
    is_summary: bool,
    truth: Truth,
) -> tuple[xr.Dataset, list[str]]:
    """What `show` prints, computed, and the quantities' names. With measures, `variables` names the estimate."""
    chosen = variables_of(ds, variables)
    if measures or reference:
        if is_summary or len(variables) > 1:
            raise InputError("--measure and --compare go with at most one variable, and not with --summary.")
        wanted = None if measures == ["all"] else measures
        estimate = variables[0] if variables else None
        if reference:
            along, values = next(iter(reference.items()))
            found = compare(ds, along, values[0], truth, measures=wanted, estimate=estimate)
        else:
            found = performance(ds, truth, measures=wanted, estimate=estimate)
        shown = [str(name) for name in found if f"{name}_mcse" in found]
    else:
        found = summarise(ds[[*chosen, "status"]]) if is_summary else means(ds, chosen)
        shown = [name for name in chosen if name in found]
    check_size(found, shown)
    return computed(found), shown
