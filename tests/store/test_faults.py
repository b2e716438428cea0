import errno
import itertools
import json
import os
import random
import resource
import shutil
import time
from functools import partial
from pathlib import Path

import filelock
import pytest
import xarray as xr
from miniature import MINIATURE_COMMAND, check_copy, copy_slowly
from sweeps import (
    ROOT,
    assert_finished_values_match,
    assert_same,
    built_in,
    cli,
    contents,
    experiment,
    start,
    write_experiment,
)

import mcengine as mc

GROWN = {"n": [10, 20, 15], "epsilon": [0.2, 0.5, 0.3, 0.4, 0.1], "n_o": [40, 9]}


class Killed(BaseException):
    pass


def after_a_fault_at_each_write(run, restore, fault, monkeypatch):
    """Yields each time that the run has been stopped one write later."""
    rename = os.replace
    for fatal in itertools.count():
        restore()
        writes = itertools.count()

        def failing(*paths, writes=writes, fatal=fatal):
            if next(writes) >= fatal:
                raise fault
            rename(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", failing)
            try:
                run()
                break
            except (Killed, mc.SweepError, mc.InputError):
                pass
        yield
    assert fatal > 15


def restoring(source, store):
    shutil.rmtree(store, ignore_errors=True)
    if source.exists():
        shutil.copytree(source, store)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "fault"),
    [(None, Killed()), ({"n_o": None}, Killed()), ({"n_o": None}, OSError(errno.ENOSPC, "No space left on device"))],
)
def test_a_fault_at_each_write_of_creation_and_growth(tmp_path, store, monkeypatch, first, fault):
    clean = mc.run(built_in(15, **GROWN), tmp_path / "clean").load()
    if first:
        mc.run(built_in(**first), tmp_path / "first", part="1/2")
    run = partial(mc.run, built_in(15, **GROWN), store)
    for _ in after_a_fault_at_each_write(run, partial(restoring, tmp_path / "first", store), fault, monkeypatch):
        if store.exists():
            assert_finished_values_match(mc.open(store), clean)
            assert mc.verify(store) == {}
        assert_same(run(), clean)
        assert mc.verify(store) == {}
    assert not list(tmp_path.glob(".*"))


@pytest.mark.slow
def test_a_kill_at_each_write_of_a_migration_loses_nothing(tmp_path, store, monkeypatch):
    shutil.copytree(ROOT / "tests/stores/own_study", tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    Path("more.toml").write_text(Path("sweep.toml").read_text().replace("= 4\n", "= 6\n"))
    kept, clean = mc.open("sweep.zarr").load(), mc.run("more.toml", tmp_path / "clean").load()
    run = partial(mc.run, "more.toml", store, workers=1)
    for _ in after_a_fault_at_each_write(run, partial(restoring, Path("sweep.zarr"), store), Killed(), monkeypatch):
        for ds in (mc.open(store), xr.open_zarr(store)):
            assert_same(ds.isel(replication=slice(4)), kept)
        assert_same(run(), clean)
        assert_same(xr.open_zarr(store), clean)
        assert xr.open_zarr(store).mcengine_format == 2


def test_a_write_that_the_system_refuses(tmp_path, store):
    file = write_experiment(tmp_path, "def study(rng): return rng.random(10)", replications=10)
    mc.run(file, store)
    file = write_experiment(tmp_path, "def study(rng): return rng.random(10)", replications=20_000)
    errors = cli(
        "run",
        file,
        "--store",
        store,
        expect=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000,) * 2),
    ).stderr
    assert "Cannot write" in errors
    assert "Traceback" not in errors
    assert mc.verify(store) == {}
    assert_same(mc.run(file, store), mc.run(file, tmp_path / "clean"))


def test_a_writer_whose_lock_was_granted_twice_stops(store):
    def usurp(event):
        if event.finished:
            for scratch in store.glob("_mcengine/scratch-*"):
                shutil.rmtree(scratch)

    with pytest.raises(mc.SweepError, match="taken over"):
        mc.run(experiment(lambda rng: time.sleep(0.01) or 1, 10_000), store, callbacks=[usurp])


