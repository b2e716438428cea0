"""Timing and printing, shared by the benchmarks."""

import time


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
