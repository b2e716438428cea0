"""Reusing the memory of temporary arrays."""

import functools

import numpy as np


@functools.cache
def keep_freed_memory() -> None:
    """Once glibc has freed a large block, it keeps smaller ones for reuse.

    Until then each temporary array goes back to the system and is faulted in again, at a third of the total time.
    """
    np.empty(30 * 2**20, np.uint8)
