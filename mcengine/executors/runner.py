"""The task that workers run: a batch of replications, as far as its time allows."""

import ctypes
import threading
import time
from collections.abc import Iterator
from dataclasses import replace

from mcengine._random.streams import RowGenerator, Streams
from mcengine._utils.allocator import keep_freed_memory
from mcengine._utils.validation import Floats
from mcengine.errors import OutputError
from mcengine.executors.batch import Batch, BatchResult, Job, failed_result
from mcengine.experiment.cells import Point
from mcengine.experiment.function import FunctionStudy
from mcengine.experiment.labels import FixedDimensions, Labelled
from mcengine.experiment.notes import Note
from mcengine.experiment.outputs import as_array
from mcengine.experiment.spans import Span, SpanResult
from mcengine.experiment.study import Cell, Outputs, Rows

IDLE = -1

_SLICE_GROWTH, _CHEAP_SECONDS = 16, 3e-4
_LONGEST_FUNCTION_SLICE, _LONGEST_BLOCK_SLICE = 8192, 2**16  # so that what it returns stays in the processor's cache
PREPARED_CELLS = 40


class Activity(ctypes.Structure):
    """In memory that a watching process shares: the cell that is running, or IDLE, and its first row and how many."""

    _fields_ = (("position", ctypes.c_int64), ("row", ctypes.c_int64), ("count", ctypes.c_int64))


