import subprocess
import sys

import pytest
from sweeps import ROOT

import mcengine as mc

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_an_experiment_outside_the_checkout(tmp_path, source):
    def call(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    call(sys.executable, "-m", "venv", "env")
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call("env/bin/pip", "wheel", "--quiet", "--no-deps", ROOT)
        (target,) = tmp_path.glob("*.whl")
    call("env/bin/pip", "install", "--quiet", target)
    call("env/bin/mcengine", "init")
    call("env/bin/mcengine", "run", "experiment.toml")
    call("env/bin/mcengine", "plot", "results/experiment.zarr")
    assert mc.status(tmp_path / "results/experiment.zarr").done == 400
