"""When a cell has had enough replications. Decisions rest on stored values alone, so a resumed run makes the same."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Floats, Ints
from mcengine.experiment.span_set import STRIDE
from mcengine.store.reader import Reader
from mcengine.store.record import Record, Request


class StoppingRule:
    """The plain rule, by which a cell runs all the replications that a request asks for."""

    checkpoints: frozenset[int] = frozenset()
    """The counts of replications at which a cell may stop early."""

    def __init__(self, request: Request) -> None:
        self.request = request

    def check(self, record: Record) -> None:
        """Refuse a study whose outputs cannot meet the rule."""

    def needs(self, store: Reader, count: int, cells: NDArray[np.bool_]) -> Floats:
        """By its first `count` replications, about how many each of these cells needs: `count` if they are enough."""
        return np.full(np.count_nonzero(cells), float(max(count, self.request.replications)))


RuleMaker: TypeAlias = Callable[[Request], StoppingRule]


class Rounds:
    """A round ends at each checkpoint of a store's rules. A cell goes on until it has met all that apply to it."""

    def __init__(self, record: Record, make_rule: RuleMaker) -> None:
        self._rules = [make_rule(request) for request in record.requests]
        self._limits = [record.asked(request) * request.replications for request in record.requests]
        self._expected = [
            np.minimum(limits, one.least) for one, limits in zip(record.requests, self._limits, strict=True)
        ]
        self._required = record.required()
        self.checkpoints = [*sorted(frozenset[int]().union(*(rule.checkpoints for rule in self._rules))), STRIDE - 1]

    def limits(self, checkpoint: int) -> Ints:
        """What each cell is sure to need, until more is known at that checkpoint."""
        return np.maximum(self._required, np.minimum(np.max(self._limits, axis=0), checkpoint))

    def expected(self) -> Ints:
        """A guess at where each cell will stop."""
        return np.max(self._expected, axis=0)

    def go_past(self, checkpoint: int, cells: NDArray[np.bool_]) -> bool:
        return bool((np.max(self._limits, axis=0)[cells] > checkpoint).any())

    def check(self, record: Record) -> None:
        for rule in self._rules:
            rule.check(record)

    def decide(self, store: Reader, checkpoint: int, cells: NDArray[np.bool_]) -> None:
        """With these cells finished up to `checkpoint`, give up the replications that no rule needs."""
        self.check(store.record)
        waiting = cells & (store.now.finished.counts(cells.size) < np.max(self._limits, axis=0))
        for rule, limits, expected in zip(self._rules, self._limits, self._expected, strict=True):
            if checkpoint in rule.checkpoints and (judged := waiting & (limits > checkpoint)).any():
                needs = np.ceil(np.minimum(rule.needs(store, checkpoint, judged), limits[judged]))
                expected[judged] = needs
                limits[judged] = np.where(needs <= checkpoint, checkpoint, limits[judged])

    def capped(self, store: Reader) -> list[list[int]]:
        """At the end: the index of each cell that ran to its latest precision's cap, and still falls short of it."""
        record = store.record
        ran = store.now.finished.counts(record.cells.size)
        is_open, is_capped = np.ones(ran.size, bool), np.zeros(ran.size, bool)
        for rule in reversed(self._rules):
            if rule.request.precision and record.has_results:
                asked = is_open & record.asked(rule.request)
                is_open &= ~asked
                if (at_cap := asked & (ran >= rule.request.replications)).any():
                    count = int(ran[at_cap].max())
                    is_capped[at_cap] = rule.needs(store, count, at_cap) > count
        return sorted(list(record.cells.index(position)) for position in np.flatnonzero(is_capped).tolist())
