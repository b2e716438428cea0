"""Draws from outside `rng` are either seeded by replication, or refused."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from montecarlo import FALSE_ALARM
from scipy import stats
from sweeps import assert_same, cli, experiment, write_experiment

import mcengine as mc
from mcengine._random.global_generators import GENERATORS, preserved
from mcengine._random.streams import Streams

# An expression that makes something with .random(), and whether a study that keeps it between replications is sound.
SOURCES = {
    "np.random": True,
    "random": True,
    "Frozen(stats.uniform())": True,
    "types.SimpleNamespace(random=np.random.random_sample)": True,
    "types.SimpleNamespace(random=random.random)": True,
    "np.random.default_rng()": False,
    "np.random.default_rng(5)": False,
    "np.random.RandomState(5)": False,
    "random.Random(5)": False,
}
HEAD = """
import random, types
import numpy as np
class Frozen:
    def __init__(self, law): self.random = law.rvs
"""
PLACES = {
    "global": "KEPT = SOURCE\ndef draw(): return KEPT.random()",
    "closure": "def make(kept): return lambda: kept.random()\ndraw = make(SOURCE)",
    "attribute": "class Model:\n    def __init__(self): self.kept = SOURCE\n    def __call__(self): return self.kept.random()\ndraw = Model()",
    "default": "def draw(kept=SOURCE): return kept.random()",
    "library": "from library import draw",
    "late library": "def draw():\n    import library\n    return library.draw()",
    "inside": "def draw(): return (SOURCE).random()",
}
USES = {
    "alone": "return draw()",
    "beside rng": "return {'x': draw(), 'y': rng.random()}",
    "seldom": "x = rng.random()\n    return draw() if x < 0.05 else x",
}


def check_way_of_drawing(source, place, use):
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        folder, head = Path(name), HEAD + "from scipy import stats\n" * ("stats" in source)
        (folder / "site-packages").mkdir()
        (folder / "site-packages/library.py").write_text(head + PLACES["global"].replace("SOURCE", source))
        patch.syspath_prepend(folder / "site-packages")
        code = f"{head}{PLACES[place].replace('SOURCE', source)}\ndef study(rng):\n    {USES[use]}\n"
        file = write_experiment(folder, code, replications=400)
        try:
            one, three = (mc.run(file, folder / str(n), workers=n, batch_seconds=0.002).load() for n in (1, 3))
        except mc.InputError:
            assert not SOURCES[source]
            assert not (folder / "1").exists()
            return
        finally:
            sys.modules.pop("library", None)
    assert SOURCES[source]
    assert_same(one, three)
    assert all(np.unique(one[name]).size == 400 for name in one.data_vars if name != "status")


def ways():
    # Beside draws from rng, a fixed seed is how a fixed design is made: see the test of honest repeats.
    every = st.tuples(*map(st.sampled_from, map(list, (SOURCES, PLACES, USES))))
    return every.filter(lambda way: not ("(5)" in way[0] and way[1] == "inside" and way[2] != "alone"))


@pytest.mark.slow
@settings(max_examples=3)
@given(ways())
def test_a_way_of_drawing_is_the_same_for_any_workers_and_has_no_copies_or_is_refused(way):
    check_way_of_drawing(*way)


@pytest.mark.slow
@settings(max_examples=100)
@given(ways())
def test_every_way_of_drawing(way):
    check_way_of_drawing(*way)


@pytest.mark.slow
def test_a_frozen_distribution_gives_1500_values_from_its_law(tmp_path):
    law = stats.t(3)

    def study(rng):
        return law.rvs(1)[0]

    two, four = (mc.run(experiment(study, 1500), tmp_path / str(n), workers=n) for n in (2, 4))
    assert_same(two, four)
    assert np.unique(two.value).size == 1500
    assert stats.kstest(two.value, law.cdf).pvalue > FALSE_ALARM


def three_sources(rng, n):
    return {"own": rng.normal(), "numpy": np.random.normal(), "python": random.gauss(0, 1)}


def test_global_draws_follow_the_seed_the_cell_and_the_replication(tmp_path, store):
    mc.run(experiment(three_sources, 7, n=[2]), store)
    grown = mc.run(experiment(three_sources, 2000, n=[2, 1]), store).load()
    assert_same(grown, mc.run(experiment(three_sources, 2000, n=[1, 2]), tmp_path / "once", workers=1))
    other = mc.run(experiment(three_sources, 2000, seed=2, n=[1, 2]), tmp_path / "other")
    values = np.concatenate([ds[name].values for ds in (grown, other) for name in ("own", "numpy", "python")])
    assert np.unique(values).size == values.size
    correlations = np.corrcoef(values)[np.triu_indices(12, 1)]
    assert abs(correlations).max() < stats.norm.isf(FALSE_ALARM / 2 / correlations.size) / 2000**0.5
    assert grown.own.equals(mc.run(experiment(lambda rng, n: rng.normal(), 2000, n=[1, 2]), tmp_path / "own").value)


def test_numpys_global_state_is_the_first_draws_of_a_stream():
    streams = Streams(b"cell", range(3, 5))
    with preserved():
        for _, state in zip(GENERATORS[0].seed_each(streams, "x"), streams.states("x of NumPy"), strict=True):
            source = np.random.SFC64()
            source.state = source.state | {"state": {"state": state}}
            _, words, *rest = np.random.get_state()
            assert (words.tolist(), rest) == (source.random_raw(312).view(np.uint32).tolist(), [624, 0, 0])
            np.random.normal()  # which leaves one in hand


def test_replay_gives_the_global_draws_and_leaves_the_callers_generators_alone(store):
    ds = mc.run(experiment(three_sources, n=1), store).isel(replication=13)
    before = random.getstate(), str(np.random.get_state())
    assert mc.replay(store, 13, study=three_sources) == {name: ds[name] for name in ("own", "numpy", "python")}
    assert before == (random.getstate(), str(np.random.get_state()))


def test_seeding_the_generators_from_rng_keeps_its_numbers(store):
    kept = np.random.RandomState(0)

    def study(rng):
        seed = int(rng.integers(2**32))
        for generator in (np.random, random, kept):
            generator.seed(seed)
        return [seed, np.random.normal(), random.random(), kept.random()]

    for seed, *draws in mc.run(experiment(study, 50), store).value.values:
        seed = int(seed)
        assert draws == [
            np.random.RandomState(seed).normal(),
            random.Random(seed).random(),
            np.random.RandomState(seed).random(),
        ]


class Batched(mc.Study, mc.Cell):
    def parameters(self, given):
        return {}

    def cell(self, parameters, shared):
        return Batched()

    def prepare(self):
        self.centre = np.random.normal()
        return {"centre": ((), np.array(self.centre))}

    def run(self, streams):
        return mc.Rows({"x": ((), self.centre + np.random.normal(size=len(streams)))})


@mc.study(block=7, per_cell=lambda: {"centre": random.random()})
def blocks(rng, size):
    return {"x": np.random.normal(size=size)}


@pytest.mark.parametrize("study", [Batched, blocks])
def test_batches_blocks_and_set_up_are_seeded_too(tmp_path, study):
    one, three = (mc.run(experiment(study, 500), tmp_path / str(n), workers=n, batch_seconds=0.001) for n in (1, 3))
    assert_same(one, three)
    assert np.unique(one.x).size == 500


def test_an_import_that_seeds_and_draws_changes_nothing(tmp_path):
    (tmp_path / "noisy.py").write_text("import numpy as np\nnp.random.seed(0)\nnp.random.random()\n")
    code = "import numpy as np\ndef study(rng):\n    import noisy\n    return np.random.random()\n"
    ds = mc.run(write_experiment(tmp_path, code), tmp_path / "a")
    assert_same(ds, mc.run(experiment(lambda rng: np.random.random()), tmp_path / "b"))


def test_what_the_studys_file_draws_as_it_loads_is_the_same_in_every_run(tmp_path, store):
    code = "import numpy as np\nX = np.random.normal()\ndef study(rng): return X + rng.normal()\n"
    mc.run(write_experiment(tmp_path, code, replications=5), store)
    np.random.normal()
    file = write_experiment(tmp_path, code, replications=9)
    assert_same(mc.run(file, store), mc.run(file, tmp_path / "afresh"))


REFUSED = {
    "G = np.random.default_rng(1)\ndef study(rng, n): return G.random() < 1e-9": "made outside it, in 'G'.*argument rng",
    "def study(rng, n):\n    np.random.seed(42)\n    return np.random.normal()": r"np\.random\.seed.*Remove",
    "def study(rng, n):\n    random.seed(n)\n    return rng.random() + random.random()": r"with random\.seed",
    "def study(rng, n):\n    rng = np.random.default_rng(42)\n    return rng.random() < 0.5": r"fixed seed at study\.py, line 4",
    "def study(rng, n): return np.random.RandomState(0).normal() if n == 37 else rng.normal()": "at n=37 are copies",
    "def study(rng, n): return np.random.default_rng().random() < 0.02": r"default_rng\(\) starts from no seed",
    "X = np.zeros(1)\ndef study(rng, n):\n    X[0] += rng.normal()\n    return X[0]": "keeps something from one",
    "MEMO = {}\ndef study(rng, n): return MEMO.setdefault('scale', n) + rng.random()": "keeps something from one",
    "import functools\n@functools.cache\ndef data(n): return np.random.normal()\ndef study(rng, n): return data(n)": "cache",
    "def study(rng, n): return {'x': rng.random(), 't': time.time() % 1}": 'unrepeatable="t"',
}
IN_NUMBA = {
    "@numba.njit\ndef draw(): return np.random.normal()": "Numba's own generators.*Pass rng",
    "@numba.njit\ndef draw():\n    np.random.seed(1)\n    return np.random.normal()": "fixed seed in draw",
}
REFUSED |= {f"import numba\n{code}\ndef study(rng, n): return draw()": cause for code, cause in IN_NUMBA.items()}


@pytest.mark.parametrize(("code", "cause"), REFUSED.items(), ids=range(len(REFUSED)))
def test_what_cannot_be_seeded_stops_the_first_run_and_leaves_no_store(tmp_path, store, code, cause):
    file = write_experiment(tmp_path, f"import random, time\nimport numpy as np\n{code}", f"n = {list(range(50))}", 50)
    with pytest.raises(mc.InputError, match=f"(?s){cause}") as refusal:
        mc.run(file, store)
    # A cell that no probe visits may be reached after the first save.
    assert not store.exists() or ("n=37" in cause and refusal.match("may hold such results"))


@pytest.mark.parametrize(("source", "workers"), [("np.random", 1), ("np.random", 4), ("np.random.default_rng()", 1)])
def test_what_each_process_draws_once_and_keeps_is_refused(tmp_path, store, source, workers):
    code = (
        f"import functools, time, numpy as np\n@functools.cache\ndef design(): return {source}.normal()\n"
        "def study(rng): return time.sleep(0.002) or design() + rng.normal()"
    )
    with pytest.raises(mc.InputError, match="cannot be repeated"):
        mc.run(write_experiment(tmp_path, code, replications=5000), store, workers=workers)


@pytest.mark.parametrize("seed", ["1", "rng.integers(9)"])
def test_a_fixed_seed_in_an_outside_program_is_named_even_if_it_is_given_another(tmp_path, seed):
    (tmp_path / "draw.awk").write_text("BEGIN { srand(1); print rand() }")
    code = f"import subprocess\ndef study(rng): return float(subprocess.check_output(['awk', '-v', f's={{{seed}}}', '-f', 'draw.awk']))"
    errors = cli("run", write_experiment(tmp_path, code, replications=10**6), cwd=tmp_path, expect=2).stderr
    assert "fixed seed in draw.awk" in errors
    assert "Traceback" not in errors


def fixed_design(rng):
    x = np.random.default_rng(0).normal(size=5)
    return {"truth": x.mean(), "estimate": (x + rng.normal(size=5)).mean()}


HONEST = {
    "a constant": lambda rng: np.pi,
    "0 or 1": lambda rng: rng.random() < 0.999,
    "a global 0 or 1": lambda rng: np.random.random() < 0.999,
    "a spawned 0 or 1": lambda rng: rng.spawn(1)[0].random() < 0.999,
    "few values": lambda rng: rng.binomial(2, 0.5) / 3,
    "nothing": lambda rng: np.nan,
    "a fixed design": fixed_design,
    "a program without a seed": lambda rng: float(subprocess.check_output(["echo", "0.123456789"])),
    "a declared timing": mc.study(unrepeatable="t")(lambda rng: {"x": rng.random(), "t": time.time() % 1}),
}


@pytest.mark.parametrize("study", HONEST.values(), ids=HONEST)
def test_honest_repeats_raise_no_alarm(store, study):
    assert (mc.run(experiment(study, 30), store).status == 1).all()


def test_a_cell_without_noise_in_a_fixed_design_raises_no_alarm(store):
    def study(rng, sigma):
        return np.random.default_rng(0).normal() + (rng.normal(0, sigma) if sigma else 0)

    assert (mc.run(experiment(study, sigma=[0, 1]), store).status == 1).all()


def test_a_fixed_seed_for_each_cell_is_fine_with_one_replication(store):
    ds = mc.run(experiment(lambda rng, start: np.random.default_rng(start).random(), 1, start=[1, 2]), store)
    assert ds.value.values.ravel().tolist() == [np.random.default_rng(start).random() for start in (1, 2)]


def test_a_refusal_after_results_were_saved_keeps_them_and_cannot_be_run_past(tmp_path, store):
    code = "import time\n#\ndef study(rng, n): return {'x': rng.random(), 't': time.time() % 1 if n else 0}\n"
    first = mc.run(write_experiment(tmp_path, code, "n = [0]"), store).load()
    for _ in range(2):
        with pytest.raises(mc.InputError, match="unrepeatable"):
            mc.run(write_experiment(tmp_path, code, "n = [0, 1]"), store)
    assert_same(mc.open(store).sel(n=[0]), first)
    declared = code.replace("#", "import mcengine as mc\n@mc.study(unrepeatable='t')")
    assert mc.run(write_experiment(tmp_path, declared, "n = [0, 1]"), store).t.count() == 40


@pytest.mark.slow
def test_a_slow_study_runs_few_replications_twice(tmp_path, store):
    def study(rng):
        with (tmp_path / "calls").open("a") as calls:
            calls.write(".")
        time.sleep(0.06)
        return np.random.random()

    mc.run(experiment(study, 40), store, workers=1)
    assert 40 < len((tmp_path / "calls").read_text()) <= 40 + 1 + 3  # the first, and what fits into 0.1 s and 1%
