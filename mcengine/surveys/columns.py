"""What the cells of a column mean: numbers, answers, groups or labels."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from mcengine._utils.audience import option, phrase
from mcengine._utils.validation import Floats, is_real
from mcengine.designs import Design
from mcengine.errors import InputError, suggest
from mcengine.surveys.files import Table

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", ".")
_WORDS = {"yes": "1", "y": "1", "true": "1", "no": "0", "n": "0", "false": "0"}
_GROUP_WORDS = _WORDS | {"treatment": "1", "treated": "1", "treat": "1", "control": "0"}
_NUMBER = r"[+-]?(?:(?:[0-9]+|[1-9][0-9]{0,2}(?:T[0-9]{3})+)(?:D[0-9]*)?|D[0-9]+)(?:e[+-]?[0-9]+)?"
_GROUPED = r"[+-]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+"
_PATTERNS = {
    mark: _NUMBER.replace("D", f"[{mark}]").replace("T", f"[{other}]") for mark, other in ((".", ","), (",", "."))
}


@dataclass(frozen=True)
class Columns:
    """Missing cells become NaN. Each distinct cell is interpreted once."""

    table: Table
    decimal: str | None

    def refusal(self, name: str, position: int, problem: str) -> InputError:
        return InputError(f"Row {self.table.frame.index[position]}, column '{name}', {problem}")

    def refuse(self, name: str, is_bad: Any, rule: str) -> None:
        if is_bad.any():
            position = int(np.argmax(is_bad))
            raise self.refusal(name, position, f"is '{str(self.table.frame[name].iloc[position])[:60]}'. {rule}")

    def numbers(self, name: str) -> Floats:
        column = self.table.frame[name]
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(float, na_value=np.nan)
        else:
            values = self._parsed(name)
        self.refuse(name, np.abs(values) > 1e100, "That is too large to be an answer.")
        return values

    def covariate(self, name: str) -> Any:
        """Numbers or, if no cell is one, labels."""
        if not pd.api.types.is_numeric_dtype(self.table.frame[name]):
            text = self._distinct(name)[1].dropna()
            if not (text.str.fullmatch("|".join(_PATTERNS.values())).any() or text.isin(_WORDS).all()):
                return self.labels(name)
        return self.numbers(name)

    def labels(self, name: str) -> pd.Categorical:
        """Spellings that differ only in case and spaces are one label, written as it first appears.

        Labels are in order, as numbers if all of them are.
        """
        codes, text = self._distinct(name)
        firsts = self.table.frame[name].iloc[np.unique(codes, return_index=True)[1]]
        spelt = pd.Series([re.sub(r"^(\d+)\.0$", r"\1", str(cell).strip()) for cell in firsts], dtype=object)
        merged = pd.Categorical(spelt.groupby(text.astype(object)).transform("first").where(text.notna()))
        if not (numbers := pd.to_numeric(merged.categories, errors="coerce")).hasnans:
            merged = merged.reorder_categories(merged.categories[numbers.argsort()])
        return merged.take(codes)

    def groups(self, name: str, design: Design, treated: object) -> Floats:
        """The design's codes. Unless the cells are those codes, `treated` must say which is the first."""
        codes, text = self._distinct(name)
        keys = text.map(_group_key, na_action="ignore")
        first, second = design.group_codes
        common = list(keys.take(codes).value_counts().index)
        if len(common) < 2:
            raise InputError(f"The column '{name}' must hold two groups, but has {len(common)}.")
        is_third = (keys.notna() & ~keys.isin(common[:2])).to_numpy(bool)
        self.refuse(name, is_third[codes], f"There must be two groups, and most rows have {common[0]} or {common[1]}.")
        if treated is None and set(common) != {str(first), str(second)}:
            meaning = "had the sensitive item" if second == 0 else "is the design's group 1"
            groups = " and ".join(sorted(common))
            raise InputError(f"The groups in '{name}' are {groups}. Give {option('treated')} the one that {meaning}.")
        chosen = _group_key(str(first if treated is None else treated).strip().lower())
        if chosen not in common:
            raise InputError(f"The column '{name}' has no group '{treated}'. {suggest(treated, common)}")
        return np.where(keys.isna(), np.nan, np.where(keys.isin([chosen]), first, second))[codes]

    def _distinct(self, name: str) -> tuple[Any, pd.Series]:
        codes, cells = pd.factorize(self.table.frame[name], use_na_sentinel=False)
        return codes, _plain_text(cells)

    def _parsed(self, name: str) -> Floats:
        """Only text is parsed. A cell that is a number already keeps its value."""
        codes, cells = pd.factorize(self.table.frame[name], use_na_sentinel=False)
        typed = np.full(cells.size, np.nan)
        if pd.api.types.infer_dtype(cells.to_numpy(object)) != "string":
            typed[:] = [cell if is_real(cell) or isinstance(cell, Decimal) else np.nan for cell in cells]
        text = _plain_text(cells).mask(~np.isnan(typed))
        for word in text[text.isin(_WORDS)].unique():
            text = text.mask(text.isin([word]), _WORDS[word])
        may_be_either = self.table.may_have_decimal_commas or text.str.contains(",", regex=False).any()
        # "1.800" beside 2300, or kept as text among typed numbers, may well be 1800.
        has_mark = text.str.contains(".", regex=False).fillna(False)
        if text[has_mark].str.fullmatch(_GROUPED).all():
            may_be_either |= not np.isnan(typed).all() or text[~has_mark].str.fullmatch(r"[0-9]{3,}").any()
        marks = self.decimal or (".," if may_be_either else ".")
        fits = {mark: text.str.fullmatch(_PATTERNS[mark]).fillna(True).to_numpy(bool) for mark in marks}
        best = max(fits.values(), key=np.sum)
        self.refuse(name, ~best[codes], "Write a number like the others, yes or no, or leave the cell empty.")
        values, *others = (
            text.str.replace("," if mark == "." else ".", "", regex=False)
            .str.replace(",", ".", regex=False)
            .astype("float64[pyarrow]")
            .to_numpy(float, na_value=np.nan)[codes]
            for mark in marks
            if fits[mark].all()
        )
        for other in others:
            choice = phrase('decimal="." or decimal=","', "--decimal . or --decimal ,")
            advice = f"Its mark may be a decimal one or separate thousands: give {choice} to say."
            self.refuse(name, (values != other) & ~np.isnan(values), advice)
        return np.where(np.isnan(values), typed[codes], values)


def _plain_text(cells: Any) -> pd.Series:
    text = pd.Series(cells.to_numpy(object), dtype="string[pyarrow]").str.strip().str.lower().str.replace("−", "-")
    return text.mask(text.isin(_MISSING))


def _group_key(text: str) -> str:
    return _GROUP_WORDS.get(text, text.removesuffix(".0").removesuffix(",0"))
