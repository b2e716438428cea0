"""The table of distinct failures and warnings, to which each replication's note number points."""

import json
import re
from dataclasses import astuple

from mcengine.experiment.notes import Note
from mcengine.store.arrays import Damage
from mcengine.store.files import PRIVATE, Files

TABLE = f"{PRIVATE}/notes/table.json"
_VERBATIM, _WITHOUT_NUMBERS = 1000, 5000
_NUMBER = re.compile(r"(?<![A-Za-z_\d])-?\d[\d.]*(?:e[-+]?\d+)?")


class NoteTable:
    """Only ever appended to. As it fills, messages lose their numbers, and later all but their type."""

    def __init__(self, files: Files) -> None:
        self._files = files
        try:
            rows = json.loads(files.read(TABLE) or b"[]")
            stored = [Note(error, trace, tuple(map(tuple, warned))) for error, trace, warned in rows]
        except (ValueError, TypeError):
            raise Damage(files.name, TABLE, "cannot be read") from None
        self.notes = [Note(), *stored]
        self._numbers = {note: number for number, note in enumerate(self.notes)}
        self._saved = len(self.notes)

    def number(self, note: Note) -> int:
        if note not in self._numbers and len(self.notes) > _VERBATIM:
            warned = tuple((self._shorten(message), count) for message, count in note.warnings)
            note = Note(self._shorten(note.error), note.traceback, warned)
        if note not in self._numbers:
            self._numbers[note] = len(self.notes)
            self.notes.append(note)
        return self._numbers[note]

    def flush(self) -> None:
        if self._saved < len(self.notes):
            self._files.write(TABLE, json.dumps([astuple(note) for note in self.notes[1:]]).encode())
            self._saved = len(self.notes)

    def _shorten(self, message: str) -> str:
        return _NUMBER.sub("#", message) if len(self.notes) <= _WITHOUT_NUMBERS else message.partition(":")[0]
