"""Finding a fixed seed inside a study, and naming the likely cause when replications cannot be repeated."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from mcengine.engine.plan import Plan
from mcengine.engine.sweep import Sweep
from mcengine.experiment.spans import TRACED_ROWS, Span, SpanResult, Trace
from mcengine.provenance.loading import LoadedStudy

_OPENING_SECONDS, _SHARE = 2.0, 0.01  # what traces beyond the probes may take at the start, and of the work
_LEAST_SECONDS = 0.005  # what the engine itself spends on one, generously
_SEEDING = re.compile(r"(seed|PRNGKey)\w*\(")
_UNSEEDED = re.compile(r"[\w.]*(default_rng|RandomState|Random|SeedSequence|seed)\((None)?\)|[\w.]*(urandom|uuid4)\(")


class FixedSeeds:
    """Equal values may be honest, so they are no evidence by themselves. They only get their cell traced."""

    def __init__(self, sweep: Sweep) -> None:
        self._loaded, self._block = sweep.loaded, sweep.loaded.study.block
        self._replications = sweep.record.replications
        self._is_traced = np.zeros(sweep.record.cells.size, bool)
        self._first_values = np.zeros(sweep.record.cells.size, np.int64)
        self._traces: dict[int, dict[int, tuple[Trace, bytes]]] = {}
        self._seconds_left = _OPENING_SECONDS
        self._idle: list[tuple[Span, list[str]]] = []
        """Copies that draw nothing from their streams, and where they make generators."""
        self._drawing: list[int] = []
        self._compared: int | None = None
        self._design_places: set[str] | None = None
        self._found: tuple[Span, str] | None = None

    def expect(self, probes: Sequence[Span]) -> None:
        self._is_traced[[span.position for span in probes]] = True

    def trace_if_copies(self, result: SpanResult, plan: Plan) -> None:
        self._seconds_left += _SHARE * result.seconds
        if self._is_traced[result.position] or not self._has_copies(result):
            return
        stream_seconds = result.seconds / max(result.length / self._block, 1)
        seconds = max((TRACED_ROWS + 1) * stream_seconds, _LEAST_SECONDS)
        if seconds <= self._seconds_left:
            self._seconds_left -= seconds
            self._trace(result.position, plan)

    def read(self, result: SpanResult) -> None:
        seen = self._traces.setdefault(result.position, {})
        for start, trace in result.traces.items():
            seen[start] = trace, self._values(result, start - result.start)
        if len(seen) < max(min(TRACED_ROWS, math.ceil(self._replications / self._block)), 2):
            return
        traces, values = zip(*self._traces.pop(result.position).values(), strict=True)
        span = Span(result.position, min(seen), min(max(seen) + self._block, self._replications))
        copied = values[0] if len(set(values)) == 1 else b""
        places = [place for trace in traces for place in trace.own_generators]
        if cause := _plain_cause(traces, copied):
            self._found = span, cause
        elif any(trace.draws for trace in traces):
            self._drawing.append(result.position)
            if result.position == self._compared:
                self._design_places = set(places)
        elif copied:
            self._idle.append((span, places))

    def verdict(self, plan: Plan, are_probes_in: bool) -> tuple[Span, str] | None:
        """Replications that share a seed, if any, and what to say of them.

        A cell that draws nothing is compared with one that draws. A generator that both make is a fixed design.
        """
        while self._found is None and are_probes_in and self._idle:
            span, places = self._idle[0]
            if not self._drawing:
                places += [f"in {name}" for name, text in self._loaded.code.items() if _SEEDING.search(text)]
            elif places and self._design_places is None:
                if self._compared is None:
                    self._compared = min(self._drawing, key=lambda position: abs(position - span.position))
                    self._trace(self._compared, plan)
                break
            del self._idle[0]
            if places := [place for place in places if place not in (self._design_places or ())]:
                self._found = span, self._idle_cause(places[0])
        return self._found

    @property
    def has_suspects(self) -> bool:
        return bool(self._idle)

    def _trace(self, position: int, plan: Plan) -> None:
        self._is_traced[position] = True
        stop = min(TRACED_ROWS * self._block, self._replications)
        plan.put_first([Span(position, 0, stop, is_traced=True, is_replay=True)])

    def _has_copies(self, result: SpanResult) -> bool:
        """Whether it starts as its second stream does, or as the last result of its cell did."""
        if not (first := self._values(result, 0)):
            return False
        if result.length > self._block:
            return first == self._values(result, self._block)
        last, self._first_values[result.position] = self._first_values[result.position], hash(first)
        return hash(first) == last

    def _values(self, result: SpanResult, row: int) -> bytes:
        unrepeatable = self._loaded.study.unrepeatable
        return b"".join(
            values[row].tobytes() for name, (_, values) in result.outputs.items() if name not in unrepeatable
        )

    def _idle_cause(self, place: str) -> str:
        if unseeded := unseeded_call(self._loaded):  # its values were equal by chance
            return f"cannot be repeated. {unseeded}"
        return (
            f"are copies of each other: they draw nothing from rng, and seem to have a fixed seed {place}.\nDraw "
            "from the argument rng. Leave random_state out, or set it to rng.integers(2**31). If they are meant to "
            "be the same, ask for one replication, or say so by calling rng.random() in them."
        )


def _plain_cause(traces: tuple[Trace, ...], copied: bytes) -> str | None:
    """What one cell's traces show by themselves. `copied` has the values, if all gave the same."""
    for name, end in traces[0].global_ends.items():
        if all(trace.global_ends.get(name) == end for trace in traces):
            return (
                f"are all given the same draws by {name}: the study, or a function that it calls, fixes the seed "
                f"with {name}.seed(…).\nRemove that line, since each replication seeds {name} from its own stream. "
                "Make anything that is meant to stay fixed outside the study, or with a generator of its own."
            )
    drawing = sum(trace.draws for trace in traces)
    # Beside other draws, equal values may be chance, unless they are too fine for that.
    if (script := traces[0].seeding_script) and copied and (not drawing or _is_fine(copied)):
        return (
            f"are copies of each other: there is a fixed seed in {script}.\nHave it take its seed as an argument "
            "instead, and pass it rng.integers(2**31)."
        )
    if 0 < drawing < len(traces) and _is_fine(copied):
        return "are copies of each other: one draws, and the others reuse that.\nDo not cache a function that draws."
    return None


