"""Rerunning a few stored replications, to see that the study still gives the stored values."""

import numpy as np
from numpy.typing import NDArray

from mcengine.errors import InputError
from mcengine.statuses import Status
from mcengine.sweep.run.driver import Driver
from mcengine.sweep.run.plan import Plan, Stretch, find, spread
from mcengine.sweep.run.resolution import Sweep
from mcengine.sweep.store.outputs import differs
from mcengine.sweep.store.reader import Reader
from mcengine.sweep.study import Outputs, Shared
from mcengine.sweep.work.batch import Piece

_ROUTINE = (4, 1.0)  # how many replications, within how many seconds of work
_AFTER_A_CODE_CHANGE = (128, 20.0)


def check_replays(sweep: Sweep, driver: Driver, store: Reader, chosen: NDArray[np.bool_]) -> list[Piece]:
    """Replay some of the chosen cells of `store` under `sweep`'s study, and return the new results."""
    has_new_code = store.record.study.code != sweep.loaded.code
    count, seconds = _AFTER_A_CODE_CHANGE if has_new_code else _ROUTINE
    positions = spread(store.record.rectangle, chosen, count).tolist()
    done = [find(store, position, Status.DONE) for position in positions]
    stretches: list[Stretch] = []
    for share in np.linspace(1, 0, count // max(len(positions), 1)):
        picks = (int(rows[int(share * (rows.size - 1))]) for rows in done)
        stretches += [(position, row, row + 1) for position, row in zip(positions, picks, strict=True)]
    plan = Plan.of(sweep.cells_of(store.record), list(dict.fromkeys(stretches)))
    pieces = [piece for batch in driver.results(plan, seconds) for piece in batch]
    for fresh in pieces:
        if problem := _mismatch(sweep, store, fresh):
            raise InputError(
                f"Replication {fresh.start} at {store.record.rectangle.describe(fresh.position)} of "
                f"{store.files.name} does not replay: {problem}.\nResults would be mixed, so nothing was "
                "changed. The study's code, its data or a library has changed, or it draws from something "
                "other than rng. Undo that, or choose a new store with --store. An output such as a timing "
                "can be declared with @mc.study(unrepeatable=…)."
            )
    return pieces


def select_shared(outputs: Outputs, have: Shared, want: Shared, lead: int) -> Outputs:
    """Keep the values in `want`, in its order, along each shared dimension."""
    selected = {}
    for name, (dims, values) in outputs.items():
        for axis, dim in enumerate(dims, lead):
            if dim in have and dim in want and have[dim] != want[dim]:
                place = {value: i for i, value in enumerate(have[dim])}
                values = values.take([place[value] for value in want[dim]], axis)
        selected[name] = (dims, values)
    return selected


def _mismatch(sweep: Sweep, store: Reader, fresh: Piece) -> str | None:
    if fresh.failures():
        return f"it now fails with {fresh.notes[fresh.start].error}"
    stored, old, new = (store.piece(fresh.position, fresh.start, fresh.stop), store.record.shared, sweep.record.shared)
    common = {dim: tuple(np.intersect1d(values, new[dim]).tolist()) for dim, values in old.items() if dim in new}
    for lead, before, after in ((1, stored.outputs, fresh.outputs), (0, stored.per_cell, fresh.per_cell)):
        after = select_shared(after, new, common, lead)
        for name, (_, values) in select_shared(before, old, common, lead).items():
            was = values.ravel()
            now = after[name][1].ravel() if name in after else np.full(was.shape, np.nan)
            if name in sweep.loaded.study.unrepeatable:
                continue
            if was.shape != now.shape:
                return f"'{name}' has another shape"
            # A cell's own values are NaN while a repair is under way.
            if differs(was, now) or (lead and (np.isnan(was) != np.isnan(now)).any()):
                first = np.argmin(np.isclose(was, now, rtol=1e-9, atol=0, equal_nan=True))
                return f"'{name}' is {was[first]} in the store, and {now[first]} now"
    return None
