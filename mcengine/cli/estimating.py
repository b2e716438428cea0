"""The command that analyses a real survey."""

import contextlib
import re
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer

from mcengine.cli.common import AsJson, assignments, names, print_json
from mcengine.errors import InputError


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


def estimate(
    file: Annotated[Path, typer.Argument(help="A CSV, TSV, Excel, Stata or SPSS file.", show_default=False)],
    design: Annotated[str, typer.Option(metavar="NAME", help="Such as warner or item_count, or file.py:Class.")],
    response: Annotated[str, _column("The answers.")],
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="PARAM=VALUE", help="Such as p=0.7 or p_yes=1/6. Repeatable.")
    ] = None,
    group: Annotated[str | None, _column("The groups, for a design with two.")] = None,
    treated: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The group with the sensitive item, or the design's group 1.")
    ] = None,
    direct: Annotated[str | None, _column("The answers to the neutral question, for a design with one.")] = None,
    weights: Annotated[str | None, _column("Sampling weights.")] = None,
    by: Annotated[str | None, _column("Also estimate within each of its values.")] = None,
    formula: Annotated[str | None, typer.Option(help="Covariates, such as 'age + I(age^2) + region'.")] = None,
    epsilon: Annotated[
        list[str] | None, typer.Option(metavar="VALUES", help="Give the NPI reproducibility at these distances.")
    ] = None,
    support: Annotated[
        str, typer.Option(metavar="LOW,HIGH", help="For that, the possible answers. Leave an unknown end out: 0,")
    ] = "paper",
    level: Annotated[float, typer.Option(metavar="SHARE", help="Of the intervals.")] = 0.95,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of a text file.")] = "utf-8",
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="'.' or ',', if the file leaves it open.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Of a workbook, if several would do.")] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate a prevalence or a mean from a survey's answers."""
    from mcengine.surveys import estimation

    parameters = {}
    for name, values in assignments(settings).items():
        if len(values) > 1 and name != "p_item":
            raise InputError(f"--set {name} has {len(values)} values. Give one, with a decimal point.")
        parameters[name] = _value(values[0]) if len(values) == 1 else [_value(text) for text in values]
    for text in epsilon or ():
        if re.search(r"(?<![\d.])0,\d+(?![\d.])", text):
            raise InputError(f"--epsilon {text} may have a decimal comma. Write 0.05, or 0.0,5 for two values.")
    distances = [_value(text) for text in names(epsilon)]
    if any(isinstance(distance, str) for distance in distances):
        raise InputError("--epsilon takes numbers, such as 0.02,0.05.")
    found = estimation.estimate(
        file,
        _design(design)(**parameters),
        response=response,
        group=group,
        treated=treated,
        direct=direct,
        weights=weights,
        by=by,
        formula=formula,
        epsilon=distances or None,
        support=support,  # type: ignore[arg-type]
        level=level,
        encoding=encoding,
        decimal=decimal,
        sheet=sheet,
    )
    return print_json(found) if as_json else print(found)


def _design(name: str) -> Any:
    from mcengine.designs import Design, design_named

    if ":" not in name:
        return design_named(name.strip().lower())
    from mcengine.provenance.loading import imported

    with imported("design", name, Path()) as (found, _, _):
        if not (isinstance(found, type) and issubclass(found, Design)):
            raise InputError(f"{name} is not a subclass of mc.designs.Design.")
        return found


def _value(text: str) -> Any:
    with contextlib.suppress(ValueError, ArithmeticError):
        return int(text) if text.isdecimal() else float(Fraction(text) if "/" in text else text)
    return text
