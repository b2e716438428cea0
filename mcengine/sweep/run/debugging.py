"""One replication, run in this process so that a debugger can follow it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mcengine.errors import InputError, suggest
from mcengine.statuses import Status
from mcengine.streams import Streams
from mcengine.sweep.code.loading import importing_from
from mcengine.sweep.run.plan import find
from mcengine.sweep.run.resolution import Sweep
from mcengine.sweep.store.reader import Reader
from mcengine.validation import pick, whole_number


def locate(store: Reader, cell: Mapping[str, Any], replication: int | None) -> tuple[int, int]:
    """The position and number of a replication. Without a number, the first that failed in those cells."""
    rectangle = store.record.rectangle
    for name in cell.keys() - rectangle.axes.keys():
        raise InputError(f"'{name}' is not an axis of cells. {suggest(name, rectangle.axes)}")
    selection: dict[str, Any] = rectangle.axes | {k: [pick(k, v, rectangle.axes[k])] for k, v in cell.items()}
    positions = rectangle.positions(selection).ravel()
    if replication is None:
        failing = positions[store.counts()[Status.FAILED, positions] > 0]
        if not failing.size:
            raise InputError("No replication has failed there. Give the number of the replication to replay.")
        return int(failing[0]), int(find(store, int(failing[0]), Status.FAILED)[0])
    if positions.size > 1:
        open_axes = [name for name, values in selection.items() if len(values) > 1]
        raise InputError(f"Choose one cell: give a value for {', '.join(open_axes)}.")
    return int(positions[0]), whole_number("replication", replication, 0, store.record.replications - 1)


def replay(sweep: Sweep, position: int, replication: int) -> dict[str, Any]:
    """The replication's outputs. An exception in the study is raised as it is."""
    study, point = sweep.loaded.study, sweep.cells.point(position)
    row, offset = divmod(replication, study.block)
    with importing_from(sweep.loaded.folder):
        cell = study.cell(point.arguments, sweep.cells.shared)
        cell.prepare()
        outputs = cell.replay(Streams(point.identity, range(row, row + 1)))
    results = {}
    for name, (dims, values) in outputs.items():
        constant = tuple(axis for axis, dim in enumerate(dims) if dim in sweep.job.constant)
        value = np.squeeze(values[offset], constant)
        results[name] = value if value.ndim else float(value)
    return results
