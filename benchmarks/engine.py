"""How much of the kernels' rate a whole sweep delivers, and in how much memory."""

import numpy as np
from timing import CORES, best_time, command, print_table, sweep

from mcengine import npi

SECONDS = 32
COMMON = "p = 0.7\nvar_x = 2.5\nepsilon = { start = 0, stop = 3, num = 61 }\n"
SURVEY = COMMON + 'design = "greenberg"\nmu_y = 4\nvar_y = 1.578\n'
SCRAMBLED = COMMON + 'design = "optional_multiplicative"\nvar_s = 0.3\n'


def kernel_seconds(n, n_b, n_o):
    """One replication's share of long calls to the two kernels, on one core."""
    y, epsilon, draws = np.random.default_rng(1).normal(size=n), np.linspace(0, 3, 61), 10**8 // n
    resample = best_time(lambda: npi.bootstrap(y, epsilon, n_b=draws)) / draws
    ordering = best_time(lambda: npi.orderings(y, epsilon, n_o=draws)) / draws
    return n_b * resample + n_o * ordering


def efficiency(name, survey, cells, n, n_b, n_o):
    cost = kernel_seconds(n, n_b, n_o)
    replications = round(SECONDS * CORES / cost / cells)
    grid = f"{survey}n = {n}\nn_b = {n_b}\nn_o = {n_o}\nmu_x = {{ start = 1, stop = 5, num = {cells} }}"
    start_up = min(sweep("reproducibility", 1, f"{SURVEY}n = 5\nn_b = 1\nn_o = 1\nmu_x = 1")[0] for _ in range(3))
    seconds, memory = sweep("reproducibility", replications, grid)
    share = cells * replications * cost / CORES / (seconds - start_up)
    return [
        name,
        f"{cells:,} × {replications:,}",
        f"{seconds:.1f}",
        f"{start_up:.1f}",
        f"{share:.0%}",
        f"{memory:.0f}",
    ]


def memory(replications, n_o):
    seconds, peak = sweep("reproducibility", replications, f"{SURVEY}n = 30\nn_b = 10\nn_o = {n_o}\nmu_x = 4")
    return [f"{replications:,}", f"{n_o:,}", f"{seconds:.1f}", f"{peak:.0f}"]


if __name__ == "__main__":
    cases = [
        ("one heavy cell", SURVEY, 1, 500, 10_000, 10_000),
        ("light cells", SURVEY, 4000, 100, 1000, 10_000),
        ("light cells, multiplicative", SCRAMBLED, 4000, 100, 1000, 1000),
    ]
    header = ["sweep", "cells × replications", "seconds", "start-up", "of the kernels' rate", "MB"]
    print_table(header, (efficiency(*case) for case in cases))
    sizes = [(30_000, 100), (300_000, 100), (300_000, 1000), (2, 10**8)]
    print_table(["replications", "n_o", "seconds", "MB"], (memory(*size) for size in sizes))
    print(f"\n`mcengine --help`: {min(command('--help')[0] for _ in range(5)):.2f} s")
