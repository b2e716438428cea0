"""The bytes of a store: atomic and durable writes, and one writer at a time."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

from mcengine._utils.audience import phrase
from mcengine.errors import InputError, SweepError

T = TypeVar("T")
Location: TypeAlias = str | os.PathLike[str]

PRIVATE = "_mcengine"
"""The subgroup that holds the engine's own records."""
IDENTITY = f"{PRIVATE}/id"


class Busy(InputError):
    """Another run holds the lock."""


class Displaced(SweepError):
    """This run no longer does."""


class Unreachable(OSError):
    """A service refused a request, or did not answer for too long."""


class Damage(InputError):
    def __init__(self, store: str, key: str, fault: str) -> None:
        super().__init__(store, key, fault)
        self.store, self.key, self.fault = store, key, fault

    def __str__(self) -> str:
        repair = phrase(f"mc.verify({self.store!r}, repair=True)", f"mcengine verify {self.store} --repair")
        return f"In {self.store}, {self.key} {self.fault}. Run: {repair}"


class Files(ABC):
    """Keys and their bytes. A write is atomic, and durable once it returns."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def read(self, key: str, length: int | None = None) -> bytes | None:
        """All of it, or up to `length` bytes from its start. None if there is no such file."""

    @abstractmethod
    def sizes(self, folder: str) -> dict[str, int]:
        """The keys in a folder, and their bytes."""

    @abstractmethod
    def write(self, key: str, data: bytes) -> None:
        """For the holder of the lock."""

    def write_all(self, contents: Callable[[Any], tuple[str, bytes] | None], items: Iterable[Any]) -> None:
        """Write the key and the bytes that each item gives, if any, in no particular order."""
        self.map(lambda item: (found := contents(item)) and self.write(*found), items)

    @abstractmethod
    def add(self, key: str, data: bytes) -> None:
        """Write a file whose name nobody else uses. That needs no lock."""

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None:
        """Those that are gone already do not matter."""

    @abstractmethod
    def identity(self) -> bytes | None:
        """The random token that the store here got at its creation, if any. It tells it from a successor."""

    @abstractmethod
    def _holds_nothing(self) -> bool:
        """Whether the place is empty, apart from a creation that has not ended."""

    @abstractmethod
    def creating(self) -> contextlib.AbstractContextManager["Files"]:
        """Where to write a new store. It appears whole or not at all, and is locked afterwards."""

    @abstractmethod
    def lock(self) -> None:
        """Become the only writer, or refuse."""

    @abstractmethod
    def check_lock(self) -> None:
        """Make sure, before writing, that this is still the only writer."""

    @abstractmethod
    def unlock(self) -> None: ...

    @abstractmethod
    def discard(self) -> None:
        """Remove a store that this writer has just created and that holds no result. It goes whole or not at all."""

    def root(self) -> bytes | None:
        """The top zarr.json: None if the place is vacant, and empty if it holds something else."""
        for _ in range(3):  # a run may create a store during one look, and discard it during the next
            if (root := self.read("zarr.json")) is not None:
                return root
            if self._holds_nothing():
                return None
        return b""

    def is_vacant(self) -> bool:
        """Whether a store can be created here without harm to anything."""
        return self.root() is None

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Do reads or writes whose order does not matter. A slow service gets several at once."""
        return list(map(function, items))

    def give_up(self) -> None:  # noqa: B027  (a folder has nothing to wait for)
        """End any wait for a service that does not answer."""

    def displaced(self) -> Displaced:
        return Displaced(f"{self.name} was moved, deleted or taken over by another run, so this one stops.")

    def busy(self) -> Busy:
        return Busy(f"Another run is writing to {self.name}. Wait for it or stop it, or choose another store.")