def _is_fine(values: bytes) -> bool:
    """Whether any is more than a ratio of small whole numbers."""
    numbers = [x for x in np.frombuffer(values)[:100].tolist() if math.isfinite(x)]
    return any(abs(x - Fraction(x).limit_denominator(200)) > 1e-6 for x in numbers)


def unseeded_call(loaded: LoadedStudy) -> str | None:
    for name, text in loaded.code.items():
        if call := _UNSEEDED.search(text):
            return f"In {name}, {call[0]} starts from no seed. Draw from the argument rng instead."
    return None


def why_unrepeatable(loaded: LoadedStudy, output: str) -> str:
    if unseeded := unseeded_call(loaded):
        return f"{unseeded} Or, if '{output}' is a timing or the like, declare it with @mc.study(unrepeatable=…)."
    if "numba" in loaded.serialized.libraries and any("random." in text for text in loaded.code.values()):
        return (
            "Inside a Numba function, np.random and random are Numba's own generators, which cannot be seeded "
            "from outside. Pass rng into the function, and draw from that."
        )
    return (
        "The study draws from a generator other than rng, np.random and random; or it keeps something from one "
        "replication to the next, such as a changed global or a cached draw; or its workers share a scratch file. "
        "Give libraries and programs a seed made by rng.integers(2**31), change only copies of data, and put "
        "scratch files into a tempfile.TemporaryDirectory(). "
        f"If '{output}' may differ, as a timing does, declare it with @mc.study(unrepeatable=\"{output}\")."
    )
