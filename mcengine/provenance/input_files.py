"""The files that a study depends on: their contents, and names for them that survive a move of the project."""

import functools
import hashlib
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from mcengine.experiment.notes import anonymous, private_names
from mcengine.provenance.source import digest

LARGE_BYTES = 4 * 2**20
"""Larger files are hashed by the driver alone, and only when their stamp is new."""
EVERYTHING = "**"
"""The pattern of a listing that holds all files below a folder."""

_FILE_NAME = re.compile(r"[^\n\0]{1,1000}\.\w{1,10}")
_UNLISTED = re.compile(r"/\.|/__pycache__/|\.zarr/")
_MOST_FOLDERS = 50
_known_digests: dict[tuple[str, "Stamp"], str] = {}


class Stamp(NamedTuple):
    """Changes whenever a file does. No program can set `changed_ns`."""

    size: int
    modified_ns: int
    changed_ns: int


class Use(Enum):
    READ = auto()
    NAMED = auto()
    """The code or the grid names it, and nobody has seen it being read."""
    LISTED = auto()
    """Its path ends in a pattern, and its content is the names that match."""
    WRITTEN = auto()
    FRESH = auto()
    """It is newer than the worker. Either a program of the study's has written it, or it has just been edited."""
    EDITED = auto()
    """It changed between the study's reading it and the worker's hashing it."""


class FileAccess(NamedTuple):
    """What a worker has seen of a file."""

    path: str
    """As the study gave it: absolute, or from the current folder."""
    use: Use
    digest: str | None = None
    """None for a large file."""
    size: int = 0
    witness: tuple[str, int, int] | None = None
    """A cell's key, and the start and stop of replications that used it."""


def stamp_of(path: str | Path) -> Stamp | None:
    """None unless it is a regular file."""
    try:
        found = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return Stamp(found.st_size, found.st_mtime_ns, found.st_ctime_ns) if stat.S_ISREG(found.st_mode) else None


def content_digest(path: Path) -> str | None:
    """None if it cannot be read."""
    if (stamp := stamp_of(path)) is None:
        return None
    if (found := _known_digests.get((str(path), stamp))) is None:
        try:
            with path.open("rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        except OSError:
            return None
        remember(path, stamp, found)
    return found


def remember(path: Path, stamp: Stamp, content: str) -> None:
    """Spare a large file another reading."""
    if stamp.size > LARGE_BYTES:
        _known_digests[str(path), stamp] = content


def listed(pattern: Path) -> list[Path]:
    """The files that match, less hidden ones, Python's caches and what stores hold."""
    found = pattern.parent.rglob("*") if pattern.name == EVERYTHING else pattern.parent.glob(pattern.name)
    return sorted(
        path for path in found if not _UNLISTED.search(f"/{path.relative_to(pattern.parent)}") and stamp_of(path)
    )


def listing_digest(pattern: Path) -> str | None:
    if not pattern.parent.is_dir():
        return None
    return digest(b"\0".join(os.fsencode(path.relative_to(pattern.parent)) for path in listed(pattern)))


def existing(texts: Iterable[str], folders: Iterable[Path]) -> list[Path]:
    """The files that these texts name, from one of the folders or from a folder that another of them names."""
    texts, folders = list(texts), list(dict.fromkeys(folders))
    names = [text for text in texts if _FILE_NAME.fullmatch(text)]
    if not names:
        return []
    inner = (folder / os.path.expanduser(text) for folder in folders for text in texts if text)  # noqa: PTH111
    folders += [path for path in dict.fromkeys(inner) if os.path.isdir(path)][:_MOST_FOLDERS]  # noqa: PTH112
    paths = (folder / os.path.expanduser(name) for folder in folders for name in names)  # noqa: PTH111
    return [path for path in dict.fromkeys(paths) if stamp_of(path)]


def absolute(path: str | Path) -> Path:
    """Links are left as they are, so that a link that is pointed elsewhere shows as a change."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def place_of(path: str | Path) -> str:
    """Recognises an absolute path without giving it away."""
    return digest(os.fsencode(absolute(path)))


def discreet_way(path: Path, start: Path) -> str | None:
    """The relative path, unless it is absolute in effect, or holds the user's or the host's name."""
    way = Path(os.path.relpath(path, start))
    is_absolute_in_effect = os.path.commonpath([path, start]) == path.anchor
    return None if is_absolute_in_effect or set(way.parts) & set(private_names()) else way.as_posix()


@dataclass(frozen=True)
class Project:
    """A file's name in a store starts at the current folder ("./data.csv") if the study gave it so, and otherwise
    at the study's folder ("data.csv"). One that lies far from both keeps only its last part ("…1f3a/data.csv").
    """

    folder: Path
    named: tuple[Path, ...] = ()
    """The files that the study's code or the grid names."""
    declared: tuple[Path, ...] = ()
    """Those of `depends_on`, with a listing for each folder."""

    def name_of(self, given: str) -> str:
        path = absolute(given)
        if not Path(given).is_absolute() and not set(Path(given).parts) & set(private_names()):
            return f"./{Path(given).as_posix()}"
        way = discreet_way(path, self.folder)
        return way if way and not way.startswith("../../") else f"…{place_of(path.parent)}/{anonymous(path.name)}"

    def find(self, name: str, place: str, is_listing: bool) -> Path | None:
        """Where the study would look for a recorded file now, if that is known and the file is there."""
        candidates: list[Path | None] = [absolute(name)] if name.startswith("./") else []
        candidates += [self._by_place.get(place)]
        candidates += [] if name.startswith("…") else [absolute(self.folder / name)]
        return next((p for p in candidates if p and (p.parent.is_dir() if is_listing else stamp_of(p))), None)

    @functools.cached_property
    def _by_place(self) -> dict[str, Path]:
        return {place_of(path): absolute(path) for path in (*self.named, *self.declared)}


def shown(name: str) -> str:
    return name.rpartition("/")[2] if name.startswith("…") else name.removeprefix("./")
