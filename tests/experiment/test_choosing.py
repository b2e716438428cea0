"""The search for the cells that meet `where`, against Python's `eval` on every cell."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcengine as mc
from mcengine.experiment.choosing import chosen_cells
from mcengine.experiment.grid import Grid

GRID = Grid.parse({"c": range(5), "a": [3, 1, 2], "k": {"x": {"w": 1}, "y": {"w": 4}}, "b": range(-2, 4), "m": 2})
terms = st.sampled_from(["a", "b", "c", "w", "m", "1", "a + b", "c * w", "b % a", "a + b + c"])
signs = st.sampled_from(["==", "!=", "<", "<=", ">", ">="])
comparisons = st.one_of(st.tuples(terms, signs, terms), st.tuples(terms, signs, terms, signs, terms)).map(" ".join)
conditions = st.recursive(
    comparisons | st.just("k == 'x'"),
    lambda parts: st.builds("({}) {} ({})".format, parts, st.sampled_from(["and", "or", "and not"]), parts),
    max_leaves=4,
)


@given(conditions)
def test_the_cells_are_those_that_python_picks(where):
    points = (dict(zip(GRID.axes, values, strict=True)) for values in itertools.product(*GRID.axes.values()))
    expected = [i for i, point in enumerate(points) if eval(where, point | GRID.cases["k"][point["k"]] | {"m": 2})]
    assert chosen_cells(GRID, GRID.axes, where).places.tolist() == expected


@pytest.mark.parametrize(
    ("sizes", "where", "message"),
    [
        ([2000] * 2, None, "4,000,000 cells.*where"),
        ([2000] * 2, "a < b", "keeps over 1,000,000 cells"),
        ([1000] * 4, "a + b + c + d == 1", "tried on over"),
        ([2000] * 4, "a == b == c == d", "limit is 1,000,000,000,000"),
    ],
)
def test_limits(sizes, where, message):
    grid = Grid.parse(dict(zip("abcd", map(range, sizes), strict=False)))
    with pytest.raises(mc.InputError, match=message):
        chosen_cells(grid, grid.axes, where)


def test_clauses_are_searched_apart():
    grid = Grid.parse(dict.fromkeys("abcd", range(1000)))
    assert chosen_cells(grid, grid.axes, "a == b == c == d").places.tolist() == [i * 1_001_001_001 for i in range(1000)]
