"""A store in a folder."""

import contextlib
import errno
import glob
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock

from mcengine.errors import InputError
from mcengine.store.files import IDENTITY, PRIVATE, Displaced, Files, Location
from mcengine.store.lease import LEASE, Lease

_GROUPS_AT_ONCE, _GROUP_BYTES = 3, 4 * 2**20
_REMOVAL_SECONDS = 5
_ABANDONED_SECONDS = 24 * 3600
_UNSUPPORTED = {errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOLCK}


class LocalFiles(Files):
    """The lock is `flock`, or a lease where there is none. Either may be granted twice: then the later writer wins.

    Each file is written in the writer's own scratch folder and renamed into place. Whoever takes the lock first
    removes the others' folders, so from then on their renames fail, even in the middle of a save.
    """

    def __init__(self, path: Location) -> None:
        super().__init__(str(path))
        self.path = Path(path).expanduser().resolve()
        self._lock = filelock.FileLock(self.path / PRIVATE / "lock", thread_local=False, fallback_to_soft=False)
        self._lease = Lease(self, self._write_lease)
        self._scratch = self.path / PRIVATE / f"scratch-{uuid.uuid4().hex}"

    def read(self, key: str, length: int | None = None) -> bytes | None:
        return _contents(self.path / key, length)

    def identity(self) -> bytes | None:
        return _contents(self.path / IDENTITY)

    def sizes(self, folder: str) -> dict[str, int]:
        found = {}
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.path / folder) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    found[f"{folder}/{entry.name}"] = entry.stat().st_size
        return found

    def write(self, key: str, data: bytes) -> None:
        self.write_all(lambda _: (key, data), [key])

    def write_all(self, contents: Callable[[Any], tuple[str, bytes] | None], items: Iterable[Any]) -> None:
        self._place(self._scratch, contents, items)

    def add(self, key: str, data: bytes) -> None:
        self._place(self.path / PRIVATE, lambda _: (key, data), [key])

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.path / key).unlink(missing_ok=True)

    def _place(self, folder: Path, contents: Callable[[Any], tuple[str, bytes] | None], items: Iterable[Any]) -> None:
        """Files are written in groups, while the next group is made."""
        drafts: dict[Path, Path] = {}
        token, jobs, group, group_bytes = uuid.uuid4().hex, [], {}, 0
        try:
            with ThreadPoolExecutor(_GROUPS_AT_ONCE) as pool:
                for key, data in filter(None, map(contents, items)):
                    drafts[draft := folder / f"partial-{token}-{len(drafts)}"] = self.path / key
                    group[draft], group_bytes = data, group_bytes + len(data)
                    if group_bytes > _GROUP_BYTES:
                        jobs.append(pool.submit(_write_durably, group))
                        group, group_bytes = {}, 0
                _write_durably(group)
                for job in jobs:
                    job.result()
            folders = {target.parent for target in drafts.values()}
            for new in sorted(one for one in folders if not one.is_dir()):
                new.mkdir(exist_ok=True)
                folders.add(new.parent)
            for draft in list(drafts):
                draft.replace(drafts[draft])
                del drafts[draft]
        except OSError:
            if not folder.is_dir():
                raise self.displaced() from None
            raise
        finally:
            for draft in drafts:
                draft.unlink(missing_ok=True)
        _sync(*folders)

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
        except Displaced:  # a run that created the store first has cleared this draft away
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
            self._scratch.parent.mkdir(exist_ok=True)
            self._scratch.mkdir(exist_ok=True)
            self._acquire()
            for other in self._scratch.parent.glob("scratch-*"):
                if other != self._scratch:
                    _remove(other)
            for partial in self._scratch.parent.glob("partial-*"):
                with contextlib.suppress(FileNotFoundError):
                    if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                        partial.unlink()
        except OSError as error:
            raise InputError(f"Cannot write to {self.name}: {error.strerror}.") from None

    def _acquire(self) -> None:
        try:
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise self.busy() from None
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            self._lease.take()
        else:
            self._scratch.mkdir(exist_ok=True)  # the last holder may have removed it

    def _write_lease(self, token: bytes) -> bool:
        with contextlib.suppress(Displaced):
            self.write(LEASE, token)
            return True
        return False

    def check_lock(self) -> None:
        if not self._scratch.is_dir():
            raise self.displaced()

    def unlock(self) -> None:
        self._lease.release()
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


def _contents(path: Path, length: int | None = None) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(length)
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


def _write_durably(files: dict[Path, bytes]) -> None:
    """Syncing them all afterwards costs a fraction of syncing each in turn."""
    for path, data in files.items():
        path.write_bytes(data)
    _sync(*files)


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # some network and FUSE file systems have no such thing
                raise
        finally:
            os.close(descriptor)
