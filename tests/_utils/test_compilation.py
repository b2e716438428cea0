import os
import pty
import resource
import subprocess
import sys

import pytest

CODE = "import mcengine as mc; print(mc.designs.Direct().estimate([0, 1, 1, 1]).estimate)"


def compiles(cache, limit=None, **environment):
    """Whether a new process says, at a terminal, that it compiles. It must give the right estimate either way."""
    ours, theirs = pty.openpty()
    environment |= os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    printed = subprocess.check_output([sys.executable, "-c", CODE], stderr=theirs, env=environment, preexec_fn=limit)
    assert printed == b"0.75\n"
    os.write(theirs, b"end")
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        return b"Compiling" in terminal.read(4096)


def test_a_kernel_compiles_once(tmp_path):
    assert [compiles(tmp_path) for _ in range(2)] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("length", [0, 300])
def test_a_damaged_cache_costs_a_compilation_and_is_replaced(tmp_path, ending, length):
    compiles(tmp_path)
    for file in tmp_path.rglob(f"*.{ending}"):
        os.truncate(file, length)
    assert [compiles(tmp_path) for _ in range(3)] == [True, True, False]


@pytest.mark.slow
def test_a_full_quota_costs_a_compilation(tmp_path):
    assert compiles(tmp_path, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))


@pytest.mark.slow
def test_processor_types_share_no_file(tmp_path):
    compiles(tmp_path)
    first = {file: file.read_bytes() for file in tmp_path.rglob("*.nb?")}
    assert compiles(tmp_path, NUMBA_CPU_NAME="generic")
    assert first == {file: file.read_bytes() for file in first}
