"""Results that need no computing: those of equal cells in this store, and of matching cells in others."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Ints
from mcengine.engine import merging
from mcengine.engine.checks.agreement import select_shared
from mcengine.engine.checks.inputs import Changes, changes_since
from mcengine.engine.checks.stored_results import Replays
from mcengine.engine.driver import Driver
from mcengine.engine.interruption import StopRequest
from mcengine.engine.sweep import Sweep
from mcengine.errors import InputError
from mcengine.experiment.cell_list import NONE
from mcengine.experiment.span_set import SpanSet
from mcengine.experiment.spans import SpanResult
from mcengine.experiment.study import Outputs
from mcengine.store.reader import Reader
from mcengine.store.writer import Writer

_RESULT_BYTES, _RESULT_ROWS = 8 * 2**20, 2**17


def best_of(equals: Ints, merit: Ints) -> Ints:
    """For each cell, the one of most merit among those that are equal to it."""
    order = np.lexsort((-merit, equals))
    return order[equals[order].searchsorted(equals)]


def best_matches(keys: NDArray[np.bytes_], candidates: NDArray[np.bytes_], merit: Ints) -> Ints:
    """For each key, the place of the equal candidate of most merit, or NONE if none has any."""
    order = np.lexsort((-merit, candidates))
    found = order[np.minimum(np.searchsorted(candidates[order], keys), order.size - 1)]
    return np.where((candidates[found] == keys) & (merit[found] > 0), found, NONE)


def copy_finished(
    source: Reader,
    origins: Ints,
    target: Writer,
    wanted: SpanSet,
    stop: StopRequest,
    convert: Callable[[SpanResult], SpanResult] = lambda result: result,
) -> int:
    """Fill what is `wanted` of each cell from its origin in `source`, and return how many replications that was."""
    cells = np.flatnonzero(origins != NONE)
    available = wanted & source.now.finished.moved(origins[cells], cells)
    for piece in available.pieces(min(max(_RESULT_BYTES // source.record.row_bytes(), 1), _RESULT_ROWS)):
        spans = list(piece)
        results = source.read([span._replace(position=origins.item(span.position)) for span in spans])
        for span, result in zip(spans, results, strict=True):
            target.add(convert(replace(result, position=span.position)))
        stop.check()
    target.pack()
    return available.size


class EqualCells:
    """Of cells that are equal, only the one that wants most is computed. The others get its results as they come."""

    def __init__(self, equals: Ints, store: Writer, share: SpanSet, stop: StopRequest) -> None:
        self._equals, self._store, self._share, self._stop = equals, store, share, stop
        self._positions = np.arange(equals.size)
        self._are_any = bool((equals != self._positions).any())
        self._followers: dict[int, list[tuple[int, int]]] = {}
        self.leads: NDArray[np.bool_] = np.ones(equals.size, bool)

    def catch_up(self) -> None:
        """Give each cell what an equal one has."""
        store = self._store
        store.pack()
        if self._are_any:
            origins = best_of(self._equals, store.now.finished.counts(self._equals.size))
            copy_finished(store, origins, store, store.pending & self._share, self._stop)

    def to_compute(self, pending: SpanSet) -> SpanSet:
        if not self._are_any:
            return pending
        limits = self._store.now.limits
        leaders = best_of(self._equals, limits)
        self.leads = leaders == self._positions
        led = pending.in_cells(self._positions[self.leads])
        copies = led.moved(leaders[~self.leads], self._positions[~self.leads]) & self._store.now.wanted
        self._followers = {}
        for position in np.setdiff1d(copies.cells(), (copies - pending).cells()).tolist():  # the rest catch up later
            self._followers.setdefault(leaders.item(position), []).append((position, limits.item(position)))
        return led

    def add(self, result: SpanResult) -> None:
        self._store.add(result)
        for position, limit in self._followers.get(result.position, ()):
            if result.start < limit:
                part = result if result.stop <= limit else result.part(result.start, limit)
                self._store.add(replace(part, position=position))


@dataclass(frozen=True)
class OldStore:
    """A store given with `reuse`, checked against the study."""

    sweep: Sweep
    reader: Reader
    origins: Ints
    changes: Changes
    examples: list[SpanResult]
    """Replays, which show the outputs that the study gives now, and their dimensions in the new store."""

    @classmethod
    def open(cls, sweep: Sweep, location: str, driver: Driver) -> "OldStore":
        reader = Reader.at(location)
        old, new = reader.record, sweep.record
        differences = merging.foundation_differences(old, new)
        for name, values in new.shared.items():
            if absent := sorted(set(values) - set(old.shared.get(name, ())), key=str):
                differences.append(f"it lacks {name} = {absent[0]!r}, so each replication must run again")
        if differences:
            raise InputError("\n  ".join([f"{location} cannot be reused:", *differences]) + "\nLeave it out.")
        changes = changes_since(old, sweep.loaded, sweep.project)
        sweep.check_consent(changes, old, location)
        keys, old_keys = (sweep.cells_of(record).keys(range(record.cells.size)) for record in (new, old))
        origins = best_matches(keys, old_keys, reader.now.finished.counts(old.cells.size))
        done = reader.done.in_cells(origins[origins != NONE])
        examples = Replays(sweep, driver, reader, done, changes).check().examples
        if lacking := {name for one in examples for name in one.outputs | one.per_cell} - old.variables.keys():
            raise InputError(
                f"{location} cannot be reused: it lacks the output '{min(lacking)}', so each replication must run "
                "again. Leave it out."
            )
        return cls(sweep, reader, origins, changes, examples)

    def copy_into(self, target: Writer, stop: StopRequest) -> int:
        target.amend(inputs=target.record.inputs.including(self.changes.inputs))
        now = {k: dims for result in self.examples for k, (dims, _) in (result.outputs | result.per_cell).items()}

        def reshaped(outputs: Outputs, lead: int) -> Outputs:
            old, new, found = self.reader.record, self.sweep.record, {}
            for name, (dims, values) in select_shared(outputs, old.shared, new.shared, lead).items():
                sizes = dict(zip(dims, values.shape[lead:], strict=True))
                if not (sizes.keys() & old.shared.keys()) - new.shared.keys():
                    kept = now.get(name, tuple(dim for dim in dims if dim not in self.sweep.job.constant))
                    found[name] = (kept, values.reshape(values.shape[:lead] + tuple(sizes.get(d, 1) for d in kept)))
            return found

        def convert(result: SpanResult) -> SpanResult:
            result.outputs, result.per_cell = reshaped(result.outputs, 1), reshaped(result.per_cell, 0)
            result.labels = {k: v for k, v in result.labels.items() if k in result.outputs or k in result.per_cell}
            return result

        wanted = SpanSet.before(target.record.wanted()) - target.now.finished
        return copy_finished(self.reader, self.origins, target, wanted, stop, convert)
