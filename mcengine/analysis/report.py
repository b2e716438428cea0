"""One self-contained HTML page about a sweep, finished or not."""

import base64
import html
import io
import json
import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from mcengine.analysis import plots, tables
from mcengine.analysis.figures import figures
from mcengine.analysis.formats import FORMATS, html_table
from mcengine.analysis.means import shortfall, totals
from mcengine.analysis.measures import possible
from mcengine.analysis.selection import axes_of, label, stored_variables
from mcengine.analysis.targets import Truth
from mcengine.errors import InputError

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


def report(ds: xr.Dataset, title: str, problems: Sequence[Any] = (), truth: Truth = None, notice: str = "") -> str:
    record = json.loads(ds.attrs["experiment"])
    variables = stored_variables(ds)
    measures = [
        name for name in possible(variables, truth is not None or "truth" in ds) if name in _MEASURES and name not in ds
    ]
    names, thinned = measures + variables, _thinning(ds)
    summary = figures(ds.thin(thinned) if thinned else ds, names, truth)
    whole = ds if thinned else summary  # so that the store is read once, where that will do
    sections = {
        "Progress": _progress(figures(whole, []), notice),
        "Design": _design(ds, record),
        "Failures and warnings": _problems(problems),
        "Pictures": _pictures(ds, whole, measures, truth),
        "Tables": _tables(summary, names, thinned),
        "Provenance": _provenance(ds, record),
    }
    body = "\n".join(
        f"<h2>{name}</h2>\n" + ("\n".join(parts) or _paragraph("None.")) for name, parts in sections.items()
    )
    return _PAGE.format(title=html.escape(title), body=body)


def _paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def _settings(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {label(value)}" for name, value in values.items() if value is not None)


def _progress(counts: xr.Dataset, notice: str) -> Iterator[str]:
    done, failed, pending = totals(counts)
    yield f"<progress value='{done + failed}' max='{done + failed + pending}'></progress>"
    state = "The sweep is not finished, so every figure rests on part of it." if pending else "The sweep is finished."
    yield _paragraph(
        f"{done:,} replications are done, {pending:,} pending and {failed:,} failed. {state} {notice}".strip()
    )


def _design(ds: xr.Dataset, record: dict[str, Any]) -> Iterator[str]:
    rows = [
        ["study", record["study"]["name"]],
        ["replications", f"{ds.sizes['replication']:,}"],
        ["seed", str(record["seed"])],
    ]
    for name, entry in record["grid"].items():
        if isinstance(entry, dict) and "value" not in entry:
            rows += [[f"{name}: {key}", _settings(case)] for key, case in list(entry.items())[:50]]
        else:
            values = [label(value) for value in (entry if isinstance(entry, list) else [entry])]
            rows.append(
                [
                    name,
                    ", ".join(
                        values if len(values) <= 12 else [*values[:3], f"… ({len(values):,} values)", values[-1]]
                    ),
                ]
            )
    requests = record["requests"]
    rules = {("where", one["where"]) for one in requests if one["where"]}
    rules |= {("precision", _settings(one["precision"])) for one in requests if one["precision"]}
    yield html_table(
        [],
        rows + sorted(map(list, rules)) + [["same_data", ", ".join(record["same_data"])]] * bool(record["same_data"]),
    )


def _problems(problems: Sequence[Any]) -> Iterator[str]:
    rows = [
        [
            _settings(one.cell),
            one.kind,
            f"{one.count:,}",
            str(one.first_replication),
            one.traceback + one.message,
        ]
        for one in problems[:_MOST_PROBLEMS]
    ]
    if rows:
        yield html_table(["cell", "kind", "count", "first", "message"], rows, f"{len(rows):,} of {len(problems):,}")


def _pictures(ds: xr.Dataset, whole: xr.Dataset, measures: list[str], truth: Truth) -> Iterator[str]:
    variables = stored_variables(ds)
    attempts: list[tuple[Callable[..., Figure], xr.Dataset]]
    attempts = [(plots.curves, whole), (plots.nested_loop, whole), (plots.convergence, ds)]
    has_band = any(ds[name].attrs.get("role") in ("curve", "band_lower") for name in variables)
    names = [name for name in measures if name in ("bias", "rmse", "coverage")]
    for of in [None] if has_band else names or [name for name in variables if "replication" in ds[name].dims][:4]:
        for draw, data in attempts:
            try:
                picture = io.BytesIO()
                draw(data, of, truth=truth).savefig(picture, format="svg")
            except InputError as error:
                reason = str(error)
                continue
            source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
            yield f"<img alt='{html.escape(of or 'RP')}' src='{source}'>"
            break
        else:
            yield _paragraph(f"{of or 'RP'} is not drawn. {reason}")


def _thinning(ds: xr.Dataset) -> dict[str, int]:
    """The steps that bring a large grid down to evenly spaced values of its longest axes."""
    sizes = {axis: ds.sizes[axis] for axis in axes_of(ds)}
    while math.prod(sizes.values()) > _MOST_ROWS:
        longest = max(sizes, key=lambda axis: sizes[axis])
        sizes[longest] = (sizes[longest] + 1) // 2
    return {axis: -(-ds.sizes[axis] // size) for axis, size in sizes.items() if size < ds.sizes[axis]}


def _tables(summary: xr.Dataset, names: list[str], thinned: dict[str, int]) -> Iterator[str]:
    if names:
        partial = f" Only some values of {', '.join(thinned)} are shown; `mcengine show` has the rest." * bool(thinned)
        yield _paragraph(f"Mean ± Monte Carlo standard error. {shortfall(summary)}{partial}")
        yield from (FORMATS["html"](table) for table in tables.tables(summary, names))


def _provenance(ds: xr.Dataset, record: dict[str, Any]) -> Iterator[str]:
    rows = [
        ["report written", f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"],
        ["store format", str(ds.attrs["mcengine_format"])],
    ]
    rows += [["study version", record["study"]["version"]]] * bool(record["study"]["version"])
    rows += [["libraries", ", ".join(f"{k} {v}" for k, v in each.items())] for each in json.loads(ds.attrs["versions"])]
    for one in record["accepted_changes"]:
        share = f"; {one['replayed']:,} of {one['stored']:,} replications replayed" if "replayed" in one else ""
        rows.append(["change accepted", f"{one['date']}: {', '.join(one['changed'])}{share}"])
    files = json.loads(ds.attrs.get("inputs", "{}")).get("files", {})
    rows += [[f"file {name}", entry["digest"]] for name, entry in list(files.items())[:_MOST_ROWS]]
    yield html_table([], rows + [[f"code of {name}", text] for name, text in record["study"]["code"].items()])
