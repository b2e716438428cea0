"""When a cell has had enough replications. Decisions rest on stored values alone, so a resumed run makes the same."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine.engine.copying import finished
from mcengine.store.reader import Reader
from mcengine.store.record import Record, Request
from mcengine.store.writer import Writer


class StoppingRule:
    """The plain rule, by which a cell runs all the replications that a request asks for."""

    checkpoints: frozenset[int] = frozenset()
    """The counts of replications at which a cell may stop early."""

    def __init__(self, request: Request) -> None:
        self.request = request

    def check(self, record: Record) -> None:
        """Refuse a study whose outputs cannot meet the rule."""

    def is_met(self, store: Reader, count: int, cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which of these cells need no more than their first `count` replications."""
        return cells & (count >= self.request.replications)


RuleMaker: TypeAlias = Callable[[Request], StoppingRule]


class Rounds:
    """A round ends at each checkpoint of a store's rules. A cell goes on until it has met all that apply to it."""

    def __init__(self, record: Record, make_rule: RuleMaker) -> None:
        self._rules = [make_rule(request) for request in record.requests]
        self._limits = [record.asked(request) * request.replications for request in record.requests]
        self.checkpoints = sorted({record.replications}.union(*(rule.checkpoints for rule in self._rules)))

    def check(self, record: Record) -> None:
        for rule in self._rules:
            rule.check(record)

    def decide(self, store: Writer, checkpoint: int, waiting: NDArray[np.bool_]) -> None:
        """With all replications before `checkpoint` finished, give up those that no rule needs."""
        store.flush()
        self.check(store.record)
        for rule, limits in zip(self._rules, self._limits, strict=True):
            if checkpoint in rule.checkpoints:
                limits[rule.is_met(store, checkpoint, waiting & (limits > checkpoint))] = checkpoint
        store.relabel(Status.PENDING, Status.NOT_WANTED, start=np.max(self._limits, axis=0))

    def capped(self, store: Writer) -> list[list[int]]:
        """At the end: the index of each cell that ran to its latest precision's cap, and still falls short of it."""
        store.flush()
        ran, record = finished(store.counts()), store.record
        is_open, is_capped = np.ones(ran.size, bool), np.zeros(ran.size, bool)
        for rule in reversed(self._rules):
            if rule.request.precision and record.has_results:
                asked = is_open & record.asked(rule.request)
                is_open &= ~asked
                at_cap = asked & (ran >= rule.request.replications)
                is_capped |= at_cap & ~rule.is_met(store, int(ran.max()), at_cap)
        return [list(record.rectangle.index(position)) for position in np.flatnonzero(is_capped).tolist()]
