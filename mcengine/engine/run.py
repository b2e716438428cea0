"""One run of a sweep: take the store, check, grow, compute, and leave the store whole however it ends."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Ints
from mcengine.engine import plan as plans
from mcengine.engine.checks.audit import Audit
from mcengine.engine.checks.inputs import InputLog
from mcengine.engine.checks.stored_results import Replays
from mcengine.engine.commit import Recorder
from mcengine.engine.copying import NONE, OldStore, best_matches, copy_finished, finished
from mcengine.engine.driver import Driver
from mcengine.engine.events import Listener, Message
from mcengine.engine.plan import Plan
from mcengine.engine.stopping import Judge, Rounds, check_rules
from mcengine.engine.sweep import Sweep
from mcengine.errors import InputError, Interrupted, SweepError, Unsound
from mcengine.executors.batch import SpanResult
from mcengine.executors.sandbox.traces import TRACED_ROWS
from mcengine.store.layout import Layout
from mcengine.store.record import Record
from mcengine.store.schema import with_outputs
from mcengine.store.summary import cap_notice
from mcengine.store.writer import Writer


def execute(sweep: Sweep, listen: Listener, judge: Judge, driver: Driver | None = None) -> int:
    """Compute everything that the store wants, and return how many replications that took.

    Sweeps that do the same work may share a `driver`, and so its workers.
    """
    try:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(sweep.files.unlock)
            driver = driver or cleanup.enter_context(Driver(sweep.job, sweep.options, listen))
            driver.start_afresh()
            return _Run(sweep, driver, listen, judge).to_end()
    except (Interrupted, SweepError) as error:
        raise type(error)(f"{error}\n{_how_to_go_on(sweep)}") from None


def _how_to_go_on(sweep: Sweep) -> str:
    with contextlib.suppress(OSError):
        if sweep.files.is_vacant():
            return "Run the same command to start again."
    way = "" if sweep.loaded.name.startswith("__main__:") else f", or: mcengine resume {sweep.files.name}"
    return f"What had finished is saved. To go on, run the same command again{way}"


def _accepted(old: Record, replays: Replays) -> list[dict[str, Any]]:
    """The store's list of changes, with the one that has just passed its replays."""
    changes = replays.changes
    changed = [*changes.code, *changes.file_names, *changes.libraries]
    if not (changed and replays.count):
        return old.accepted_changes
    counts = {"replayed": replays.count, "stored": int(replays.done.sum())}
    return [*old.accepted_changes, {"date": f"{datetime.now(UTC):%Y-%m-%d}", "changed": changed} | counts]


