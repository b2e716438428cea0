"""Timing and printing, shared by the benchmarks."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


def best_time(function, seconds=0.5):
    """The shortest of several runs, after one that warms up."""
    function()
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def print_table(header, rows):
    """Print a Markdown table, a row at a time."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(str(entry) for entry in row) + " |", flush=True)


def command(*arguments, cwd=None):
    """Run mcengine, and return the seconds, its peak memory in MB, and what it printed."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "mcengine", *map(str, arguments)],
            cwd=cwd,
            stdout=output,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        assert status == 0, arguments
        output.seek(0)
        return seconds, usage.ru_maxrss / 1024, output.read()


@contextlib.contextmanager
def experiment_file(study, replications, grid, code=None):
    """An experiment in a folder of its own. Its store is `results/sweep.zarr` there."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "sweep.toml")
        file.write_text(f'study = "{study}"\nreplications = {replications}\nseed = 1\n[grid]\n{grid}\n')
        if code is not None:
            Path(folder, "study.py").write_text(code)
        yield file


def sweep(study, replications, grid, code=None):
    """The seconds from process start to exit, and the peak memory in MB."""
    with experiment_file(study, replications, grid, code) as file:
        return command("run", file, cwd=file.parent)[:2]
