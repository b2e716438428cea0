"""A store remembers the files and the libraries that its study uses."""

import hashlib
import json
import os
import shutil
import sys
import threading

import h5py
import numpy as np
import pandas as pd
import pytest
from sweeps import ROOT, assert_same, cli, contents, done, experiment, wait_until, write_experiment

import mcengine as mc
from mcengine.provenance import input_files

HEAD = """
import glob, importlib, os, sqlite3, subprocess, sys
from pathlib import Path
import numpy as np, mcengine as mc
HERE = Path(__file__).parent
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project/data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def run(project, code, replications=5, **options):
    file = write_experiment(project, HEAD + code, replications=replications)
    return mc.run(file, project / "sweep.zarr", **{"workers": 1} | options).load()


def remembered(ds):
    return set(json.loads(ds.inputs)["files"])


def test_a_corrected_data_file_is_refused_by_name_and_right_afresh(project):
    code = "def study(rng): return np.load('cohort.npy').mean()"
    np.save("cohort.npy", [100, 99999, 140])
    run(project, code)
    np.save("cohort.npy", [100, 120, 140])
    before = contents(project / "sweep.zarr")
    for replications, accept in ((5, False), (9, False), (9, True)):
        with pytest.raises(mc.InputError, match=r"cohort\.npy"):
            run(project, code, replications, accept_code_change=accept)
    assert contents(project / "sweep.zarr") == before
    assert "cohort.npy" in cli("run", "sweep.toml", "--store", "new.zarr", "--reuse", "sweep.zarr", expect=2).stderr
    assert mc.run("sweep.toml", "new.zarr").value.mean() == 120


READERS = {
    "beside the study": "return float((HERE / 'data' / ('x' + '.txt'.lower())).read_text())",
    "by a compiled library": "import pyarrow.csv as c; return float(c.read_csv('data/x.txt').column_names[0])",
    "mapped for update": "return np.memmap(f'data/{chr(120)}.txt')[0]",
    "handed to a program": "return float(subprocess.check_output(['cat', f'{chr(120)}.txt'], cwd='data'))",
    "in a shell command": "return float(os.popen('cat <data/x.txt | head').read())",
    "by a script": "return float(subprocess.check_output(['sh', 'fit.sh']))",
    "in a rare branch": "return float(open(f'data/{chr(120)}.txt').read()) if rng.random() < 0.005 else 0",
}


@pytest.mark.parametrize("line", READERS.values(), ids=READERS)
def test_however_a_file_is_read_a_change_is_refused(project, line):
    (project / "fit.sh").write_text("cat 'data/x.txt'\n")
    (project / "data/x.txt").write_text("1\n")
    code, replications = f"def study(rng): {line}", 3000 if "rng" in line else 2
    assert_same(run(project, code, replications), run(project, code, replications))
    (project / "data/x.txt").write_text("2\n")
    with pytest.raises(mc.InputError, match=r"data/x\.txt, which the study depends on, has changed"):
        run(project, code, replications)


def write_table(path, value):
    path.parent.mkdir(exist_ok=True, parents=True)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["y"] = [value]
    else:
        pd.DataFrame({"y": [value]}).to_parquet(path)


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("data/a.parquet", "import pandas; return pandas.read_parquet(f'data/{chr(97)}.parquet').y[0]"),
        ("data/site=a/0.parquet", "import pyarrow.parquet as p; return p.read_table('data')['y'][0].as_py()"),
        ("data/a.h5", "import h5py; return h5py.File(f'data/{chr(97)}.h5')['y'][0]"),
    ],
)
def test_a_computed_path_that_a_compiled_library_opens_counts(project, file, line):
    write_table(project / file, 1)
    assert run(project, f"def study(rng): {line}").value.mean() == 1
    write_table(project / file, 2)
    with pytest.raises(mc.InputError, match=f"{file}, which"):
        run(project, f"def study(rng): {line}")


def test_an_edited_script_is_refused_unless_it_replays(project):
    code = "def study(rng): return float(subprocess.check_output(['./fit', str(rng.integers(99))]))"
    (project / "fit").write_text("#!/bin/sh\necho $1\n")
    (project / "fit").chmod(0o755)
    first = run(project, code)
    (project / "fit").write_text("#!/bin/sh\n# a comment\necho $1\n")
    with pytest.raises(mc.InputError, match="fit, which"):
        run(project, code)
    accepted = run(project, code, accept_code_change=True)
    assert json.loads(accepted.experiment)["accepted_changes"][0]["changed"] == ["fit"]
    assert_same(run(project, code), first)


def test_a_module_that_is_imported_by_a_computed_name_counts(project):
    code = "def study(rng): return importlib.import_module('part' + str(1)).X"
    (project / "part1.py").write_text("X = 1")
    run(project, code)
    (project / "part1.py").write_text("X = 2")
    with pytest.raises(mc.InputError, match=r"part1\.py"):
        run(project, code)


@pytest.mark.parametrize("files", ["glob.glob('data/*.txt')", "(HERE / 'data').iterdir()"])
def test_one_more_file_in_a_folder_that_is_read_whole_counts(project, files):
    code = f"def study(rng): return sum(float(open(file).read()) for file in {files} if str(file).endswith('txt'))"
    (project / "data/a.txt").write_text("1")
    run(project, code)
    (project / "data/README.md").write_text("notes")
    run(project, code)
    (project / "data/b.txt").write_text("1")
    with pytest.raises(mc.InputError, match=r"data/\*\.txt"):
        run(project, code)


@pytest.mark.parametrize(("declared", "changed"), [("data/a", "data/a"), ("data", "data/a"), ("data", "data/b")])
def test_depends_on(project, declared, changed):
    code = f"@mc.study(depends_on={declared!r})\ndef study(rng): return rng.random()"
    (project / "data/a").write_text("1")
    assert_same(run(project, code), run(project, code))
    (project / changed).write_text("2")
    with pytest.raises(mc.InputError, match=r"data/.*has changed"):
        run(project, code)


def test_an_optional_file_that_appears_counts(project):
    code = "def study(rng): return float(open('shift.txt').read()) if os.path.exists('shift.txt') else 0"
    run(project, code)
    (project / "shift.txt").write_text("5")
    with pytest.raises(mc.InputError, match=r"shift\.txt, which the study names, is new"):
        run(project, code)


def test_depends_on_a_file_that_is_not_there(project):
    with pytest.raises(mc.InputError, match=r"depends_on names 'fit\.r'"):
        run(project, "@mc.study(depends_on=['fit.r'])\ndef study(rng): return 1")
    assert not (project / "sweep.zarr").exists()


WRITING = """
import tempfile
def study(rng):
    x = rng.random()
    with open("log.txt", "a") as log:
        log.write("called")
    if x < 0.02:
        with open("errors.txt", "a") as log:
            log.write("rare")
    if not os.path.exists("cache.npy"):
        np.save(f"{os.getpid()}.npy", [1.0])
        os.replace(f"{os.getpid()}.npy", "cache.npy")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(f"echo {x} > {folder}/out.txt; echo {x} > last.txt", shell=True)
        return float(open(f"{folder}/out.txt").read()) + np.load("cache.npy")[0] + 0 * len(open("last.txt").read())
