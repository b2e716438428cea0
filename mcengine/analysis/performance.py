"""How well an estimator does over the replications."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from dask.graph_manipulation import bind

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
    **names: str,
) -> xr.Dataset:
    """Bias, RMSE, coverage and other measures of an estimator, as lazy as `ds`.

    Each has its Monte Carlo error `<measure>_mcse`, and `<measure>_n`, the replications that it rests on.

    Parameters
    ----------
    ds
        Any Dataset with a dimension `replication`, and some of `estimate`, `se`, `ci_lower` and `ci_upper`.
    truth
        A number, a name in `ds` or a DataArray. The default is `ds.truth`. A DataArray's coordinates must hold
        those of `ds`, up to rounding.
    measures
        Those to compute. The default is all that the variables allow.
    null
        The value that `power` counts the rejections of.
    level
        The confidence level: a number, or the name of a parameter. It sets the ideal coverage, and the normal
        intervals that are made from `se` if there are no limits. The default is the coordinate whose attribute
        `role` is "confidence_level", or else 0.95.
    names
        Other names for the four variables, as in `estimate="b"`.
    """
    result, inputs = counts(ds), estimator_inputs(ds, truth, level, names)
    allowed = possible(list(inputs), "truth" in inputs)
    for name in measures or allowed or ["empse"]:
        if name not in MEASURES:
            raise InputError(f"There is no measure '{name}'. {suggest(name, MEASURES)}")
        if name not in allowed:
            need = (
                "the truth: give truth=, or --truth"
                if MEASURES[name].needs_truth and "truth" not in inputs
                else _NEEDS[MEASURES[name].needs]
            )
            raise InputError(f"The measure '{name}' needs {need}.")
    wanted = list(measures or allowed)
    needs = {MEASURES[name].needs for name in wanted}
    inputs = {"truth": xr.DataArray(0.0)} | _needed(inputs, needs)
    families = [_ESTIMATES] * ("estimate" in inputs) + [_ERRORS] * ("se" in needs)
    families += [_intervals(null)] * bool({"coverage", "power", "width"} & set(wanted))
    is_split = any(
        len(a.chunksizes.get("replication", ())) > 1 or (a.size > 2**17 and not a.chunks) for a in inputs.values()
    )
    found = reduce(inputs, families + [_RECENTRED] * ("becoverage" in wanted and not is_split))
    if "becoverage" in wanted and is_split:
        found.update(_second_pass(inputs, found))
    scale = inputs["truth"].mean("replication") if "replication" in inputs["truth"].dims else inputs["truth"]
    if "relbias" in wanted:
        found["relbias"] = found.bias / scale.where(scale != 0)
        found["relbias_mcse"] = found.bias_mcse / abs(scale.where(scale != 0))
        found["relbias_n"] = found.bias_n
    for name in wanted:
        measure = MEASURES[name]
        ideal = confidence_level(ds, level) if "coverage" in name else measure.ideal
        found[name].attrs = {"symbol": measure.label} | (
            {"ideal": np.asarray(ideal).item()} if ideal is not None and np.size(ideal) == 1 else {}
        )
    return reported(found, wanted).assign(result)


def estimator_inputs(ds: xr.Dataset, truth: Truth, level: Level, names: dict[str, str]) -> dict[str, xr.DataArray]:
    """The variables under their usual names, with `status`, `z` and, if it is known, `truth`."""
    usual = ("estimate", "se", "ci_lower", "ci_upper")
    for role, name in names.items():
        if role not in usual:
            raise InputError(f"'{role}' is not an option. {suggest(role, usual)}")
        if name not in ds:
            raise InputError(f"There is no variable '{name}'. {suggest(name, ds.data_vars)}")
    # Errors and limits of the usual names belong to `estimate`, and not to a variable that stands in for it.
    sources = names | {
        role: role
        for role in usual
        if role not in names and not ("estimate" in ds and names.get("estimate", "estimate") != "estimate")
    }
    inputs = {role: ds[name] for role, name in sources.items() if name in ds and "replication" in ds[name].dims}
    if not {"ci_lower", "ci_upper"} <= inputs.keys():
        inputs = {role: values for role, values in inputs.items() if not role.startswith("ci_")}
    if (known := true_value(ds, truth)) is not None:
        inputs["truth"] = known
    inputs, levels = _paired(inputs), confidence_level(ds, level)
    return inputs | {
        "status": status_of(ds),
        "z": levels.copy(data=np.vectorize(normal_quantile)(levels.fillna(0.95).values.astype(object))),
    }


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


def _sd(variance: Floats, n: Floats) -> Floats:
    return np.sqrt(variance * n / (n - 1))


def _intervals(null: float) -> Family:
    def features(**chunks: Floats) -> list[Any]:
        (lower, upper), truth = limits(**chunks), chunks["truth"]
        return [upper - lower + 0 * truth, (lower <= truth) & (truth <= upper), (lower > null) | (upper < null)]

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
