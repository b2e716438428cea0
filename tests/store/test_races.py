"""A run may write between any two of a reader's requests. Real runs are recorded, and played back at random speeds."""

import collections
import itertools
import random
import shutil

import numpy as np
import obstore
import pytest
from sweeps import assert_same, experiment

import mcengine as mc
from mcengine.store import lease, remote
from mcengine.store.local import LocalFiles
from mcengine.store.locations import files_at
from mcengine.store.reader import Reader

URL = "s3://bucket/sweep.zarr"


class Bucket:
    """An object store in memory that keeps each state it has been in."""

    def __init__(self):
        self.live, self.states, self.schedule = obstore.store.MemoryStore(), [obstore.store.MemoryStore()], None

    def get(self, key, **options):
        return self._seen().get(key, **options)

    def list(self, *folder, **options):
        return self._seen().list(*folder, **options)

    def put(self, *arguments, **options):
        version = self.live.put(*arguments, **options)
        self._keep()
        return version

    def delete(self, key):
        self.live.delete(key)
        self._keep()

    def playbacks(self, count, first=0):
        rng = random.Random(1)

        def schedule():
            moment, pace = rng.randrange(first, len(self.states)), rng.choice([0.05, 0.3, 0.8])
            while True:
                yield self.states[min(moment, len(self.states) - 1)]
                if rng.random() < pace:
                    moment += rng.choice([1, 2, rng.randrange(len(self.states))])

        for number in range(count):
            self.schedule = schedule()
            yield number

    def _seen(self):
        return next(self.schedule) if self.schedule else self.live

    def _keep(self):
        state = obstore.store.MemoryStore()
        for entry in self.live.list().collect():
            state.put(entry["path"], self.live.get(entry["path"]).bytes())
        self.states.append(state)


@pytest.fixture
def bucket(monkeypatch):
    bucket = Bucket()
    monkeypatch.setattr(obstore.store, "from_url", lambda *_, **__: bucket)
    monkeypatch.setattr(remote.RemoteFiles, "map", lambda _, function, items: list(map(function, items)))
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 600)
    return bucket


def keys(state):
    return {entry["path"] for entry in state.list().collect()}


def pending_or_absent(store):
    try:
        return mc.status(store).pending
    except mc.InputError as error:
        return "absent" if "There is no store" in str(error) else str(error)


def unlucky(rng, n):
    if (x := rng.random()) < 0.2:
        raise ValueError(f"unlucky at {x}")
    return n + x


def test_a_store_that_is_being_created_or_discarded_is_there_or_is_not(bucket):
    with pytest.raises(mc.InputError, match="returned None"):
        mc.run(experiment(lambda rng: None), URL)
    assert {pending_or_absent(URL) for _ in bucket.playbacks(2000)} == {20, "absent"}


def test_a_store_that_has_been_seen_stays(bucket):
    mc.run(experiment(n=5), URL)
    seen = collections.Counter(
        (files_at(URL).is_vacant(), pending_or_absent(URL) == "absent") for _ in bucket.playbacks(2000)
    )
    assert set(seen) == {(True, True), (True, False), (False, False)}


def test_a_local_store_that_appears_while_it_is_looked_for(tmp_path, store, monkeypatch):
    mc.run(experiment(n=5), draft := tmp_path / "draft")
    read = LocalFiles.read

    def read_and_appear(*arguments):
        data = read(*arguments)
        if draft.exists():
            draft.rename(store)
        return data

    monkeypatch.setattr(LocalFiles, "read", read_and_appear)
    assert pending_or_absent(store) == 0


def test_a_local_store_that_is_discarded_goes_in_one_step(store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(mc.InputError, match="returned None"):
        patch.setattr(shutil, "rmtree", lambda path, **_: (path / "zarr.json").unlink())  # as far as a kill lets it get
        mc.run(experiment(lambda rng: None), store)
    assert pending_or_absent(store) == "absent"
    mc.run(experiment(n=5), store)
    assert list(store.parent.iterdir()) == [store]


@pytest.mark.filterwarnings("ignore:.*replications failed")
def test_results_that_are_being_saved_merged_or_folded_are_not_taken_for_damage(bucket, miniature):
    mc.run(experiment(unlucky, 10, n=[1, 2]), URL, part="1/2", batch_seconds=0)
    first = next(moment for moment, state in enumerate(bucket.states) if "zarr.json" in keys(state)) + 1
    whole = mc.run(experiment(unlucky, 10, n=[1, 2]), URL, batch_seconds=0).load()
    for _ in bucket.playbacks(150, first):
        assert mc.verify(URL) == {}
    for _ in bucket.playbacks(150, first):
        store = Reader.at(URL)
        for result in store.read(list(store.done)):
            np.testing.assert_array_equal(
                result.outputs["value"][1], whole.value.data[result.position, result.start : result.stop]
            )


def test_a_growth_that_ends_during_a_check_is_not_taken_for_damage(bucket):
    mc.run(experiment(n=[5, 6]), URL)
    before = bucket.states[-1]
    mc.run(experiment(n=[5, 6, 7]), URL)
    bucket.schedule = (bucket.live if request else before for request in range(1000))
    assert mc.verify(URL) == {}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*replications failed")
def test_reuse_of_a_running_store_copies_no_gaps(bucket, tmp_path, miniature):
    grid = {"n": list(range(48))}
    mc.run(experiment(unlucky, 20, where="n == 0", **grid), URL)
    mc.run(experiment(unlucky, 10, **grid), URL)
    before = bucket.states[-1]
    whole, problems = mc.run(experiment(unlucky, 20, **grid), URL).load(), mc.problems(URL)
    for turn in itertools.count(0, 3):
        requests = itertools.count()
        bucket.schedule = (before if request < turn else bucket.live for request in requests)
        assert_same(mc.run(experiment(unlucky, 20, **grid), tmp_path / str(turn), reuse=URL), whole)
        assert mc.problems(tmp_path / str(turn)).equals(problems)
        if next(requests) <= turn:
            break
    assert turn > 8


def test_a_writer_past_its_lease_asks_before_it_writes(bucket, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.05)
    sleeper, successor = files_at(URL), files_at(URL)
    sleeper.lock()
    successor.lock()
    successor.write("a", b"new")
    with pytest.raises(mc.SweepError, match="taken over"):
        sleeper.write("a", b"old")
    assert successor.read("a") == b"new"
    sleeper.unlock()
    successor.unlock()
