"""The bytes of a store: atomic and durable writes, and one writer at a time."""

import contextlib
import glob
import importlib.util
import os
import shutil
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from urllib.parse import unquote, urlsplit

import filelock

from mcengine.errors import InputError, SweepError

T = TypeVar("T")
Location: TypeAlias = str | os.PathLike[str]

PRIVATE = "_mcengine"
"""The subgroup that holds the engine's own records."""
IDENTITY = f"{PRIVATE}/id"
_REMOVAL_SECONDS = 5


class Files(ABC):
    """Keys and their bytes. A write is atomic, and durable once it returns."""

    _AT_ONCE = 4

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def read(self, key: str) -> bytes | None: ...

    @abstractmethod
    def write(self, key: str, data: bytes) -> None: ...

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
        """Do reads or writes whose order does not matter, several at once."""
        with ThreadPoolExecutor(self._AT_ONCE) as pool:
            return list(pool.map(function, items))

    def displaced(self) -> SweepError:
        return SweepError(f"{self.name} was moved, deleted or taken over by another run, so this one stops.")

    def busy(self) -> InputError:
        return InputError(f"Another run is writing to {self.name}. Wait for it or stop it, or choose another store.")


class LocalFiles(Files):
    """Some network file systems grant the lock twice. Then the later writer wins, and the earlier stops.

    Each file is written in the writer's own scratch folder and renamed into place. Whoever takes the lock first
    removes the others' folders, so from then on their renames fail, even in the middle of a save.
    """

    def __init__(self, path: Location) -> None:
        super().__init__(str(path))
        self.path = Path(path).expanduser().resolve()
        self._lock = filelock.FileLock(self.path / PRIVATE / "lock", thread_local=False)
        self._scratch = self.path / PRIVATE / f"scratch-{uuid.uuid4().hex}"
        self._token: bytes | None = None

    def read(self, key: str) -> bytes | None:
        return _contents(self.path / key)

    def identity(self) -> bytes | None:
        return _contents(self.path / IDENTITY)

    def write(self, key: str, data: bytes) -> None:
        target, scratch = self.path / key, self._scratch / uuid.uuid4().hex
        try:
            with scratch.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if not target.parent.is_dir():
                target.parent.mkdir(exist_ok=True)
                _sync(target.parent.parent)
            scratch.replace(target)
        except OSError:
            if not self._scratch.is_dir():
                raise self.displaced() from None
            scratch.unlink(missing_ok=True)
            raise
        _sync(target.parent)

    def _holds_nothing(self) -> bool:
        try:
            return not any(self.path.iterdir())
        except FileNotFoundError:
            return True
        except NotADirectoryError:
            return not self.path.exists()

    @contextlib.contextmanager
    def creating(self) -> Iterator[Files]:
        draft = self._draft(uuid.uuid4().hex)
        try:
            files = LocalFiles(draft)
            files._scratch.mkdir(parents=True)
            yield files
            draft.rename(self.path)
        except SweepError:  # a run that created the store first has cleared this draft away
            raise self.busy() from None
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            if self.read("zarr.json") is not None:
                raise self.busy() from None
            raise InputError(f"Cannot create {self.name}: {error.strerror}. Choose another place.") from None
        _sync(self.path.parent)
        self.lock()
        for abandoned in self.path.parent.glob(glob.escape(self._draft("").name) + "[0-9a-f]" * 32):
            shutil.rmtree(abandoned, ignore_errors=True)

    def lock(self) -> None:
        try:
            self._lock.acquire(timeout=0)
            self._scratch.mkdir(exist_ok=True)
            for other in self._scratch.parent.glob("scratch-*"):
                if other != self._scratch:
                    _remove(other)
        except filelock.Timeout:
            raise self.busy() from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.name}: {error.strerror}.") from None

    def check_lock(self) -> None:
        key = f"{PRIVATE}/owner"
        if self._token is None:
            self._token = uuid.uuid4().hex.encode()
            self.write(key, self._token)
        elif self.read(key) != self._token:
            raise self.displaced()

    def unlock(self) -> None:
        with contextlib.suppress(OSError):  # then the next writer removes it
            self._scratch.rmdir()
        self._lock.release()

    def discard(self) -> None:
        if not self._scratch.is_dir():
            return  # it is another run's store by now
        shutil.rmtree(self.path.rename(self._draft(uuid.uuid4().hex)), ignore_errors=True)

    def _draft(self, ending: str) -> Path:
        """A place beside the store, for one that is not whole. The next creation clears what a kill leaves there."""
        return self.path.with_name(f".{self.path.name}.creating-{ending}")

    def __reduce__(self) -> Any:
        return LocalFiles, (self.path,)


def files_at(location: Location) -> Files:
    if "://" not in str(location):
        return LocalFiles(location)
    url = urlsplit(str(location))
    if url.scheme == "file":
        return LocalFiles(unquote(url.path))
    if url.password or url.query:
        raise InputError("A store's URL must not hold credentials or options. Give those in the environment.")
    if importlib.util.find_spec("obstore") is None:
        raise InputError("A store at a URL needs obstore. Install mcengine's extra: pip install '.[cloud]'")
    from mcengine.store.remote import RemoteFiles

    return RemoteFiles(str(location))


def _contents(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _remove(scratch: Path) -> None:
    """Its owner may still be adding files, or holding one open on NFS, so this may take a few tries."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while scratch.is_dir():
        try:
            for file in scratch.iterdir():
                file.unlink()
            scratch.rmdir()
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
