"""What a run tells those who listen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Progress:
    """Replications of this run. Equal cells count once."""

    finished: int
    failed: int
    total: int


@dataclass(frozen=True)
class Message:
    text: str
    is_notice: bool = False
    """Whether it qualifies the results, and so must be shown even where progress is not."""


Listener: TypeAlias = Callable[[Progress | Message], None]
