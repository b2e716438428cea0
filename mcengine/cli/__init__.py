"""The command line: argument parsing and printing only. Commands import what they need when they run."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from mcengine._utils import audience
from mcengine.cli import estimating, inspecting, results, running, sizing
from mcengine.errors import InputError, SweepError

app = typer.Typer(
    help="Run Monte Carlo sweeps that resume, and read their results.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    running.init,
    running.run,
    running.resume,
    inspecting.status,
    results.show,
    results.plot,
    results.report,
    results.export,
    sizing.size,
    estimating.estimate,
    inspecting.replay,
    inspecting.verify,
):
    app.command()(_command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"mcengine {version('mcengine')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _with_flag(message: str) -> str:
    """A complaint about "max_time = 0" is about "--max-time 0", if that is where the value came from."""
    name, _, rest = message.partition(" = ")
    flag = audience.option(name)
    return f"{flag} {rest}" if flag in (argument.partition("=")[0] for argument in sys.argv) else message


def main() -> None:
    audience.is_command_line = True
    # Searching the libraries for garbage, as they load and again at the end, takes a third of a small job's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # not every terminal has ±
    try:
        app(prog_name="mcengine")
    except (InputError, SweepError, OSError) as error:
        print(error if isinstance(error, SweepError) else f"Error: {_with_flag(str(error))}", file=sys.stderr)
        sys.exit(1 if isinstance(error, SweepError) else 2)
