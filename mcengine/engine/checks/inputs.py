"""A study's files and libraries: how they differ from a store's, and what a run finds out about them."""

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcengine.errors import InputError, Unsound
from mcengine.executors.workers import Workers
from mcengine.experiment.grid import Grid
from mcengine.experiment.notes import anonymous
from mcengine.provenance import input_files
from mcengine.provenance.input_files import FileAccess, Project, Stamp, Use, absolute, place_of, shown
from mcengine.provenance.libraries import version_of, versions_of_modules
from mcengine.provenance.loading import LoadedStudy
from mcengine.store.record import InputFile, Inputs, Record

MAX_FILES = 100_000
_MOST_WRITTEN = 200
_NEW_IN_PYTHON = {None, "dataclasses._replace"}  # from 3.13, every dataclass has this method


@dataclass
class Changes:
    """How a study differs from what a store remembers of it."""

    inputs: Inputs
    """As they are now."""
    code: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)
    unfound: dict[str, InputFile] = field(default_factory=dict)
    """Files that are gone, or that only the running study can find."""
    appeared: list[str] = field(default_factory=list)
    """Files that the code names, and that the store has never seen."""
    is_unknown: bool = False
    """Whether the store remembers no inputs at all."""

    @property
    def file_names(self) -> list[str]:
        return list(dict.fromkeys(map(shown, self.files)))

    @property
    def need_consent(self) -> bool:
        return bool(self.code or self.files)

    @property
    def need_full_replay(self) -> bool:
        return self.need_consent or bool(self.libraries) or self.is_unknown

    @property
    def need_replay(self) -> bool:
        return self.need_full_replay or bool(self.unfound or self.appeared)


def project_of(loaded: LoadedStudy, grid: Grid) -> Project:
    """With the files that the study declares, and those that its code or the grid names."""
    if not loaded.code:
        return Project(loaded.project)
    cases = (value for by_label in grid.cases.values() for case in by_label.values() for value in case.values())
    axes = (value for values in grid.axes.values() if isinstance(values[0], str) for value in values[:2000])
    texts = [
        *loaded.fingerprint.texts,
        *(value for value in (*grid.constants.values(), *cases, *axes) if isinstance(value, str)),
    ]
    named = input_files.existing(texts, [Path(), loaded.project])
    code = {absolute(file) for file in loaded.serialized.files}
    declared = tuple(path for given in loaded.study.depends_on for path in _declared(given, loaded.project))
    unique = {absolute(path): path for path in reversed(named) if absolute(path) not in code}
    return Project(loaded.project, tuple(unique.values()), declared)


def _declared(given: str, folder: Path) -> Iterator[Path]:
    path = Path(given).expanduser()
    path = next((one for one in (folder / path, path) if one.exists()), folder / path)
    if path.is_dir():
        yield from (path / input_files.EVERYTHING, *input_files.listed(path / input_files.EVERYTHING))
    elif path.is_file():
        yield path
    else:
        raise InputError(f"depends_on names '{given}', but there is no {path}. Correct the name.")


def changes_since(old: Record | None, loaded: LoadedStudy, project: Project) -> Changes:
    if not loaded.code:  # a built-in study has its version
        return Changes(Inputs())
    known = old.inputs if old else Inputs()
    changes = Changes(known, is_unknown=old is not None and not known.libraries)
    if old is not None:
        before, after = old.study.code, loaded.code
        differing = (name for name in before | after if before.get(name) != after.get(name))
        changes.code = [name for name in differing if {before.get(name), after.get(name)} != _NEW_IN_PYTHON]
    files = {}
    for name, entry in known.files.items():
        if (path := project.find(name, entry.place, entry.is_listing)) is None:
            changes.unfound[name] = entry
            continue
        files[name] = _as_it_is(path, entry)
        if not _is_same(entry.digest, files[name].digest, path):
            changes.files.append(name)
    for path in project.declared:
        if (name := project.name_of(str(path))) not in files and name not in known.written:
            files[name] = _as_it_is(path, InputFile("", place_of(path), path.name == input_files.EVERYTHING))
    if old is not None:
        places = {entry.place for entry in known.files.values()}
        names = (project.name_of(str(path)) for path in project.named if place_of(path) not in places)
        changes.appeared = [name for name in names if name not in files and name not in known.written]
    libraries = {name: version_of(name) for name in known.libraries}
    changes.libraries = [
        f"{name} {was} → {libraries[name] or 'not installed'}"
        for name, was in known.libraries.items()
        if libraries[name] != was
    ]
    present = {name: version for name, version in libraries.items() if version}
    if changes.code or not present:
        present |= versions_of_modules(set(loaded.serialized.libraries) - {"mcengine"})
    changes.inputs = Inputs(files, known.written, present, loaded.fingerprint.paths)
    return changes