@dataclass
class _Run:
    sweep: Sweep
    driver: Driver
    listen: Listener
    judge: Judge

    def to_end(self) -> int:
        sweep = self.sweep
        if sweep.stored is not None:
            sweep.files.lock()
            if Layout.read(sweep.files).record != sweep.stored.record:
                raise sweep.files.busy()
        old_stores = [self._checked(OldStore.open(sweep, place, self._keys)) for place in sweep.options.reuse]
        if sweep.stored is None:
            self.driver.pool.poll()  # a cluster that cannot be reached leaves no store behind
            store = Writer.create(sweep.files, replace(sweep.record, inputs=sweep.changes.inputs), sweep.loaded.study)
        elif reopened := self._reopen(sweep.stored):
            store = reopened
        else:
            self._tell_of_caps(sweep.stored.record)
            return 0
        try:
            for old, replayed in old_stores:
                store.note(inputs=store.record.inputs.including(old.changes.inputs))
                count = self._copy(old.copy_into(store, replayed))
                self.listen(Message(f"Took over {count:,} replications from {old.reader.files.name}."))
            computed = self._compute(store)
        except InputError as error:
            if sweep.stored is None and not store.has_saved_results:
                sweep.files.discard()
            elif not isinstance(error, Unsound):
                store.flush()
            elif self._audit.suspect is not None:
                store.withdraw(*self._audit.suspect)  # so that the sweep cannot pass for finished
                raise Unsound(
                    f"{error}\n{sweep.files.name} may hold such results, so use a new store after a fix."
                ) from None
            raise
        except (Interrupted, SweepError):
            store.flush()
            raise
        store.flush()
        self._tell_of_caps(store.record)
        return computed

    def _tell_of_caps(self, record: Record) -> None:
        if notice := cap_notice(record):
            self.listen(Message(notice, is_notice=True))

    @cached_property
    def _audit(self) -> Audit:
        return Audit(self.sweep)

    @cached_property
    def _input_log(self) -> InputLog:
        return InputLog(self.driver, self.sweep.project, self.sweep.loaded.parcel.libraries)

    @cached_property
    def _keys(self) -> NDArray[np.bytes_]:
        """Equal for equal cells, and empty for those that nobody has asked for."""
        wanted = np.flatnonzero(self.sweep.record.wanted())
        keys = np.zeros(self.sweep.record.rectangle.size, "S16")
        keys[wanted] = self.sweep.cells.keys(wanted)
        return keys

    def _checked(self, old: OldStore) -> tuple[OldStore, list[SpanResult]]:
        replays = Replays(self.sweep, self.driver, old.reader, old.done, old.changes)
        replays.check(self.listen)
        old.check_outputs(replays.examples)
        return old, replays.examples

    def _reopen(self, stored: Layout) -> Writer | None:
        """Check the study against the store and make room for what is new. None if there is nothing to do."""
        sweep, old, record = self.sweep, stored.record, self.sweep.record
        store = Writer(sweep.files, stored, sweep.loaded.study)
        counts = store.counts()
        retries = sweep.options.retry_failed and counts[Status.FAILED].any()
        grows = replace(record, study=old.study) != old or sweep.has_new_code
        has_work = counts[Status.PENDING].any() or retries or (old.has_precision and old.capped is None)
        if not (grows or has_work or sweep.changes.need_replay):
            store.note(inputs=sweep.changes.inputs)
            store.flush()
            return None
        replays = Replays(sweep, self.driver, store, counts[Status.DONE], sweep.changes)
        replays.check(self.listen)
        news: dict[str, Any] = {
            "inputs": self._input_log.updated(sweep.changes.inputs),
            "accepted_changes": _accepted(old, replays),
        }
        record = replace(record, **news)
        for piece in replays.examples:
            record = with_outputs(record, piece, sweep.loaded.study.labels)
        has_new_outputs = len(record.variables) > len(old.variables)
        check_rules(record, self.judge)
        if grows or has_new_outputs:
            self._try_new_cells(stored, record)
            widens = any(record.shared.get(name) != values for name, values in old.shared.items())
            store.grow(record, rerun=has_new_outputs or widens)
        else:
            store.note(**news)
            store.mend_metadata()
        if retries:
            store.relabel(Status.FAILED, Status.PENDING)
        return store

    def _try_new_cells(self, stored: Layout, record: Record) -> None:
        """A request stays for good, so new cells must show outputs that fit before it is made."""
        is_new = record.wanted() > 0
        is_new[record.rectangle.positions(stored.record.rectangle.axes).ravel()[stored.record.wanted() > 0]] = False
        trial = [(position, 0, 1) for position in plans.spread(record.rectangle, is_new, 4).tolist()]
        for piece in itertools.chain.from_iterable(self.driver.results(Plan.of(self.sweep.cells, trial), 1.0)):
            record = with_outputs(record, piece, self.sweep.loaded.study.labels)

    def _compute(self, store: Writer) -> int:
        sweep, wanted = self.sweep, store.record.wanted()
        rounds = Rounds(store.record, self.judge)
        store.note(capped=None)
        store.relabel(Status.PENDING, Status.NOT_WANTED, start=wanted)
        counts = self._share_among_equals(store)
        recorder = Recorder(store, self.listen, sweep.options.fail_fast, not finished(counts).any())
        for number, stop in enumerate(rounds.stops()):
            waiting = counts[Status.PENDING] > 0
            if not waiting.any():
                break
            # Of equal cells, the one that wants most is computed.
            extent = waiting * (store.record.replications - counts[Status.NOT_WANTED])
            leads = best_matches(self._keys, self._keys, extent) == np.arange(waiting.size)
            remaining = int(counts[Status.PENDING][leads].sum())
            recorder.expect(remaining)
            self._run_round(store, recorder, leads, stop, remaining, is_first=number == 0)
            counts = self._share_among_equals(store)
            if stop < store.record.replications:
                store.flush()
                rounds.decide(store, stop, counts[Status.PENDING] > 0)
                counts = store.counts()
        recorder.expect(0)
        if store.record.has_precision:
            store.flush()
            store.note(capped=rounds.capped(store))
        return recorder.finished

    def _run_round(
        self, store: Writer, recorder: Recorder, cells: NDArray[np.bool_], stop: int, remaining: int, is_first: bool
    ) -> None:
        """Compute the pending replications of these cells, before `stop`."""
        job, audit, log = self.sweep.job, self._audit, self._input_log
        probes = plans.probes(store, cells, job.block, stop, TRACED_ROWS if job.is_watched else 1) if is_first else []
        recorder.awaited = {position for position, _, _ in probes}
        probed = sum(stop - start for _, start, stop in probes)
        plan = Plan(self.sweep.cells, plans.pending(store, cells, stop, probes), remaining - probed)
        plan.put_first(probes, is_traced=job.is_watched)
        if job.is_watched:
            audit.expect(probes)
        for pieces in self.driver.results(plan):
            if job.is_watched:
                store.note(inputs=log.updated(store.record.inputs, batches=bool(pieces)))
                pieces = audit.review(pieces, plan)
            was_in_doubt = recorder.is_in_doubt
            recorder.record(pieces)
            if was_in_doubt:
                check_rules(store.record, self.judge)
            if not log.is_in_doubt:
                recorder.save_if_due(audit.is_opening)
            self.driver.largest_batch = recorder.largest_batch
        log.finish()

    def _share_among_equals(self, store: Writer) -> Ints:
        """Give each cell what an equal one has, and return the counts of each status afterwards."""
        counts = store.counts()
        origins = best_matches(self._keys, self._keys, finished(counts))
        origins[(origins == np.arange(origins.size)) | (counts[Status.PENDING] == 0)] = NONE
        return store.counts() if self._copy(copy_finished(store, origins, store)) else counts

    def _copy(self, steps: Iterable[int]) -> int:
        total = 0
        for count in steps:
            total += count
            self.driver.stop.check()
        return total
