"""What went wrong in a replication, in words that say nothing of the machine that it ran on."""

import contextlib
import functools
import getpass
import platform
import re
import traceback
from dataclasses import dataclass
from pathlib import Path

_ENGINE = tuple(str(Path(__file__).parents[1] / name) for name in ("experiment", "executors", "provenance", "_random"))
_LONGEST_MESSAGE = 1000
_FOLDERS = re.compile(r"""(?<![\w.:/)\]])(?:file://)?/(?:[^/'"\n]*[^/'"\s]/)+(?=[^/\s])""")
_URL_SECRETS = re.compile(r"(?<=://)[^/@\s]+@|(?<=[?&])[\w-]+=[^\s'\"]+")


@dataclass(frozen=True)
class Note:
    error: str = ""
    """The exception's type and message, or nothing if the replication only warned."""
    traceback: str = ""
    warnings: tuple[tuple[str, int], ...] = ()
    """Each warning's type and message, and how often it was raised."""

    @classmethod
    def of(cls, error: BaseException) -> "Note":
        frames = [
            (frame.f_code.co_filename, line, frame.f_code.co_name)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if not frame.f_code.co_filename.startswith(_ENGINE)
        ]
        return cls(describe(error), _format_frames(tuple(frames[-30:])))


def describe(problem: BaseException) -> str:
    return anonymous(f"{type(problem).__name__}: {problem}"[:_LONGEST_MESSAGE].removesuffix(": "))


@functools.lru_cache(maxsize=256)
def _format_frames(frames: tuple[tuple[str, int, str], ...]) -> str:
    summaries = (traceback.FrameSummary(*frame) for frame in frames)
    return "".join(
        f'  File "{Path(frame.filename).name}", line {frame.lineno}, in {frame.name}\n'
        + (f"    {anonymous(frame.line)}\n" if frame.line else "")
        for frame in summaries
    )


@functools.lru_cache(maxsize=256)
def anonymous(text: str) -> str:
    """Drop the folders of absolute paths, the secrets of URLs, and the user's and the host's names."""
    text = _FOLDERS.sub("…/", _URL_SECRETS.sub("…", text))
    for name in private_names():
        text = re.sub(rf"\b{re.escape(name)}\b", "…", text)
    return text


@functools.cache
def private_names() -> tuple[str, ...]:
    names = [platform.node()]
    with contextlib.suppress(KeyError, OSError):  # containers often have no entry for their user
        names.append(getpass.getuser())
    return tuple(name for name in names if len(name) > 1 and name != "root")  # "root" is a word of the trade
