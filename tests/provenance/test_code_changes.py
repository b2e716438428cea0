import getpass
import json
import os
import platform
import re
import runpy

import numcodecs
import pytest
from sweeps import assert_same, cli, contents, experiment, write_experiment

import mcengine as mc
from mcengine.engine.checks import stored_results
from mcengine.provenance.loading import load_study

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


@pytest.mark.slow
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


def test_replays_catch_what_the_code_does_not_show(store, monkeypatch):
    def study(rng):
        return rng.random() + float(os.environ["SHIFT"])

    monkeypatch.setenv("SHIFT", "1")
    mc.run(experiment(study, 10), store)
    monkeypatch.setenv("SHIFT", "2")
    with pytest.raises(mc.InputError, match=r"does not replay: 'value' is 1\.\d+ in the store, and 2\.\d+ now"):
        mc.run(experiment(study, 20), store)


RARE = "def study(rng, n):\n    x = rng.random()\n    return -1.0 if x < 0.001 and n == 3 else x\n"


def test_a_fix_to_a_rare_branch_is_refused_even_with_the_flag(tmp_path, store):
    assert 0 < (mc.run(write_experiment(tmp_path, RARE, "n = [1, 2, 3, 4]", 2000), store).value == -1).sum() < 10
    before = contents(store)
    with pytest.raises(mc.InputError, match=r"at n=3 .* 'value' is -1.0 in the store, and -2.0 now"):
        mc.run(
            write_experiment(tmp_path, RARE.replace("-1.0", "-2.0"), "n = [1, 2, 3, 4]", 2000),
            store,
            accept_code_change=True,
        )
    assert contents(store) == before


def test_an_outlier_does_not_hide_a_change_in_its_neighbours(tmp_path, store):
    code = "def study(rng):\n    x = rng.random()\n    return 1e200 if x < 0.9 else 1.0 if x > 0.99 else x\n"
    mc.run(write_experiment(tmp_path, code, replications=3000), store)
    with pytest.raises(mc.InputError, match="does not replay"):
        mc.run(
            write_experiment(tmp_path, code.replace("1.0", "2.0"), replications=3000), store, accept_code_change=True
        )


def test_an_accepted_change_says_what_share_was_replayed(tmp_path, store, capsys):
    mc.run(write_experiment(tmp_path, SIMPLE, "n = [1, 2]", 4000), store)
    file = write_experiment(tmp_path, SIMPLE.replace("x = ", "x = 1 * "), "n = [1, 2]", 4000)
    (change,) = json.loads(mc.run(file, store, accept_code_change=True).experiment)["accepted_changes"]
    assert "8,000 of the 8,000 stored replications (100%)" in capsys.readouterr().err
    assert (change["replayed"], change["stored"]) == (8000, 8000)


def test_replays_that_run_out_of_time_say_so(tmp_path, store, capsys, monkeypatch):
    mc.run(write_experiment(tmp_path, SIMPLE, "n = [1, 2]", 2000), store)
    monkeypatch.setattr(stored_results, "SECONDS_AFTER_A_CHANGE", 0.1)
    slower = SIMPLE.replace("    x =", "    __import__('time').sleep(0.01)\n    x =")
    ds = mc.run(
        write_experiment(tmp_path, slower, "n = [1, 2]", 2000), store, accept_code_change=True, batch_seconds=0.05
    )
    (change,) = json.loads(ds.experiment)["accepted_changes"]
    assert 0 < change["replayed"] < 4000
    assert f"Replayed {change['replayed']} of the 4,000" in capsys.readouterr().err


STATES = {
    "a namespace with a func": "THING = types.SimpleNamespace(func=np.mean, scale=@)",
    "a library's object with a func": "THING = functools.partialmethod(np.mean, axis=@)",
    "a pattern": "THING = re.compile('a@')",
    "a view of a dict": "THING = {'a': @}.values()",
    "a ufunc": "THING = [None, np.sin, np.cos][@]",
    "np.vectorize": "THING = np.vectorize(abs, otypes=[[None, int, float][@]])",
    "Numba's options": "THING = numba.njit(fastmath=@ > 1)(lambda x: x)",
    "a function's attribute": "def THING(): pass\nTHING.scale = @",
    "a library's closure": "import reprlib\nTHING = reprlib.recursive_repr('@')(lambda x: x)",
    "a setter": "class THING:\n    x = property(lambda self: 1, lambda self, x: @)",
    "a decorated special method": "class THING:\n    @functools.cache\n    def __call__(self): return @",
    "a default factory": "@dataclasses.dataclass\nclass THING:\n    x: list = dataclasses.field(default_factory=lambda: [@])",
    "a pydantic default": "class THING(pydantic.BaseModel):\n    x: int = @",
    "a metaclass": "class Meta(type):\n    x = @\nclass THING(metaclass=Meta): pass",
    "a module that is handed on": "import helper\nhelper.DEEP = @\ndef use(m): return m.DEEP\ndef THING(): return use(helper)",
}


@pytest.mark.parametrize("definition", STATES.values(), ids=STATES)
def test_all_of_an_objects_state_counts(tmp_path, definition):
    def code(number):
        thing = re.sub(r"@(?![a-z])", str(number), definition)
        imports = "import dataclasses, functools, re, types, numba, numpy as np, pydantic"
        (tmp_path / "study.py").write_text(f"{imports}\n{thing}\ndef study(rng): return THING")
        return load_study("study.py:study", tmp_path).code

    (tmp_path / "helper.py").write_text("DEEP = 0")
    assert code(1) == code(1) != code(2)


def test_the_code_that_runs_counts_and_not_a_file_that_was_edited_after_its_import(tmp_path, store):
    def imported():
        return runpy.run_path(str(tmp_path / "study.py"))["study"]

    (tmp_path / "study.py").write_text("def study(rng): return rng.random() + 1\n")
    stale = imported()
    (tmp_path / "study.py").write_text("def study(rng): return rng.random() - 1\n")
    assert mc.run(experiment(stale), store).value.min() > 1
    with pytest.raises(mc.InputError, match="code has changed"):
        mc.run(experiment(imported()), store)


def test_a_store_gives_nothing_private_away(tmp_path, store):
    code = (
        "import getpass, platform\nKEY = 'hunter2'\ndef study(rng):\n    password = 'swordfish'\n    draw = rng.random()\n"
        "    if draw < 0.3: open(__file__ + '.missing')\n"
        "    if draw < 0.6: raise OSError('s3://me:' + KEY + '@bucket/x on ' + platform.node())\n    return 1\n"
    )
    cli("run", write_experiment(tmp_path, code), "--store", store, expect=1)
    compressed = [path for path in contents(store) if path.name.split(".")[0] in ("c", "ledger")]
    everything = b"".join(
        numcodecs.Zstd().decode(path.read_bytes()[:-4]) if path in compressed else path.read_bytes()
        for path in contents(store)
        if path.parent.name != "replication"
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
