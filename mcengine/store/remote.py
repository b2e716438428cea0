"""A store in S3 or another object store, with a lease in place of the file lock."""

import contextlib
import os
import threading
import time
import uuid
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import obstore
from obstore import exceptions

from mcengine.errors import InputError
from mcengine.store.files import IDENTITY, PRIVATE, Files

LEASE_SECONDS = 15.0
_RENEW_SECONDS = 2.0
_LEASE, _CREATING = f"{PRIVATE}/lease", f"{PRIVATE}/creating"
_FREE = b"free"
_CONFLICTS = (exceptions.AlreadyExistsError, exceptions.PreconditionError)


class RemoteFiles(Files):
    """Each write is conditional on the version that this writer last saw.

    The lease is checked after that look. So even a writer that stalls past its lease, and then wakes, cannot
    overwrite its successor's work.
    """

    _AT_ONCE = 16

    def __init__(self, url: str) -> None:
        super().__init__(url.rstrip("/"))
        endpoints = (value for name, value in os.environ.items() if name.startswith("AWS_ENDPOINT"))
        is_plain = any(address.startswith("http://") for address in (url, *endpoints))
        retries: Any = {"max_retries": 6, "retry_timeout": timedelta(seconds=60)}
        with self._reaching():
            self._store = obstore.store.from_url(
                self.name, client_options={"allow_http": is_plain}, retry_config=retries
            )
        self._versions: dict[str, Any] = {}
        self._released = threading.Event()
        self._renewing: threading.Thread | None = None
        self._renewal = threading.Lock()
        self._renewed_at = 0.0
        self._is_displaced = False

    def __reduce__(self) -> Any:
        return RemoteFiles, (self.name,)

    def read(self, key: str) -> bytes | None:
        with self._reaching():
            try:
                response = self._store.get(key)
            except FileNotFoundError:
                self._saw(key, None)
                return None
            self._saw(key, response.meta)
            return bytes(response.bytes())

    def identity(self) -> bytes | None:
        return self.read(IDENTITY)

    def write(self, key: str, data: bytes) -> None:
        if key not in self._versions:
            self.read(key)
        self.check_lock()
        if not self._swap(key, data):
            raise self.displaced()

    def _holds_nothing(self) -> bool:
        return set(next(self._keys(), [])) <= {_LEASE} or self.read(_CREATING) is not None

    @contextlib.contextmanager
    def creating(self) -> Iterator[Files]:
        """The top zarr.json comes last. Until then a marker says that the other objects are leftovers."""
        try:
            self.lock()
            if not self.is_vacant():
                raise self.busy()
            self.write(_CREATING, b"")
            yield self
            with self._reaching():
                self._store.delete(_CREATING)
            self._saw(_CREATING, None)
        except OSError as error:
            raise InputError(f"Cannot create {self.name}: {error}") from None

    def lock(self) -> None:
        """A lease that changes is alive. No clocks are compared, so one that was left takes a while."""
        first, deadline = self.read(_LEASE), time.monotonic() + LEASE_SECONDS
        latest = first
        while latest == first and latest not in (None, _FREE) and time.monotonic() < deadline:
            time.sleep(LEASE_SECONDS / 30)
            latest = self.read(_LEASE)
        if latest not in (first, None, _FREE) or not self._renew():
            raise self.busy()
        self._versions = {_LEASE: self._versions[_LEASE]}
        self._released.clear()
        self._renewing = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewing.start()

    def check_lock(self) -> None:
        # The wall clock, because the monotonic one stands still while a machine sleeps.
        may_have_expired = time.time() - self._renewed_at > LEASE_SECONDS / 2
        if self._is_displaced or (may_have_expired and not self._renew()):
            raise self.displaced()

    def unlock(self) -> None:
        if self._renewing is not None:
            self._released.set()
            self._renewing.join()
            self._renewing = None
            with contextlib.suppress(OSError):  # then it expires
                self._swap(_LEASE, _FREE)

    def discard(self) -> None:
        self.write(_CREATING, b"")
        with self._reaching():
            keys = [key for page in self._keys() for key in page if key not in (_LEASE, _CREATING)]
            for part in ("zarr.json", keys, _CREATING):
                self._store.delete(part)

    def _keys(self) -> Iterator[list[str]]:
        with self._reaching():
            for page in self._store.list(chunk_size=100):
                yield [entry["path"] for entry in page]

    def _keep_renewing(self) -> None:
        while not self._is_displaced and not self._released.wait(_RENEW_SECONDS):
            with contextlib.suppress(OSError):
                self._is_displaced = not self._renew()

    def _renew(self) -> bool:
        with self._renewal:
            began = time.time()
            if is_held := self._swap(_LEASE, uuid.uuid4().hex.encode()):
                self._renewed_at = began
            return is_held

    def _swap(self, key: str, data: bytes) -> bool:
        """Write unless someone else has since this writer looked."""
        with self._reaching():
            try:
                self._saw(key, self._store.put(key, data, mode=self._versions[key] or "create", use_multipart=False))
            except _CONFLICTS:
                seen = self._versions[key]
                if self.read(key) != data:  # otherwise a retry met its own first attempt
                    self._versions[key] = seen
                    return False
        return True

    def _saw(self, key: str, meta: Any) -> None:
        self._versions[key] = meta and {name: meta[name] for name in ("e_tag", "version") if meta[name]}

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, FileNotFoundError) as error:
            raise OSError(f"Cannot reach {self.name}: {str(error).splitlines()[0]}") from None
