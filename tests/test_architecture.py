import ast
import os
import pty
import subprocess
import sys

import pytest
from sweeps import ROOT

MAY_IMPORT = {
    "npi": set(),
    "designs": set(),
    "sweep": set(),
    "analysis": set(),
    "studies": {"npi", "designs", "sweep"},
    "surveys": {"npi", "designs", "studies"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    nodes = (
        node for file in (ROOT / "mcengine" / package).rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))
    )
    imported = {
        node.module.split(".")[1]
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mcengine.")
    }
    assert imported & {*MAY_IMPORT, "cli", "api", "sizing"} <= MAY_IMPORT[package] | {package}


def test_the_command_line_starts_without_the_heavy_libraries():
    code = "import sys, mcengine.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in loaded
    assert not {"numpy", "dask", "xarray", "numba", "pydantic"} & set(loaded)


def test_kernels_compile_once():
    code = (
        "from mcengine import npi; from mcengine.npi import resampling; npi.bootstrap([1, 2], 1)\n"
        "print(sum(resampling._draw.stats.cache_misses.values()))"
    )
    for _ in range(2):
        misses = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert misses == "0\n"


def test_compilation_is_announced_at_a_terminal_and_only_when_it_happens(tmp_path):
    code = "import mcengine as mc; mc.designs.Warner(p=0.7).estimate([0, 1, 1])"
    ours, theirs = pty.openpty()
    for _ in range(2):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        subprocess.run([sys.executable, "-c", code], stderr=theirs, env=environment, check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        assert terminal.read(4096).count(b"Compiling") == 1


def test_every_kind_of_kernel_runs_from_disk_without_the_compiler():
    code = """
import math, sys, numpy as np, mcengine as mc
y = np.random.default_rng(1).normal(size=60)
for statistic in ("mean", "var", "iqr"):
    print(mc.npi.bootstrap(y, 0.1, statistic=statistic, support="unbounded", rng=1).rp)
    print(mc.npi.orderings(y, 0.1, statistic=statistic, rng=1).lower)
print([mc.npi.orderings(y[:n], 0.1, n_o=math.inf).upper for n in (5, 60)], mc.npi.bootstrap(y, 0.1, rng=1).rp)
counts = mc.designs.ContinuousItemCount(shift=1, control="gamma", control_mean=3, control_var=1)
for design in (mc.designs.Tian(control_mean=2), counts, counts.model_copy(update={"control": "normal"})):
    print(design.estimate(*design.simulate(mc.designs.Trait(prevalence=0.3), 500, rng=1), estimator="ml"))
print("numba.typed.typeddict" in sys.modules, file=sys.stderr)
"""
    first, second = (subprocess.run([sys.executable, "-c", code], capture_output=True, text=True) for _ in range(2))
    assert (second.stdout, second.stderr) == (first.stdout, "False\n")
