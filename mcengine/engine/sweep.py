"""From an experiment and a store's location to a checked sweep. Nothing is written or run here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from mcengine._utils.audience import phrase
from mcengine._utils.validation import Ints
from mcengine.engine import merging
from mcengine.engine.checks.inputs import Changes, changes_since, project_of
from mcengine.engine.events import study_logger
from mcengine.engine.interruption import StopRequest
from mcengine.errors import InputError
from mcengine.executors.batch import Job
from mcengine.executors.options import Options
from mcengine.experiment.cells import Cells, with_shared_defaults
from mcengine.experiment.choosing import chosen_cells
from mcengine.experiment.definition import Experiment
from mcengine.provenance.input_files import Project, discreet_way
from mcengine.provenance.loading import LoadedStudy, load_study
from mcengine.store.files import Files
from mcengine.store.local import LocalFiles
from mcengine.store.locations import files_at
from mcengine.store.reader import Reader
from mcengine.store.record import Record, Request, StudyRecord
from mcengine.store.schema import check_names


@dataclass(frozen=True)
class Sweep:
    files: Files
    loaded: LoadedStudy
    stored: Reader | None
    record: Record
    """What the store is to hold."""
    options: Options
    again: Callable[[Options], "Sweep"]
    """The same sweep, on the store as it is then."""

    @cached_property
    def cells(self) -> Cells:
        return self.cells_of(self.record)

    @cached_property
    def equals(self) -> Ints:
        """For each cell, the first that is equal to it."""
        return self.cells.first_equals(StopRequest(self.options.deadline).check)

    @cached_property
    def job(self) -> Job:
        study, options = self.loaded.study, self.options
        isolated = not study.releases_gil or bool(self.loaded.serialized.sources) or options.time_limit is not None
        constant = frozenset(self.record.shared.keys() - self.record.grid.axes.keys())
        return Job(
            self.loaded.serialized,
            self.loaded.code,
            self.cells.shared,
            constant,
            study.block,
            isolated,
            options.time_limit,
            options.fail_fast,
            is_watched=bool(self.loaded.code) or not study.releases_gil,
            named_files=tuple(map(str, (*self.project.named, *self.project.declared))),
            log_level=study_logger.getEffectiveLevel(),
        )

    @cached_property
    def project(self) -> Project:
        return project_of(self.loaded, self.record.grid)

    @cached_property
    def changes(self) -> Changes:
        return changes_since(self.stored.record if self.stored else None, self.loaded, self.project)

    def check_consent(self, changes: Changes, old: Record, store: str) -> None:
        if changes.need_consent and not self.options.accept_code_change:
            raise merging.change_refusal(changes, old.study.code, self.loaded, store)

    @property
    def has_new_code(self) -> bool:
        return self.stored is not None and self.stored.record.study.code != self.loaded.code

    @property
    def grows(self) -> bool:
        """Whether the store's record is to change."""
        old = self.stored.record if self.stored else None
        return old is None or replace(self.record, study=old.study) != old or self.has_new_code

    def cells_of(self, record: Record) -> Cells:
        return Cells(self.loaded.study, record.grid, record.cells, record.seed, tuple(record.same_data))


def resolve(experiment: Experiment, files: Files, options: Options) -> Sweep:
    stored = Reader.find(files)
    earlier = stored or (Reader.find(files_at(options.reuse[0])) if options.reuse else None)
    folder = experiment.file.parent if experiment.file else Path()
    loaded = load_study(experiment.study, folder, earlier.record.inputs.paths if earlier else None)
    study, described, old = loaded.study, _describe(loaded, files), stored.record if stored else None
    grid = with_shared_defaults(study, experiment.grid)
    if both := set(experiment.same_data) & set(study.shared):
        raise InputError(f"same_data names '{min(both)}', whose values share their draws already. Remove it.")
    axes, precision = grid.axes_but(study.shared), experiment.precision.model_dump() if experiment.precision else None
    request = Request({k: list(v) for k, v in axes.items()}, experiment.replications, experiment.where, precision)
    is_known = old is not None and (old.grid, old.study) == (grid, described) and request in old.requests
    cells = old.cells if old and is_known else chosen_cells(grid, axes, experiment.where)
    if not cells.size:
        raise InputError(f"where = {experiment.where!r} leaves out every cell. Loosen it.")
    asked = Record(described, experiment.seed, list(experiment.same_data), grid, [request], cells)
    if not is_known:
        merging.check_size(asked)
        Cells(study, grid, cells, experiment.seed, experiment.same_data).validate(StopRequest(options.deadline).check)
    record = asked if old is None else merging.merge(old, asked, study, files.name)
    check_names(record)
    return _with_code_checked(Sweep(files, loaded, stored, record, options, partial(resolve, experiment, files)))


def resolve_stored(files: Files, options: Options, study: object = None, stored: Reader | None = None) -> Sweep:
    """The sweep that a store records. `study` stands in for one that cannot be found by its name."""
    stored = stored or Reader.of(files)
    old = stored.record
    loaded = _find_study(old, files) if study is None else load_study(study, Path(), old.inputs.paths)
    described = _describe(loaded, files)
    if study is not None:
        described = replace(described, name=old.study.name, folder=old.study.folder)
    asked = replace(old, study=described, grid=with_shared_defaults(loaded.study, old.grid))
    record = merging.merge(old, asked, loaded.study, files.name)
    again = partial(resolve_stored, files, study=study)
    sweep = _with_code_checked(Sweep(files, loaded, stored, record, options, again))
    if sweep.has_new_code:
        sweep.cells.validate(StopRequest(options.deadline).check)
    return sweep


def _with_code_checked(sweep: Sweep) -> Sweep:
    if sweep.stored is None:
        return sweep
    if not sweep.stored.record.has_results:  # so there is nothing to mix with
        if sweep.changes.need_consent:  # the change is a fix, so what failed runs again
            return replace(sweep, options=sweep.options.model_copy(update={"retry_failed": True}))
    else:
        sweep.check_consent(sweep.changes, sweep.stored.record, sweep.files.name)
    return sweep


def _describe(loaded: LoadedStudy, files: Files) -> StudyRecord:
    study, folder = loaded.study, discreet_way(loaded.folder, _base(files)) if loaded.folder else None
    return StudyRecord(loaded.name, study.version, study.block, list(study.shared), folder, loaded.code)


def _base(files: Files) -> Path:
    return files.path if isinstance(files, LocalFiles) else Path.cwd()


def _find_study(record: Record, files: Files) -> LoadedStudy:
    recorded = record.study
    source, _, name = recorded.name.rpartition(":")
    places = [(_base(files) / recorded.folder).resolve(), Path()] if recorded.folder else [Path()]
    is_file = source.endswith(".py")
    folder = next((place for place in places if (place / (source if is_file else "")).exists()), Path())
    is_lost = is_file and not (folder / source).is_file()
    if is_lost or source == "__main__" or "<" in name:
        raise InputError(
            f"The study of {files.name} is {recorded.name}, which cannot be found from here. Run its "
            f"script or experiment file again{phrase(', or pass the function as study=', '')}."
        )
    return load_study(recorded.name, folder, record.inputs.paths)
