"""From what a function returns in each replication to one array for each output."""

import itertools
import numbers
import operator
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcengine._utils.validation import Floats
from mcengine.errors import OutputError
from mcengine.experiment.labels import Labelled, changes_shape, labels_of, stacked

SOLE_OUTPUT = "value"
SCALAR_TYPES = frozenset({float, int, bool, *(np.dtype(code).type for code in "?bBhHiIlLqQefd")})
"""Values of these types cannot change after they are returned."""

_FLOAT_TYPES = frozenset({float, np.float64})
_EXACT = 2**53  # a float holds every whole number up to here
_LONGEST_DEFAULT_INDEX = 1000


def snapshot(result: Any, is_block: bool = False) -> dict[str, Any]:
    """One replication's outputs by name, sharing no memory with the function. A block's rows need no labels."""
    if type(result) in SCALAR_TYPES:
        return {SOLE_OUTPUT: result}
    if result is None:
        raise OutputError("The study returned None. Return a number, or a dict of numbers or arrays.")
    if hasattr(result, "_asdict"):
        result = result._asdict()
    named = result if isinstance(result, Mapping) else {SOLE_OUTPUT: result}
    outputs = {k: v if type(v) in SCALAR_TYPES else as_array(k, v, int(is_block)) for k, v in named.items()}
    return {k: v for k, v in outputs.items() if type(v) is not Labelled or v.values.size}  # no label, no value


def as_columns(results: list[Any], block: int | None = None) -> dict[str, Floats | Labelled]:
    """Stack the snapshots, with NaN where one lacks an output. With `block`, each holds that many rows."""
    columns: dict[str, Floats | Labelled] = {}
    for name in dict.fromkeys(itertools.chain.from_iterable(results)):
        try:
            column = _column(name, list(map(operator.itemgetter(name), results)))
        except KeyError:
            rows = [row for row, result in enumerate(results) if name in result]
            present = _column(name, [results[row][name] for row in rows])
            column = present._replace(values=np.full((len(results), *present.values.shape[1:]), np.nan))
            column.values[rows] = present.values
        values = column.values if block is None else _unblocked(name, column.values, block)
        columns[name] = column._replace(values=values) if any(column.labels) else values
    return columns


def as_array(name: str, value: Any, unlabelled: int = 0) -> Floats | Labelled:
    """A copy in floats, with NaN where it is masked, and with its labels past the first `unlabelled` axes."""
    if type(value) is np.ndarray:
        return _as_floats(name, value)
    if isinstance(value, Labelled):
        return value
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.nan, _as_floats(name, value.filled(0)))
    if isinstance(value, list | tuple) and not SCALAR_TYPES.issuperset(map(type, value)):
        column = _column(name, [as_array(name, item, max(unlabelled - 1, 0)) for item in value])
        if not column.labels:
            return column.values
        return column if unlabelled else column._replace(labels=(None, *column.labels))
    labels = tuple(None if index is None else labels_of(name, index) for index in _indexes(value)[unlabelled:])
    values = _as_floats(name, value)
    return Labelled(values, labels) if any(one is not None for one in labels) else values


def _indexes(value: Any) -> list[Any]:
    """The pandas index of each axis of a Series, a DataFrame or a DataArray. A long default one counts as none."""
    pandas, xarray = sys.modules.get("pandas"), sys.modules.get("xarray")  # not imported for those who do without
    if pandas is None:
        return []
    if xarray is not None and isinstance(value, xarray.DataArray):
        return [value.indexes.get(dim) for dim in value.dims]
    if not isinstance(value, pandas.Series | pandas.DataFrame):
        return []
    return [
        None if len(index) > _LONGEST_DEFAULT_INDEX and index.equals(pandas.RangeIndex(len(index))) else index
        for index in value.axes
    ]


def _column(name: str, entries: list[Any]) -> Labelled:
    """Each entry is a scalar, or has been through `as_array`."""
    if Labelled in (types := set(map(type, entries))):
        return stacked(name, [as_array(name, entry) for entry in entries])
    if types <= _FLOAT_TYPES:
        return Labelled(np.fromiter(entries, np.float64, len(entries)), ())
    if types != {np.ndarray}:
        return Labelled(_as_floats(name, entries), ())
    try:
        return Labelled(entries[0][None] if len(entries) == 1 else np.array(entries), ())
    except ValueError:
        raise changes_shape(name) from None


def _unblocked(name: str, values: Floats, block: int) -> Floats:
    if values.shape[1:2] != (block,):
        raise OutputError(
            f"The output '{name}' has shape {values.shape[1:]}, but a vectorised study must return "
            f"size = {block} rows of each output."
        )
    return values.reshape(len(values) * block, *values.shape[2:])


def _as_floats(name: str, values: Any) -> Floats:
    try:
        array = np.array(values)
    except ValueError:
        raise changes_shape(name) from None
    if array.dtype.kind not in "biuf":
        return np.array([_as_float(name, value) for value in array.ravel().tolist()]).reshape(array.shape)
    floats = array.astype(np.float64, copy=False)
    if (array.dtype.kind in "iu" or type(values) is not np.ndarray) and (is_large := np.abs(floats) >= _EXACT).any():
        # Among floats, a whole number has been rounded already, so the originals are looked at.
        originals = values.astype(object) if hasattr(values, "astype") else values
        for value in np.array(originals, object)[is_large]:
            _as_float(name, value)
    return floats


def _as_float(name: str, value: Any) -> float:
    pandas = sys.modules.get("pandas")
    if value is None or value is np.ma.masked or (pandas is not None and value is pandas.NA):
        return np.nan
    if not isinstance(value, numbers.Real | np.bool_):
        raise OutputError(
            f"The output '{name}' holds {value!r:.60}. Outputs are real numbers, booleans or arrays of them."
        )
    if isinstance(value, numbers.Integral) and (int(value).bit_length() > 1023 or int(float(value)) != int(value)):
        shown = str(value) if int(value).bit_length() < 200 else f"a number of {int(value).bit_length():,} bits"
        raise OutputError(
            f"The output '{name}' holds {shown}, a whole number that a float cannot hold exactly. Return "
            "float(…) if rounding will do. Otherwise keep it below 2**53, or split it into two outputs."
        )
    return float(value)
