"""Arguments and output that several commands share."""

import contextlib
import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from mcengine.errors import InputError

Store = Annotated[str, typer.Argument(metavar="STORE", help="The store of a sweep.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Truth = Annotated[
    str | None, typer.Option(metavar="VALUE", help="A number, or a parameter's name.  [default: the variable truth]")
]
Level = Annotated[
    str | None,
    typer.Option(metavar="VALUE", help="The confidence level: a number, or a parameter's name.  [default: 0.95]"),
]
Selection = Annotated[
    list[str] | None,
    typer.Option("--sel", "--select", metavar="AXIS=VALUES", help="Keep these values, as in n=100,300. Repeatable."),
]


def names(arguments: list[str] | None) -> list[str]:
    """Names from an option that may be repeated, or hold several with commas between."""
    return [name.strip() for argument in arguments or () for name in argument.split(",") if name.strip()]


def assignments(arguments: list[str] | None) -> dict[str, list[str]]:
    """`a=1,2` gives a two values, and `a=1,b=2` gives a and b one each."""
    found: dict[str, list[str]] = {}
    for argument in arguments or ():
        if "=" not in argument.partition(",")[0]:
            raise InputError(f"'{argument}' is not of the form NAME=VALUE.")
        for part in argument.split(","):
            name, equals, value = part.partition("=")
            if equals:
                values = found.setdefault(name.strip(), [])
            values.append((value if equals else part).strip())
    return found


def number_or_name(text: str | None) -> float | str | None:
    with contextlib.suppress(ValueError):
        return None if text is None else float(text)
    return text


def print_json(data: Any) -> None:
    print(json.dumps(_finite(data), indent=2, ensure_ascii=False, allow_nan=False))


def _finite(data: Any) -> Any:
    """JSON has no NaN or infinity: they become null and text."""
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(value) for value in data]
    if isinstance(data, float) and not math.isfinite(data):
        return None if math.isnan(data) else str(data)
    return data


def beside(store: str, suffix: str) -> Path:
    """The default name of a file that is made from a store: next to it or, for a URL, here."""
    path = Path(Path(store).name if "://" in store else store)
    return (path if path.name not in ("", "..") else path.resolve()).with_suffix(suffix)
