"""What a run would cost, from a short trial that writes nothing."""

import time
from dataclasses import dataclass

import numpy as np

from mcengine.sweep.run.copying import best_matches, finished
from mcengine.sweep.run.driver import Driver
from mcengine.sweep.run.plan import Plan
from mcengine.sweep.run.resolution import Sweep
from mcengine.sweep.run.stopping import StopRequest
from mcengine.sweep.store.layout import Status
from mcengine.sweep.store.outputs import with_outputs
from mcengine.sweep.store.reader import Reader
from mcengine.sweep.work.pools import LocalPool
from mcengine.validation import Ints

_CELLS = 24
_SECONDS_EACH = 0.03
_SECONDS_IN_ALL = 5.0


@dataclass(frozen=True)
class Forecast:
    cells: int
    distinct_cells: int
    replications: int
    """Those still to compute; with `precision`, at most."""
    bytes: int
    """Of the whole store, before compression."""
    workers: int
    seconds: float


def forecast(sweep: Sweep) -> Forecast:
    record, wanted = sweep.record, sweep.record.wanted()
    positions = np.flatnonzero(wanted)
    keys = sweep.cells.keys(positions)
    is_lead = best_matches(keys, keys, wanted[positions]) == np.arange(keys.size)
    have = _finished(sweep)[positions]
    best = best_matches(keys, keys, have)
    remaining = np.maximum(wanted[positions] - have[best] * (best >= 0), 0) * is_lead
    with StopRequest() as stop:
        driver = Driver(sweep.job, lambda: LocalPool(sweep.job, sweep.options.workers), stop, _SECONDS_EACH)
        try:
            costs = []
            deadline = time.monotonic() + _SECONDS_IN_ALL
            for chosen in _sample(remaining):
                # The first replication also pays for set-up and compilation, so it is not timed.
                for start, end, budget in (
                    (0, 1, np.inf),
                    (1, max(int(remaining[chosen]), 2), _SECONDS_EACH),
                ):
                    before, count = driver.busy_seconds, 0
                    for pieces in driver.results(
                        Plan.of(sweep.cells, [(int(positions[chosen]), start, end)]), budget
                    ):
                        for piece in pieces:
                            record = with_outputs(record, piece, sweep.loaded.study.labels)
                            count += piece.stop - piece.start
                costs.append((driver.busy_seconds - before) / count)
                if time.monotonic() > deadline and len(costs) > 2:
                    break
            workers = driver.pool.slots
        finally:
            driver.close()
    seconds = float(np.mean(costs) * remaining.sum() / min(workers, remaining.sum())) if costs else 0.0
    size = int(wanted.sum()) * record.row_bytes()
    return Forecast(positions.size, int(is_lead.sum()), int(remaining.sum()), size, workers, seconds)


def _finished(sweep: Sweep) -> Ints:
    """How many replications of each cell need not run again."""
    have = np.zeros(sweep.record.rectangle.size, np.int64)
    if sweep.stored is not None and sweep.stored.record.shared == sweep.record.shared:
        counts = Reader(sweep.files, sweep.stored).counts()
        places = sweep.record.rectangle.positions(sweep.stored.record.rectangle.axes).ravel()
        have[places] = counts[Status.DONE] if sweep.options.retry_failed else finished(counts)
    return have


def _sample(remaining: Ints) -> list[int]:
    """Cells in proportion to their remaining replications, one from each stratum, in a scattered order."""
    if not remaining.any():
        return []
    rng, count = np.random.default_rng(0), min(_CELLS, int(np.count_nonzero(remaining)))
    shares = (rng.permutation(count) + rng.random(count)) / count
    return np.searchsorted(remaining.cumsum(), shares * remaining.sum(), side="right").tolist()
