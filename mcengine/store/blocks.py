"""The Dask blocks of a Dataset. Unlike plain Zarr's, they notice a chunk or a store that has gone."""

import uuid
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcengine.errors import InputError
from mcengine.store.arrays import Array, Key
from mcengine.store.chunking import Chunking
from mcengine.store.reader import Reader


class Snapshot:
    """A store as it was when a Dataset was opened, with the token that tells it from a successor."""

    def __init__(self, store: Reader, identity: bytes | None) -> None:
        self.store, self.state, self._identity = store, store.now, identity

    def check_identity(self) -> None:
        files = self.store.files
        if (identity := files.identity()) == self._identity and (identity is not None or not files.is_vacant()):
            return
        if files.is_vacant():
            raise InputError(
                f"{files.name} is gone, or a Dask worker cannot see it. To read it in this process, use "
                '.compute(scheduler="threads").'
            ) from None
        raise InputError(
            f"{files.name} has been replaced by another store since this Dataset was opened. Open the new "
            "one with mc.open. To keep results past their store, call .load() first."
        ) from None


class BlockSource:
    """No dataclass, because Dask would search each field of one, down to every value of the grid.

    `array` has the shape that the Dataset shows, and its blocks for chunks.
    """

    def __init__(self, snapshot: Snapshot, array: Array, chunking: Chunking) -> None:
        self._snapshot, self._array, self._chunking = snapshot, array, chunking

    def __call__(self, block_id: Key = ()) -> NDArray[Any]:
        try:
            return self._block(tuple(map(int, block_id)))
        finally:  # afterwards, and in place of any error, since another store's chunk may look sound or damaged
            self._snapshot.check_identity()

    def _block(self, key: Key) -> NDArray[Any]:
        array, state, is_status = self._array, self._snapshot.state, self._array.name == "status"
        inside = array.inside(key)
        spans = self._chunking.region(key) & (state.wanted if is_status else state.held(array))
        if not spans:  # it takes no memory
            return np.broadcast_to(array.blank(()), array.chunks)[inside]
        values = (
            state.status(spans) if is_status else self._snapshot.store.values([array.name], spans, spans)[array.name]
        )
        block = array.blank()
        self._chunking.places(spans).put(block.reshape(-1, *values.shape[1:]), values)
        return block[inside]

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex
