"""The stopping rule behind `precision`. It joins the engine to the statistics, neither of which knows the other."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Floats
from mcengine.analysis import precision
from mcengine.engine.stopping import StoppingRule
from mcengine.store.reader import Reader
from mcengine.store.record import Record, Request


def stopping_rule(request: Request) -> StoppingRule:
    return PrecisionRule(request) if request.precision else StoppingRule(request)


class PrecisionRule(StoppingRule):
    """A cell stops at the first checkpoint at which its Monte Carlo error is small enough."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._goal: dict[str, Any] = request.precision or {}
        self.checkpoints = frozenset(checkpoints(int(self._goal["at_least"]), request.replications))

    def check(self, record: Record) -> None:
        if variables := [name for name, variable in record.variables.items() if not variable.per_cell]:
            precision.check(self._goal, variables, sorted({*record.variables, *record.grid.names()} - {*variables}))

    def needs(self, store: Reader, count: int, cells: NDArray[np.bool_]) -> Floats:
        from mcengine.store.blocks import Snapshot
        from mcengine.store.dataset import View, as_dataset  # xarray is slow to import

        if not store.record.has_results:
            return np.full(np.count_nonzero(cells), count + 1.0)
        view = View.stacked(store.record.cells, cells, "_cell", list(store.record.cells.axes))
        ds = as_dataset(Snapshot(store, store.files.identity()), view, rows=count)
        errors, guesses = (found[view.addresses["_cell"][cells]] for found in precision.errors(ds, self._goal))
        # The margin keeps the order of summation from deciding a tie.
        return np.where(errors <= self._goal["mcse"] * (1 + 1e-9), count, np.fmax(guesses, count + 1))


def checkpoints(at_least: int, cap: int) -> Iterator[int]:
    """Each is a fifth beyond the last, so a cell runs at most that much longer than it needs."""
    while at_least < cap:
        yield at_least
        at_least += (at_least + 4) // 5
