"""The commands that present results."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mcengine.cli.common import AsJson, Selection, Store, assignments, beside, names, print_json
from mcengine.errors import InputError, suggest

if TYPE_CHECKING:
    import xarray as xr

_PICTURES = (".png", ".svg", ".pdf")


def show(
    store: Store,
    variables: Annotated[
        list[str] | None,
        typer.Option("--variable", "--var", metavar="NAMES", help="Variables.  [default: all]"),
    ] = None,
    rows: Annotated[list[str] | None, typer.Option(metavar="AXES", help="The first axes down the side.")] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--columns", "--cols", metavar="AXES", help="Axes across the top.")
    ] = None,
    selection: Selection = None,
    as_json: AsJson = False,
) -> None:
    """Print a table of means with their Monte Carlo errors."""
    from mcengine.analysis import tables
    from mcengine.analysis.means import means, shortfall
    from mcengine.analysis.selection import variables_of

    ds = _selected(store, selection)
    chosen = variables_of(ds, names(variables))
    tables.check_size(ds, chosen)
    summary = means(ds, chosen)
    if as_json:
        return print_json(tables.records(summary, chosen))
    for caption, table in tables.tables(summary, chosen, names(rows), names(columns)):
        print(f"{caption}\n" * bool(caption) + table.to_string() + "\n")
    print(f"Mean ± Monte Carlo standard error. {shortfall(summary, chosen)}")
    return None


def plot(
    store: Store,
    output: Annotated[
        Path | None,
        typer.Option("--output", "--out", "-o", help="A PNG, SVG or PDF.  [default: <store>.png]"),
    ] = None,
    variable: Annotated[
        str | None, typer.Option("--variable", "--var", help="What to draw.  [default: RP and its bounds]")
    ] = None,
    x: Annotated[str | None, typer.Option("--x", metavar="AXIS", help="The axis along the bottom.")] = None,
    hue: Annotated[str | None, typer.Option(metavar="AXIS", help="The axis that gives the colours.")] = None,
    selection: Selection = None,
) -> None:
    """Draw means against one axis, in a panel for each value of the others."""
    from mcengine.analysis.curves import curves

    ds = _selected(store, selection)
    output = output or beside(store, ".png")
    if output.suffix.lower() not in _PICTURES:
        raise InputError(f"{output} is not a kind of picture that can be written. {suggest(output.suffix, _PICTURES)}")
    figure = curves(ds, variable, x, hue)
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=150)
    print(f"Wrote {output}")


def _selected(store: str, selection: list[str] | None) -> "xr.Dataset":
    from mcengine.analysis.selection import select
    from mcengine.sweep.store.dataset import open_dataset
    from mcengine.sweep.store.files import files_at

    return select(open_dataset(files_at(store)), assignments(selection))
