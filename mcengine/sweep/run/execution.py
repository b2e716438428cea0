"""One run of a sweep: take the store, check, grow, compute, and leave the store whole however it ends."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mcengine.errors import InputError, Interrupted, SweepError
from mcengine.statuses import Status
from mcengine.sweep.run import plan as plans
from mcengine.sweep.run.copying import NONE, OldStore, best_matches, copy_finished, finished
from mcengine.sweep.run.driver import Driver
from mcengine.sweep.run.events import Listener, Message
from mcengine.sweep.run.plan import Plan
from mcengine.sweep.run.precision import Judge, Rounds, check_rules
from mcengine.sweep.run.recording import Recorder
from mcengine.sweep.run.replays import check_replays
from mcengine.sweep.run.resolution import Sweep
from mcengine.sweep.store.layout import Layout
from mcengine.sweep.store.outputs import with_outputs
from mcengine.sweep.store.record import Record
from mcengine.sweep.store.writer import Writer
from mcengine.sweep.work.batch import Piece
from mcengine.validation import Ints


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
            store = Writer.create(sweep.files, sweep.record, sweep.loaded.study)
        elif reopened := self._reopen(sweep.stored):
            store = reopened
        else:
            return 0
        try:
            for old, replayed in old_stores:
                count = self._copy(old.copy_into(store, replayed))
                self.listen(Message(f"Took over {count:,} replications from {old.reader.files.name}."))
            computed = self._compute(store)
        except InputError:
            if sweep.stored is None and not store.has_saved_results:
                sweep.files.discard()
            else:
                store.flush()
            raise
        except (Interrupted, SweepError):
            store.flush()
            raise
        store.flush()
        return computed

    @cached_property
    def _keys(self) -> NDArray[np.bytes_]:
        """Equal for equal cells, and empty for those that nobody has asked for."""
        wanted = np.flatnonzero(self.sweep.record.wanted())
        keys = np.zeros(self.sweep.record.rectangle.size, "S16")
        keys[wanted] = self.sweep.cells.keys(wanted)
        return keys

    def _checked(self, old: OldStore) -> tuple[OldStore, list[Piece]]:
        replayed = check_replays(self.sweep, self.driver, old.reader, old.is_done)
        old.check_outputs(replayed)
        return old, replayed

    def _reopen(self, stored: Layout) -> Writer | None:
        """Check the study against the store and make room for what is new. None if there is nothing to do."""
        sweep, old, record = self.sweep, stored.record, self.sweep.record
        store = Writer(sweep.files, stored, sweep.loaded.study)
        counts = store.counts()
        retries = sweep.options.retry_failed and counts[Status.FAILED].any()
        grows = replace(record, study=old.study) != old or sweep.has_new_code
        if not (grows or retries or counts[Status.PENDING].any()):
            return None
        for piece in check_replays(sweep, self.driver, store, counts[Status.DONE] > 0):
            record = with_outputs(record, piece, sweep.loaded.study.labels)
        has_new_outputs = len(record.variables) > len(old.variables)
        check_rules(record, self.judge)
        if grows or has_new_outputs:
            self._try_new_cells(stored, record)
            widens = any(record.shared.get(name) != values for name, values in old.shared.items())
            store.grow(record, rerun=has_new_outputs or widens)
        else:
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
            probes = plans.probes(store, leads, sweep.job.block, stop) if number == 0 else []
            recorder.awaited = {position for position, _, _ in probes}
            stretches = itertools.chain(probes, plans.pending(store, leads, stop, probes))
            for pieces in self.driver.results(Plan(sweep.cells, stretches, remaining)):
                was_in_doubt = recorder.is_in_doubt
                recorder.record(pieces)
                if was_in_doubt:
                    check_rules(store.record, self.judge)
                recorder.save_if_due()
                self.driver.largest_batch = recorder.largest_batch
            counts = self._share_among_equals(store)
            if stop < store.record.replications:
                store.flush()
                rounds.decide(store, stop, counts[Status.PENDING] > 0)
                counts = store.counts()
        recorder.expect(0)
        return recorder.finished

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
