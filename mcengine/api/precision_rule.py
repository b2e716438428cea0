"""The stopping rule behind `precision`. It joins the engine to the statistics, neither of which knows the other."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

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

    def is_met(self, store: Reader, count: int, cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
        from mcengine.store.dataset import open_dataset  # xarray is slow to import

        if not (cells.any() and store.record.has_results):
            return np.zeros_like(cells)
        rectangle = store.record.rectangle
        indices = np.nonzero(cells.reshape(rectangle.shape)) if rectangle.shape else ()
        box = {axis: slice(i.min(), i.max() + 1) for axis, i in zip(rectangle.axes, indices, strict=True)}
        errors = np.full(rectangle.shape, np.inf)
        ds = open_dataset(store.files, sort=False).isel(box | {"replication": slice(count)})
        errors[tuple(box.values())] = precision.errors(ds, self._goal)
        # The margin keeps the order of summation from deciding a tie.
        return cells & (errors.ravel() <= self._goal["mcse"] * (1 + 1e-9))


def checkpoints(at_least: int, cap: int) -> Iterator[int]:
    """Each is a fifth beyond the last, so a cell runs at most that much longer than it needs."""
    while at_least < cap:
        yield at_least
        at_least += (at_least + 4) // 5
