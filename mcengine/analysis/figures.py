"""Figures by name, whether they are variables' means or performance measures."""

from collections.abc import Sequence

import xarray as xr

from mcengine.analysis.means import computed, means
from mcengine.analysis.measures import MEASURES
from mcengine.analysis.performance import Truth, performance
from mcengine.errors import InputError, suggest


def figures(ds: xr.Dataset, names: Sequence[str], truth: Truth = None) -> xr.Dataset:
    """Each name's values and `_mcse`, with the counts of replications, computed. A variable hides a measure's name."""
    variables = [str(name) for name in ds.data_vars if name != "status"]
    for name in names:
        if name not in (*variables, *MEASURES):
            raise InputError(f"There is no variable or measure '{name}'. {suggest(name, [*variables, *MEASURES])}")
    found = means(ds, [name for name in names if name in variables])
    if measures := [name for name in names if name not in variables]:
        found.update(performance(ds, truth, measures=measures))
    return computed(found)
