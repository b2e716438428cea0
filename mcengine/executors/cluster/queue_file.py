"""A cluster file: which batch system, how many jobs, and dask-jobqueue's settings for each."""

import asyncio
import contextlib
import getpass
import importlib
import inspect
import shlex
import socket
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from mcengine._utils.validation import one_of, whole_number
from mcengine.errors import InputError, suggest
from mcengine.executors.cluster.scheduler import LOOPBACK
from mcengine.experiment.definition import read_toml

MAX_JOBS = 10_000
_SYSTEMS = {  # the job's class in dask-jobqueue, and the command that lists a user's jobs
    "slurm": ("SLURMJob", "squeue --noheader --format %i --user"),
    "pbs": ("PBSJob", "qstat -u"),
    "sge": ("SGEJob", "qstat -u"),
    "lsf": ("LSFJob", "bjobs -u"),
}
_OWN_ADDRESS = (  # prints the address by which a node reaches a host; nothing is sent
    "import socket, sys; s = socket.socket(type=socket.SOCK_DGRAM); s.connect((sys.argv[1], 9)); "
    "print(s.getsockname()[0])"
)
_OWN_KEYS = ("system", "jobs", "host", "port")
_WITHHELD = {"self", "scheduler", "name", "security", "protocol", "nanny", "processes", "base_class_kwargs"}


@dataclass(frozen=True)
class QueueFile:
    system: str
    jobs: int
    place: dict[str, Any]
    """Where the scheduler listens."""
    settings: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        table = {key.replace("-", "_"): value for key, value in read_toml(path).items()}
        try:
            system = one_of("system", str(table.get("system", "")).lower(), _SYSTEMS)
            known = [*_OWN_KEYS, *_job_keys(_job_class(system))]
            if unknown := sorted(table.keys() - known):
                raise InputError(f"'{unknown[0]}' is not known. {suggest(unknown[0], known)}")
            if absent := {"jobs", "cores", "memory"} - table.keys():
                raise InputError(
                    f"'{min(absent)}' is missing. Give the number of jobs, and each one's cores and memory."
                )
            settings: dict[str, Any] = {"log_directory": "mcengine-logs", "job_name": "mcengine"}
            settings |= {key: value for key, value in table.items() if key not in _OWN_KEYS}
            settings["cores"] = whole_number("cores", table["cores"], 1, 4096)
            found = cls(system, whole_number("jobs", table["jobs"], 1, MAX_JOBS), _place(table), settings)
            asyncio.run(found._try_out())
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return found

    @property
    def listing_command(self) -> list[str]:
        return [*_SYSTEMS[self.system][1].split(), getpass.getuser()]

    def job(self, address: str, name: str, environment: dict[str, str], **changes: Any) -> Any:
        """One worker with a thread for each core. Functions get their processes from mcengine itself."""
        settings = self.settings | changes
        exports = [f"export {key}={shlex.quote(value)}" for key, value in environment.items()]
        arguments = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        if "interface" not in settings:  # Dask would listen on every interface
            python, host = settings.get("python", sys.executable), urlsplit(address).hostname
            arguments += ["--host", f'"$({python} -c {shlex.quote(_OWN_ADDRESS)} {host})"']
        settings["job_script_prologue"] = [*_lines(settings, "job_script_prologue"), *exports]
        settings["worker_extra_args"] = [*_lines(settings, "worker_extra_args"), *arguments]
        job = _job_class(self.system)(address, name, protocol="tls", nanny=False, processes=1, **settings)
        job.job_file = lambda: _private_file(job.job_script())  # dask-jobqueue's own is readable by all
        return job

    async def _try_out(self) -> None:
        try:
            self.job("tls://scheduler", "trial", {}, log_directory=".")
        except (ValueError, TypeError) as error:
            raise InputError(f"dask-jobqueue refuses these settings: {error}") from None


def _job_class(system: str) -> Any:
    try:
        module = importlib.import_module(f"dask_jobqueue.{system}")
    except ImportError:
        raise InputError("a batch system needs dask-jobqueue. Install the extra: pip install '.[jobqueue]'") from None
    return getattr(module, _SYSTEMS[system][0])


def _job_keys(job_class: type) -> list[str]:
    signatures = (inspect.signature(vars(cls)["__init__"]) for cls in job_class.__mro__[:2])
    return sorted({name for signature in signatures for name in signature.parameters} - _WITHHELD)


def _lines(settings: dict[str, Any], key: str) -> list[str]:
    value = settings.get(key, [])
    return [value] if isinstance(value, str) else list(value)


def _place(table: dict[str, Any]) -> dict[str, Any]:
    port = {"port": whole_number("port", table.get("port", 0), 0, 65535)}
    if "interface" in table and "host" not in table:
        return port | {"interface": table["interface"]}
    return port | {"host": table.get("host") or socket.gethostname()}


@contextlib.contextmanager
def _private_file(text: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".sh") as file:
        file.write(text)
        file.flush()
        yield file.name
