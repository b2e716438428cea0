"""The baseline for a sweep: Dask and Zarr alone. It labels its results, but checks nothing and cannot resume.

python bare.py STUDY REPLICATIONS N...
"""

import random
import sys

import dask
import numpy as np
import plain_npi
import zarr

DRAWS = 1000
BATCHES = 4


def function(rng, n):
    x = rng.normal(0, 1, n)
    return {"estimate": x.mean(), "largest": x.max()}


def with_global_draws(rng, n):
    x = np.random.normal(0, 1, n)  # noqa: NPY002
    return {"estimate": x.mean(), "largest": x.max() + random.random()}


def own(n, rows):
    results = [function(np.random.default_rng([n, row]), n) for row in rows]
    return {name: [result[name] for result in results] for name in results[0]}


def estimation(n, rows):
    """Greenberg's design."""
    rng, found = np.random.default_rng([n, rows.start]), []
    for first in range(0, len(rows), step := max(1, 2**16 // n)):
        scores = _greenberg(rng, (len(rows[first : first + step]), n))
        found.append([scores.mean(axis=1), scores.std(axis=1, ddof=1) / n**0.5])
    mean, se = np.hstack(found)
    return {"estimate": mean, "se": se, "ci_lower": mean - 1.96 * se, "ci_upper": mean + 1.96 * se}


def reproducibility(n, rows):
    from scipy import special

    rng, typical = np.random.default_rng([n, rows.start]), 2.6 * special.ndtri(np.arange(1, n + 1) / (n + 1))
    lower, upper = zip(*(plain_npi.orderings([typical], DRAWS, rng) for _ in rows), strict=True)
    rp = [plain_npi.bootstrap([_greenberg(rng, n)], DRAWS, rng) for _ in rows]
    return {"rp": rp, "rp_lower": lower, "rp_upper": upper}


def _greenberg(rng, shape):
    answers = np.where(rng.random(shape) < 0.65, rng.normal(6, 3**0.5, shape), rng.normal(5, 2**0.5, shape))
    return (answers - 0.35 * 5) / 0.65


def sweep(study, replications, sizes):
    step = -(-replications // BATCHES)
    parts = [range(first, min(first + step, replications)) for first in range(0, replications, step)]
    tasks = [[dask.delayed(study)(n, rows) for rows in parts] for n in sizes]
    holds_gil = study is not estimation and replications * len(sizes) > {own: 30_000, reproducibility: 100}[study]
    (cells,) = dask.compute(tasks, scheduler="processes" if holds_gil else "threads", chunksize=1)
    group, dims = zarr.open_group("out/bare.zarr", mode="w"), ["n", "replication", "epsilon"]
    for name in cells[0][0]:
        values = np.array([np.concatenate([part[name] for part in cell]) for cell in cells])
        group.create_array(name, data=values, dimension_names=dims[: values.ndim])
    for name, labels in zip(dims[: values.ndim], (sizes, range(replications), plain_npi.EPSILON), strict=False):
        group.create_array(name, data=np.array(labels), dimension_names=[name])


if __name__ == "__main__":
    name, replications, *sizes = sys.argv[1:]
    sweep(globals()[name], int(replications), list(map(int, sizes)))
