"""Results that need no computing: those of equal cells in this store, and of matching cells in others."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Ints
from mcengine.engine import merging
from mcengine.engine.checks.agreement import select_shared
from mcengine.engine.checks.inputs import Changes, changes_since
from mcengine.engine.checks.stored_results import Replays
from mcengine.engine.driver import Driver
from mcengine.engine.interruption import StopRequest
from mcengine.engine.plan import pending
from mcengine.engine.sweep import Sweep
from mcengine.errors import InputError
from mcengine.experiment.spans import Span, SpanResult
from mcengine.experiment.study import Outputs
from mcengine.store.reader import LiveReader, Reader
from mcengine.store.writer import Writer

NONE = -1
_RESULT_BYTES = 8 * 2**20


def best_matches(keys: NDArray[np.bytes_], candidates: NDArray[np.bytes_], merit: Ints) -> Ints:
    """For each key, the place of the equal candidate of most merit, or NONE if none has any."""
    order = np.lexsort((-merit, candidates))
    found = order[np.minimum(np.searchsorted(candidates[order], keys), order.size - 1)]
    return np.where((candidates[found] == keys) & (merit[found] > 0), found, NONE)


def finished(counts: Ints) -> Ints:
    return counts[Status.DONE] + counts[Status.FAILED]


def copy_finished(
    source: Reader,
    origins: Ints,
    target: Writer,
    stop: StopRequest,
    convert: Callable[[SpanResult], SpanResult] = lambda result: result,
) -> int:
    """Fill each cell's pending replications from its origin in `source`, and return how many that was."""
    rows, count = max(1, _RESULT_BYTES // source.record.row_bytes()), 0
    for span in pending(target, origins != NONE, source.record.replications):
        for first in range(span.start, span.stop, rows):
            for part in source.finished(Span(int(origins[span.position]), first, min(first + rows, span.stop))):
                target.add(convert(replace(source.read(part), position=span.position)))
                source.cache.trim()
                stop.check()
                count += part.length
    return count


def share_among_equals(store: Writer, keys: NDArray[np.bytes_], stop: StopRequest) -> Ints:
    """Give each cell what an equal one has, and return the counts of each status afterwards."""
    counts = store.counts()
    origins = best_matches(keys, keys, finished(counts))
    origins[(origins == np.arange(origins.size)) | (counts[Status.PENDING] == 0)] = NONE
    return store.counts() if copy_finished(store, origins, store, stop) else counts


def leading_cells(keys: NDArray[np.bytes_], wanted: Ints) -> NDArray[np.bool_]:
    """Of equal cells, only the one that wants most is computed."""
    return best_matches(keys, keys, wanted) == np.arange(keys.size)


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
        reader = LiveReader.at(location)
        old, new = reader.record, sweep.record
        differences = merging.foundation_differences(old, new)
        for name, values in new.shared.items():
            if absent := sorted(set(values) - set(old.shared.get(name, ())), key=str):
                differences.append(f"it lacks {name} = {absent[0]!r}, so each replication must run again")
        if differences:
            raise InputError("\n  ".join([f"{location} cannot be reused:", *differences]) + "\nLeave it out.")
        changes = changes_since(old, sweep.loaded, sweep.project)
        sweep.check_consent(changes, old, location)
        counts = reader.counts()
        origins = best_matches(sweep.keys, sweep.cells_of(old).keys(range(old.rectangle.size)), finished(counts))
        done = np.isin(np.arange(old.rectangle.size), origins) * counts[Status.DONE]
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

        return copy_finished(self.reader, self.origins, target, stop, convert)