class Runner:
    """Runs one job's batches in this process, from any number of threads."""

    def __init__(self, job: Job, activity: Activity | None = None) -> None:
        keep_freed_memory()
        study, self._generators = job.serialized.open()
        self._job, self._study, self._activity = job, study, activity or Activity()
        self._cells: dict[bytes, ReadyCell] = {}
        longest = max(min(_LONGEST_FUNCTION_SLICE, _LONGEST_BLOCK_SLICE // job.block), 1)
        self._longest_slice = longest if isinstance(study, FunctionStudy) else 2**62
        self._fixed = FixedDimensions({**study.labels, **job.shared})
        # A function has a process to itself, and one stream at a time.
        self._generator = RowGenerator() if isinstance(study, FunctionStudy) else None
        self._lock = threading.Lock()

    def run(self, batch: Batch) -> BatchResult:
        reply, deadline = BatchResult(), time.perf_counter() + batch.seconds
        block = self._job.block
        cell = None
        for number, span in enumerate(batch.spans):
            cell, before = self._ready(batch.points[span.position]), cell
            if before is not None:
                cell.follow(before)
            row, last = span.start // block, -(-span.stop // block)
            while row < last:
                began = time.perf_counter()
                count = 1 if batch.singly else min(cell.affordable(deadline - began), self._longest_slice)
                rows = range(row, min(row + count, last))
                results = self._slice(cell, span, rows)
                ended = time.perf_counter()
                cell.took(len(rows), ended - began)
                reply.seconds += ended - began
                if cell.set_up_seconds:
                    reply.set_ups.append(cell.set_up_seconds)
                    cell.set_up_seconds = 0.0
                for result in results:
                    result.seconds, result.is_from_new_process = (ended - began) / len(results), span.needs_new_process
                    reply.add(result)
                row = rows.stop
                if ended > deadline or (self._job.fail_fast and any(result.failures() for result in results)):
                    rest = [span.part(row * block, span.stop)] if row < last else []
                    reply.unfinished = [*rest, *batch.spans[number + 1 :]]
                    return reply
        return reply

    def _ready(self, point: Point) -> "ReadyCell":
        key = point.key()  # not the position, which changes when the grid grows
        with self._lock:
            if key not in self._cells:
                if len(self._cells) >= PREPARED_CELLS:
                    del self._cells[next(iter(self._cells))]
                cell = self._study.cell(point.arguments, self._job.shared)
                self._cells[key] = ReadyCell(cell, point, self._job.block)
            return self._cells[key]

    def _slice(self, cell: "ReadyCell", span: Span, rows: range) -> list[SpanResult]:
        self._announce(span, rows)
        return list(self._evaluate(cell, span, rows))

    def _announce(self, span: Span, rows: range) -> None:
        self._activity.position, self._activity.row, self._activity.count = span.position, rows.start, len(rows)

    def _streams(self, cell: "ReadyCell", span: Span, rows: range) -> Streams:
        return Streams(cell.point.identity, rows, self._activity, self._generator)

    def _evaluate(self, cell: "ReadyCell", span: Span, rows: range) -> Iterator[SpanResult]:
        """An exception that escapes the study is traced to the rows that raise it."""
        span = span.part(rows.start * self._job.block, rows.stop * self._job.block)
        per_cell = cell.prepared()
        if isinstance(per_cell, Note):
            yield failed_result(span, per_cell)
            return
        try:
            returned = cell.cell.run(self._streams(cell, span, rows))
        except OutputError:
            raise
        except Exception as error:
            if len(rows) == 1:
                yield failed_result(span, Note.of(error))
            else:
                for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
                    self._announce(span, half)
                    yield from self._evaluate(cell, span, half)
            return
        yield self._result(span, rows, returned, per_cell)

    def _result(self, span: Span, rows: range, returned: Rows, per_cell: Outputs) -> SpanResult:
        block = self._job.block
        first = rows.start * block
        result = SpanResult(span.position, span.start, span.stop, is_replay=span.is_replay)
        for name, (dims, values) in self._checked(result, returned.outputs, (len(rows) * block,)).items():
            result.outputs[name] = dims, values[span.start - first : span.stop - first]
        result.per_cell = self._checked(result, per_cell, ())
        for row, note in returned.notes.items():
            start = first + row * block
            if note.error:
                rest = range(max(start + 1, span.start), min(start + block, span.stop))
                result.notes |= dict.fromkeys(rest, replace(note, warnings=()))
            if start >= span.start:
                result.notes[start] = note
        return result

    def _checked(self, result: SpanResult, outputs: Outputs, leading: tuple[int, ...]) -> Outputs:
        """Check shapes against dimensions, drop those of shared constants, and give the result any labels."""
        shared, constant = self._job.shared, self._job.constant
        checked: Outputs = {}
        for name, (dims, given) in outputs.items():
            # A function's outputs have been through this already.
            values = given if isinstance(self._study, FunctionStudy) else as_array(name, given, len(leading))
            if isinstance(values, Labelled):
                values = self._unlabelled(result, name, dims, values)
            if not dims and values.shape == leading:
                checked[name] = (), values
                continue
            own = values.shape[len(leading) :]
            needed = tuple(len(shared[dim]) if dim in shared else n for dim, n in zip(dims, own, strict=False))
            if len(dims) != len(own) or values.shape != leading + needed:
                sizes = ", ".join(f"{dim}: {len(shared[dim])}" if dim in shared else dim for dim in dims)
                raise OutputError(
                    f"The output '{name}' has shape {own}, which does not fit its dimensions ({sizes}). "
                    "Declare them with @mc.study(dims=…)."
                )
            kept = [i for i, dim in enumerate(dims) if dim not in constant]
            checked[name] = (tuple(dims[i] for i in kept), values.reshape(leading + tuple(own[i] for i in kept)))
        return checked

    def _unlabelled(self, result: SpanResult, name: str, dims: tuple[str, ...], array: Labelled) -> Floats:
        if len(dims) != len(array.labels):
            return array.values  # its shape is refused next
        values, labels, varies = self._fixed.fit(name, dims, array)
        if along := {dim: own for dim, own in zip(dims, labels, strict=True) if own is not None}:
            result.labels[name] = along
            result.unordered |= {name} if varies else set()
        return values


class ReadyCell:
    """A cell with its set-up done once, and what is known of its cost."""

    def __init__(self, cell: Cell, point: Point, block: int) -> None:
        self.cell, self.point, self.set_up_seconds = cell, point, 0.0
        self._lock = threading.Lock()
        self._per_cell: Outputs | Note | None = None
        self._row_seconds = cell.seconds * block if cell.seconds else 1.0
        self._most_rows = 2**62 if cell.seconds else 1

    def prepared(self) -> Outputs | Note:
        with self._lock:
            if self._per_cell is None:
                began = time.perf_counter()
                try:
                    self._per_cell = self.cell.prepare()
                except OutputError:
                    raise
                except Exception as error:
                    self._per_cell = Note.of(error)
                self.set_up_seconds = time.perf_counter() - began
            return self._per_cell

    @property
    def is_prepared(self) -> bool:
        return self._per_cell is not None

    def start_afresh(self, cell: Cell) -> None:
        self.cell, self._per_cell = cell, None

    def affordable(self, seconds: float) -> int:
        return max(1, int(min(seconds / self._row_seconds, self._most_rows)))

    def follow(self, other: "ReadyCell") -> None:
        """After a very cheap cell, one that has not been timed tries several rows at once."""
        if self._most_rows == 1 and other._row_seconds < _CHEAP_SECONDS:
            self._row_seconds, self._most_rows = other._row_seconds, _SLICE_GROWTH

    def took(self, rows: int, seconds: float) -> None:
        self._row_seconds = max(seconds, 1e-9) / rows
        self._most_rows = max(self._most_rows, rows * _SLICE_GROWTH)
