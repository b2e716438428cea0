"""From a formula, written as in R, to a table of coefficients."""

from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError

from mcengine.designs.sample import Sample
from mcengine.errors import InputError
from mcengine.surveys.estimates import FIGURES, Section
from mcengine.surveys.regression import REGRESSIONS, Regression, first_redundant

MAX_TERMS = 200


class Formula:
    def __init__(self, text: str, response: str) -> None:
        left, _, right = text.rpartition("~")
        if left.strip(" `").casefold() not in ("", response.casefold()) or "|" in right:
            raise InputError(f"Write the formula as 'a + b' or '{response} ~ a + b', not '{text}'.")
        try:
            self._parsed = formulaic.Formula(right.replace("^", "**"), _ordering="none")
            self.columns = sorted(map(str, self._parsed.required_variables))
        except (FormulaicError, SyntaxError) as error:
            raise InputError(f"The formula '{text}' is not valid: {str(error).splitlines()[0]}") from None

    def regress(self, sample: Sample, covariates: pd.DataFrame, z: float) -> Section:
        """Each regression that suits the design, on the complete rows, and a note for each that fails."""
        is_complete = covariates.notna().all(axis=1).to_numpy()
        if is_complete.sum() < 2:
            names = ", ".join(self.columns)
            raise InputError(f"A regression needs rows with all of {names}, and there are {is_complete.sum()}.")
        sample = sample.part(is_complete)
        terms, x = self._matrix(covariates[is_complete])
        found = Section({}, {}, [])
        for name in sample.design.regressions():
            try:
                fit = REGRESSIONS[name](sample, x)
            except InputError as error:
                found.notes.append(f"There is no {name} regression: {error}.")
                continue
            if not found.offers(name, f"The {name} regression", fit.fit_test, sample.design):
                continue
            found.figures[name] = {"n_used": len(x)} | _table(fit, terms, z)
            if doubted := {term: doubt for term, doubt in zip(terms, fit.doubts, strict=False) if doubt}:
                first = next(iter(doubted))
                note = f"In the {name} regression, the interval is unreliable for {', '.join(doubted)}."
                found.notes.append(f"{note} For {first}, {doubted[first]}.")
        return found

    def _matrix(self, covariates: pd.DataFrame) -> tuple[list[str], Any]:
        for name in covariates.select_dtypes("category"):
            covariates = covariates.assign(**{name: covariates[name].cat.remove_unused_categories()})
            if (levels := len(covariates[name].cat.categories)) > MAX_TERMS:
                raise InputError(f"The covariate '{name}' has {levels:,} levels. The limit is {MAX_TERMS}.")
        try:
            with np.errstate(all="ignore"):
                matrix = self._parsed.get_model_matrix(
                    covariates.reset_index(drop=True), output="numpy", na_action="ignore", context={}
                )
        except (FormulaicError, ValueError, TypeError) as error:
            raise InputError(f"The formula cannot be evaluated: {str(error).splitlines()[0]}") from None
        terms, x = list(matrix.model_spec.column_names), np.asarray(matrix, float)
        if not 0 < len(terms) <= (most := min(MAX_TERMS, len(x) - 1)):
            raise InputError(f"The formula has {len(terms):,} terms. With these rows it can have from 1 to {most}.")
        if not np.isfinite(x).all():
            row, term = np.argwhere(~np.isfinite(x))[0]
            raise InputError(f"In row {covariates.index[row]}, the term {terms[term]} is not a finite number.")
        if (term := first_redundant(np.linalg.qr(x).R)) is not None:
            raise InputError(f"The term {terms[term]} follows from those before it. Leave it out.")
        return terms, x


def _table(fit: Regression, terms: list[str], z: float) -> dict[str, Any]:
    table: dict[str, Any] = {"log_likelihood": fit.log_likelihood} if fit.log_likelihood else {}
    figures = np.stack([fit.estimate, fit.se, *fit.limits(z)], axis=2).tolist()
    for part, rows in zip(("sensitive", "control"), figures, strict=False):
        table[part] = {term: dict(zip(FIGURES, row, strict=True)) for term, row in zip(terms, rows, strict=True)}
    return table
