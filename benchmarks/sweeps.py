"""Whole sweeps on every core, from the experiment to the stored result."""

import inspect
import sys
from functools import partial
from pathlib import Path

import bare
import numpy as np
from timing import CORES, Row, cli

import mcengine as mc

GREENBERG = 'design = "greenberg"\np = 0.65\nmu_y = 5\nvar_y = 2\nmu_x = 6\nvar_x = 3\n'
NPI = f"epsilon = {{ start = 0, stop = 3, num = 61 }}\nn_b = {bare.DRAWS}\nn_o = {bare.DRAWS}\n"
STUDIES = {  # the study, its grid, and the values of n at each number of replications
    "own": ("study.py:function", "", {20: [5, 10], 30_000: [37, 370], 300_000: [37, 370], 2000: [100_000]}),
    "estimation": ("estimation", GREENBERG, {20: [5, 10], 30_000: [370, 900], 300_000: [370, 900], 2000: [100_000]}),
    "reproducibility": (
        "reproducibility",
        GREENBERG + NPI,
        {20: [5, 10], 100: [90, 370], 1000: [90, 370], 2: [100_000]},
    ),
}


def experiment_file(name, study, replications, grid):
    Path(f"{name}.toml").write_text(f'study = "{study}"\nreplications = {replications}\nseed = 1\n[grid]\n{grid}\n')
    return f"{name}.toml"


def against_bare(name, is_python, replications):
    study, grid, sizes = STUDIES[name]
    Path("study.py").write_text(inspect.getsource(bare.function))
    file = experiment_file(name, study, replications, f"{grid}n = {sizes[replications]}")
    if is_python:
        theirs = partial(bare.sweep, getattr(bare, name), replications, sizes[replications])
        return partial(mc.run, file, "out/sweep.zarr", progress=False), theirs
    theirs = [bare.__file__, name, str(replications), *map(str, sizes[replications])]
    return cli(f"run {file} --store out/sweep.zarr"), theirs


def against_kernels(cells):
    """The kernels run in a process of their own, for one core's share of the work."""
    grid = GREENBERG.replace("mu_x = 6", f"mu_x = {{ start = 1, stop = 9, num = {cells} }}") + NPI + "n = 370"
    replications = 24_000 // cells
    draws = cells * replications * bare.DRAWS // CORES
    code = (
        "import numpy as np; from mcengine import npi; y, e = np.random.normal(size=370), np.linspace(0, 3, 61)\n"
        f"npi.bootstrap(y, e, n_b={draws}); npi.orderings(y, e, n_o={draws})"
    )
    return cli(f"run {experiment_file('cells', 'reproducibility', replications, grid)} --store out/a.zarr"), [
        "-c",
        code,
    ]


def against_loop(function, calls):
    """A bare loop on one generator, for one core's share of the calls."""

    def loop():
        rng = np.random.default_rng(1)
        for _ in range(calls // CORES):
            function(rng, 200)

    experiment = mc.Experiment(function, {"n": 200}, replications=calls, seed=1)
    return partial(mc.run, experiment, "out/sweep.zarr", progress=False), loop


def many_cells(cells):
    Path("draw.py").write_text("def draw(rng, a): return rng.normal(a)")
    file = experiment_file("many", "draw.py:draw", 10, f"a = {{ start = 1, stop = {cells}, step = 1 }}")
    code = f"""
import dask, numpy as np, zarr
def batch(cells): return [[np.random.default_rng([a, row]).normal(a) for row in range(10)] for a in cells]
tasks = [dask.delayed(batch)(range(first, min(first + 1000, {cells}))) for first in range(0, {cells}, 1000)]
parts = dask.compute(*tasks, scheduler="processes" if {cells} > 5000 else "threads", chunksize=1)
zarr.save_array("out/bare.zarr", np.concatenate(parts))
"""
    return cli(f"run {file} --store out/sweep.zarr"), ["-c", code]


def vectorised(replications):
    study = "import mcengine as mc\n@mc.study(block=100_000)\ndef draw(rng, size): return rng.normal(size=size)"
    Path("block.py").write_text(study)
    file = experiment_file("block", "block.py:draw", replications, "")
    code = (
        f"import dask.array as da; da.random.default_rng(1).normal(size={replications}, chunks=2**20).to_zarr('out/a')"
    )
    return cli(f"run {file} --store out/sweep.zarr"), ["-c", code]


def documents(_):
    folder = Path(__file__).resolve().parent.parent / "experiments"
    runs = [[sys.executable, *cli("run"), str(file)] for file in folder.glob("*/*.toml")]
    return ["-c", f"import subprocess\nfor run in {runs}: subprocess.run(run, cwd='out', check=True)"], 60.0


def rows():
    for name, (_, _, sizes) in STUDIES.items():
        for way, is_python in (("mcengine run", False), ("mc.run", True)):
            pair = partial(against_bare, name, is_python)
            yield Row(f"`{way}`, {name}", "Dask and Zarr", "replications", list(sizes), pair)
    yield Row("`mcengine run`, many cells", "Dask and Zarr", "cells", (5, 1000, 100_000, 1_000_000), many_cells)
    yield Row("`mcengine run`, vectorised", "Dask and Zarr", "replications", (5, 10**6, 10**7, 10**8), vectorised)
    yield Row("`mcengine run`, reproducibility", "limit: the kernels", "cells", (1, 100, 1000), against_kernels)
    for name, function in (("own", bare.function), ("global generators", bare.with_global_draws)):
        pair = partial(against_loop, function)
        yield Row(f"`mc.run`, {name}", "limit: a bare loop", "calls", (40, 200_000, 2_000_000), pair)
    yield Row("`mcengine run`, all tables of both documents", "the aim of a minute", "files", (11,), documents)
