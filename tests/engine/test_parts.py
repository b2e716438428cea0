import os
import shutil
import signal
import time

import filelock
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sweeps import assert_same, built_in, cli, experiment, start, trial, write_experiment

import mcengine as mc
from mcengine.api import sweeps as api
from mcengine.engine.parts import share_of
from mcengine.experiment.span_set import SpanSet
from mcengine.store.reader import Reader


def computed(sweep, store, **options):
    return api.finish(api.planned(sweep, store, **options), progress=False)


def shares(sweep, parts):
    planned = api.planned(sweep, "unused.zarr")
    for number in range(1, parts + 1):
        vars(planned)["options"] = planned.options.model_copy(update={"part": (number, parts)})
        yield share_of(planned) & SpanSet.before(planned.record.wanted())


@given(st.integers(1, 30), st.integers(1, 500), st.integers(1, 12))
def test_shares_cover_everything_once_and_are_equal_in_each_cell_and_in_all(cells, replications, parts):
    found = list(shares(experiment(trial, replications, n=range(1, cells + 1)), parts))
    counts = np.array([share.counts(cells) for share in found])
    assert counts.sum() == SpanSet.union(found).size == cells * replications
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


def test_no_part_gets_all_the_cells_at_one_end_of_an_axis():
    heavy = [
        np.sum(share.cells() % 4 == 3) for share in shares(experiment(trial, 1, mu=range(400), n=[1, 2, 3, 999]), 4)
    ]
    assert np.ptp(heavy) < 50  # about six standard errors of a random deal


def test_parts_share_what_a_pilot_has_left_and_need_no_lock(tmp_path, store):
    mc.run(built_in(10), store)
    counts = [computed(built_in(40), store, part="1/3")]
    with filelock.FileLock(store / "_mcengine/lock"):
        counts += [computed(built_in(40), store, part=part) for part in ("3/3", "3/3", (2, 3))]
    assert counts == [20, 20, 0, 20]
    assert (mc.status(store).done, mc.status(store).ungathered) == (80, 60)
    assert_same(kept := mc.open(store), whole := mc.run(built_in(40), tmp_path / "whole"))
    assert (xr.open_zarr(store).status == 1).sum() == 20
    unread = mc.open(store)
    assert computed(built_in(40), store) == 0
    for ds in (xr.open_zarr(store), unread, kept):
        assert_same(ds, whole)
    assert not any((store / "_mcengine/segments").iterdir())


def labelled(rng, n, twin=0):
    if (x := rng.random()) < 0.2:
        raise ValueError("unlucky")
    return {"x": x, "counts": pd.Series(rng.integers(9, size=n)).value_counts()}


@pytest.mark.filterwarnings("ignore:.*replications failed")
def test_parts_that_overlap_and_meet_labels_in_other_orders(tmp_path, store):
    sweep = experiment(labelled, 12, n=[1, 3], kind={"a": {}, "b": {}})
    whole = mc.run(sweep, tmp_path / "whole")
    computed(sweep, store, part="1/1000")
    shutil.copytree(store, tmp_path / "other")
    assert computed(sweep, store, part="1/2") in (11, 12)
    computed(sweep, tmp_path / "other", part="1/3")
    shutil.copytree(tmp_path / "other/_mcengine/segments", store / "_mcengine/segments", dirs_exist_ok=True)
    computed(sweep, store, part="2/2")
    for _ in range(2):
        assert_same(mc.open(store), whole)
        assert mc.problems(store).equals(mc.problems(tmp_path / "whole"))
        assert computed(sweep, store) == 0


def test_a_reader_finds_what_was_gathered_after_it_looked(tmp_path, store):
    """As `reuse` and a part's replays do. These segments are too large to be read with their headers."""
    sweep = experiment(lambda rng: rng.random(5000), 8)
    computed(sweep, store, part="1/2")
    reader = Reader.at(store)
    whole = mc.run(sweep, store).value.load()
    assert reader.done.size == 4
    for result in reader.read(list(reader.done)):
        np.testing.assert_array_equal(result.outputs["value"][1], whole[result.start : result.stop])


def test_a_dataset_outlives_a_wider_shared_axis(store):
    kept = mc.run(built_in(), store)
    expected = kept.compute()
    mc.run(built_in(epsilon=[0.1]), store)
    assert_same(kept, expected)


def test_with_precision_parts_take_whole_cells(tmp_path, store):
    sweep = experiment(trial, 300, n=[1, 5, 6], precision={"of": "estimate", "mcse": 0.04})
    assert all(computed(sweep, store, part=(number, 2)) for number in (1, 2))
    assert mc.status(store).capped == [{"n": 1}]
    assert computed(sweep, store) == 0
    assert_same(xr.open_zarr(store), mc.run(sweep, tmp_path / "whole"))


