"""Settings of the interpreter that change what a study computes. They go to the workers, and count as code."""

import contextlib
import decimal
import linecache
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_ALL_WARNINGS_RAISE = re.compile(r"""^warnings\.(simplefilter|filterwarnings)\(\s*["']error["']\s*\)""", re.MULTILINE)
_USUAL_DECIMALS = (28, decimal.ROUND_HALF_EVEN)


@dataclass(frozen=True)
class InterpreterSettings:
    raised_warnings: tuple[tuple[str, str, type[Warning], str], ...] = ()
    """Filters that make errors of warnings, and the exceptions to them: action, message, category and module."""
    raised_float_errors: tuple[str, ...] = ()
    decimals: tuple[int, str] = _USUAL_DECIMALS

    @classmethod
    def now(cls, files: Iterable[str]) -> Self:
        """A filter for all warnings counts only if the study's `files` set it, since test runners set one too."""
        is_blanket_meant = any(_ALL_WARNINGS_RAISE.search("".join(linecache.getlines(file))) for file in files)
        filters: list[Any] = []
        for action, message, category, module, _ in reversed(warnings.filters):  # the last to be set wins
            rule = _pattern(message), category, _pattern(module)
            if "pytest" in category.__module__:
                continue
            if action == "error" and (is_blanket_meant or rule != ("", Warning, "")):
                filters.append(("error", *rule))
            elif filters and action != "error" and category.__module__ == "builtins" and not module:
                filters.append(("always", *rule))
        raised = tuple(kind for kind, action in np.geterr().items() if action == "raise")
        return cls(tuple(filters), raised, (decimal.getcontext().prec, decimal.getcontext().rounding))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """For use inside `warnings.catch_warnings`, which undoes the filters."""
        for rule in self.raised_warnings:
            warnings.filterwarnings(*rule)  # type: ignore[arg-type]
        raised: Any = dict.fromkeys(self.raised_float_errors, "raise")
        with np.errstate(**raised), decimal.localcontext(prec=self.decimals[0], rounding=self.decimals[1]):
            yield

    def description(self) -> str:
        rules = sorted({category.__name__ for action, _, category, _ in self.raised_warnings if action == "error"})
        return f"errors: {[*rules, *self.raised_float_errors]}; decimal: {self.decimals}"


def _pattern(text: Any) -> str:
    return getattr(text, "pattern", text or "")
