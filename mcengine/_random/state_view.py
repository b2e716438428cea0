"""The one place that rests on how NumPy lays out a generator's state in memory."""

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcengine.errors import SweepError


def live_words(generator: np.random.BitGenerator, count: int) -> NDArray[np.uint64]:
    """A writable view of the first words of a generator's state, ten times cheaper to set than a new generator."""
    _check_layout()
    return _view(generator, count)


def _view(generator: np.random.BitGenerator, count: int) -> NDArray[np.uint64]:
    memory: Any = (ctypes.c_uint64 * count).from_address(generator.ctypes.state_address)
    return np.frombuffer(memory, np.uint64)


@functools.cache
def _check_layout() -> None:
    """SFC64 has four words and then half of a draw in hand. A Mersenne Twister starts with its key."""
    small, twister = np.random.SFC64(1), np.random.MT19937(1)
    small.state = {**small.state, "has_uint32": 1, "uinteger": 1}
    expected = [*small.state["state"]["state"].tolist(), 2**32 + 1], twister.state["state"]["key"].tobytes()
    if (_view(small, 5).tolist(), _view(twister, 312).tobytes()) != expected:
        raise SweepError(f"NumPy {np.__version__} lays out its generators in a way that mcengine does not know.")
