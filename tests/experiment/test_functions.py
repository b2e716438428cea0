import functools
import json
import os
import subprocess
import sys
import textwrap
from collections import namedtuple

import numpy as np
import pytest
from montecarlo import assert_within_error
from scipy import stats
from sweeps import ROOT, assert_same, cli, experiment, trial, write_experiment

import mcengine as mc

SCRIPT = """
import functools
import mcengine as mc
import helper

helper.SHIFT = 100

@functools.cache
def factorial(k):
    return k * factorial(k - 1) if k else 1

def study(rng, n):
    import late
    return helper.shifted(factorial(n)) + late.ONE

def main():
    ds = mc.run(mc.Experiment(study, {"n": [3, 4]}, replications=5, seed=1), "out.zarr")
    print(ds.value.mean("replication").values.tolist())
"""


@pytest.fixture
def neighbours(tmp_path):
    (tmp_path / "helper.py").write_text("SHIFT = 0\ndef shifted(x): return x + SHIFT\n")
    (tmp_path / "late.py").write_text("from later import ONE\n")
    (tmp_path / "later.py").write_text("ONE = 1\n")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("form", ["unguarded", "guarded", "no source"])
def test_a_script_runs_once_and_can_run_again(neighbours, form):
    code = SCRIPT + ("if __name__ == '__main__': main()" if form == "guarded" else "main()")
    (neighbours / "script.py").write_text(code)
    command = [sys.executable, "-c", code] if form == "no source" else [sys.executable, "script.py"]
    for _ in range(2):
        result = subprocess.run(command, cwd=neighbours, capture_output=True, text=True)
        assert (result.stdout, result.stderr) == ("[107.0, 125.0]\n", "")
    assert "Run its script" in cli("resume", neighbours / "out.zarr", expect=2).stderr


def test_a_file_beside_the_experiment_resumes_from_another_folder(neighbours, store):
    cli("run", write_experiment(neighbours, SCRIPT, "n = 3"), "--store", store)
    assert mc.open(store).value.mean() == 107
    assert json.loads(cli("replay", store, "-r", 0, "--json", cwd=ROOT).stdout) == {"value": 107}


def test_a_package_with_relative_imports(tmp_path, store):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/__init__.py").write_text("")
    (tmp_path / "lab/parts.py").write_text("TWO = 2\n")
    (tmp_path / "lab/sim.py").write_text("def study(rng):\n    from . import parts\n    return parts.TWO\n")
    file = tmp_path / "e.toml"
    file.write_text('study = "lab.sim:study"\nreplications = 3\nseed = 1')
    assert mc.run(file, store).value.mean() == 2
    (tmp_path / "lab/parts.py").write_text("TWO = 3\n")
    with pytest.raises(mc.InputError, match=r"in lab\.parts\s+TWO:\s+-2\s+\+3"):
        mc.run(file, store)


def test_what_a_function_may_return(tmp_path):
    Pair = namedtuple("Pair", "low high")
    buffer, reused = np.zeros(2), {}

    def reusing(rng):
        buffer[:] = rng.random(2)
        return buffer

    def refilling(rng):
        reused["x"] = rng.random()
        return reused

    def partly(rng):
        return {"always": 1, "none": None} | ({"sometimes": 2} if rng.random() < 0.3 else {})

    def run(study):
        return mc.run(experiment(study, 200), tmp_path / str(len(list(tmp_path.iterdir()))))

    assert list(run(lambda rng: Pair(0, True)).high[:2]) == [1, 1]
    assert np.unique(run(reusing).value).size == 400
    assert np.unique(run(refilling).x).size == 200
    assert run(functools.partial(trial, n=4)).estimate.std() > 0.3
    ds = run(partly)
    assert ds.none.isnull().all()
    assert 0 < ds.sometimes.count() < ds.always.count() == 200


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (lambda rng, n: None, "returned None"),
        (lambda rng, n: {"word": "1.5"}, "'word' holds '1.5'"),
        (lambda rng, n: {"z": 1j}, "'z' holds 1j"),
        (lambda rng, n: {"a/b": 1}, "cannot name an output"),
        (lambda rng, n: {"status": 1}, "taken twice"),
        (lambda rng, n: {"beta": np.ones(1 + (n == 300))}, r"'beta' has shape \(.,\) at n="),
        (lambda rng, n: {"beta": np.ones(rng.integers(1, 9))}, "'beta' (has|changes) shape"),
        (mc.study(block=5)(lambda rng, size, n: 1.0), "size = 5 rows"),
        (mc.study(shared="n")(lambda rng, n: np.ones(2)), r"does not fit its dimensions \(n: 300\)"),
    ],
)
def test_outputs_that_cannot_be_stored_fail_early_by_name(store, study, message):
    with pytest.raises(mc.InputError, match=message):
        mc.run(experiment(study, 10**5, n=range(1, 301)), store)
    assert not store.exists() or mc.status(store).done < 10**6


