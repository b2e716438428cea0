"""Rerunning stored replications, to see that the study still gives the stored values."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mcengine._utils.validation import Ints
from mcengine.engine.checks.agreement import first_mismatch, select_shared
from mcengine.engine.checks.inputs import Changes, settle_unfound
from mcengine.engine.driver import Driver
from mcengine.engine.merging import new_store
from mcengine.engine.plan import Plan, spread
from mcengine.engine.sweep import Sweep
from mcengine.errors import InputError
from mcengine.experiment.span_set import STRIDE, SpanSet
from mcengine.experiment.spans import Span, SpanResult
from mcengine.experiment.study import Shared
from mcengine.provenance.input_files import shown
from mcengine.store.reader import Reader

SECONDS_AFTER_A_CHANGE = 20.0
_ROUTINE_ROWS, _ROUTINE_SECONDS = 4, 1.0
_LONGEST_ROUND, _CELLS_AT_ONCE = 2**20, 64


@dataclass
class Replays:
    """Of one store under `sweep`'s study. `done` has the replications to choose from."""

    sweep: Sweep
    driver: Driver
    store: Reader
    done: SpanSet
    changes: Changes
    count: int = 0
    examples: list[SpanResult] = field(default_factory=list)
    """A new result for each set of outputs that the study gave."""

    def __post_init__(self) -> None:
        self._cells = self.sweep.cells_of(self.store.record)
        self._positions = self.done.cells()
        self.store.remember_chunks()
        old, new = self.store.record.shared, self.sweep.record.shared
        self._common = {dim: tuple(np.intersect1d(old[dim], new[dim]).tolist()) for dim in old.keys() & new.keys()}
        self._common |= {dim: old[dim] for dim in self._common if old[dim] == new[dim]}

    def check(self) -> Self:
        """A few replications as a routine, and after a change all that time allows."""
        total, tell = self.done.size, self.driver.runtime.tell
        if self.changes.unfound:
            self._check_unfound()
        if not self.changes.need_full_replay:
            self._run(Plan.of(self._cells, self._sample()), budget=_ROUTINE_SECONDS)
        elif total:
            tell(f"Replaying {self.store.files.name} for up to {SECONDS_AFTER_A_CHANGE:g} s, {self._reason()}.")
            self.count = 0
            self._run(Plan(self._cells, self._everything(), total), seconds=SECONDS_AFTER_A_CHANGE)
            share = f"{math.floor(1000 * self.count / total) / 10:g}%" if 1000 * self.count >= total else "under 0.1%"
            verdict = f"Replayed {self.count:,} of the {total:,} stored replications ({share}), {self._reason()}"
            tell(f"{verdict}. They gave the stored values.", is_notice=True)
        return self

    def _check_unfound(self) -> None:
        """Run replications that used the files, to see which ones they use now."""
        positions = {self._cells.point(one).key().hex(): one for one in self._positions.tolist()}
        witnesses = {tuple(entry.witness) for entry in self.changes.unfound.values() if entry.witness}
        spans = [
            span for key, *rows in witnesses if key in positions for span in self._done_parts(positions[key], *rows)
        ]
        results = [result for batch in self.driver.execute(Plan.of(self._cells, spans)) for result in batch]
        settle_unfound(self.changes, self.driver.workers.accesses)
        self.sweep.check_consent(self.changes, self.store.record, self.store.files.name)
        self._compare_all(results)

    def _run(self, plan: Plan, budget: float = math.inf, seconds: float = math.inf) -> None:
        """`budget` is the workers' time, and `seconds` the clock's, from the first result."""
        deadline = math.inf
        for results in self.driver.execute(plan, budget):
            if results:
                self._compare_all(results)
                deadline = min(deadline, time.monotonic() + seconds)
            if time.monotonic() > deadline:
                plan.abandon()

    def _sample(self) -> list[Span]:
        positions = spread(self.store.record.cells, self._positions, _ROUTINE_ROWS).tolist()
        spans: list[Span] = []
        for share in np.linspace(1, 0, _ROUTINE_ROWS // max(len(positions), 1)):
            for position in positions:
                done = self.done.in_cells(position)
                row = done.keys_at(np.array([int(share * (done.size - 1))])).item() % STRIDE
                spans.append(Span(position, row, row + 1, is_replay=True))
        return list(dict.fromkeys(spans))

    def _everything(self) -> Iterator[Span]:
        """In rounds over the shuffled cells, so that whatever part there is time for comes from all over the grid."""
        ends, block = self.done.ends(self.store.record.cells.size), self.sweep.job.block
        order, start = np.random.default_rng(0).permutation(self._positions), 0
        while (order := order[ends[order] > start]).size:
            stop = start + max(min(3 * start, _LONGEST_ROUND) // block, 1) * block
            for first in range(0, order.size, _CELLS_AT_ONCE):
                yield from self._done_parts(order[first : first + _CELLS_AT_ONCE], start, stop)
            start = stop

    def _done_parts(self, positions: int | Ints, start: int, stop: int) -> Iterator[Span]:
        return (span._replace(is_replay=True) for span in self.done & SpanSet.of(positions, start, stop))

    def _compare_all(self, results: list[SpanResult]) -> None:
        spans = [Span(result.position, result.start, result.stop) for result in results]
        for stored, fresh in zip(self.store.read(spans), results, strict=True):
            self._compare(stored, fresh)

    def _compare(self, stored: SpanResult, fresh: SpanResult) -> None:
        if failures := fresh.failures():
            raise self._refusal(fresh.position, min(failures), f"it now fails with {fresh.notes[min(failures)].error}")
        before = self._at_common_values(stored, self.store.record.shared)
        after = self._at_common_values(fresh, self.sweep.record.shared)
        if found := first_mismatch(before, after, self.sweep.loaded.study.unrepeatable):
            problem = f"'{found.name}' is {found.before} in the store, and {found.after} now"
            raise self._refusal(fresh.position, found.replication, problem)
        self.count += fresh.length
        if all(_names(fresh) != _names(example) for example in self.examples):
            self.examples.append(fresh)

    def _at_common_values(self, result: SpanResult, shared: Shared) -> SpanResult:
        outputs = select_shared(result.outputs, shared, self._common, 1)
        return replace(result, outputs=outputs, per_cell=select_shared(result.per_cell, shared, self._common, 0))

    def _reason(self) -> str:
        changes = self.changes
        changed = [*changes.file_names, *changes.libraries, *(["the study's code"] if changes.code else [])]
        if not changed:
            return "since it does not record the study's files and libraries"
        return f"after a change to {', '.join(changed[:5])}{', …' if len(changed) > 5 else ''}"

    def _refusal(self, position: int, replication: int, problem: str) -> InputError:
        changes = self.changes
        if changes.need_consent or changes.libraries:
            cause = f"This is {self._reason()}."
        elif changes.unfound:
            cause = f"The study used {shown(next(iter(changes.unfound)))}, which is no longer where it was."
        elif changes.appeared:
            cause = f"{shown(changes.appeared[0])}, which the study names, is new."
        else:
            cause = "Something that the study reads has changed, or it caches a draw, or has a generator of its own."
        return InputError(
            f"Replication {replication} at {self.store.record.cells.describe(position)} of {self.store.files.name} "
            f"does not replay: {problem}.\n{cause} Results would be mixed, so nothing was changed. Undo that, or "
            f"{new_store()}. An output such as a timing can be declared with "
            "@mc.study(unrepeatable=…)."
        )


def _names(result: SpanResult) -> set[str]:
    return {*result.outputs, *result.per_cell}
