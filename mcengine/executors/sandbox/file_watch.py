"""The files that a study reads, writes or hands to a program, and the libraries that it imports.

Python's audit hooks report them. A hook cannot be removed, so this runs only in a child process.
"""

import contextlib
import fnmatch
import functools
import glob
import itertools
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from mcengine.executors.batch import Job
from mcengine.experiment.cells import Point
from mcengine.provenance.input_files import (
    EVERYTHING,
    LARGE_BYTES,
    FileAccess,
    Stamp,
    Use,
    absolute,
    content_digest,
    existing,
    listed,
    listing_digest,
    stamp_of,
)
from mcengine.provenance.source import is_library_file

Running: TypeAlias = tuple[Point, int, int]
"""A cell, and the start and stop of the replications that are running."""

_SYSTEM = re.compile(r"/(bin|dev|etc|lib\w*|proc|sbin|sys|usr|System|Library)/")
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_CREAT
_WORDS = (re.compile(r"[\w./~+-]+"), re.compile(r"""(?<=["'])[^"'\n]+(?=["'])"""))
_FIXED_SEED = re.compile(r"^[^#\n]*(seed|srand)\w*\s*[( =]\s*(?-i:\d|[A-Z_]+\b)", re.IGNORECASE | re.MULTILINE)
_PARQUET = {".parquet", ".pq"}
_DATA_FILE = re.compile(r"\.(arrow|[ct]sv|dta|feather|gz|h5(ad)?|hdf5?|json|mat|nc|orc|parquet|pq|sas7bdat|sav)", re.I)
_LONGEST_SCRIPT = 2**17
_MOST_WRITTEN = 100
_TICK_NS = 20_000_000


class _Touch(NamedTuple):
    given: str
    running: Running
    was_old: bool
    """Whether the study opened it for reading when it was older than this process."""


