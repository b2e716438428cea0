"""`dask scheduler` and `dask worker` as processes of their own, in other folders."""

import os
import signal
import subprocess
import urllib.request

import pytest
from clusters import answers, assert_closed_to_strangers, free_port, listening, needs
from distributed import Client
from sweeps import COMMAND, ROOT, assert_same, built_in, cli, done, experiment, wait_until, write_experiment

import mcengine as mc


def test_a_client_gives_the_local_values(processes, tmp_path):
    scheduler, address = processes.scheduler()
    processes.worker(address, "--nthreads", 2)
    assert all(answers(port) for port in listening(scheduler))  # Dask's defaults, which our clusters must not have

    def crashing(rng):
        return os._exit(1) if (x := rng.random()) < 0.1 else x

    with Client(address) as client, pytest.warns(RuntimeWarning, match="failed"):
        for name, sweep in (("a", built_in(50)), ("b", experiment(crashing, 30))):
            assert_same(mc.run(sweep, tmp_path / name, client=client), mc.run(sweep, tmp_path / f"local_{name}"))
        with pytest.raises(mc.InputError, match="returned None"):
            mc.run(experiment(lambda rng: None), tmp_path / "c", client=client)
        assert len(client.nthreads()) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 2, "scheduler": "a:1"}, "workers= and scheduler= each say where"),
        ({"scheduler": "nothing.json"}, "neither an address"),
        ({"scheduler": "127.0.0.1:1", "tls_key": "nothing.pem"}, "must be a file"),
        ({"client": "a:1"}, "must be a running"),
        ({"max_time": "1:30"}, "not a length of time"),
    ],
)
def test_bad_ways_in_leave_no_store(store, options, message):
    with pytest.raises(mc.InputError, match=message):
        mc.run(built_in(), store, **options)
    assert not store.exists()


@pytest.mark.slow
def test_max_time_saves_and_stops(sleepy, store):
    file, _ = sleepy(600)
    errors = cli("run", file, "--store", store, "--max-time", "0.05m", expect=1).stderr
    assert "--max-time" in errors
    assert "mcengine resume" in errors
    assert 0 < done(store) < 1000


@pytest.mark.slow
def test_workers_come_and_go_and_the_scheduler_dies(processes, sleepy, tmp_path, store):
    file, local = sleepy(40)
    scheduler, address = processes.scheduler("--scheduler-file", tmp_path / "scheduler.json")
    driver = processes.start(*COMMAND, "run", file, "--store", store, "--scheduler", tmp_path / "scheduler.json")
    wait_until(lambda: "Waiting for workers" in driver.log())
    hidden = {name: (tmp_path / name).read_text() for name in ("study.py", "helper.py")}
    for name in hidden:  # workers have no copy of the study
        (tmp_path / name).unlink()
    first = processes.worker(address)
    wait_until(lambda: done(store))
    first.kill()
    wait_until(lambda: "Lost worker" in driver.log())
    before = done(store)
    processes.worker(address)
    wait_until(lambda: done(store) > before + 100)
    scheduler.kill()
    assert driver.wait(60) == 1
    assert "scheduler was lost" in driver.log()
    assert f"mcengine resume {store}" in driver.log()
    assert "Traceback" not in driver.log()
    assert mc.status(store).pending

    for name, text in hidden.items():
        (tmp_path / name).write_text(text)
    _, address = processes.scheduler()
    processes.worker(address, "--nthreads", 4)
    cli("resume", store, "--scheduler", address)
    assert_same(mc.open(store), local)


@pytest.mark.slow
def test_a_frozen_scheduler_and_one_that_is_not_there(processes, sleepy, store):
    file, _ = sleepy(600)
    assert (
        "Cannot connect"
        in cli("run", file, "--store", store, "--scheduler", f"127.0.0.1:{free_port()}", expect=2).stderr
    )
    scheduler, address = processes.scheduler()
    assert (
        "No worker was available"
        in cli("run", file, "--store", store, "--scheduler", address, "--wait", 2, expect=1).stderr
    )
    processes.worker(address)
    driver = processes.start(*COMMAND, "run", file, "--store", store, "--scheduler", address)
    wait_until(lambda: done(store))
    scheduler.send_signal(signal.SIGSTOP)
    assert driver.wait(120) == 1
    assert "scheduler was lost" in driver.log()


