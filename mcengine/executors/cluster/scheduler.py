"""A Dask scheduler for one sweep, which only holders of its temporary key can reach."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import dask.config
from distributed import Client, Scheduler, Security, SpecCluster, Worker

from mcengine.errors import InputError

LOOPBACK = "127.0.0.1"
_DASHBOARD_PORT = 8787
_SETTINGS = {
    "distributed.worker.http.routes": [],  # Dask's pages serve logs and exceptions without any key
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


@contextlib.contextmanager
def own_scheduler(
    place: dict[str, Any], dashboard: bool, tell: Callable[[str], None], local_threads: int = 0
) -> Iterator[Client]:
    """`place` is the scheduler's host or interface, and port. `local_threads` adds a worker here."""
    if dashboard and importlib.util.find_spec("bokeh") is None:
        raise InputError("The dashboard needs Bokeh. Install mcengine's extra: pip install '.[dashboard]'")
    security = Security.temporary()
    common = {"protocol": "tls", "security": security, "dashboard_address": f"{LOOPBACK}:0"}
    scheduler = common | {"port": 0, "dashboard": dashboard} | place
    scheduler |= {"dashboard_address": f"{LOOPBACK}:{_DASHBOARD_PORT}"} if dashboard else {}
    worker = common | {"host": LOOPBACK, "nthreads": local_threads, "memory_limit": 0}
    workers = {"local": {"cls": Worker, "options": worker}} if local_threads else {}
    with contextlib.ExitStack() as stack:
        with dask.config.set(_SETTINGS | ({} if dashboard else {"distributed.scheduler.http.routes": []})):
            try:
                cluster = SpecCluster(workers, {"cls": Scheduler, "options": scheduler}, security=security)
            except RuntimeError as error:
                raise InputError(f"Cannot start a scheduler at {place}: {error.__cause__ or error}") from None
        stack.callback(cluster.close)
        if dashboard:
            tell(f"Dashboard: http://{LOOPBACK}:{cluster.scheduler.http_server.port}/status")
        for server in (*cluster.workers.values(), *([] if dashboard else [cluster.scheduler])):
            cluster.loop.add_callback(server.http_server.stop)  # Dask has no setting to leave it closed
        yield stack.enter_context(Client(cluster, security=security, set_as_default=False))
