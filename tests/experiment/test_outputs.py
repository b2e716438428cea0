"""Outputs are copied, placed by their labels, and never rounded or unmasked on the way to the store."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sweeps import assert_same, experiment

import mcengine as mc
from mcengine.experiment.labels import FixedDimensions
from mcengine.experiment.outputs import as_columns, snapshot


def collected(*results, block=None):
    return as_columns([snapshot(result, block is not None) for result in results], block)["value"]


@pytest.mark.slow
def test_an_array_that_is_filled_again_is_copied_whatever_came_first(store):
    buffer = np.zeros(1)

    def study(rng):
        if rng.random() < 0.3:
            return {"converged": 0}
        buffer[:] = rng.random()
        return {"converged": 1, "beta": buffer}

    ds = mc.run(experiment(study, 4000), store, batch_seconds=1e-4).load()
    assert np.unique(ds.beta.dropna("replication")).size == ds.converged.sum()


class Reusing(mc.Study, mc.Cell):
    buffer = np.zeros(10_000)

    def parameters(self, given):
        return {"steps": 10, "cap": None}

    def cell(self, parameters, shared):
        cell = Reusing()
        cell.steps = parameters["steps"]
        return cell

    def run(self, streams):
        rows = self.buffer[: len(streams)]
        rows[:] = streams.rows
        return mc.Rows({"row": ((), rows), "odd": ((), np.ma.masked_where(rows % 2 == 0, rows * self.steps))})


@pytest.mark.parametrize("grid", [{}, {"steps": 10}])
def test_a_batched_study_gets_its_defaults_and_has_its_arrays_copied_and_masked(store, grid):
    ds = mc.run(experiment(Reusing, 1000, **grid), store)
    np.testing.assert_array_equal(ds.row, ds.replication)
    np.testing.assert_array_equal(ds.odd, (10 * ds.replication).where(ds.replication % 2))


def test_a_series_whose_order_varies_is_placed_by_label_for_any_workers(tmp_path):
    @mc.study(
        per_cell=lambda n: {"truth": pd.Series({"x2": 5, "x1": 1}).iloc[::n]}, dims={"b": "term", "truth": "term"}
    )
    def study(rng, n):
        return {"b": pd.Series({"x1": 1, "x2": 5}).iloc[rng.permutation(2)]}

    one, two = (mc.run(experiment(study, 60, n=[1, -1]), tmp_path / str(n), workers=n) for n in (1, 2))
    xr.testing.assert_equal(one, two)
    assert (one.b == xr.DataArray([1, 5], {"term": ["x1", "x2"]})).all()
    assert (one.b == one.truth).all()
    assert mc.replay(tmp_path / "1", 3, study=study, n=1)["b"].tolist() == [1, 5]


@pytest.mark.slow
def test_labels_that_appear_late_get_their_own_places(tmp_path, store):
    def counts(rng, n):
        return pd.Series(rng.poisson(n, 3)).value_counts()

    mc.run(experiment(counts, 5, n=[1]), store, workers=1)
    ds = mc.run(experiment(counts, 100, n=[1, 20]), store, workers=1).load()
    draws = mc.run(experiment(lambda rng, n: rng.poisson(n, 3), 100, n=[1, 20]), tmp_path / "draws").value
    expected = (draws.rename(value_dim_0="draw") == ds.value_dim_0).sum("draw")
    np.testing.assert_array_equal(ds.value, expected.where(expected > 0).transpose(*ds.value.dims))
    assert ds.value.sum() == 600
    assert mc.verify(store) == {}
    assert_same(xr.open_zarr(store), ds)
    assert_same(mc.run(experiment(counts, 100, n=[1, 20]), tmp_path / "new", reuse=store, workers=1), ds)


@given(st.lists(st.dictionaries(st.sampled_from("abcde"), st.integers(0, 9), min_size=1), min_size=1, max_size=5))
def test_series_are_stacked_as_pandas_would(rows):
    values, (labels,), _ = collected(*map(pd.Series, rows))
    np.testing.assert_array_equal(values, pd.DataFrame(rows)[list(labels)])


def test_an_empty_series_is_nan_for_every_label():
    np.testing.assert_array_equal(collected(pd.Series(dtype=float), pd.Series({"a": 1})).values, [[np.nan], [1]])


FRAME = pd.DataFrame([[1, 2], [3, 4]], ["a", "b"], ["x", "y"])


@pytest.mark.parametrize("form", [lambda frame: frame, xr.DataArray])
def test_tables_are_placed_along_both_axes(form):
    values, labels, _ = collected(form(FRAME), form(FRAME.iloc[::-1, ::-1]), np.full((2, 2), np.nan))
    np.testing.assert_array_equal(values, [FRAME, FRAME, FRAME * np.nan])
    assert labels == (("a", "b"), ("x", "y"))


def test_a_list_of_series_and_the_columns_of_a_block_are_placed_too():
    assert collected([FRAME.x, FRAME.y[::-1]]).values.tolist() == [[[1, 3], [2, 4]]]
    assert collected(FRAME, FRAME.iloc[::-1, ::-1], block=2).values.tolist() == [[1, 2], [3, 4], [3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("labels", "index", "expected"),
    [
        (["a", "b"], ["b", "a"], [2, 1]),
        (["a", "b"], ["const", "b"], [1, 2]),
        ([1, 0], [0, 1], [1, 2]),
        ([5, 7], [7, 5], [2, 1]),
    ],
)
def test_declared_labels_place_a_series_or_rename_it(labels, index, expected):
    fitted = FixedDimensions({"term": labels}).fit("b", ("term",), collected(pd.Series([1, 2], index)))
    assert fitted.values.tolist() == [expected]


def test_renaming_is_refused_when_the_order_varies():
    fixed = FixedDimensions({"term": ["a", "b"]})
    fixed.fit("b", ("term",), collected(pd.Series([1, 2], ["p", "q"])))
    with pytest.raises(mc.InputError, match="order cannot be relied on"):
        fixed.fit("b", ("term",), collected(pd.Series([2, 1], ["q", "p"])))


@pytest.mark.parametrize(
    "value",
    [np.ma.array([1, 99], mask=[0, 1]), [1, np.ma.masked], pd.Series([1, None], dtype="Int64"), pd.array([True, None])],
)
def test_what_is_masked_is_nan(value):
    found = collected(value)
    np.testing.assert_array_equal(getattr(found, "values", found), [[1, np.nan]])


ODD = 2**53 + 1


@pytest.mark.parametrize(
    ("results", "message"),
    [
        *(
            ([value], "cannot hold")
            for value in (ODD, -ODD, np.uint64(2**64 - 1), 10**400, np.array([ODD]), [0.5, ODD])
        ),
        ([0.5, ODD], "cannot hold"),
        ([pd.DataFrame({"a": [0.5], "b": [ODD]})], "cannot hold"),
        ([pd.Series([1, 2], ["a", "a"])], "'a' twice"),
        ([pd.Series([1, np.nan]).value_counts(dropna=False)], "missing label"),
        ([pd.Series([1], ["a"]), pd.Series([1], [2])], "mix number and text"),
        ([FRAME.x, FRAME.x[::-1], np.ones(2)], "cannot be placed"),
        ([pd.Series(1, range(start, start + 100)) for start in range(0, 1200, 100)], "new labels"),
    ],
)
def test_what_cannot_be_stored_faithfully_is_refused(results, message):
    with pytest.raises(mc.InputError, match=message):
        collected(*results)


def test_large_numbers_that_a_float_holds_are_kept():
    assert collected(2**53, 2**80, 1e300, True).tolist() == [2**53, 2**80, 1e300, 1]
