"""The first step of a run: take the store, check the study against it, and make room for what is new."""

import functools
import itertools
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from mcengine._utils.statuses import Status
from mcengine.engine.checks.agreement import check_rerun
from mcengine.engine.checks.inputs import InputLog
from mcengine.engine.checks.stored_results import Replays
from mcengine.engine.driver import Driver
from mcengine.engine.plan import Plan, spread
from mcengine.engine.stopping import Rounds
from mcengine.engine.sweep import Sweep
from mcengine.experiment.spans import Span
from mcengine.store import migration
from mcengine.store.layout import Layout
from mcengine.store.record import Record
from mcengine.store.schema import with_outputs
from mcengine.store.writer import Writer


def lock(sweep: Sweep) -> None:
    """A store that does not exist yet is locked as it is made."""
    if sweep.stored is not None:
        sweep.files.lock()
        if Layout.read(sweep.files).record != sweep.stored.record:
            raise sweep.files.busy()


def reconcile(sweep: Sweep, driver: Driver, rounds: Rounds, inputs: InputLog) -> Writer | None:
    """The store, with all that the sweep wants marked as pending. None if there is nothing to do."""
    if sweep.stored is None:
        driver.workers.executor.poll()  # a cluster that cannot be reached leaves no store behind
        layout = Layout.of(replace(sweep.record, inputs=sweep.changes.inputs), sweep.loaded.study.attributes)
        migration.create(sweep.files, layout)
        return _writer(sweep, layout)
    store, old = _writer(sweep, sweep.stored), sweep.stored.record
    counts = store.counts()
    retries = sweep.options.retry_failed and counts[Status.FAILED].any()
    grows = replace(sweep.record, study=old.study) != old or sweep.has_new_code
    has_work = counts[Status.PENDING].any() or retries or (old.has_precision and old.capped is None)
    if not (grows or has_work or sweep.changes.need_replay):
        store.amend(inputs=sweep.changes.inputs)
        store.flush()
        return None
    replays = Replays(sweep, driver, store, counts[Status.DONE], sweep.changes).check()
    news: dict[str, Any] = {"inputs": inputs.updated(sweep.changes.inputs), "accepted_changes": _accepted(old, replays)}
    record = replace(sweep.record, **news)
    for result in replays.examples:
        record = with_outputs(record, result, sweep.loaded.study.labels)
    rounds.check(record)
    has_new_outputs = len(record.variables) > len(old.variables)
    if grows or has_new_outputs:
        _try_new_cells(sweep, driver, old, record)
        widens = any(record.shared.get(name) != values for name, values in old.shared.items())
        store.migrate(record, functools.partial(migration.add_cells, rerun=has_new_outputs or widens))
    else:
        store.migrate(replace(old, **news), migration.mend_metadata)
    if retries:
        store.relabel(Status.FAILED, Status.PENDING)
    return store


def _writer(sweep: Sweep, layout: Layout) -> Writer:
    study = sweep.loaded.study
    return Writer(sweep.files, layout, study, functools.partial(check_rerun, study.unrepeatable))


def _try_new_cells(sweep: Sweep, driver: Driver, old: Record, record: Record) -> None:
    """A request stays for good, so new cells must show outputs that fit before it is made."""
    is_new = record.wanted() > 0
    old_positions = record.rectangle.positions(old.rectangle.axes).ravel()
    is_new[old_positions[old.wanted() > 0]] = False
    trial = [Span(position, 0, 1, is_replay=True) for position in spread(record.rectangle, is_new, 4).tolist()]
    for result in itertools.chain.from_iterable(driver.execute(Plan.of(sweep.cells, trial), budget=1.0)):
        record = with_outputs(record, result, sweep.loaded.study.labels)


def _accepted(old: Record, replays: Replays) -> list[dict[str, Any]]:
    """The store's list of changes, with the one that has just passed its replays."""
    changes = replays.changes
    changed = [*changes.code, *changes.file_names, *changes.libraries]
    if not (changed and replays.count):
        return old.accepted_changes
    counts = {"replayed": replays.count, "stored": int(replays.done.sum())}
    return [*old.accepted_changes, {"date": f"{datetime.now(UTC):%Y-%m-%d}", "changed": changed} | counts]
