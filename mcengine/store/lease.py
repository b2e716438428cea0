"""A lock made of a file that its holder keeps changing. No clocks are compared, so one that was left takes a while."""

import contextlib
import itertools
import threading
import time
import uuid
from collections.abc import Callable

from mcengine.store.files import PRIVATE, Files

LEASE = f"{PRIVATE}/lease"
LEASE_SECONDS = 15.0
_RENEW_SECONDS = 2.0
_FREE = b"free"


class Lease:
    """`swap` writes the file, unless someone else has taken it since this process last read it."""

    def __init__(self, files: Files, swap: Callable[[bytes], bool]) -> None:
        self._files, self._swap = files, swap
        self.owner = uuid.uuid4().hex.encode()
        self._numbers = itertools.count()
        self._released, self._renewal = threading.Event(), threading.Lock()
        self._renewing: threading.Thread | None = None
        self._renewed_at, self._is_lost = 0.0, False

    def take(self) -> None:
        first, deadline = self._files.read(LEASE), time.monotonic() + LEASE_SECONDS
        latest = first
        while latest == first and latest not in (None, _FREE) and time.monotonic() < deadline:
            time.sleep(LEASE_SECONDS / 30)
            latest = self._files.read(LEASE)
        if latest not in (first, None, _FREE) or not self._renew():
            raise self._files.busy()
        self._is_lost = False
        self._released.clear()
        self._renewing = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewing.start()

    def check(self) -> None:
        # The wall clock, because the monotonic one stands still while a machine sleeps.
        may_have_expired = time.time() - self._renewed_at > LEASE_SECONDS / 2
        if self._is_lost or (may_have_expired and not self._renew()):
            raise self._files.displaced()

    def release(self) -> None:
        if self._renewing is not None:
            self._released.set()
            self._renewing.join()
            self._renewing = None
            with contextlib.suppress(OSError):  # then it expires
                self._swap(_FREE)

    def _keep_renewing(self) -> None:
        while not self._is_lost and not self._released.wait(_RENEW_SECONDS):
            with contextlib.suppress(OSError):
                self._is_lost = not self._renew()

    def _renew(self) -> bool:
        with self._renewal:
            began = time.time()
            if is_held := self._swap(b"%s %d" % (self.owner, next(self._numbers))):
                self._renewed_at = began
            return is_held
