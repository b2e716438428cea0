"""From an experiment and a store's location to a checked sweep. Nothing is written or run here."""

import os
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from mcengine.errors import InputError
from mcengine.sweep.code.loading import LoadedStudy, load_study
from mcengine.sweep.notes import private_names
from mcengine.sweep.run import growth
from mcengine.sweep.run.options import Options
from mcengine.sweep.spec.cells import Cells
from mcengine.sweep.spec.experiment import Experiment
from mcengine.sweep.store.files import Files, LocalFiles
from mcengine.sweep.store.layout import Layout
from mcengine.sweep.store.outputs import check_names
from mcengine.sweep.store.record import Record, Request, StudyRecord
from mcengine.sweep.work.batch import Job


@dataclass(frozen=True)
class Sweep:
    files: Files
    loaded: LoadedStudy
    stored: Layout | None
    record: Record
    """What the store is to hold."""
    options: Options

    @cached_property
    def cells(self) -> Cells:
        return self.cells_of(self.record)

    @cached_property
    def job(self) -> Job:
        study, options = self.loaded.study, self.options
        isolated = not study.releases_gil or bool(self.loaded.parcel.sources) or options.time_limit is not None
        constant = frozenset(self.record.shared.keys() - self.record.grid.axes.keys())
        return Job(
            self.loaded.parcel,
            self.cells.shared,
            constant,
            study.block,
            isolated,
            options.time_limit,
            options.fail_fast,
        )

    @property
    def has_new_code(self) -> bool:
        return self.stored is not None and self.stored.record.study.code != self.loaded.code

    def works_like(self, other: "Sweep") -> bool:
        """Whether the workers of one can run the other's batches."""
        ours, theirs = ((one.loaded.code, one.job.shared, one.job.constant) for one in (self, other))
        return ours == theirs

    def cells_of(self, record: Record) -> Cells:
        return Cells(self.loaded.study, record.grid, record.seed, tuple(record.same_data))


def resolve(experiment: Experiment, files: Files, options: Options) -> Sweep:
    stored = Layout.find(files)
    loaded = load_study(experiment.study, experiment.file.parent if experiment.file else Path())
    cells = Cells(loaded.study, experiment.grid, experiment.seed, experiment.same_data)
    cells.rectangle.check_size(experiment.replications)
    for name in set(experiment.same_data) & set(loaded.study.shared):
        raise InputError(f"same_data names '{name}', whose values share their draws already. Remove it.")
    request = Request(
        {name: list(values) for name, values in cells.rectangle.axes.items()},
        experiment.replications,
        experiment.where,
        experiment.precision.model_dump() if experiment.precision else None,
    )
    asked = Record(_describe(loaded, files), experiment.seed, list(experiment.same_data), cells.grid, [request])
    wanted = asked.asked(request)
    if not wanted.any():
        raise InputError(f"where = {experiment.where!r} leaves out every cell. Loosen it.")
    old = stored.record if stored else None
    if not (old and (old.grid, old.study) == (asked.grid, asked.study) and request in old.requests):
        cells.validate(wanted)
    record = asked if stored is None else growth.merge(stored.record, asked, loaded.study, files.name)
    check_names(record)
    return _with_code_checked(Sweep(files, loaded, stored, record, options))


def resolve_stored(files: Files, options: Options, study: object = None) -> Sweep:
    """The sweep that a store records. `study` stands in for one that cannot be found by its name."""
    stored = Layout.read(files)
    loaded = _find_study(stored.record.study, files) if study is None else load_study(study, Path())
    described = _describe(loaded, files)
    if study is not None:
        described = replace(described, name=stored.record.study.name, folder=stored.record.study.folder)
    grid = Cells(loaded.study, stored.record.grid, stored.record.seed).grid
    record = growth.merge(stored.record, replace(stored.record, study=described, grid=grid), loaded.study, files.name)
    sweep = _with_code_checked(Sweep(files, loaded, stored, record, options))
    if sweep.has_new_code:
        sweep.cells.validate(record.wanted() > 0)
    return sweep


def _with_code_checked(sweep: Sweep) -> Sweep:
    if sweep.stored is None or not sweep.has_new_code:
        return sweep
    old, record = sweep.stored.record, sweep.record
    if all(variable.per_cell for variable in old.variables.values()):
        # No replication has ever succeeded, so there is nothing to mix with.
        return replace(sweep, options=sweep.options.model_copy(update={"retry_failed": True}))
    if not sweep.options.accept_code_change:
        raise growth.code_change(old.study, record.study, sweep.files.name)
    change = {"date": f"{datetime.now(UTC):%Y-%m-%d}", "changed": growth.changed_code(old.study, record.study)}
    return replace(sweep, record=replace(record, accepted_changes=[*record.accepted_changes, change]))


def _describe(loaded: LoadedStudy, files: Files) -> StudyRecord:
    study, folder = loaded.study, None
    if loaded.folder is not None:
        base = _base(files)
        way = Path(os.path.relpath(loaded.folder, base))
        is_absolute_in_effect = os.path.commonpath([loaded.folder, base]) == loaded.folder.anchor
        if not (is_absolute_in_effect or set(way.parts) & set(private_names())):
            folder = way.as_posix()
    return StudyRecord(loaded.name, study.version, study.block, list(study.shared), folder, loaded.code)


def _base(files: Files) -> Path:
    return files.path if isinstance(files, LocalFiles) else Path.cwd()


def _find_study(recorded: StudyRecord, files: Files) -> LoadedStudy:
    source, _, name = recorded.name.rpartition(":")
    places = [(_base(files) / recorded.folder).resolve(), Path()] if recorded.folder else [Path()]
    is_file = source.endswith(".py")
    folder = next((place for place in places if (place / (source if is_file else "")).exists()), Path())
    is_lost = is_file and not (folder / source).is_file()
    if is_lost or source == "__main__" or "<" in name:
        raise InputError(
            f"The study of {files.name} is {recorded.name}, which cannot be found from here. Run its "
            "script or experiment file again, or pass the function as study=."
        )
    return load_study(recorded.name, folder)
