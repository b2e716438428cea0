"""Whether an experiment belongs in a store, and what the store becomes with it."""

import difflib
import math
from dataclasses import replace

from mcengine._utils.audience import option, phrase
from mcengine.engine.checks.inputs import Changes
from mcengine.errors import InputError
from mcengine.experiment.cell_list import MAX_RECTANGLE, too_many_cells
from mcengine.experiment.cells import Cells
from mcengine.experiment.grid import Grid
from mcengine.experiment.study import Study
from mcengine.experiment.values import MAX_CELLS, column, kind_of
from mcengine.provenance.loading import LoadedStudy
from mcengine.store.record import Record, Request

MAX_TOTAL_REPLICATIONS = 10**10
_SHOWN_LINES = 40


def merge(stored: Record, asked: Record, study: Study, store: str) -> Record:
    """The union of the two, under the study that is asked for, or an error that shows why there is none."""
    if differences := foundation_differences(stored, asked):
        if stored.study.name == asked.study.name and stored.study.version != asked.study.version:
            raise InputError(
                f"{store} was written by version {stored.study.version!r} of the study, and version "
                f"{asked.study.version!r} gives other numbers. Its results still open. To add to them, install the "
                f"version that wrote them. Otherwise {new_store()}."
            )
        raise refusal(store, differences, f"Undo that, or {new_store()}.")
    remedy = f"Undo that, or {new_store()}, and give this one to {option('reuse')} to keep what matches."
    if differences := _grid_differences(stored, asked):
        raise refusal(store, differences, remedy)
    old, new = stored.grid, asked.grid
    grid = Grid(
        {k: tuple(dict.fromkeys(old.axes.get(k, ()) + new.axes.get(k, ()))) for k in old.axes | new.axes},
        {axis: cases | new.cases[axis] for axis, cases in old.cases.items()},
        old.constants | new.constants,
    )
    requests = stored.requests + [one for one in asked.requests if not _covered(one, stored)]
    if math.prod(map(len, (axes := grid.axes_but(study.shared)).values())) > MAX_RECTANGLE:
        raise too_many_cells(axes, MAX_RECTANGLE)
    cells = stored.cells.including(asked.cells.on(axes))
    merged = replace(stored, study=asked.study, grid=grid, requests=requests, cells=cells)
    check_size(merged)
    for side, change in ((stored, "is new, and changes stored cells"), (asked, "is no longer given")):
        lacking = grid.constants.keys() - side.grid.constants.keys() - set(study.shared)
        if lacking and not _same_cells(side, merged, study):
            raise refusal(store, [f"{k} = {grid.constants[k]!r} {change}" for k in sorted(lacking)], remedy)
    return merged


def check_size(record: Record) -> None:
    """Only what is wanted counts: neither the cells that `where` leaves out, nor the cap of `precision`."""
    if (cells := record.cells.size) > MAX_CELLS:
        raise InputError(f"The store would have {cells:,} cells, and the limit is {MAX_CELLS:,}. Split the experiment.")
    if (required := record.required()).sum() > MAX_TOTAL_REPLICATIONS:
        raise InputError(
            f"{cells:,} cells × {required.max():,} replications is past the limit of {MAX_TOTAL_REPLICATIONS:,} in "
            "all. Lower replications, or split the experiment."
        )


def foundation_differences(stored: Record, asked: Record) -> list[str]:
    """Differences that leave no result in common."""
    old, new = stored.study, asked.study
    pairs = {
        "study": (old.name, new.name) if not (old.code and new.code) else (None, None),
        "the study's version": (old.version, new.version),
        "the study's block size": (old.block, new.block),
        "seed": (stored.seed, asked.seed),
    }
    return [_changed(name, *pair) for name, pair in pairs.items() if pair[0] != pair[1]]


