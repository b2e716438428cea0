"""Results that need no computing: those of equal cells in this store, and of matching cells in others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Ints
from mcengine.engine import merging
from mcengine.engine.checks.agreement import select_shared
from mcengine.engine.checks.inputs import Changes, changes_since
from mcengine.engine.plan import pending
from mcengine.engine.sweep import Sweep
from mcengine.errors import InputError
from mcengine.executors.batch import SpanResult
from mcengine.experiment.study import Outputs
from mcengine.store.reader import LiveReader, Reader
from mcengine.store.writer import Writer

NONE = -1
_PIECE_BYTES = 8 * 2**20


def best_matches(keys: NDArray[np.bytes_], candidates: NDArray[np.bytes_], merit: Ints) -> Ints:
    """For each key, the place of the equal candidate of most merit, or NONE if none has any."""
    order = np.lexsort((-merit, candidates))
    found = order[np.minimum(np.searchsorted(candidates[order], keys), order.size - 1)]
    return np.where((candidates[found] == keys) & (merit[found] > 0), found, NONE)


def finished(counts: Ints) -> Ints:
    return counts[Status.DONE] + counts[Status.FAILED]


def copy_finished(
    source: Reader, origins: Ints, target: Writer, convert: Callable[[SpanResult], SpanResult] | None = None
) -> Iterator[int]:
    """Fill each cell's pending replications from its origin in `source`, and yield how many as it goes."""
    rows = max(1, _PIECE_BYTES // source.record.row_bytes())
    for position, start, stop in pending(target, origins != NONE, source.record.replications):
        for first in range(start, stop, rows):
            for low, high in source.stretches(int(origins[position]), first, min(first + rows, stop)):
                piece = source.piece(int(origins[position]), low, high)
                piece.position = position
                target.add(convert(piece) if convert else piece)
                if source.is_full:
                    source.forget()
                yield high - low


@dataclass(frozen=True)
class OldStore:
    """A store given with `--reuse`."""

    sweep: Sweep
    reader: Reader
    origins: Ints
    done: Ints
    """The done replications of its cells that match."""
    changes: Changes

    @classmethod
    def open(cls, sweep: Sweep, location: str, keys: NDArray[np.bytes_]) -> "OldStore":
        reader = LiveReader.at(location)
        old, new = reader.record, sweep.record
        differences = merging.foundation_differences(old, new)
        for name, values in new.shared.items():
            if lacking := sorted(set(values) - set(old.shared.get(name, ())), key=str):
                differences.append(f"it lacks {name} = {lacking[0]!r}, so each replication must run again")
        if differences:
            raise InputError("\n  ".join([f"{location} cannot be reused:", *differences]) + "\nLeave it out.")
        changes = changes_since(old, sweep.loaded, sweep.project)
        sweep.check_consent(changes, old, location)
        counts = reader.counts()
        origins = best_matches(keys, sweep.cells_of(old).keys(range(old.rectangle.size)), finished(counts))
        done = np.isin(np.arange(old.rectangle.size), origins) * counts[Status.DONE]
        return cls(sweep, reader, origins, done, changes)

    def copy_into(self, target: Writer, replayed: list[SpanResult]) -> Iterator[int]:
        """`replayed` shows the outputs that the study gives now, and their dimensions in the new store."""
        now = {k: dims for piece in replayed for k, (dims, _) in (piece.outputs | piece.per_cell).items()}

        def reshaped(outputs: Outputs, lead: int) -> Outputs:
            old, new, result = self.reader.record, self.sweep.record, {}
            for name, (dims, values) in select_shared(outputs, old.shared, new.shared, lead).items():
                sizes = dict(zip(dims, values.shape[lead:], strict=True))
                if not (sizes.keys() & old.shared.keys()) - new.shared.keys():
                    kept = now.get(name, tuple(dim for dim in dims if dim not in self.sweep.job.constant))
                    result[name] = (kept, values.reshape(values.shape[:lead] + tuple(sizes.get(d, 1) for d in kept)))
            return result

        def convert(piece: SpanResult) -> SpanResult:
            piece.outputs, piece.per_cell = reshaped(piece.outputs, 1), reshaped(piece.per_cell, 0)
            piece.labels = {k: v for k, v in piece.labels.items() if k in piece.outputs or k in piece.per_cell}
            return piece

        return copy_finished(self.reader, self.origins, target, convert)

    def check_outputs(self, replayed: list[SpanResult]) -> None:
        for piece in replayed:
            for name in (piece.outputs | piece.per_cell).keys() - self.reader.record.variables.keys():
                raise InputError(
                    f"{self.reader.files.name} cannot be reused: it lacks the output '{name}', so each "
                    "replication must run again. Leave it out."
                )
