"""The ways into a cluster."""

import contextlib
import json
import logging
import math
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT
from distributed import Client, Security

from mcengine._utils.audience import option
from mcengine.errors import InputError
from mcengine.executors.batch import Job
from mcengine.executors.cluster.executor import ClusterExecutor
from mcengine.executors.cluster.jobs import Jobs, worker_environment
from mcengine.executors.cluster.queue_file import QueueFile
from mcengine.executors.cluster.scheduler import LOOPBACK, own_scheduler
from mcengine.executors.options import Options

_CONNECT_SECONDS = 15
_WAIT_SECONDS = 600


@contextlib.contextmanager
def cluster_executor(job: Job, options: Options, tell: Callable[[str], None]) -> Iterator[ClusterExecutor]:
    wait, queue = options.wait or _WAIT_SECONDS, {}
    with contextlib.ExitStack() as stack:
        if options.client is None:
            stack.enter_context(_quiet())
        if options.cluster is not None:
            file = QueueFile.read(Path(options.cluster))
            client = stack.enter_context(own_scheduler(file.place, options.dashboard, tell))
            jobs = Jobs(file, client, stack.enter_context(worker_environment(file, client)))
            stack.callback(jobs.close)
            wait, queue = options.wait or math.inf, {"waiting_for": jobs.waiting_for}
        elif options.scheduler is not None:
            client = stack.enter_context(_connected(options))
        elif options.client is not None:
            client = options.client
            if not isinstance(client, Client) or client.status != "running" or client.asynchronous:
                raise InputError("client must be a running, blocking dask.distributed.Client.")
        else:
            client = stack.enter_context(own_scheduler({"host": LOOPBACK}, True, tell, options.workers or CPU_COUNT))
        if options.dashboard and (options.scheduler or options.client):
            tell(f"Dashboard: {client.dashboard_link}")
        yield stack.enter_context(contextlib.closing(ClusterExecutor(client, job, tell, wait, **queue)))


@contextlib.contextmanager
def _connected(options: Options) -> Iterator[Client]:
    address = _address(str(options.scheduler))
    files = {"tls_ca_file": options.tls_ca_file, "tls_client_cert": options.tls_cert, "tls_client_key": options.tls_key}
    given: dict[str, Any] = {name: path for name, path in files.items() if path is not None}
    if given and "://" not in address:
        address = f"tls://{address}"
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, security=Security(**given), set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot connect to the scheduler at {address}: {error.__cause__ or error}\n"
            f"Check that it is running. A tls:// address needs {option('tls_ca_file')}, {option('tls_cert')} and "
            f"{option('tls_key')}."
        ) from None
    try:
        yield client
    finally:
        with contextlib.suppress(OSError):
            client.close(timeout=5)


def _address(scheduler: str) -> str:
    if ":" in scheduler and not Path(scheduler).is_file():
        return scheduler
    try:
        return json.loads(Path(scheduler).read_bytes())["address"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{scheduler} is neither an address, such as tls://node1:8786, nor a Dask scheduler file."
        ) from None


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs a traceback for each lost connection. The executor says what matters in a line."""
    roots = ("distributed", "tornado", "asyncio", "bokeh")
    names = {*roots, *(name for name in logging.root.manager.loggerDict if name.startswith(roots))}
    loggers = [logging.getLogger(name) for name in names]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL + 1)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
