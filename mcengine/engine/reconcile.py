"""The first step of a run: take the store, check the study against it, and make room for what is new."""

import functools
import itertools
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from mcengine.engine.checks.agreement import check_rerun
from mcengine.engine.checks.inputs import InputLog
from mcengine.engine.checks.stored_results import Replays
from mcengine.engine.driver import Driver
from mcengine.engine.parts import to_retry
from mcengine.engine.plan import Plan, spread
from mcengine.engine.stopping import Rounds
from mcengine.engine.sweep import Sweep
from mcengine.experiment.spans import Span
from mcengine.store import zarr_group
from mcengine.store.folding import RerunCheck
from mcengine.store.owner import Owner
from mcengine.store.reader import Reader
from mcengine.store.record import Record
from mcengine.store.schema import with_outputs


def lock(sweep: Sweep) -> Reader | None:
    """The store as it is now that nobody else can change it. One that does not exist yet is locked as it is made."""
    if sweep.stored is None:
        return None
    sweep.files.lock()
    store = Reader.of(sweep.files)
    if store.record == sweep.stored.record:
        return store
    if store.ledger.revision and store.ledger.revision == sweep.stored.ledger.revision:  # only parts have saved
        return sweep.stored
    raise sweep.files.busy()


def reconcile(sweep: Sweep, stored: Reader | None, driver: Driver, rounds: Rounds, inputs: InputLog) -> Owner | None:
    """The store, with all that the sweep wants marked as pending. None if there is nothing to do."""
    if stored is None:
        driver.workers.executor.poll()  # a cluster that cannot be reached leaves no store behind
        record = replace(sweep.record, inputs=sweep.changes.inputs)
        return Owner.of_new_store(sweep.files, record, sweep.loaded.study, _rerun_check(sweep))
    old, retries = stored.record, to_retry(sweep, stored)
    has_work = bool(stored.pending or retries) or (old.has_precision and old.capped is None)
    if not (sweep.grows or has_work or sweep.changes.need_replay):
        _tidy(sweep, stored, driver)
        return None
    record = checked(sweep, stored, driver, rounds, inputs)
    has_new_outputs = len(record.variables) > len(old.variables)
    if sweep.grows or has_new_outputs:
        _try_new_cells(sweep, driver, old, record)
    store = _gathered(sweep, stored, driver)
    widens = any(record.shared.get(name) != values for name, values in old.shared.items())
    is_undecided = record.has_precision and (sweep.grows or has_work or has_new_outputs)
    record = replace(record, capped=None) if is_undecided else record
    store.grow(record, reruns=has_new_outputs or widens, is_new_epoch=sweep.changes.need_consent)
    if retries:
        store.reopen(retries & store.now.failed)
    return store


def checked(sweep: Sweep, stored: Reader, driver: Driver, rounds: Rounds, inputs: InputLog) -> Record:
    """What the store is to hold, once replays have shown that the study still gives its values."""
    replays = Replays(sweep, driver, stored, stored.done, sweep.changes).check()
    accepted = _accepted(stored.record, replays)
    record = replace(sweep.record, inputs=inputs.updated(sweep.changes.inputs), accepted_changes=accepted)
    for result in replays.examples:
        record = with_outputs(record, result, sweep.loaded.study.labels)
    rounds.check(record)
    return record


def owner_of(stored: Reader, sweep: Sweep) -> Owner:
    return Owner(stored, sweep.loaded.study, _rerun_check(sweep))


def _rerun_check(sweep: Sweep) -> RerunCheck:
    return functools.partial(check_rerun, sweep.loaded.study.unrepeatable)


def _gathered(sweep: Sweep, stored: Reader, driver: Driver) -> Owner:
    if count := stored.now.finished.size - stored.ledger.finished.size:
        driver.runtime.tell(f"Gathering {count:,} saved replications.")
    store = owner_of(stored, sweep)
    store.take_over(driver.runtime.stop.check)
    return store


def _tidy(sweep: Sweep, stored: Reader, driver: Driver) -> None:
    """Gather what parts or a killed run have left. A finished store of format 1 stays as it is."""
    ledger = stored.ledger
    if stored.found or not ledger.is_at_rest or sweep.changes.inputs != stored.record.inputs:
        store = _gathered(sweep, stored, driver)
        store.amend(inputs=sweep.changes.inputs)
        store.close()
    elif ledger.revision:
        zarr_group.mend(sweep.files, ledger)


def _try_new_cells(sweep: Sweep, driver: Driver, old: Record, record: Record) -> None:
    """A request stays for good, so new cells must show outputs that fit before it is made."""
    positions = spread(record.cells, np.arange(old.cells.size, record.cells.size), 4).tolist()
    trial = [Span(position, 0, 1, is_replay=True) for position in positions]
    for result in itertools.chain.from_iterable(driver.execute(Plan.of(sweep.cells, trial), budget=1.0)):
        record = with_outputs(record, result, sweep.loaded.study.labels)


def _accepted(old: Record, replays: Replays) -> list[dict[str, Any]]:
    """The store's list of changes, with the one that has just passed its replays."""
    changes = replays.changes
    changed = [*changes.code, *changes.file_names, *changes.libraries]
    if not (changed and replays.count):
        return old.accepted_changes
    counts = {"replayed": replays.count, "stored": replays.done.size}
    return [*old.accepted_changes, {"date": f"{datetime.now(UTC):%Y-%m-%d}", "changed": changed} | counts]
