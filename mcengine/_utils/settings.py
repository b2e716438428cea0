"""Named values that pydantic checks, with messages that are fit to print."""

from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from mcengine.errors import InputError, suggest


class Settings(BaseModel):
    """Immutable named values, checked against their annotations."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**{k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()})
        except ValidationError as error:
            # A misspelt name also leaves the right one missing, and is the better thing to report.
            # Where a field has two forms, the complaint of the form that was meant is the better one.
            worst = min(error.errors(), key=lambda p: (p["type"] != "extra_forbidden", p["type"].endswith("_type")))
            raise InputError(self._explain(worst)) from None

    @classmethod
    def _explain(cls, problem: Any) -> str:
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        name = problem["loc"][0]
        if problem["type"] == "extra_forbidden":
            return f"'{name}' is not known here. {suggest(name, cls.model_fields)}"
        if problem["type"] == "missing":
            return f"'{name}' is missing. Give it a value."
        return f"{name} = {problem['input']!r} is not valid: {problem['msg'].replace('Input', 'it', 1)}."
