"""The functions that run replications."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from mcengine._utils.audience import phrase
from mcengine.api import stores
from mcengine.api.precision_rule import stopping_rule
from mcengine.api.run_options import RunOptions, listing_run_options
from mcengine.engine import debugging, repairing
from mcengine.engine.run import run_to_end
from mcengine.engine.runtime import Runtime
from mcengine.engine.sweep import Sweep, resolve, resolve_stored
from mcengine.errors import InputError
from mcengine.executors.options import Options
from mcengine.experiment.definition import Experiment
from mcengine.store import verification
from mcengine.store.files import Location
from mcengine.store.locations import files_at
from mcengine.store.reader import Reader

if TYPE_CHECKING:
    import xarray as xr

_LOADED_BYTES = 256 * 2**20


@listing_run_options
def run(
    experiment: Experiment | Location,
    store: Location | None = None,
    *,
    progress: bool | None = None,
    **options: Unpack[RunOptions],
) -> "xr.Dataset":
    """Run an experiment into a store. Running it again resumes or extends it.

    Parameters
    ----------
    experiment : Experiment, str or Path
        An experiment, or the path of an experiment file.
    store : str or Path, optional
        The folder or URL for the results. For a file, the default is `results/<its stem>.zarr`.
    progress : bool, optional
        Whether to show progress. By default, only in a terminal or a notebook.
    **options

    Returns
    -------
    xarray.Dataset
        The results, as `open` gives them.

    Raises
    ------
    InputError
        If the experiment is not valid, or the store belongs to another.
    SweepError, Interrupted
        If the run stops early. What had finished is saved.

    Examples
    --------
    >>> def trial(rng, n):
    ...     return {"estimate": rng.normal(size=n).mean()}
    >>> experiment = mc.Experiment(trial, {"n": [10, 30]}, replications=100, seed=1)
    >>> mc.run(experiment, "sweep.zarr").estimate.sizes
    Frozen({'n': 2, 'replication': 100})
    """
    sweep = planned(experiment, store, **options)
    finish(sweep, progress)
    return results_of(sweep)


@listing_run_options
def resume(
    store: Location, *, study: Any = None, progress: bool | None = None, **options: Unpack[RunOptions]
) -> "xr.Dataset":
    """Finish the sweep that a store records, without its experiment.

    Parameters
    ----------
    store : str or Path
        The store's folder or URL.
    study : callable or Study, optional
        Stands in for a function in a script or a notebook, which a store cannot name.
    progress : bool, optional
        Whether to show progress. By default, only in a terminal or a notebook.
    **options

    Returns
    -------
    xarray.Dataset
        The results, as `open` gives them.

    Examples
    --------
    >>> grid = {"design": "warner", "p": 0.7, "prevalence": 0.2, "n": [100, 300]}
    >>> ds = mc.run(mc.Experiment("estimation", grid, replications=50, seed=1), "sweep.zarr")
    >>> mc.resume("sweep.zarr").equals(ds)
    True
    """
    sweep = stored(store, study, **options)
    finish(sweep, progress)
    return results_of(sweep)


def replay(store: Location, replication: int | None = None, *, study: Any = None, **cell: Any) -> dict[str, Any]:
    """Run one replication in this process, with the study's code as it is now.

    The study's exceptions are raised as they are, and nothing is stored.

    Parameters
    ----------
    store : str or Path
        The store's folder or URL.
    replication : int, optional
        Its number. The default is the first failure among the matching cells.
    study : callable or Study, optional
        Stands in for a function in a script or a notebook, which a store cannot name.
    **cell : dict
        A value for each axis that has several.

    Returns
    -------
    dict
        The outputs, by name.

    Examples
    --------
    >>> grid = {"design": "warner", "p": 0.7, "prevalence": 0.2, "n": [100, 300]}
    >>> ds = mc.run(mc.Experiment("estimation", grid, replications=50, seed=1), "sweep.zarr")
    >>> mc.replay("sweep.zarr", 17, n=300)["estimate"] == float(ds.estimate.sel(n=300, replication=17))
    True
    """
    return replayer(store, cell, replication, study)()


@listing_run_options
def verify(
    store: Location,
    *,
    repair: bool = False,
    study: Any = None,
    progress: bool | None = None,
    **options: Unpack[RunOptions],
) -> dict[str, str]:
    """Read every file of a store, to find those that are damaged or missing.

    Parameters
    ----------
    store : str or Path
        The store's folder or URL.
    repair : bool
        Whether to compute again the replications that those files held. The other arguments are for that.
    study : callable or Study, optional
        Stands in for a function in a script or a notebook, which a store cannot name.
    progress : bool, optional
        Whether to show progress. By default, only in a terminal or a notebook.
    **options

    Returns
    -------
    dict
        What is wrong with each such file.

    Examples
    --------
    >>> grid = {"design": "warner", "p": 0.7, "prevalence": 0.2, "n": [100, 300]}
    >>> ds = mc.run(mc.Experiment("estimation", grid, replications=50, seed=1), "sweep.zarr")
    >>> import os
    >>> os.remove("sweep.zarr/estimate/c.0.0")
    >>> mc.verify("sweep.zarr", repair=True)
    {'estimate/c.0.0': 'is missing'}
    >>> mc.verify("sweep.zarr")
    {}
    """
    files = files_at(store)
    if not repair:
        return verification.examined(files)[1]
    sweep = stored(store, study, reader=Reader.of(files, damage=[]), **options)
    if found := repairing.reopen_damaged(sweep):
        finish(resolve_stored(files, sweep.options, study), progress)
    return found


def planned(experiment: Experiment | Location, store: Location | None, **options: Any) -> Sweep:
    settings, loaded = Options(**options), as_experiment(experiment)
    return resolve(loaded, files_at(default_store(loaded, ".zarr") if store is None else store), settings)


def as_experiment(experiment: Experiment | Location) -> Experiment:
    if not isinstance(experiment, Experiment | str | Path):
        raise InputError(f"{experiment!r:.60} is not an experiment. Wrap a function in mc.Experiment(…).")
    return experiment if isinstance(experiment, Experiment) else Experiment.from_file(experiment)


def default_store(experiment: Experiment, ending: str) -> Path:
    if experiment.file is None:
        raise InputError(f'Say where the results go, as in store="sweep{ending}".')
    return Path("results", experiment.file.stem + ending)


def stored(store: Location, study: Any = None, *, reader: Reader | None = None, **options: Any) -> Sweep:
    return resolve_stored(reader.files if reader else files_at(store), Options(**options), study, reader)


def replayer(
    store: Location, cell: dict[str, Any], replication: int | None, study: Any = None
) -> Callable[[], dict[str, Any]]:
    """Raises the errors of input now, and those of the study when it is called."""
    reader = Reader.at(store)
    sweep = stored(store, study, reader=reader, accept_code_change=True)
    return functools.partial(debugging.replay, sweep, *debugging.locate(reader, cell, replication))


def finish(sweep: Sweep, progress: bool | None = None) -> int:
    with Runtime(sweep.options, progress) as runtime:
        return run_to_end(sweep, runtime, stopping_rule)


def results_of(sweep: Sweep) -> "xr.Dataset":
    name = sweep.files.name
    if failed := stores.status(name).failed:
        listing = phrase(f"mc.problems({name!r})", f"mcengine status {name}")
        warnings.warn(f"{failed:,} replications failed, and are NaN. See {listing}.", RuntimeWarning, stacklevel=3)
    ds = stores.open(name)
    # A client takes over lazy computations, though its workers may not see the store.
    is_small = sweep.options.client is not None and ds.nbytes < _LOADED_BYTES
    return ds.compute(scheduler="threads") if is_small else ds
