"""A plain function as a study."""

import contextlib
import functools
import inspect
import itertools
import os
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from mcengine._random.streams import Streams
from mcengine._utils.validation import Floats, whole_number
from mcengine.errors import InputError, OutputError, suggest
from mcengine.experiment.interpreter import InterpreterSettings
from mcengine.experiment.labels import Labelled
from mcengine.experiment.notes import Note, describe
from mcengine.experiment.outputs import SCALAR_TYPES, as_columns, snapshot
from mcengine.experiment.study import Cell, Outputs, Parameters, Rows, Shared, Study
from mcengine.experiment.values import Value, scalar

F = TypeVar("F", bound=Callable[..., Any])

MAX_BLOCK = 10_000_000
_PURPOSE = "data"
_FLOAT_ANNOTATIONS = (float, "float", float | None, "float | None")


@dataclass(frozen=True)
class Declaration:
    shared: tuple[str, ...] = ()
    dims: dict[str, tuple[str, ...]] = field(default_factory=dict)
    labels: dict[str, tuple[Value, ...]] = field(default_factory=dict)
    per_cell: Callable[..., Any] | None = None
    block: int | None = None
    unrepeatable: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()


def study(
    *,
    shared: str | Sequence[str] = (),
    dims: Mapping[str, str | Sequence[str]] | None = None,
    labels: Mapping[str, Sequence[Any]] | None = None,
    per_cell: Callable[..., Any] | None = None,
    block: int | None = None,
    unrepeatable: str | Sequence[str] = (),
    depends_on: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
) -> Callable[[F], F]:
    """Say more about a function that runs as a study. It can still be called as before.

    Parameters
    ----------
    shared : str or list of str
        Parameters whose values all arrive at once, as an array, to be evaluated on the same draws.
    dims : dict, optional
        The dimensions of array outputs, by output. The default is all the shared axes, in order.
    labels : dict, optional
        The coordinates of dimensions that are not shared axes.
    per_cell : callable, optional
        A function of any of the parameters that returns a dict of values to store once for each cell.
    block : int, optional
        Marks the function as vectorised: it takes `size`, which is `block`, and returns that many rows.
    unrepeatable : str or list of str
        Outputs, such as timings, that the same draws do not give again.
    depends_on : path or list of paths
        Files or folders that the engine cannot see being read, from the folder of the study's file. A change to
        them counts as changed code.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> @mc.study(shared="cutoff")
    ... def exceeds(rng, cutoff):
    ...     return {"above": rng.normal() > cutoff}
    >>> experiment = mc.Experiment(exceeds, {"cutoff": [0, 1, 2]}, replications=100, seed=1)
    >>> mc.run(experiment, "sweep.zarr").above.dims
    ('replication', 'cutoff')
    """
    declaration = Declaration(
        _names(shared),
        {output: _names(names) for output, names in (dims or {}).items()},
        {dim: tuple(scalar(dim, label) for label in values) for dim, values in (labels or {}).items()},
        per_cell,
        None if block is None else whole_number("block", block, 1, MAX_BLOCK),
        _names(unrepeatable),
        tuple(map(str, [depends_on] if isinstance(depends_on, str | os.PathLike) else depends_on)),
    )

    def declare(function: F) -> F:
        function.mcengine_declaration = declaration  # type: ignore[attr-defined]
        return function

    return declare


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class FunctionStudy(Study):
    applies_defaults = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        inner = function.func if isinstance(function, functools.partial) else function
        declared: Declaration = getattr(inner, "mcengine_declaration", Declaration())
        self.declared = declared
        self.block, self.labels, self.unrepeatable = (declared.block or 1, declared.labels, declared.unrepeatable)
        self.depends_on = declared.depends_on
        self.settings: InterpreterSettings | None = None
        self._defaults, self._takes_anything = _keywords(function)
        self._floats = {
            name
            for name, parameter in inspect.signature(function).parameters.items()
            if parameter.annotation in _FLOAT_ANNOTATIONS
        }
        self._supplied = ["rng", "size"] if declared.block else ["rng"]
        for name in (*self._supplied, *declared.shared):
            if name not in self._defaults:
                raise InputError(
                    f"The study must take an argument called '{name}'. "
                    f"It takes: {', '.join(self._defaults) or 'nothing'}."
                )
        self.shared = {name: self._defaults[name] for name in declared.shared}
        self._taken = {k: v for k, v in self._defaults.items() if k not in (*self._supplied, *self.shared)}

    def parameters(self, given: Parameters) -> Mapping[str, Any]:
        if not self._takes_anything:
            return self._taken
        return {name: None for name in given if name not in self._supplied} | self._taken

    def cell(self, parameters: Parameters, shared: Shared) -> Cell:
        return _FunctionCell(self, {**parameters, **shared})

    def arguments(self, values: Parameters) -> dict[str, Any]:
        return {name: self._argument(name, value) for name, value in values.items()}

    def per_cell(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Mapping[str, Any]:
        wanted, takes_anything = _keywords(function)
        known = {k: v for k, v in self._defaults.items() if k not in self._supplied} | arguments
        for name, default in wanted.items():
            if name not in known and default is inspect.Parameter.empty:
                raise OutputError(f"per_cell takes '{name}', which the study does not. {suggest(name, known)}")
        result = function(**{k: v for k, v in known.items() if takes_anything or k in wanted})
        if not isinstance(result, Mapping):
            raise OutputError('per_cell must return a dict, such as {"truth": mu}.')
        return result

    def labelled(self, columns: Mapping[str, Floats | Labelled]) -> Outputs:
        """Name the dimensions that follow the replications."""
        outputs: dict[str, Any] = {}
        for name, values in columns.items():
            own = range(len(values.labels) if isinstance(values, Labelled) else values.ndim - 1)
            default = (self.declared.shared or tuple(f"{name}_dim_{i}" for i in own)) if own else ()
            outputs[name] = (self.declared.dims.get(name, default), values)
        return outputs

    def _argument(self, name: str, value: Value) -> Any:
        if isinstance(value, tuple):
            array = np.array(value, float if name in self._floats else None)
            array.flags.writeable = False  # every replication gets this same array
            return array
        return float(value) if name in self._floats and type(value) is int else value


def _keywords(function: Callable[..., Any]) -> tuple[dict[str, Any], bool]:
    """The defaults of the arguments that can be passed by name, and whether any other name can."""
    parameters = inspect.signature(function).parameters.values()
    named = {p.name: p.default for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return named, any(p.kind is p.VAR_KEYWORD for p in parameters)


@dataclass
class _FunctionCell(Cell):
    study: FunctionStudy
    values: Parameters

    def prepare(self) -> Outputs:
        if (function := self.study.declared.per_cell) is None:
            return {}
        result = self.study.per_cell(function, self.study.arguments(self.values))
        outputs = self.study.labelled(as_columns([snapshot(result)]))
        return {name: (dims, _first_row(values)) for name, (dims, values) in outputs.items()}

    def run(self, streams: Streams) -> Rows:
        results, notes = _call_each(self.study, self._arguments(), streams)
        return Rows(self._outputs(results), notes)

    def replay(self, streams: Streams) -> Outputs:
        results = (self.study.function(rng=rng, **self._arguments()) for rng in streams.generators(_PURPOSE))
        return self._outputs([snapshot(result, bool(self.study.declared.block)) for result in results])

    def _arguments(self) -> dict[str, Any]:
        return self.study.arguments(self.values) | ({"size": self.study.block} if self.study.declared.block else {})

    def _outputs(self, results: list[Any]) -> Outputs:
        return self.study.labelled(as_columns(results, self.study.declared.block))


def _first_row(column: Any) -> Any:
    return column._replace(values=column.values[0]) if isinstance(column, Labelled) else column[0]


def _bound(function: Callable[..., Any], arguments: dict[str, Any]) -> Callable[[], Any]:
    """By position where that is sure to mean the same, which is 0.1 µs faster than by name."""
    code = function.__code__ if type(function) is FunctionType else None
    names = code.co_varnames[: code.co_argcount] if code and not code.co_posonlyargcount else ()
    leading = [arguments.pop(name) for name in itertools.takewhile(arguments.__contains__, names)]
    return functools.partial(function, *leading, **arguments)


def _call_each(study: FunctionStudy, arguments: dict[str, Any], streams: Streams) -> tuple[list[Any], dict[int, Note]]:
    results: list[Any] = []
    notes: dict[int, Note] = {}
    call = None
    function, is_block = study.function, bool(study.declared.block)
    settings = study.settings.applied() if study.settings else contextlib.nullcontext()
    with warnings.catch_warnings(record=True, action="always") as raised, settings:
        for rng in streams.generators(_PURPOSE):
            if call is None:  # `rng` is one object throughout
                call = _bound(function, arguments | {"rng": rng})
            try:
                result = call()
            except (Exception, SystemExit) as error:
                notes[len(results)] = Note.of(error)
                results.append({})
            else:
                # The function may fill the same dict or array again in its next call.
                is_flat = type(result) is dict
                if is_flat:
                    for value in result.values():
                        if type(value) not in SCALAR_TYPES:
                            is_flat = False
                results.append(result.copy() if is_flat else snapshot(result, is_block))
            if raised:
                counts = Counter(describe(warning.message) for warning in raised)  # type: ignore[arg-type]
                row = len(results) - 1
                notes[row] = replace(notes.get(row, Note()), warnings=tuple(counts.items()))
                raised.clear()
    return results, notes
