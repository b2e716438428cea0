"""How hot loops are compiled, and kept on disk."""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.core import event

from mcengine._utils.audience import is_watching

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F, **options: bool) -> F:
    """A function that Python calls, compiled to code that releases the GIL, and kept on disk where that works."""
    function.__qualname__ += "_" + _cache_key(function.__module__.split(".")[1])
    jit = functools.partial(numba.njit, function, nogil=True, **_OPTIONS, **options)
    try:
        compiled = jit(cache=True)
    except RuntimeError:  # no folder is writable
        return jit()

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        try:
            return compiled(*arguments)
        except MemoryError:
            raise
        except Exception:  # a kernel raises nothing else, so its cache is damaged or cannot be written
            with contextlib.suppress(OSError):
                jit(cache=True).recompile()  # this empties the cache, for the next process to fill
            compiled = jit()
            return compiled(*arguments)

    return cast(F, call)


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so need not count references to the arrays that it passes on."""
    return kernel(function, _nrt=False)


def routine(function: F) -> F:
    """A function that allocates nothing, and that only kernels call."""
    return numba.njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: F) -> F:
    """Compile `function` into each kernel that calls it."""
    return numba.njit(inline="always", **_OPTIONS)(function)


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
def _cache_key(package: str) -> str:
    """For the names of a kernel's files. Numba misses a changed callee in another file, and processors that share
    a name can be given each other's code.
    """
    root = Path(__file__).parents[1]
    sources = [Path(__file__), *sorted((root / "_random").glob("*.py")), *sorted((root / package).rglob("*.py"))]
    chosen = [os.environ.get(name) for name in ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")]
    processor = repr([binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), chosen])
    return hashlib.blake2b(processor.encode() + b"".join(map(Path.read_bytes, sources)), digest_size=4).hexdigest()
