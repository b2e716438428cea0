import math

import numpy as np
import pytest
import xarray as xr
from sweeps import GREENBERG, assert_same, built_in, cli, experiment, trial

import mcengine as mc

CASES = {
    "GM": {"design": "greenberg", "mu_y": 4, "var_y": 1},
    "EH": {"design": "eichhorn_hayre", "mu_s": 2, "var_s": 1},
}


def with_cases(cases=CASES, **changes):
    return built_in(**{"design": None, "mu_y": None, "var_y": None, "p": [0.5, 0.7], "technique": cases} | changes)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    store = tmp_path_factory.mktemp("cases") / "sweep.zarr"
    mc.run(with_cases(epsilon={"start": 0, "stop": 1, "num": 11}), store)
    return store


@pytest.mark.parametrize("consolidated", [True, False])
def test_plain_xarray_opens_a_store(swept, consolidated):
    assert_same(mc.open(swept), xr.open_zarr(swept, consolidated=consolidated))


def test_a_variable_has_only_the_axes_that_it_depends_on(swept):
    plain = xr.open_zarr(swept)
    assert plain.rp.sel(technique="GM", p=0.7, n=10, epsilon=0.3).dims == ("replication",)
    assert plain.estimate.dims == ("p", "n", "technique", "replication")
    assert plain.privacy.dims == ("p", "n", "technique")


def test_constants_and_case_values_are_coordinates(swept):
    plain = xr.open_zarr(swept)
    assert (plain.mu_x, plain.mu_s.sel(technique="EH"), plain.design.sel(technique="GM")) == (4, 2, "greenberg")


def test_variables_say_what_they_mean(swept):
    plain = xr.open_zarr(swept)
    assert plain.status.flag_meanings == "pending done failed not_wanted"
    assert plain.rp_lower.attrs["role"] == "band_lower"


def test_equal_cells_are_computed_once_and_stored_at_each_position(tmp_path):
    file = tmp_path / "e.toml"
    file.write_text(
        'study = "reproducibility"\nreplications = 7\nseed = 1\n[grid]\np = [0.5, 0.6, 0.7]\nn = 10\nepsilon = 1\n'
        'n_b = 10\nmu_x = 4\nvar_x = 1\ntechnique.EH = { design = "eichhorn_hayre", mu_s = 2, var_s = 1 }\n'
        'technique.MM = { design = "optional_multiplicative", var_s = 1 }'
    )
    assert "Computed 28 replications" in cli("run", file, cwd=tmp_path).stdout
    ds = mc.open(tmp_path / "results/e.zarr")
    assert (ds.status == 1).all()
    assert np.unique(ds.estimate.sel(technique="EH")).size == 7
    assert np.unique(ds.estimate.sel(technique="MM")).size == 21


@pytest.mark.parametrize("build", [built_in, lambda count: experiment(replications=count, n=[3, 5], mu=[0, 1])])
def test_workers_and_batches_change_nothing(tmp_path, build):
    serial = mc.run(build(150), tmp_path / "serial", workers=1, batch_seconds=100)
    assert_same(serial, mc.run(build(150), tmp_path / "split", workers=2, batch_seconds=0))


def test_a_cell_depends_on_its_parameters_alone(tmp_path):
    """Not on the order of axes, on labels, on other cells, on defaults, or on how a number is written."""
    first = mc.run(experiment(n=[3, 5], mu=[0, 1]), tmp_path / "a").estimate
    second = mc.run(experiment(size={"big": {"n": 5.0}, "other": {"n": 8}}), tmp_path / "b").estimate
    np.testing.assert_array_equal(first.sel(n=5, mu=0), second.sel(size="big"))
    assert np.unique(first).size == first.size
    assert not np.isin(mc.run(experiment(seed=2, n=[3, 5], mu=[0, 1]), tmp_path / "c").estimate, first).any()


def test_shared_axes_are_prefixes_and_purposes_are_separate(tmp_path):
    wide = mc.run(built_in(n_b=[700, 50], n_o=[40, 5, 300], epsilon=[0.5, 0, 0.2]), tmp_path / "a")
    narrow = mc.run(built_in(), tmp_path / "b")
    assert_same(narrow, wide.sel(n_b=50, n_o=40, epsilon=[0.2, 0.5]))
    bounds_only = mc.run(built_in(n_b=None), tmp_path / "c")
    assert_same(bounds_only, narrow.drop_vars(["estimate", "rp"]))


def test_how_values_reach_a_function(store):
    def kinds(rng, whole, annotated: float, flag, word, vector):
        checks = [
            type(whole) is int,
            type(annotated) is float,
            flag is True,
            word == "é",
            (2 * vector)[1] == 1,
        ]
        return np.array(checks)

    grid = {"whole": [100.0], "annotated": 2, "flag": [True], "word": "é", "vector": {"value": [0.2, 0.5]}}
    ds = mc.run(experiment(kinds, **grid), store)
    assert (ds.value == 1).all()
    assert ds.value.sel(flag=True, whole=100).dims == ("replication", "value_dim_0")
    assert ds.vector == "[0.2, 0.5]"


