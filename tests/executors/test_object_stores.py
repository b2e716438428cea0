import itertools
import signal
import time

import pytest
import xarray as xr
from object_stores import serving
from sweeps import COMMAND, assert_finished_values_match, assert_same, built_in, cli, experiment, wait_until

import mcengine as mc
from mcengine.store.locations import files_at

STORE = "s3://bucket/sweeps/one.zarr"


@pytest.fixture(scope="module")
def server():
    with serving() as proxy:
        yield proxy


@pytest.fixture
def s3(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    server.forward("POST", "/moto-api/reset")
    server.forward("PUT", "/bucket")
    server.latency, server.fault, server.requests = 0, lambda *_: None, []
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
    s3.fault = lambda *_: "reset"
    errors = cli("status", STORE, expect=2).stderr
    assert "Cannot reach" in errors
    assert "Traceback" not in errors


@pytest.mark.slow
def test_an_outage_is_ridden_out_while_the_workers_go_on(s3, sleepy):
    file, local = sleepy(20)
    outage, during = [], []

    def watch(event):
        outage[:] = outage or [time.monotonic() + 9] * (event.finished > 50)  # longer than half a lease
        during.extend([event.finished] * bool(s3.fault()))

    s3.fault = lambda *_: "503" if outage and time.monotonic() < outage[0] else None
    assert_same(mc.run(file, STORE, callbacks=[watch], workers=2), local)
    assert during[-1] - during[0] > 250


@pytest.mark.slow
def test_an_outage_that_lasts_stops_the_run_and_is_no_bad_input(s3, monkeypatch):
    monkeypatch.setattr("mcengine.store.remote.OUTAGE_SECONDS", 0.5)
    mc.run(built_in(), STORE)
    s3.fault = lambda method, path: "503" if method == "GET" and "/rp/c" in path else None
    with pytest.raises(mc.SweepError, match=r"(?s)Cannot reach.*make the same call"):
        mc.run(built_in(12), STORE)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["reset", "lost reply"])
def test_every_request_may_fail_once(s3, tmp_path, monkeypatch, fault):
    monkeypatch.setattr("mcengine.store.lease._RENEW_SECONDS", 0.3)
    tries = {}
    s3.fault = lambda *request: fault if next(tries.setdefault(request, itertools.cycle([True, False]))) else None
    mc.run(built_in(), STORE, part="1/2")
    assert_same(mc.run(built_in(12), STORE), mc.run(built_in(12), tmp_path / "local"))
    assert mc.verify(STORE) == {}


@pytest.mark.slow
def test_a_save_is_one_request_whatever_the_outputs(s3):
    def study(rng):
        time.sleep(0.05)
        return {f"x{i}": rng.random() for i in range(60)}

    mc.run(experiment(study, 400), STORE, part="1/400")
    s3.requests.clear()
    mc.run(experiment(study, 400), STORE, part="1/2", workers=2)
    puts = [path for method, path in s3.requests if method == "PUT"]
    assert 2 <= len(puts) <= 12
    assert all("/segments/" in path for path in puts)


@pytest.mark.slow
def test_the_clients_settings_and_a_folder_marker(s3, monkeypatch):
    s3.forward("PUT", "/bucket/sweeps/one.zarr/")
    mc.run(built_in(), STORE)
    monkeypatch.setenv("AWS_TIMEOUT", "50ms")
    monkeypatch.setattr("mcengine.store.remote._FIRST_CONTACT_SECONDS", 0.5)
    s3.latency = 0.3
    with pytest.raises(OSError, match="Cannot reach"):
        mc.status(STORE)


def test_urls_that_need_no_server(tmp_path):
    mc.run(built_in(), (tmp_path / "a b.zarr").as_uri())
    assert mc.status(tmp_path / "a b.zarr").done == 20
    with pytest.raises(mc.InputError, match="must not hold credentials"):
        mc.open("s3://me:secret@bucket/a")
