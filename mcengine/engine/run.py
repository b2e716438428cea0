"""One run of a sweep: reconcile with the store, and then in each round plan, execute and commit."""

import contextlib
import itertools
import random
import time
from collections.abc import Iterator

import numpy as np

from mcengine._utils.audience import phrase
from mcengine.engine.checks.audit import Audit, UnsoundSpan
from mcengine.engine.checks.inputs import InputLog
from mcengine.engine.commit import Committer
from mcengine.engine.copying import EqualCells, OldStore
from mcengine.engine.driver import Driver
from mcengine.engine.events import Message, Progress, log_event
from mcengine.engine.failures import FailureWatch
from mcengine.engine.pace import Pace
from mcengine.engine.parts import changes_record, share_of
from mcengine.engine.plan import Plan, plan_round
from mcengine.engine.reconcile import checked, lock, reconcile
from mcengine.engine.runtime import Runtime
from mcengine.engine.stopping import Rounds, RuleMaker
from mcengine.engine.sweep import Sweep
from mcengine.errors import InputError, Interrupted, SweepError, Unsound
from mcengine.experiment.span_set import SpanSet
from mcengine.experiment.spans import SpanResult
from mcengine.store.files import Busy, Displaced, Unreachable
from mcengine.store.reader import Reader
from mcengine.store.summary import cap_notice
from mcengine.store.writer import Writer

_LOCK_WAIT_SECONDS = 600.0


def run_to_end(sweep: Sweep, runtime: Runtime, make_rule: RuleMaker) -> int:
    """Compute everything that the store wants, or a part's share of it, and return how many replications that took."""
    if sweep.options.part is None:
        return Run(sweep, runtime, make_rule).whole()
    return Run(_made_ready(sweep, runtime, make_rule), runtime, make_rule).part()


def _made_ready(sweep: Sweep, runtime: Runtime, make_rule: RuleMaker) -> Sweep:
    """Parts cannot change the record. If it must change, the first to get the lock does that for all."""
    deadline = time.monotonic() + (sweep.options.wait or _LOCK_WAIT_SECONDS)
    for attempt in itertools.count():
        if not changes_record(sweep):
            return sweep
        try:
            Run(sweep, runtime, make_rule).whole(computes=False)
            break
        except (Busy, Displaced):
            if time.monotonic() > deadline:
                raise
        time.sleep(random.SystemRandom().uniform(0, min(0.2 * 2**attempt, 5)))
        runtime.stop.check()
        sweep = sweep.again(sweep.options)
    return sweep.again(sweep.options)


