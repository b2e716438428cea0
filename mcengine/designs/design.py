"""What every survey design has in common, and the names that experiment files call them by."""

from dataclasses import dataclass
from typing import Any, ClassVar

from mcengine.errors import InputError, suggest
from mcengine.validation import Settings

_DESIGNS: dict[str, type["Design"]] = {}


@dataclass(frozen=True)
class Estimate:
    estimate: float
    se: float
    ci: tuple[float, float]


class Design(Settings):
    """A design's fields are its parameters. Giving a subclass a `name` makes it known to the studies."""

    name: ClassVar[str]
    population: ClassVar[type[Settings]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" in vars(cls):
            _DESIGNS[cls.name] = cls


def design_named(name: object) -> type[Design]:
    if name not in _DESIGNS:
        raise InputError(f"design = {name!r} is not known. {suggest(name, sorted(_DESIGNS))}")
    return _DESIGNS[str(name)]
