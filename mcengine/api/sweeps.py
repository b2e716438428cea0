"""The functions that users call on experiments and stores."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcengine.analysis import precision
from mcengine.engine import debugging
from mcengine.engine.driver import Driver
from mcengine.engine.progress import display
from mcengine.engine.run import execute
from mcengine.engine.sweep import Sweep, resolve, resolve_stored
from mcengine.errors import InputError
from mcengine.executors.options import Options
from mcengine.experiment.definition import Experiment
from mcengine.store import summary, verification
from mcengine.store.files import Location, files_at
from mcengine.store.reader import Reader

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_LOADED_BYTES = 256 * 2**20


def run(
    experiment: Experiment | Location, store: Location | None = None, *, progress: bool | None = None, **options: Any
) -> "xr.Dataset":
    """Run an experiment into a store, and return the results. Running it again resumes or extends it.

    Parameters
    ----------
    experiment
        An `Experiment`, or the path of an experiment file.
    store
        Where the results go. For a file, the default is `results/<its stem>.zarr`.
    progress
        Whether to show progress. By default, only in a terminal or a notebook.
    workers
        How many batches run at once on this machine. The default is one for each core.
    client, scheduler, cluster
        Run on a Dask client, on the scheduler at an address or in a scheduler file (with `tls_ca_file`,
        `tls_cert` and `tls_key`), or on the batch system that a cluster file describes.
    dashboard
        Serve Dask's dashboard on the loopback interface.
    wait, max_time
        How long to go on without any worker, and in all. Times are seconds, or text such as "1h30m".
    fail_fast, retry_failed
        Stop at the first failure; run the failed replications again.
    time_limit
        Seconds after which a replication is stopped and marked as failed.
    accept_code_change
        Go on with changed code, provided that replays give the stored values.
    reuse
        Stores whose matching cells are taken over.
    batch_seconds
        The time that a batch aims at, in place of half a second.
    """
    return results_of(planned(experiment, store, **options), progress)


def resume(store: Location, *, study: Any = None, progress: bool | None = None, **options: Any) -> "xr.Dataset":
    """Finish the sweep that a store records, with the options of `run`.

    Pass `study` if it is a function in a script or a notebook, which the store cannot name.
    """
    return results_of(stored(store, study, **options), progress)


def open(store: Location) -> "xr.Dataset":
    """The results, lazily and with numeric axes sorted. This works while the sweep runs."""
    from mcengine.store.dataset import open_dataset

    return open_dataset(files_at(store))


def status(store: Location) -> summary.Summary:
    """How many replications are done, failed and pending. No result is read."""
    return summary.summary(Reader.at(store))


def problems(store: Location) -> "pd.DataFrame":
    """A row for each failure and warning in each cell, with its count, first replication and traceback."""
    import pandas as pd

    reader = Reader.at(store)
    found, axes = summary.problems(reader), list(reader.record.rectangle.axes)
    table = pd.DataFrame(map(asdict, found), columns=["kind", "message", "count", "first_replication", "traceback"])
    cells = pd.DataFrame([problem.cell for problem in found], columns=axes, index=table.index)
    return pd.concat([cells, table], axis=1)


def replay(store: Location, replication: int | None = None, *, study: Any = None, **cell: Any) -> dict[str, Any]:
    """Run one replication in this process, with the study's code as it is now, and return its outputs.

    Keywords choose the cell, as in `mc.replay("sweep.zarr", 17, n=30)`. Without `replication`, the first
    failure among the matching cells runs. The study's exceptions are raised as they are; nothing is stored.
    """
    return replayer(store, cell, replication, study)()


def verify(
    store: Location, *, repair: bool = False, study: Any = None, progress: bool | None = None, **options: Any
) -> dict[str, str]:
    """Read every file of a store, and return what is wrong with each that is damaged or missing.

    With `repair`, the replications that those files held are computed again, with the options of `run`.
    """
    files = files_at(store)
    sweep = stored(store, study, **options) if repair else None
    try:
        if repair:
            files.lock()
        reader = Reader(files)
        found = verification.faults(reader)
        if sweep is not None and found:
            verification.reopen_damaged(reader, found)
    finally:
        files.unlock()
    if sweep is not None and found:
        finish(sweep, progress)
    return {fault.file: fault.problem for fault in found}


def planned(experiment: Experiment | Location, store: Location | None, **options: Any) -> Sweep:
    settings, loaded = Options(**options), as_experiment(experiment)
    return resolve(loaded, files_at(default_store(loaded, ".zarr") if store is None else store), settings)


def as_experiment(experiment: Experiment | Location) -> Experiment:
    if not isinstance(experiment, Experiment | str | Path):
        raise InputError(f"{experiment!r:.60} is not an experiment. Wrap a function in mc.Experiment(…).")
    return experiment if isinstance(experiment, Experiment) else Experiment.from_file(experiment)


def default_store(experiment: Experiment, ending: str) -> Path:
    if experiment.file is None:
        raise InputError('Say where the results go, as in mc.run(experiment, "sweep.zarr").')
    return Path("results", experiment.file.stem + ending)


def stored(store: Location, study: Any = None, **options: Any) -> Sweep:
    return resolve_stored(files_at(store), Options(**options), study)


def replayer(
    store: Location, cell: dict[str, Any], replication: int | None, study: Any = None
) -> Callable[[], dict[str, Any]]:
    """Raises the errors of input now, and those of the study when it is called."""
    sweep = stored(store, study, accept_code_change=True)
    return functools.partial(debugging.replay, sweep, *debugging.locate(Reader(sweep.files), cell, replication))


def finish(sweep: Sweep, progress: bool | None = None, driver: Driver | None = None) -> int:
    with display(progress) as listener:
        return execute(sweep, listener, precision, driver)


def results_of(sweep: Sweep, progress: bool | None, driver: Driver | None = None) -> "xr.Dataset":
    finish(sweep, progress, driver)
    if failed := status(sweep.files.name).failed:
        message = f"{failed:,} replications failed, and are NaN. See mc.problems({sweep.files.name!r})."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    ds = open(sweep.files.name)
    # A client takes over lazy computations, though its workers may not see the store.
    is_small = sweep.options.client is not None and ds.nbytes < _LOADED_BYTES
    return ds.compute(scheduler="threads") if is_small else ds
