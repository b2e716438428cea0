"""Checks beside a run, that the study's replications can be had again and are not copies of each other."""

import re
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from mcengine.errors import Unsound
from mcengine.sweep.run.agreement import Mismatch, first_mismatch
from mcengine.sweep.run.plan import Plan, Stretch
from mcengine.sweep.run.resolution import Sweep
from mcengine.sweep.store.outputs import TOLERANCE
from mcengine.sweep.work.batch import Piece
from mcengine.sweep.work.traces import TRACED_ROWS, Trace
from mcengine.validation import Floats

_OPENING = (2000, 0.1)  # the replications and the seconds of work that replays may take at the start
_CAUTIOUS_SECONDS = 2.0
_SHARE, _CAUTIOUS_SHARE = 0.01, 0.05
_ENOUGH_COARSE_ROWS = 200
_MOST_TRIES = 8
_LEAST_TRACE_SECONDS = 0.005  # what the engine spends on it, generously
_ROWS_A_BATCH, _PIECES_A_BATCH = 250, 16
_CLUSTER_TOLERANCE = 1e-3  # its processors may round differently, and an optimiser magnifies that
_SEEDING = re.compile(r"(seed|PRNGKey)\w*\(")
_UNSEEDED = re.compile(r"[\w.]*(default_rng|RandomState|Random|SeedSequence|seed)\((None)?\)|[\w.]*(urandom|uuid4)\(")


