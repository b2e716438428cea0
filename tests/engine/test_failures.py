import json
import os
import shutil
import signal
import time
import warnings

import numpy as np
import psutil
import pytest
from sweeps import assert_same, cli, done, experiment, start, wait_until, write_experiment

import mcengine as mc

pytestmark = pytest.mark.filterwarnings("ignore:.*replications failed")

BUGGY = "def study(rng, n):\n    x = rng.random()\n    if x < 0.2 and n == 2:\n        raise ValueError('too small')\n    return x\n"
FIXED = "def study(rng, n):\n    return rng.random()\n"


@pytest.fixture(scope="module")
def draws(tmp_path_factory):
    """The first uniform number of each replication, for n = 1 and n = 2."""
    store = tmp_path_factory.mktemp("draws") / "sweep.zarr"
    return mc.run(experiment(lambda rng, n: rng.random(), 200, n=[1, 2]), store).value.load()


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """A store in which some replications failed, and what the run printed."""
    folder = tmp_path_factory.mktemp("failed")
    file = write_experiment(folder, BUGGY, "n = [1, 2]", 200)
    return folder / "sweep.zarr", cli("run", file, "--store", folder / "sweep.zarr", expect=1).stdout


@pytest.fixture(scope="module")
def fails(draws):
    return (draws < 0.2) & (draws.n == 2)


def test_a_failure_is_marked_and_harms_no_other_replication(failed, draws, fails):
    ds = mc.open(failed[0])
    assert ((ds.status == 2) == fails).all()
    assert ds.value.equals(draws.where(~fails))


def test_problems_give_the_first_failure_and_its_traceback(failed, fails):
    (problem,) = mc.problems(failed[0]).itertuples()
    assert (problem.n, problem.first_replication) == (2, np.argmax(fails.values[1]))
    assert problem.traceback == "  File \"study.py\", line 4, in study\n    raise ValueError('too small')\n"


def test_commands_count_the_failures(failed, fails):
    store, printed = failed
    assert f"{int(fails.sum())} × failure: ValueError: too small" in printed
    assert f"{int(fails.sum())} failed" in cli("show", store).stdout


def test_a_replay_shows_the_first_failure(failed):
    assert "line 4, in study" in cli("replay", failed[0], expect=1).stderr


def test_failures_do_not_run_again_unasked(failed):
    assert "Nothing to compute" in cli("resume", failed[0], expect=1).stdout


def test_after_a_fix_only_the_failures_run_again(failed, tmp_path, store, draws, fails):
    shutil.copytree(failed[0], store)
    write_experiment(tmp_path, FIXED)
    assert mc.replay(store) == {"value": draws.values[1, np.argmax(fails.values[1])]}
    cli("resume", store, "--retry-failed", expect=2)
    result = cli("resume", store, "--retry-failed", "--accept-code-change", "--json")
    assert json.loads(result.stdout)["computed"] == fails.sum()
    assert mc.open(store).value.equals(draws)
    assert mc.problems(store).empty


def test_warnings_are_counted_once_through_resume_and_growth(store, draws):
    @mc.study(shared="k")
    def study(rng, n, k):
        for _ in range(n if rng.random() < 0.5 else 0):
            warnings.warn("careful", stacklevel=1)
        return k

    mc.run(experiment(study, 50, n=[1, 2], k=[1]), store)
    mc.run(experiment(study, 200, n=[1, 2], k=[1, 2]), store)
    problems = mc.problems(store)
    assert set(problems.message) == {"UserWarning: careful"}
    assert problems["count"].tolist() == ((draws < 0.5).sum("replication") * draws.n).values.tolist()


def test_python_hears_of_failures(store):
    with pytest.warns(RuntimeWarning, match="3 replications failed"):
        mc.run(experiment(lambda rng: 1 / 0, 3), store)


def test_messages_that_all_differ_do_not_fill_the_store(store):
    def study(rng):
        if (x := rng.random()) < 0.5:
            raise ValueError(f"bad x = {x}")
        return x

    mc.run(experiment(study, 10_000), store)
    problems = mc.problems(store)
    assert problems["count"].sum() == mc.status(store).failed
    assert len(problems) < 1010


def test_fail_fast(tmp_path, store):
    file = write_experiment(tmp_path, BUGGY, "n = [2]", 10**6)
    errors = cli("run", file, "--store", store, "--fail-fast", expect=1).stderr
    assert "ValueError: too small" in errors
    assert mc.status(store).failed == 1


def test_a_study_that_fails_everywhere_stops_and_needs_no_flag_once_fixed(tmp_path, store):
    file = write_experiment(tmp_path, "def study(rng, n): return rgn", "n = [1, 2]", 20_000)
    with pytest.raises(mc.SweepError, match=r"(?s)Stopped early.*NameError"):
        mc.run(file, store)
    assert mc.status(store).failed < 200
    write_experiment(tmp_path, FIXED, "n = [1, 2]", 20_000)
    assert (mc.run(file, store).status == 1).all()


def test_a_first_cell_that_always_fails_does_not_stop_the_others(store):
    mc.run(experiment(lambda rng, n: 1 / n, 500, n=[0, 1]), store)
    assert (mc.status(store).failed, mc.status(store).done) == (500, 500)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "killed by SIGKILL"),
        (lambda: os._exit(3), "exited with status 3"),
        (lambda: time.sleep(1000), "TimeLimit"),
        (lambda: 9**9**9, "TimeLimit"),  # holds the GIL
    ],
)
def test_a_replication_that_kills_or_hangs_its_worker_is_isolated(store, draws, harm, message):
    threshold = float(np.sort(draws, axis=None)[3])

    def study(rng, n):
        return harm() if (x := rng.random()) < threshold else x

    ds = mc.run(experiment(study, 200, n=[1, 2]), store, time_limit=0.5)
    assert ((ds.status == 2) == (draws < threshold)).all()
    assert ds.value.equals(draws.where(draws >= threshold))
    assert mc.problems(store).message.str.contains(message).all()


@pytest.mark.slow
def test_a_worker_killed_from_outside_fails_nothing(tmp_path, store):
    file = write_experiment(
        tmp_path, "import time\ndef study(rng): return time.sleep(0.005) or rng.random()", replications=1200
    )
    process = start("run", file, "--store", store, "--workers", 2)
    wait_until(lambda: done(store))
    psutil.Process(process.pid).children()[0].kill()
    process.communicate(timeout=120)
    assert process.returncode == 0
    assert_same(mc.open(store), mc.run(experiment(lambda rng: rng.random(), 1200), tmp_path / "clean"))


def test_an_exception_in_a_batch_is_traced_to_its_rows(store):
    class Picky(mc.Cell):
        def run(self, streams):
            if 13 in streams.rows:
                raise ArithmeticError
            return mc.Rows({"row": ((), np.array(streams.rows))})

    class Numbers(mc.Study):
        def parameters(self, given):
            return {}

        def cell(self, parameters, shared):
            return Picky()

    ds = mc.run(experiment(Numbers, 300), store)
    assert ds.row.equals(ds.replication.where(ds.replication != 13))


def test_replay_needs_one_cell(store):
    mc.run(experiment(n=[1, 2]), store)
    assert mc.replay(store, 7, n=2)["estimate"] == mc.open(store).estimate.sel(n=2, replication=7)
    for arguments, message in [
        ({}, "No replication has failed"),
        ({"replication": 1}, "value for n"),
        ({"replication": 99, "n": 1}, "0 to 19"),
    ]:
        with pytest.raises(mc.InputError, match=message):
            mc.replay(store, **arguments)