@pytest.mark.parametrize("array", ["rp", "rp_upper", "status"])
def test_a_second_writer_that_starts_during_a_save_is_never_written_over(tmp_path, store, monkeypatch, array):
    """The first has its bytes ready, and renames them only once the second has finished a larger sweep."""
    clean, rename, overtaken = mc.run(built_in(30), tmp_path / "clean"), Path.replace, []

    def overtake(scratch, target):
        if (
            target.parent.name == array
            and (store / "rp/zarr.json").exists()
            and target.name != "zarr.json"
            and not overtaken
        ):
            overtaken.append(target)
            mc.run(built_in(30), store)
        return rename(scratch, target)

    monkeypatch.setattr(filelock.FileLock, "acquire", lambda *_, **__: None)
    monkeypatch.setattr(Path, "replace", overtake)
    with pytest.raises(mc.SweepError, match="taken over"):
        mc.run(built_in(10), store)
    assert_same(mc.open(store), clean)
    assert mc.verify(store) == {}


def test_a_dataset_never_shows_the_numbers_of_a_later_store(store):
    kept = mc.run(built_in(), store)
    assert_same(mc.run(built_in(15), store).isel(replication=slice(10)), kept.compute())
    shutil.rmtree(store)
    mc.run(built_in(seed=2), store)
    with pytest.raises(mc.InputError, match="replaced by another store"):
        kept.rp.load()


@mc.study(block=1000, per_cell=lambda a: {"truth": a})
def large(rng, size, a, word):
    if rng.random() < 0.01:
        raise ValueError("unlucky")
    return {"x": rng.random(size), "y": rng.random(size)}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x80
    path.write_bytes(data)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "sweep.zarr"
    with pytest.warns(RuntimeWarning):
        mc.run(experiment(large, 100_000, a=[1, 2, 3], word="w"), path)
    return path