@pytest.mark.parametrize("part", ["0/4", "5/4", "3", "1/0", "a/b", 2, (1.5, 2)])
def test_a_part_that_is_none_is_refused(store, part):
    with pytest.raises(mc.InputError, match="K from 1 to N"):
        mc.run(built_in(), store, part=part)


@pytest.mark.slow
def test_a_file_that_a_part_has_read_is_remembered(tmp_path, store):
    (tmp_path / "shift.txt").write_text("1")
    file = write_experiment(tmp_path, "def study(rng): return rng.random() + float(open('shift' + '.txt'[:4]).read())")
    cli("run", file, "--store", store, "--part", "1/2", cwd=tmp_path)
    (tmp_path / "shift.txt").write_text("2")
    for options in (["--part", "2/2"], []):
        assert "shift.txt" in cli("run", file, "--store", store, *options, cwd=tmp_path, expect=2).stderr


@pytest.mark.slow
def test_parts_that_run_together_on_different_copies_of_a_file(tmp_path, store):
    code = """import os, time
def study(rng):
    while not os.path.exists(os.environ["GATE"]): time.sleep(0.05)
    return rng.random() + float(open("tfihs"[::-1]).read())"""
    parts = []
    for number in (1, 2):
        (node := tmp_path / str(number)).mkdir()
        (node / "shift").write_text(str(100 * number))
        gate = {"env": os.environ | {"GATE": str(tmp_path / "go")}, "cwd": node}
        file = write_experiment(node, code)
        parts.append(start("run", file, "--store", store, "--part", f"{number}/2", **gate))
        parts[-1].stderr.readline()
    parts[1].send_signal(signal.SIGSTOP)
    (tmp_path / "go").touch()
    assert parts[0].wait(60) == 0
    parts[1].send_signal(signal.SIGCONT)
    assert "another copy of shift" in parts[1].communicate(timeout=60)[1]
    parts[0].communicate()
    assert (mc.open(store).value < 101).sum() == mc.status(store).done == 10


@pytest.mark.filterwarnings("ignore:.*replications failed")
def test_each_part_retries_only_its_own_failures(store):
    sweep = experiment(lambda rng: 1 / int(rng.integers(2)), 40)
    failed = (mc.run(sweep, store).status == 2).sum().compute()
    assert sum(computed(sweep, store, part=(number, 2), retry_failed=True) for number in (1, 2)) == failed
    assert (mc.status(store).failed, mc.status(store).pending) == (failed, 0)


@pytest.mark.slow
def test_a_part_of_older_code_is_never_mixed_in(tmp_path, store):
    slow = "import os, time\ndef study(rng):\n    while not os.path.exists('go'): time.sleep(0.05)\n    return 1 + rng.random()"
    file = write_experiment(tmp_path, slow)
    part = start("run", file, "--store", store, "--part", "1/2", cwd=tmp_path)
    part.stderr.readline()
    write_experiment(tmp_path, "def study(rng): return rng.random()")
    cli("run", file, "--store", store, "--part", "2/2", cwd=tmp_path)
    (tmp_path / "go").touch()
    assert "do not count" in part.communicate(timeout=60)[1]
    assert mc.open(store).value.count() == 10
    assert mc.run(file, store).value.max() < 1


@pytest.mark.slow
def test_parts_that_start_together_make_one_store(tmp_path, store):
    file = write_experiment(tmp_path, "def study(rng, n): return rng.random()", "n = [1, 2]", 300)
    parts = [start("run", file, "--store", store, "--part", f"{k}/6", "--workers", 1) for k in range(1, 7)]
    for part in parts:
        assert "Computed 100 replications" in part.communicate(timeout=120)[0]
    assert "Not gathered:  600" in cli("status", store).stdout
    assert_same(mc.run(file, store), mc.run(file, tmp_path / "whole"))


def sleepy(rng, seconds):
    time.sleep(seconds)
    return rng.random()


def test_cells_advance_evenly(store):
    def stop(event):
        if event.finished >= 100:
            raise mc.Interrupted

    with pytest.raises(mc.Interrupted):
        mc.run(
            experiment(sleepy, 10_000, seconds=np.linspace(0.005, 0.02, 10)),
            store,
            callbacks=[stop],
            workers=4,
            batch_seconds=0.02,
        )
    counts = mc.open(store).value.count("replication").values
    assert 7 <= counts.min() <= counts.max() <= 14
