"""The keywords of every function that runs replications, declared and described once."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from mcengine.engine.events import Callback
from mcengine.executors.options import Options

F = TypeVar("F", bound=Callable[..., Any])


class RunOptions(TypedDict, total=False):
    """
    workers : int, optional
        How many batches run at once on this machine. The default is one for each core.
    scheduler : str or Path, optional
        Run on the Dask scheduler at this address, or in this scheduler file.
    tls_ca_file, tls_cert, tls_key : str or Path, optional
        The certificate that the scheduler is checked against, and this client's certificate and key.
    cluster : str or Path, optional
        Run on the batch system that this file describes.
    client : distributed.Client, optional
        Run on this client.
    dashboard : bool
        Whether to serve Dask's dashboard on the loopback interface.
    wait, max_time : float or str, optional
        How long to go on without any worker, and in all. Times are seconds, or text such as "1h30m".
    batch_seconds : float, optional
        The time that a batch aims at, in place of half a second.
    time_limit : float or str, optional
        A replication that takes longer is stopped and marked as failed.
    fail_fast, retry_failed : bool
        Whether to stop at the first failure, and whether to run the failed replications again.
    accept_code_change : bool
        Whether to go on with changed code, provided that replays give the stored values.
    part : str or tuple of int, optional
        "K/N" or ``(K, N)``: compute only the K-th of N equal shares, from 1. Parts may run at once, and a plain run
        afterwards gathers them.
    reuse : list of str or Path
        Stores whose matching cells are taken over.
    callbacks : list of callable
        Each is called with every `Progress` and `Message`. An exception in one stops the run, which is saved.
        The logger `mcengine` gets them too, and `mcengine.study` gets what the study logs.
    """

    workers: int | None
    scheduler: str | Path | None
    tls_ca_file: str | Path | None
    tls_cert: str | Path | None
    tls_key: str | Path | None
    cluster: str | Path | None
    client: Any
    dashboard: bool
    wait: float | str | None
    max_time: float | str | None
    batch_seconds: float | None
    time_limit: float | str | None
    fail_fast: bool
    retry_failed: bool
    accept_code_change: bool
    part: str | tuple[int, int] | None
    reuse: Iterable[str | Path]
    callbacks: Iterable[Callback]


def listing_run_options(function: F) -> F:
    """Spell out `**options` in the signature and the docstring, which `help` and notebooks read."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    options = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
        for name, field in Options.model_fields.items()
    ]
    function.__signature__ = signature.replace(parameters=[*own, *options])  # type: ignore[attr-defined]
    function.__doc__ = (inspect.getdoc(function) or "").replace("**options", inspect.getdoc(RunOptions) or "") + "\n"
    return function
