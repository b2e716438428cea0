"""The store learns its variables from results, and holds later results to them."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcengine.errors import OutputError
from mcengine.experiment.cell_list import CELL
from mcengine.experiment.grid import STORE_NAMES
from mcengine.experiment.labels import Labels, lacks_labels, union
from mcengine.experiment.spans import SpanResult
from mcengine.experiment.values import Value
from mcengine.store.arrays import dtype_of
from mcengine.store.record import Record, Variable

MAX_VARIABLES = 200
MAX_VALUES = 10_000_000
_NAME = re.compile(r"(?!__|zarr\.json$)\w[^/\\\x00-\x1f]{0,99}")


def with_outputs(record: Record, result: SpanResult, labels: Mapping[str, Sequence[Value]]) -> Record:
    """`record` itself, unless the result has variables or labels that it lacks. `labels` are the study's own."""
    for per_cell, outputs in ((False, result.outputs), (True, result.per_cell)):
        for name, (dims, values) in outputs.items():
            shape = values.shape if per_cell else values.shape[1:]
            if name not in record.variables:
                record = _declare(record, name, Variable(list(dims), per_cell, dtype_of(values)), shape, labels)
            known = record.variables[name]
            if known.per_cell != per_cell:
                raise OutputError(f"'{name}' is both an output and a per-cell value. Rename one of them.")
            if not (dims or known.dims):
                continue
            brought = result.labels.get(name, {})
            if any(dim in labels and tuple(labels[dim]) != brought[dim] for dim in brought):
                raise OutputError(f"The output '{name}' has other labels in the store than the study declares.")
            for dim in set(dims) & set(known.dims):
                if dim in brought:
                    record = _with_labels(record, name, dim, brought[dim], name in result.unordered)
                elif dim in record.unordered and not np.isnan(values).all():
                    raise lacks_labels(name)
            placed = tuple(
                record.sizes.get(dim, n) if dim in brought or dim in record.unordered else n
                for dim, n in zip(dims, shape, strict=True)
            )
            if (tuple(known.dims), placed) != (dims, record.own_shape(known)):
                raise OutputError(
                    f"The output '{name}' has shape {shape} at {record.cells.describe(result.position)}, "
                    f"but {record.own_shape(known)} along {tuple(known.dims)} elsewhere. Give it one "
                    "shape in every cell, padded with NaN, or leave it out where it has no value."
                    + (" If you have changed its dims, choose a new store." if tuple(known.dims) != dims else "")
                )
    return record


def _with_labels(record: Record, name: str, dim: str, brought: Labels, varies: bool) -> Record:
    """New labels go to the end. A dimension that had none takes these in their order."""
    known = tuple(record.labels.get(dim, ()))
    if not known and len(brought) != record.sizes[dim]:
        raise lacks_labels(name)
    is_unordered = varies or (known and known != brought)
    if is_unordered and dim not in record.unordered:
        record = replace(record, unordered=[*record.unordered, dim])
    if known == brought or len(every := union(name, [known, brought])) == len(known):
        return record
    return replace(record, labels=record.labels | {dim: list(every)}, sizes=record.sizes | {dim: len(every)})


def check_names(record: Record) -> None:
    """Each name becomes a folder, and macOS does not tell folders apart by letter case."""
    seen: dict[str, str] = {}
    own = (*STORE_NAMES, CELL) if record.cells.is_sparse else STORE_NAMES
    for name in (*own, *sorted(record.grid.names()), *record.sizes, *record.variables):
        folded = name.lower() if sys.platform == "darwin" else name
        if folded in seen:
            raise OutputError(
                f"The name '{name}' is taken twice: outputs, their dimensions and parameters all need their "
                f"own, and {', '.join(filter(str.isalpha, own))} are the store's. Rename one, to '{name}_value' say."
            )
        seen[folded] = name


def _declare(
    record: Record, name: str, variable: Variable, shape: tuple[int, ...], labels: Mapping[str, Sequence[Value]]
) -> Record:
    for word in (name, *variable.dims):
        if not (isinstance(word, str) and _NAME.fullmatch(word)):
            raise OutputError(f"{word!r} cannot name an output. Start with a letter, and leave out slashes.")
    if len(record.variables) >= MAX_VARIABLES:
        raise OutputError(f"The study has over {MAX_VARIABLES} outputs. Return related ones as an array.")
    if not 0 < np.prod(shape) <= MAX_VALUES or len(set(variable.dims)) < len(shape):
        raise OutputError(
            f"The output '{name}' has shape {shape} along {tuple(variable.dims)}. It must have from 1 to "
            f"{MAX_VALUES:,} values, and no dimension twice."
        )
    own = {dim: n for dim, n in zip(variable.dims, shape, strict=True) if dim not in record.shared}
    named = {dim: list(labels[dim]) for dim in own if dim in labels}
    for dim, values in named.items():
        if len(values) != own[dim]:
            raise OutputError(f"The output '{name}' has {own[dim]} values along '{dim}', for {len(values)} labels.")
    record = replace(
        record, variables=record.variables | {name: variable}, sizes=own | record.sizes, labels=named | record.labels
    )
    check_names(record)
    return record
