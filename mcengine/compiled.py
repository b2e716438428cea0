"""How hot loops are compiled, and the random bits that they draw."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

State: TypeAlias = tuple[np.uint64, np.uint64, np.uint64, np.uint64]
"""An SFC64 state as a tuple, which the compiler keeps in registers."""


def kernel(function: F, **options: bool) -> F:
    """Compile `function` to code that releases the GIL, and keep that code on disk if it can."""
    # Numba's cache misses a changed callee in another file, so the cache's name covers those files.
    function.__qualname__ += "_" + _sources_digest(Path(function.__code__.co_filename).parent)
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # raised where no folder is writable
        compiled.enable_caching()
    return compiled


class _Announcer(event.Listener):  # type: ignore[misc]
    """Tells someone at a terminal, once, why the first run waits."""

    has_spoken = False

    def on_start(self, started: Any) -> None:
        is_ours = str(started.data["dispatcher"].py_func.__module__).startswith("mcengine.")
        if is_ours and not self.has_spoken and sys.stderr.isatty():
            self.has_spoken = True
            print("Compiling for this machine. Later runs skip this.", file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so need not count references to the arrays that it passes on."""
    return kernel(function, _nrt=False)


def inline(function: F) -> F:
    """Compile `function` into each kernel that calls it."""
    return numba.njit(inline="always", error_model="numpy")(function)


@functools.cache
def _sources_digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in (Path(__file__), *sorted(folder.glob("*.py"))))
    return hashlib.blake2b(b"".join(sources), digest_size=4).hexdigest()


@inline
def load_state(row: Any) -> State:
    return row[0], row[1], row[2], row[3]


@inline
def next_bits(state: State) -> tuple[np.uint64, State]:
    """One step of SFC64: 64 random bits and the next state."""
    a, b, c, counter = state
    bits = a + b + counter
    rotated = (c << np.uint64(24)) | (c >> np.uint64(40))
    return bits, (b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), rotated + bits, counter + np.uint64(1))


@inline
def next_uniform(state: State) -> tuple[float, State]:
    """A number strictly between 0 and 1, and the next state."""
    bits, state = next_bits(state)
    return (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52, state


@intrinsic
def index_below(_: Any, bits: Any, choices: Any) -> Any:
    """Turn 64 random bits into an index: the high half of their product with `choices`."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return numba.uint64(numba.uint64, numba.uint64), emit


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _c, builder, _s, arguments: builder.ctpop(arguments[0])
