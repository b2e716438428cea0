"""The store learns its variables from results, and holds later results to them."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcengine.sweep.spec.grid import STORE_NAMES
from mcengine.sweep.spec.values import Value
from mcengine.sweep.store.record import Record, Variable
from mcengine.sweep.study import OutputError
from mcengine.sweep.work.batch import Piece
from mcengine.validation import Floats

MAX_VARIABLES = 200
MAX_VALUES = 10_000_000
_NAME = re.compile(r"(?!__|zarr\.json$)\w[^/\\\x00-\x1f]{0,99}")


def with_outputs(record: Record, piece: Piece, labels: Mapping[str, Sequence[Value]]) -> Record:
    """`record` itself, unless the piece has variables that it lacks."""
    for per_cell, outputs in ((False, piece.outputs), (True, piece.per_cell)):
        for name, (dims, values) in outputs.items():
            shape = values.shape if per_cell else values.shape[1:]
            if name not in record.variables:
                record = _declare(record, name, Variable(list(dims), per_cell), shape, labels)
            known = record.variables[name]
            if known.per_cell != per_cell:
                raise OutputError(f"'{name}' is both an output and a per-cell value. Rename one of them.")
            if (dims or known.dims) and (tuple(known.dims), shape) != (dims, record.own_shape(known)):
                raise OutputError(
                    f"The output '{name}' has shape {shape} at {record.rectangle.describe(piece.position)}, "
                    f"but {record.own_shape(known)} along {tuple(known.dims)} elsewhere. Give it one "
                    "shape in every cell, padded with NaN."
                )
    return record


def differs(stored: Floats, fresh: Floats) -> bool:
    """Whether any stored value, NaN aside, fails to come out again. Processors agree only to rounding."""
    known = ~np.isnan(stored)
    scale = np.abs(stored[np.isfinite(stored)]).max(initial=0)
    return not np.allclose(fresh[known], stored[known], rtol=1e-9, atol=1e-12 * scale)


def check_names(record: Record) -> None:
    """Each name becomes a folder, and macOS does not tell folders apart by letter case."""
    seen: dict[str, str] = {}
    for name in (*STORE_NAMES, *sorted(record.grid.names()), *record.sizes, *record.variables):
        folded = name.lower() if sys.platform == "darwin" else name
        if folded in seen:
            raise OutputError(
                f"The name '{name}' is taken twice: outputs, their dimensions and parameters all need their "
                f"own, and {', '.join(STORE_NAMES[:2])} are the store's. Rename one, to '{name}_value' say."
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
