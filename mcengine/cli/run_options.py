"""The options of every command that runs replications, declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from mcengine.errors import SweepError

_OPTIONS: dict[str, tuple[type, str | None, str]] = {
    "workers": (int, "N", "Batches to run at once on this machine.  [default: one for each core]"),
    "scheduler": (str, "ADDRESS", "Run on a Dask scheduler, given by address or scheduler file."),
    "tls_ca_file": (str, "FILE", "The certificate that the scheduler is checked against."),
    "tls_cert": (str, "FILE", "This client's certificate."),
    "tls_key": (str, "FILE", "This client's key."),
    "cluster": (str, "FILE", "Run on the batch system that this file describes."),
    "dashboard": (bool, None, "Serve Dask's dashboard on the loopback interface."),
    "wait": (str, "TIME", "Give up after this long without a worker.  [default: 10m; in a queue, never]"),
    "part": (str, "K/N", "Compute the K-th of N equal shares, for job arrays. A plain run gathers them."),
    "max_time": (str, "TIME", "Save and stop after this long, such as 3h50m."),
    "fail_fast": (bool, None, "Stop at the first replication that fails."),
    "retry_failed": (bool, None, "Run the failed replications again."),
    "accept_code_change": (bool, None, "Go on with changed code, if replays give the stored values."),
    "time_limit": (str, "TIME", "Mark a replication that takes longer as failed."),
    "batch_seconds": (float, "SECONDS", "The time that a batch aims at.  [default: 0.5; more on a large cluster]"),
}


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put the options in place of the command's `**options`."""

    @functools.wraps(command)
    def interruptible(**arguments: Any) -> None:
        try:
            command(**arguments)
        except KeyboardInterrupt as interruption:  # Typer would swallow its message
            raise SweepError(str(interruption) or "Interrupted. Run the same command to go on.") from None

    *parameters, _ = inspect.signature(command).parameters.values()
    for name, (kind, metavar, text) in _OPTIONS.items():
        option = typer.Option("--" + name.replace("_", "-"), metavar=metavar, help=text)
        annotation: Any = Annotated[bool, option] if kind is bool else Annotated[kind | None, option]
        default = False if kind is bool else None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    interruptible.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    interruptible.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return interruptible
