"""A study as bytes that a worker can load without the user's files."""

import contextlib
import functools
import importlib.abc
import importlib.util
import io
import linecache
import marshal
import pickle
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from mcengine.errors import InputError
from mcengine.experiment.study import Study
from mcengine.provenance.fingerprint import Fingerprint, imported_names
from mcengine.provenance.objects import GLOBAL_GENERATORS, is_cached
from mcengine.provenance.source import is_local


@dataclass(frozen=True)
class SerializedStudy:
    pickled: bytes
    """The user's functions and globals go by value, as they are now."""
    sources: dict[str, tuple[str, str]]
    """File name and text of the user's modules, for imports that happen while the study runs."""
    folder: str | None
    libraries: tuple[str, ...]
    """The installed packages that the study's numbers depend on."""
    files: frozenset[str]
    """The files that hold its code."""

    def open(self) -> tuple[Study, dict[str, Any]]:
        """The study, and the generators in it by name. If there are sources, this changes how the process imports."""
        if self.sources:
            sys.meta_path.insert(0, _SourceFinder(self.sources))
        for file, text in self.sources.values():
            linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        if self.folder is not None and self.folder not in sys.path:
            sys.path.append(self.folder)
        study, generators, hidden_globals = pickle.loads(self.pickled)
        for function, values in hidden_globals:
            function.__globals__.update(values | function.__globals__)
        return study, generators


def pack(study: Study, reach: Fingerprint, folder: Path | None) -> SerializedStudy:
    modules = list(reach.modules.values())
    by_value = [m for m in modules if m.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    buffer = io.BytesIO()
    with contextlib.ExitStack() as registered:
        for module in by_value:
            cloudpickle.register_pickle_by_value(module)
            registered.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(buffer).dump((study, reach.generators, list(reach.hidden_globals.items())))
        except Exception as error:
            raise InputError(
                f"The study cannot be sent to workers: {error}. Create open files, locks and connections "
                "inside the function."
            ) from None
    libraries = {"mcengine", "numpy", *study.libraries, *reach.libraries} - set(sys.stdlib_module_names)
    sources = _sources(modules)
    files = frozenset({*reach.files, *(file for file, _ in sources.values())})
    return SerializedStudy(buffer.getvalue(), sources, str(folder) if folder else None, tuple(sorted(libraries)), files)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        for name, generator in GLOBAL_GENERATORS.items():  # a copy would escape the seeding of each replication
            if value is generator:
                return _global_generator, (name,)
        if type(value) is functools.cached_property:  # which holds a lock before Python 3.12
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        # Pickle saves a cached function by name, which a worker could not look up.
        if is_cached(value) and is_local(sys.modules.get(value.__module__)):
            return _Cached, (), (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _global_generator(name: str) -> Any:
    return GLOBAL_GENERATORS[name]


class _Cached:
    """A cached function that exists before its state does, so that it may call itself."""

    def __setstate__(self, state: tuple[Any, dict[str, Any]]) -> None:
        function, settings = state
        self._function = functools.lru_cache(**settings)(function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self._function.__get__(instance, _)


def _sources(modules: Iterable[ModuleType]) -> dict[str, tuple[str, str]]:
    """The text of these modules, their packages, and the user's other modules that they import."""
    sources: dict[str, tuple[str, str]] = {}
    waiting = [module.__name__ for module in modules]
    while waiting:
        name = waiting.pop()
        module = sys.modules.get(name)
        if name in sources or name == "__main__" or module is None or not is_local(module):
            continue
        file = module.__dict__.get("__file__") or f"{name}/__init__.py"
        sources[name] = (file, "".join(linecache.getlines(file)))
        waiting += [name.rpartition(".")[0]]
        waiting += imported_names(compile(sources[name][1], file, "exec"), module.__package__)
    return sources


class _SourceFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, sources: dict[str, tuple[str, str]]) -> None:
        self._sources = sources

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname not in self._sources:
            return None
        file = Path(self._sources[fullname][0])
        folders = [str(file.parent)] if file.name == "__init__.py" else None
        return importlib.util.spec_from_file_location(fullname, file, loader=self, submodule_search_locations=folders)

    def exec_module(self, module: ModuleType) -> None:
        file, text = self._sources[module.__name__]
        exec(compile(text, file, "exec"), vars(module))
