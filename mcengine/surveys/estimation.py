"""`mc.estimate`: from the columns of a real survey to its findings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mcengine._utils.audience import option
from mcengine._utils.proportions import normal_quantile
from mcengine.designs.design import BadAnswer, Design
from mcengine.designs.sample import Sample
from mcengine.errors import InputError
from mcengine.npi.support import PAPER, Bounds, Support, bounds_of
from mcengine.npi.threshold_counts import Thresholds
from mcengine.surveys.analysis import Analysis
from mcengine.surveys.columns import Columns
from mcengine.surveys.files import read
from mcengine.surveys.findings import Findings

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
    support: Support = "paper",
    level: float = 0.95,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Findings:
    """Estimate a prevalence or a mean from a real survey.

    Parameters
    ----------
    data : pandas.DataFrame, str or Path
        The survey, or a text, Excel, Stata or SPSS file that holds it.
    design : Design
        How the question was asked. Parameters that only a simulation needs can be left out.
    response : str
        The column of answers.
    group : str, optional
        The column of groups, for a design with two.
    treated : object, optional
        The value of `group` that had the sensitive item, or that is the design's group 1.
    direct : str, optional
        The column of answers to the neutral question, for a design that asks one by itself.
    weights : str, optional
        The column of sampling weights.
    by : str, optional
        A column within each of whose values everything is estimated again.
    formula : str, optional
        Covariates for a regression, such as ``"age + I(age^2) + region"``.
    epsilon : array_like, optional
        Distances at which to give the moment estimate's NPI reproducibility.
    support : tuple or "paper", default "paper"
        For that, the least and the greatest possible answer about a quantity, such as ``(0, None)``.
    level : float, default 0.95
        The confidence level.
    encoding : str, default "utf-8"
        That of a text file.
    decimal : {".", ","}, optional
        The decimal mark, where the file leaves it open.
    sheet : str, optional
        The sheet of a workbook, where several have the columns.

    Returns
    -------
    Findings
        A dictionary that prints as a report. It has "estimates", "diagnostics" and "notes" and, where they apply,
        "privacy", "reproducibility", "regressions" and "subgroups".

    Examples
    --------
    >>> import pandas as pd
    >>> survey = pd.DataFrame({"said": ["yes"] * 40 + ["no"] * 60})
    >>> found = mc.estimate(survey, mc.designs.Warner(p=0.7), response="said")
    >>> {name: round(value, 3) for name, value in found["estimates"]["moment"].items()}
    {'estimate': 0.25, 'se': 0.123, 'ci_lower': 0.024, 'ci_upper': 0.495}
    """
    if not isinstance(design, Design):
        raise InputError(f"design = {design!r} is not valid: give a design, such as mc.designs.Warner(p=0.7).")
    design.check_columns(group, direct)
    if decimal not in (None, ".", ","):
        raise InputError(f"{decimal!r} is not a decimal mark: give {option('decimal')} a point or a comma.")
    if weights is not None and epsilon is not None:
        raise InputError(f"NPI needs exchangeable answers, so {option('epsilon')} cannot go with {option('weights')}.")
    bounds = bounds_of(support, must_be_finite=True)
    if bounds != PAPER and not design.takes_support:
        raise InputError(f"{option('support')} is for quantities. Leave it out: a trait's design limits the answers.")
    thresholds = None if epsilon is None else Thresholds.of(np.ravel(epsilon))
    parsed = None
    if formula is not None:
        from mcengine.surveys.formulas import Formula  # slow to import

        parsed = Formula(formula, response)
    analysis = Analysis(normal_quantile(level), thresholds, parsed, bounds)
    terms = parsed.columns if parsed else []
    roles = {"answers": response, "group": group, "direct": direct, "weights": weights}
    named = {role: name for role, name in roles.items() if name is not None}
    if len(set(named.values())) < len(named):
        raise InputError("The response, group, direct and weights must be different columns.")
    for role, name in (("response", response), ("group", group)):
        if name in terms:
            raise InputError(f"'{name}' is the {role}, so it cannot be a covariate. Take it out of the formula.")
    wanted = list(dict.fromkeys([*named.values(), *terms, *([] if by is None else [by])]))
    columns = Columns(read(data, wanted, encoding, sheet), decimal)
    labels = None if by is None else columns.labels(by)
    if labels is not None and len(labels.categories) > MAX_SUBGROUPS:
        raise InputError(f"'{by}' has {len(labels.categories):,} values. The limit is {MAX_SUBGROUPS:,} subgroups.")
    sample, is_used = _sample(columns, design, named, treated, bounds)
    covariates = pd.DataFrame({name: columns.covariate(name) for name in terms}, columns.table.frame.index)[is_used]
    counts = _counts(int(is_used.sum()), is_used.size)
    found = Findings(design=design.name, level=level, **counts, **analysis.of(sample, covariates))
    if labels is not None:
        found["subgroups"] = dict(_subgroups(analysis, sample, covariates, labels, is_used))
        if unlabelled := int(labels.isna().sum()):
            found["notes"].append(f"Rows without '{by}' are in no subgroup: {unlabelled:,}.")
    return found


def _subgroups(
    analysis: Analysis, sample: Sample, covariates: pd.DataFrame, labels: pd.Categorical, is_used: Any
) -> Iterator[tuple[str, dict[str, Any]]]:
    members = covariates.groupby(labels[is_used], observed=True).indices
    for label, size in labels.value_counts().items():
        rows = members.get(label, np.empty(0, np.intp))
        try:
            part = analysis.of(sample.part(rows), covariates.iloc[rows], is_subgroup=True)
        except InputError as error:
            part = {"notes": [str(error)]}
        yield label, _counts(rows.size, size) | part


def _sample(
    columns: Columns, design: Design, named: dict[str, str], treated: object, support: Bounds
) -> tuple[Sample, Any]:
    """The complete rows, checked, and which rows those are."""
    values = {
        role: columns.groups(name, design, treated) if role == "group" else columns.numbers(name)
        for role, name in named.items()
    }
    is_used = ~np.isnan(list(values.values())).any(axis=0)
    if support.low is not None:
        columns.refuse(named["answers"], values["answers"] < support.low, f"The support starts at {support.low:g}.")
    if support.high is not None:
        columns.refuse(named["answers"], values["answers"] > support.high, f"The support ends at {support.high:g}.")
    if "weights" in values:
        columns.refuse(named["weights"], values["weights"] < 0, "A weight cannot be negative.")
        is_used &= values["weights"] > 0
    if is_used.sum() < 2:
        raise InputError(f"An estimate needs two complete rows, and there are {is_used.sum()} of {is_used.size:,}.")
    used = {role: column[is_used] for role, column in values.items()}
    try:
        responses = design.checked(used["answers"], used.get("group"), used.get("direct"))
        return Sample(design, responses, used.get("weights")), is_used
    except BadAnswer as error:
        raise columns.refusal(named[error.name], int(np.flatnonzero(is_used)[error.position]), error.problem) from None


def _counts(used: int, total: int) -> dict[str, int]:
    return {"n_used": used, "n_missing": total - used}
