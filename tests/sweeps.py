"""Studies and helpers for the engine's tests."""

import hashlib
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import xarray as xr

import mcengine as mc

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "mcengine"]
GREENBERG = {"design": "greenberg", "p": 0.7, "mu_x": 4, "var_x": 2.5, "mu_y": 4, "var_y": 1.578}


def trial(rng, n, mu=0):
    x = rng.normal(mu, 1, n)
    return {"estimate": x.mean(), "positive": x.mean() > 0}


def experiment(study=trial, replications=20, seed=1, **grid):
    keys = {key: grid.pop(key) for key in ("where", "same_data", "precision") if key in grid}
    return mc.Experiment(study, grid, replications=replications, seed=seed, **keys)


def built_in(replications=10, seed=1, **changes):
    grid = GREENBERG | {"n": [10, 20], "epsilon": [0.2, 0.5], "n_b": 50, "n_o": 40} | changes
    return experiment("reproducibility", replications, seed, **{k: v for k, v in grid.items() if v is not None})


def write_experiment(folder, code, grid="", replications=20, head="", name="sweep"):
    """Write study.py, whose function `study` is the study, and an experiment file beside it."""
    (folder / "study.py").write_text(code)
    file = folder / f"{name}.toml"
    file.write_text(f'study = "study.py:study"\nreplications = {replications}\nseed = 1\n{head}\n[grid]\n{grid}\n')
    return file


def cli(*arguments, cwd=None, expect=0, **options):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=240, **options
    )
    assert result.returncode == expect, result.stdout + result.stderr
    return result


def start(*arguments, command=COMMAND, **options):
    return subprocess.Popen(
        [*command, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def done(store):
    return mc.status(store).done if Path(store, "zarr.json").exists() else 0


def assert_same(first, second):
    """Bit for bit, whatever the order of the axes and their values."""
    assert set(first.data_vars) == set(second.data_vars)
    assert dict(first.sizes) == dict(second.sizes)
    assert_finished_values_match(first, second)
    second = second.reindex_like(first)
    for name, values in first.data_vars.items():
        np.testing.assert_array_equal(values, second[name].transpose(*values.dims), err_msg=name)


def assert_finished_values_match(partial, whole):
    """Whatever `status` calls done is right."""
    partial = partial.load()
    whole = whole.reindex_like(partial)
    for name in set(partial.data_vars) - {"status"}:
        is_done = (
            partial.status == 1 if "replication" in partial[name].dims else (partial.status == 1).any("replication")
        )
        found, expected = xr.broadcast(partial[name].where(is_done), whole[name].where(is_done))
        np.testing.assert_array_equal(found, expected, err_msg=name)


def contents(folder):
    return {path: hashlib.sha1(path.read_bytes()).digest() for path in Path(folder).rglob("*") if path.is_file()}
