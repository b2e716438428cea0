"""Everything of the user's that a study reaches: functions, classes, globals and their values."""

import contextlib
import dis
import functools
import importlib
import importlib.util
import os
import random
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcengine._random.global_generators import fixed_for_import
from mcengine.provenance.objects import field_defaults, has_no_say, is_importable, is_written, state, unwrapped
from mcengine.provenance.source import (
    digest,
    function_text,
    is_local,
    is_local_file,
    masked,
    names_in_text,
    nested_code,
)

_LONGEST_VALUE = 200
_MOST_TEXTS = 2000
_DECLARATION = "mcengine_declaration"
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_LOOKUPS_BY_TEXT = {"getattr", "vars", "__dict__"}
_CLASS_BOOKKEEPING = ("_abc_impl", "model_config", "model_fields", "model_computed_fields")


class Fingerprint:
    """`items` describes each thing reached, by name. `modules` are the user's own that hold them, and
    `libraries` the installed packages that they use.

    `package` is the study's installed package, if any, whose code counts as the user's too. `paths` says how an
    earlier fingerprint described each absolute path, by its way from `folder`, which may have moved since.
    """

    def __init__(self, package: str = "", folder: Path | None = None, paths: Mapping[str, str] | None = None) -> None:
        self.items: dict[str, str] = {}
        self.modules: dict[str, ModuleType] = {}
        self.libraries: set[str] = set()
        self.files: set[str] = set()
        """Those that hold the user's functions."""
        self.texts: dict[str, None] = {}
        """The strings and paths that it reaches, some of which may name files."""
        self.generators: dict[str, Any] = {}
        self.paths: dict[str, str] = {}
        """How `items` describes each absolute path, by a digest of its way from `folder`."""
        self.may_keep_state = False
        """Whether it reaches a cache, an empty container or a `global` statement."""
        self.homes: dict[str, str] = {}
        """The module in which each item was found."""
        self.hidden_globals: dict[FunctionType, dict[str, Any]] = {}
        """Globals that a function needs, and that pickling it would leave behind."""
        self._package, self._folder, self._earlier_paths = package, folder, paths or {}
        self._adding, self._is_stock = "", False
        self._functions: dict[int, FunctionType] = {}
        """One for each namespace, by its id."""
        self._attributes: set[str] = set()
        self._held_modules: dict[str, ModuleType] = {}
        self._seen: dict[int, tuple[Any, str]] = {}

    def add(self, name: str, value: Any, names: frozenset[str] = frozenset()) -> None:
        self.may_keep_state |= hasattr(type(value), "cache_clear") or (
            isinstance(value, dict | list | set) and not value
        )
        outer, self._adding = self._adding, name
        text = self._describe(value, names)
        self._adding = outer
        if text != name:
            self._record(name, text)

    def finish(self) -> None:
        """Add what is reached by name. A module may be handed on, so what any function looks up counts on each."""
        while True:
            known = len(self.items)
            for function in list(self._functions.values()):
                self._add_named_in_text(function)
            for module in list(self._held_modules.values()):
                self._module(module, frozenset(self._attributes - _LOOKUPS_BY_TEXT))
            if len(self.items) == known:
                return

    def _record(self, name: str, text: str) -> None:
        while self.items.setdefault(name, text) != text:  # two modules may use one name
            name += "'"

    def _describe(self, value: Any, names: frozenset[str]) -> str:
        """`names` are the attributes that the code in hand may look up on a module."""
        if value is None or (isinstance(value, bool | int | float | complex) and type(value).__module__ == "builtins"):
            return repr(value)
        if type(value) is bytes:
            return masked(value)
        if type(value) is str:
            return self._text(value, masked(value))
        if isinstance(value, ModuleType):
            return self._module(value, names)
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, getattr(type(value), "__name__", ""))  # what a cycle sees
            text = self._composite(value, names)
            if isinstance(value, PurePath):
                text = self._text(str(value), text)
            if isinstance(value, _GENERATORS) and not has_no_say(value):
                self.generators[f"{self._adding}'" if self._adding in self.generators else self._adding] = value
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
        if wrapper := unwrapped(value):
            self._is_own(type(value).__module__)  # which notes its library
            inner, settings = wrapper
            settings = {name: setting for name, setting in settings.items() if setting}
            return describe(inner) + (describe(settings) if settings else "")
        return f"{describe(type(value))}{describe(state(value))}"

    def _text(self, text: str, description: str) -> str:
        """Note a text. A path that has only moved with the project is described as it was before."""
        if len(self.texts) < _MOST_TEXTS and len(text) < 1000:
            self.texts[text] = None
        if self._folder is None or len(self.paths) >= _MOST_TEXTS:
            return description
        if text.startswith("/"):
            way = os.path.relpath(text, self._folder)
        elif f"{self._folder}/" in text:  # as in a command
            way = text.replace(f"{self._folder}/", "/")
        else:
            return description
        key = masked(way + description[:5])  # a Path and a string may have one way
        if description not in self._earlier_paths.values():
            description = self._earlier_paths.get(key, description)
        self.paths[key] = description
        return description

    def _function(self, function: FunctionType) -> str:
        name, code = function.__code__.co_name, function.__code__
        closure = {}
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not yet assigned
                closure[variable] = cell.cell_contents
        if not self._is_own(function.__globals__.get("__name__")):
            return self._library_function(function, list(closure.values()))
        self._seen[id(function)] = (function, name)
        text = function_text(code)
        self._record(name, text)
        self.homes[name] = str(function.__module__)
        self.files.add(code.co_filename)
        self.may_keep_state |= any(step.opname == "STORE_GLOBAL" for step in dis.get_instructions(code))
        if id(function.__globals__) not in self._functions or _looks_up_by_name(code):
            self._functions[id(function.__globals__)] = function
        for constant in _texts_in(code):
            self._text(constant, masked(constant))
        names = frozenset(name for inner in nested_code(code) for name in inner.co_names)
        self._attributes |= names
        reached = {key: function.__globals__[key] for key in _globals_read(code) if key in function.__globals__}
        defaults = dict(
            zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        )
        attributes = {k: v for k, v in vars(function).items() if not k.startswith("__") and k != _DECLARATION}
        for key, value in (attributes | defaults | (function.__kwdefaults__ or {}) | closure).items():
            self.add(f"{name}.{key}", value, names)
        for key, value in reached.items():
            self.homes.setdefault(key, str(function.__module__))
            self.add(key, value, names)
        for module in self._imported_inside(function):
            self._module(module, names)
        return f"<lambda {digest(text.encode())}>" if name == "<lambda>" else name

    def _library_function(self, function: FunctionType, closure: list[Any]) -> str:
        """Its version says all about it, unless the library has made it from the user's values."""
        is_generated_method = function.__qualname__ == self._adding and not hasattr(function, "__wrapped__")
        was_stock = self._is_stock
        self._is_stock |= is_importable(function) or is_generated_method or self._adding.endswith(".__hash__")
        held = [value for value in closure if isinstance(value, FunctionType)]
        if not self._is_stock:
            held += [value for value in closure if not isinstance(value, FunctionType)]
            held += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        inner = "".join(self._describe(value, frozenset()) for value in held)
        self._is_stock = was_stock
        return f"{(function.__module__ or '').partition('.')[0]}.{function.__name__}{inner}"

    def _add_named_in_text(self, function: FunctionType) -> None:
        """A formula, a query or `eval` looks up globals that the function's code never names."""
        names = {name for text in self.texts for name in names_in_text(text)}
        looks_up_any = _looks_up_by_name(function.__code__)
        for name, value in list(function.__globals__.items()):
            is_own_function = isinstance(value, FunctionType) and value.__globals__ is function.__globals__
            if name in names or (looks_up_any and is_own_function):
                self.add(name, value)
            elif value is not np:  # which a formula in the grid may need
                continue
            self.hidden_globals.setdefault(function, {})[name] = value

    def _class(self, cls: type) -> str:
        if not self._is_own(cls.__module__):
            return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
        self._seen[id(cls)] = (cls, cls.__name__)
        bases = ", ".join(self._describe(base, frozenset()) for base in cls.__bases__)
        self._record(cls.__name__, f"class {cls.__name__}({bases})")
        for name, member in vars(cls).items():
            is_special = name.startswith("__") or name in _CLASS_BOOKKEEPING
            if not is_special or is_written(member):
                self.add(f"{cls.__name__}.{name}", member)
        for name, default in field_defaults(cls).items():
            self.add(f"{cls.__name__}.{name}", default)
        if self._is_own(type(cls).__module__):
            self._class(type(cls))
        return cls.__name__

    def _module(self, module: ModuleType, names: frozenset[str]) -> str:
        visit = hash((id(module), names))
        if self._is_own(module.__name__) and visit not in self._seen:
            self._held_modules[module.__name__] = module
            self._seen[visit] = (module, "")
            members = {name: value for name, value in vars(module).items() if not name.startswith("__")}
            looks_up_by_text = names & _LOOKUPS_BY_TEXT
            for name in sorted(members if looks_up_by_text else names & members.keys()):
                self.homes.setdefault(name, module.__name__)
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
                    yield from map(_imported, (top, name))
                elif spec is not None:
                    self.libraries.add(top)


def _imported(name: str) -> ModuleType:
    with fixed_for_import():
        return importlib.import_module(name)


def imported_names(code: CodeType, package: str | None) -> Iterator[str]:
    """The absolute names of what `code` imports. Some may be attributes rather than modules."""
    for inner in nested_code(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME" and (package or not level.argval):
                name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                yield from (name, *(f"{name}.{member}" for member in members.argval or ()))


def _texts_in(code: CodeType) -> Iterator[str]:
    for inner in nested_code(code):
        for constant in inner.co_consts:
            group = constant if isinstance(constant, tuple | frozenset) else (constant,)
            yield from (text for text in group if isinstance(text, str))


def _globals_read(code: CodeType) -> list[str]:
    steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
    return sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})


def _looks_up_by_name(code: CodeType) -> bool:
    return not {"eval", "globals"}.isdisjoint(_globals_read(code))
