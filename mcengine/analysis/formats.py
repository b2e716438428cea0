"""A table as plain text, Markdown, LaTeX, CSV or HTML. In each of them a label stays text."""

import csv
import html
import io
import re

import numpy as np
import pandas as pd

from mcengine.analysis.tables import Table, rounded, rounded_apart

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "–": "--"}
_LATEX |= {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"${c}$" for c in "<>|"} | {"[": "{[}", "*": "{*}"}
_TO_LATEX = str.maketrans(_LATEX)


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run what starts like a formula. A leading apostrophe marks it as text."""
    is_formula = re.match(r"\s*[=+@-]|[\t\r]", text) and not re.fullmatch(r"-([\d.]+(e[-+]?\d+)?|inf)", text)
    return f"'{text}" if is_formula else text


def _with_errors(table: Table) -> pd.DataFrame:
    """Each entry as `value ± error`."""
    entries = list(map(rounded, table.values.to_numpy().flat, table.errors.to_numpy().flat))
    return pd.DataFrame(np.array(entries, object).reshape(table.values.shape), table.values.index, table.values.columns)


def _headings(frame: pd.DataFrame) -> list[str]:
    return [key if isinstance(key, str) else ", ".join(filter(None, key)) for key in frame.columns]


def _axes(frame: pd.DataFrame) -> list[str]:
    """Those that run down the side."""
    return [name for name in frame.index.names if name is not None]


def _rows(table: Table) -> list[list[str]]:
    """The header and then the rows, each with its labels first."""
    frame, axes = _with_errors(table), _axes(table.values)
    rows = zip(frame.index, frame.to_numpy().tolist(), strict=True)
    return [axes + _headings(frame), *([*labels, *row] for labels, row in rows)]


def _text(table: Table) -> str:
    body = _with_errors(table).to_string()
    return f"{table.caption}\n{body}" if table.caption else body


def _markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*|<>\[\]$&~]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))

    header, *rows = (f"| {' | '.join(map(escaped, row))} |" for row in _rows(table))
    alignment = "|---" * len(_axes(table.values)) + "|---:" * len(table.values.columns) + "|"
    body = "\n".join([header, alignment, *rows])
    return f"{escaped(table.caption)}\n\n{body}" if table.caption else body


def _latex(table: Table) -> str:
    header, *rows = (" & ".join(entry.translate(_TO_LATEX) for entry in row) + r" \\" for row in _rows(table))
    alignment = "l" * len(_axes(table.values)) + "r" * len(table.values.columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join([f"% {' '.join(table.caption.split())}", *lines] if table.caption else lines)


def _csv(table: Table) -> str:
    """Each value and its error get a column of their own. The counts, which have no error, come last."""
    is_count = table.values.columns.get_level_values(0).isin(table.counts)
    values, counts, output = table.values.loc[:, ~is_count], table.values.loc[:, is_count], io.StringIO()
    headings = [name + suffix for name in _headings(values) for suffix in ("", "_mcse")]
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(spreadsheet_text, _axes(values) + headings + _headings(counts)))
    parts = (frame.to_numpy().tolist() for frame in (values, table.errors.loc[:, ~is_count], counts))
    for labels, row, errors, row_counts in zip(values.index, *parts, strict=True):
        entries = (text for pair in map(rounded_apart, row, errors) for text in pair)
        writer.writerow([*map(spreadsheet_text, labels), *entries, *row_counts])
    return output.getvalue().rstrip("\n")


def _html(table: Table) -> str:
    header, *rows = _rows(table)
    return html_table(header, rows, table.caption)


def html_table(header: list[str], rows: list[list[str]], caption: str = "") -> str:
    def line(tag: str, entries: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(entry)}</{tag}>' for entry in entries)}</tr>"

    lines = [line("td", row) for row in rows]
    body = "\n".join([line("th", header), *lines] if header else lines)
    return f"<div class='table'><table><caption>{html.escape(caption)}</caption>\n{body}\n</table></div>"


FORMATS = {"text": _text, "markdown": _markdown, "latex": _latex, "csv": _csv, "html": _html}
