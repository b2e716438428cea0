"""Stores that do at a small size what they otherwise do at a large one, and copies of them."""

import contextlib
import shutil
import sys

import xarray as xr
from sweeps import assert_finished_values_match

import mcengine as mc

IN_MINIATURE = {
    "mcengine.store.chunking.FOLD_BYTES": 2**15,
    "mcengine.store.chunking._CHUNK_BYTES": 2**13,
    "mcengine.store.writer.Writer._MERGED_AT": 3,
    "mcengine.store.owner.Owner._MERGED_AT": 3,
    "mcengine.engine.commit._SAVE_SECONDS": (0, 0),
    "mcengine.engine.commit._VERDICT_SECONDS": 0,
}
_LAUNCHER = f"""
import pkgutil, mcengine.cli
for name, value in {IN_MINIATURE}.items():
    owner, _, attribute = name.rpartition(".")
    setattr(pkgutil.resolve_name(owner), attribute, value)
mcengine.cli.main()
"""
MINIATURE_COMMAND = [sys.executable, "-c", _LAUNCHER]


def copy_slowly(store, copy, pause):
    """File by file, as a backup does. `pause` is called before each."""
    shutil.rmtree(copy, ignore_errors=True)
    with contextlib.suppress(shutil.Error, FileNotFoundError):  # files go meanwhile
        shutil.copytree(store, copy, copy_function=lambda *paths: (pause(), shutil.copyfile(*paths)))
    return (copy / "_mcengine/ledger").exists()


def check_copy(copy, whole):
    """Whether it is sound. If not, `verify` has said so, and `mc.open` has shown nothing false."""
    faults = mc.verify(copy)
    try:
        assert_finished_values_match(mc.open(copy), whole)
    except mc.InputError as error:
        assert faults
        assert "repair" in str(error)
    if not faults:
        assert_finished_values_match(xr.open_zarr(copy), whole)
    return not faults