class FileWatch:
    def __init__(self, job: Job) -> None:
        self.running: Running | None = None
        self.seeding_script = ""
        """The name of a script that the study has handed to a program, and that sets a fixed seed."""
        self._job, self._born, self._start = job, time.time_ns(), Path.cwd()
        self._inside = threading.local()
        # Since the last report, by absolute path:
        self._touched: dict[str, _Touch] = {}
        self._written: dict[str, str] = {}
        self._mentions: set[str | bytes] = set()
        # For the life of the process:
        self._inputs: dict[str, Stamp] = {}
        self._named: dict[str, Stamp] = {}
        self._outputs: set[str] = set()
        self._patterns: dict[Path, str | None] = {}
        self._scripts: dict[Path, list[Path]] = {}
        self._reported_writes: set[str] = set()
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "mention": self._mentioned,
            "os.rename": lambda source, target, *_: self._wrote(target),
            "sqlite3.connect": self._touch,
            "ctypes.dlopen": self._touch,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "glob.glob": lambda pattern, _: self._globbed(Path(pattern)),
            "pathlib.Path.glob": lambda folder, pattern: self._globbed(folder / pattern),
            "os.system": lambda command: self._started([command]),
            "os.posix_spawn": lambda program, arguments, _: self._started([program, *arguments]),
            "subprocess.Popen": lambda program, arguments, folder, _: self._started([program, *arguments], folder),
        }
        is_library_file(__file__)  # its first call imports and reads, which must not happen inside the hook
        self._modules = set(sys.modules)
        sys.addaudithook(self._hook)
        self._watch_mentions()

    def report(self) -> tuple[list[FileAccess], set[str]]:
        """The files that are new or have changed since the last report, and the libraries imported since."""
        libraries = self._new_libraries()
        self.running = None
        accesses = list(self._writes())
        for path, touch in self._touched.copy().items():
            accesses += self._access(path, touch.given, touch)
        for given in self._job.named_files:
            accesses += self._access(str(absolute(self._start / given)), given, None)
        accesses += self._listings(accesses)
        self._touched, self._written = {}, {}
        self._mentions.clear()
        return accesses, libraries

    def _hook(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in self._handlers and self.running is not None and not vars(self._inside):
            self._inside.is_busy = True  # the handlers open files too
            # What is no path, such as a file descriptor, is of no interest, and must not fail the study's call.
            with contextlib.suppress(TypeError, ValueError, OSError):
                self._handlers[event](*arguments)
            del self._inside.is_busy

    def _watch_mentions(self) -> None:
        """Compiled libraries such as Arrow and HDF5 open files unseen, but their Python side first calls os.fspath."""
        plain, seen = os.fspath, self._mentions

        @functools.wraps(plain)
        def fspath(path: Any) -> Any:
            text = plain(path)
            if text not in seen and self.running is not None and not vars(self._inside):
                seen.add(text)
                self._hook("mention", (text,))
            return text

        os.fspath = fspath

    def _mentioned(self, given: Any) -> None:
        path = Path(os.fsdecode(given)).expanduser()
        if path.is_dir():
            if _is_parquet_dataset(path) and absolute(path) != self._start:
                for file in listed(path / EVERYTHING):
                    self._patterns[absolute(file.parent)] = None
                    self._touch(file)
        elif _DATA_FILE.fullmatch(path.suffix):
            self._touch(path)

    def _opened(self, file: Any, _: str | None, flags: int) -> None:
        if flags & _WRITING:
            self._wrote(file)
        elif os.fsdecode(file) not in self._job.serialized.files:  # tracebacks read those, and comments do not count
            self._touch(file, is_read=not flags & os.O_RDWR)

    def _wrote(self, file: Any) -> None:
        self._written[os.path.abspath(os.fsdecode(file))] = self._as_given(file)  # noqa: PTH100

    def _touch(self, file: Any, is_read: bool = False) -> None:
        path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100
        if path not in self._touched and self.running is not None and self._is_users(path):
            self._touched[path] = _Touch(self._as_given(file), self.running, False)
        if is_read and path not in self._inputs and path in self._touched and not self._touched[path].was_old:
            self._touched[path] = self._touched[path]._replace(was_old=not self._is_new(stamp_of(path)))

    def _started(self, command: list[Any], folder: Any = None) -> None:
        """Each word of a command may be a file, and so may each word of a script among those."""
        start = Path() if folder is None else Path(os.fsdecode(folder))
        arguments = [os.fsdecode(argument) for argument in command]
        words = {*arguments, *_words("\n".join(arguments))}
        programs = (shutil.which(word) for word in {arguments[0], *arguments[-1].split()[:1]})
        waiting = [start / word for word in words if stamp_of(start / word)] + [Path(p) for p in programs if p]
        seen = set()
        while waiting:
            if (file := waiting.pop()) not in seen and self._is_users(str(absolute(file))):
                seen.add(file)
                self._touch(file)
                waiting += self._named_in(file, start)

    def _named_in(self, file: Path, start: Path) -> list[Path]:
        stamp = stamp_of(file)
        if stamp is None or stamp.size > _LONGEST_SCRIPT or self._is_new(stamp):
            return []
        if file not in self._scripts:
            text = file.read_text(errors="replace")
            self._scripts[file] = [] if "\0" in text else existing(_words(text), [start, file.parent])
            if "\0" not in text and _FIXED_SEED.search(text):
                self.seeding_script = file.name
        return self._scripts[file]

    def _listed(self, folder: Any) -> None:
        if (path := absolute(os.fsdecode(folder))) not in map(absolute, sys.path):  # imports list those
            self._patterns.setdefault(path, None)

    def _globbed(self, pattern: Path) -> None:
        if not glob.has_magic(str(pattern.parent)):
            self._patterns[absolute(pattern.parent)] = pattern.name

    def _as_given(self, file: Any) -> str:
        given = os.fsdecode(file)
        return given if Path.cwd() == self._start else str(absolute(given))

    def _is_users(self, path: str) -> bool:
        """Not a part of the system, of a library, or of the settings and caches in the home folder."""
        if is_library_file(path) or "/__pycache__/" in path:
            return False
        projects = {self._start, Path(self._job.serialized.folder or self._start)} - {Path("/"), Path.home()}
        is_in_project = any(path.startswith(f"{folder}/") for folder in projects)
        return is_in_project or not (_SYSTEM.match(path) or path.startswith((f"{Path.home()}/.", f"{sys.prefix}/")))

    def _is_new(self, stamp: Stamp | None) -> bool:
        """A file's time lags the clock by up to a tick, which on some file systems is a second."""
        if stamp is None:
            return True
        tick = _TICK_NS if stamp.changed_ns % 10**9 else 10**9
        return self._born - tick <= stamp.changed_ns <= time.time_ns()

    def _writes(self) -> Iterator[FileAccess]:
        """A study may write a file in each replication, so only the first few that stay are reported."""
        for path, given in self._written.copy().items():
            if path not in self._reported_writes and stamp_of(path) and self._is_users(path):
                is_known = path in self._inputs or path in self._named or path in self._touched
                if is_known or len(self._reported_writes) < _MOST_WRITTEN:
                    self._outputs.add(path)
                    self._reported_writes.add(path)
                    yield FileAccess(given, Use.WRITTEN)

    def _access(self, path: str, given: str, touch: _Touch | None) -> list[FileAccess]:
        """A file that the study has used, or that its code only names."""
        stamp, known = stamp_of(path), self._named if touch is None else self._inputs
        if stamp is None or path in self._outputs or path in self._written or known.get(path) == stamp:
            return []
        use = Use.NAMED if touch is None else Use.READ
        if path not in known and self._is_new(stamp):
            self._outputs.add(path)
            use = Use.EDITED if touch is not None and touch.was_old else Use.FRESH
            if use is Use.FRESH and len(self._outputs) > _MOST_WRITTEN:
                return []
        known[path] = stamp
        digest = None if stamp.size > LARGE_BYTES else content_digest(Path(path))
        if touch is None:
            return [FileAccess(given, use, digest, stamp.size)]
        point, start, stop = touch.running
        return [FileAccess(given, use, digest, stamp.size, (point.key().hex(), start, stop))]

    def _listings(self, accesses: list[FileAccess]) -> list[FileAccess]:
        """Where the study lists a folder and reads from it, one more file of that kind would be read too."""
        found: dict[Path, FileAccess] = {}
        for one in accesses:
            given, folder = Path(one.path), absolute(self._start / one.path).parent
            if one.use is Use.READ and folder in self._patterns:
                pattern = self._patterns[folder] or f"*{given.suffix}"
                is_growing = fnmatch.filter(self._outputs, f"{glob.escape(str(folder))}/{pattern}")
                if folder / pattern not in found and fnmatch.fnmatch(given.name, pattern) and not is_growing:
                    listing = str(given.with_name(pattern)), Use.LISTED, listing_digest(folder / pattern)
                    found[folder / pattern] = FileAccess(*listing, witness=one.witness)
        return list(found.values())

    def _new_libraries(self) -> set[str]:
        """A module of the user's that did not come with the study counts as a file that it reads."""
        libraries = set()
        for name in sys.modules.keys() - self._modules:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if not isinstance(file, str) or file in self._job.serialized.files:
                continue
            if is_library_file(file):
                libraries.add(name.partition(".")[0])
            else:
                self._touch(file)
        self._modules = set(sys.modules)
        return libraries - {"mcengine", *sys.stdlib_module_names}


def _is_parquet_dataset(folder: Path) -> bool:
    """Whether its first entries are Parquet files, or folders such as site=a."""
    names = (path.name for path in itertools.islice(folder.iterdir(), 20))
    parts = [name for name in names if not name.startswith((".", "_"))]
    return bool(parts) and all(Path(name).suffix in _PARQUET or "=" in name for name in parts)


def _words(text: str) -> set[str]:
    return {word for pattern in _WORDS for word in pattern.findall(text)}