def test_declarations(store):
    @mc.study(
        shared=["cut", "power"],
        dims={"beta": "term", "above": "cut"},
        labels={"term": ["slope", "intercept"]},
        per_cell=lambda mu, scale: {"truth": mu * scale},
    )
    def study(rng, mu, cut, power=(1, 2), scale=10):
        x = rng.normal(mu)
        return {"x": x, "beta": [x, -x], "above": x > cut, "moment": (x - cut[:, None]) ** power}

    ds = mc.run(experiment(study, mu=[1, 2], cut=[0.5, 3, 1]), store).load()
    assert ds.moment.dims == ("mu", "replication", "cut", "power")
    assert (ds.moment == (ds.x - ds.cut) ** ds.power).all()
    assert (ds.above == (ds.x > ds.cut)).all()
    assert (ds.beta.sel(term="intercept") == -ds.x).all()
    assert ds.truth.values.tolist() == [10, 20]


def test_blocks_are_never_split(tmp_path):
    @mc.study(block=64)
    def study(rng, size, n):
        return rng.normal(size=(n, size)).mean(axis=0)

    mc.run(experiment(study, 100, n=[2, 3]), tmp_path / "grown", batch_seconds=0)
    grown = mc.run(experiment(study, 1000, n=[2, 3]), tmp_path / "grown")
    assert_same(grown, mc.run(experiment(study, 1000, n=[2, 3]), tmp_path / "once", workers=1))
    assert np.unique(grown.value).size == 2000
    assert mc.replay(tmp_path / "once", 70, study=study, n=3) == {"value": grown.value.sel(n=3)[70]}


def test_workers_have_one_thread_each_and_the_driver_keeps_its_own(store):
    def threads(rng):
        import numba

        return {"numba": numba.get_num_threads(), "blas": int(os.environ["OPENBLAS_NUM_THREADS"])}

    before = dict(os.environ)
    ds = mc.run(experiment(threads, 2), store)
    assert (ds.numba == 1).all()
    assert (ds.blas == 1).all()
    assert os.environ == before


def test_global_seeding_cannot_touch_the_streams(tmp_path):
    def seeding(rng, n):
        np.random.seed(1)
        return trial(rng, n)

    assert_same(mc.run(experiment(seeding, n=3), tmp_path / "a"), mc.run(experiment(n=3), tmp_path / "b"))


def test_same_data(store):
    def study(rng, n, fitter, trim=0):
        return rng.random()

    grid = {"n": [1, 2], "fitter": ["a", "b"], "rule": {"none": {}, "some": {"trim": 0.1}}}
    values = mc.run(experiment(study, same_data=["fitter", "rule"], **grid), store).value.load()
    assert (values == values.isel(fitter=0, rule=0)).all()
    assert np.unique(values).size == 40


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("n >= 10 * mu", lambda n, mu, kind: n >= 10 * mu),
        ("1 < n <= 10 and not mu == 0", lambda n, mu, kind: 1 < n <= 10 and mu != 0),
        ("mu + 0.2 == 0.3 or kind == 'b'", lambda n, mu, kind: mu == 0.1 or kind == "b"),
        ("kind != 'b' or extra > -n % 3", lambda n, mu, kind: kind == "a" or -n % 3 < 1),
    ],
)
def test_where(store, where, kept):
    grid = {"n": [1, 10, 30], "mu": [0, 0.1, 2], "kind": {"a": {}, "b": {"extra": 1}}}
    ds = mc.run(experiment(lambda rng, n, mu, extra=0: 1, 2, where=where, **grid), store).isel(replication=1)
    for cell, status in ds.status.to_series().items():
        assert status == (1 if kept(*cell) else 3)
    assert (ds.value.notnull() == (ds.status == 1)).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"where": "__import__('os').getcwd() == 1"}, "not allowed"),
        ({"where": "n.real > 1"}, "not allowed"),
        ({"where": "n = 1"}, "not a condition"),
        ({"where": "n + 1"}, "not a comparison"),
        ({"where": "nn > 1"}, "Did you mean 'n'"),
        ({"where": "n > 'a'"}, "text with a number"),
        ({"where": "n > 9**9**9"}, "leaves out every cell"),
        ({"where": "mu > 0", "kind": {"a": {}, "b": {"mu": 1}}}, "lack a value"),
        ({"same_data": ["nn"]}, "Did you mean 'n'"),
        ({"precision": {"of": "estimate", "mcse": -1}}, "mcse = -1"),
        ({"precision": {"of": "estimat", "mcse": 1, "at_least": 5}}, "Did you mean 'estimate'"),
    ],
)
def test_bad_keys_are_named(store, keys, message):
    with pytest.raises(mc.InputError, match=message):
        mc.run(experiment(n=[1, 2], **keys), store)
    assert not store.exists()


