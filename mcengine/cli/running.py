"""The commands that start sweeps."""

import shlex
import time
from dataclasses import asdict
from datetime import timedelta
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mcengine.cli.common import AsJson, Store, print_json
from mcengine.cli.inspecting import print_problems
from mcengine.cli.run_options import with_run_options
from mcengine.errors import InputError

if TYPE_CHECKING:
    from mcengine.engine.sweep import Sweep

DryRun = Annotated[bool, typer.Option("--dry-run", help="Print cells, bytes and estimated time; write nothing.")]


def init(file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("experiment.toml")) -> None:
    """Write a starter experiment."""
    file = file / "experiment.toml" if file.is_dir() else file
    if file.exists():
        raise InputError(f"{file} exists already. Give another name.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(resources.files("mcengine.cli").joinpath("starter.toml").read_bytes())
    print(f"Wrote {file}. Next: mcengine run {shlex.quote(str(file))}")


@with_run_options
def run(
    file: Annotated[Path, typer.Argument(help="An experiment file.", show_default=False)],
    store: Annotated[str | None, typer.Option(help="A folder or URL.  [default: results/<name>.zarr]")] = None,
    reuse: Annotated[
        list[str] | None, typer.Option(metavar="OLD", help="Take over matching cells from a store. Repeatable.")
    ] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Run an experiment. The same command again resumes or extends it."""
    from mcengine.api import sweeps

    _carry_out(sweeps.planned(file, store, reuse=reuse, **options), dry_run, as_json)


@with_run_options
def resume(store: Store, dry_run: DryRun = False, as_json: AsJson = False, **options: Any) -> None:
    """Finish the sweep in a store, without its experiment file."""
    from mcengine.api import sweeps

    _carry_out(sweeps.stored(store, **options), dry_run, as_json)


def _carry_out(sweep: "Sweep", dry_run: bool, as_json: bool) -> None:
    from mcengine.api import stores, sweeps

    if dry_run:
        return _print_forecast(sweep, as_json)
    began, store = time.monotonic(), sweep.files.name
    computed = sweeps.finish(sweep)
    seconds, status = time.monotonic() - began, stores.status(store)
    if as_json:
        print_json({"store": store, "computed": computed, "seconds": seconds} | asdict(status))
    else:
        work = f"Computed {computed:,} replications in {_duration(seconds)}" if computed else "Nothing to compute"
        print(f"{work}. {store} has {status.done:,} done and {status.failed:,} failed.")
        print_problems(store)
        if sweep.options.part:
            print("Once all parts have ended, run the same command without --part, to gather them.")
    raise typer.Exit(1 if status.failed else 0)


def _print_forecast(sweep: "Sweep", as_json: bool) -> None:
    from rich.filesize import decimal

    from mcengine.engine.forecast import forecast

    found = forecast(sweep)
    if as_json:
        return print_json(asdict(found))
    print(f"Cells:           {found.cells:,} ({found.distinct_cells:,} distinct)")
    if found.least_replications < found.replications:
        each = found.seconds / found.replications
        print(f"Replications:    {found.least_replications:,} at least, and more until each cell is precise enough")
        print(f"Estimated time:  {_duration(each * 10**6)} for each million on {found.workers} workers, after start-up")
        print(
            f"At the cap:      {found.replications:,} replications, {decimal(found.bytes)}, {_duration(found.seconds)}"
        )
        return None
    print(f"Replications:    {found.replications:,} to compute")
    print(f"Size:            {decimal(found.bytes)} ({found.bytes:,} bytes) before compression")
    print(f"Estimated time:  {_duration(found.seconds)} on {found.workers} workers, after start-up")
    return None


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))
