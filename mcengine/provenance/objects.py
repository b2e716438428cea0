"""What of an object counts as its state, through wrappers and generated code."""

import dataclasses
import functools
import inspect
import io
import logging
import random
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import numpy as np

from mcengine.provenance.source import is_local

_CACHED_FUNCTION = type(functools.cache(len))
GLOBAL_GENERATORS = {"numpy": np.random.random.__self__, "python": random.random.__self__}  # type: ignore[attr-defined]
"""Frozen SciPy distributions hold the first, and names such as `from random import gauss` are their methods."""


def unwrapped(value: Any) -> tuple[Any, dict[str, Any]] | None:
    """The function inside a wrapper whose own state is a cache, and the settings that may change its values."""
    kind = f"{type(value).__module__}.{type(value).__name__}"
    if kind.startswith("numba.") and hasattr(value, "py_func"):
        options = getattr(value, "targetoptions", {})
        return value.py_func, {name: options.get(name) for name in ("fastmath", "error_model", "parallel")}
    if kind.startswith("numba.") and hasattr(value, "__wrapped__"):
        return value.__wrapped__, {}
    if isinstance(value, np.vectorize):
        return value.pyfunc, {name: getattr(value, name) for name in ("otypes", "excluded", "signature")}
    if type(value) is property:
        return value.fget, {"set": value.fset, "delete": value.fdel}
    if type(value) is functools.cached_property:
        return value.func, {}
    if type(value) in (staticmethod, classmethod, type(np.mean)) or is_cached(value):
        return value.__wrapped__, {}
    return None


def is_importable(function: FunctionType) -> bool:
    """Whether a library offers the function under its name, so that its version says all about it."""
    found: Any = sys.modules.get(function.__module__ or "")
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    found = getattr(found, "__func__", found)
    return function in (found, inspect.unwrap(found)) and not is_local(sys.modules.get(function.__module__ or ""))


def is_written(member: Any) -> bool:
    """Whether a special method is the user's, under any decorators, rather than made by `dataclass` or the like."""
    function = inspect.unwrap(member) if callable(member) or isinstance(member, classmethod) else None
    if not isinstance(function, FunctionType):
        return False
    made_by = function.__code__.co_qualname, function.__globals__.get("__name__", "")
    return not any(name.startswith(("__create_fn__", "namedtuple_")) for name in made_by)


def field_defaults(cls: type) -> dict[str, Any]:
    """Those of a dataclass or a pydantic model, which need not be attributes of the class."""
    if dataclasses.is_dataclass(cls):
        pairs = ((one.name, value) for one in dataclasses.fields(cls) for value in (one.default, one.default_factory))
        return {name: value for name, value in pairs if value is not dataclasses.MISSING}
    fields = getattr(cls, "model_fields", {}) if hasattr(cls, "__pydantic_complete__") else {}
    own = (name for name in fields if name in inspect.get_annotations(cls) and not fields[name].is_required())
    return {name: fields[name].default_factory or fields[name].default for name in own}


def has_no_say(value: Any) -> bool:
    return isinstance(value, io.IOBase | logging.Logger) or any(value is one for one in GLOBAL_GENERATORS.values())


def state(value: Any) -> Any:
    """What goes to the workers of an object. Files, loggers and the global generators have no say."""
    if has_no_say(value):
        return []
    if isinstance(value, Mapping) and not hasattr(value, "__dict__"):
        return dict(value)
    try:
        parts = value.__reduce_ex__(4)
    except Exception:  # patterns, views of dicts and others have a reducer elsewhere; locks have none
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        if reducer is None or isinstance(value, CodeType | np.ufunc):
            return [value.__name__] if isinstance(value, np.ufunc) else []
        parts = reducer(value)
    if isinstance(parts, str):
        return [parts]
    return [list(part) if isinstance(part, Iterator) else part for part in parts[1:] if part is not None]


def is_cached(value: Any) -> bool:
    """Whether `functools.cache` or `lru_cache` made it."""
    return type(value) is _CACHED_FUNCTION
