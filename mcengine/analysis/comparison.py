"""Each rival against a reference."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from mcengine._utils.audience import phrase
from mcengine._utils.validation import Floats, pick
from mcengine.analysis.influence import Family, reduce, reported
from mcengine.analysis.means import counts, where_done
from mcengine.analysis.performance import errors, estimator_inputs, limits
from mcengine.analysis.selection import check_axes
from mcengine.analysis.targets import Level, Truth
from mcengine.errors import InputError, suggest
from mcengine.experiment.attributes import shares_draws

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
    estimate: str | None = None,
    se: str | None = None,
    ci_lower: str | None = None,
    ci_upper: str | None = None,
) -> xr.Dataset:
    """Compare each value of an axis with a reference, with Monte Carlo errors.

    "difference", "mse_difference" and "coverage_difference" are the rival's less the reference's, and "relprec" is
    the rival's gain in precision, in per cent [1]_. "wins", "ties" and "losses" are the shares in which it is closer
    to the truth, as close, or farther, and Pitman's "closeness" [2]_ counts a tie as half.

    Parameters
    ----------
    ds : xarray.Dataset
        Results with a dimension `replication` and a variable `estimate`, as for `performance`.
    along : str
        The axis of the rivals.
    reference : str or float
        The value on that axis with which the others are compared.
    truth : float, str or xarray.DataArray, optional
        The true value, or its name in `ds`. The default is ``ds.truth``.
    measures : sequence of str, optional
        Those to compute. The default is all that the variables allow.
    paired : bool, optional
        Whether the rivals saw the same data in each replication, which closeness needs. By default they did along a
        shared or `same_data` axis of a sweep, and in results from elsewhere.
    level : float, str or xarray.DataArray, optional
        The confidence level, as for `performance`.
    estimate, se, ci_lower, ci_upper : str, optional
        Other names for these four variables, as in ``estimate="b"``.

    Returns
    -------
    xarray.Dataset
        As lazy as `ds`. Each measure has its ``_mcse`` and ``_n``, and the counts are as for `performance`.

    References
    ----------
    .. [1] Morris TP, White IR, Crowther MJ (2019). Using simulation studies to evaluate statistical methods.
       Statistics in Medicine 38, 2074-2102.
    .. [2] Pitman EJG (1937). The closest estimates of statistical parameters. Proceedings of the Cambridge
       Philosophical Society 33, 212-222.

    Examples
    --------
    >>> import xarray as xr
    >>> estimates = [[0.5, 1.5, 1.2, 0.9], [0.8, 1.1, 1.2, 0.6]]
    >>> ds = xr.Dataset({"estimate": (("technique", "replication"), estimates)}, {"technique": ["old", "new"]})
    >>> new = mc.compare(ds, "technique", "old", truth=1).sel(technique="new")
    >>> print(f"wins {new.wins:.2f}, ties {new.ties:.2f}, closeness {new.closeness:.3f}")
    wins 0.50, ties 0.25, closeness 0.625
    """
    check_axes([along], ds)
    values = ds[along].values.tolist()
    place = values.index(pick(along, reference, values))
    inputs = estimator_inputs(ds, truth, level, estimate=estimate, se=se, ci_lower=ci_lower, ci_upper=ci_upper)
    if "estimate" not in inputs:
        raise InputError(f"A comparison needs a variable 'estimate'. Name another with {phrase('estimate=', '--var')}.")
    has_limits = "se" in inputs or "ci_lower" in inputs
    paired = shares_draws(ds, along) if paired is None else paired
    allowed = _possible("truth" in inputs, has_limits, paired)
    measures = [measures] if isinstance(measures, str) else measures
    for name in measures or ():
        if name in CLOSENESS and not paired:
            raise InputError(
                f"'{name}' needs rivals that saw the same data, but the draws along '{along}' are independent. "
                f"Run the sweep with same_data = ['{along}']."
            )
        if name not in allowed:
            raise InputError(f"'{name}' is not possible here; most measures need the truth. {suggest(name, allowed)}")
    inputs = {"truth": xr.DataArray(0.0)} | inputs
    if paired:
        theirs = {f"their_{k}": v.isel({along: place}, drop=True, missing_dims="ignore") for k, v in inputs.items()}
        found = reduce(inputs | theirs, [_PAIRS, _CLOSENESS, _COVERAGE] if has_limits else [_PAIRS, _CLOSENESS])
    else:
        found = _unpaired(reduce(inputs, [_ALONE, _COVERAGE_ALONE] if has_limits else [_ALONE]), along, place)
    found = reported(found, measures or allowed).assign(counts(ds))
    return found.assign_attrs(reference=values[place], paired=int(paired))


def _possible(has_truth: bool, has_limits: bool, paired: bool) -> list[str]:
    names = {"difference": True, "relprec": True, "mse_difference": has_truth}
    names |= {"coverage_difference": has_truth and has_limits} | dict.fromkeys(CLOSENESS, has_truth and paired)
    return [name for name, is_possible in names.items() if is_possible]


def _unpaired(own: xr.Dataset, along: str, place: int) -> xr.Dataset:
    """From each one's own measures, which are named after their differences. The smaller count is given."""
    theirs = own.isel({along: place}, drop=True)
    found = xr.Dataset()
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
    """The first only marks the replications to leave out, which the wins and ties, as booleans, cannot."""
    first, second = (np.abs(errors(**side)) for side in _sides(chunks))
    is_tie = np.abs(first - second) <= 1e-12 * np.maximum(first, second)
    return [np.where(np.isfinite(first + second), 0.0, np.nan), (first < second) & ~is_tie, is_tie]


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