class Run:
    def __init__(self, sweep: Sweep, runtime: Runtime, make_rule: RuleMaker) -> None:
        self._sweep, self._runtime = sweep, runtime
        self._driver, self._rounds = Driver(runtime, sweep.job), Rounds(sweep.record, make_rule)
        self._audit = Audit(sweep) if sweep.job.is_watched else None
        self._inputs = InputLog(runtime.workers, sweep.project, sweep.loaded.serialized.libraries)

    def whole(self, computes: bool = True) -> int:
        sweep, progress = self._sweep, Progress(0, 0, 0)
        with _stopping_helpfully(sweep), contextlib.ExitStack() as stack:
            stack.callback(sweep.files.unlock)
            stored = lock(sweep)
            old_stores = [OldStore.open(sweep, location, self._driver) for location in sweep.options.reuse]
            if store := reconcile(sweep, stored, self._driver, self._rounds, self._inputs):
                stack.enter_context(_saved_at_exit(store, is_new=stored is None and computes))
                for old in old_stores:
                    count = old.copy_into(store, self._runtime.stop)
                    self._runtime.tell(f"Took over {count:,} replications from {old.reader.files.name}.")
                if computes:
                    progress = self._compute(store)
                    store.amend(capped=self._rounds.capped(store) if store.record.has_precision else None)
        return self._report(progress, store or stored) if computes else 0

    def part(self) -> int:
        sweep, stored, progress = self._sweep, self._sweep.stored, Progress(0, 0, 0)
        assert stored is not None
        if stored.pending & share_of(sweep) or (stored.record.has_precision and stored.record.capped is None):
            with _stopping_helpfully(sweep):
                record = checked(sweep, stored, self._driver, self._rounds, self._inputs)
                with _saved_at_exit(store := Writer(stored, sweep.loaded.study.labels), is_new=False):
                    store.amend(inputs=record.inputs)
                    progress = self._compute(store)
                stored = store
        return self._report(progress, stored)

    def _report(self, progress: Progress, store: Reader | None) -> int:
        self._runtime.emit(progress)
        outcome = (
            f"Computed {progress.finished:,} replications for {self._sweep.files.name}; {progress.failed:,} failed."
        )
        log_event(Message(outcome, is_notice=progress.failed > 0))
        if store and (notice := cap_notice(store)):
            self._runtime.tell(notice, is_notice=True)
        return progress.finished

    def _compute(self, store: Writer) -> Progress:
        sweep, rounds, share = self._sweep, self._rounds, share_of(self._sweep)
        equal_cells, pace = EqualCells(sweep.equals, store, share, self._runtime.stop), Pace(sweep, share)
        committer, is_ours = Committer(store, equal_cells, self._runtime.emit), share.counts(sweep.equals.size) > 0
        is_first_try = not store.now.finished
        for checkpoint in rounds.checkpoints:
            store.want(rounds.limits(checkpoint))
            equal_cells.catch_up()
            due = equal_cells.to_compute(store.pending & share & SpanSet.of(np.flatnonzero(is_ours), 0, checkpoint))
            if due:
                ahead = SpanSet.before(np.maximum(rounds.expected(), store.now.limits) * equal_cells.leads)
                committer.expect(((ahead & share) - store.now.finished).size)
                plan = plan_round(store, sweep, due, pace, is_first=not committer.finished)
                watch = FailureWatch(committer, plan, sweep.options.fail_fast, is_first_try)
                for results in self._execute(plan, watch, store):
                    self._commit(results, watch, committer, store)
                equal_cells.catch_up()
            if rounds.go_past(checkpoint, is_ours):
                rounds.decide(store, checkpoint, is_ours)
            if not rounds.go_past(checkpoint, is_ours):
                break
        return Progress(committer.finished, committer.failed, total=committer.finished)

    def _execute(self, plan: Plan, watch: FailureWatch, store: Writer) -> Iterator[list[SpanResult]]:
        """Each batch's results. Those of a user's study are audited, and the files that it used are noted."""
        batches = self._driver.execute(plan, largest_batch=watch.largest_batch)
        if self._audit is None:
            yield from batches
            return
        self._audit.expect(plan.probes)
        for results in batches:
            store.amend(inputs=self._inputs.updated(store.record.inputs, batches=1 if results else 0))
            yield self._audit.review(results, plan)
        self._inputs.finish()

    def _commit(self, results: list[SpanResult], watch: FailureWatch, committer: Committer, store: Writer) -> None:
        was_in_doubt = watch.is_in_doubt
        for result in results:
            watch.commit(result)
        if results:
            committer.report()
        if was_in_doubt:  # so the outputs have only now become known
            self._rounds.check(store.record)
        if not self._inputs.may_have_changed:
            committer.save_if_due(awaits_verdict=self._audit is not None and self._audit.is_opening)


@contextlib.contextmanager
def _stopping_helpfully(sweep: Sweep) -> Iterator[None]:
    """Say how to go on if the run stops early."""
    try:
        yield
    except (Interrupted, SweepError, Unreachable) as error:
        kind = SweepError if isinstance(error, Unreachable) else type(error)
        raise kind(f"{error}\n{_how_to_go_on(sweep)}") from None


def _how_to_go_on(sweep: Sweep) -> str:
    again, name = phrase("make the same call", "run the same command"), sweep.files.name
    with contextlib.suppress(OSError):
        if sweep.files.is_vacant():
            return f"To start again, {again}."
    resume = phrase(f"mc.resume({name!r})", f"mcengine resume {name}")
    way = "" if sweep.loaded.name.startswith("__main__:") or sweep.options.part else f", or: {resume}"
    return f"What had finished is saved. To go on, {again} again{way}"


@contextlib.contextmanager
def _saved_at_exit(store: Writer, is_new: bool) -> Iterator[None]:
    """Save what has finished, unless the study was refused."""
    try:
        yield
    except InputError as error:
        if is_new and not store.has_saved_results():
            store.files.discard()
        elif isinstance(error, UnsoundSpan):
            store.withdraw(SpanSet.of(*error.suspect[:3]))  # so that the sweep cannot pass for finished
            raise Unsound(
                f"{error}\n{store.files.name} may hold such results, so use a new store after a fix."
            ) from None
        elif isinstance(error, Unsound):
            store.abandon()
        else:
            store.close()
        raise
    except Displaced:
        raise
    except BaseException:
        store.close()
        raise
    store.close()
