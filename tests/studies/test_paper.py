"""The experiment files against the paper, and against figures that were computed independently."""

import functools
import math
import runpy

import numpy as np
import pytest
from montecarlo import assert_binomial, assert_within_error
from studies import published
from sweeps import ROOT, experiment

import mcengine as mc

paper = runpy.run_path(ROOT / "experiments/paper/side_by_side.py")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("paper")


@pytest.fixture(scope="module")
def results(folder):
    return functools.cache(lambda name: paper["results"](name, folder))


def test_tables_1_to_4_against_the_published_means(folder):
    tables = [paper["bootstrap_table"](table, folder) for table in paper["BOOTSTRAP_MEANS"]]
    se = [rp.std("replication") * math.sqrt(1 / 100 + 1 / 1000) for rp in tables]
    assert_within_error([rp.mean("replication") for rp in tables], list(paper["BOOTSTRAP_MEANS"].values()), se, 5e-5)


@pytest.mark.parametrize("column", ["as_stated", "x_and_y_exchanged"])
@pytest.mark.parametrize("step", [13, pytest.param(1, marks=pytest.mark.slow)], ids=["some rows", "all rows"])
def test_bootstrap_against_independent_figures(tmp_path, column, step):
    found, expected, se = [], [], []
    for number, (*moments, n, epsilon, p, exchanged, as_stated) in enumerate(published.BOOTSTRAP[::step]):
        keys = ["mu_x", "var_x", "mu_y", "var_y"] if column == "as_stated" else ["mu_y", "var_y", "mu_x", "var_x"]
        grid = dict(zip(keys, moments, strict=True)) | {"n": n, "epsilon": epsilon, "p": p}
        grid = {key: float(value) for key, value in grid.items()} | {"design": "greenberg", "n_b": 100}
        rp = mc.run(experiment("reproducibility", 1500, **grid), tmp_path / str(number)).rp.values
        found.append(rp.mean())
        expected.append(as_stated if column == "as_stated" else exchanged)
        se.append(math.hypot(rp.std() / math.sqrt(rp.size), 0.001))
    assert_within_error(found, expected, se, 5e-5)


def test_table_5(results):
    ds = results("table_5").squeeze()
    third = 1.9276 / 3
    assert (ds.lower_mean.min(), ds.upper_mean.max()) == pytest.approx((-0.7552, 6.9552), abs=1e-4)
    assert dict(zip(np.rint(ds.epsilon_lower.values / third), ds.rp_lower.values, strict=True)) == {
        2: 0.3,
        3: 0.6,
        4: 0.8,
        5: 0.9,
        6: 1,
    }
    assert dict(zip(np.rint(ds.epsilon_upper.values / third), ds.rp_upper.values, strict=True)) == {
        0: 0.6,
        1: 0.8,
        2: 0.9,
        3: 1,
    }


def assert_bounds(ds, printed, their_orderings, our_orderings):
    ours = np.array([[float(at.rp_lower.mean()), float(at.rp_upper.mean())] for at in ds])
    se = np.sqrt(
        ours * (1 - ours) * (1 / np.reshape(their_orderings, (-1, 1)) + 1 / np.reshape(our_orderings, (-1, 1)))
    )
    assert_within_error(ours, printed, se, 5e-5)


def test_table_6(results):
    assert_bounds(
        [results("table_6")] * 3,
        list(paper["TABLE_6"].values()),
        np.multiply(list(paper["TABLE_6"]), 20),
        20_000,
    )


def test_table_7(results):
    rows = [results("table_7").sel(n=n, n_o=1000) for n in paper["TABLE_7"]]
    assert_bounds(rows, list(paper["TABLE_7"].values()), 100_000, 100_000)


def test_table_8(results):
    n_o, printed = np.array(list(paper["TABLE_8"])), np.array(list(paper["TABLE_8"].values()))
    assert_bounds([results("table_8").sel(n_o=count) for count in n_o], printed[:, [0, 3]], 100 * n_o, 100 * n_o)


def test_the_widths_of_table_8s_intervals(results):
    ds, n_o, printed = results("table_8"), list(paper["TABLE_8"]), np.array(list(paper["TABLE_8"].values()))
    is_misprinted = np.isin(n_o, [5000, 10000])  # those rows repeat the width for 2,000
    width = ds.rp_lower_to - ds.rp_lower_from
    se = width.std("replication") * math.sqrt(2 / 100)
    theirs = printed[:, 2] - printed[:, 1]
    assert_within_error(width.mean("replication")[~is_misprinted], theirs[~is_misprinted], se[~is_misprinted], 1e-4)


def test_tables_9_to_14_bounds_are_single_runs_of_ours(results):
    ds, table = results("tables_9_to_14").mean("replication"), paper["TABLES_9_TO_14"]
    ours = [ds.sel(dict(zip(("technique", "p", "n", "epsilon"), key, strict=True))) for key in table]
    assert_binomial([row[1:] for row in table.values()], 1000, [[at.rp_lower, at.rp_upper] for at in ours])


def test_sampled_bounds_against_independent_exact_ones(results):
    found, expected = [], []
    for table, technique, p, variance, n, epsilon, lower, upper in published.ORDERINGS:
        if table == "7":
            ds = results("table_7").sel(n=n, n_o=1000)
        else:
            ds = results("tables_9_to_14").sel(technique=technique, p=p or 0.7, epsilon=epsilon, n=n)
        assert float(ds.variance) == pytest.approx(variance, abs=5e-5)
        found += [ds.rp_lower.mean(), ds.rp_upper.mean()]
        expected += [lower, upper]
    expected = np.array(expected)
    assert_within_error(found, expected, np.sqrt((expected + 1e-5) * (1 - expected + 1e-5) / 100_000), 1e-5)


def test_figure_1(results):
    curve = results("figure_1").rp.sel(epsilon=1)
    assert_within_error(curve.mean(), 0.2240, curve.std() * math.sqrt(1 / 100 + 1 / 1000))  # as in Table 1


def test_figure_2(results):
    ds = results("figure_2")
    assert ds.privacy.values == pytest.approx(1.2234, abs=1e-4)
    gm, mm, eh = ds.rp.sel(epsilon=0.3, technique=["GM", "MM", "EH"]).mean("replication")
    assert gm > mm > eh


@pytest.mark.slow
def test_docs_show_the_present_figures(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    paper["main"]()
    assert capsys.readouterr().out.strip() in (ROOT / "docs/paper.md").read_text()
