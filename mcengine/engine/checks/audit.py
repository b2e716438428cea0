"""Checks beside a run, that the study's replications can be had again and are not copies of each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from mcengine.engine.checks.agreement import TOLERANCE, Mismatch, first_mismatch
from mcengine.engine.checks.fixed_seeds import FixedSeeds, unseeded_call, why_unrepeatable
from mcengine.engine.plan import Plan
from mcengine.engine.sweep import Sweep
from mcengine.errors import Unsound
from mcengine.experiment.spans import Span, SpanResult

_OPENING_ROWS, _OPENING_SECONDS = 2000, 0.1  # what replays may take at the start
_CAUTIOUS_SECONDS = 2.0
_SHARE, _CAUTIOUS_SHARE = 0.01, 0.05
_ENOUGH_COARSE_ROWS = 200
_MOST_TRIES = 8
_ROWS_A_BATCH, _RESULTS_A_BATCH = 250, 16
_CLUSTER_TOLERANCE = 1e-3  # its processors may round differently, and an optimiser magnifies that


class UnsoundSpan(Unsound):
    """With the replications that the refusal rests on."""

    def __init__(self, message: str, suspect: Span) -> None:
        super().__init__(message)
        self.suspect = suspect


@dataclass
class _Replay:
    """Results that are being computed again."""

    original: SpanResult
    seconds_each: float
    is_opening: bool
    rows_left: int
    tries: int
    needs_new_process: bool = False


class Audit:
    """Replays a sample of the results as they arrive, and looks for fixed seeds in those that were traced.

    Replays get a little time at the start, and then a share of the work. They get more for the first replication of a
    cell, and while only coarse values have been seen, such as 0 and 1, which often agree by chance.

    What a process draws once and keeps is the same in its own replays. So something from each process is replayed
    until it has agreed with the others.
    """

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._study = sweep, sweep.loaded.study
        self._tolerance = _CLUSTER_TOLERANCE if sweep.options.needs_cluster else TOLERANCE
        self._replays: dict[int, list[_Replay]] = {}
        self._fixed_seeds = FixedSeeds(sweep)
        self._replayed_cells: set[int] = set()
        self._probed_rows = self._replayed_rows = 0
        self._work_seconds = self._replay_seconds = 0.0
        self._are_values_coarse: bool | None = None
        self._last_result: SpanResult | None = None
        self._last_probe: SpanResult | None = None
        self._matched: set[str] = set()
        """The first process to be heard from, and those that have agreed with one of this set."""

    @property
    def is_opening(self) -> bool:
        """Whether the probes, or the replays that came of them, are still out."""
        replays = (one for each in self._replays.values() for one in each)
        return self._probed_rows > 0 or self._fixed_seeds.has_suspects or any(one.is_opening for one in replays)

    def expect(self, probes: Sequence[Span]) -> None:
        self._probed_rows += sum(span.length for span in probes)
        self._fixed_seeds.expect(probes)

    def review(self, results: list[SpanResult], plan: Plan) -> list[SpanResult]:
        """Check a batch's results, put replays of some into the plan, and return those that are to be stored."""
        for result in results:
            if not self._matched and result.process:
                self._matched.add(result.process)
            if result.traces:
                self._fixed_seeds.read(result)
            elif result.is_replay and result.position in self._replays:
                self._compare(result, plan)
        fresh = [result for result in results if not result.is_replay]
        for result in fresh:
            self._work_seconds += result.seconds
            self._fixed_seeds.trace_if_copies(result, plan)
            if self._are_values_coarse is not False and result.outputs and self._replayed_rows < _ENOUGH_COARSE_ROWS:
                self._note_coarseness(result)
            if self._probed_rows > 0 and (result.traces or not (result.outputs and result.process)):
                self._probed_rows -= result.length  # a probe that failed has no trace
                if result.outputs:
                    self._last_probe = max(result, self._last_probe or result, key=lambda one: (one.position, one.stop))
        if found := self._fixed_seeds.verdict(plan, are_probes_in=self._probed_rows <= 0):
            self._refuse(*found)
        if self._last_probe is not None and self._probed_rows <= 0:
            self._replay_in_new_process(self._last_probe, plan)
            self._last_probe = None
        rows = max(_OPENING_ROWS - self._replayed_rows, _ROWS_A_BATCH)
        for result in fresh[:: max(math.ceil(len(fresh) / _RESULTS_A_BATCH), 1)]:
            if result.outputs and rows > 0:
                rows -= self._replay(result, rows, plan)
        return fresh

    def _replay(self, result: SpanResult, most: int, plan: Plan, tries: int = 1) -> int:
        """Plan as much of the result again as time allows, and return how many replications that is."""
        block, length, position = self._study.block, result.length, result.position
        is_first = not self._replayed_rows  # it is due at any price, and its time includes imports
        seconds_each = 0 if is_first else result.seconds / max(length, block)
        streams = 1 if is_first else min(self._affordable(result, seconds_each * block), math.ceil(most / block))
        count = min(streams * block, length)
        if not count:
            return 0
        original = result.part(result.start, result.start + count)
        self._plan(_Replay(original, seconds_each, self._probed_rows > 0, count, tries), plan)
        self._replay_seconds += count * seconds_each
        self._replayed_rows += count
        self._replayed_cells.add(position)
        return count

    def _replay_in_new_process(self, result: SpanResult, plan: Plan) -> None:
        """Every worker may have filled a cache in the same wrong way, from the first cell that it ran."""
        if self._sweep.loaded.fingerprint.may_keep_state or unseeded_call(self._sweep.loaded):
            original = result.part(
                max(result.start, (result.stop - 1) // self._study.block * self._study.block), result.stop
            )
            replay = _Replay(original, 0, True, original.length, _MOST_TRIES, needs_new_process=True)
            self._plan(replay, plan)

    def _plan(self, replay: _Replay, plan: Plan) -> None:
        result = replay.original
        self._replays.setdefault(result.position, []).append(replay)
        span = Span(
            result.position, result.start, result.stop, is_replay=True, needs_new_process=replay.needs_new_process
        )
        plan.put_first([span])

    def _affordable(self, result: SpanResult, stream_seconds: float) -> int:
        """How many of its streams there is time to replay."""
        usual = _OPENING_SECONDS + _SHARE * self._work_seconds - self._replay_seconds
        cautious = _CAUTIOUS_SECONDS + _CAUTIOUS_SHARE * self._work_seconds - self._replay_seconds
        is_coarse = self._are_values_coarse and self._replayed_rows < _ENOUGH_COARSE_ROWS
        streams = int(max(cautious if is_coarse else usual, 0) / max(stream_seconds, 1e-9))
        is_new_cell = result.position not in self._replayed_cells and len(self._replayed_cells) < _RESULTS_A_BATCH
        if (is_new_cell or self._is_unmatched(result.process)) and stream_seconds <= cautious:
            return max(streams, 1)
        return streams

    def _note_coarseness(self, result: SpanResult) -> None:
        """Values are fine once two replications of a cell differ in a fraction."""
        last, self._last_result = self._last_result, result
        other = last if last and last.position == result.position and result.length == 1 else result
        if other is result and result.length == 1:
            return
        self._are_values_coarse = True
        for name in (result.outputs.keys() & other.outputs.keys()) - set(self._study.unrepeatable):
            first, second = result.outputs[name][1][0], other.outputs[name][1][-1]
            if first.shape == second.shape and ((np.abs(np.modf(first)[0]) > 0) & (first != second)).any():
                self._are_values_coarse = False

    def _is_unmatched(self, process: str) -> bool:
        return bool(process) and process not in self._matched

    def _compare(self, again: SpanResult, plan: Plan) -> None:
        """A replay may come back in parts, or joined to its neighbour."""
        for replay in list(self._replays[again.position]):
            start, stop = max(replay.original.start, again.start), min(replay.original.stop, again.stop)
            if start >= stop or replay.rows_left <= 0 or replay.needs_new_process != again.is_from_new_process:
                continue
            before, after = replay.original.part(start, stop), again.part(start, stop)
            if mismatch := first_mismatch(before, after, self._study.unrepeatable, self._tolerance):
                self._refuse_unrepeatable(again.position, mismatch)
            seconds_each = again.seconds / again.length
            self._replay_seconds -= (stop - start) * max(replay.seconds_each - seconds_each, 0)
            replay.rows_left -= stop - start
            if self._matched & (both := {before.process, again.process}):
                self._matched |= both
            elif replay.rows_left <= 0 and replay.tries < _MOST_TRIES and self._is_unmatched(before.process):
                self._replay(replace(before, seconds=min(before.seconds, after.seconds)), 1, plan, replay.tries + 1)
        self._replays[again.position] = [one for one in self._replays[again.position] if one.rows_left > 0]
        if not self._replays[again.position]:
            del self._replays[again.position]

    def _refuse(self, suspect: Span, cause: str) -> NoReturn:
        cells = self._sweep.record.cells
        place = f" at {cells.describe(suspect.position)}" if cells.axes else ""
        raise UnsoundSpan(f"The replications{place} {cause}", suspect)

    def _refuse_unrepeatable(self, position: int, mismatch: Mismatch) -> NoReturn:
        replication, name, before, after = mismatch
        self._refuse(
            Span(position, replication, replication + 1),
            f"cannot be repeated: in replication {replication}, '{name}' was {before}, and {after} when it ran "
            f"again.\n{why_unrepeatable(self._sweep.loaded, name)}",
        )
