"""Summarising a store of 4 GB from the command line, beside reading it with plain xarray."""

import subprocess
import sys
import time

from timing import command, experiment_file, print_table

STUDY = """
import mcengine as mc
@mc.study(block=100_000, per_cell=lambda a: {"truth": a})
def study(rng, size, a):
    return {"estimate": rng.normal(a, 1, size), "se": rng.uniform(0.5, 1.5, size)}
"""
READ = "import sys, xarray; xarray.open_zarr(sys.argv[1], drop_variables='replication').max().compute()"


def measure(cells, replications):
    with experiment_file(
        "study.py:study", replications, f"a = {{ start = 1, stop = {cells}, step = 1 }}", STUDY
    ) as file:
        command("run", file, cwd=file.parent)
        store, start = file.parent / "results/sweep.zarr", time.perf_counter()
        subprocess.run([sys.executable, "-c", READ, store], check=True)
        reading, row = time.perf_counter() - start, [f"{cells:,} × {replications:,}"]
        row.append(f"{reading:.1f}")
        for options in ([], ["--measure", "bias,rmse,coverage"], ["--measure", "all"]):
            seconds, memory, _ = command("show", store, *options)
            row.append(f"{seconds / reading:.1f}× in {memory:.0f} MB")
        return row


if __name__ == "__main__":
    header = ["cells × replications", "reading, s", "means", "bias, RMSE and coverage", "all measures"]
    print_table(header, (measure(*shape) for shape in ((2500, 100_000), (25, 10**7))))
