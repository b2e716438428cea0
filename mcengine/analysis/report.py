"""One self-contained HTML page about a sweep, finished or not."""

import base64
import html
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import xarray as xr

from mcengine.analysis import plots, tables
from mcengine.analysis.formats import FORMATS, html_table
from mcengine.analysis.means import shortfall, totals
from mcengine.analysis.measures import possible
from mcengine.analysis.plots.line_plots import band_label, band_variables
from mcengine.analysis.quantities import summary_of
from mcengine.analysis.selection import axes_of, label, stored_variables
from mcengine.analysis.targets import Truth
from mcengine.errors import InputError

Rows = Iterable[tuple[str, Any]]

_MOST_ROWS = 400
_MOST_PROBLEMS = 100
_MEASURES = ("bias", "empse", "rmse", "modelse", "coverage", "width")
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }}
h2 {{ margin-top: 2rem; border-bottom: 1px solid #ddd }}
.table {{ overflow: auto; max-height: 32rem; margin: 1rem 0 }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 13px }}
caption {{ text-align: left; color: #555; white-space: nowrap }}
th, td {{ padding: .15rem .7rem; text-align: left; vertical-align: top; white-space: pre }}
th {{ position: sticky; top: 0; background: #eee }} tr:nth-child(even) {{ background: #f7f7f7 }}
img {{ display: block; max-width: 100%; margin: 1rem 0 }} progress {{ width: 20rem; max-width: 100% }}
</style></head><body><h1>{title}</h1>
{body}
</body></html>
"""


def report(
    ds: xr.Dataset, title: str, truth: Truth, notice: str, design: Rows, problems: Sequence[Any], provenance: Rows
) -> str:
    """`design` and `provenance` are rows of a name and a plain value. `notice` adds to the line on progress."""
    variables = stored_variables(ds)
    allowed = possible(variables, truth is not None or "truth" in ds)
    measures = [name for name in allowed if name in _MEASURES and name not in ds]
    names = measures + variables
    thinned = _thinning(ds)
    summary = summary_of(ds.thin(thinned) if thinned else ds, names, truth)
    whole = ds if thinned else summary  # so that the store is read once, where that will do
    sections: dict[str, Iterable[str]] = {
        "Progress": _progress(summary_of(whole, []), notice),
        "Design": [_two_columns(design)],
        "Failures and warnings": _problems(problems),
        "Pictures": _pictures(ds, whole, measures, truth),
        "Tables": _tables(summary, names, thinned),
        "Provenance": [_two_columns([("report written", f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"), *provenance])],
    }
    body = "\n".join(
        f"<h2>{name}</h2>\n" + ("\n".join(parts) or _paragraph("None.")) for name, parts in sections.items()
    )
    return _PAGE.format(title=html.escape(title), body=body)


def _paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} = {label(one)}" for name, one in value.items() if one is not None)
    if isinstance(value, list | tuple):
        shown = value if len(value) <= 12 else [*value[:3], f"… ({len(value):,} values)", value[-1]]
        return ", ".join(map(label, shown))
    return label(value)


def _two_columns(rows: Rows) -> str:
    return html_table([], [[name, _text(value)] for name, value in rows])


def _progress(counts: xr.Dataset, notice: str) -> Iterator[str]:
    done, failed, pending = totals(counts)
    yield f"<progress value='{done + failed}' max='{done + failed + pending}'></progress>"
    state = "The sweep is not finished, so every figure rests on part of it." if pending else "The sweep is finished."
    yield _paragraph(
        f"{done:,} replications are done, {pending:,} pending and {failed:,} failed. {state} {notice}".strip()
    )


def _problems(problems: Sequence[Any]) -> Iterator[str]:
    rows = [
        [_text(one.cell), one.kind, f"{one.count:,}", str(one.first_replication), one.traceback + one.message]
        for one in problems[:_MOST_PROBLEMS]
    ]
    if rows:
        yield html_table(["cell", "kind", "count", "first", "message"], rows, f"{len(rows):,} of {len(problems):,}")


def _pictures(ds: xr.Dataset, whole: xr.Dataset, measures: list[str], truth: Truth) -> Iterator[str]:
    if band_variables(ds):
        yield _picture(ds, whole, None, truth)
    else:
        names = [name for name in measures if name in ("bias", "rmse", "coverage")]
        for of in names or [name for name in stored_variables(ds) if "replication" in ds[name].dims][:4]:
            yield _picture(ds, whole, of, truth)


def _picture(ds: xr.Dataset, whole: xr.Dataset, of: str | None, truth: Truth) -> str:
    """The first kind of plot that the axes allow."""
    name, picture = of or band_label(ds), io.BytesIO()
    for draw, data in ((plots.curves, whole), (plots.nested_loop, whole), (plots.convergence, ds)):
        try:
            draw(data, of, truth=truth).savefig(picture, format="svg")
            source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
            return f"<img alt='{html.escape(name)}' src='{source}'>"
        except InputError as error:
            reason = str(error)
    return _paragraph(f"{name} is not drawn. {reason}")


def _thinning(ds: xr.Dataset) -> dict[str, int]:
    """The steps that bring a large grid down to evenly spaced values of its longest axes."""
    sizes = {axis: ds.sizes[axis] for axis in axes_of(ds)}
    while math.prod(sizes.values()) > _MOST_ROWS:
        longest = max(sizes, key=lambda axis: sizes[axis])
        sizes[longest] = (sizes[longest] + 1) // 2
    return {axis: math.ceil(ds.sizes[axis] / size) for axis, size in sizes.items() if size < ds.sizes[axis]}


def _tables(summary: xr.Dataset, names: list[str], thinned: dict[str, int]) -> Iterator[str]:
    if names:
        partial = f" Only some values of {', '.join(thinned)} are shown; `mcengine show` has the rest."
        yield _paragraph(f"Mean ± Monte Carlo standard error. {shortfall(summary)}{partial if thinned else ''}")
        yield from (FORMATS["html"](table) for table in tables.tables(summary, names))
