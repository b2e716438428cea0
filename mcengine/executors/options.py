"""How and where to run a sweep. Nothing here changes its numbers."""

import math
import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from mcengine._utils.audience import option
from mcengine._utils.settings import Settings
from mcengine.errors import InputError

MAX_PARTS = 100_000
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?)\s*([dhms])\s*"


def _seconds(value: Any, field: ValidationInfo) -> Any:
    """Seconds, "1h30m" or "01:30:00". Slurm and PBS read "1:30" differently, so that is refused."""
    if not isinstance(value, str):
        return value
    text = re.sub(r"^(\d+):(\d\d):(\d\d)$", r"\1h\2m\3s", value.strip().lower())
    if re.fullmatch(r"[\d.]+", text):
        text += "s"
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise InputError(f"{field.field_name} = '{value}' is not a length of time. Give seconds, 1h30m or 01:30:00.")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


Duration: TypeAlias = Annotated[float, Field(gt=0), BeforeValidator(_seconds)]
Place: TypeAlias = Annotated[str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, Path) else v)]


def _part(value: Any) -> Any:
    """ "3/10" or (3, 10)."""
    if value is None:
        return None
    text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    numbers = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not (numbers and 1 <= int(numbers[1]) <= int(numbers[2]) <= MAX_PARTS):
        raise InputError(
            f"part = {text} is not valid: give K/N for the K-th of N parts, with K from 1 to N, and N up to "
            f"{MAX_PARTS:,}. An array of ten jobs is numbered 1-10."
        )
    return int(numbers[1]), int(numbers[2])


class Options(Settings):
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    scheduler: Place | None = None
    tls_ca_file: Place | None = None
    tls_cert: Place | None = None
    tls_key: Place | None = None
    cluster: Place | None = None
    client: Any = None
    dashboard: bool = False
    wait: Duration | None = None
    max_time: Duration | None = None
    batch_seconds: Annotated[float, Field(ge=0)] | None = None
    time_limit: Duration | None = None
    fail_fast: bool = False
    retry_failed: bool = False
    accept_code_change: bool = False
    part: Annotated[tuple[int, int] | None, BeforeValidator(_part)] = None
    reuse: list[Place] = []  # noqa: RUF012  (pydantic copies it)
    callbacks: list[Callable[[Any], object]] = []  # noqa: RUF012

    _began: float = PrivateAttr(default_factory=time.monotonic)

    @property
    def deadline(self) -> float:
        """`max_time` counts from when it was given, so that checking a large grid is part of it."""
        return self._began + (self.max_time or math.inf)

    @property
    def needs_cluster(self) -> bool:
        return self.dashboard or any(way is not None for way in (self.scheduler, self.cluster, self.client))

    @field_validator("reuse", "callbacks", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> list[Any]:
        if isinstance(given, Iterable) and not isinstance(given, str):
            return list(given)
        return [] if given is None else [given]

    @model_validator(mode="after")
    def _check(self) -> Self:
        ways = [name for name in ("workers", "scheduler", "cluster", "client") if getattr(self, name) is not None]
        if len(ways) > 1:
            raise InputError(f"{' and '.join(map(option, ways))} each say where to run. Give one of them.")
        for name in ("tls_ca_file", "tls_cert", "tls_key"):
            path = getattr(self, name)
            if path is not None and not (self.scheduler and Path(path).is_file()):
                raise InputError(f"{name} = {path!r} must be a file that exists, and goes with scheduler.")
        return self
