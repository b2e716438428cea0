"""Finding the wanted columns in a survey file."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcengine._utils.audience import option
from mcengine._utils.validation import is_real
from mcengine.errors import InputError, suggest

_HEADER_WITHIN = 50
_DELIMITERS = ";\t,|"  # a single column splits at none of them, and the first keeps its decimal commas
_TOTAL = re.compile(
    r"\s*((grand )?totals?|sum|mean|average|median|sd|std\.? ?dev\.?|standard deviation)\s*:?\s*", re.IGNORECASE
)


@dataclass(frozen=True)
class Table:
    """The wanted columns under the names that were asked for. The index holds what a message calls each row."""

    frame: pd.DataFrame
    may_have_decimal_commas: bool = False


class _Header(NamedTuple):
    """A row that may be the header: how many wanted columns it names, its filled cells, and its place."""

    matches: int
    filled: int
    place: int


def read(source: Any, wanted: Sequence[str], encoding: str, sheet: str | None) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table(source.iloc[:, _places(list(source.columns), wanted)].set_axis(wanted, axis=1))
    if not isinstance(source, str | Path):
        raise InputError(f"Give a DataFrame or the path of a file, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if (suffix := path.suffix.lower()) in (".xlsx", ".xlsm", ".xls"):
        return Table(_workbook(path, wanted, sheet))
    if suffix in (".dta", ".sav", ".zsav"):
        frame = _through_pandas(pd.read_stata if suffix == ".dta" else pd.read_spss, path)
        return read(frame.set_axis(range(1, len(frame) + 1)), wanted, encoding, sheet)
    try:
        with path.open(encoding=encoding, newline="") as lines:
            return _delimited(lines, wanted)
    except (UnicodeError, LookupError) as error:
        advice = f"Save it as UTF-8, or give {option('encoding')} (cp1252, utf-16)."
        raise InputError(f"{path} is not {encoding} text ({error}). {advice}") from None
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as CSV: {error}. Look for a stray quotation mark.") from None


def _through_pandas(reader: Any, path: Path, **options: Any) -> Any:
    try:
        return reader(path, **options)
    except Exception as error:  # each format's library has errors of its own
        raise InputError(f"{path} cannot be read as a {path.suffix} file: {error}") from None


def _workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> pd.DataFrame:
    book = _through_pandas(pd.read_excel, path, sheet_name=None, header=None, dtype=object, na_filter=False)
    sheets = {name: [list(map(_as_text, row)) for row in frame.to_numpy().tolist()] for name, frame in book.items()}
    if sheet is None:
        matches = {name: _header(rows, wanted).matches for name, rows in sheets.items()}
        if len(whole := [name for name in sheets if matches[name] == len(wanted)]) > 1:
            raise InputError(f"Several sheets have these columns: {', '.join(whole)}. Give {option('sheet')} one.")
        sheet = max(matches, key=matches.__getitem__)
    if sheet not in sheets:
        raise InputError(f"There is no sheet '{sheet}'. {suggest(sheet, sheets)}")
    frame = _below_header(iter(sheets[sheet]), _header(sheets[sheet], wanted).place, wanted)
    return frame.map(lambda cell: cell.number if isinstance(cell, _NumberCell) else cell)


class _NumberCell(str):
    """Text while the layout is found, and then its number again, so that no decimal mark is read into it."""

    number: float


def _as_text(cell: Any) -> str:
    if pd.isna(cell) or not is_real(cell):
        return "" if pd.isna(cell) else str(cell)
    text = _NumberCell(cell)
    text.number = cell
    return text


def _delimited(lines: Iterator[str], wanted: Sequence[str]) -> Table:
    def rows(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    top = [line.removeprefix("\ufeff") for line in itertools.islice(lines, _HEADER_WITHIN)]
    headers = {delimiter: _header(rows(top, delimiter, False), wanted) for delimiter in _DELIMITERS}
    delimiter = max(headers, key=lambda each: (headers[each].matches, headers[each].filled))
    frame = _below_header(rows(itertools.chain(top, lines), delimiter, True), headers[delimiter].place, wanted)
    return Table(frame, delimiter == ";" and headers[delimiter].filled > 1)


def _header(rows: Iterable[list[str]], wanted: Sequence[str]) -> _Header:
    """The row that names the most wanted columns."""
    found = [
        _Header(sum(_key(name) in map(_key, row) for name in wanted), sum(map(bool, row)), place)
        for place, row in enumerate(itertools.islice(rows, _HEADER_WITHIN))
    ]
    return max(found, key=lambda row: (row.matches, row.filled), default=_Header(0, 0, 0))


def _below_header(rows: Iterator[list[str]], place: int, wanted: Sequence[str]) -> pd.DataFrame:
    header = next(itertools.islice(rows, place, None), [])
    if not any(header):
        raise InputError("The file is empty.")
    places = _places(header, wanted)
    pick, first = itemgetter(*places), places[0]
    width = max(place for place, name in enumerate(header) if name.strip()) + 1
    cells: list[Any] = []
    skipped, empty, last = [], set(), header
    for number, row in enumerate(rows, place + 2):
        if len(row) == width and row[first].strip():
            last = row
        elif "".join(row).strip():
            if len(row) < width or "".join(row[width:]).strip():
                raise InputError(f"Row {number} has {len(row)} cells, but the header has {width}. Mend or delete it.")
            last = row
        elif len(row) < width or not cells:
            skipped.append(number - place - 2)
            continue
        else:  # a respondent who gave no answers, unless no other follows
            empty.add(len(cells))
        cells.append(pick(row))
    if not cells:
        raise InputError("The file has a header, but no answers below it.")
    while len(cells) - 1 in empty:
        cells.pop()
    numbers = np.delete(np.arange(place + 2, number + 1), skipped)[: len(cells)]
    if _TOTAL.fullmatch(label := next(cell for cell in last if cell.strip())):
        raise InputError(f"Row {numbers[-1]} ('{label.strip()}') looks like a summary, not a respondent. Delete it.")
    return pd.DataFrame(np.array(cells, object), numbers, list(wanted), dtype=object)


def _places(header: list[Any], wanted: Sequence[str]) -> list[int]:
    places = []
    for name in wanted:
        same = [place for place, other in enumerate(header) if other == name]
        same = same or [place for place, other in enumerate(header) if _key(other) == _key(name)]
        if not same:
            raise InputError(f"There is no column '{name}'. {suggest(name, (str(h).strip() for h in header))}")
        if len(same) > 1:
            raise InputError(f"Columns {same[0] + 1} and {same[1] + 1} are both called '{name}'. Rename one.")
        places.append(same[0])
    return places


def _key(name: object) -> str:
    return " ".join(str(name).split()).casefold()
