"""Whether a replay gives the values that a replication gave before."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcengine._utils.validation import Floats
from mcengine.errors import OutputError
from mcengine.experiment.labels import union
from mcengine.experiment.spans import SpanResult
from mcengine.experiment.study import Outputs, Shared

TOLERANCE = 1e-9


class Mismatch(NamedTuple):
    replication: int
    name: str
    before: float | str
    after: float | str


def first_mismatch(
    before: SpanResult, after: SpanResult, unrepeatable: Collection[str], tolerance: float = TOLERANCE
) -> Mismatch | None:
    """Among the replications that failed in neither. Outputs that only `after` has do not count."""
    failed = [replication - before.start for replication in {*before.failures(), *after.failures()}]
    if len(failed) == before.length:
        return None
    for name, was, now, is_per_cell in _pairs(*_on_common_labels(before, after)):
        if name in unrepeatable:
            continue
        if was.shape != now.shape:
            return Mismatch(before.start, name, f"of shape {was.shape[1:]}", f"of shape {now.shape[1:]}")
        differs = differing(was, now, tolerance)
        if is_per_cell:
            differs &= ~np.isnan(was)  # a cell's own values are NaN while a repair is under way
        else:
            differs[failed] = False
        if differs.any():
            place = np.unravel_index(differs.argmax(), differs.shape)
            return Mismatch(before.start + int(place[0]), name, float(was[place]), float(now[place]))
    return None


def differing(stored: Floats, fresh: Floats, tolerance: float = TOLERANCE) -> NDArray[np.bool_]:
    """Which values do not come out again, for replications along the first axis. Processors agree only to rounding."""
    if np.array_equal(stored, fresh):
        return np.zeros(stored.shape, bool)
    sizes = np.where(np.isfinite(stored), np.abs(stored), 0)
    scale = sizes.max(axis=tuple(range(1, stored.ndim)), keepdims=True, initial=0)
    return ~np.isclose(fresh, stored, rtol=tolerance, atol=1e-12 * scale, equal_nan=True)


def check_rerun(
    unrepeatable: Collection[str], name: str, cell_of: Callable[[int], str], stored: Floats, fresh: Floats
) -> None:
    """Refuse new values that differ from those that the store has, where both have one."""
    if name not in unrepeatable and (differs := differing(stored, fresh) & ~np.isnan(stored) & ~np.isnan(fresh)).any():
        cell = cell_of(int(np.nonzero(differs)[0][0]))
        raise OutputError(
            f"Rerunning the same draws at {cell} changed '{name}'. The stored values are kept. The study's draws "
            "must depend on rng alone, and not on the values of its shared axes."
        )


def select_shared(outputs: Outputs, have: Shared, want: Shared, lead: int) -> Outputs:
    """Keep the values in `want`, in its order, along each shared dimension."""
    selected = {}
    for name, (dims, values) in outputs.items():
        for axis, dim in enumerate(dims, lead):
            if dim in have and dim in want and have[dim] != want[dim]:
                place = {value: i for i, value in enumerate(have[dim])}
                values = values.take([place[value] for value in want[dim]], axis)
        selected[name] = (dims, values)
    return selected


def _on_common_labels(before: SpanResult, after: SpanResult) -> tuple[SpanResult, SpanResult]:
    """An output that has labels on one side only is compared as it stands."""
    for name in before.labels.keys() & after.labels.keys():
        ours, theirs = before.labels[name], after.labels[name]
        every = {dim: union(name, [ours[dim], theirs[dim]]) for dim in ours.keys() & theirs.keys()}
        before, after = before.along(every, [name]), after.along(every, [name])
    return before, after


def _pairs(before: SpanResult, after: SpanResult) -> Iterator[tuple[str, Floats, Floats, bool]]:
    """Each output's values on both sides, with the replications first."""
    for is_per_cell, old, new in ((False, before.outputs, after.outputs), (True, before.per_cell, after.per_cell)):
        for name, (_, was) in old.items():
            now = new[name][1] if name in new else np.full(was.shape, np.nan)
            if now.size == was.size:  # a shared constant has no dimension, where an axis of one value has
                now = now.reshape(was.shape)
            elif np.isnan(now).all():
                now = np.full(was.shape, np.nan)
            yield (name, was[None], now[None], True) if is_per_cell else (name, was, now, False)
