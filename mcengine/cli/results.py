"""The commands that present results."""

import inspect
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mcengine.cli import common
from mcengine.cli.common import AsJson, Level, Selection, Store, Truth, assignments, beside, names, number_or_name
from mcengine.errors import InputError, suggest

if TYPE_CHECKING:
    import xarray as xr

_PICTURES = (".png", ".svg", ".pdf")
_KINDS = ("curves", "heatmap", "lollipop", "zipper", "nested-loop", "tradeoff", "convergence")

Variables = Annotated[
    list[str] | None, typer.Option("--variable", "--var", metavar="NAMES", help="Variables.  [default: all]")
]


def show(
    store: Store,
    variables: Variables = None,
    measures: Annotated[
        list[str] | None, typer.Option("--measure", metavar="NAMES", help="Performance measures, or 'all'.")
    ] = None,
    compare: Annotated[str | None, typer.Option(metavar="AXIS=REFERENCE", help="Compare with a reference.")] = None,
    summary: Annotated[bool, typer.Option("--summary", help="Mean, sd, quartiles and whiskers.")] = False,
    truth: Truth = None,
    level: Level = None,
    rows: Annotated[list[str] | None, typer.Option(metavar="AXES", help="The first axes down the side.")] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--columns", "--cols", metavar="AXES", help="Axes across the top.")
    ] = None,
    selection: Selection = None,
    form: Annotated[str, typer.Option("--format", metavar="NAME", help="text, markdown, latex, csv or html.")] = "text",
    as_json: AsJson = False,
) -> None:
    """Print means or measures with their Monte Carlo errors."""
    from mcengine.analysis import tables
    from mcengine.analysis.formats import FORMATS
    from mcengine.analysis.means import shortfall
    from mcengine.analysis.quantities import summary_to_show
    from mcengine.store.reader import Reader
    from mcengine.store.summary import cap_notice

    if form not in FORMATS:
        raise InputError(f"There is no format '{form}'. {suggest(form, FORMATS)}")
    reference = assignments([compare] if compare else [])
    ds = _selected(store, selection, level, apart=[*names(columns), *reference], is_table=True)
    found, shown = summary_to_show(ds, names(variables), names(measures), reference, summary, number_or_name(truth))
    if as_json:
        common.print_json(tables.records(found, shown))
        return
    across = names(columns)
    if summary and not across and "summary" not in names(rows):
        across = ["summary"]
    for table in tables.tables(found, shown, names(rows), across, as_one=form == "csv"):
        print(FORMATS[form](table), end="\n" if form == "csv" else "\n\n")
    meaning = "" if summary else "Figures ± their Monte Carlo standard errors. "
    if "coverage" in found and "ideal" in found.coverage.attrs:
        meaning += f"Nominal coverage: {found.coverage.ideal:g}. "
    stream = sys.stdout if form in ("text", "markdown") else sys.stderr
    print(f"{meaning}{shortfall(found)} {cap_notice(Reader.at(store))}".strip(), file=stream)


def plot(
    store: Store,
    output: Annotated[
        Path | None, typer.Option("--output", "--out", "-o", help="A PNG, SVG or PDF.  [default: <store>.png]")
    ] = None,
    kind: Annotated[str, typer.Option(metavar="NAME", help=f"{', '.join(_KINDS)}.")] = "curves",
    of: Annotated[
        str | None, typer.Option("--variable", "--var", "--measure", metavar="NAME", help="What to draw.")
    ] = None,
    x: Annotated[str | None, typer.Option("--x", metavar="AXIS", help="What goes along the bottom.")] = None,
    y: Annotated[str | None, typer.Option("--y", metavar="AXIS", help="What goes down the side.")] = None,
    hue: Annotated[str | None, typer.Option(metavar="AXIS", help="The axis that gives the colours.")] = None,
    truth: Truth = None,
    level: Level = None,
    selection: Selection = None,
) -> None:
    """Draw results, with a panel for each value of the axes left over."""
    from mcengine.analysis import plots

    ds = _selected(store, selection, level, apart=[x, y, hue])
    output = output or beside(store, ".png")
    if output.suffix.lower() not in _PICTURES:
        raise InputError(f"{output} is not a kind of picture that can be written. {suggest(output.suffix, _PICTURES)}")
    if kind.replace("_", "-") not in _KINDS:
        raise InputError(f"There is no kind of plot '{kind}'. {suggest(kind, _KINDS)}")
    draw = getattr(plots, kind.replace("-", "_"))
    choices = {name: value for name, value in {"of": of, "x": x, "y": y, "hue": hue}.items() if value is not None}
    if extra := [name for name in choices if name not in inspect.signature(draw).parameters]:
        raise InputError(
            f"The plot '{kind}' has no --{'var or --measure' if extra[0] == 'of' else extra[0]}. Leave that out."
        )
    figure = draw(ds, truth=number_or_name(truth), **choices)
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=150)
    print(f"Wrote {output}")


def report(
    store: Store,
    output: Annotated[Path | None, typer.Option("--output", "--out", "-o", help="[default: <store>.html]")] = None,
    truth: Truth = None,
    level: Level = None,
    selection: Selection = None,
) -> None:
    """Write one self-contained HTML page about a sweep."""
    from mcengine.analysis import report as pages
    from mcengine.store import description, summary
    from mcengine.store.reader import Reader

    ds = _selected(store, selection, level)
    output = output or beside(store, ".html")
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output} is not the name of a page. End it in .html.")
    reader = Reader.at(store)
    page = pages.report(
        ds,
        title=beside(store, "").name,
        truth=number_or_name(truth),
        notice=summary.cap_notice(reader),
        design=description.design(reader.record),
        problems=summary.problems(reader),
        provenance=description.provenance(reader.now.layout),
    )
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, encoding="utf-8")
    print(f"Wrote {output}")


def export(
    store: Store,
    output: Annotated[Path, typer.Argument(help="A .csv, .parquet or .nc file.", show_default=False)],
    variables: Variables = None,
    selection: Selection = None,
) -> None:
    """Write every replication as tidy CSV or Parquet, or as NetCDF."""
    from mcengine.analysis import export as files
    from mcengine.analysis.selection import variables_of

    ds = _selected(store, selection, is_table=True)
    files.export(ds[[*variables_of(ds, names(variables)), "status"]], output)
    print(f"Wrote {output}")


def _selected(
    store: str,
    selection: list[str] | None,
    level: str | None = None,
    apart: Sequence[str | None] = (),
    is_table: bool = False,
) -> "xr.Dataset":
    from mcengine.analysis.targets import with_level
    from mcengine.api.views import selected

    ds = selected(store, assignments(selection), apart, is_table)
    return ds if level is None else with_level(ds, number_or_name(level))
