import json
import math
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from miniature import IN_MINIATURE, check_copy, copy_slowly
from sweeps import assert_same, built_in, cli, contents, experiment, write_experiment

import mcengine as mc
from mcengine.api import sweeps as api

CASES = {"plain": {}, "twin": {}, "wide": {"scale": 3}, "named": {"scale": 0.5, "word": "w"}}


@mc.study(shared="cut", per_cell=lambda n: {"twice": 2 * n})
def sometimes_failing(rng, n, cut, scale=1, word=""):
    x = scale * rng.normal(size=n).mean()
    if x > 1.2:
        raise ValueError("too large")
    return {"x": x, "above": x > cut}


def subsets(values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=3, unique=True)


steps = st.fixed_dictionaries(
    {
        "n": subsets([1, 2, 5, 9]),
        "cut": subsets([0, 1, -0.5, math.inf]),
        "kind": subsets(list(CASES)),
        "replications": st.integers(1, 150),
        "order": st.permutations(["n", "cut", "kind"]),
        "workers": st.integers(1, 3),
        "batch_seconds": st.sampled_from([0, 1e-3, 1]),
        "parts": st.lists(st.sampled_from(["1/2", "2/2", "2/3", "7/7"]), max_size=2),
        "is_gathered": st.booleans(),
    }
)


def step_experiment(step):
    values = step | {"kind": {label: CASES[label] for label in step["kind"]}}
    return experiment(sometimes_failing, step["replications"], **{name: values[name] for name in step["order"]})


def check_history(history):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        union = {name: list({value for step in history for value in step[name]}) for name in history[0]["order"]}
        union |= {"replications": max(step["replications"] for step in history), "order": list(union)}
        serial = mc.run(step_experiment(union), f"{folder}/serial", workers=1).load()
        for name, value in IN_MINIATURE.items():
            patch.setattr(name, value)
        store, copy = Path(folder, "grown"), Path(folder, "copy")
        for step in history:
            options = {"workers": step["workers"], "batch_seconds": step["batch_seconds"]}
            with ThreadPoolExecutor(1) as backup:
                copied = backup.submit(copy_slowly, store, copy, lambda: time.sleep(0.005))
                for part in step["parts"] + [None] * (step["is_gathered"] or not step["parts"]):
                    mc.run(step_experiment(step), store, part=part, **options)
            if copied.result():
                check_copy(copy, serial)
        grown = mc.resume(store, study=sometimes_failing)
        wanted = xr.zeros_like(serial.status, bool)
        for step in history:
            wanted |= (
                serial.n.isin(step["n"]) & serial.kind.isin(step["kind"]) & (serial.replication < step["replications"])
            )
        expected = serial.where(wanted).assign(
            status=serial.status.where(wanted, 3), twice=serial.twice.where(wanted.any("replication"))
        )
        assert_same(grown, expected[list(grown.data_vars)])
        assert_same(xr.open_zarr(store), grown)
        assert mc.verify(store) == {}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*replications failed")
@settings(max_examples=30)
@given(st.lists(steps, min_size=2, max_size=5))
def test_any_history_ends_equal_to_one_serial_run(history):
    check_history(history)


def computed(sweep, store, **options):
    return api.finish(api.planned(sweep, store, **options), progress=False)


def test_only_what_is_new_is_computed_and_less_deletes_nothing(tmp_path, store):
    assert computed(built_in(200), store) == 400
    assert computed(built_in(500), store) == 600
    assert computed(built_in(500, n=[15, 10]), store) == 500
    assert computed(built_in(3, n=[20], epsilon=[0.5]), store) == 0
    assert mc.open(store).n.values.tolist() == [10, 15, 20]
    assert_same(mc.open(store), mc.run(built_in(500, n=[10, 15, 20]), tmp_path / "once"))


def test_whole_numbers_gain_fractions_and_infinity(tmp_path, store):
    mc.run(built_in(n=[5], epsilon=[1, 2], n_o=[10]), store)
    grown = mc.run(built_in(n=[5], epsilon=[0.5], n_o=[math.inf]), store)
    assert xr.open_zarr(store).epsilon.values.tolist() == [1, 2, 0.5]
    assert_same(grown, mc.run(built_in(n=[5], epsilon=[0.5, 1, 2], n_o=[10, math.inf]), tmp_path / "once"))


def test_a_new_shared_parameter_adds_its_outputs(tmp_path, store):
    mc.run(built_in(n_o=None), store)
    assert_same(mc.run(built_in(n_o=[5, 9]), store), mc.run(built_in(n_o=[5, 9]), tmp_path / "once"))


