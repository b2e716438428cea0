"""How well an estimator does over the replications."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from dask.graph_manipulation import bind

from mcengine._utils.audience import option
from mcengine._utils.proportions import normal_quantile
from mcengine._utils.validation import Floats
from mcengine.analysis.influence import Family, reduce, reported
from mcengine.analysis.means import counts, status_of, where_done
from mcengine.analysis.measures import MEASURES, possible
from mcengine.analysis.targets import Level, Truth, confidence_level, true_value
from mcengine.errors import InputError, suggest


def performance(
    ds: xr.Dataset,
    truth: Truth = None,
    *,
    measures: Sequence[str] | None = None,
    null: float = 0.0,
    level: Level = None,
    estimate: str | None = None,
    se: str | None = None,
    ci_lower: str | None = None,
    ci_upper: str | None = None,
) -> xr.Dataset:
    """Measure an estimator's bias, RMSE, coverage and more, with their Monte Carlo errors.

    Replications that are not done, or not finite, are left out.

    Parameters
    ----------
    ds : xarray.Dataset
        Any Dataset with a dimension `replication`, and some of `estimate`, `se`, `ci_lower` and `ci_upper`.
    truth : float, str or xarray.DataArray, optional
        The true value, or its name in `ds`. The default is ``ds.truth``. A DataArray's coordinates must hold
        those of `ds`, up to rounding.
    measures : sequence of str, optional
        Some of "bias", "relbias", "empse", "mse", "rmse", "modelse", "relerror", "coverage", "becoverage", "power"
        and "width". The default is all that the variables allow.
    null : float, default 0
        The value that "power" counts the rejections of.
    level : float, str or xarray.DataArray, optional
        The confidence level, or the name of the parameter that holds it. It sets the ideal coverage, and the normal
        intervals that are made from `se` if there are no limits. The default is the coordinate whose attribute
        `role` is "confidence_level", or else 0.95.
    estimate, se, ci_lower, ci_upper : str, optional
        Other names for these four variables, as in ``estimate="b"``.

    Returns
    -------
    xarray.Dataset
        As lazy as `ds`. Each measure has its Monte Carlo error ``<measure>_mcse``, and ``<measure>_n``, the
        replications that it rests on. `n_used` is the least of those, and `n_done`, `n_failed` and `n_pending`
        count each cell's replications.

    Notes
    -----
    The measures are those of [1]_ and [2]_. Their errors come from influence functions, so they do not assume that
    the estimates are normal.

    References
    ----------
    .. [1] Morris TP, White IR, Crowther MJ (2019). Using simulation studies to evaluate statistical methods.
       Statistics in Medicine 38, 2074-2102.
    .. [2] White IR (2010). simsum: Analyses of simulation studies including Monte Carlo error.
       The Stata Journal 10(3), 369-385.

    Examples
    --------
    >>> import xarray as xr
    >>> ds = xr.Dataset({"estimate": ("replication", [0.8, 1.0, 1.2, 1.8]), "se": ("replication", [0.2] * 4)})
    >>> found = mc.performance(ds, truth=1)
    >>> print(f"{found.bias:.2f} ± {found.bias_mcse:.2f}, coverage {found.coverage:.2f}")
    0.20 ± 0.22, coverage 0.75
    """
    replications = counts(ds)
    measures = [measures] if isinstance(measures, str) else measures
    inputs = estimator_inputs(ds, truth, level, estimate=estimate, se=se, ci_lower=ci_lower, ci_upper=ci_upper)
    allowed = possible(list(inputs), "truth" in inputs)
    for name in measures or allowed or ["empse"]:
        if name not in MEASURES:
            raise InputError(f"There is no measure '{name}'. {suggest(name, MEASURES)}")
        if MEASURES[name].needs_truth and "truth" not in inputs:
            raise InputError(f"The measure '{name}' needs the truth: give {option('truth')}.")
        if name not in allowed:
            raise InputError(f"The measure '{name}' needs {_NEEDS[MEASURES[name].needs]}.")
    wanted = list(measures or allowed)
    needs = {MEASURES[name].needs for name in wanted}
    inputs = {"truth": xr.DataArray(0.0)} | _needed(inputs, needs)
    is_split = any(_has_several_chunks(values) for values in inputs.values())
    families = [
        ("estimate" in inputs, _ESTIMATES),
        ("se" in needs, _ERRORS),
        (bool({"coverage", "power", "width"} & set(wanted)), _intervals(null)),
        ("becoverage" in wanted and not is_split, _RECENTRED),
    ]
    found = reduce(inputs, [family for is_needed, family in families if is_needed])
    if "becoverage" in wanted and is_split:
        found.update(_second_pass(inputs, found))
    scale = inputs["truth"].mean("replication") if "replication" in inputs["truth"].dims else inputs["truth"]
    if "relbias" in wanted:
        found["relbias"] = found.bias / scale.where(scale != 0)
        found["relbias_mcse"] = found.bias_mcse / abs(scale.where(scale != 0))
        found["relbias_n"] = found.bias_n
    for name in wanted:
        found[name].attrs = {"symbol": MEASURES[name].label}
        ideal = confidence_level(ds, level) if "coverage" in name else MEASURES[name].ideal
        if ideal is not None and np.size(ideal) == 1:
            found[name].attrs["ideal"] = np.asarray(ideal).item()
    return reported(found, wanted).assign(replications)


def estimator_inputs(ds: xr.Dataset, truth: Truth, level: Level = None, **names: str | None) -> dict[str, xr.DataArray]:
    """The variables under their usual names, with `status`, `z` and, if it is known, `truth`."""
    sources = {role: name for role, name in names.items() if name is not None}
    for name in sources.values():
        if name not in ds:
            raise InputError(f"There is no variable '{name}'. {suggest(name, ds.data_vars)}")
    # Errors and limits of the usual names belong to `estimate`, and not to a variable that stands in for it.
    if "estimate" not in ds or sources.get("estimate", "estimate") == "estimate":
        sources |= {role: role for role in ("estimate", "se", "ci_lower", "ci_upper") if role not in sources}
    inputs = {role: ds[name] for role, name in sources.items() if name in ds and "replication" in ds[name].dims}
    if not {"ci_lower", "ci_upper"} <= inputs.keys():
        inputs = {role: values for role, values in inputs.items() if not role.startswith("ci_")}
    if (known := true_value(ds, truth)) is not None:
        inputs["truth"] = known
    levels = confidence_level(ds, level)
    z = levels.copy(data=np.vectorize(normal_quantile)(levels.fillna(0.95).values.astype(object)))
    return _paired(inputs) | {"status": status_of(ds), "z": z}


def _paired(inputs: dict[str, xr.DataArray]) -> dict[str, xr.DataArray]:
    """Arrays without declared dimensions each get their own, such as `se_dim_0`. Here those are one: an estimate
    goes with its own error, and not with every other."""
    paired: dict[str, xr.DataArray] = {}
    leaders: dict[int, xr.DataArray] = {}
    for role, values in inputs.items():
        for number in range(values.ndim):
            if (dim := f"{values.name}_dim_{number}") in values.dims:
                axis = leaders.setdefault(number, values[dim])
                values = values if axis.name == dim else _along(values, dim, axis)
        paired[role] = values
    return paired


def _along(values: xr.DataArray, dim: str, axis: xr.DataArray) -> xr.DataArray:
    """By label if both have labels, and otherwise by position."""
    (name,) = axis.dims
    if dim in values.coords and name in axis.coords and np.isin(values[dim], axis).any():
        return values.rename({dim: name}).reindex({name: axis.values})
    if values.sizes[dim] != axis.size:
        raise InputError(
            f"'{values.name}' has {values.sizes[dim]} values along '{dim}', which do not pair with the "
            f"{axis.size} along '{name}'. Give both one dimension with @mc.study(dims=…)."
        )
    return values.drop_vars(dim, errors="ignore").rename({dim: name})


def limits(z: Floats, status: Floats, **chunks: Floats) -> tuple[Floats, Floats]:
    if "ci_lower" in chunks:
        return where_done(chunks["ci_lower"], status), chunks["ci_upper"]
    reach = z * where_done(chunks["se"], status)
    return chunks["estimate"] - reach, chunks["estimate"] + reach


def errors(estimate: Floats, truth: Floats, status: Floats, **_: Floats) -> Floats:
    return where_done(estimate, status) - truth


def _needed(inputs: dict[str, xr.DataArray], needs: set[str]) -> dict[str, xr.DataArray]:
    """The others need not be read, and lend the result no axes."""
    spare = set() if "interval" in needs else {"ci_lower", "ci_upper", "z"}
    if "se" not in needs and ("interval" not in needs or "ci_lower" in inputs):
        spare.add("se")
    return {role: values for role, values in inputs.items() if role not in spare}


def _has_several_chunks(values: xr.DataArray) -> bool:
    """Along the replications. `reduce` splits a large array that is in memory, too."""
    return len(values.chunksizes.get("replication", ())) > 1 if values.chunks else values.size > 2**17


def _sd(variance: Floats, n: Floats) -> Floats:
    return np.sqrt(variance * n / (n - 1))


def _intervals(null: float) -> Family:
    def features(**chunks: Floats) -> list[Any]:
        (lower, upper), truth = limits(**chunks), chunks["truth"]
        width = np.where(np.isfinite(truth), upper - lower, np.nan)
        return [width, (lower <= truth) & (truth <= upper), (lower > null) | (upper < null)]

    formulas = {"width": lambda w, c, p, n: w, "coverage": lambda w, c, p, n: c, "power": lambda w, c, p, n: p}
    return Family(features, formulas, are_shares=True)


def _recentred(centre: Floats | None = None, step: Floats | None = None, **chunks: Floats) -> list[Any]:
    """Coverage of the mean estimate, and of points on either side, which say how much its own error matters."""
    (lower, upper), gaps = limits(**chunks), errors(**chunks)
    if centre is None or step is None:  # the chunk holds all replications
        is_used = np.isfinite(gaps)
        n = is_used.sum(axis=-1, keepdims=True)
        centre = gaps.sum(axis=-1, where=is_used, keepdims=True) / n
        step = np.sqrt(((gaps - centre) ** 2).sum(axis=-1, where=is_used, keepdims=True) / (n - 1)) * n**-0.2
    points = [chunks["truth"] + centre + side * step for side in (0, 1, -1)]
    here, above, below = ((lower <= point) & (point <= upper) for point in points)
    return [np.where(np.isnan(upper - lower), np.nan, gaps / np.where(step > 0, step, 1)), here, above, below]


def _second_pass(inputs: dict[str, xr.DataArray], found: xr.Dataset) -> xr.Dataset:
    """Read the chunks again once the mean is known. Otherwise Dask would keep them all until then."""
    again = {name: bind(a, found.bias) if a.chunks and "replication" in a.dims else a for name, a in inputs.items()}
    return reduce(again | {"centre": found.bias, "step": found.empse * found.bias_n.clip(1) ** -0.2}, [_RECENTRED])


_NEEDS = {
    "estimate": "a variable 'estimate'",
    "se": "the variables 'estimate' and 'se'",
    "interval": "'estimate' with 'se', or 'ci_lower' and 'ci_upper'",
}
_ESTIMATES = Family(
    lambda **chunks: [errors(**chunks)],
    {
        "bias": lambda error, variance, n: error,
        "empse": lambda error, variance, n: _sd(variance, n),
        "mse": lambda error, variance, n: variance + error**2,
        "rmse": lambda error, variance, n: np.sqrt(variance + error**2),
    },
    spreads=1,
)
_ERRORS = Family(
    lambda **chunks: [errors(**chunks), chunks["se"] ** 2],
    {
        "modelse": lambda error, square, variance, n: np.sqrt(square),
        "relerror": lambda error, square, variance, n: 100 * (np.sqrt(square) / _sd(variance, n) - 1),
    },
    spreads=1,
)
_RECENTRED = Family(
    _recentred,
    {"becoverage": lambda x, here, above, below, n: here + np.real(above - below) / 2 * (x - np.real(x))},
    are_shares=True,
)
