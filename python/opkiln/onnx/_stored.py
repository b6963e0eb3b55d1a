"""Large weights, which the core holds so that their packed form can take their place."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from opkiln import _core
from opkiln._typing import DTypeLike, HostArray

LEAST_BYTES = 256 << 10


class Stored:
    """It has an array's shape and dtype. `numpy.asarray` gives a copy of its items."""

    def __init__(self, data: _core.StoredBytes, dtype: np.dtype[Any], shape: tuple[int, ...]):
        self.data, self.dtype, self.shape = data, dtype, shape
        self.ndim, self.size = len(shape), math.prod(shape)
        self.nbytes = self.size * dtype.itemsize

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> HostArray:
        return np.asarray(np.frombuffer(bytes(self.data), self.dtype).reshape(self.shape), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return stored, (np.asarray(self),)

    def as_rows(self, count: int, dtype: DTypeLike) -> Stored:
        """Return the same bytes as a matrix."""
        dtype = np.dtype(dtype)
        return Stored(self.data, dtype, (count, self.nbytes // count // dtype.itemsize))


Constant: TypeAlias = HostArray | Stored


def stored(array: HostArray) -> Stored:
    data = _core.StoredBytes.from_buffer(np.ascontiguousarray(array).view(np.uint8))
    assert data is not None
    return Stored(data, array.dtype, array.shape)
