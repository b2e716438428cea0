"""From what a function returns in each replication to one array for each output."""

import itertools
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcengine.sweep.study import OutputError
from mcengine.validation import Floats

SOLE_OUTPUT = "value"
_SCALARS = (float, int, np.generic)


def is_flat(result: Any) -> bool:
    return type(result) is dict and all(isinstance(value, _SCALARS) for value in result.values())


def snapshot(result: Any) -> dict[str, Any]:
    """One replication's outputs by name, sharing no memory with the function."""
    if isinstance(result, _SCALARS):
        return {SOLE_OUTPUT: result}
    if result is None:
        raise OutputError("The study returned None. Return a number, or a dict of numbers or arrays.")
    if hasattr(result, "_asdict"):
        result = result._asdict()
    named = result if isinstance(result, Mapping) else {SOLE_OUTPUT: result}
    return {k: v if isinstance(v, _SCALARS) else _as_floats(k, v).copy() for k, v in named.items()}


def as_columns(results: list[Any], block: int | None = None) -> dict[str, Floats]:
    """Stack the results, with NaN where one lacks an output. With `block`, each holds that many rows."""
    columns = {}
    for name in dict.fromkeys(itertools.chain.from_iterable(results)):
        try:
            column = _as_floats(name, [result[name] for result in results])
        except KeyError:
            rows = [row for row, result in enumerate(results) if name in result]
            present = _as_floats(name, [results[row][name] for row in rows])
            column = np.full((len(results), *present.shape[1:]), np.nan)
            column[rows] = present
        if block is not None and column.shape[1:2] != (block,):
            raise OutputError(
                f"The output '{name}' has shape {column.shape[1:]}, but a vectorised study must return "
                f"size = {block} rows of each output."
            )
        columns[name] = column if block is None else column.reshape(-1, *column.shape[2:])
    return columns


def _as_floats(name: str, values: Any) -> Floats:
    try:
        array = np.asarray(values)
    except ValueError:
        raise OutputError(f"The output '{name}' changes shape. Give it one shape, padded with NaN.") from None
    if array.dtype.kind not in "biuf":
        for value in array.ravel().tolist():
            if not isinstance(value, numbers.Real | np.bool_ | None):
                raise OutputError(
                    f"The output '{name}' holds {value!r:.60}. Outputs are real numbers, booleans or arrays of them."
                )
    return array.astype(np.float64, copy=False)
