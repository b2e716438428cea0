"""The command that searches for a sample size."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from mcengine.cli.common import AsJson, Truth, number_or_name, print_json
from mcengine.cli.run_options import with_run_options
from mcengine.errors import InputError


@with_run_options
def size(
    file: Annotated[Path, typer.Argument(help="An experiment file.", show_default=False)],
    target: Annotated[str, typer.Option(metavar="NAME=VALUE", help="Such as power=0.8, or 'rmse<=0.02'.")],
    axis: Annotated[str, typer.Option(metavar="NAME", help="The whole-number parameter to search.")] = "n",
    smallest: Annotated[int, typer.Option("--min", metavar="N", help="The smallest size to try.")] = 4,
    largest: Annotated[int, typer.Option("--max", metavar="N", help="The largest size to try.")] = 100_000,
    tolerance: Annotated[float, typer.Option(metavar="SHARE", help="The interval's half-width to aim at.")] = 0.02,
    truth: Truth = None,
    store: Annotated[str | None, typer.Option(help="A folder.  [default: results/<name>-size]")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find the least sample size that reaches a target, in each cell."""
    from mcengine.api.sample_sizes import solve

    parts = re.fullmatch(r"\s*(.+?)\s*([<>]?)=\s*(\S+)\s*", target)
    if parts is None or isinstance(value := number_or_name(parts[3]), str):
        raise InputError(f"--target {target} is not of the form NAME=VALUE, NAME>=VALUE or NAME<=VALUE.")
    search = {"axis": axis, "between": (smallest, largest), "tolerance": tolerance, "truth": number_or_name(truth)}
    rises = {"": None, ">": True, "<": False}[parts[2]]
    found = solve(file, store, of=parts[1], target=value, rises=rises, **search, **options)  # type: ignore[arg-type]
    table = found.to_dataframe().reset_index() if found.dims else found.expand_dims("_").to_dataframe()
    if as_json:
        return print_json(table.to_dict("records"))
    whole = dict.fromkeys((axis, f"{axis}_lower", f"{axis}_upper"), "{:.0f}".format)
    return print(table.to_string(index=False, formatters=whole, na_rep="–"))
