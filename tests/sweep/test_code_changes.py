import getpass
import json
import platform

import numcodecs
import pytest
from sweeps import assert_same, cli, contents, experiment, write_experiment

import mcengine as mc
from mcengine.sweep.code.loading import load_study

CODE = '''
import dataclasses, enum, functools, logging
import numba
import numpy as np
import pandas as pd
from scipy import stats
import helper
from helper import direct

SCALE = 2.0
WEIGHTS = np.array([1.0, 2.0])
TABLE = pd.DataFrame({"a": [1, 5], "b": ["x", "y"]})
LAW = stats.norm(0, 3)
WORDS = {"red", "green", "blue"}
UNUSED = 1
log = logging.getLogger("study")

class Mode(enum.Enum):
    FAST = 7

@dataclasses.dataclass
class Model:
    slope: float = 1.5
    def predict(self, x):
        return self.slope * x + self.offset
    @property
    def offset(self):
        return 11

@functools.lru_cache
def cached():
    return 13

@numba.njit
def compiled(x):
    return x + 17

def make(k):
    return lambda x: x * k

MODEL = Model(slope=2.5)
FITTERS = {"first": make(19), "second": np.median}

def unused():
    return 23

def study(rng, n, shift=0.25):
    """A docstring."""
    import late
    log.debug("starting")
    x = SCALE * rng.normal(size=n).mean() + shift  # a comment
    parts = WEIGHTS.sum(), TABLE.a.sum(), LAW.rvs(random_state=rng), len(WORDS), Mode.FAST.value, cached(), compiled(x)
    return sum(parts) + MODEL.predict(x) + FITTERS["first"](x) + helper.nested() + direct() + late.value()
'''
HELPER = "DEEP = 29\ndef inner(): return DEEP\ndef nested(): return inner()\ndef direct(): return 31\ndef other(): return 37\n"
LATE = "def value(): return 41\n"


def fingerprint(folder, old="", new=""):
    for name, text in (("study", CODE), ("helper", HELPER), ("late", LATE)):
        (folder / f"{name}.py").write_text(text.replace(old, new) if old else text)
    assert old in CODE + HELPER + LATE
    return load_study("study.py:study", folder).code


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 2.0", "SCALE = 2.1"),
        ("[1.0, 2.0]", "[1.0, 2.5]"),
        ("[1, 5]", "[1, 6]"),
        ('"y"]', '"z"]'),
        ("norm(0, 3)", "norm(0, 4)"),
        ("stats.norm", "stats.cauchy"),
        ('"blue"', '"pink"'),
        ("FAST = 7", "FAST = 8"),
        ("self.slope * x", "self.slope / x"),
        ("slope=2.5", "slope=3.5"),
        ("make(19)", "make(20)"),
        ("x * k", "x + k"),
        ("np.median", "np.mean"),
        ("shift=0.25", "shift=0.5"),
        ('FITTERS["first"]', 'FITTERS["second"]'),
        *((f" {number}\n", " 0\n") for number in (11, 13, 17, 29, 31, 41)),
    ],
)
def test_whatever_the_function_reaches_counts(tmp_path, old, new):
    assert fingerprint(tmp_path) != fingerprint(tmp_path, old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# a comment", "# another"),
        ("A docstring.", "Another\n docstring."),
        ("size=n)", "\n        size = n,\n    )"),
        ('"starting"', "'starting'"),
        ("import numba\n", "import numba\n\n\n# moved down\n"),
        ("UNUSED = 1", "UNUSED = 2"),
        (" 23\n", " 0\n"),
        (" 37\n", " 0\n"),
    ],
)
def test_comments_layout_and_unreached_code_do_not_count(tmp_path, old, new):
    assert fingerprint(tmp_path) == fingerprint(tmp_path, old, new)


def test_a_rich_study_resumes_in_a_new_process(tmp_path):
    fingerprint(tmp_path)
    for replications in (3, 6):
        cli("run", write_experiment(tmp_path, CODE, "n = 3", replications), "--workers", 1, cwd=tmp_path)
    assert mc.status(tmp_path / "results/sweep.zarr").done == 6


SIMPLE = "def study(rng, n):\n    x = rng.random()\n    return {'x': x}\n"


def test_changed_code_is_refused_with_the_difference_even_with_the_flag(tmp_path, store):
    mc.run(write_experiment(tmp_path, SIMPLE, "n = [1, 2]"), store)
    before = contents(store)
    changed = write_experiment(tmp_path, SIMPLE.replace("random()", "random() * n"), "n = [1, 2]", 40)
    errors = cli("run", changed, "--store", store, expect=2).stderr
    assert "-    x = rng.random()\n" in errors
    assert "+    x = rng.random() * n\n" in errors
    assert "--accept-code-change" in errors
    assert "at n=2" in cli("resume", store, "--accept-code-change", expect=2).stderr
    assert contents(store) == before


def test_a_new_output_is_filled_in_and_the_store_records_the_change(tmp_path, store):
    mc.run(write_experiment(tmp_path, SIMPLE, "n = [1, 2]"), store)
    more = write_experiment(tmp_path, SIMPLE.replace("x}", "x, 'y': rng.random()}"), "n = [1, 2]")
    ds = mc.run(more, store, accept_code_change=True)
    assert_same(ds, mc.run(more, tmp_path / "once"))
    assert json.loads(ds.experiment)["accepted_changes"][0]["changed"] == ["study"]
    assert_same(ds, mc.run(more, store))


def test_replays_catch_what_the_code_does_not_show(tmp_path, store):
    data = tmp_path / "data.txt"

    def study(rng):
        return rng.random() + float(data.read_text())

    data.write_text("1")
    mc.run(experiment(study, 10), store)
    data.write_text("2")
    with pytest.raises(mc.InputError, match=r"does not replay: 'value' is 1\.\d+ in the store, and 2\.\d+ now"):
        mc.run(experiment(study, 20), store)


def test_a_timing_can_be_declared_unrepeatable_afterwards(tmp_path, store):
    code = "import time, mcengine as mc\n#\ndef study(rng): return {'x': rng.random(), 't': time.time_ns() % 10**9}\n"
    mc.run(write_experiment(tmp_path, code), store)
    with pytest.raises(mc.InputError, match="unrepeatable"):
        mc.run(write_experiment(tmp_path, code, replications=30), store)
    declared = code.replace("#", "@mc.study(unrepeatable='t')")
    assert mc.run(write_experiment(tmp_path, declared, replications=30), store).t.count() == 30


def test_a_store_gives_nothing_private_away(tmp_path, store):
    code = (
        "import getpass, platform\nKEY = 'hunter2'\ndef study(rng):\n    password = 'swordfish'\n    draw = rng.random()\n"
        "    if draw < 0.3: open(__file__ + '.missing')\n"
        "    if draw < 0.6: raise OSError('s3://me:' + KEY + '@bucket/x on ' + platform.node())\n    return 1\n"
    )
    cli("run", write_experiment(tmp_path, code), "--store", store, expect=1)
    everything = b"".join(
        numcodecs.Zstd().decode(path.read_bytes()[:-4]) if path.name.split(".")[0] == "c" else path.read_bytes()
        for path in contents(store)
    )
    assert b"study.py.missing" in everything
    for secret in (
        "hunter2",
        "swordfish",
        str(tmp_path.parent),
        f"on {platform.node()}",
        f"/{getpass.getuser()}",
    ):
        assert secret.encode() not in everything
