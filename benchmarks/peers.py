"""A 4 µs function under other sweep tools, on every core and with results on disk. Needs the `benchmarks` extra."""

import contextlib
import io
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import joblib
import numpy as np
import pipefunc
import xyzpy
from bare import function
from timing import CORES, OUT, Row

import mcengine as mc

SIZES = [20, 21, 22, 23]
BY_HAND = 10_000


def with_seed(n, seed):
    """What a peer's user writes to get a reproducible stream for each replication."""
    return tuple(function(np.random.default_rng([n, seed]), n).values())


def batched(n, seed):
    rng = np.random.default_rng([n, seed])
    return tuple(np.array([list(function(rng, n).values()) for _ in range(BY_HAND)]).T)


def run_joblib(task, seeds):
    """Results are written once, at the end, so a kill loses them all."""
    results = joblib.Parallel(CORES)(joblib.delayed(task)(n, seed) for n in SIZES for seed in range(seeds))
    np.save(f"{OUT}/results.npy", results)


def run_joblib_resumably(task, seeds):
    run_joblib(joblib.Memory(OUT, verbose=0).cache(task), seeds)


def run_pipefunc(task, seeds):
    step = pipefunc.PipeFunc(task, ("estimate", "largest"), mapspec="n[i], seed[j] -> estimate[i, j], largest[i, j]")
    with ProcessPoolExecutor(CORES) as pool:
        pipefunc.Pipeline([step]).map({"n": SIZES, "seed": list(range(seeds))}, OUT, executor=pool, show_progress=False)


def run_xyzpy(task, seeds):
    runner = xyzpy.Runner(task, ["estimate", "largest"])
    combos = {"n": SIZES, "seed": range(seeds)}
    xyzpy.Harvester(runner, f"{OUT}/results.h5").harvest_combos(combos, num_workers=CORES, verbosity=0)


def against(run, task, replications):
    def theirs():
        with contextlib.redirect_stdout(io.StringIO()):
            run(task, replications // (BY_HAND if task is batched else 1))

    experiment = mc.Experiment(function, {"n": SIZES}, replications=replications, seed=1)
    return partial(mc.run, experiment, OUT / "sweep.zarr", progress=False), theirs


def rows():
    for name, run, task, sizes in (
        ("pipefunc", run_pipefunc, with_seed, (5, 1000, 10_000)),
        ("pipefunc, batched by hand", run_pipefunc, batched, (10_000, 30_000, 300_000)),
        ("joblib with `Memory`", run_joblib_resumably, with_seed, (5, 1000, 10_000)),
        ("joblib, saving only at the end", run_joblib, with_seed, (5, 10_000, 100_000)),
        ("xyzpy", run_xyzpy, with_seed, (5, 500, 5000)),  # last, since it leaves joblib's pool unusable
    ):
        yield Row("`mc.run`, own", name, "replications", sizes, partial(against, run, task))
