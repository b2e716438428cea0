"""What one driver absorbs from a cluster of 1,000 threads whose replications only sleep."""

import asyncio
import logging
import multiprocessing
import tempfile
import time

import dask
import numpy as np
from distributed import Client, Scheduler, Security, Worker
from timing import print_table

import mcengine as mc
from mcengine.api import sweeps as api
from mcengine.engine.driver import Driver

WORKERS, THREADS = 50, 20


class Sleep(mc.Cell):
    def __init__(self, seconds, width):
        self.seconds, self.width = seconds, width

    def run(self, streams):
        time.sleep(self.seconds * len(streams))
        values = np.random.default_rng(streams.rows.start).random((len(streams), self.width))
        return mc.Rows({"x": (("column",), values)})


class Sleeping(mc.Study):
    releases_gil = True

    def parameters(self, given):
        return {"seconds": mc.REQUIRED, "width": mc.REQUIRED}

    def cell(self, parameters, shared):
        return Sleep(**parameters)


def serve(security, pipe):
    async def cluster():
        local = {
            "host": "127.0.0.1",
            "security": security,
            "protocol": "tls",
            "dashboard_address": "127.0.0.1:0",
        }
        scheduler = await Scheduler(port=0, dashboard=False, **local)
        for _ in range(WORKERS):
            await Worker(scheduler.address, nthreads=THREADS, memory_limit=0, silence_logs="error", **local)
        pipe.send(scheduler.address)
        await scheduler.finished()

    # Fifty workers share one event loop here, so their own monitors would take all of it.
    quiet = {
        "worker.profile.enabled": False,
        "admin.tick.interval": "2s",
        "admin.system-monitor.interval": "10s",
    }
    with dask.config.set({f"distributed.{key}": value for key, value in quiet.items()}):
        logging.disable(logging.WARNING)
        asyncio.run(cluster())


def measure(client, name, replications, seconds, width, batch_seconds):
    batches, learn = [], Driver._learn
    Driver._learn = lambda driver, outcome: (
        batches.extend([outcome.seconds] * bool(outcome.results)),
        learn(driver, outcome),
    )
    experiment = mc.Experiment(Sleeping, {"seconds": seconds, "width": width}, replications=replications, seed=1)
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        api.finish(api.planned(experiment, f"{folder}/sweep.zarr", client=client, batch_seconds=batch_seconds), False)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    Driver._learn = learn
    megabytes, busy = replications * width * 8 / 1e6, sum(batches) / wall / WORKERS / THREADS
    rates = (len(batches) / wall, len(batches) / cpu, megabytes / wall, megabytes / cpu)
    return [name, *(f"{rate:,.0f}" for rate in rates), f"{busy:.0%}", f"{cpu / wall:.0%}"]


if __name__ == "__main__":
    security, (ours, theirs) = Security.temporary(), multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve, args=(security, theirs), daemon=True).start()
    cases = [
        ("one replication in each batch", 5000, 0.01, 1, 0),
        ("1 MB in each batch", 1500, 0.01, 125_000, 0),
        ("default batches", 1_200_000, 0.1, 10, None),
    ]
    header = [
        "sweep",
        "batches/s",
        "per driver CPU s",
        "MB/s",
        "per driver CPU s",
        "workers busy",
        "driver busy",
    ]
    with Client(ours.recv(), security=security) as client:
        print_table(header, (measure(client, *case) for case in cases))
