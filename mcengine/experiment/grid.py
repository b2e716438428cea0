"""A parameter grid: axes, axes of labelled cases, and constants."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from numpy.typing import NDArray

from mcengine.errors import InputError
from mcengine.experiment import values as vals
from mcengine.experiment.values import MAX_CELLS, Value

MAX_AXES = 24
EXPERIMENT_KEYS = ("study", "replications", "seed", "grid", "where", "same_data", "precision")
STORE_NAMES = ("replication", "status", "_mcengine")
_SELECTION_KEYWORDS = {"method": "technique", "tolerance": "tol", "drop": "drop_rule", "indexers": "indexer"}


@dataclass(frozen=True)
class Grid:
    axes: dict[str, tuple[Value, ...]] = field(default_factory=dict)
    """The values of each axis, which for an axis of cases are the labels."""
    cases: dict[str, dict[str, dict[str, Value]]] = field(default_factory=dict)
    """What each case sets, by axis and label."""
    constants: dict[str, Value] = field(default_factory=dict)

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> Self:
        if not isinstance(table, Mapping):
            raise InputError(f"grid must be a table of parameters, not {table!r}.")
        grid = cls()
        for name, entry in table.items():
            _check_name(name)
            if isinstance(entry, Mapping) and all(isinstance(case, Mapping) for case in entry.values()):
                grid.cases[name] = {str(label): _case(name, label, case) for label, case in entry.items()}
                grid.axes[name] = _axis(name, [str(label) for label in entry])
            elif isinstance(entry, Mapping) and set(entry) != {"value"}:
                grid.axes[name] = _axis(name, vals.expand_range(name, entry))
            elif vals.is_sequence(entry):
                grid.axes[name] = _axis(name, entry)
            else:
                grid.constants[name] = vals.constant(name, entry)
        if len(grid.axes) > MAX_AXES:
            raise InputError(f"The grid has {len(grid.axes)} axes, and the limit is {MAX_AXES}. Use cases.")
        grid._check_case_keys()
        return grid

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """From what `to_table` gave. Its axes need no second check."""
        rest = cls.parse({name: entry for name, entry in table.items() if not isinstance(entry, list)})
        axes = {k: rest.axes.get(k) or tuple(entry) for k, entry in table.items() if k not in rest.constants}
        return cls(axes, rest.cases, rest.constants)

    def axes_but(self, shared: Container[str]) -> dict[str, tuple[Value, ...]]:
        return {name: values for name, values in self.axes.items() if name not in shared}

    def to_table(self) -> dict[str, Any]:
        """The form that `parse` reads."""

        def written(settings: dict[str, Value]) -> dict[str, Any]:
            return {name: vals.written(value) for name, value in settings.items()}

        cases = {axis: {k: written(case) for k, case in by.items()} for axis, by in self.cases.items()}
        return self.axes | cases | written(self.constants)

    def case_axis_of(self) -> dict[str, str]:
        """For each parameter that cases set, their axis."""
        return {key: axis for axis, by in self.cases.items() for case in by.values() for key in case}

    def along_cases(self, key: str, axis: str) -> list[Value | None]:
        """A parameter's value in each case of an axis, or None where it has none."""
        return [case.get(key, self.constants.get(key)) for case in self.cases[axis].values()]

    def values_of(self, names: Iterable[str]) -> dict[str, tuple[Value, ...]]:
        """The values of those of `names` that are axes or constants."""
        every = {name: (value,) for name, value in self.constants.items()} | self.axes
        return {name: every[name] for name in names if name in every}

    def coordinates(self) -> dict[str, tuple[tuple[str, ...], NDArray[Any]]]:
        """Every constant, case value and axis, with its dimension."""
        found: dict[str, Any] = {name: ((), vals.column([value]).reshape(())) for name, value in self.constants.items()}
        for key, axis in self.case_axis_of().items():
            found[key] = (axis,), vals.column(self.along_cases(key, axis), may_have_gaps=True)
        return found | {name: ((name,), vals.column(values)) for name, values in self.axes.items()}

    def names(self) -> set[str]:
        return {*self.axes, *self.constants, *self.case_axis_of()}

    def _check_case_keys(self) -> None:
        owner = self.case_axis_of()
        for axis, by_label in self.cases.items():
            for label, case in by_label.items():
                for key in case:
                    if key in self.axes:
                        raise InputError(
                            f"The case {axis}.{label} sets '{key}', which is an axis. Keep one of the two."
                        )
                    if owner[key] != axis:
                        raise InputError(
                            f"Cases of both '{axis}' and '{owner[key]}' set '{key}'. Set it in one of them."
                        )


def _check_name(name: object) -> None:
    if not (isinstance(name, str) and name.isidentifier()) or name.startswith("__"):
        raise InputError(f"{name!r} cannot name a parameter. Use letters, digits and underscores.")
    if name in STORE_NAMES:
        raise InputError(f"The store itself uses the name '{name}'. Call the parameter '{name}_value'.")


def _axis(name: str, entries: Any) -> tuple[Value, ...]:
    if name in _SELECTION_KEYWORDS:
        raise InputError(
            f"An axis cannot be called '{name}': xarray's .sel({name}=…) has another meaning, and would "
            f"silently select nothing. Call it '{_SELECTION_KEYWORDS[name]}'."
        )
    if not 0 < len(entries) <= MAX_CELLS:
        size = f"has {len(entries):,} values" if len(entries) else "is empty"
        raise InputError(f"The axis '{name}' {size}. Give it from 1 to {MAX_CELLS:,} values.")
    values = tuple(vals.scalar(name, entry) for entry in entries)
    if len(kinds := sorted({vals.kind_of(value) for value in values})) > 1:
        raise InputError(f"The axis '{name}' mixes {' and '.join(kinds)}. Use one kind, or labelled cases.")
    if "" in values:
        raise InputError(f"The axis '{name}' has an empty value. Give it a name, or remove it.")
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise InputError(f"The axis '{name}' repeats {value!r}. Keep each value once.")
    return values


def _case(axis: str, label: str, settings: Mapping[str, Any]) -> dict[str, Value]:
    for key, entry in settings.items():
        _check_name(key)
        if vals.is_sequence(entry):
            raise InputError(
                f"The case {axis}.{label} gives '{key}' a list, but a case cannot hold an axis. Move it "
                f"above the cases, or write {key} = {{ value = […] }} for a vector."
            )
    return {key: vals.constant(f"{axis}.{label}.{key}", entry) for key, entry in settings.items()}