def settle_unfound(changes: Changes, accesses: list[FileAccess]) -> None:
    """Once their witnesses have been replayed: any file of the same name that they used must be the same."""
    for name, entry in changes.unfound.items():
        namesakes = [
            one for one in accesses if Path(name).name == anonymous(Path(one.path).name) and one.use is not Use.WRITTEN
        ]
        if namesakes and entry.digest not in (_entry(one, entry).digest for one in namesakes):
            changes.files.append(name)


class InputLog:
    """Adds what the workers see to a store's inputs, and stops a run in which one of them changes."""

    def __init__(self, workers: Workers, project: Project, modules: tuple[str, ...]) -> None:
        self._workers, self._project = workers, project
        self._read, self._modules = 0, set(modules)
        self._declared = {project.name_of(str(path)) for path in project.declared}
        self._doubts: dict[str, int] = {}
        """Files that are only named and have changed, and how many more batches may show that the study wrote them."""

    @property
    def may_have_changed(self) -> bool:
        return bool(self._doubts)

    def updated(self, inputs: Inputs, batches: int = 0) -> Inputs:
        """`batches` have arrived since the last call."""
        if modules := self._workers.libraries - self._modules:
            self._modules |= modules
            inputs = replace(inputs, libraries=dict(sorted((versions_of_modules(modules) | inputs.libraries).items())))
        if news := self._workers.accesses[self._read :]:
            self._read += len(news)
            inputs = replace(inputs, files=dict(inputs.files), written=list(inputs.written))
            for access in news:
                self._add(access, inputs)
            if len(inputs.files) > MAX_FILES:
                raise InputError(f"The study reads over {MAX_FILES:,} files, which is the limit. Pack them into fewer.")
        self._doubts = {name: left - batches for name, left in self._doubts.items() if name in inputs.files}
        if overdue := [name for name, left in self._doubts.items() if left <= 0]:
            raise _changed_meanwhile(overdue[0])
        return inputs

    def finish(self) -> None:
        if self._doubts:
            raise _changed_meanwhile(next(iter(self._doubts)))

    def _add(self, access: FileAccess, inputs: Inputs) -> None:
        name, use = self._project.name_of(access.path), access.use
        known = inputs.files.get(name)
        if use is Use.WRITTEN:
            _note_written(name, place_of(access.path), inputs)
        elif name in inputs.written or (use is Use.FRESH and known is None):
            return
        elif use is Use.EDITED:
            raise _changed_meanwhile(name)
        elif known is None:
            inputs.files[name] = _entry(access, None)
        elif _entry(access, known).digest == known.digest:
            inputs.files[name] = known if known.witness else _entry(access, known)
        elif known.witness or name in self._declared:
            raise _changed_meanwhile(name)
        elif use is Use.FRESH:  # nobody had used it yet, and now a program has written it
            del inputs.files[name]
        else:
            self._doubts.setdefault(name, 2 * self._workers.executor.slots + 1)


def _note_written(name: str, place: str, inputs: Inputs) -> None:
    """It is no input, under any name, and nor is a listing that holds it."""
    gone = [
        other
        for other, entry in inputs.files.items()
        if other == name or entry.place == place or (entry.is_listing and fnmatch.fnmatchcase(name, other))
    ]
    for other in gone:
        del inputs.files[other]
    if name not in inputs.written and (gone or len(inputs.written) < _MOST_WRITTEN):
        inputs.written.append(name)


def _entry(access: FileAccess, known: InputFile | None) -> InputFile:
    """A large file is hashed here. One that only the workers can see is known by its size."""
    path, witness = absolute(access.path), list(access.witness) if access.witness else None
    digest = access.digest or _by_size(access.size)
    entry = InputFile(digest, place_of(path), access.use is Use.LISTED, witness=witness)
    stamp = input_files.stamp_of(path)
    if access.digest is None and stamp is not None and stamp.size == access.size:
        return _as_it_is(path, replace(known, witness=entry.witness) if known else entry)
    return entry


def _as_it_is(path: Path, entry: InputFile) -> InputFile:
    if entry.is_listing:
        return replace(entry, digest=input_files.listing_digest(path) or "")
    path = absolute(path)
    if entry.stamp is not None:
        input_files.remember(path, Stamp(*entry.stamp), entry.digest)
    stamp = input_files.stamp_of(path)
    is_large = stamp is not None and stamp.size > input_files.LARGE_BYTES
    return replace(
        entry, digest=input_files.content_digest(path) or "", stamp=list(stamp) if stamp and is_large else None
    )


def _is_same(before: str, after: str, path: Path) -> bool:
    return before == after or before == _by_size(path.stat().st_size if path.exists() else -1)


def _by_size(size: int) -> str:
    return f"{size} bytes"


def _changed_meanwhile(name: str) -> Unsound:
    return Unsound(
        f"{shown(name)} changed while the sweep was running, or the workers have different copies of it. The study "
        "depends on it, so results would be mixed.\nRestore it to go on, or start a new store."
    )
