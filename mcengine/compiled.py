"""How hot loops are compiled, and kept on disk."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

from mcengine.audience import is_watching

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F, **options: bool) -> F:
    """Compile `function` to code that releases the GIL, and keep that code on disk if it can."""
    # Numba's cache misses a changed callee in another file, so the cache's name covers those files.
    function.__qualname__ += "_" + _sources_digest(Path(function.__code__.co_filename).parent)
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # raised where no folder is writable
        compiled._cache = _Cache(function)
    return compiled


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so need not count references to the arrays that it passes on."""
    return kernel(function, _nrt=False)


def routine(function: F) -> F:
    """A function that allocates nothing, and that only kernels call."""
    return numba.njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: F) -> F:
    """Compile `function` into each kernel that calls it."""
    return numba.njit(inline="always", **_OPTIONS)(function)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own imports the whole compiler before it loads anything, which is a fifth of a tiny sweep's time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says once why the first run waits."""

    has_spoken = False

    def on_start(self, started: Any) -> None:
        is_ours = str(started.data["dispatcher"].py_func.__module__).startswith("mcengine.")
        if is_ours and not self.has_spoken and is_watching():
            self.has_spoken = True
            print("Compiling for this machine. Later runs skip this.", file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


@functools.cache
def _sources_digest(folder: Path) -> str:
    common = (Path(__file__), Path(__file__).with_name("bits.py"))
    sources = (path.read_bytes() for path in (*common, *sorted(folder.glob("*.py"))))
    return hashlib.blake2b(b"".join(sources), digest_size=4).hexdigest()
