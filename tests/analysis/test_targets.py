"""What each measure rests on, and the truth and level that it is held to."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from montecarlo import assert_binomial
from sweeps import ROOT, experiment

import mcengine as mc


def lacks_some_errors(rng, level):
    return {"estimate": rng.normal(0, level), "se": np.nan if rng.random() < 0.35 else level}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    store = tmp_path_factory.mktemp("targets") / "sweep.zarr"
    mc.run(experiment(lacks_some_errors, 1000, level=[0.1, 0.5]), store)
    return store


GAPPY = xr.Dataset(
    {"estimate": ("replication", np.linspace(-3, 3, 1000)), "se": ("replication", [np.nan] * 346 + [1] * 654)}
)
MEASURES = ["--measure", "bias,coverage", "--truth", 0]


def test_each_measure_has_its_own_count():
    found = mc.performance(GAPPY, 0.1)
    counts = {name[:-2]: int(found[name]) for name in found if name.endswith("_n")}
    assert counts == dict.fromkeys(["bias", "relbias", "empse", "mse", "rmse"], 1000) | dict.fromkeys(
        ["modelse", "relerror", "coverage", "becoverage", "power", "width"], 654
    )


@pytest.mark.parametrize(("measures", "count"), [(None, 654), (["coverage"], 654), (["bias"], 1000)])
def test_n_used_is_the_least_count(measures, count):
    assert mc.performance(GAPPY, 0.1, measures=measures).n_used == count


@pytest.mark.parametrize("paired", [True, False])
def test_each_comparison_has_its_own_count(paired):
    rivals = xr.concat([GAPPY, GAPPY.assign(se=GAPPY.se.fillna(1))], "rival").assign_coords(rival=["a", "b"])
    compared = mc.compare(rivals, "rival", "a", 0, paired=paired).sel(rival="b")
    assert (compared.difference_n, compared.coverage_difference_n, compared.n_used) == (1000, 654, 654)


@pytest.fixture(scope="module")
def counts(sweep):
    return mc.open(sweep).se.count("replication").values.tolist()


def test_a_table_gives_the_counts(sweep, counts, command):
    shown = command("show", sweep, *MEASURES, "--format", "csv")
    table = pd.read_csv(io.StringIO(shown.stdout))
    assert (table.bias_n.tolist(), table.coverage_n.tolist()) == ([1000, 1000], counts)
    assert f"NaN or infinite: {2000 - sum(counts)} of coverage" in shown.stderr


def test_json_gives_the_counts(sweep, counts, command):
    records = json.loads(command("show", sweep, *MEASURES, "--json").stdout)
    assert [record["used"] for record in records] == [1000, 1000, *counts]


def test_a_plot_gives_the_counts(sweep, counts):
    footer = mc.plots.curves(mc.open(sweep), "coverage", truth=0).get_supxlabel()
    assert f"{min(counts)} to {max(counts)}" in " ".join(footer.split())


def test_the_command_line_asks_for_the_truth_by_its_flag(sweep, command):
    with pytest.raises(mc.InputError, match=r"give --truth\.$"):
        command("show", sweep, "--measure", "bias")


def test_a_parameter_called_level_is_not_the_confidence_level(sweep):
    found = mc.performance(mc.open(sweep), 0)
    assert_binomial(found.coverage.values, found.coverage_n.values, 0.95)
    assert found.coverage.ideal == 0.95


def test_a_parameter_can_be_named_as_the_confidence_level(sweep):
    found = mc.performance(mc.open(sweep), 0, level="level")
    assert_binomial(found.coverage.values, found.coverage_n.values, [0.1, 0.5])


def test_the_command_line_names_the_level_as_python_does(sweep, command):
    shown = command("show", sweep, "--measure", "coverage", "--truth", 0, "--level", "level", "--json")
    expected = mc.performance(mc.open(sweep), 0, level="level").coverage.values.tolist()
    assert [record["value"] for record in json.loads(shown.stdout)] == expected


def test_the_estimation_study_declares_its_level(store):
    ds = mc.run(experiment("estimation", design="direct", prevalence=0.3, n=50, level=0.8), store)
    assert mc.performance(ds).coverage.ideal == 0.8


def test_the_level_is_known_in_a_store_from_the_release():
    ds = mc.open(ROOT / "tests/stores/estimation.zarr").assign_coords(level=0.8)
    assert mc.performance(ds).coverage.ideal == 0.8


GRID = [round(0.1 * i, 1) for i in range(11)]
EXACT = xr.Dataset({"estimate": (("p", "replication"), np.transpose([GRID] * 3))}, {"p": GRID})


@pytest.mark.parametrize(
    "axis", [np.linspace(0, 1, 11), np.linspace(1, 0, 11), np.linspace(-0.3, 2, 24), np.linspace(0, 1, 11, dtype="f4")]
)
def test_a_truth_is_matched_up_to_rounding(axis):
    truth = xr.DataArray(axis, {"p": axis})
    bias = mc.performance(EXACT, truth).bias
    assert bias.p.values.tolist() == GRID
    np.testing.assert_allclose(bias, 0, atol=1e-7)
    assert mc.performance(EXACT.sel(p=0.3), truth).bias == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (xr.DataArray(GRID[1:], {"p": GRID[1:]}), "no value at p = 0.0"),
        (xr.DataArray(GRID, {"p": np.multiply(GRID, 1.0001)}), "no value at p = 0.1"),
        (xr.DataArray(GRID, {"p": list(map(str, GRID))}), "no value at p"),
        (xr.DataArray([1, 2], {"p": [0, 0]}), "repeats p"),
        (xr.DataArray([1, 2], dims="p"), "2 values along 'p'"),
        (xr.DataArray(GRID, {"q": GRID}), "'q', which is not an axis"),
    ],
)
def test_a_truth_that_does_not_fit_is_an_error(truth, message):
    with pytest.raises(mc.InputError, match=message):
        mc.performance(EXACT, truth)


@pytest.mark.parametrize("has_labels", [True, False])
def test_each_term_is_held_to_its_own_error_and_truth(has_labels):
    def along(name, values, labels):
        dims = (f"{name}_dim_0", "replication")[: np.ndim(values)]
        values = xr.DataArray(values, dims=dims)
        return values.assign_coords({dims[0]: labels}).sortby(dims[0]) if has_labels else values

    ds = xr.Dataset(
        {
            "estimate": along("estimate", [[0.0, 2], [10, 30]], ["a", "b"]),
            "se": along("se", [[0.1, 0.1], [9, 9]], ["a", "b"]).isel(se_dim_0=[1, 0] if has_labels else [0, 1]),
            "truth": along("truth", [0, 20], ["a", "b"]),
        }
    )
    found = mc.performance(ds)
    assert found.coverage.dims == ("estimate_dim_0",)
    assert (found.bias.values.tolist(), found.coverage.values.tolist()) == ([1, 0], [0.5, 1])
