"""From the `study` of an experiment to something that can run and be recognised again."""

import contextlib
import importlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from mcengine._random.global_generators import fixed_for_import
from mcengine.errors import InputError, suggest
from mcengine.experiment.function import FunctionStudy
from mcengine.experiment.interpreter import InterpreterSettings
from mcengine.experiment.notes import Note
from mcengine.experiment.study import Study
from mcengine.provenance.fingerprint import Fingerprint
from mcengine.provenance.shipping import SerializedStudy, pack
from mcengine.provenance.source import is_local

ENTRY_POINTS = "mcengine.studies"


@dataclass(frozen=True)
class LoadedStudy:
    study: Study
    name: str
    """A built-in's name, `file.py:function` without its folder, or `module:function`."""
    folder: Path | None
    """Where its file and neighbours are."""
    fingerprint: Fingerprint
    serialized: SerializedStudy
    project: Path = field(default_factory=Path.cwd)
    """The folder that the names of its input files start from."""

    @property
    def code(self) -> dict[str, str]:
        """The user's code that it reaches. A built-in study has a version instead."""
        return self.fingerprint.items


def load_study(reference: Any, folder: Path, paths: Mapping[str, str] | None = None) -> LoadedStudy:
    """`folder` is where a file or module named in `reference` is looked for. `paths` are a store's."""
    if not isinstance(reference, str):
        module = sys.modules.get(getattr(reference, "__module__", ""))
        file = getattr(module, "__file__", None)
        is_importable = file and module and is_local(module) and module.__name__ != "__main__"
        name = f"{module and module.__name__}:{getattr(reference, '__qualname__', '<object>')}"
        return _users_study(reference, name, _import_root(module) if module and is_importable else None, paths)
    if ":" not in reference:
        return _built_in(reference.strip())
    with imported("study", reference, folder) as (found, name, home):
        return _users_study(found, name, home, paths)


@contextlib.contextmanager
def imported(kind: str, reference: str, folder: Path) -> Iterator[tuple[Any, str, Path]]:
    """What `file.py:name` or `module:name` refers to, that name without any folder, and the folder."""
    source, _, attribute = reference.strip().rpartition(":")
    if source.endswith(".py"):
        file = (folder / source).resolve()
        folder, source = file.parent, file.name
    with importing_from(folder.resolve()):
        with fixed_for_import():
            module = _import(kind, source, folder.resolve())
        if not hasattr(module, attribute):
            defined = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
            raise InputError(f"{source} has no {kind} '{attribute}'. {suggest(attribute, defined)}")
        yield getattr(module, attribute), f"{source}:{attribute}", folder.resolve()


@contextlib.contextmanager
def importing_from(folder: Path | None) -> Iterator[None]:
    """Make a folder's files importable, and forget them afterwards so that edits are seen next time."""
    if folder is None:
        yield
        return
    known, wrote_bytecode = dict(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # cached bytecode misses an edit within the same second
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for name, module in list(sys.modules.items()):
            if known.get(name) is not module and isinstance(module, ModuleType) and is_local(module):
                del sys.modules[name]
                sys.modules.update({name: known[name]} if name in known else {})
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote_bytecode


def _import_root(module: ModuleType) -> Path:
    file = Path(str(module.__file__)).resolve()
    depth = module.__name__.count(".") + (file.name == "__init__.py")
    return file.parents[min(depth, len(file.parents) - 1)]


def _built_in(name: str) -> LoadedStudy:
    known = importlib.metadata.entry_points(group=ENTRY_POINTS)
    if name not in known.names:
        raise InputError(
            f"study = '{name}' is not known. {suggest(name, sorted(known.names))} "
            'For a function of your own, write "file.py:function".'
        )
    study = _as_study(known[name].load())
    return LoadedStudy(study, name, None, Fingerprint(), pack(study, Fingerprint(), None))


def _import(kind: str, source: str, folder: Path) -> ModuleType:
    file = folder / source
    if source.endswith(".py") and not file.is_file():
        hint = " Its path starts at the experiment's folder." if kind == "study" else ""
        raise InputError(f"The {kind}'s file {file} does not exist.{hint}")
    try:
        if not source.endswith(".py"):
            return importlib.import_module(source)
        shadows_a_library = file.stem in sys.modules and not is_local(sys.modules[file.stem])
        name = f"{file.stem}_study" if shadows_a_library else file.stem
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        note = Note.of(error)
        place = note.traceback.rpartition("  File ")[2].partition("\n")[0]
        where = f" ({place})" if ".py" in place else ""
        raise InputError(f"Importing the {kind} from {source} failed{where}: {note.error}") from None
    return module


def _as_study(found: Any) -> Study:
    if isinstance(found, type) and issubclass(found, Study):
        return found()
    if isinstance(found, Study):
        return found
    if not callable(found):
        raise InputError(f"study = {found!r:.60} is not valid: give a function, or the name of a study.")
    return FunctionStudy(found)


def _users_study(found: Any, name: str, folder: Path | None, paths: Mapping[str, str] | None) -> LoadedStudy:
    study = _as_study(found)
    home = getattr(getattr(found, "func", found), "__module__", None) or ""
    script = getattr(sys.modules.get(home), "__file__", None) if home == "__main__" else None
    project = folder or (Path(script).resolve().parent if script else Path.cwd())
    fingerprint = Fingerprint("" if home.startswith("mcengine.") else home.partition(".")[0], project, paths)
    if isinstance(study, FunctionStudy):
        fingerprint.add("study", study.function)
        if study.declared.per_cell is not None:
            fingerprint.add("per_cell", study.declared.per_cell)
    else:
        fingerprint.add("study", study)
    fingerprint.finish()
    settings = InterpreterSettings.now(fingerprint.files)
    if isinstance(study, FunctionStudy) and settings != InterpreterSettings():
        study.settings, fingerprint.items["settings"] = settings, settings.description()
    return LoadedStudy(study, name, folder, fingerprint, pack(study, fingerprint, folder), project)
