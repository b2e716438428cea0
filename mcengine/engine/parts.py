"""The share of a sweep that one job of an array computes. It follows from the record alone, so parts never confer."""

import itertools

import numpy as np

from mcengine._utils.validation import Ints
from mcengine.engine.sweep import Sweep
from mcengine.experiment.span_set import STRIDE, SpanSet
from mcengine.store.reader import Reader

_MOST_STRIPES, _MOST_SPANS = 32, 100_000


def changes_record(sweep: Sweep) -> bool:
    """Whether the store needs work that only the holder of the lock can do, before a part can start."""
    stored, options = sweep.stored, sweep.options
    if stored is None or not stored.ledger.revision or sweep.grows or sweep.changes.need_full_replay:
        return True
    return bool(options.reuse or to_retry(sweep, stored))


def to_retry(sweep: Sweep, stored: Reader) -> SpanSet:
    """A part leaves the others' failures alone, unless they are of code that has since been fixed."""
    if not sweep.options.retry_failed:
        return SpanSet()
    return stored.now.failed if sweep.changes.need_consent else stored.now.failed & share_of(sweep)


def share_of(sweep: Sweep) -> SpanSet:
    """All that is wanted, unless the run is a part. Equal cells go together, so that they are computed once."""
    record, block, size = sweep.record, sweep.job.block, sweep.record.cells.size
    if sweep.options.part is None:
        return SpanSet.of(np.arange(size), 0, STRIDE - 1)
    wanted = np.zeros(size, np.int64)
    np.maximum.at(wanted, sweep.equals, record.wanted())
    # In their own order, every N-th cell might be a heavy one. This order is the same in every version of NumPy.
    cells = np.flatnonzero(wanted)
    cells = cells[np.argsort(_scrambled(cells), kind="stable")]
    if record.has_precision:  # a cell's decisions need all of its values
        number, parts = sweep.options.part
        own = SpanSet.of(cells[number - 1 :: parts], 0, STRIDE - 1)
    else:
        cuts = sorted({0, *(-(-request.replications // block) for request in record.requests)})
        starts, stops = _streams(-(-wanted[cells] // block), cuts, *sweep.options.part)
        own = SpanSet.of(cells[:, None], starts * block, stops * block)
    return own.moved(sweep.equals, np.arange(size))


def _streams(counts: Ints, cuts: list[int], number: int, parts: int) -> tuple[Ints, Ints]:
    """For each cell, where a part's runs of streams start and stop.

    Each request's streams are cut into stripes, and each stripe is dealt out. So whatever earlier runs have done of a
    cell, the parts get equal shares of the rest. Dealing goes on from cell to cell, which keeps the totals within one.
    """
    stripes = int(np.clip(_MOST_SPANS // counts.size // (len(cuts) - 1), 1, _MOST_STRIPES))
    edges = np.unique(
        [low + (high - low) * i // stripes for low, high in itertools.pairwise(cuts) for i in range(stripes + 1)]
    )
    edges = np.minimum(edges, counts[:, None])
    dealt = (counts.cumsum() - counts)[:, None] + edges

    def to_those_before(part: int) -> Ints:
        return np.diff(dealt // parts * part + np.minimum(dealt % parts, part), axis=1)

    return edges[:, :-1] + to_those_before(number - 1), edges[:, :-1] + to_those_before(number)


def _scrambled(numbers: Ints) -> Ints:
    mixed = numbers * 0x9E3779B1 % 2**31
    return (mixed ^ mixed >> 15) * 0x85EBCA6B % 2**31
