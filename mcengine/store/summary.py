"""How far a sweep has come and what went wrong, read from the ledger and the notes alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcengine._utils.statuses import Status
from mcengine.experiment.notes import Note
from mcengine.experiment.span_set import STRIDE
from mcengine.experiment.values import Value
from mcengine.store.reader import Reader

_NAMED_CELLS = 5
_ROWS_AT_ONCE = 2**24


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
    ungathered: int
    """The finished replications that only mcengine can read, until a run has folded them into the Zarr arrays."""


def summary(store: Reader) -> Summary:
    record, totals = store.record, store.counts().sum(axis=1).tolist()
    sizes = {name: len(values) for name, values in record.grid.axes.items()} | {"replication": store.now.layout.rows}
    totals[Status.NOT_WANTED] += (math.prod(record.cells.shape) - record.cells.size) * sizes["replication"]
    counts = {status.name.lower(): totals[status] for status in Status}
    return Summary(
        record.study.name,
        sizes,
        list(record.variables),
        **counts,
        capped=capped_cells(store),
        ungathered=store.now.finished.size - store.ledger.finished.size,
    )


def capped_cells(store: Reader) -> list[dict[str, Value]]:
    """Until a run has judged them, as after parts, all those that have run to their cap."""
    record, axes = store.record, store.record.cells.axes
    if record.capped is None and record.has_precision:
        asked = np.any([record.asked(request) for request in record.requests if request.precision], axis=0)
        at_cap = asked & (store.now.finished.counts(asked.size) >= record.wanted())
        return list(map(record.cells.coordinates, np.flatnonzero(at_cap).tolist()))
    return [{name: axes[name][i] for name, i in zip(axes, index, strict=True)} for index in record.capped or ()]


def cap_notice(store: Reader) -> str:
    """A line on the cells that `precision` did not stop in time, or nothing."""
    if not (cells := capped_cells(store)):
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
            cell = store.record.cells.coordinates(position)
            problem = found.setdefault((kind, position, message, trace), Problem(cell, kind, message, 0, first, trace))
            problem.count += times * count
            problem.first_replication = min(problem.first_replication, first)
    places = store.record.cells.places
    return [found[key] for key in sorted(found, key=lambda key: (key[0], places[key[1]], found[key].first_replication))]


def _noted(store: Reader) -> Iterator[tuple[int, Note, int, int]]:
    """A cell's position, a note, how many finished replications have it, and the first of them."""
    if len(store.ledger.notes) == 1 and not any(segment.noted.notes for segment in store.segments):
        return
    for spans in store.now.finished.pieces(_ROWS_AT_ONCE):
        keys, numbers, table = store.notes(spans)
        pairs = keys // STRIDE * len(table) + numbers
        for pair, first, times in zip(*np.unique(pairs, return_index=True, return_counts=True), strict=True):
            position, number = divmod(int(pair), len(table))
            yield position, table[number], int(times), int(keys[first] % STRIDE)
