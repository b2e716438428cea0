"""What a run would cost, from a short trial that writes nothing."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT

from mcengine._utils.validation import Ints
from mcengine.engine.copying import best_of
from mcengine.engine.driver import Driver
from mcengine.engine.parts import share_of
from mcengine.engine.plan import Plan
from mcengine.engine.runtime import Runtime
from mcengine.engine.sweep import Sweep
from mcengine.executors.options import Options
from mcengine.experiment.span_set import SpanSet
from mcengine.experiment.spans import Span
from mcengine.store.record import Record
from mcengine.store.schema import with_outputs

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
    least_replications: int
    """Fewer than `replications` only with `precision`."""


def forecast(sweep: Sweep) -> Forecast:
    wanted, have = sweep.record.wanted(), _finished(sweep)
    is_lead = best_of(sweep.equals, wanted) == np.arange(wanted.size)
    left = SpanSet.before(wanted * is_lead) - have.moved(
        best_of(sweep.equals, have.counts(wanted.size)), np.arange(wanted.size)
    )
    left &= share_of(sweep)
    remaining, least = left.counts(wanted.size), (left & SpanSet.before(sweep.record.required())).size
    record, cost = _trial(sweep, [(i, int(remaining[i])) for i in _sample(remaining)])
    total, workers = int(remaining.sum()), _workers(sweep.options)
    seconds = cost * total / max(min(workers, total), 1)
    return Forecast(
        wanted.size, int(is_lead.sum()), total, int(wanted.sum()) * record.row_bytes(), workers, seconds, least
    )


def _trial(sweep: Sweep, cells: list[tuple[int, int]]) -> tuple[Record, float]:
    """The record with its variables, and the mean time of a replication on this machine."""
    record, costs = sweep.record, []
    with Runtime(Options(workers=1, batch_seconds=_SECONDS_EACH), progress=False) as runtime:
        driver = Driver(runtime, sweep.job)
        for position, count in cells:
            # The first replication also pays for set-up and compilation, so only the others count.
            for span in (Span(position, 0, 1), Span(position, 1, max(count, 2))):
                before, timed = driver.busy_seconds, 0
                for results in driver.execute(Plan.of(sweep.cells, [span]), _SECONDS_EACH):
                    for result in results:
                        record = with_outputs(record, result, sweep.loaded.study.labels)
                        timed += result.length
            costs.append((driver.busy_seconds - before) / timed)
            if driver.busy_seconds > _SECONDS_IN_ALL and len(costs) > 2:
                break
    return record, float(np.mean(costs)) if costs else 0.0


def _workers(options: Options) -> int:
    """The cores of a cluster file, or else those of this machine. No job is submitted."""
    if options.cluster is None:
        return options.workers or CPU_COUNT
    from mcengine.executors.cluster.queue_file import QueueFile

    file = QueueFile.read(Path(options.cluster))
    return file.jobs * file.settings["cores"]


def _finished(sweep: Sweep) -> SpanSet:
    """The replications that need not run again."""
    if sweep.stored is None or sweep.stored.record.shared != sweep.record.shared:
        return SpanSet()
    return sweep.stored.done if sweep.options.retry_failed else sweep.stored.now.finished


def _sample(remaining: Ints) -> list[int]:
    """Cells in proportion to their remaining replications, one from each stratum, in a scattered order."""
    if not remaining.any():
        return []
    rng, count = np.random.default_rng(0), min(_CELLS, int(np.count_nonzero(remaining)))
    shares = (rng.permutation(count) + rng.random(count)) / count
    return np.searchsorted(remaining.cumsum(), shares * remaining.sum(), side="right").tolist()
