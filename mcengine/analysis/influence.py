"""Measures and their Monte Carlo errors, in one pass over the replications.

Every measure is a smooth function of the means of some features, so one rule gives every error: the spread of the
influence function, which is the function's gradient times the features. Each chunk is reduced to the sums of the
features' products, and those add up.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from mcengine._utils.statuses import Status
from mcengine._utils.validation import Floats
from mcengine.analysis.selection import MOST_CELLS

SUFFIXES = ("", "_mcse", "_n")
"""A measure comes with its Monte Carlo error, and the number of replications that it rests on."""

_STEP = 1e-30


@dataclass(frozen=True)
class Family:
    """Measures that rest on the same replications: those in which none of `features` is NaN.

    `features` maps a chunk of each input, by keyword, to a list of arrays. The first `spreads` of them also give a
    variance. A formula takes the features' means and then those variances, with divisor N, and last N itself.
    """

    features: Callable[..., list[Floats]]
    measures: Mapping[str, Callable[..., Any]]
    spreads: int = 0
    are_shares: bool = False


def reduce(inputs: Mapping[str, xr.DataArray], families: Sequence[Family]) -> xr.Dataset:
    """Lazy if any input is. Inputs broadcast against one another, and all but one may lack `replication`."""
    arrays = [a if "replication" in a.dims else a.expand_dims("replication") for a in inputs.values()]
    measures = [name for family in families for name in family.measures]
    names = [name + suffix for name in measures for suffix in SUFFIXES]

    def by_chunks(*chunked: Any) -> Any:
        depth = max(array.ndim for array in chunked)
        parts = [da.asarray(a, chunks="2MiB")[(None,) * (depth - a.ndim)] for a in chunked]
        axes, meta = tuple(range(depth)), np.empty((0,) * depth)
        sums = da.blockwise(
            lambda *blocks: _chunk_sums(families, dict(zip(inputs, blocks, strict=True))),
            axes,
            *(item for part in parts for item in (part, axes)),
            meta=meta,
        )
        found = da.blockwise(
            lambda blocks: _finish(families, blocks),
            (*axes[:-1], depth),
            sums,
            axes,
            new_axes={depth: len(names)},
            concatenate=False,
            meta=meta,
        )
        if not any(a.chunks for a in arrays):
            return tuple(np.moveaxis(found.compute(scheduler="threads"), -1, 0))
        if math.prod(found.shape[:-1]) <= MOST_CELLS:
            found = found.rechunk(dict.fromkeys(axes[:-1], "auto"), block_size_limit=2**25)  # fewer, cheaper tasks
            return tuple(found[..., i] for i in range(len(names)))
        # Slicing would list every task at once, which takes minutes on a huge grid that is mostly left out.
        return tuple(
            found.map_blocks(np.take, i, -1, drop_axis=depth - 1, meta=np.empty((0,) * (depth - 1)))
            for i in range(len(names))
        )

    bare = [a.variable for a in xr.align(*arrays, join="exact", exclude=["replication"])]
    coordinates = (a.coords.to_dataset().drop_dims("replication", errors="ignore").coords for a in arrays)
    cells = xr.merge(list(coordinates), compat="override", join="inner")
    found = xr.apply_ufunc(
        by_chunks,
        *bare,
        input_core_dims=[["replication"]] * len(bare),
        output_core_dims=[[]] * len(names),
        exclude_dims={"replication"},
        dask="allowed",
        keep_attrs=False,
    )
    dtypes = {f"{name}_n": np.int64 for name in measures}
    return xr.Dataset({k: one.astype(dtypes.get(k, float)) for k, one in zip(names, found, strict=True)}, cells.coords)


def reported(found: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """These measures alone, and `n_used`, the least of their counts."""
    least = functools.reduce(xr.ufuncs.minimum, (found[f"{name}_n"] for name in names))
    return found[[name + suffix for name in names for suffix in SUFFIXES]].assign(n_used=least)


def _chunk_sums(families: Sequence[Family], chunks: dict[str, Floats]) -> list[tuple[Floats, Floats]]:
    """Only the box that holds what is done is looked at. Cells that stopped early leave most of a chunk empty."""
    if "status" not in chunks:
        return _sums(families, chunks)
    cells = np.broadcast_shapes(*(chunk.shape[:-1] for chunk in chunks.values()))
    box = _box(chunks["status"])
    inside = {
        name: chunk[tuple(part if n > 1 else slice(None) for part, n in zip(box, chunk.shape, strict=True))]
        for name, chunk in chunks.items()
    }
    summaries = []
    for pair in _sums(families, inside):
        shifts, sums = (np.zeros(cells + found.shape[len(cells) :]) for found in pair)
        shifts[box[:-1]], sums[box[:-1]] = pair
        summaries.append((shifts, sums))
    return summaries


def _box(status: Floats) -> tuple[slice, ...]:
    is_done = without_repeats(status) == Status.DONE.value
    if not is_done.any():
        return tuple(slice(1) if size > 1 else slice(None) for size in status.shape)
    if is_done.all():
        return (slice(None),) * status.ndim
    axes = range(status.ndim)
    used = (np.flatnonzero(is_done.any(axis=tuple(other for other in axes if other != axis))) for axis in axes)
    return tuple(
        slice(one[0], one[-1] + 1) if n > 1 else slice(None) for one, n in zip(used, is_done.shape, strict=True)
    )


def without_repeats(values: Floats) -> Floats:
    """Of an array that was broadcast, the one value along each such axis."""
    return values[tuple(slice(1) if stride == 0 else slice(None) for stride in values.strides)]


def _sums(families: Sequence[Family], chunks: dict[str, Floats]) -> list[tuple[Floats, Floats]]:
    """For each family, what was subtracted from each feature to keep digits, and the sums of products."""
    summaries = []
    cells = np.broadcast_shapes(*(chunk.shape[:-1] for chunk in chunks.values()))  # features may span fewer axes
    with np.errstate(all="ignore"):
        for family in families:
            features = np.broadcast_arrays(*family.features(**chunks))
            size, shape = len(features), features[0].shape
            rows = np.empty((*shape[:-1], 1 + size + family.spreads, shape[-1]))
            is_used = np.isfinite(features[0])
            for feature in features[1:]:
                is_used &= feature.dtype == bool or np.isfinite(feature)
            first = is_used.argmax(axis=-1)[..., None]
            firsts = np.concatenate([np.take_along_axis(f, first, -1) for f in features], axis=-1, dtype=float)
            shifts = np.nan_to_num(firsts, posinf=0, neginf=0)
            rows[..., 0, :] = 1
            for i, feature in enumerate(features):
                np.subtract(feature, shifts[..., i, None], out=rows[..., 1 + i, :])
            np.square(rows[..., 1 : 1 + family.spreads, :], out=rows[..., 1 + size :, :])
            if not is_used.all():
                np.copyto(rows, 0, where=~is_used[..., None, :])
            sums = _sums_of_products(rows)
            summaries.append((np.broadcast_to(shifts, (*cells, size)), np.broadcast_to(sums, cells + sums.shape[-2:])))
    return summaries


def _sums_of_products(rows: Floats) -> Floats:
    sums = np.empty((*rows.shape[:-1], rows.shape[-2]))
    for i in range(rows.shape[-2]):
        sums[..., i, i:] = sums[..., i:, i] = np.vecdot(rows[..., i, None, :], rows[..., i:, :])
    return sums


def _finish(families: Sequence[Family], blocks: list[list[tuple[Floats, Floats]]]) -> Floats:
    found: list[Floats] = []
    with np.errstate(all="ignore"):
        for family, summaries in zip(families, zip(*blocks, strict=True), strict=True):
            found += _measures(family, *_merged(*map(np.array, zip(*summaries, strict=True))))
    return np.stack(found, axis=-1)


def _merged(shifts: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """Move every chunk's sums to the overall means, and add them."""
    size, width = shifts.shape[-1], sums.shape[-1]
    counts = sums[..., :1, 0]
    origin = np.take_along_axis(shifts, np.broadcast_to(counts.argmax(axis=0), shifts.shape[1:])[None], 0)[0]
    means = origin + ((shifts - origin) * counts + sums[..., 0, 1 : 1 + size]).sum(axis=0) / counts.sum(axis=0)
    gaps = shifts - means
    move = np.broadcast_to(np.eye(width), sums.shape).copy()
    move[..., 1 : 1 + size, 0] = gaps
    for i in range(width - 1 - size):
        move[..., 1 + size + i, 0] = gaps[..., i] ** 2  # (x + gap)² = gap² + 2 gap x + x²
        move[..., 1 + size + i, 1 + i] = 2 * gaps[..., i]
    total = (move @ sums @ move.swapaxes(-1, -2)).sum(axis=0)
    total[..., 0, 0] = counts.sum(axis=0)[..., 0]
    return means, total


def _measures(family: Family, means: Floats, sums: Floats) -> list[Floats]:
    n, size = sums[..., 0, 0], means.shape[-1]
    centred = sums[..., 0, 1:] / n[..., None]
    covariance = sums[..., 1:, 1:] / n[..., None, None] - centred[..., :, None] * centred[..., None, :]
    point = np.moveaxis(np.concatenate([means, np.maximum(centred[..., size:], 0)], axis=-1), -1, 0)
    nudges = np.eye(len(point)).reshape(len(point), len(point), *[1] * n.ndim) * _STEP
    found = []
    for formula in family.measures.values():
        # A tiny imaginary step gives a derivative without any subtraction.
        gradient = np.stack([np.imag(formula(*(point + 1j * nudge), n)) / _STEP for nudge in nudges], axis=-1)
        variance = np.maximum(np.einsum("...i,...ij,...j->...", gradient, covariance, gradient), 0)
        error = np.where(n > 1, np.sqrt(variance / (n if family.are_shares else n - 1)), np.nan)
        found += [formula(*point, n), error, n]
    return found
