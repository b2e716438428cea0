"""Real signals to real processes."""

import os
import random
import signal
import time

import psutil
import pytest
from sweeps import (
    ROOT,
    assert_finished_values_match,
    assert_same,
    built_in,
    cli,
    done,
    start,
    wait_until,
    write_experiment,
)

import mcengine as mc

SLOW = "import time\ndef study(rng, n):\n    time.sleep(0.004)\n    return rng.normal(size=n).mean()\n"


@pytest.fixture
def running(tmp_path, store):
    """A long run that has saved its first results."""
    process = start(
        "run",
        write_experiment(tmp_path, SLOW, "n = [2, 3]", 100_000),
        "--store",
        store,
        start_new_session=True,
    )
    wait_until(lambda: done(store))
    yield process
    process.kill()
    process.communicate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_what_has_finished_and_says_how_to_go_on(running, store, number):
    saved = done(store)
    wait_until(lambda: done(store) > saved)
    saved = done(store)
    time.sleep(0.85)  # longer than a batch, and shorter than the time between two saves
    os.killpg(running.pid, number)  # a terminal and Slurm both signal the workers too
    _, errors = running.communicate(timeout=30)
    assert running.returncode == 1
    assert f"mcengine resume {store}" in errors
    assert "Traceback" not in errors
    assert done(store) > saved
    assert mc.status(store).failed == 0


def test_max_time_counts_while_a_large_grid_is_checked(store):
    with pytest.raises(mc.SweepError, match="max_time"):
        mc.run(built_in(mu_x=range(1, 5000)), store, max_time=0.001)
    assert not store.exists()


def test_a_second_writer_is_refused_and_a_reader_is_not(running, store):
    assert "Another run is writing" in cli("resume", store, expect=2).stderr
    assert "Another run is writing" in cli("verify", store, "--repair", expect=2).stderr
    ds = mc.open(store)
    is_done = (ds.status == 1).load()
    assert 0 < is_done.sum() == ds.value.where(is_done).count()
    assert "pending" in cli("show", store).stdout


def test_no_socket_is_opened_and_workers_die_with_the_driver(running):
    driver = psutil.Process(running.pid)
    workers = driver.children(recursive=True)
    assert workers
    assert not [connection for process in (driver, *workers) for connection in process.net_connections("all")]
    running.kill()
    wait_until(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers), 20)


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_a_long_kernel(tmp_path, store):
    file = tmp_path / "long.toml"
    file.write_text((ROOT / "experiments/paper/table_6.toml").read_text().replace("n_o = 20", "n_o = 1e12"))
    process = start("run", file, "--store", store)
    assert "replications" in process.stderr.readline()
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == 1


@pytest.mark.slow
def test_kills_at_random_moments_end_like_a_clean_run(tmp_path, store):
    file = tmp_path / "compare.toml"
    file.write_text((ROOT / "experiments/compare_techniques.toml").read_text().replace("= 100\n", "= 500\n"))
    clean, rng, progress = mc.run(file, tmp_path / "clean").load(), random.Random(1), []
    for _ in range(4):
        process = start("run", file, "--store", store)
        process.stderr.readline()
        time.sleep(rng.uniform(0.3, 1.8))
        process.kill()
        process.communicate()
        assert_finished_values_match(mc.open(store), clean)
        progress.append(done(store))
    assert progress == sorted(progress)
    cli("run", file, "--store", store)
    assert_same(mc.open(store), clean)
