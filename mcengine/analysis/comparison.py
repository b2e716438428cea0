"""Each rival against a reference."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from mcengine._utils.validation import Floats, pick
from mcengine.analysis.influence import Family, reduce, reported
from mcengine.analysis.means import counts, where_done
from mcengine.analysis.performance import errors, estimator_inputs, limits
from mcengine.analysis.selection import check_axes
from mcengine.analysis.targets import Level, Truth
from mcengine.errors import InputError, suggest

CLOSENESS = ("closeness", "wins", "ties", "losses")


def compare(
    ds: xr.Dataset,
    along: str,
    reference: Any,
    truth: Truth = None,
    *,
    measures: Sequence[str] | None = None,
    paired: bool | None = None,
    level: Level = None,
    **names: str,
) -> xr.Dataset:
    """Compare each value of the axis `along` with `reference`. Every measure comes with its `_mcse` and `_n`.

    `difference`, `mse_difference` and `coverage_difference` are the rival's less the reference's, and `relprec` is
    the rival's gain in precision, in per cent. `wins`, `ties` and `losses` are the shares in which it is closer to
    the truth, as close, or farther, and Pitman's `closeness` counts a tie as half.

    Replications are paired along a shared or `same_data` axis. Along any other they are independent, and there is no
    closeness. For data from elsewhere they are paired unless `paired=False`. The rest is as for `performance`.
    """
    check_axes([along], ds)
    values = ds[along].values.tolist()
    place, inputs = values.index(pick(along, reference, values)), estimator_inputs(ds, truth, level, names)
    if "estimate" not in inputs:
        raise InputError("A comparison needs a variable 'estimate'. Name another with estimate=, or --var.")
    has_truth, has_limits = "truth" in inputs, bool({"se", "ci_lower"} & inputs.keys())
    paired = _shares_draws(ds, along) if paired is None else paired
    allowed = [
        "difference",
        "relprec",
        *["mse_difference"] * has_truth,
        *["coverage_difference"] * (has_truth and has_limits),
    ]
    allowed += CLOSENESS * (paired and has_truth)
    for name in set(measures or ()) - set(allowed):
        if name in CLOSENESS and not paired:
            raise InputError(
                f"'{name}' needs rivals that saw the same data, but the draws along '{along}' are independent. "
                f"Run the sweep with same_data = ['{along}']."
            )
        raise InputError(f"'{name}' is not possible here; most measures need the truth. {suggest(name, allowed)}")
    inputs = {"truth": xr.DataArray(0.0)} | inputs
    if paired:
        theirs = {f"their_{k}": v.isel({along: place}, drop=True, missing_dims="ignore") for k, v in inputs.items()}
        found = reduce(inputs | theirs, [_PAIRS, _CLOSENESS, *[_COVERAGE] * has_limits])
    else:
        found = _unpaired(reduce(inputs, [_ALONE, *[_COVERAGE_ALONE] * has_limits]), along, place)
    found = reported(found, measures or allowed).assign(counts(ds))
    return found.assign_attrs(reference=values[place], paired=int(paired))


def _shares_draws(ds: xr.Dataset, along: str) -> bool:
    if "experiment" not in ds.attrs:
        return "status" not in ds or along not in ds.status.dims
    record = json.loads(ds.attrs["experiment"])
    return along in (*record["same_data"], *record["study"]["shared"], *record["sizes"])


def _unpaired(own: xr.Dataset, along: str, place: int) -> xr.Dataset:
    """From each one's own figures, which are named after their differences. The smaller count is given."""
    theirs, found = own.isel({along: place}, drop=True), xr.Dataset()
    is_rival = xr.DataArray(np.arange(own.sizes[along]) != place, dims=along)
    for name in (name for name in own if f"{name}_mcse" in own):
        found[name] = own[name] - theirs[name]
        found[f"{name}_mcse"] = np.hypot(own[f"{name}_mcse"], theirs[f"{name}_mcse"]) * is_rival
        found[f"{name}_n"] = np.minimum(own[f"{name}_n"], theirs[f"{name}_n"])
    ratio = np.exp(-found.log_ratio)
    error = 100 * ratio * found.log_ratio_mcse
    return found.assign(relprec=100 * (ratio - 1), relprec_mcse=error, relprec_n=found.log_ratio_n)


def _sides(chunks: dict[str, Floats]) -> list[dict[str, Floats]]:
    ours = {name: values for name, values in chunks.items() if not name.startswith("their_")}
    return [ours, {name: chunks[f"their_{name}"] for name in ours}]


def _pair_features(**chunks: Floats) -> list[Floats]:
    ours, theirs = (where_done(side["estimate"], side["status"]) for side in _sides(chunks))
    first, second = (errors(**side) for side in _sides(chunks))
    return [first, second, ours - theirs, first**2 - second**2]


def _closeness_features(**chunks: Floats) -> list[Any]:
    first, second = (np.abs(errors(**side)) for side in _sides(chunks))
    is_tie = np.abs(first - second) <= 1e-12 * np.maximum(first, second)
    return [0 * (first + second), (first < second) & ~is_tie, is_tie]


def _covers(**chunks: Floats) -> Floats:
    (lower, upper), truth = limits(**chunks), chunks["truth"]
    return np.where(np.isnan(lower + upper + truth), np.nan, (lower <= truth) & (truth <= upper))


def _coverage_features(**chunks: Floats) -> list[Floats]:
    ours, theirs = (_covers(**side) for side in _sides(chunks))
    return [ours - theirs]


_ALONE = Family(
    lambda **chunks: [where_done(chunks["estimate"], chunks["status"]), errors(**chunks) ** 2],
    {
        "difference": lambda mean, square, variance, n: mean,
        "mse_difference": lambda mean, square, variance, n: square,
        "log_ratio": lambda mean, square, variance, n: np.log(variance * n / (n - 1)),
    },
    spreads=1,
)
_COVERAGE_ALONE = Family(
    lambda **chunks: [_covers(**chunks)], {"coverage_difference": lambda share, n: share}, are_shares=True
)
_PAIRS = Family(
    _pair_features,
    {
        "difference": lambda a, b, gap, squares, var_a, var_b, n: gap,
        "mse_difference": lambda a, b, gap, squares, var_a, var_b, n: squares,
        "relprec": lambda a, b, gap, squares, var_a, var_b, n: 100 * (var_b / var_a - 1),
    },
    spreads=2,
)
_CLOSENESS = Family(
    _closeness_features,
    {
        "closeness": lambda _, win, tie, n: win + tie / 2,
        "wins": lambda _, win, tie, n: win,
        "ties": lambda _, win, tie, n: tie,
        "losses": lambda _, win, tie, n: 1 - win - tie,
    },
    are_shares=True,
)
_COVERAGE = Family(_coverage_features, {"coverage_difference": lambda gap, n: gap})
