"""The commands that start sweeps."""

import shlex
import time
from dataclasses import asdict
from datetime import timedelta
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mcengine.cli.common import AsJson, Store, Workers, interruptible, print_json
from mcengine.cli.inspecting import print_problems
from mcengine.errors import InputError

if TYPE_CHECKING:
    from mcengine.sweep.run.resolution import Sweep

FailFast = Annotated[bool, typer.Option("--fail-fast", help="Stop at the first replication that fails.")]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Run the failed replications again.")]
AcceptCodeChange = Annotated[
    bool,
    typer.Option("--accept-code-change", help="Go on with changed code, if replays give the stored values."),
]
TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Mark a replication that takes longer as failed.")
]
BatchSeconds = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="The time that a batch aims at.  [default: 0.5]")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print cells, bytes and estimated time; write nothing.")
]


def init(file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("experiment.toml")) -> None:
    """Write a starter experiment."""
    file = file / "experiment.toml" if file.is_dir() else file
    if file.exists():
        raise InputError(f"{file} exists already. Give another name.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(resources.files("mcengine.cli").joinpath("starter.toml").read_bytes())
    print(f"Wrote {file}. Next: mcengine run {shlex.quote(str(file))}")


def run(
    file: Annotated[Path, typer.Argument(help="An experiment file.", show_default=False)],
    store: Annotated[
        str | None, typer.Option(help="Where results go.  [default: results/<name>.zarr]")
    ] = None,
    reuse: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD", help="Take over matching cells from a store. Repeatable."),
    ] = None,
    workers: Workers = None,
    fail_fast: FailFast = False,
    retry_failed: RetryFailed = False,
    accept_code_change: AcceptCodeChange = False,
    time_limit: TimeLimit = None,
    batch_seconds: BatchSeconds = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Run an experiment. The same command again resumes or extends it."""
    options = _options(locals())
    with interruptible():
        from mcengine import api

        _carry_out(api.planned(file, store, **options), dry_run, as_json)


def resume(
    store: Store,
    workers: Workers = None,
    fail_fast: FailFast = False,
    retry_failed: RetryFailed = False,
    accept_code_change: AcceptCodeChange = False,
    time_limit: TimeLimit = None,
    batch_seconds: BatchSeconds = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Finish the sweep in a store, without its experiment file."""
    options = _options(locals())
    with interruptible():
        from mcengine import api

        _carry_out(api.stored(store, **options), dry_run, as_json)


def _options(arguments: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in arguments.items() if k not in ("file", "store", "dry_run", "as_json")}


def _carry_out(sweep: "Sweep", dry_run: bool, as_json: bool) -> None:
    from mcengine import api

    if dry_run:
        return _print_forecast(sweep, as_json)
    began, store = time.monotonic(), sweep.files.name
    computed = api.finish(sweep, progress=True)
    seconds, status = time.monotonic() - began, api.status(store)
    if as_json:
        print_json({"store": store, "computed": computed, "seconds": seconds} | asdict(status))
    else:
        work = (
            f"Computed {computed:,} replications in {_duration(seconds)}"
            if computed
            else "Nothing to compute"
        )
        print(f"{work}. {store} has {status.done:,} done and {status.failed:,} failed.")
        print_problems(store)
    raise typer.Exit(1 if status.failed else 0)


def _print_forecast(sweep: "Sweep", as_json: bool) -> None:
    from rich.filesize import decimal

    from mcengine.sweep.run.forecast import forecast

    found = forecast(sweep)
    if as_json:
        return print_json(asdict(found))
    print(f"Cells:           {found.cells:,} ({found.distinct_cells:,} distinct)")
    print(f"Replications:    {found.replications:,} to compute")
    print(f"Size:            {decimal(found.bytes)} ({found.bytes:,} bytes) before compression")
    print(f"Estimated time:  {_duration(found.seconds)} on {found.workers} workers, after start-up")
    return None


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))
