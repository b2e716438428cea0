"""Checks of users' numbers, all of which fail with an `InputError`."""

import contextlib
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcengine.errors import InputError, suggest

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]

MAX_SAMPLE_SIZE = 10_000_000


def is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """Return `value` as an int. `100.0` is a whole number, and `True` is not."""
    if not (is_real(value) and least <= value <= most and value == int(value)):
        shown = value.item() if isinstance(value, np.generic) else value
        raise InputError(f"{name} = {shown!r} is not valid: give a whole number from {least} to {most:,}.")
    return int(value)


def finite_number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and least <= float(value) <= most):
        span = f" from {least:g} to {most:g}" if math.isfinite(most) else ""
        raise InputError(f"{name} = {value!r} is not valid: give a finite number{span}.")
    return float(value)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    if value not in (known := list(choices)):
        raise InputError(f"{name} = {value!r} is not known. {suggest(value, known)}")
    return str(value)


def numeric(name: str, values: ArrayLike) -> Floats:
    """Return `values` as an array of floats."""
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only ({error}).") from None


def finite_sample(name: str, values: ArrayLike, least: int = 2) -> Floats:
    """Return `values` as one sample of at least `least` finite numbers."""
    sample = numeric(name, values)
    if sample.ndim != 1:
        raise InputError(f"{name} must be one flat list of numbers, but its shape is {sample.shape}.")
    if sample.size < least:
        raise InputError(f"{name} is too small: give at least {least} values, not {sample.size}.")
    if not np.isfinite(sample).all():
        position = int(np.argmin(np.isfinite(sample)))
        raise InputError(f"{name}[{position}] is {sample[position]}. Remove the values that are not finite.")
    return sample


def confidence_level(level: Any) -> float:
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise InputError(f"level = {level!r} is not valid: give a share between 0 and 1, such as 0.95.")
    return float(level)


def pick(name: str, wanted: Any, values: Sequence[Any]) -> Any:
    """The value on an axis that `wanted` means. It may be text that was typed on a command line."""
    meant = wanted
    if isinstance(wanted, str) and not isinstance(values[0], str):
        with contextlib.suppress(ValueError):
            meant = float({"true": "1", "false": "0"}.get(wanted.lower(), wanted))
    if meant not in values:
        raise InputError(f"{name} = {wanted} is not in the store. {suggest(wanted, values)}")
    return values[values.index(meant)]
