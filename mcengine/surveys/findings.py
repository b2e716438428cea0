"""What a survey shows, as plain data and as text."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd


class Findings(dict[str, Any]):
    """The dictionary that `mcengine estimate --json` prints. Printing it gives the command's text."""

    def __repr__(self) -> str:
        return "\n".join(_lines(self, ""))


def _lines(section: Mapping[str, Any], indent: str) -> Iterator[str]:
    rows = section.values()
    if all(isinstance(row, dict) and all(isinstance(v, int | float | str) for v in row.values()) for row in rows):
        table = pd.DataFrame.from_dict(dict(section), orient="index").to_string(float_format=_number, na_rep="–")
        yield from (indent + line for line in table.splitlines())
        return
    for name, value in section.items():
        if not isinstance(value, dict | list):
            yield f"{indent}{name}: {_number(value) if isinstance(value, float) else value}"
        elif value:
            yield f"{indent}{name}" if indent else f"\n{name}"
            if isinstance(value, dict):
                yield from _lines(value, indent + "  ")
            else:
                yield from (f"{indent}  {note}" for note in value)


def _number(value: float) -> str:
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e9 or value == 0 else f"{value:.3e}"
