"""Large sweeps from the command line: time, the driver's memory, files, and the cost of looking again."""

from timing import command, experiment_file, print_table

PLAIN = "def study(rng, a, b): return rng.normal(a, b)"
VECTORISED = (
    "import mcengine as mc\n@mc.study(block=100_000)\ndef study(rng, size, a, b): return rng.normal(a, b, size)"
)


def measure(cells, replications, code):
    grid = f"a = {{ start = 1, stop = {max(cells // 100, 1)}, step = 1 }}\nb = {{ start = 1, stop = {min(cells, 100)}, step = 1 }}"
    with experiment_file("study.py:study", replications, grid, code) as file:
        seconds, memory, _ = command("run", file, cwd=file.parent)
        store = file.parent / "results/sweep.zarr"
        sizes = [path.stat().st_size for path in store.rglob("*") if path.is_file()]
        again = (command(*arguments, cwd=file.parent)[0] for arguments in (("status", store), ("run", file)))
        figures = [
            f"{seconds:.1f}",
            f"{memory:.0f}",
            len(sizes),
            f"{sum(sizes) / 1e6:.0f}",
            *(f"{s:.1f}" for s in again),
        ]
        return [f"{cells:,} × {replications:,}", *figures]


if __name__ == "__main__":
    sweeps = [(100_000, 10, PLAIN), (1, 10**8, VECTORISED), (1000, 10**5, VECTORISED), (100, 10**6, PLAIN)]
    header = [
        "cells × replications",
        "seconds",
        "peak MB",
        "files",
        "MB on disk",
        "status, s",
        "run again, s",
    ]
    print_table(header, (measure(*sweep) for sweep in sweeps))
