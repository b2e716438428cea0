"""A backup takes each file at another moment. Real runs are recorded, and copies are made from their moments."""

import os
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest
from miniature import check_copy
from sweeps import assert_same, experiment

import mcengine as mc

pytestmark = pytest.mark.filterwarnings("ignore:.*replications failed")


@mc.study(shared="cut", per_cell=lambda a: {"truth": a}, dims={"rare": "word"})
def study(rng, a, cut):
    if (x := rng.random()) < 0.05:
        raise ValueError("unlucky")
    late = {"rare": pd.Series({f"w{int(x * 1000) % 12}": x})} if x > 0.9 else {}
    return {"x": x, "is_high": x > 0.5, "gap": x - cut} | late


def history(store):
    mc.run(experiment(study, 30, a=[1, 2], cut=[0]), store, batch_seconds=0)
    final = experiment(study, 200, a=[3, 1, 2], cut=[0, 1])
    mc.run(final, store, part=(1, 2), batch_seconds=1e-3)
    return mc.run(final, store, batch_seconds=1e-3).load()


@pytest.mark.parametrize(("copies", "repairs"), [(12, 1), pytest.param(150, 8, marks=pytest.mark.slow)])
def test_a_copy_is_true_or_is_found_out_and_mended(tmp_path, store, miniature, monkeypatch, copies, repairs):
    moments, rename = [], os.replace

    def recording(draft, target):
        rename(draft, target)
        if store in Path(target).parents:
            files = (path for path in store.rglob("*") if path.is_file() and "partial" not in path.name)
            moments.append({path.relative_to(store): path.read_bytes() for path in files})

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", recording)
        whole = history(store)
    rng, copy, outcomes = random.Random(1), tmp_path / "copy.zarr", []
    # Most copies are sound, and how a run is cut into moments varies, so go on until there has been one of each kind.
    while len(outcomes) < copies or (len(set(outcomes)) < 2 and len(outcomes) < 300):
        first = rng.randrange(len(moments))
        during = moments[first : first + rng.choice([1, 5, 30, len(moments)])]
        shutil.rmtree(copy, ignore_errors=True)
        for name in sorted(set().union(*during)):
            if (data := rng.choice(during).get(name)) is not None:
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                (copy / name).write_bytes(data)
        outcomes.append(is_sound := check_copy(copy, whole))
        assert is_sound or len(during) > 1
        if outcomes.count(is_sound) <= repairs:
            mc.verify(copy, repair=True, study=study)
            assert check_copy(copy, whole)
            assert_same(mc.run(experiment(study, 200, a=[3, 1, 2], cut=[0, 1]), copy), whole)
    assert set(outcomes) == {True, False}


def test_a_copy_that_lacks_the_segment_with_a_cells_own_values(tmp_path, store, miniature, monkeypatch):
    monkeypatch.setattr("mcengine.store.writer.Writer._MERGED_AT", 1000)
    monkeypatch.setattr("mcengine.store.writer._LARGE_SEGMENT", 1)
    sweep = experiment(study, 6, a=[1], cut=0)
    mc.run(sweep, store, part="1/1", batch_seconds=0, workers=1)
    min((store / "_mcengine/segments").iterdir(), key=lambda path: path.stat().st_mtime_ns).unlink()
    whole = mc.run(sweep, tmp_path / "whole").load()
    assert check_copy(store, whole)
    assert_same(mc.run(sweep, store), whole)
