"""A table of text as plain text, Markdown, LaTeX, CSV or HTML. In each of them a label stays text."""

import csv
import html
import io
import re
from collections.abc import Callable

import pandas as pd

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "–": "--"}
_LATEX |= {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"${c}$" for c in "<>|"} | {"[": "{[}", "*": "{*}"}


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run what starts like a formula. A leading apostrophe marks it as text."""
    return (
        f"'{text}"
        if re.match(r"\s*[=+@-]|[\t\r]", text) and not re.fullmatch(r"-([\d.]+(e[-+]?\d+)?|inf)", text)
        else text
    )


def _rows(table: pd.DataFrame) -> tuple[list[str], list[list[str]], int]:
    """The header, the rows, and how many columns hold labels."""
    labels = [name for name in table.index.names if name is not None]
    header = [key if isinstance(key, str) else ", ".join(filter(None, key)) for key in table.columns]
    keys = (list(key) if labels else [] for key in table.index)
    return labels + header, [key + row for key, row in zip(keys, table.to_numpy().tolist(), strict=True)], len(labels)


def _markdown(table: pd.DataFrame, caption: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*|<>\[\]$&~]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))

    header, rows, labels = _rows(table)
    lines = [f"| {' | '.join(map(escaped, row))} |" for row in (header, *rows)]
    lines.insert(1, "|---" * labels + "|---:" * (len(header) - labels) + "|")
    return "\n".join([f"{escaped(caption)}\n"] * bool(caption) + lines)


def _latex(table: pd.DataFrame, caption: str) -> str:
    header, rows, labels = _rows(table)
    first, *lines = (
        " & ".join(entry.translate(str.maketrans(_LATEX)) for entry in row) + r" \\" for row in (header, *rows)
    )
    begin = rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(header) - labels)}}}"
    comment = [f"% {' '.join(caption.split())}"] * bool(caption)
    return "\n".join([*comment, begin, r"\hline", first, r"\hline", *lines, r"\hline", r"\end{tabular}"])


def _csv(table: pd.DataFrame, caption: str) -> str:
    """Each figure and its error get a column of their own. The counts, which have no error, come last."""
    counts = table.columns.get_level_values(0).isin(table.attrs.get("counts", ()))
    (header, rows, labels), output = _rows(table.loc[:, ~counts]), io.StringIO()
    count_header, count_rows, _ = _rows(table.loc[:, counts])
    writer = csv.writer(output, lineterminator="\n")
    figure_header = [name + end for name in header[labels:] for end in ("", "_mcse")]
    writer.writerow(map(spreadsheet_text, header[:labels] + figure_header + count_header[labels:]))
    for row, count_row in zip(rows, count_rows, strict=True):
        figures = (part for entry in row[labels:] for part in entry.replace("–", "").partition(" ± ")[::2])
        writer.writerow([*map(spreadsheet_text, row[:labels]), *figures, *count_row[labels:]])
    return output.getvalue().rstrip("\n")


def _html(table: pd.DataFrame, caption: str) -> str:
    header, rows, _ = _rows(table)
    return html_table(header, rows, caption)


def html_table(header: list[str], rows: list[list[str]], caption: str = "") -> str:
    def line(tag: str, entries: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(entry)}</{tag}>' for entry in entries)}</tr>"

    body = "\n".join([line("th", header)] * bool(header) + [line("td", row) for row in rows])
    return f"<div class='table'><table><caption>{html.escape(caption)}</caption>\n{body}\n</table></div>"


FORMATS: dict[str, Callable[[pd.DataFrame, str], str]] = {
    "text": lambda table, caption: f"{caption}\n" * bool(caption) + table.to_string(),
    "markdown": _markdown,
    "latex": _latex,
    "csv": _csv,
    "html": _html,
}