@pytest.mark.slow
def test_unfit_workers_are_named_and_get_no_work_even_if_they_join_late(processes, tmp_path, store):
    code = "import os, time\ndef study(rng):\n    import yaml, rich\n    time.sleep(0.05)\n    return 'UNFIT' in os.environ\n"
    file = write_experiment(tmp_path, code, replications=500)
    faults = {
        "no_rich": "import sys; sys.modules['rich'] = None",
        "no_engine": "import sys; sys.modules['mcengine'] = None",
        "old_numpy": "import numpy; numpy.__version__ = '2.0.0'",
    }

    def unfit(name):
        (tmp_path / name).mkdir()
        (tmp_path / name / "sitecustomize.py").write_text(faults[name])
        processes.worker(address, "--name", name, PYTHONPATH=str(tmp_path / name), UNFIT="1")

    _, address = processes.scheduler()
    unfit("no_rich")
    errors = cli("run", file, "--store", store, "--scheduler", address, "--wait", 2, expect=1).stderr
    assert "No worker can run this study. Worker no_rich" in errors
    processes.worker(address)
    driver = processes.start(*COMMAND, "run", file, "--store", store, "--scheduler", address)
    wait_until(lambda: done(store))
    unfit("no_engine")
    unfit("old_numpy")
    assert driver.wait(120) == 0
    lines = {line.split()[1]: line for line in driver.log().splitlines() if "gets no work" in line}
    assert "lacks rich" in lines["no_rich"]
    assert "mcengine" in lines["no_engine"]
    assert "numpy 2.0.0" in lines["old_numpy"]
    assert (mc.open(store).value == 0).all()


@pytest.mark.slow
def test_tls(processes, sleepy, tmp_path, store):
    file, local = sleepy(1)
    subprocess.run([ROOT / "deploy/make-keys.sh", tmp_path / "keys"], check=True)
    tls = [
        "--tls-ca-file",
        tmp_path / "keys/cert.pem",
        "--tls-cert",
        tmp_path / "keys/cert.pem",
        "--tls-key",
        tmp_path / "keys/key.pem",
    ]
    _, address = processes.scheduler(*tls)
    processes.worker(f"tls://{address}", *tls)
    assert "--tls-ca-file" in cli("run", file, "--store", store, "--scheduler", f"tls://{address}", expect=2).stderr
    cli("run", file, "--store", store, "--scheduler", address, *tls)
    assert_same(mc.open(store), local)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_dashboard_is_one_flag_away_and_its_cluster_needs_the_key(processes, sleepy, store):
    file, local = sleepy(40)
    driver = processes.start(*COMMAND, "run", file, "--store", store, "--dashboard")
    wait_until(lambda: done(store))
    link = driver.log().split("Dashboard: ")[1].split()[0]
    assert link.startswith("http://127.0.0.1:")
    assert b"Dask" in urllib.request.urlopen(link).read()
    others = [address for address in listening(driver) if f":{address.port}/" not in link]
    assert len(others) == 2  # the scheduler and the worker
    for address in others:
        assert_closed_to_strangers(address)
    assert driver.wait(120) == 0
    assert_same(mc.open(store), local)


@pytest.mark.slow
def test_a_worker_in_another_network_namespace_is_cut_off(processes, sleepy, store):
    needs("ip", root=True)
    file, local = sleepy(30)
    hub, *nodes = (f"mcengine{os.getpid()}-{name}" for name in ("hub", "a", "b"))

    def ip(*arguments):
        subprocess.run(["ip", *" ".join(arguments).split()], check=True)

    for name in (hub, *nodes):
        ip("netns add", name)
        processes.callback(ip, "netns delete", name)
        ip("-n", name, "link set lo up")
    ip("-n", hub, "link add switch type bridge")
    ip("-n", hub, "address add 10.99.0.1/24 dev switch")
    ip("-n", hub, "link set switch up")
    _, address = processes.scheduler(prefix=["ip", "netns", "exec", hub], host="10.99.0.1")
    for number, node in enumerate(nodes, 2):
        ip("-n", hub, f"link add port{number} type veth peer name wire netns", node)
        ip("-n", hub, f"link set port{number} master switch up")
        ip("-n", node, f"address add 10.99.0.{number}/24 dev wire")
        ip("-n", node, "link set wire up")
        processes.worker(address, prefix=["ip", "netns", "exec", node], host=f"10.99.0.{number}")
    driver = processes.start(
        "ip", "netns", "exec", hub, *COMMAND, "run", file, "--store", store, "--scheduler", address
    )
    wait_until(lambda: done(store) > 200)
    ip("-n", hub, "link set port2 nomaster")  # packets vanish, and neither end is told
    assert driver.wait(150) == 0, driver.log()
    assert "Lost worker tcp://10.99.0.2" in driver.log()
    assert_same(mc.open(store), local)
