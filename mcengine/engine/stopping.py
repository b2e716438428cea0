"""Stopping each cell at the first fixed checkpoint at which its results are precise enough."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Floats
from mcengine.engine.copying import finished
from mcengine.store.files import Files
from mcengine.store.record import Record
from mcengine.store.writer import Writer


class Judge(Protocol):
    """The statistics behind `precision`, which the engine does not know."""

    def check(self, rule: dict[str, Any], variables: list[str], constants: list[str]) -> None:
        """Refuse a rule that these variables cannot meet."""

    def errors(self, ds: Any, rule: dict[str, Any]) -> Floats:
        """The largest Monte Carlo error in each cell of a Dataset."""


def check_rules(record: Record, judge: Judge) -> None:
    variables = [name for name, variable in record.variables.items() if not variable.per_cell]
    for request in record.requests:
        if request.precision and variables:
            judge.check(request.precision, variables, sorted({*record.variables, *record.grid.names()} - {*variables}))


def checkpoints(at_least: int, cap: int) -> Iterator[int]:
    """Each is a fifth beyond the last, so a cell runs at most that much longer than it needs."""
    while at_least < cap:
        yield at_least
        at_least += -(-at_least // 5)


def _is_precise(errors: Floats, rule: dict[str, Any]) -> NDArray[np.bool_]:
    return errors <= rule["mcse"] * (1 + 1e-9)  # the margin keeps the order of summation from deciding a tie


class Rounds:
    """Decisions rest on stored values alone, so a resumed run comes to the same ones."""

    def __init__(self, record: Record, judge: Judge) -> None:
        self._record, self._judge = record, judge
        self._limits = [record.asked(request) * request.replications for request in record.requests]
        self._checkpoints = [
            set(checkpoints(int(one.precision["at_least"]), one.replications)) if one.precision else set()
            for one in record.requests
        ]

    def stops(self) -> list[int]:
        return sorted({self._record.replications}.union(*self._checkpoints))

    def decide(self, store: Writer, stop: int, waiting: NDArray[np.bool_]) -> None:
        """With all replications before `stop` finished, give up those that precise cells do not need."""
        check_rules(store.record, self._judge)
        for request, limits, stops in zip(self._record.requests, self._limits, self._checkpoints, strict=True):
            undecided = waiting & (limits > stop)
            if request.precision and stop in stops and undecided.any() and store.record.row_bytes() > 1:
                errors = self._errors(store.files, stop, undecided, request.precision)
                limits[undecided & _is_precise(errors, request.precision)] = stop
        store.relabel(Status.PENDING, Status.NOT_WANTED, start=np.max(self._limits, axis=0))

    def capped(self, store: Writer) -> list[list[int]]:
        """At the end: the index of each cell that ran to its latest rule's cap, and still falls short of it."""
        ran, rectangle = finished(store.counts()), self._record.rectangle
        is_open, is_capped = np.ones(rectangle.size, bool), np.zeros(rectangle.size, bool)
        for request in reversed(self._record.requests):
            if request.precision and store.record.row_bytes() > 1:
                asked = is_open & self._record.asked(request)
                is_open &= ~asked
                if (at_cap := asked & (ran >= request.replications)).any():
                    errors = self._errors(store.files, int(ran.max()), at_cap, request.precision)
                    is_capped |= at_cap & ~_is_precise(errors, request.precision)
        return [list(rectangle.index(position)) for position in np.flatnonzero(is_capped).tolist()]

    def _errors(self, files: Files, stop: int, chosen: NDArray[np.bool_], rule: dict[str, Any]) -> Floats:
        from mcengine.store.dataset import open_dataset  # xarray is slow to import

        rectangle = self._record.rectangle
        indices = np.nonzero(chosen.reshape(rectangle.shape)) if rectangle.shape else ()
        box = {axis: slice(i.min(), i.max() + 1) for axis, i in zip(rectangle.axes, indices, strict=True)}
        errors = np.full(rectangle.shape, np.inf)
        ds = open_dataset(files, sort=False).isel(box | {"replication": slice(stop)})
        errors[tuple(box.values())] = self._judge.errors(ds, rule)
        return errors.ravel()