@pytest.mark.parametrize("harm", [flip_a_bit, lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize(
    ("file", "most"),
    [
        ("x/c.1.0", 100_000),
        ("truth/c.0", 3),
        ("status/c.0.0", 0),
        ("_mcengine/notes/c.0.0", 300_000),
        ("_mcengine/ledger", 300_000),
        ("zarr.json", 0),
        ("a/c.0", 0),
        ("word/c", 0),
        ("y/zarr.json", 0),
    ],
)
def test_verify_finds_damage_and_repair_recomputes_just_that(sound, store, harm, file, most):
    shutil.copytree(sound, store)
    harm(store / file)
    assert file in mc.verify(store)
    events = [mc.Progress(0, 0, 0)]
    assert mc.verify(store, repair=True, study=large, callbacks=[events.append])
    assert events[-1].finished <= most
    assert mc.verify(store) == {}
    assert_same(mc.open(store), mc.open(sound))
    assert mc.problems(store).equals(mc.problems(sound))


@pytest.mark.filterwarnings("ignore:.*replications failed")
def test_a_store_that_has_lost_the_engines_folder_and_its_status(sound, store):
    shutil.copytree(sound, store)
    shutil.rmtree(store / "_mcengine")
    (store / "status/c.0.0").unlink()
    assert mc.verify(store, repair=True, study=large)
    assert_same(mc.open(store), mc.open(sound))


def test_damage_is_never_read_as_results_or_written_over(store):
    mc.run(built_in(), store)
    flip_a_bit(store / "rp/c.0.0.0")
    with pytest.raises(ValueError, match="checksum"):
        xr.open_zarr(store).rp.load()
    assert "verify" in cli("show", store, expect=2).stderr
    assert "rp/c.0.0.0 fails its checksum" in cli("verify", store, expect=1).stdout
    (store / "rp/c.0.0.0").unlink()
    assert "verify" in cli("show", store, expect=2).stderr
    with pytest.raises(mc.InputError, match=r"rp/c\.0\.0\.0 is missing"):
        mc.run(built_in(20), store)
    cli("verify", store, "--repair")
    assert "sound" in cli("verify", store).stdout


def test_status_reads_no_results(store):
    mc.run(built_in(), store)
    for name in mc.status(store).variables:
        shutil.rmtree(store / name)
    assert mc.status(store).done == 20


@pytest.mark.parametrize("name", ["format_1", "estimation"])
def test_a_released_store_opens_whole_and_takes_no_numbers_of_a_later_study(store, name):
    shutil.copytree(ROOT / f"tests/stores/{name}.zarr", store)
    kept = mc.open(store).load()
    assert mc.verify(store) == {}
    assert (kept.status == 1).all()
    xr.testing.assert_equal(kept.estimate.variable, xr.open_zarr(store).estimate.variable)
    cell = {axis: kept[axis].values[0] for axis in kept.status.dims if axis != "replication"}
    for attempt in (lambda: mc.run(ROOT / f"tests/stores/{name}.toml", store), lambda: mc.replay(store, 0, **cell)):
        with pytest.raises(mc.InputError, match="version"):
            attempt()
    assert_same(mc.open(store), kept)


def test_the_studies_keep_the_released_numbers_whose_methods_have_not_changed(tmp_path):
    def both(name, variables, techniques):
        runs = mc.open(ROOT / f"tests/stores/{name}.zarr"), mc.run(ROOT / f"tests/stores/{name}.toml", tmp_path / name)
        return (ds[variables].sel(technique=techniques).reset_coords(drop=True) for ds in runs)

    xr.testing.assert_allclose(*both("format_1", ["estimate", "rp", "variance", "privacy"], ["GM", "EH"]), rtol=1e-9)
    xr.testing.assert_allclose(*both("format_1", ["rp_lower", "rp_upper"], "EH"), rtol=1e-9)
    xr.testing.assert_allclose(*both("estimation", ["ci_lower", "ci_upper"], ["warner", "decks"]), rtol=1e-6)
    unchanged = ["warner", "decks", "poisson", "double", "continuous"]
    xr.testing.assert_allclose(*both("estimation", ["estimate", "se", "protection"], unchanged), rtol=1e-6)


def test_a_newer_format_is_refused_by_name(store):
    mc.run(built_in(), store)
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"] |= {"mcengine_format": 99, "experiment": "unreadable"}
    (store / "zarr.json").write_text(json.dumps(root))
    before = contents(store)
    for use in (mc.open, mc.resume, mc.status, lambda path: mc.run(built_in(), path)):
        with pytest.raises(mc.InputError, match=r"store format 99.*Upgrade"):
            use(store)
    assert contents(store) == before


KILLED_STUDY = """
import time, mcengine as mc
@mc.study(shared="cut", block=50, per_cell=lambda a: {"truth": a})
def study(rng, size, a, cut):
    time.sleep(0.004)
    x = rng.normal(a, 1, size)
    if x[0] > a + 2.5:
        raise ValueError("far out")
    return {"x": x, "gap": x[:, None] - cut}
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*replications failed")
def test_200_kills_with_growth_parts_and_copies(tmp_path, store):
    stages = [
        ("a = [0, 1]\ncut = [0]", 4000),
        ("a = [2, 0, 1]\ncut = [0]", 9000),
        ("a = [0, 1, 2]\ncut = [1, 0, 2, 3, 4]", 10_000),
    ]
    files = [write_experiment(tmp_path, KILLED_STUDY, grid, count, name=f"stage{count}") for grid, count in stages]
    began = time.monotonic()
    cli("run", files[0], "--store", tmp_path / "clean", "--dry-run")
    start_up = time.monotonic() - began
    cli("run", files[-1], "--store", tmp_path / "clean", expect=1)
    clean, rng, kills = mc.open(tmp_path / "clean").load(), random.Random(1), 0
    copy, unsound = tmp_path / "copy.zarr", 0
    while kills < 200:
        shutil.rmtree(store, ignore_errors=True)
        for file in files:
            for attempt in itertools.count():
                before = last_commit(store)
                ways = rng.choice([[[]], [[]], [["--part", f"{k}/2"] for k in (1, 2)], [[], ["--part", "2/3"]]])
                runs = [start("run", file, "--store", store, *way, command=MINIATURE_COMMAND) for way in ways]
                while runs[0].poll() is None and last_commit(store) == before and not (attempt > 1 and len(runs) > 1):
                    time.sleep(0.0005)
                # The first kills aim at creation and growth, which take a few milliseconds.
                pause = rng.uniform(0, 0.05 if attempt < 2 else start_up * (len(runs) > 1) + 0.1 * attempt)
                is_copied = attempt > 1 and copy_slowly(store, copy, partial(time.sleep, pause / 100))
                time.sleep(pause)
                for run in runs:
                    run.kill()
                    assert "Traceback" not in run.communicate()[1]
                    kills += run.returncode < 0
                if store.exists():
                    assert check_copy(store, clean)
                if is_copied and not check_copy(copy, clean) and (unsound := unsound + 1) <= 3:
                    mc.verify(copy, repair=True)
                    assert_same(mc.run(files[-1], copy), clean)
                if ways == [[]] and runs[0].returncode >= 0:
                    break
        assert_same(mc.open(store), clean)
        assert_same(xr.open_zarr(store), clean)
        assert mc.problems(store).equals(mc.problems(tmp_path / "clean").sort_values("a", ignore_index=True))
    assert unsound


def last_commit(store):
    try:
        return (store / "_mcengine/ledger").read_bytes()
    except FileNotFoundError:
        return any(store.parent.glob(f".{store.name}.creating-*"))
