import pytest
from clusters import SLEEPY, Processes
from sweeps import write_experiment

import mcengine as mc


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def sleepy(tmp_path):
    """Make an experiment that takes a worker so many seconds, and its results from a local run."""

    def make(seconds):
        (tmp_path / "helper.py").write_text("def draw(rng, n): return rng.normal(size=n).mean()\n")
        file = write_experiment(tmp_path, SLEEPY.replace("0.02", "0"), "n = [2, 3]", 25 * seconds)
        local = mc.run(file, tmp_path / "local.zarr").load()
        return write_experiment(tmp_path, SLEEPY, "n = [2, 3]", 25 * seconds), local

    return make