def test_a_new_case_may_bring_its_own_constant_and_copies_its_equals(store):
    def cases(**more):
        technique = {"EH": {"design": "eichhorn_hayre", "mu_s": 2, "var_s": 1}, "GM": {"design": "greenberg"}}
        return technique | more

    computed(built_in(design=None, n=10, p=[0.5], technique=cases()), store)
    assert computed(built_in(design=None, n=10, p=[0.5, 0.7], technique=cases(), dist_x="normal"), store) == 10
    assert (mc.open(store).status == 1).all()


def test_a_pilot_grows_into_few_files(store):
    @mc.study(block=1000)
    def study(rng, size, a, b):
        return rng.random(size)

    mc.run(experiment(study, 10, a=[0], b=range(3)), store)
    assert mc.run(experiment(study, 1000, a=range(200), b=range(3)), store).value.count() == 600_000
    assert len(contents(store)) < 100


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 2}, "seed is 1 in the store, and 2 here"),
        ({"mu_x": 5}, "mu_x is 4 in the store, and 5 here"),
        ({"n_b": 60}, "n_b is 50 in the store, and 60 here"),
        ({"mu_x": [4, 5]}, "(?s)'mu_x' is a constant in the store, and a number axis here.*reuse="),
        ({"n": 10}, "'n' is a number axis in the store"),
        ({"m": 7}, "m = 7 is new, and changes stored cells"),
        ({"dist_y": None}, "dist_y = 'gamma' is no longer given"),
        ({"same_data": ["n"]}, "same_data is"),
        ({"kind": {"a": {"p": 0.6}}}, "kind.a.p is 0.5 in the store, and 0.6 here"),
    ],
)
def test_another_experiment_is_refused_with_the_difference(store, changes, message):
    base = {"dist_y": "gamma", "kind": {"a": {"p": 0.5}}}
    mc.run(built_in(**base), store)
    before = contents(store)
    with pytest.raises(mc.InputError, match=message):
        mc.run(built_in(20, **base | changes), store)
    with pytest.raises(mc.InputError, match="study is 'reproducibility'"):
        mc.run(experiment(n=[10, 20]), store)
    assert contents(store) == before


def test_draws_that_depend_on_a_shared_axis_are_refused_before_any_write(store):
    @mc.study(shared="k")
    def study(rng, k):
        return rng.random(k.size)[::-1]

    mc.run(experiment(study, k=[1, 2]), store)
    before = contents(store)
    with pytest.raises(mc.InputError, match="does not replay"):
        mc.run(experiment(study, k=[1, 2, 3]), store)
    assert contents(store) == before


def test_new_cells_whose_outputs_do_not_fit_are_not_recorded_as_wanted(store):
    def study(rng, n):
        return rng.random(n)

    mc.run(experiment(study, n=[2]), store)
    with pytest.raises(mc.InputError, match=r"'value' has shape \(3,\)"):
        mc.run(experiment(study, n=[2, 3]), store)
    assert mc.run(experiment(study, 30, n=[2]), store).sizes["n"] == 1


def test_reuse_takes_matching_cells_from_several_stores(tmp_path, store):
    wide = {"epsilon": [0.1, 0.5, 0.2], "n_b": [50, 80]}
    mc.run(built_in(30, mu_x=4, **wide), tmp_path / "a")
    mc.run(built_in(8, mu_x=5, n=20), tmp_path / "b")
    before = contents(tmp_path / "a")
    target = built_in(20, mu_x=[4, 5, 6], n_o=[40])
    assert computed(target, store, reuse=[tmp_path / "a", tmp_path / "b"]) == 6 * 20 - 2 * 20 - 8
    assert_same(mc.open(store), mc.run(target, tmp_path / "once"))
    assert contents(tmp_path / "a") == before
    assert mc.verify(store) == {}


@pytest.mark.parametrize(
    ("changes", "message"), [({"seed": 2}, "seed is 1"), ({"epsilon": [0.2, 0.9]}, "lacks epsilon = 0.9")]
)
def test_a_store_with_nothing_to_reuse_is_refused(tmp_path, store, changes, message):
    mc.run(built_in(), tmp_path / "old")
    with pytest.raises(mc.InputError, match=message):
        mc.run(built_in(**changes), store, reuse=tmp_path / "old")
    assert not store.exists()


def test_reuse_from_the_command_line_keeps_failures(tmp_path):
    code = "def study(rng, a): return 1 / int(rng.integers(4))"
    cli("run", write_experiment(tmp_path, code, "a = 1", name="old"), cwd=tmp_path, expect=1)
    new = write_experiment(tmp_path, code, "a = [1, 2]")
    result = cli("run", new, "--reuse", "results/old.zarr", "--json", cwd=tmp_path, expect=1)
    assert json.loads(result.stdout)["computed"] == 20
    old, both = (mc.problems(Path(tmp_path, "results", name)) for name in ("old.zarr", "sweep.zarr"))
    np.testing.assert_array_equal(old["count"], both[both.a == 1]["count"])
