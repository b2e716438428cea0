"""Tiny sweeps from process start to stored result, and the source documents' tables from nothing."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import command, print_table, sweep

EXPERIMENTS = Path(__file__).resolve().parent.parent / "experiments"
STUDY = "def study(rng, n):\n    return rng.normal(size=n).mean()\n"
BARE = """
import dask, numpy as np, zarr
def batch(n):
    return [np.random.default_rng([n, r]).normal(size=n).mean() for r in range(20)]
zarr.save_array("bare.zarr", np.array(dask.compute(*map(dask.delayed(batch), (10, 20)))))
"""
SWEEPS = {
    "own function": ("study.py:study", "", STUDY),
    "`estimation`": ("estimation", 'design = "warner"\np = 0.7\nprevalence = 0.2', None),
    "`reproducibility`": (
        "reproducibility",
        'design = "additive"\nmu_s = 0\nvar_s = 1\nmu_x = 0\nvar_x = 1\nepsilon = 0.5\nn_b = 100',
        None,
    ),
}


def bare():
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", BARE], cwd=folder, check=True)
        return time.perf_counter() - start


def tiny_sweeps():
    for name, (study, grid, code) in SWEEPS.items():
        seconds, peak = min(sweep(study, 20, f"n = [10, 20]\n{grid}", code) for _ in range(3))
        yield name, f"{seconds:.2f}", f"{peak:.0f}", f"{min(bare() for _ in range(3)):.2f}"


def documents():
    for document in ("paper", "slides"):
        with tempfile.TemporaryDirectory() as folder:
            runs = [command("run", file, cwd=folder) for file in (EXPERIMENTS / document).glob("*.toml")]
        yield document, len(runs), f"{sum(run[0] for run in runs):.0f}", f"{max(run[1] for run in runs):.0f}"


if __name__ == "__main__":
    print_table(["2 cells × 20 replications", "seconds", "peak MB", "bare Dask and Zarr, s"], tiny_sweeps())
    print_table(["tables of the", "files", "seconds", "peak MB"], documents())
