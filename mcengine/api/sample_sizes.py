"""Sample sizes: a search for each cell, whose every step is a small sweep."""

import copy
import functools
import hashlib
import itertools
from dataclasses import replace
from typing import Unpack

import numpy as np
import xarray as xr

from mcengine._utils.audience import option, phrase
from mcengine._utils.validation import MAX_SAMPLE_SIZE, finite_number, whole_number
from mcengine.analysis.quantities import summary_of
from mcengine.analysis.search import Answer, Search
from mcengine.api import sweeps
from mcengine.api.precision_rule import stopping_rule
from mcengine.api.run_options import RunOptions, listing_run_options
from mcengine.engine.run import run_to_end
from mcengine.engine.runtime import Runtime
from mcengine.errors import InputError
from mcengine.experiment.definition import Experiment
from mcengine.experiment.values import Value
from mcengine.store.files import Location

MAX_SEARCHES = 1000
_START = 32


@listing_run_options
def solve(
    experiment: Experiment | Location,
    store: Location | None = None,
    *,
    of: str,
    target: float,
    axis: str = "n",
    between: tuple[int, int] = (4, 100_000),
    rises: bool | None = None,
    tolerance: float = 0.02,
    truth: float | str | None = None,
    progress: bool | None = None,
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Find the least sample size at which a variable's mean or a performance measure reaches a target, in each cell.

    Parameters
    ----------
    experiment : Experiment, str or Path
        An experiment, or the path of its file. Its `replications` are the cap at any one size.
    store : str or Path, optional
        A folder for the stores of the search, from which it resumes. For a file, the default is `results/<stem>-size`.
    of : str
        The variable or the measure.
    target : float
        The value that it is to reach.
    axis : str
        The whole-number parameter to search. Any values that the grid gives it are ignored.
    between : tuple of int
        The smallest and the largest size to try.
    rises : bool, optional
        Whether `of` rises with the size. By default that is found by trial.
    tolerance : float
        The interval's half-width to aim at, as a share of the size.
    truth : float or str, optional
        For a measure, as in `performance`.
    progress : bool, optional
        Whether to show progress. By default, only in a terminal or a notebook.
    **options

    Returns
    -------
    xarray.Dataset
        `axis`, the ends `<axis>_lower` and `<axis>_upper` of its 95% interval, `outcome`, and the `replications` that
        were used. The outcome is "found", "found, but needs more replications", "met at the smallest size", or else
        "out of reach" or "left out", where the first three are NaN.

    Examples
    --------
    >>> grid = {"design": "direct", "prevalence": 0.5}
    >>> experiment = mc.Experiment("estimation", grid, replications=64, seed=1)
    >>> found = mc.solve(experiment, "search", of="width", target=0.1, between=(300, 500), rises=False)
    >>> bool(375 < found.n < 385)
    True
    """
    experiment = sweeps.as_experiment(experiment)
    folder = sweeps.default_store(experiment, "-size") if store is None else store
    smallest = whole_number(phrase("between[0]", "min"), between[0], 1, MAX_SAMPLE_SIZE - 1)
    limits = smallest, whole_number(phrase("between[1]", "max"), between[1], smallest + 1, MAX_SAMPLE_SIZE)
    target, tolerance = finite_number("target", target), finite_number("tolerance", tolerance, 1e-4, 1)
    if axis in (*experiment.grid.cases, *experiment.grid.case_axis_of()):
        raise InputError(f"Cases set '{axis}', so it cannot be searched. Take it out of them.")
    start = min(max(_START, limits[0]), limits[1])
    model = sweeps.planned(_at(experiment, {axis: start}), f"{folder}/unused.zarr", **options)
    record = model.record
    if model.options.part:
        raise InputError(
            f"Each step of a search waits for the last, so it cannot be split. Leave out {option('part')}."
        )
    if axis in record.shared:
        raise InputError(f"'{axis}' is a shared axis, whose values cost nothing more. Run them all instead.")
    axes = {name: values for name, values in record.grid.axes.items() if name != axis}
    if np.prod([len(values) for values in axes.values()]) > MAX_SEARCHES:
        raise InputError(f"The grid has over {MAX_SEARCHES:,} cells to search. Shorten an axis.")
    answers = []

    def evaluate(point: dict[str, Value], size: int, count: int) -> tuple[float, float]:
        cell, at = {name: value for name, value in point.items() if name not in record.shared}, point | {axis: size}
        step = _at(experiment, cell | {axis: size})
        step.replications, step.where = count, None
        name = hashlib.blake2b(ascii(sorted(cell.items())).encode(), digest_size=6).hexdigest()
        sweep = sweeps.planned(step, f"{folder}/{name}.zarr", **options)
        run_to_end(sweep, runtime, stopping_rule)
        ds = sweeps.results_of(sweep)
        value, se = _quantity(ds.sel(at).isel(replication=slice(count)), of, truth)
        settings = ", ".join(f"{name} = {each}" for name, each in at.items())
        runtime.tell(f"{settings}: {of} is {value:.4g} ± {se:.2g} from {count:,} replications")
        return value, se

    with Runtime(model.options, progress) as runtime:
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            if record.cells.among({name: [value] for name, value in point.items()}).any():
                quantity = functools.cache(functools.partial(evaluate, point))
                answers.append(Search(quantity, target, rises, *limits, experiment.replications, tolerance).run(start))
            else:
                answers.append(Answer(np.nan, np.nan, np.nan, "left out", 0))
    return _as_dataset(answers, axis, axes)


def _quantity(ds: xr.Dataset, of: str, truth: float | str | None) -> tuple[float, float]:
    found = summary_of(ds, [of], truth)
    if found[of].ndim:
        raise InputError(f"'{of}' has several values in each cell, along {found[of].dims}. Return one.")
    return float(found[of]), float(found.get(f"{of}_mcse", 0))


def _as_dataset(answers: list[Answer], axis: str, axes: dict[str, tuple[Value, ...]]) -> xr.Dataset:
    shape = [len(values) for values in axes.values()]
    names = axis, f"{axis}_lower", f"{axis}_upper", "outcome", "replications"
    columns = zip(names, zip(*answers, strict=True), strict=True)
    variables = {name: (list(axes), np.reshape(column, shape)) for name, column in columns}
    return xr.Dataset(variables, {name: list(values) for name, values in axes.items()})


def _at(experiment: Experiment, values: dict[str, Value]) -> Experiment:
    """The same experiment, with these parameters as axes of one value."""
    step, grid = copy.copy(experiment), experiment.grid
    step.grid = replace(
        grid,
        axes=grid.axes | {name: (value,) for name, value in values.items()},
        cases={
            axis: {k: case for k, case in cases.items() if values.get(axis, k) == k}
            for axis, cases in grid.cases.items()
        },
        constants={name: value for name, value in grid.constants.items() if name not in values},
    )
    step.precision = None
    return step
