"""The table of distinct failures and warnings, to which each replication's note number points."""

import re
from collections.abc import Iterable
from typing import Any

from mcengine.experiment.notes import Note

_VERBATIM, _WITHOUT_NUMBERS = 1000, 5000
_NUMBER = re.compile(r"(?<![A-Za-z_\d])-?\d[\d.]*(?:e[-+]?\d+)?")


class NoteTable:
    """Only ever appended to. As it fills, messages lose their numbers, and later all but their type.

    Its first note is the empty one.
    """

    def __init__(self, notes: Iterable[Note]) -> None:
        self.notes = list(notes)
        self._numbers = {note: number for number, note in enumerate(self.notes)}

    def number(self, note: Note) -> int:
        if note not in self._numbers and len(self.notes) > _VERBATIM:
            warned = tuple((self._shorten(message), count) for message, count in note.warnings)
            note = Note(self._shorten(note.error), note.traceback, warned)
        if note not in self._numbers:
            self._numbers[note] = len(self.notes)
            self.notes.append(note)
        return self._numbers[note]

    def _shorten(self, message: str) -> str:
        return _NUMBER.sub("#", message) if len(self.notes) <= _WITHOUT_NUMBERS else message.partition(":")[0]


def note_rows(notes: Iterable[Note]) -> list[Any]:
    return [(note.error, note.traceback, note.warnings) for note in notes]


def notes_of(rows: list[Any]) -> tuple[Note, ...]:
    return tuple(Note(error, trace, tuple(map(tuple, warned))) for error, trace, warned in rows)
