"""The codes in a store's `status`, which the engine writes and the analysis reads."""

from enum import IntEnum


class Status(IntEnum):
    PENDING = 0
    DONE = 1
    FAILED = 2
    NOT_WANTED = 3
