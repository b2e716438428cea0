"""Real servers for the cluster tests. All listen on loopback, or in network namespaces of their own."""

import contextlib
import http.client
import itertools
import os
import shutil
import socket
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest
from sweeps import wait_until

SLEEPY = "import time\ndef study(rng, n):\n    import helper\n    time.sleep(0.02)\n    return helper.draw(rng, n)\n"
BIN = Path(sys.executable).parent
PATH = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
QUIET = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def needs(*programs, root=False):
    """Skip without these programs, except in CI, which installs them."""
    lacking = [program for program in programs if not shutil.which(program)] + ["root"] * (root and os.geteuid() != 0)
    if lacking:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(lacking)}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(process):
    family = [process := psutil.Process(process.pid), *process.children(recursive=True)]
    return [found.laddr for one in family for found in one.net_connections("tcp") if found.status == "LISTEN"]


class Processes(contextlib.ExitStack):
    """Each runs in an empty folder of its own, and is killed at the end."""

    def __init__(self, folder):
        super().__init__()
        self._folders = (folder / f"process{number}" for number in itertools.count())

    def start(self, *command, **environment):
        folder = next(self._folders)
        folder.mkdir()
        log = self.enter_context((folder / "log").open("w"))
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=log, stderr=log, env=os.environ | PATH | environment
        )
        self.callback(process.wait)
        self.callback(process.kill)
        process.log = (folder / "log").read_text
        return process

    def scheduler(self, *options, prefix=(), host="127.0.0.1"):
        port = free_port()
        process = self.start(*prefix, "dask", "scheduler", "--host", host, "--port", port, *QUIET, *options)
        wait_until(lambda: "Scheduler at" in process.log())
        return process, f"{host}:{port}"

    def worker(self, address, *options, prefix=(), host="127.0.0.1", **environment):
        arguments = [address, "--host", host, "--nthreads", 1, "--no-nanny", *QUIET, *options]
        process = self.start(*prefix, "dask", "worker", *arguments, **environment)
        wait_until(lambda: "Registered to" in process.log())
        return process


def answers(address):
    """What a stranger gets from a port: Dask greets whom it accepts, and HTTP may serve pages."""
    assert address.ip == "127.0.0.1"
    trusting = ssl.create_default_context()
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    found = []
    for wrap in (lambda plain: plain, trusting.wrap_socket):
        with contextlib.suppress(OSError), wrap(socket.create_connection(address, timeout=1)) as connection:
            found += filter(None, [connection.recv(100)])
    for page in ("health", "metrics", "json/identity.json", "info/main/logs.html"):
        with contextlib.suppress(OSError, http.client.HTTPException):
            found.append(urllib.request.urlopen(f"http://{address.ip}:{address.port}/{page}", timeout=2).read())
    return found


def assert_closed_to_strangers(address):
    assert answers(address) == []
