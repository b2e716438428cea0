"""Rerunning stored replications, to see that the study still gives the stored values."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Ints
from mcengine.engine.checks.agreement import first_mismatch, select_shared
from mcengine.engine.checks.inputs import Changes, settle_unfound
from mcengine.engine.driver import Driver
from mcengine.engine.merging import new_store
from mcengine.engine.plan import Plan, find, spread
from mcengine.engine.sweep import Sweep
from mcengine.errors import InputError
from mcengine.experiment.spans import Span, SpanResult
from mcengine.experiment.study import Shared
from mcengine.provenance.input_files import shown
from mcengine.store.reader import Reader

SECONDS_AFTER_A_CHANGE = 20.0
_ROUTINE_ROWS, _ROUTINE_SECONDS = 4, 1.0
_LONGEST_ROUND = 2**20


@dataclass
class Replays:
    """Of one store under `sweep`'s study. `done` has each cell's done replications, or 0 to leave it out."""

    sweep: Sweep
    driver: Driver
    store: Reader
    done: Ints
    changes: Changes
    count: int = 0
    examples: list[SpanResult] = field(default_factory=list)
    """A new result for each set of outputs that the study gave."""

    def __post_init__(self) -> None:
        self._cells = self.sweep.cells_of(self.store.record)
        old, new = self.store.record.shared, self.sweep.record.shared
        self._common = {dim: tuple(np.intersect1d(old[dim], new[dim]).tolist()) for dim in old.keys() & new.keys()}
        self._common |= {dim: old[dim] for dim in self._common if old[dim] == new[dim]}

    def check(self) -> Self:
        """A few replications as a routine, and after a change all that time allows."""
        total, tell = int(self.done.sum()), self.driver.runtime.tell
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
        positions = {self._cells.point(one).key().hex(): one for one in np.flatnonzero(self.done).tolist()}
        witnesses = {tuple(entry.witness) for entry in self.changes.unfound.values() if entry.witness}
        spans = [
            span for key, *rows in witnesses if key in positions for span in self._done_parts(positions[key], *rows)
        ]
        results = [result for batch in self.driver.execute(Plan.of(self._cells, spans)) for result in batch]
        settle_unfound(self.changes, self.driver.workers.accesses)
        self.sweep.check_consent(self.changes, self.store.record, self.store.files.name)
        for result in results:
            self._compare(result)

    def _run(self, plan: Plan, budget: float = math.inf, seconds: float = math.inf) -> None:
        """`budget` is the workers' time, and `seconds` the clock's, from the first result."""
        deadline = math.inf
        for results in self.driver.execute(plan, budget):
            for result in results:
                self._compare(result)
                deadline = min(deadline, time.monotonic() + seconds)
            if time.monotonic() > deadline:
                plan.abandon()

    def _sample(self) -> list[Span]:
        positions = spread(self.store.record.rectangle, self.done > 0, _ROUTINE_ROWS).tolist()
        done = [find(self.store, position, Status.DONE) for position in positions]
        spans: list[Span] = []
        for share in np.linspace(1, 0, _ROUTINE_ROWS // max(len(positions), 1)):
            picks = (int(rows[int(share * (rows.size - 1))]) for rows in done)
            spans += [
                Span(position, row, row + 1, is_replay=True) for position, row in zip(positions, picks, strict=True)
            ]
        return list(dict.fromkeys(spans))

    def _everything(self) -> Iterator[Span]:
        """In rounds over the shuffled cells, so that whatever part there is time for comes from all over the grid."""
        left, block = self.done.copy(), self.sweep.job.block
        order = np.random.default_rng(0).permutation(np.flatnonzero(left))
        start, total = 0, self.store.record.replications
        while start < total:
            stop = min(start + max(min(3 * start, _LONGEST_ROUND) // block, 1) * block, total)
            for position in order[left[order] > 0].tolist():
                for span in self._done_parts(position, start, stop):
                    left[position] -= span.length
                    yield span
            start = stop

    def _done_parts(self, position: int, start: int, stop: int) -> Iterator[Span]:
        span = Span(position, start, min(stop, self.store.record.replications), is_replay=True)
        return self.store.finished(span, failed=False)

    def _compare(self, fresh: SpanResult) -> None:
        if failures := fresh.failures():
            raise self._refusal(fresh.position, min(failures), f"it now fails with {fresh.notes[min(failures)].error}")
        stored = self.store.read(Span(fresh.position, fresh.start, fresh.stop))
        before = self._at_common_values(stored, self.store.record.shared)
        after = self._at_common_values(fresh, self.sweep.record.shared)
        if found := first_mismatch(before, after, self.sweep.loaded.study.unrepeatable):
            problem = f"'{found.name}' is {found.before} in the store, and {found.after} now"
            raise self._refusal(fresh.position, found.replication, problem)
        self.count += fresh.length
        if all(_names(fresh) != _names(example) for example in self.examples):
            self.examples.append(fresh)
        self.store.cache.trim()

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
            f"Replication {replication} at {self.store.record.rectangle.describe(position)} of {self.store.files.name} "
            f"does not replay: {problem}.\n{cause} Results would be mixed, so nothing was changed. Undo that, or "
            f"{new_store()}. An output such as a timing can be declared with "
            "@mc.study(unrepeatable=…)."
        )


def _names(result: SpanResult) -> set[str]:
    return {*result.outputs, *result.per_cell}
