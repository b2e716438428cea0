"""One run of a sweep: reconcile with the store, and then in each round plan, execute and commit."""

import contextlib
from collections.abc import Iterator

import numpy as np

from mcengine._utils.audience import phrase
from mcengine._utils.statuses import Status
from mcengine.engine.checks.audit import Audit, UnsoundSpan
from mcengine.engine.checks.inputs import InputLog
from mcengine.engine.commit import Committer
from mcengine.engine.copying import OldStore, finished, leading_cells, share_among_equals
from mcengine.engine.driver import Driver
from mcengine.engine.events import Message, Progress, log_event
from mcengine.engine.failures import FailureWatch
from mcengine.engine.plan import Plan, plan_round
from mcengine.engine.reconcile import lock, reconcile
from mcengine.engine.runtime import Runtime
from mcengine.engine.stopping import Rounds, RuleMaker
from mcengine.engine.sweep import Sweep
from mcengine.errors import InputError, Interrupted, SweepError, Unsound
from mcengine.experiment.spans import SpanResult
from mcengine.store.summary import cap_notice
from mcengine.store.writer import Writer


class Run:
    def __init__(self, sweep: Sweep, runtime: Runtime, make_rule: RuleMaker) -> None:
        self._sweep, self._runtime = sweep, runtime
        self._driver, self._rounds = Driver(runtime, sweep.job), Rounds(sweep.record, make_rule)
        self._audit = Audit(sweep) if sweep.job.is_watched else None
        self._inputs = InputLog(runtime.workers, sweep.project, sweep.loaded.serialized.libraries)

    def to_end(self) -> int:
        """Compute everything that the store wants, and return how many replications that took."""
        sweep, progress = self._sweep, Progress(0, 0, 0)
        with _locked(sweep):
            old_stores = [OldStore.open(sweep, location, self._driver) for location in sweep.options.reuse]
            if store := reconcile(sweep, self._driver, self._rounds, self._inputs):
                with _saved_at_exit(store, is_new=sweep.stored is None):
                    for old in old_stores:
                        count = old.copy_into(store, self._runtime.stop)
                        self._runtime.tell(f"Took over {count:,} replications from {old.reader.files.name}.")
                    progress = self._compute(store)
        self._runtime.emit(progress)
        outcome = f"Computed {progress.finished:,} replications for {sweep.files.name}; {progress.failed:,} failed."
        log_event(Message(outcome, is_notice=progress.failed > 0))
        if notice := cap_notice(store.record if store else sweep.record):
            self._runtime.tell(notice, is_notice=True)
        return progress.finished

    def _compute(self, store: Writer) -> Progress:
        sweep, rounds, committer = self._sweep, self._rounds, Committer(store, self._runtime.emit)
        store.amend(capped=None)
        store.relabel(Status.PENDING, Status.NOT_WANTED, start=store.record.wanted())
        counts = share_among_equals(store, sweep.keys, self._runtime.stop)
        is_first_try = not finished(counts).any()
        for checkpoint in rounds.checkpoints:
            waiting = counts[Status.PENDING] > 0
            if not waiting.any():
                break
            wanted = store.record.replications - counts[Status.NOT_WANTED]
            leads = leading_cells(sweep.keys, np.where(waiting, wanted, 0))
            remaining = int(counts[Status.PENDING][leads].sum())
            committer.expect(remaining)
            plan = plan_round(store, sweep, leads, checkpoint, remaining, is_first=checkpoint == rounds.checkpoints[0])
            watch = FailureWatch(committer, plan, sweep.options.fail_fast, is_first_try)
            for results in self._execute(plan, watch, store):
                self._commit(results, watch, committer, store)
            counts = share_among_equals(store, sweep.keys, self._runtime.stop)
            if checkpoint < store.record.replications:
                rounds.decide(store, checkpoint, counts[Status.PENDING] > 0)
                counts = store.counts()
        if store.record.has_precision:
            store.amend(capped=rounds.capped(store))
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
def _locked(sweep: Sweep) -> Iterator[None]:
    """Hold the store, and say how to go on if the run stops early."""
    try:
        lock(sweep)
        yield
    except (Interrupted, SweepError) as error:
        raise type(error)(f"{error}\n{_how_to_go_on(sweep)}") from None
    finally:
        sweep.files.unlock()


def _how_to_go_on(sweep: Sweep) -> str:
    again, name = phrase("make the same call", "run the same command"), sweep.files.name
    with contextlib.suppress(OSError):
        if sweep.files.is_vacant():
            return f"To start again, {again}."
    resume = phrase(f"mc.resume({name!r})", f"mcengine resume {name}")
    way = "" if sweep.loaded.name.startswith("__main__:") else f", or: {resume}"
    return f"What had finished is saved. To go on, {again} again{way}"


@contextlib.contextmanager
def _saved_at_exit(store: Writer, is_new: bool) -> Iterator[None]:
    """Save what has finished, unless the study was refused."""
    try:
        yield
    except InputError as error:
        if is_new and not store.has_saved_results:
            store.files.discard()
        elif isinstance(error, UnsoundSpan):
            store.withdraw(error.suspect)  # so that the sweep cannot pass for finished
            raise Unsound(
                f"{error}\n{store.files.name} may hold such results, so use a new store after a fix."
            ) from None
        elif not isinstance(error, Unsound):
            store.flush()
        raise
    except BaseException:
        store.flush()
        raise
    store.flush()
