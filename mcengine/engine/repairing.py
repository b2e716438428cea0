"""Making a damaged store sound, with what it lost pending again."""

from mcengine.engine.reconcile import owner_of
from mcengine.engine.sweep import Sweep
from mcengine.store import verification


def reopen_damaged(sweep: Sweep) -> dict[str, str]:
    """Returns what was wrong with each file."""
    try:
        sweep.files.lock()
        store, found = verification.examined(sweep.files)
        if found:
            owner = owner_of(verification.without_damage(store, found), sweep)
            owner.take_over(check_stop=lambda: None)
            owner.amend(capped=None)
            owner.close()
        return found
    finally:
        sweep.files.unlock()
