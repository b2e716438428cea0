"""`mc.estimate`: from the columns of a real survey to its findings."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mcengine.designs.design import BadAnswer, Design
from mcengine.errors import InputError
from mcengine.npi.tally import Thresholds
from mcengine.proportions import normal_quantile
from mcengine.surveys.analysis import Analysis
from mcengine.surveys.columns import Columns
from mcengine.surveys.files import read
from mcengine.surveys.findings import Findings
from mcengine.surveys.sample import Sample

MAX_SUBGROUPS = 1000


def estimate(
    data: pd.DataFrame | str | Path,
    design: Design,
    *,
    response: str,
    group: str | None = None,
    treated: object = None,
    direct: str | None = None,
    weights: str | None = None,
    by: str | None = None,
    formula: str | None = None,
    epsilon: ArrayLike | None = None,
    level: float = 0.95,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Findings:
    """Estimate a prevalence or a mean from a real survey.

    Parameters
    ----------
    response, group, direct, weights, by
        Columns: the answers, the groups, the neutral question, sampling weights, and subgroups.
    treated
        The value of `group` that had the sensitive item, or that is the design's group 1.
    formula
        Covariates, such as ``"age + I(age^2) + region"``.
    epsilon
        Distances at which to give the moment estimate's NPI reproducibility.
    encoding, decimal, sheet
        How to read a file, where it leaves that open.
    """
    if not isinstance(design, Design):
        raise InputError(f"design = {design!r} is not valid: give a design, such as mc.designs.Warner(p=0.7).")
    for option, column, is_needed in (("group", group, design.group_codes), ("direct", direct, design.asks_directly)):
        if (column is None) == bool(is_needed):
            raise InputError(f"The design '{design.name}' {'needs a' if is_needed else 'has no'} --{option} column.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal = {decimal!r} is not valid: give '.' or ','.")
    if weights is not None and epsilon is not None:
        raise InputError("NPI needs exchangeable answers, so epsilon cannot be used with weights.")
    analysis = Analysis(
        normal_quantile(level),
        None if epsilon is None else Thresholds.of(np.ravel(epsilon)),
        _parsed(formula, response),
    )
    terms = analysis.formula.columns if analysis.formula else []
    roles = {"answers": response, "group": group, "direct": direct, "weights": weights}
    named = {role: name for role, name in roles.items() if name is not None}
    if len(set(named.values())) < len(named):
        raise InputError("The response, group, direct and weights must be different columns.")
    wanted = list(dict.fromkeys([*named.values(), *terms, *([] if by is None else [by])]))
    columns = Columns(read(data, wanted, encoding, sheet), decimal)
    sample, is_used = _sample(columns, design, named, treated)
    covariates = pd.DataFrame({name: columns.covariate(name) for name in terms}, columns.table.frame.index)[is_used]
    found = Findings(design=design.name, level=level, **_counts(is_used), **analysis.of(sample, covariates))
    if by is not None:
        labels, found["subgroups"] = columns.labels(by), {}
        if len(labels.categories) > MAX_SUBGROUPS:
            raise InputError(f"'{by}' has {len(labels.categories):,} values. The limit is {MAX_SUBGROUPS:,} subgroups.")
        for code, label in enumerate(labels.categories):
            belongs = labels.codes == code
            try:
                part = analysis.of(sample.part(belongs[is_used]), covariates[belongs[is_used]], is_subgroup=True)
            except InputError as error:
                part = {"notes": [str(error)]}
            found["subgroups"][label] = _counts(is_used[belongs]) | part
        if unlabelled := int((labels.codes < 0).sum()):
            found["notes"].append(f"Rows without '{by}' are in no subgroup: {unlabelled:,}.")
    return found


def _parsed(formula: str | None, response: str) -> Any:
    if formula is None:
        return None
    from mcengine.surveys.formulas import Formula  # slow to import

    return Formula(formula, response)


def _sample(columns: Columns, design: Design, named: dict[str, str], treated: object) -> tuple[Sample, Any]:
    """The complete rows, checked, and which rows those are."""
    values = {
        role: columns.groups(name, design, treated) if role == "group" else columns.numbers(name)
        for role, name in named.items()
    }
    is_used = ~np.isnan(list(values.values())).any(axis=0)
    if "weights" in values:
        columns.refuse(named["weights"], values["weights"] < 0, "A weight cannot be negative.")
        is_used &= values["weights"] > 0
    if is_used.sum() < 2:
        raise InputError(f"An estimate needs two complete rows, and there are {is_used.sum()} of {is_used.size:,}.")
    used = {role: column[is_used] for role, column in values.items()}
    try:
        responses = design.checked(used["answers"], used.get("group"), used.get("direct"))
        design.as_survey(responses)
    except BadAnswer as error:
        raise columns.refusal(named[error.name], int(np.flatnonzero(is_used)[error.position]), error.problem) from None
    return Sample(design, responses, used.get("weights")), is_used


def _counts(is_used: Any) -> dict[str, int]:
    return {"n_used": int(is_used.sum()), "n_missing": int((~is_used).sum())}