def test_a_grid_without_axes(store):
    assert mc.run(experiment(n=3), store).estimate.dims == ("replication",)


@pytest.mark.parametrize(
    ("entry", "values"),
    [
        ({"start": 0, "stop": 0.3, "step": 0.1}, (0, 0.1, 0.2, 0.3)),
        ({"start": 1, "stop": 0.4, "num": 4}, (1, 0.8, 0.6, 0.4)),
        ({"start": 10, "stop": 35, "step": 10}, (10, 20, 30)),
        (range(3), (0, 1, 2)),
        (np.array([1.0, math.inf]), (1, math.inf)),
    ],
)
def test_ranges(entry, values):
    assert repr(experiment(n=entry).grid.axes["n"]) == repr(values)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: built_in(mu_x=None, mu_xx=4), "No cell takes 'mu_xx'. Did you mean 'mu_x'"),
        (lambda: built_in(design=None, desing="greenberg"), "'design' is missing.*'desing'"),
        (lambda: built_in(epsilon=None, epsilom=1), "'epsilon' is missing.*'epsilom'"),
        (lambda: built_in(design="greenburg"), "Did you mean 'greenberg'"),
        (lambda: built_in(var_y=None), "'var_y' is missing"),
        (lambda: built_in(p=[0.5, 1.2]), r"At p=1.2, n=10: p = 1.2 is not valid"),
        (lambda: built_in(p="0.5"), "p = '0.5' is not valid"),
        (lambda: built_in(n=[10, 1]), "n = 1 is not valid"),
        (lambda: built_in(n=10**9), "10,000,000"),
        (lambda: built_in(n_b=0), "n_b = 0"),
        (lambda: built_in(n_b=True), "n_b = True"),
        (lambda: built_in(n_b=None, n_o=None), "Give n_b"),
        (lambda: built_in(epsilon=[-1, 1]), "epsilon = -1"),
        (lambda: built_in(representative="Normal"), "Did you mean 'normal'"),
        (lambda: built_in(n=[]), "'n' is empty"),
        (lambda: built_in(n=[10, 10.0]), "'n' repeats 10"),
        (lambda: built_in(n=[10, "20"]), "'n' mixes"),
        (lambda: built_in(n=[[10, 20]]), "axis of cases"),
        (lambda: built_in(p=math.nan), "'p' holds nan"),
        (lambda: built_in(p={"start": 0, "stop": 1}), "either num or step"),
        (lambda: built_in(p={"start": 0, "end": 1, "num": 3}), "'end'"),
        (lambda: built_in(p={"start": 0, "stop": 1, "step": -1}), "must lead from start to stop"),
        (lambda: built_in(p={"start": 0, "stop": 1, "num": 10**12}), "p.num"),
        (lambda: built_in(n=range(10**12)), "1,000,000 values"),
        (lambda: built_in(n=range(2, 2000), m=range(1, 2000)), "limit is 1,000,000"),
        (lambda: built_in(10**9, n=range(2, 100)), "Lower replications"),
        (lambda: built_in(0), "replications = 0"),
        (lambda: built_in(seed=-1), "seed = -1"),
        (lambda: built_in(method=CASES), "silently select nothing. Call it 'technique'"),
        (lambda: built_in(status=[1, 2]), "store itself uses"),
        (lambda: with_cases(None, **GREENBERG, estimate=CASES | {"EH": {}}), "taken twice"),
        (lambda: with_cases({"GM": CASES["GM"] | {"n": 5}}), "sets 'n', which is an axis"),
        (lambda: with_cases({"GM": CASES["GM"] | {"n_b": 5}}), "'n_b' is shared"),
        (lambda: with_cases({"GM": CASES["GM"] | {"var_y": [1, 2]}}), "cannot hold an axis"),
        (lambda: with_cases(CASES | {"GM": CASES["GM"] | {"mu_s": 2}}), "technique.GM sets 'mu_s'"),
        (lambda: with_cases(other={"a": {"mu_y": 1}}), "Cases of both"),
        (lambda: experiment("reproducability"), "Did you mean 'reproducibility'"),
        (lambda: experiment("nowhere.py:f"), "does not exist"),
        (lambda: experiment("sweeps:trail"), "Did you mean 'trial'"),
        (lambda: experiment(lambda n: n, n=1), "argument called 'rng'"),
        (lambda: experiment(trial, n=[trial]), "Give it a name"),
        (lambda: experiment(trial, n={"a": {"mu": 1}}), "cannot name an axis of cases"),
        (lambda: experiment(lambda rng, n: {"n": n}, n=[1, 2]), "'n' is taken twice"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(tmp_path, store, build, message):
    with pytest.raises(mc.InputError, match=message):
        mc.run(build(), store)
    assert not list(tmp_path.iterdir())


def test_a_misspelt_option_is_named(store):
    with pytest.raises(mc.InputError, match="Did you mean 'workers'"):
        mc.run(built_in(), store, worker=2)
