"""Noticing from its failures that a run is no use going on with."""

import math

from mcengine.engine.commit import Committer
from mcengine.engine.plan import Plan
from mcengine.errors import SweepError
from mcengine.experiment.spans import SpanResult

_HOPELESS_AFTER = 100
_CAUTIOUS_BATCH = 16


class FailureWatch:
    """For one round. Unless the store has results, the study is in doubt until it has succeeded once."""

    def __init__(self, committer: Committer, plan: Plan, fail_fast: bool, is_first_try: bool) -> None:
        self._committer, self._cells = committer, plan.cells.listed
        self._fail_fast, self._is_first_try = fail_fast, is_first_try
        self._awaited = {span.position for span in plan.probes}
        """Cells that must be heard from before the study counts as failing everywhere."""

    @property
    def is_in_doubt(self) -> bool:
        return self._is_first_try and self._committer.finished == self._committer.failed

    def largest_batch(self) -> float:
        """Little is ventured on a study in doubt, and nothing while the verdict waits for a slow cell."""
        if not self.is_in_doubt:
            return math.inf
        return _CAUTIOUS_BATCH if self._committer.failed < _HOPELESS_AFTER else 0

    def commit(self, result: SpanResult) -> None:
        """Commit a result, and stop the run if its failures say so."""
        committer = self._committer
        if self._fail_fast and (failures := result.failures()):
            committer.add(result.part(result.start, min(failures) + 1))
            raise SweepError(f"Stopped at the first failure. {self._describe(result)}")
        committer.add(result)
        self._awaited.discard(result.position)
        if self.is_in_doubt and not self._awaited and _HOPELESS_AFTER <= committer.failed < committer.total:
            raise SweepError(
                f"Stopped early, because all of the first {committer.failed:,} replications failed. "
                + self._describe(result)
            )

    def _describe(self, result: SpanResult) -> str:
        replication = min(result.failures())
        note, cell = result.notes[replication], self._cells.describe(result.position)
        return f"Replication {replication} at {cell}:\n{note.traceback}{note.error}"
