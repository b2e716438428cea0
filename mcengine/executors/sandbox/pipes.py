"""Replies through a pipe. Large arrays go beside the pickle, straight from one process's memory into the other's."""

import contextlib
import fcntl
import io
import pickle
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

_LARGE_BYTES = 2**16
_PIPE_BYTES = 2**20


def widen(descriptor: int) -> None:
    """With Linux's 64 kB, the two processes take turns all the time."""
    with contextlib.suppress(AttributeError, OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def send(pipe: Connection, message: object) -> None:
    large: list[memoryview] = []

    def is_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BYTES:
            return True
        large.append(buffer.raw())
        return False

    pickled = pickle.dumps(message, protocol=5, buffer_callback=is_inside)
    pipe.send_bytes(pickle.dumps([buffer.nbytes for buffer in large]))
    pipe.send_bytes(pickled)
    with io.FileIO(pipe.fileno(), "w", closefd=False) as file:
        for rest in large:
            while rest:
                rest = rest[file.write(rest) :]


def receive(pipe: Connection) -> Any:
    sizes, pickled = pipe.recv(), pipe.recv_bytes()
    large = [np.empty(size, np.uint8) for size in sizes]
    with io.FileIO(pipe.fileno(), closefd=False) as file:
        for rest in (buffer.data for buffer in large):
            while rest:
                if not (count := file.readinto(rest)):
                    raise EOFError
                rest = rest[count:]
    return pickle.loads(pickled, buffers=large)
