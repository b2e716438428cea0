"""Everything of the user's that a study reaches: functions, classes, globals and their values."""

import contextlib
import dis
import functools
import importlib
import importlib.util
import io
import logging
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcengine.sweep.code.source import digest, function_text, is_local, is_local_file, masked

_LONGEST_VALUE = 200
_CLASS_BOOKKEEPING = ("_abc_impl", "model_config", "model_fields", "model_computed_fields")


class Fingerprint:
    """`items` describes each thing reached, by name. `modules` are the user's own that hold them, and
    `libraries` the installed packages that they use.

    `package` is the study's installed package, if any, whose code counts as the user's too.
    """

    def __init__(self, package: str = "") -> None:
        self.items: dict[str, str] = {}
        self.modules: dict[str, ModuleType] = {}
        self.libraries: set[str] = set()
        self._package = package
        self._seen: dict[int, tuple[Any, str]] = {}

    def add(self, name: str, value: Any, names: frozenset[str] = frozenset()) -> None:
        text = self._describe(value, names)
        if text != name:
            self._record(name, text)

    def _record(self, name: str, text: str) -> None:
        while self.items.setdefault(name, text) != text:  # two modules may use one name
            name += "'"

    def _describe(self, value: Any, names: frozenset[str]) -> str:
        """`names` are the attributes that the code in hand may look up on a module."""
        if value is None or (isinstance(value, bool | int | float | complex) and type(value).__module__ == "builtins"):
            return repr(value)
        if type(value) in (str, bytes):
            return masked(value)
        if isinstance(value, ModuleType):
            return self._module(value, names)
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, getattr(type(value), "__name__", ""))  # what a cycle sees
            text = self._composite(value, names)
            if len(text) > _LONGEST_VALUE:
                text = f"<{type(value).__name__} {digest(text.encode())}>"
            self._seen[id(value)] = (value, text)
        return self._seen[id(value)][1]

    def _composite(self, value: Any, names: frozenset[str]) -> str:
        describe = functools.partial(self._describe, names=names)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, MethodType):
            return f"{describe(value.__self__)}.{describe(value.__func__)}"
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return repr(value.item())
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and type(value) is np.ndarray:
            return f"<{value.dtype} array {value.shape} {digest(np.ascontiguousarray(value))}>"
        if type(value) in (list, tuple):
            return f"[{', '.join(map(describe, value))}]"
        if type(value) in (set, frozenset):
            return f"{{{', '.join(sorted(map(describe, value)))}}}"
        if type(value) is dict:
            return f"{{{', '.join(f'{describe(k)}: {describe(v)}' for k, v in value.items())}}}"
        for wrapped in ("py_func", "__wrapped__", "pyfunc", "fget", "func"):  # Numba, caches, np.vectorize
            inner = None if isinstance(value, functools.partial) else _attribute(value, wrapped)
            if callable(inner) and not self._is_own(type(value).__module__):
                return describe(inner)
        return f"{describe(type(value))}{describe(_state(value))}"

    def _function(self, function: FunctionType) -> str:
        name, code = function.__code__.co_name, function.__code__
        closure = {}
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not yet assigned
                closure[variable] = cell.cell_contents
        if not self._is_own(function.__globals__.get("__name__")):
            inner = [self._describe(v, frozenset()) for v in closure.values() if isinstance(v, FunctionType)]
            return f"{(function.__module__ or '').partition('.')[0]}.{function.__name__}{''.join(inner)}"
        self._seen[id(function)] = (function, name)
        text = function_text(code)
        self._record(name, text)
        names = frozenset(name for inner in _nested(code) for name in inner.co_names)
        reached = {key: function.__globals__[key] for key in _globals_read(code) if key in function.__globals__}
        defaults = dict(
            zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        )
        for key, value in (defaults | (function.__kwdefaults__ or {}) | closure).items():
            self.add(f"{name}.{key}", value, names)
        for key, value in reached.items():
            self.add(key, value, names)
        for module in self._imported_inside(function):
            self._module(module, names)
        return f"<lambda {digest(text.encode())}>" if name == "<lambda>" else name

    def _class(self, cls: type) -> str:
        if not self._is_own(cls.__module__):
            return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
        self._seen[id(cls)] = (cls, cls.__name__)
        bases = ", ".join(self._describe(base, frozenset()) for base in cls.__bases__)
        self._record(cls.__name__, f"class {cls.__name__}({bases})")
        for name, member in vars(cls).items():
            is_special = name.startswith("__") or name in _CLASS_BOOKKEEPING
            is_written = isinstance(member, FunctionType) and not member.__code__.co_filename.startswith("<s")
            if (is_written and not hasattr(member, "__wrapped__")) or not is_special:
                self.add(f"{cls.__name__}.{name}", member)
        return cls.__name__

    def _module(self, module: ModuleType, names: frozenset[str]) -> str:
        visit = hash((id(module), names))
        if self._is_own(module.__name__) and visit not in self._seen:
            self._seen[visit] = (module, "")
            members = {name: value for name, value in vars(module).items() if not name.startswith("__")}
            looks_up_by_text = names & {"getattr", "vars", "__dict__"}
            for name in sorted(members if looks_up_by_text else names & members.keys()):
                self.add(name, members[name], names)
        return f"module {module.__name__}"

    def _is_own(self, module_name: str | None) -> bool:
        module = sys.modules.get(module_name or "")
        if not is_local(module):
            top = str(module_name).partition(".")[0]
            self.libraries.add(top)
            return top == self._package
        if module is not None and module_name != "__main__":
            self.modules[module.__name__] = module
        return True

    def _imported_inside(self, function: FunctionType) -> Iterator[ModuleType]:
        """The user's modules that the function imports only when it runs."""
        for name in imported_names(function.__code__, function.__globals__.get("__package__")):
            top = name.partition(".")[0]
            with contextlib.suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(top)
                places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
                if top == self._package or any(place and is_local_file(place) for place in places):
                    yield from (importlib.import_module(top), importlib.import_module(name))
                elif spec is not None:
                    self.libraries.add(top)


def imported_names(code: CodeType, package: str | None) -> Iterator[str]:
    """The absolute names of what `code` imports. Some may be attributes rather than modules."""
    for inner in _nested(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME" and (package or not level.argval):
                name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                yield from (name, *(f"{name}.{member}" for member in members.argval or ()))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _globals_read(code: CodeType) -> list[str]:
    steps = (step for inner in _nested(code) for step in dis.get_instructions(inner))
    return sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})


def _attribute(value: Any, name: str) -> Any:
    try:
        return object.__getattribute__(value, name)
    except AttributeError:
        return None


def _state(value: Any) -> Any:
    """What pickle would save of an object. Files, loggers and NumPy's global generator have no say."""
    if isinstance(value, io.IOBase | logging.Logger) or value is np.random.mtrand._rand:
        return []
    if isinstance(value, Mapping) and not hasattr(value, "__dict__"):
        return dict(value)
    try:
        parts = value.__reduce_ex__(4)
    except Exception:  # locks and the like
        return []
    if isinstance(parts, str):
        return [parts]
    return [list(part) if isinstance(part, Iterator) else part for part in parts[1:] if part is not None]
