"""The random bits that kernels draw, from the states of `streams`."""

import math
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from mcengine._utils.compilation import inline

State: TypeAlias = tuple[np.uint64, np.uint64, np.uint64, np.uint64]
"""An SFC64 state as a tuple, which the compiler keeps in registers."""


@inline
def load_state(row: Any) -> State:
    return row[0], row[1], row[2], row[3]


@inline
def save_state(row: Any, state: State) -> None:
    row[0], row[1], row[2], row[3] = state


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


@inline
def next_normal_excess(cutoff: float, state: State) -> tuple[float, State]:
    """How far a standard normal that passes `cutoff` does so, by Marsaglia's rejection."""
    while True:
        u, state = next_uniform(state)
        v, state = next_uniform(state)
        excess = -math.log(u) / cutoff
        if excess * excess < -2 * math.log(v):
            return excess, state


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
