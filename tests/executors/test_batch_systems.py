import asyncio
import os
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from clusters import PATH, Processes, assert_closed_to_strangers, free_port, listening, needs
from distributed import Security
from sweeps import COMMAND, ROOT, assert_same, built_in, cli, done, wait_until

import mcengine as mc
from mcengine.executors.cluster.jobs import worker_environment
from mcengine.executors.cluster.queue_file import QueueFile

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # dask-jobqueue's, on import

SHIPPED = (ROOT / "deploy/slurm/cluster.toml").read_text()
SLURM = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=debug Nodes=localhost Default=YES State=UP
"""


def call(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout.split()


def queue(*filters):
    return call("squeue", "--noheader", "--format", "%i", *filters)


@pytest.fixture(scope="module")
def slurm():
    needs("munged", "slurmctld", "slurmd", "sbatch", root=True)
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("Slurm would listen at this machine's name, which is not loopback")
    with (
        tempfile.TemporaryDirectory() as name,
        Processes(Path(name)) as daemons,
        pytest.MonkeyPatch.context() as patch,
    ):
        folder = Path(name)
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "slurm.conf").write_text(SLURM.format(folder=folder, ports=[free_port(), free_port()]))
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        patch.setenv("PATH", PATH["PATH"])
        files = {"key-file": "key", "socket": "munge.socket", "pid-file": "munge.pid", "seed-file": "seed"}
        daemons.start("munged", "-F", "-f", *(f"--{option}={folder}/{file}" for option, file in files.items()))
        wait_until((folder / "munge.socket").exists)
        daemons.start("slurmctld", "-D", "-c")
        daemons.start("slurmd", "-D", "-N", "localhost")
        wait_until(lambda: call("sinfo", "--noheader", "--format", "%t") == ["idle"])
        yield
        for job in queue():
            call("scancel", job)
        wait_until(lambda: not queue())


@pytest.fixture
def cluster_file(tmp_path):
    (tmp_path / "cluster.toml").write_text(SHIPPED + 'host = "127.0.0.1"\n')
    return tmp_path / "cluster.toml"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_slurm_with_a_wait_in_the_queue_and_a_cancelled_job(slurm, processes, sleepy, cluster_file, store):
    file, local = sleepy(90)
    call("scontrol", "update", "PartitionName=debug", "State=DOWN")
    driver = processes.start(*COMMAND, "run", file, "--store", store, "--cluster", cluster_file)
    wait_until(lambda: "Waiting in the queue: 2 of 2" in driver.log())
    call("scontrol", "update", "PartitionName=debug", "State=UP")
    wait_until(lambda: done(store) and len(queue("--states", "RUNNING")) == 2)

    first, second = queue()
    pids = [int(line) for line in call("scontrol", "listpids", first)[5::5]]
    (scheduler,) = listening(driver)
    worker = {address for pid in pids for address in listening(psutil.Process(pid))}
    assert worker
    for address in (scheduler, *worker):
        assert_closed_to_strangers(address)
    assert not any("PRIVATE KEY" in " ".join(psutil.Process(pid).cmdline()) for pid in pids)

    call("scancel", first)
    wait_until(lambda: set(queue("--states", "RUNNING")) - {first, second})
    assert driver.wait(180) == 0, driver.log()
    assert "Lost worker" in driver.log()
    assert queue() == []
    assert_same(mc.open(store), local)


@pytest.mark.slow
def test_an_interruption_cancels_every_job(slurm, processes, sleepy, cluster_file, store):
    cluster_file.write_text(cluster_file.read_text().replace("jobs = 2", "jobs = 6"))  # some never leave the queue
    driver = processes.start(*COMMAND, "run", sleepy(600)[0], "--store", store, "--cluster", cluster_file)
    wait_until(lambda: done(store))
    driver.send_signal(signal.SIGTERM)
    assert driver.wait(60) == 1
    assert "Traceback" not in driver.log()
    assert queue() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('queue = "nowhere"', "could not submit.*nowhere"),
        ('job_script_prologue = ["exit 1"]', "ended before their workers joined"),
    ],
)
def test_jobs_that_cannot_start_do_not_hang(slurm, cluster_file, store, monkeypatch, line, message):
    monkeypatch.chdir(store.parent)
    cluster_file.write_text(cluster_file.read_text() + line)
    with pytest.raises(mc.SweepError, match=message):
        mc.run(built_in(), store, cluster=cluster_file)
    assert queue() == []


@pytest.mark.slow
def test_the_array_script_with_a_part_that_is_killed(slurm, sleepy, store, monkeypatch):
    file, local = sleepy(24)
    monkeypatch.chdir(store.parent)
    (job,) = call("sbatch", "--parsable", "--array=0-2", ROOT / "deploy/slurm/array.sbatch", file, "--store", store)
    wait_until(lambda: done(store) and len(queue("--array", "--states", "RUNNING")) == 3)
    call("scancel", "--full", "--signal", "KILL", f"{job}_1")
    wait_until(lambda: not queue())
    logs = [(store.parent / f"slurm-{job}_{task}.out").read_text() for task in (0, 2)]
    assert all("Computed 400 replications" in log for log in logs)
    assert 800 <= done(store) < 1200
    assert_same(mc.run(file, store), local)


@pytest.mark.slow
def test_the_driver_script_requeues_itself(slurm, sleepy, cluster_file, store, monkeypatch):
    file, local = sleepy(40)
    monkeypatch.chdir(store.parent)
    monkeypatch.setenv("STOP_AFTER_SECONDS", "15")
    (job,) = call(
        "sbatch",
        "--parsable",
        ROOT / "deploy/slurm/sweep.sbatch",
        file,
        "--store",
        store,
        "--cluster",
        cluster_file,
    )

    def has_ended():
        call("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm holds a requeued job for two minutes
        time.sleep(1)
        return not queue()

    wait_until(has_ended, 300)
    assert "Stopped at the time" in Path(f"slurm-{job}.out").read_text()
    assert_same(mc.open(store), local)


@pytest.mark.parametrize(
    ("system", "directive"), [("slurm", "#SBATCH"), ("pbs", "#PBS"), ("sge", "#$"), ("lsf", "#BSUB")]
)
def test_job_scripts_keep_the_key_private(tmp_path, monkeypatch, system, directive):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    text = SHIPPED.replace('"slurm"', f'"{system}"', 1) + "use_stdin = true\n" * (system == "lsf")
    Path("cluster.toml").write_text(text)
    file = QueueFile.read(Path("cluster.toml"))

    async def script_file(environment):
        with file.job("tls://127.0.0.1:1", "a", environment).job_file() as name:
            return shutil.copy(name, "script")

    with worker_environment(file, SimpleNamespace(security=Security.temporary())) as environment:
        script = Path(asyncio.run(script_file(environment)))
        holders = [path for path in tmp_path.rglob("*") if path.is_file() and "PRIVATE KEY" in path.read_text()]
        assert [stat.S_IMODE(path.stat().st_mode) for path in holders] == [0o600]
    assert (holders == [tmp_path / script]) == (system in ("slurm", "pbs"))
    assert directive in script.read_text()
    assert not list(tmp_path.glob(".mcengine-*"))
    subprocess.run(["bash", "-n", script], check=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"slurm" ', '"slrum" ', "Did you mean 'slurm'"),
        ("walltime", "waltime", "Did you mean 'walltime'"),
        ('memory = "1GB"', "", "'memory' is missing"),
        ('"1GB"', '"lots"', "refuses these settings"),
        ("jobs = 2", "jobs = 0", "jobs = 0"),
        ("jobs = 2", "jobs = 2\nsecurity = false", "'security' is not known"),
    ],
)
def test_bad_cluster_files(tmp_path, store, old, new, message):
    (tmp_path / "cluster.toml").write_text(SHIPPED.replace(old, new))
    with pytest.raises(mc.InputError, match=message):
        mc.run(built_in(), store, cluster=tmp_path / "cluster.toml")
    assert not store.exists()


def test_a_dry_run_counts_the_clusters_cores_and_submits_nothing(sleepy, tmp_path):
    (tmp_path / "cluster.toml").write_text(SHIPPED.replace("cores = 1", "cores = 8"))
    assert "on 16 workers" in cli("run", sleepy(8)[0], "--cluster", "cluster.toml", "--dry-run", cwd=tmp_path).stdout