def test_a_broken_study_file_is_named_with_its_line(tmp_path):
    file = write_experiment(tmp_path, textwrap.dedent("import math\nimport not_installed_anywhere\n"))
    errors = cli("run", file, cwd=tmp_path, expect=2).stderr
    assert '"study.py", line 2' in errors
    assert "Traceback" not in errors


@pytest.mark.slow
def test_the_coverage_example_against_exact_coverage(store):
    ds = mc.run(ROOT / "experiments/coverage.toml", store).load()
    assert (ds.status.sel(n=10, p=0.02) == 3).all()
    assert np.isnan(mc.performance(mc.open(store)).compute().becoverage.sel(n=10, p=0.02)).all()  # with no warning
    found, exact, counts = [], [], []
    for n, p in [(10, 0.1), (20, 0.5), (50, 0.02), (200, 0.1)]:
        for ours, theirs in (("wilson", "wilson"), ("clopper_pearson", "exact")):
            intervals = [stats.binomtest(k, n).proportion_ci(method=theirs) for k in range(n + 1)]
            exact.append(sum(stats.binom.pmf(k, n, p) for k, ci in enumerate(intervals) if ci.low <= p <= ci.high))
            covered = ds.covered.sel(n=n, p=p, interval=ours)
            found.append(covered.mean())
            counts.append(int(covered.count()))
    assert_within_error(found, exact, np.sqrt(np.multiply(exact, np.subtract(1, exact)) / counts))


def test_globals_that_only_a_formula_a_query_or_eval_names_reach_the_workers_and_count(tmp_path, store):
    code = (
        "import numpy as np, pandas as pd\nfrom formulaic import model_matrix\nCUT, x = 1, 'not needed'\n"
        "def twice(x): return 2 * x\ndef thrice(x): return 3 * x\ndef by_name(name): return globals()[name]\n"
        "def study(rng, formula):\n    data = pd.DataFrame({'x': [1.0, 4.0]}).query('x > @CUT')\n"
        "    return [model_matrix(f, data).iloc[0, -1] for f in ('~ twice(x)', formula)] + [by_name('thrice')(4)]\n"
    )
    grid = "formula = '~ np.sqrt(x)'"
    assert mc.run(write_experiment(tmp_path, code, grid, 1), store, workers=1).value.values.tolist() == [[8, 2, 12]]
    for old, new in (("2 * x", "5 * x"), ("3 * x", "5 * x"), ("= 1,", "= 0,")):
        with pytest.raises(mc.InputError, match="code has changed"):
            mc.run(write_experiment(tmp_path, code.replace(old, new), grid, 1), store)
    mc.run(write_experiment(tmp_path, code.replace("not needed", "other"), grid, 1), store)


def test_the_scripts_settings_reach_the_workers_and_count(tmp_path):
    code = textwrap.dedent("""
        import decimal, functools, warnings, numpy as np
        warnings.filterwarnings("error", category=UserWarning)
        np.seterr(divide="raise")
        decimal.getcontext().rounding = decimal.ROUND_HALF_UP
        class Half:
            @functools.cached_property
            def rounded(self): return float(decimal.Decimal("2.5").quantize(1))
        def raises(call):
            try: return 0 * bool(call())
            except (UserWarning, FloatingPointError): return 1
        def study(rng): return [raises(lambda: warnings.warn("w")), raises(lambda: np.float64(1) / 0), Half().rounded]
    """)
    cli("run", write_experiment(tmp_path, code, replications=1), cwd=tmp_path)
    assert mc.open(tmp_path / "results/sweep.zarr").value.values.tolist() == [[1, 1, 3]]
    changed = write_experiment(tmp_path, code.replace("HALF_UP", "DOWN"), replications=1)
    assert "ROUND_DOWN" in cli("run", changed, cwd=tmp_path, expect=2).stderr
