import errno
import itertools
import json
import random
import resource
import shutil
import time
from pathlib import Path

import filelock
import pytest
import xarray as xr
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
from mcengine.store.local import LocalFiles

GROWN = {"n": [10, 20, 15], "epsilon": [0.2, 0.5, 0.3, 0.4, 0.1], "n_o": [40, 9]}


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("fault", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize("first", [None, {"n_o": None}])
def test_a_fault_at_each_write_of_creation_and_growth(tmp_path, store, monkeypatch, first, fault):
    clean = mc.run(built_in(15, **GROWN), tmp_path / "clean").load()
    if first:
        mc.run(built_in(**first), tmp_path / "first")
    write = LocalFiles.write
    for fatal in itertools.count():
        shutil.rmtree(store, ignore_errors=True)
        if first:
            shutil.copytree(tmp_path / "first", store)
        writes = itertools.count()

        def failing(*arguments, writes=writes, fatal=fatal):
            if next(writes) >= fatal:
                raise fault
            write(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(LocalFiles, "write", failing)
            try:
                mc.run(built_in(15, **GROWN), store)
                break
            except (Killed, mc.SweepError, mc.InputError):
                pass
        if store.exists():
            assert_finished_values_match(mc.open(store), clean)
        assert_same(mc.run(built_in(15, **GROWN), store), clean)
        assert mc.verify(store) == {}
    assert fatal > 20
    assert not list(tmp_path.glob(".*"))


def test_an_interrupted_growth_leaves_no_trace_in_a_different_one(tmp_path, store, monkeypatch):
    mc.run(built_in(), store)
    write = LocalFiles.write

    def failing(files, key, data):
        if key == "zarr.json":
            raise Killed
        write(files, key, data)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(LocalFiles, "write", failing)
        mc.run(built_in(40, n=[30, 40]), store)
    assert_same(mc.run(built_in(12, n=[10, 20, 50]), store), mc.run(built_in(12, n=[10, 20, 50]), tmp_path / "clean"))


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
    owner = store / "_mcengine/owner"

    def usurper(rng):
        owner.write_text("another")
        return time.sleep(0.01) or 1

    with pytest.raises(mc.SweepError, match="taken over"):
        mc.run(experiment(usurper, 10_000), store)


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
        ("status/c.0.0", 300_000),
        ("_mcengine/notes/c.0.0", 300_000),
        ("_mcengine/notes/table.json", 300_000),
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
def test_200_kills_growth_included(tmp_path, store):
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
    while kills < 200:
        shutil.rmtree(store, ignore_errors=True)
        for file in files:
            for attempt in itertools.count():
                before = (
                    store.exists() and (store / "_mcengine/owner").exists() and (store / "_mcengine/owner").read_text()
                )
                process = start("run", file, "--store", store)
                if attempt < 3:  # aim at creation and growth, which take a few milliseconds
                    while process.poll() is None and not has_begun_writing(store, before):
                        time.sleep(0.0005)
                    time.sleep(rng.uniform(0, 0.02))
                else:
                    time.sleep(rng.uniform(0, start_up + 0.5 * attempt))
                process.kill()
                process.communicate()
                if store.exists():
                    assert_finished_values_match(mc.open(store), clean)
                if process.returncode >= 0:
                    break
                kills += 1
        assert_same(mc.open(store), clean)
        assert mc.problems(store).equals(mc.problems(tmp_path / "clean").sort_values("a", ignore_index=True))
        assert mc.verify(store) == {}


def has_begun_writing(store, owner_before):
    if not store.exists():
        return any(store.parent.glob(f".{store.name}.creating-*"))
    owner = store / "_mcengine/owner"
    return owner.exists() and owner.read_text() != owner_before
