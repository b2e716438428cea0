"""Plain Python functions: the share of a bare loop's rate, and the peers. Needs the `benchmarks` extra."""

import contextlib
import io
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import joblib
import numpy as np
import pipefunc
import xyzpy
from timing import CORES, best_time, print_table

import mcengine as mc

SIZES = [20, 21, 22, 23]
BY_HAND = 10_000


def trial(rng, n):
    x = rng.normal(0, 1, n)
    return {"estimate": x.mean(), "largest": x.max()}


def with_seed(n, seed):
    """What a peer's user writes to get a reproducible stream for each replication."""
    return tuple(trial(np.random.default_rng([n, seed]), n).values())


def batched(n, seed):
    rng = np.random.default_rng([n, seed])
    return tuple(np.array([list(trial(rng, n).values()) for _ in range(BY_HAND)]).T)


def run_mcengine(folder, replications, sizes=SIZES, study=trial):
    mc.run(
        mc.Experiment(study, {"n": sizes}, replications=replications, seed=1),
        f"{folder}/sweep.zarr",
        progress=False,
    )


def run_joblib(folder, function, seeds):
    """Results are written once, at the end, so a kill loses them all."""
    results = joblib.Parallel(CORES)(joblib.delayed(function)(n, seed) for n in SIZES for seed in range(seeds))
    np.save(f"{folder}/results.npy", results)


def run_joblib_resumably(folder, function, seeds):
    run_joblib(folder, joblib.Memory(folder, verbose=0).cache(function), seeds)


def run_pipefunc(folder, function, seeds):
    step = pipefunc.PipeFunc(
        function, ("estimate", "largest"), mapspec="n[i], seed[j] -> estimate[i, j], largest[i, j]"
    )
    with ProcessPoolExecutor(CORES) as pool:
        pipefunc.Pipeline([step]).map(
            {"n": SIZES, "seed": list(range(seeds))}, folder, executor=pool, show_progress=False
        )


def run_xyzpy(folder, function, seeds):
    names = ["estimate", "largest"]
    runner = xyzpy.Runner(function, names, var_dims=dict.fromkeys(names, ("row",)) if function is batched else None)
    combos = {"n": SIZES, "seed": range(seeds)}
    xyzpy.Harvester(runner, f"{folder}/results.h5").harvest_combos(combos, num_workers=CORES, verbosity=0)


def seconds(run, *arguments):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        run(folder, *arguments)
        return time.perf_counter() - start


def rate(run, function, seeds):
    """Replications a second, start-up aside."""
    start_up = min(seconds(run, function, 1) for _ in range(2)) if function is with_seed else 0
    seconds(run, function, 1)
    return len(SIZES) * seeds * (BY_HAND if function is batched else 1) / (seconds(run, function, seeds) - start_up)


def repeated(rng, n):
    for _ in range(n - 1):
        trial(rng, 200)
    return trial(rng, 200)


def share_of_bare_loop(study, n):
    rng = np.random.default_rng(1)
    call = best_time(lambda: [study(rng, n) and None for _ in range(200)], 2) / 200
    replications = int(10 * CORES / call)
    start_up = min(seconds(run_mcengine, 2, [n], study) for _ in range(3))
    taken = seconds(run_mcengine, replications, [n], study) - start_up
    return [
        f"{call * 1e6:,.1f} µs",
        f"{replications:,}",
        f"{taken:.1f}",
        f"{replications * call / CORES / taken:.0%}",
    ]


def main():
    print_table(
        ["function", "replications", "seconds", "of a bare loop × cores"],
        map(share_of_bare_loop, [trial, repeated], [200, 200]),
    )
    start_up = min(seconds(run_mcengine, 1) for _ in range(3))
    ours = len(SIZES) * 500_000 / (seconds(run_mcengine, 500_000) - start_up)
    peers = {
        "pipefunc": (run_pipefunc, 3000),
        "joblib, with Memory": (run_joblib_resumably, 2000),
        "joblib, saving only at the end": (run_joblib, 50_000),
        "xyzpy": (run_xyzpy, 5000),  # last, since it leaves joblib's pool unusable
    }
    print(f"\nmcengine: {ours:,.0f} replications a second, with one call and one stream for each.")
    print_table(
        ["peer", "one call each", "mcengine is", "batched by hand", "mcengine is"],
        (
            [
                name,
                *(
                    text
                    for theirs in (rate(run, with_seed, seeds), rate(run, batched, 50))
                    for text in (f"{theirs:,.0f}", f"{ours / theirs:.1f}×")
                ),
            ]
            for name, (run, seeds) in peers.items()
        ),
    )


if __name__ == "__main__":
    main()