"""


def test_files_that_the_study_writes_are_not_inputs(project):
    for name in ("log.txt", "errors.txt", "last.txt"):
        (project / name).write_text("from before")
    for replications in (150, 150, 160):
        assert remembered(run(project, WRITING, replications, workers=2, batch_seconds=0.02)) == set()
        np.save("cache.npy", [1.0, replications])
    assert "rare" in (project / "errors.txt").read_text()


def test_a_comment_in_a_study_that_fails_and_warns_is_no_change(project):
    code = "import traceback, warnings\ndef study(rng):\n    traceback.format_stack()\n    warnings.warn('w')\n    return 1"
    assert_same(run(project, code), run(project, f"# moved down\n{code}"))


def test_a_moved_project_is_no_change_and_its_files_still_count(project, tmp_path, monkeypatch):
    for file in (project / "data/a.txt", project / "data/b.txt", tmp_path / "stays.txt"):
        file.write_text("1")
    code = (
        f"A, FAR = str(HERE / 'data/a.txt'), {str(tmp_path / 'stays.txt')!r}\n"
        "def study(rng): return rng.random() + sum(float(open(f).read()) for f in (A, 'data/b.txt', FAR, HERE / 'data/a.txt'))"
    )
    first = run(project, code)
    (tmp_path / "deeper").mkdir()
    monkeypatch.chdir(moved := project.rename(tmp_path / "deeper/moved"))
    assert_same(run(moved, code), first)
    assert_same(run(moved, code, 8).isel(replication=slice(5)), first)
    for file in (moved / "data/a.txt", moved / "data/b.txt", tmp_path / "stays.txt"):
        file.write_text("2")
        with pytest.raises(mc.InputError, match=rf"{file.name}, which"):
            run(moved, code, 8)
        file.write_text("1")


def test_a_file_far_from_the_study_is_checked_without_its_path_being_stored(tmp_path, store):
    folder = f"{tmp_path}/data"

    def study(rng, n):
        return np.loadtxt(f"{folder}/site{n}.txt") if n == 9 else 0

    (tmp_path / "data").mkdir()
    (tmp_path / "data/site9.txt").write_text("1")
    assert_same(*(mc.run(experiment(study, 3, n=range(30)), store) for _ in range(2)))
    assert tmp_path.name not in (store / "zarr.json").read_text()
    (tmp_path / "data/site9.txt").write_text("2")
    with pytest.raises(mc.InputError, match=r"site9\.txt, which"):
        mc.run(experiment(study, 3, n=range(30)), store)
    (tmp_path / "data/site9.txt").unlink()
    with pytest.raises(mc.InputError, match=r"site9\.txt, which is no longer"):
        mc.run(experiment(study, 3, n=range(30)), store)


def test_an_edit_during_the_run_stops_it_with_nothing_mixed(project):
    def edit():
        wait_until(lambda: done(project / "sweep.zarr"))
        (project / "new").write_text("2")
        (project / "new").replace("x.txt")

    (project / "x.txt").write_text("1")
    editor = threading.Thread(target=edit)
    editor.start()
    with pytest.raises(mc.InputError, match=r"x\.txt changed while"):
        run(project, "import time\ndef study(rng): return time.sleep(0.01) or float(open('x.txt').read())", 10**5)
    editor.join()
    assert mc.open("sweep.zarr").value.max() == 1


def test_a_large_file_is_hashed_once_and_an_edit_that_keeps_its_size_and_date_is_seen(project, monkeypatch):
    hashed, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *arguments: hashed.append(1) or file_digest(*arguments))
    code = "def study(rng): return np.load('big.npy', mmap_mode='r')[0]"
    np.save("big.npy", np.zeros(10**6))
    for replications in (5, 5, 9):
        run(project, code, replications, workers=2)
        input_files._known_digests.clear()  # as in a new process
    assert len(hashed) == 1
    before = (project / "big.npy").stat()
    np.save("big.npy", np.ones(10**6))
    os.utime("big.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(mc.InputError, match=r"big\.npy"):
        run(project, code, 9)


@pytest.fixture
def install(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    (folder / "lab_tools.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(folder)

    def install(version, value):
        (folder / "labtools.py").write_text(f"def shift(): return {value}")
        (folder / "lab_tools.dist-info/METADATA").write_text(f"Name: lab-tools\nVersion: {version}\n")
        (folder / "lab_tools.dist-info/RECORD").write_text(f"labtools.py,sha256={value},1\n")
        (folder / "lab_tools.dist-info/direct_url.json").write_text("{}")
        sys.modules.pop("labtools", None)

    yield install
    sys.modules.pop("labtools", None)


@pytest.mark.parametrize("library", ["import labtools", "labtools = importlib.import_module('lab' + 'tools'.lower())"])
def test_a_changed_library_is_replayed_and_recorded_or_refused_by_name(project, install, library):
    code = f"def study(rng):\n    {library}\n    return rng.random() + labtools.shift()"
    install("1.0", "1")
    run(project, code)
    install("1.1", "(1)")
    ds = run(project, code)
    assert [each["lab-tools"][:3] for each in json.loads(ds.versions)] == ["1.0", "1.1"]
    assert json.loads(ds.experiment)["accepted_changes"][0]["replayed"] == 5
    for version in ("1.1", "2.0"):
        install(version, "100")
        with pytest.raises(mc.InputError, match=f"change to lab-tools 1.1 .* → {version}"):
            run(project, code)


def test_a_users_store_from_the_release_goes_on_with_its_numbers(project, tmp_path):
    shutil.copytree(ROOT / "tests/stores/own_study", project, dirs_exist_ok=True)
    kept = mc.open("sweep.zarr").load()
    assert remembered(mc.run("sweep.toml", "sweep.zarr")) == {"./weights.txt"}
    (project / "more.toml").write_text((project / "sweep.toml").read_text().replace("= 4\n", "= 6\n"))
    grown = mc.run("more.toml", "sweep.zarr")
    assert_same(grown, mc.run("more.toml", tmp_path / "afresh"))
    np.testing.assert_array_equal(grown.coefficients.isel(replication=slice(4)), kept.coefficients)


def test_only_the_studys_own_libraries_are_recorded(store):
    ds = mc.run(mc.Experiment(lambda rng: rng.random(), replications=2, seed=1), store)
    assert list(json.loads(ds.attrs["inputs"])["libraries"]) == ["numpy"]
