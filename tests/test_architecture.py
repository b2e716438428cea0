import subprocess
import sys


def test_the_command_line_starts_without_the_heavy_libraries():
    code = "import sys, mcengine.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in loaded
    assert not {"numpy", "dask", "xarray", "numba", "pydantic"} & set(loaded)
