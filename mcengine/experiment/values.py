"""The values that a parameter can take, in one canonical form."""

import json
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import whole_number
from mcengine.errors import InputError, suggest

Value: TypeAlias = bool | int | float | str | tuple["Value", ...]

MAX_CELLS = 1_000_000
_EXACT = 2**53  # coordinates are floats, which hold whole numbers up to here


def scalar(name: str, value: Any) -> Value:
    """`100`, `100.0` and NumPy's versions of them all become `100`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and math.isnan(value):
        raise InputError(f"'{name}' holds nan, which cannot label a result. Give a number.")
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) <= _EXACT else value
    if isinstance(value, int) and abs(value) > _EXACT:
        raise InputError(f"'{name}' holds {value}, but whole numbers go up to 2**53. Give it as text.")
    if isinstance(value, int | str):
        return value
    if is_sequence(value) or isinstance(value, Mapping):
        remedy = "Make an axis of cases, and give a vector as { value = [1, 2] }."
    else:
        remedy = "Give it a name as text, and look the name up in the study."
    raise InputError(f"'{name}' holds {value!r}, which is not a number, text or true/false. {remedy}")


def constant(name: str, value: Any) -> Value:
    """A single value, or a vector written as `{ value = [...] }`."""
    if isinstance(value, Mapping) and set(value) == {"value"}:
        return vector(name, value["value"])
    return scalar(name, value)


def vector(name: str, value: Any) -> Value:
    return tuple(vector(name, item) for item in value) if is_sequence(value) else scalar(name, value)


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (np.ndim(value) > 0 and hasattr(value, "tolist"))


def kind_of(value: Value) -> str:
    return {bool: "true/false", int: "number", float: "number"}.get(type(value), "text")


def written(value: Value) -> Any:
    """The inverse of `constant`."""
    return {"value": value} if isinstance(value, tuple) else value


def column(values: Sequence[Any], may_have_gaps: bool = False) -> NDArray[Any]:
    """Numbers are always floats, so that an axis of whole numbers can gain 0.5. Vectors are JSON text."""
    kinds = set(map(type, values))
    if any(issubclass(kind, str | tuple) for kind in kinds):
        return np.array([v if isinstance(v, str) else "" if v is None else json.dumps(v) for v in values], object)
    return np.array(values, bool if kinds == {bool} and not may_have_gaps else float)


def equals_default(value: Value, default: Any) -> bool:
    if type(value) is type(default) and not isinstance(value, tuple):
        return bool(value == default)
    if not isinstance(default, int | float | tuple | list | np.generic | np.ndarray):
        return False
    try:
        return repr(value) == repr(vector("", default))
    except InputError:
        return False


def expand_range(name: str, table: Mapping[str, Any]) -> list[float]:
    """Values from `start` to `stop` inclusive, in decimal arithmetic so that 0.3 is 0.3."""
    keys = ["start", "stop", "num", "step"]
    for key in table:
        if key not in keys:
            raise InputError(
                f"'{name}' has the key '{key}', which a range does not. {suggest(key, [*keys, 'value'])} "
                f"For an axis of cases, give each case a table: [grid.{name}.LABEL]."
            )
    if set(table) not in ({"start", "stop", "num"}, {"start", "stop", "step"}):
        raise InputError(f"The range '{name}' needs start, stop, and either num or step.")
    start, stop = (_decimal(f"{name}.{key}", table[key]) for key in ("start", "stop"))
    if "num" in table:
        count = whole_number(f"{name}.num", table["num"], 1, MAX_CELLS)
        step = (stop - start) / max(count - 1, 1)
    else:
        step = _decimal(f"{name}.step", table["step"])
        if step == 0 or not 0 <= (stop - start) / step < MAX_CELLS:
            raise InputError(f"{name}.step must lead from start to stop in under {MAX_CELLS:,} steps.")
        count = (stop - start) // step + 1
    scale = math.lcm(start.denominator, step.denominator)
    first, stride = int(start * scale), int(step * scale)
    return [(first + i * stride) / scale for i in range(count)]


def _decimal(name: str, value: Any) -> Fraction:
    number = scalar(name, value)
    if kind_of(number) != "number" or number in (math.inf, -math.inf):
        raise InputError(f"{name} = {value!r} is not valid: give a finite number.")
    return Fraction(str(number))
