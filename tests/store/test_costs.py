"""What a store costs in bytes, files and writes. These are counts: timings are in `benchmarks/store.py`."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sweeps import assert_same, cli, contents, experiment

import mcengine as mc
from mcengine.experiment.spans import Span, SpanResult
from mcengine.store.owner import Owner
from mcengine.store.reader import Reader
from mcengine.store.writer import Writer


@pytest.fixture
def written(monkeypatch):
    sizes, rename = [], os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: (sizes.append(Path(paths[0]).stat().st_size), rename(*paths)))
    return sizes


def cost(store):
    return np.array([len(files := contents(store)), sum(path.stat().st_size for path in files)])


def normal(rng, a=0, b=0, c=0, d=0):
    return {"estimate": rng.normal(a), "se": 1}


def empty_store(store, replications):
    def stop(_):
        raise mc.Interrupted

    with pytest.raises(mc.Interrupted):
        mc.run(experiment(normal, replications, a=range(50)), store, callbacks=[stop])
    return Reader.at(store)


def test_a_save_is_one_file_of_about_its_values(store, written):
    writer, rng = Writer(empty_store(store, 1000), {}), np.random.default_rng(1)
    written.clear()
    writer.add(SpanResult(7, 500, 510, {f"x{i}": ((), rng.random(10)) for i in range(200)}))
    writer.close()
    assert len(written) == 1
    assert 16_000 < written[0] < 18_000


def test_text_goes_through_segments_and_chunks(store):
    words = np.array(["", "naïve", "=1+1", "x" * 5000], object)
    writer = Writer(empty_store(store, 4), {})
    writer.add(SpanResult(1, 0, 4, {"word": ((), words)}))
    writer.close()
    assert mc.open(store).word[1].values.tolist() == words.tolist()
    owner = Owner(Reader.at(store), mc.Study, check_rerun=None)
    owner.files.lock()
    owner.take_over(lambda: None)
    owner.close()
    owner.files.unlock()
    assert Reader.at(store).read([Span(1, 1, 3)])[0].outputs["word"][1].tolist() == ["naïve", "=1+1"]
    assert xr.open_zarr(store).word[1].values.tolist() == words.tolist()
    assert mc.verify(store) == {}


@pytest.mark.slow
def test_a_grown_pilot_writes_under_three_times_what_it_keeps(store, written):
    for count in (10, 600):
        mc.run(
            experiment(lambda rng, a: dict(zip("vwxyz", rng.random((5, 80)), strict=True)), count, a=range(100)), store
        )
    assert sum(written) < 3 * cost(store)[1]


def test_the_cap_of_precision_costs_nothing(tmp_path):
    found, totals = [], []
    for cap in (10**4, 10**9):
        sweep = experiment(normal, cap, a=range(20), precision={"of": "estimate", "mcse": 0.06})
        found.append(mc.run(sweep, tmp_path / str(cap), callbacks=[lambda event: totals.append(event.total)]))
    assert_same(*found)
    assert (cost(tmp_path / str(10**9)) < 1.01 * cost(tmp_path / str(10**4))).all()
    assert max(totals) < 1.5 * totals[-1]


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    store = tmp_path_factory.mktemp("sparse") / "sweep.zarr"
    mc.run(experiment(normal, 10, where="a == b and c == 10 * d", **dict.fromkeys("abcd", range(100))), store)
    return store


def test_cells_that_are_left_out_cost_nothing(sparse, tmp_path):
    mc.run(experiment(normal, 10, a=range(1000), b=1, c=1, d=1), tmp_path / "listed")
    assert (cost(sparse) < 1.5 * cost(tmp_path / "listed")).all()
    ds, alone = mc.open(sparse), mc.run(experiment(normal, 10, a=7, b=7, c=30, d=3), tmp_path / "alone")
    assert ds.estimate.shape == (100, 100, 100, 100, 10)
    np.testing.assert_array_equal(ds.estimate.sel(a=7, b=7, c=30, d=3), alone.estimate)
    measures = mc.performance(ds, "a").sel(a=7, b=[7, 8], c=30, d=3).compute()
    np.testing.assert_allclose(measures.bias, [alone.estimate.mean() - 7, np.nan])
    assert measures.n_done.values.tolist() == [10, 0]
    assert (mc.status(sparse).done, mc.status(sparse).not_wanted) == (10_000, 10**9 - 10_000)
    assert_same(stacked := mc.open(sparse, stacked=True), xr.open_zarr(sparse))
    truth = xr.DataArray(np.arange(100.0), {"a": range(100)})
    np.testing.assert_allclose(mc.performance(stacked, truth).bias, stacked.estimate.mean("replication") - stacked.a)
    assert mc.open(sparse, stacked=["a", "b"]).estimate.sizes == {"cell": 100, "c": 10, "d": 10, "replication": 10}
    with pytest.raises(mc.InputError, match="stacked=True"):
        mc.export(ds, tmp_path / "all.csv")


@pytest.mark.slow
def test_commands_show_only_the_wanted_cells(sparse, tmp_path):
    means = mc.open(sparse, stacked=True).estimate.mean("replication").to_dataframe().set_index(list("abcd")).estimate
    table = pd.read_csv(io.StringIO(cli("show", sparse, "--var", "estimate", "--format", "csv", "--rows", "d").stdout))
    assert table.d.is_monotonic_increasing
    np.testing.assert_allclose(table.set_index(list("abcd")).estimate.sort_index(), means, atol=0.05)  # as rounded
    rows = json.loads(cli("show", sparse, "--var", "estimate", "--sel", "a=7", "--json").stdout)
    assert [row["at"] for row in rows] == [{"a": 7, "b": 7, "c": 10 * d, "d": d} for d in range(10)]
    assert "left out" in cli("show", sparse, "--sel", "a=7,b=8", expect=2).stderr
    cli("export", sparse, tmp_path / "all.csv")
    assert len(pd.read_csv(tmp_path / "all.csv")) == 10_000
    cli("report", sparse, "-o", tmp_path / "report.html")
    cli("plot", sparse, "--sel", "d=3", "--x", "a", "-o", tmp_path / "plot.png")


def test_a_sparse_store_grows(tmp_path, store):
    def sweep(where, size):
        return experiment(normal, 3, where=where, a=range(size), b=range(200))

    mc.run(sweep("a == b", 100), store)
    mc.run(sweep("a == b + 1", 120), store)
    mc.run(sweep("(a == b and a < 100) or a == b + 1", 120), tmp_path / "once")
    xr.testing.assert_equal(*(mc.open(one, stacked=True) for one in (store, tmp_path / "once")))
    kept = mc.open(store).load()
    (store / "_mcengine/ledger").unlink()
    assert list(mc.verify(store, repair=True, study=normal)) == ["_mcengine/ledger"]
    xr.testing.assert_equal(mc.open(store), kept)
