"""How far a sweep has come and what went wrong, read from `status` and the notes alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcengine._utils.statuses import Status
from mcengine.experiment.notes import Note
from mcengine.experiment.values import Value
from mcengine.store.reader import Reader
from mcengine.store.record import Record

_NAMED_CELLS = 5


@dataclass
class Problem:
    """One failure or warning in one cell."""

    cell: dict[str, Value]
    kind: str
    message: str
    count: int
    first_replication: int
    traceback: str


@dataclass(frozen=True)
class Summary:
    study: str
    sizes: dict[str, int]
    variables: list[str]
    done: int
    failed: int
    pending: int
    not_wanted: int
    capped: list[dict[str, Value]]
    """The cells that reached their cap before the precision that was asked for."""


def summary(store: Reader) -> Summary:
    record, totals = store.record, store.counts().sum(axis=1).tolist()
    sizes = {name: len(values) for name, values in record.grid.axes.items()} | {"replication": record.replications}
    counts = {status.name.lower(): totals[status] for status in Status}
    return Summary(record.study.name, sizes, list(record.variables), **counts, capped=capped_cells(record))


def capped_cells(record: Record) -> list[dict[str, Value]]:
    axes = record.rectangle.axes
    return [{name: axes[name][i] for name, i in zip(axes, index, strict=True)} for index in record.capped or ()]


def cap_notice(record: Record) -> str:
    """A line on the cells that `precision` did not stop in time, or nothing."""
    if not (cells := capped_cells(record)):
        return ""
    places = [", ".join(f"{name}={value}" for name, value in cell.items()) for cell in cells[:_NAMED_CELLS]]
    named = "; ".join([*places, "…"] if len(cells) > _NAMED_CELLS else places)
    subject = f"{len(cells):,} cells" if len(cells) > 1 else "1 cell"
    return (
        f"{subject} reached the cap on replications before the precision that was asked for"
        f"{f' ({named})' if named else ''}. Either the error is too large, or the values are too skewed to trust it. "
        "Raise replications to go on."
    )


def problems(store: Reader) -> list[Problem]:
    """Failures first, and then warnings, each in the order of the cells."""
    found: dict[tuple[str, int, str, str], Problem] = {}
    for position, note, times, first in _noted(store):
        entries = [("warning", message, "", count) for message, count in note.warnings]
        entries += [("failure", note.error, note.traceback, 1)] if note.error else []
        for kind, message, trace, count in entries:
            cell = store.record.rectangle.coordinates(position)
            problem = found.setdefault((kind, position, message, trace), Problem(cell, kind, message, 0, first, trace))
            problem.count += times * count
            problem.first_replication = min(problem.first_replication, first)
    return [found[key] for key in sorted(found, key=lambda key: (*key[:2], found[key].first_replication))]


def _noted(store: Reader) -> Iterator[tuple[int, Note, int, int]]:
    """A cell's position, a note, how many finished replications have it, and the first of them."""
    table = store.note_table.notes
    if len(table) == 1:
        return
    for key, positions, rows in store.status_chunks():
        status, numbers = store.status.peek(key).ravel(), store.notes.peek(key).ravel()
        is_finished = (status == Status.DONE.value) | (status == Status.FAILED.value)
        # During a run, a note may be newer than the table that was read.
        places = np.flatnonzero(is_finished & (numbers > 0) & (numbers < len(table)))
        pairs = places // len(rows) * len(table) + numbers[places]
        for pair, first, times in zip(*np.unique(pairs, return_index=True, return_counts=True), strict=True):
            cell, number = divmod(pair, len(table))
            yield int(positions[cell]), table[number], int(times), rows[places[first] % len(rows)]