def change_refusal(changes: Changes, old: dict[str, str], loaded: LoadedStudy, store: str) -> InputError:
    """`old` is the store's code."""
    lines = [f"{name}, which the study depends on, has changed" for name in changes.file_names]
    if homes := sorted({loaded.fingerprint.homes.get(name, "__main__") for name in changes.code}):
        modules = ", ".join(home for home in homes if home != "__main__")
        lines.append(f"the study's code has changed{f', in {modules}' if modules else ''}")
    for name in changes.code:
        before, after = (code.get(name, "").splitlines() for code in (old, loaded.code))
        difference = [line for line in difflib.unified_diff(before, after, n=0) if line[:3].strip("+-")]
        lines += [f"{name}:", *(f"  {line}" for line in difference if not line.startswith("@@"))]
    consent = phrase("accept_code_change=True", "--accept-code-change")
    return refusal(
        store,
        lines,
        f"If the change leaves the stored values as they are, add {consent}. Otherwise undo it, or {new_store()}.",
    )


def _covered(request: Request, stored: Record) -> bool:
    return any(
        (one.where in (None, request.where) and one.precision in (None, request.precision))
        and one.replications >= request.replications
        and all(set(values) <= set(one.axes[name]) for name, values in request.axes.items())
        for one in stored.requests
    )


def _grid_differences(stored: Record, asked: Record) -> list[str]:
    old, new = stored.grid, asked.grid
    found = [] if stored.same_data == asked.same_data else [_changed("same_data", stored.same_data, asked.same_data)]
    for name in sorted(old.names() | new.names()):
        before, after = _role(stored, name), _role(asked, name)
        is_free = {before, after} <= {"absent", "a constant"} or (before == "absent" and "shared" in after)
        if before != after and not is_free:
            found.append(f"'{name}' is {before} in the store, and {after} here")
        elif name in old.constants and repr(old.constants[name]) != repr(new.constants.get(name, old.constants[name])):
            found.append(_changed(name, old.constants[name], new.constants[name]))
    for axis in old.cases.keys() & new.cases.keys():
        for label in old.cases[axis].keys() & new.cases[axis].keys():
            was, now = old.cases[axis][label], new.cases[axis][label]
            keys = (key for key in was | now if repr(was.get(key)) != repr(now.get(key)))
            found += [_changed(f"{axis}.{label}.{key}", was.get(key), now.get(key)) for key in keys]
    owner = old.case_axis_of()
    for key, axis in new.case_axis_of().items():
        if owner.get(key, axis) != axis:
            found.append(f"'{key}' is set by '{owner[key]}' in the store, and by '{axis}' here")
        elif key in owner:
            had = old.along_cases(key, axis)
            if column(had, True).dtype != column(had + new.along_cases(key, axis), True).dtype:
                found.append(f"'{key}' is a number in the store, and text or a vector here")
    return found


def _role(record: Record, name: str) -> str:
    grid, shared = record.grid, "shared " if name in record.study.shared else ""
    if name in grid.cases:
        return "an axis of cases"
    if name in grid.axes:
        return f"a {shared}{kind_of(grid.axes[name][0])} axis"
    return f"a {shared}constant" if name in grid.names() else "absent"


def _same_cells(part: Record, whole: Record, study: Study) -> bool:
    """Whether the constants that only `whole` has leave the cells that `part` wants as they are."""
    wanted = range(part.cells.size)
    alone, together = (
        Cells(study, replace(part.grid, constants=side.grid.constants), part.cells, part.seed, tuple(part.same_data))
        for side in (part, whole)
    )
    return bool((alone.keys(wanted) == together.keys(wanted)).all())


def _changed(name: str, before: object, after: object) -> str:
    was, now = ("not set" if value is None else repr(value) for value in (before, after))
    return f"{name} is {was} in the store, and {now} here"


def new_store() -> str:
    return phrase("choose a new store", "choose a new store with --store")


def refusal(store: str, lines: list[str], remedy: str) -> InputError:
    listed = [*lines[:_SHOWN_LINES], "…"] if len(lines) > _SHOWN_LINES else lines
    return InputError("\n  ".join([f"{store} belongs to another experiment:", *listed]) + f"\n{remedy}")
