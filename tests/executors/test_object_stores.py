import signal
import sys
import urllib.request

import pytest
import xarray as xr
from clusters import free_port
from sweeps import COMMAND, assert_finished_values_match, assert_same, built_in, cli, experiment, wait_until

import mcengine as mc
from mcengine.store.locations import files_at

STORE = "s3://bucket/sweeps/one.zarr"


@pytest.fixture
def s3(processes, monkeypatch):
    endpoint = f"http://127.0.0.1:{free_port()}"
    settings = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "REGION": "us-east-1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    server = processes.start(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", endpoint.rpartition(":")[2])
    wait_until(lambda: "Running on" in server.log())
    urllib.request.urlopen(urllib.request.Request(f"{endpoint}/bucket", method="PUT"))
    return server


def done():
    return 0 if files_at(STORE).is_vacant() else mc.status(STORE).done


@pytest.mark.slow
def test_a_second_driver_is_refused_and_a_killed_one_resumes(s3, processes, sleepy, tmp_path):
    file, local = sleepy(40)
    driver = processes.start(*COMMAND, "run", file, "--store", STORE)
    wait_until(done)
    assert "Another run is writing" in cli("run", file, "--store", STORE, expect=2).stderr
    driver.kill()
    assert_finished_values_match(mc.open(STORE), local)
    assert "mcengine resume" in cli("status", STORE).stdout
    cli("resume", STORE, cwd=tmp_path)
    assert_same(mc.open(STORE), local)
    assert mc.verify(STORE) == {}


@pytest.mark.slow
def test_a_driver_that_wakes_after_its_lease_overwrites_nothing(s3, processes, sleepy):
    file, local = sleepy(20)
    sleeper = processes.start(*COMMAND, "run", file, "--store", STORE)
    wait_until(done)
    sleeper.send_signal(signal.SIGSTOP)
    cli("run", file, "--store", STORE)
    sleeper.send_signal(signal.SIGCONT)
    assert sleeper.wait(60) == 1
    assert "taken over" in sleeper.log()
    assert_same(mc.open(STORE), local)


@pytest.mark.slow
def test_growth_reuse_and_plain_xarray(s3, tmp_path):
    import obstore
    import zarr

    mc.run(built_in(), STORE)
    grown = mc.run(built_in(20, n=[10, 20, 30]), STORE)
    assert_same(grown, mc.run(built_in(20, n=[10, 20, 30]), tmp_path / "local", reuse=STORE))
    plain = zarr.storage.ObjectStore(obstore.store.from_url(STORE, client_options={"allow_http": True}), read_only=True)
    assert_same(grown, xr.open_zarr(plain))


@pytest.mark.slow
def test_bad_urls(s3):
    mc.run(built_in(), STORE)
    with pytest.raises(mc.InputError, match="not an mcengine store"):
        mc.run(built_in(), "s3://bucket/sweeps")
    with pytest.raises(mc.InputError, match="returned None"):
        mc.run(experiment(lambda rng: None), "s3://bucket/other")
    assert "no store at" in cli("status", "s3://bucket/other", expect=2).stderr
    with pytest.raises((mc.InputError, OSError), match="no-bucket"):
        mc.run(built_in(), "s3://no-bucket/a")
    s3.kill()
    errors = cli("status", STORE, expect=2).stderr
    assert "Cannot reach" in errors
    assert "Traceback" not in errors


def test_urls_that_need_no_server(tmp_path):
    mc.run(built_in(), (tmp_path / "a b.zarr").as_uri())
    assert mc.status(tmp_path / "a b.zarr").done == 20
    with pytest.raises(mc.InputError, match="must not hold credentials"):
        mc.open("s3://me:secret@bucket/a")
