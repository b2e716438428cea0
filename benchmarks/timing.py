"""A row of the table, and how its entries are measured."""

import math
import os
import shutil
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

CORES = len(os.sched_getaffinity(0))
OUT = Path("out")
"""The folder that whatever is timed writes to. It is emptied before each run."""

# A process that this large one starts would inherit its peak memory, so a small one goes between.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(process.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


class Row(NamedTuple):
    feature: str
    against: str
    unit: str
    sizes: Sequence[int]
    pair: Callable
    """From a size to our way and the other way, each a function or the arguments of a new Python process.

    The other may also be an aim, in seconds.
    """


def cli(text):
    return ["-m", "mcengine", *text.split()]


def entry(ours, theirs):
    """Our time, how many times faster that is, and our peak memory."""
    if callable(ours):
        seconds, other, megabytes = _best_seconds(ours), _best_seconds(theirs), _traced_megabytes(ours)
    elif isinstance(theirs, float):
        (seconds, megabytes), other = min(_repeated(lambda: _of_process(ours), 0)), theirs
    else:  # in turns, so that both meet the same load
        runs = _repeated(lambda: (*_of_process(ours), _of_process(theirs)[0]), 2.5)
        seconds, megabytes, other = map(min, zip(*runs, strict=True))
    time_text = f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"
    ratio = other / seconds
    return f"{time_text}, **{ratio:,.{(ratio < 10) + (ratio < 1) + (ratio < 0.02)}f}×**, {math.ceil(megabytes):,} MB"


def _best_seconds(function):
    def timed():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    first = min(_repeated(timed, 0))  # it may have paid for imports
    return first if first > 1.5 else min(first, *_repeated(timed, 0.15))


def _traced_megabytes(function):
    tracemalloc.start()
    _repeated(function, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def _of_process(arguments):
    done = subprocess.run(
        [sys.executable, "-Sc", _LAUNCHER, sys.executable, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return tuple(map(float, done.stdout.split()))


def _repeated(run, seconds):
    results, deadline = [], time.perf_counter() + seconds
    while not results or time.perf_counter() < deadline:
        shutil.rmtree(OUT, ignore_errors=True)
        OUT.mkdir()
        results.append(run())
    return results


def print_table(header, rows):
    """Print a Markdown table, a row at a time."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
