"""A store in S3 or another object store."""

import contextlib
import functools
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import urlsplit

import obstore
from obstore import exceptions

from mcengine.errors import InputError
from mcengine.store.files import IDENTITY, PRIVATE, Files, Unreachable
from mcengine.store.lease import LEASE, Lease

T = TypeVar("T")

OUTAGE_SECONDS = 180.0
_AT_ONCE = 32
_FIRST_CONTACT_SECONDS = 6.0  # a service that has never answered may be a misspelt one
_LONGEST_PAUSE = 4.0
_CREATING = f"{PRIVATE}/creating"
_CONFLICTS = (exceptions.AlreadyExistsError, exceptions.PreconditionError)
_STATUS = re.compile(r"status code: (\d\d\d)")
_PASSING = (408, 409, 429, 500, 502, 503, 504)
_PREFIXES = {"s3": "AWS_", "s3a": "AWS_", "gs": "GOOGLE_"} | dict.fromkeys(("az", "azure", "abfs", "abfss"), "AZURE_")
_CLIENT_SETTINGS = (
    "allow_http",
    "allow_invalid_certificates",
    "connect_timeout",
    "default_content_type",
    "http1_only",
    "http2_keep_alive_interval",
    "http2_keep_alive_timeout",
    "http2_keep_alive_while_idle",
    "http2_only",
    "pool_idle_timeout",
    "pool_max_idle_per_host",
    "proxy_ca_certificate",
    "proxy_excludes",
    "proxy_url",
    "randomize_addresses",
    "read_timeout",
    "timeout",
    "user_agent",
)


class RemoteFiles(Files):
    """Each write is conditional on the version that this writer last saw.

    The lease is checked after that look. So even a writer that stalls past its lease, and then wakes, cannot
    overwrite its successor's work.
    """

    def __init__(self, url: str) -> None:
        super().__init__(url.rstrip("/"))
        try:
            # The client would not repeat a conditional write that lost its reply, so all repeating is done here.
            self._store = obstore.store.from_url(
                self.name, client_options=_client_options(url), retry_config={"max_retries": 0}
            )
        except exceptions.BaseError as error:
            raise self._unreachable(error) from None
        self._versions: dict[str, Any] = {}
        self._lease = Lease(self, functools.partial(self._swap, LEASE))
        self._has_answered, self._given_up = False, threading.Event()

    def __reduce__(self) -> Any:
        return RemoteFiles, (self.name,)

    def read(self, key: str, length: int | None = None) -> bytes | None:
        def get() -> bytes | None:
            try:
                response = self._store.get(key, options={"range": (0, length)} if length else None)
            except FileNotFoundError:
                self._saw(key, None)
                return None
            self._saw(key, response.meta)
            return bytes(response.bytes())

        return self._patiently(get)

    def identity(self) -> bytes | None:
        return self.read(IDENTITY)

    def sizes(self, folder: str) -> dict[str, int]:
        return {entry["path"]: entry["size"] for entry in self._patiently(lambda: self._store.list(folder).collect())}

    def write(self, key: str, data: bytes) -> None:
        if key not in self._versions:
            self.read(key)
        self.check_lock()
        if not self._swap(key, data):
            raise self.displaced()

    def add(self, key: str, data: bytes) -> None:
        self._patiently(lambda: self._store.put(key, data, use_multipart=False))

    def delete(self, keys: Iterable[str]) -> None:
        def remove(key: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                self._store.delete(key)
            self._versions.pop(key, None)

        self.map(lambda key: self._patiently(lambda: remove(key)), keys)

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return list(pool.map(function, items))

    def _holds_nothing(self) -> bool:
        first = self._patiently(lambda: next(iter(self._store.list(chunk_size=100)), []))
        # A console's "create folder" leaves an empty object that is named after the folder.
        markers = ("", urlsplit(self.name).path.strip("/"))
        found = {entry["path"] for entry in first if entry["size"] or entry["path"] not in markers}
        return found <= {LEASE} or self.read(_CREATING) is not None

    @contextlib.contextmanager
    def creating(self) -> Iterator[Files]:
        """The top zarr.json comes last. Until then a marker says that the other objects are leftovers."""
        try:
            self.lock()
            if not self.is_vacant():
                raise self.busy()
            self.write(_CREATING, b"")
            yield self
            self.delete([_CREATING])
        except OSError as error:
            raise InputError(f"Cannot create {self.name}: {error}") from None

    def lock(self) -> None:
        self._lease.take()
        self._versions = {LEASE: self._versions[LEASE]}

    def check_lock(self) -> None:
        self._lease.check()

    def unlock(self) -> None:
        self._lease.release()

    def give_up(self) -> None:
        self._given_up.set()

    def discard(self) -> None:
        self.write(_CREATING, b"")
        for keys in (["zarr.json"], self.sizes("").keys() - {LEASE, _CREATING}, [_CREATING]):
            self.delete(keys)

    def _swap(self, key: str, data: bytes) -> bool:
        """Write unless someone else has since this writer looked."""
        seen = self._versions[key]
        try:
            meta = self._patiently(lambda: self._store.put(key, data, mode=seen or "create", use_multipart=False))
            self._saw(key, meta)
        except _CONFLICTS:  # perhaps with an attempt of its own, whose reply was lost
            found = self.read(key)
            if found == data:
                return True
            if key == LEASE and found and found.startswith(self._lease.owner) and self._versions[key] != seen:
                return self._swap(key, data)
            self._versions[key] = seen
            return False
        return True

    def _saw(self, key: str, meta: Any) -> None:
        self._versions[key] = meta and {name: meta[name] for name in ("e_tag", "version") if meta[name]}

    def _patiently(self, request: Callable[[], T]) -> T:
        """Repeat a request through an outage. One that the service refuses is not repeated."""
        began, pause = time.monotonic(), 0.1
        while True:
            try:
                reply = request()
            except _CONFLICTS:
                raise
            except (exceptions.BaseError, OSError) as error:
                status = _STATUS.search(str(error))
                may_pass = int(status[1]) in _PASSING if status else isinstance(error, exceptions.GenericError)
                patience = OUTAGE_SECONDS if self._has_answered or status else _FIRST_CONTACT_SECONDS
                if not may_pass or time.monotonic() - began > patience:
                    if may_pass and self._has_answered:
                        self.give_up()  # or else each step of stopping would wait as long again
                    raise self._unreachable(error) from None
                if self._given_up.wait(pause * random.SystemRandom().uniform(0.5, 1)):
                    raise self._unreachable(error) from None
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._has_answered = True
                return reply

    def _unreachable(self, error: Exception) -> Unreachable:
        return Unreachable(f"Cannot reach {self.name}: {str(error).splitlines()[0]}")


def _client_options(url: str) -> Any:
    """Any options that are given hide those of the environment, so those are given too."""
    prefix = _PREFIXES.get(url.partition("://")[0], "AWS_")
    endpoints = (value for name, value in os.environ.items() if name.startswith(prefix) and "ENDPOINT" in name)
    options: dict[str, Any] = {"allow_http": any(address.startswith("http://") for address in (url, *endpoints))}
    return options | {name: value for name in _CLIENT_SETTINGS if (value := os.environ.get(prefix + name.upper()))}
