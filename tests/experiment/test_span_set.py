"""Sets of spans, against Python's own sets."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mcengine.experiment.span_set import STRIDE, SpanSet

triples = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 400), st.integers(0, 400)), max_size=6)


def both(spans):
    keys = {position * STRIDE + row for position, start, stop in spans for row in range(start, stop)}
    return SpanSet.of(*np.array(spans, int).reshape(-1, 3).T), keys


def assert_is(spans, keys):
    assert spans.keys().tolist() == sorted(keys)
    assert (spans.starts[1:] > spans.stops[:-1]).all()
    assert (spans.size, bool(spans)) == (len(keys), bool(keys))


@given(triples, triples)
def test_algebra(first, second):
    (a, ours), (b, theirs) = both(first), both(second)
    assert_is(a | b, ours | theirs)
    assert_is(a & b, ours & theirs)
    assert_is(a - b, ours - theirs)
    assert_is(a.where(np.isin(a.keys(), b.keys())), ours & theirs)
    assert_is(
        a.moved(np.array([2, 2]), np.array([0, 5])),
        {c * STRIDE + k % STRIDE for k in ours if k // STRIDE == 2 for c in (0, 5)},
    )
    assert a.counts(4).tolist() == [sum(key // STRIDE == cell for key in ours) for cell in range(4)]


@given(triples, triples, st.integers(20, 500))
def test_places_and_pieces(first, second, size):
    (a, ours), (b, theirs) = both(first), both(second)
    if common := a & b:
        assert a.places(common).take(a.keys()).tolist() == sorted(ours & theirs)
        a.places(common).put(target := np.full(a.size, -1), common.keys())
        assert target.tolist() == [key if key in theirs else -1 for key in sorted(ours)]
    assert [piece.keys().tolist() for piece in a.pieces(size)] == [
        sorted(ours)[i : i + size] for i in range(0, a.size, size)
    ]