@dataclass
class _Replay:
    """Results that are being computed again."""

    original: Piece
    seconds_each: float
    is_opening: bool
    rows_left: int
    tries: int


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
        self._traces: dict[int, dict[int, tuple[Trace, Piece]]] = {}
        self._is_replayed = np.zeros(sweep.record.rectangle.size, bool)
        self._is_traced = np.zeros(sweep.record.rectangle.size, bool)
        self._probed_rows = self._replayed_rows = self._replayed_cells = 0
        self._first_values = np.zeros(sweep.record.rectangle.size, np.int64)
        self._work_seconds = self._replay_seconds = self._trace_seconds = 0.0
        self._are_values_coarse: bool | None = None
        self._matched: set[str] = set()
        """The first process to be heard from, and those that have agreed with one of this set."""
        self.suspect: Stretch | None = None
        """The replications that a refusal rests on."""

    @property
    def is_opening(self) -> bool:
        """Whether the probes, or the replays that came of them, are still out."""
        return self._probed_rows > 0 or any(one.is_opening for each in self._replays.values() for one in each)

    def expect(self, probes: list[Stretch]) -> None:
        self._probed_rows += sum(stop - start for _, start, stop in probes)
        self._is_traced[[position for position, _, _ in probes]] = True

    def review(self, pieces: list[Piece], plan: Plan) -> list[Piece]:
        """Check a batch's results, put replays of some into the plan, and return those that are to be stored."""
        for piece in pieces:
            if not self._matched and piece.process:
                self._matched.add(piece.process)
            if piece.traces:
                self._read_traces(piece)
            elif piece.is_replay and piece.position in self._replays:
                self._compare(piece, plan)
        fresh = [piece for piece in pieces if not piece.is_replay]
        self._work_seconds += sum(piece.seconds for piece in fresh)
        rows = max(_OPENING[0] - self._replayed_rows, _ROWS_A_BATCH)
        for piece in fresh[:: -(-len(fresh) // _PIECES_A_BATCH) or 1]:
            if piece.outputs and rows > 0:
                rows -= self._replay(piece, rows, plan)
        for piece in fresh:
            if piece.outputs and not self._is_traced[piece.position] and self._has_copies(piece):
                self._trace(piece, plan)
        self._probed_rows -= sum(piece.stop - piece.start for piece in fresh)
        return fresh

    def _replay(self, piece: Piece, most: int, plan: Plan, tries: int = 1) -> int:
        """Plan as much of the piece again as time allows, and return how many replications that is."""
        block, length, position = self._study.block, piece.stop - piece.start, piece.position
        is_first = not self._replayed_rows  # it is due at any price, and its time includes imports
        seconds_each = 0 if is_first else piece.seconds / max(length, block)
        streams = 1 if is_first else min(self._affordable(piece, seconds_each * block), -(-most // block))
        count = min(streams * block, length)
        if not count:
            return 0
        original = piece.part(piece.start, piece.start + count)
        replay = _Replay(original, seconds_each, self._probed_rows > 0, count, tries)
        self._replays.setdefault(position, []).append(replay)
        self._replay_seconds += count * seconds_each
        self._replayed_rows += count
        self._replayed_cells += not self._is_replayed[position]
        self._is_replayed[position] = True
        needs_new_process = is_first and self._unseeded_call() is not None
        plan.put_first([(position, original.start, original.stop)], is_replay=True, needs_new_process=needs_new_process)
        return count

    def _affordable(self, piece: Piece, stream_seconds: float) -> int:
        """How many of its streams there is time to replay."""
        usual = _OPENING[1] + _SHARE * self._work_seconds - self._replay_seconds
        cautious = _CAUTIOUS_SECONDS + _CAUTIOUS_SHARE * self._work_seconds - self._replay_seconds
        is_coarse = self._are_values_coarse and self._replayed_rows < _ENOUGH_COARSE_ROWS
        streams = int(max(cautious if is_coarse else usual, 0) / max(stream_seconds, 1e-9))
        is_new_cell = not self._is_replayed[piece.position] and self._replayed_cells < _PIECES_A_BATCH
        if (is_new_cell or self._is_unmatched(piece.process)) and stream_seconds <= cautious:
            return max(streams, 1)
        return streams

    def _has_copies(self, piece: Piece) -> bool:
        """Whether it starts as its second stream does, or as the last piece of its cell did."""
        values = next((v for name, (_, v) in piece.outputs.items() if name not in self._study.unrepeatable), None)
        if values is None:
            return False
        first, block = hash(values[0].tobytes()), self._study.block
        other = hash(values[block].tobytes()) if len(values) > block else self._first_values[piece.position]
        self._first_values[piece.position] = first
        return first == other

    def _trace(self, piece: Piece, plan: Plan) -> None:
        """Equal values may be honest. Only a trace can tell."""
        block = self._study.block
        stop = min(TRACED_ROWS * block, self._sweep.record.replications)
        seconds = stop * piece.seconds / max(piece.stop - piece.start, block)
        if self._trace_seconds + seconds <= _CAUTIOUS_SECONDS + _SHARE * self._work_seconds:
            self._trace_seconds += max(seconds, _LEAST_TRACE_SECONDS)
            self._is_traced[piece.position] = True
            plan.put_first([(piece.position, 0, stop)], is_traced=True, is_replay=True)

    def _is_unmatched(self, process: str) -> bool:
        return bool(process) and process not in self._matched

    def _compare(self, again: Piece, plan: Plan) -> None:
        """A replay may come back in parts, or joined to its neighbour."""
        for replay in list(self._replays[again.position]):
            start, stop = max(replay.original.start, again.start), min(replay.original.stop, again.stop)
            if start >= stop or replay.rows_left <= 0:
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

    def _read_traces(self, piece: Piece) -> None:
        block, seen = self._study.block, self._traces.setdefault(piece.position, {})
        for start, trace in piece.traces.items():
            seen[start] = trace, piece.part(start, min(start + block, piece.stop))
        if len(seen) < max(min(TRACED_ROWS, -(-self._sweep.record.replications // block)), 2):
            return
        traces, parts = zip(*self._traces.pop(piece.position).values(), strict=True)
        rows = [self._first_row(part) for part in parts]
        are_copies = rows[0].size > 0 and all(np.array_equal(row, rows[0], equal_nan=True) for row in rows)
        if self._are_values_coarse is not False and rows[0].size == rows[1].size:
            has_fraction = np.abs(np.modf(rows[0])[0]) > 0
            self._are_values_coarse = not (has_fraction & (rows[0] != rows[1])).any()
        if cause := self._fixed_seed(traces, are_copies):
            self._refuse((piece.position, min(seen), min(max(seen) + block, self._sweep.record.replications)), cause)

    def _fixed_seed(self, traces: tuple[Trace, ...], are_copies: bool) -> str | None:
        """Constant values alone are no evidence: there must be a generator behind them."""
        for name, end in traces[0].global_ends.items():
            if all(trace.global_ends.get(name) == end for trace in traces):
                return (
                    f"are all given the same draws by {name}: the study, or a function that it calls, fixes the seed "
                    f"with {name}.seed(…).\nRemove that line, since each replication seeds {name} from its own stream. "
                    "Make anything that is meant to stay fixed outside the study, or with a generator of its own."
                )
        if not are_copies or any(trace.uses_rng or trace.global_ends for trace in traces):
            return None
        places = [trace.own_generator for trace in traces if trace.own_generator]
        places += [f"in {name}" for name, text in self._sweep.loaded.code.items() if _SEEDING.search(text)]
        if not places:
            return None
        if unseeded := self._unseeded_call():  # its values were equal by chance
            return f"cannot be repeated. {unseeded}"
        return (
            f"are copies of each other: the study never draws from rng, and has a fixed seed {places[0]}.\nDraw "
            "from the argument rng, and pass it on as random_state=rng, or as a seed made by rng.integers(2**32). "
            "If every replication is meant to be the same, ask for one."
        )

    def _first_row(self, piece: Piece) -> Floats:
        kept = sorted(piece.outputs.keys() - set(self._study.unrepeatable))
        return np.concatenate([np.empty(0), *(piece.outputs[name][1][0].ravel() for name in kept)])

    def _refuse(self, suspect: Stretch, cause: str) -> NoReturn:
        self.suspect = suspect
        rectangle = self._sweep.record.rectangle
        raise Unsound(f"The replications{f' at {rectangle.describe(suspect[0])}' if rectangle.axes else ''} {cause}")

    def _refuse_unrepeatable(self, position: int, mismatch: Mismatch) -> NoReturn:
        replication, name, before, after = mismatch
        self._refuse(
            (position, replication, replication + 1),
            f"cannot be repeated: in replication {replication}, '{name}' was {before}, and {after} when it ran "
            f"again.\n{self._likely_cause()} If '{name}' may differ, as a timing does, declare it with "
            f'@mc.study(unrepeatable="{name}").',
        )

    def _unseeded_call(self) -> str | None:
        for name, text in self._sweep.loaded.code.items():
            if call := _UNSEEDED.search(text):
                return f"In {name}, {call[0]} starts from no seed. Draw from the argument rng instead."
        return None

    def _likely_cause(self) -> str:
        loaded = self._sweep.loaded
        if unseeded := self._unseeded_call():
            return unseeded
        if "numba" in loaded.parcel.libraries and any("random." in text for text in loaded.code.values()):
            return (
                "Inside a Numba function, np.random and random are Numba's own generators, which cannot be seeded "
                "from outside. Pass rng into the function, and draw from that."
            )
        return (
            "The study draws from a generator other than rng, np.random and random, or keeps something from one "
            "replication to the next, such as a changed global or a cached draw. Give libraries and programs rng, "
            "or a seed made by rng.integers(2**32), and work on copies of shared data."
        )
