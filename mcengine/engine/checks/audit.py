"""Checks beside a run, that the study's replications can be had again and are not copies of each other."""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from mcengine.engine.checks.agreement import Mismatch, first_mismatch
from mcengine.engine.checks.fixed_seeds import FixedSeeds, unseeded_call, why_unrepeatable
from mcengine.engine.plan import Plan, Stretch
from mcengine.engine.sweep import Sweep
from mcengine.errors import Unsound
from mcengine.executors.batch import SpanResult
from mcengine.store.schema import TOLERANCE

_OPENING = (2000, 0.1)  # the replications and the seconds of work that replays may take at the start
_CAUTIOUS_SECONDS = 2.0
_SHARE, _CAUTIOUS_SHARE = 0.01, 0.05
_ENOUGH_COARSE_ROWS = 200
_MOST_TRIES = 8
_ROWS_A_BATCH, _PIECES_A_BATCH = 250, 16
_CLUSTER_TOLERANCE = 1e-3  # its processors may round differently, and an optimiser magnifies that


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
        self._is_replayed = np.zeros(sweep.record.rectangle.size, bool)
        self._probed_rows = self._replayed_rows = self._replayed_cells = 0
        self._work_seconds = self._replay_seconds = 0.0
        self._are_values_coarse: bool | None = None
        self._last_piece: SpanResult | None = None
        self._last_probe: SpanResult | None = None
        self._matched: set[str] = set()
        """The first process to be heard from, and those that have agreed with one of this set."""
        self.suspect: Stretch | None = None
        """The replications that a refusal rests on."""

    @property
    def is_opening(self) -> bool:
        """Whether the probes, or the replays that came of them, are still out."""
        replays = (one for each in self._replays.values() for one in each)
        return self._probed_rows > 0 or self._fixed_seeds.has_suspects or any(one.is_opening for one in replays)

    def expect(self, probes: list[Stretch]) -> None:
        self._probed_rows += sum(stop - start for _, start, stop in probes)
        self._fixed_seeds.expect(probes)

    def review(self, pieces: list[SpanResult], plan: Plan) -> list[SpanResult]:
        """Check a batch's results, put replays of some into the plan, and return those that are to be stored."""
        for piece in pieces:
            if not self._matched and piece.process:
                self._matched.add(piece.process)
            if piece.traces:
                self._fixed_seeds.read(piece)
            elif piece.is_replay and piece.position in self._replays:
                self._compare(piece, plan)
        fresh = [piece for piece in pieces if not piece.is_replay]
        for piece in fresh:
            self._work_seconds += piece.seconds
            self._fixed_seeds.trace_if_copies(piece, plan)
            if self._are_values_coarse is not False and piece.outputs and self._replayed_rows < _ENOUGH_COARSE_ROWS:
                self._note_coarseness(piece)
            if self._probed_rows > 0 and (piece.traces or not (piece.outputs and piece.process)):
                self._probed_rows -= piece.stop - piece.start  # a probe that failed has no trace
                if piece.outputs:
                    self._last_probe = max(piece, self._last_probe or piece, key=lambda one: (one.position, one.stop))
        if found := self._fixed_seeds.verdict(plan, are_probes_in=self._probed_rows <= 0):
            self._refuse(*found)
        if self._last_probe is not None and self._probed_rows <= 0:
            self._replay_in_new_process(self._last_probe, plan)
            self._last_probe = None
        rows = max(_OPENING[0] - self._replayed_rows, _ROWS_A_BATCH)
        for piece in fresh[:: -(-len(fresh) // _PIECES_A_BATCH) or 1]:
            if piece.outputs and rows > 0:
                rows -= self._replay(piece, rows, plan)
        return fresh

    def _replay(self, piece: SpanResult, most: int, plan: Plan, tries: int = 1) -> int:
        """Plan as much of the piece again as time allows, and return how many replications that is."""
        block, length, position = self._study.block, piece.stop - piece.start, piece.position
        is_first = not self._replayed_rows  # it is due at any price, and its time includes imports
        seconds_each = 0 if is_first else piece.seconds / max(length, block)
        streams = 1 if is_first else min(self._affordable(piece, seconds_each * block), -(-most // block))
        count = min(streams * block, length)
        if not count:
            return 0
        original = piece.part(piece.start, piece.start + count)
        self._plan(_Replay(original, seconds_each, self._probed_rows > 0, count, tries), plan)
        self._replay_seconds += count * seconds_each
        self._replayed_rows += count
        self._replayed_cells += not self._is_replayed[position]
        self._is_replayed[position] = True
        return count

    def _replay_in_new_process(self, piece: SpanResult, plan: Plan) -> None:
        """Every worker may have filled a cache in the same wrong way, from the first cell that it ran."""
        if self._sweep.loaded.may_keep_state or unseeded_call(self._sweep.loaded):
            original = piece.part(
                max(piece.start, (piece.stop - 1) // self._study.block * self._study.block), piece.stop
            )
            replay = _Replay(original, 0, True, original.stop - original.start, _MOST_TRIES, needs_new_process=True)
            self._plan(replay, plan)

    def _plan(self, replay: _Replay, plan: Plan) -> None:
        piece = replay.original
        self._replays.setdefault(piece.position, []).append(replay)
        stretch = piece.position, piece.start, piece.stop
        plan.put_first([stretch], is_replay=True, needs_new_process=replay.needs_new_process)

    def _affordable(self, piece: SpanResult, stream_seconds: float) -> int:
        """How many of its streams there is time to replay."""
        usual = _OPENING[1] + _SHARE * self._work_seconds - self._replay_seconds
        cautious = _CAUTIOUS_SECONDS + _CAUTIOUS_SHARE * self._work_seconds - self._replay_seconds
        is_coarse = self._are_values_coarse and self._replayed_rows < _ENOUGH_COARSE_ROWS
        streams = int(max(cautious if is_coarse else usual, 0) / max(stream_seconds, 1e-9))
        is_new_cell = not self._is_replayed[piece.position] and self._replayed_cells < _PIECES_A_BATCH
        if (is_new_cell or self._is_unmatched(piece.process)) and stream_seconds <= cautious:
            return max(streams, 1)
        return streams

    def _note_coarseness(self, piece: SpanResult) -> None:
        """Values are fine once two replications of a cell differ in a fraction."""
        last, self._last_piece = self._last_piece, piece
        other = last if last and last.position == piece.position and piece.stop - piece.start == 1 else piece
        if other is piece and piece.stop - piece.start == 1:
            return
        self._are_values_coarse = True
        for name in (piece.outputs.keys() & other.outputs.keys()) - set(self._study.unrepeatable):
            first, second = piece.outputs[name][1][0], other.outputs[name][1][-1]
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
            seconds_each = again.seconds / (again.stop - again.start)
            self._replay_seconds -= (stop - start) * max(replay.seconds_each - seconds_each, 0)
            replay.rows_left -= stop - start
            if self._matched & (both := {before.process, again.process}):
                self._matched |= both
            elif replay.rows_left <= 0 and replay.tries < _MOST_TRIES and self._is_unmatched(before.process):
                self._replay(replace(before, seconds=min(before.seconds, after.seconds)), 1, plan, replay.tries + 1)
        self._replays[again.position] = [one for one in self._replays[again.position] if one.rows_left > 0]
        if not self._replays[again.position]:
            del self._replays[again.position]

    def _refuse(self, suspect: Stretch, cause: str) -> NoReturn:
        self.suspect = suspect
        rectangle = self._sweep.record.rectangle
        raise Unsound(f"The replications{f' at {rectangle.describe(suspect[0])}' if rectangle.axes else ''} {cause}")

    def _refuse_unrepeatable(self, position: int, mismatch: Mismatch) -> NoReturn:
        replication, name, before, after = mismatch
        self._refuse(
            (position, replication, replication + 1),
            f"cannot be repeated: in replication {replication}, '{name}' was {before}, and {after} when it ran "
            f"again.\n{why_unrepeatable(self._sweep.loaded, name)}",
        )
