"""One replication, run in this process so that a debugger can follow it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mcengine._random.global_generators import SET_UP, Seeding, preserved, shielded_imports
from mcengine._random.streams import Streams
from mcengine._utils.validation import Floats, pick, whole_number
from mcengine.engine.sweep import Sweep
from mcengine.errors import InputError, suggest
from mcengine.experiment.labels import FixedDimensions, Labelled, placed, union
from mcengine.experiment.outputs import as_array
from mcengine.experiment.span_set import STRIDE
from mcengine.provenance.loading import importing_from
from mcengine.store.reader import Reader


def locate(store: Reader, cell: Mapping[str, Any], replication: int | None) -> tuple[int, int]:
    """The position and number of a replication. Without a number, the first that failed in those cells."""
    cells = store.record.cells
    for name in cell:
        if name not in cells.axes:
            raise InputError(f"'{name}' is not an axis of cells. {suggest(name, cells.axes)}")
    positions = np.flatnonzero(cells.among({k: [pick(k, v, cells.axes[k])] for k, v in cell.items()}))
    if not positions.size:
        raise InputError("That cell was left out of the sweep. Choose another.")
    if replication is None:
        if not (failed := store.now.failed.in_cells(positions)):
            raise InputError("No replication has failed there. Give the number of the replication to replay.")
        return divmod(int(failed.starts[cells.places[failed.positions].argmin()]), STRIDE)
    if positions.size > 1:
        open_axes = [name for name, along in zip(cells.axes, cells.indices, strict=True) if np.ptp(along[positions])]
        raise InputError(f"Choose one cell: give a value for {', '.join(open_axes)}.")
    return int(positions[0]), whole_number("replication", replication, 0, store.record.replications - 1)


def replay(sweep: Sweep, position: int, replication: int) -> dict[str, Any]:
    """The replication's outputs. An exception in the study is raised as it is."""
    study, point = sweep.loaded.study, sweep.cells.point(position)
    row, offset = divmod(replication, study.block)
    streams, seeding = Streams(point.identity, range(row, row + 1)), Seeding()
    with importing_from(sweep.loaded.folder), preserved(), shielded_imports():
        seeding.begin(seed_all=True)
        seeding.seed(Streams(point.identity, range(1)), SET_UP)
        cell = study.cell(point.arguments, sweep.cells.shared)
        cell.prepare()
        seeding.seed(streams)
        outputs = cell.replay(streams)
    results, fixed = {}, FixedDimensions({**study.labels, **sweep.cells.shared})
    for name, (dims, given) in outputs.items():
        values = as_array(name, given, 1)
        if isinstance(values, Labelled):
            values = _in_stored_order(sweep, dims, fixed.fit(name, dims, values))
        constant = tuple(axis for axis, dim in enumerate(dims) if dim in sweep.job.constant)
        value = np.squeeze(values[offset], constant)
        results[name] = value if value.ndim else float(value)
    return results


def _in_stored_order(sweep: Sweep, dims: tuple[str, ...], array: Labelled) -> Floats:
    """As `mc.open` shows the labels, with any new ones at the end."""
    record, want = sweep.record, []
    for dim, have in zip(dims, array.labels, strict=True):
        known = tuple(record.labels.get(dim, ()))
        want.append(have and union(dim, [tuple(sorted(known)) if dim in record.unordered else known, have]))
    return placed(array.values, array.labels, want)
