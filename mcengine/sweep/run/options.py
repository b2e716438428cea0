"""How to run a sweep. Nothing here changes its numbers."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from mcengine.validation import Settings


class Options(Settings):
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    batch_seconds: Annotated[float, Field(ge=0)] | None = None
    time_limit: Annotated[float, Field(gt=0)] | None = None
    fail_fast: bool = False
    retry_failed: bool = False
    accept_code_change: bool = False
    reuse: list[str] = []  # noqa: RUF012  (pydantic copies it)

    @field_validator("reuse", mode="before")
    @classmethod
    def _as_list(cls, stores: Any) -> list[str]:
        return [str(store) for store in ([stores] if isinstance(stores, str | Path) else stores or ())]
