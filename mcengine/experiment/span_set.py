"""Sets of replications, kept as spans. Their cost follows the number of spans, however long those are."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcengine._utils.validation import Ints
from mcengine.experiment.spans import Span

STRIDE = 2**32
"""A replication's key is its cell's position times this, plus its number."""

_SHORT = 128  # below this many rows, a slice costs more than an index


def _nothing() -> Ints:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class SpanSet:
    """The keys at which its spans start and stop. They are sorted, and no two spans touch."""

    starts: Ints = field(default_factory=_nothing)
    stops: Ints = field(default_factory=_nothing)

    @classmethod
    def of(cls, positions: ArrayLike, starts: ArrayLike, stops: ArrayLike) -> "SpanSet":
        """The three broadcast together. Spans may overlap, or be empty."""
        base = np.atleast_1d(np.asarray(positions, np.int64)) * STRIDE
        low, high = np.broadcast_arrays(base + np.asarray(starts, np.int64), base + np.asarray(stops, np.int64))
        return cls.between(low[low < high], high[low < high])

    @classmethod
    def before(cls, limits: Ints) -> "SpanSet":
        """The first `limits` replications of each cell."""
        return cls.of(np.arange(limits.size), 0, limits)

    @classmethod
    def between(cls, starts: Ints, stops: Ints) -> "SpanSet":
        """From keys in any order."""
        if not starts.size:
            return cls()
        order = np.argsort(starts, kind="stable")
        starts, stops = starts[order], np.maximum.accumulate(stops[order])
        is_gap = starts[1:] > stops[:-1]
        return cls(starts[np.append(True, is_gap)], stops[np.append(is_gap, True)])

    @classmethod
    def union(cls, sets: Iterable["SpanSet"]) -> "SpanSet":
        filled = [one for one in sets if one] or [cls()]
        if len(filled) == 1:
            return filled[0]
        return cls.between(
            np.concatenate([one.starts for one in filled]), np.concatenate([one.stops for one in filled])
        )

    def __bool__(self) -> bool:
        return bool(self.starts.size)

    def __or__(self, other: "SpanSet") -> "SpanSet":
        return SpanSet.union([self, other])

    def __and__(self, other: "SpanSet") -> "SpanSet":
        few, many = (self, other) if self.starts.size <= other.starts.size else (other, self)
        if not few:
            return few
        first = many.stops.searchsorted(few.starts, "right")
        count = many.starts.searchsorted(few.stops) - first
        met = ranges(first, count)
        return SpanSet(
            np.maximum(few.starts.repeat(count), many.starts[met]), np.minimum(few.stops.repeat(count), many.stops[met])
        )

    def __sub__(self, other: "SpanSet") -> "SpanSet":
        if not (common := self & other):
            return self
        return self & SpanSet(np.append(-1, common.stops), np.append(common.starts, self.stops[-1] + 1))

    def __iter__(self) -> Iterator[Span]:
        return map(Span, self.positions.tolist(), (self.starts % STRIDE).tolist(), (self.stops % STRIDE).tolist())

    @property
    def positions(self) -> Ints:
        """The cell of each span."""
        return self.starts // STRIDE

    @property
    def lengths(self) -> Ints:
        return self.stops - self.starts

    @property
    def size(self) -> int:
        return int(self._offsets[-1])

    def cells(self) -> Ints:
        """The positions of those that have any replication here."""
        return self.firsts().positions

    def keys(self) -> Ints:
        return ranges(self.starts, self.lengths)

    def counts(self, cells: int) -> Ints:
        """How many replications each cell has here."""
        return np.bincount(self.positions, self.lengths, cells).astype(np.int64)

    def ends(self, cells: int) -> Ints:
        """Where each cell's last span stops."""
        ends = np.zeros(cells, np.int64)
        np.maximum.at(ends, self.positions, self.stops % STRIDE)
        return ends

    def in_cells(self, positions: ArrayLike) -> "SpanSet":
        return self & SpanSet.of(positions, 0, STRIDE - 1)

    def firsts(self) -> "SpanSet":
        """The first replication of each cell."""
        starts = self.starts[np.diff(self.positions, prepend=-1) > 0]
        return SpanSet(starts, starts + 1)

    def moved(self, origins: Ints, targets: Ints) -> "SpanSet":
        """For each target cell, the spans that its origin has here."""
        first = self.starts.searchsorted(origins * STRIDE)
        count = self.starts.searchsorted((origins + 1) * STRIDE) - first
        chosen = ranges(first, count)
        return SpanSet.of(targets.repeat(count), self.starts[chosen] % STRIDE, self.stops[chosen] % STRIDE)

    def pieces(self, size: int) -> Iterator["SpanSet"]:
        """In order, `size` replications at a time."""
        for first in range(0, self.size, size):
            low, high = self.keys_at(np.array([first, min(first + size, self.size) - 1]))
            yield self & SpanSet(np.array([low]), np.array([high + 1]))

    def where(self, mask: NDArray[np.bool_]) -> "SpanSet":
        """The part that a mask picks, which has an entry for each replication."""
        if mask.all() or not mask.any():
            return self if mask.all() else SpanSet()
        keys = self.keys_at(np.flatnonzero(mask))
        return SpanSet.between(keys, keys + 1)

    def keys_at(self, ranks: Ints) -> Ints:
        spans = self._offsets.searchsorted(ranks, "right") - 1
        return self.starts[spans] + ranks - self._offsets[spans]

    def ranks(self, keys: Ints) -> Ints:
        """How many of the set's replications come before each of these, which it must hold."""
        spans = self.starts.searchsorted(keys, "right") - 1
        return self._offsets[spans] + keys - self.starts[spans]

    def places(self, part: "SpanSet") -> "Places":
        """Where a subset lies in an array that has a row for each replication of this set."""
        return Places(self.ranks(part.starts), part.lengths)

    @functools.cached_property
    def _offsets(self) -> Ints:
        return np.append(0, self.lengths.cumsum())


class Places:
    """Runs of consecutive rows of an array, to be copied by slices if they are long, and by an index if not."""

    def __init__(self, starts: Ints, lengths: Ints) -> None:
        stops = starts + lengths
        if starts.size > 1:
            is_gap = starts[1:] != stops[:-1]
            starts, stops = starts[np.append(True, is_gap)], stops[np.append(is_gap, True)]
        self.is_one_run = starts.size == 1
        self._parts: list[Any]
        if self.is_one_run or lengths.sum() > _SHORT * starts.size:
            self._parts = list(map(slice, starts.tolist(), stops.tolist()))
        else:
            self._parts = [ranges(starts, stops - starts)]

    def take(self, values: NDArray[Any]) -> NDArray[Any]:
        """A view, if that is possible."""
        return values[self._parts[0]] if len(self._parts) == 1 else np.concatenate([values[p] for p in self._parts])

    def put(self, target: NDArray[Any], values: Any) -> None:
        """`values` has a row for each place, or is one value for all."""
        if len(self._parts) == 1 or not np.ndim(values):
            for part in self._parts:
                target[part] = values
            return
        done = 0
        for part in self._parts:
            target[part] = values[done : done + part.stop - part.start]
            done += part.stop - part.start


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The numbers of several ranges, one after another."""
    ends = lengths.cumsum()
    return (starts + lengths - ends).repeat(lengths) + np.arange(ends[-1] if ends.size else 0)
