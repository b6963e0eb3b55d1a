"""Type aliases for the public signatures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from opkiln._drivers import Device


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...


class ForeignDType(Protocol):
    """A dtype object of TensorFlow or PyTorch."""

    @property
    def is_complex(self) -> bool: ...


HostArray: TypeAlias = npt.NDArray[Any]
ArrayLike: TypeAlias = npt.ArrayLike | SupportsDLPack
Arrays: TypeAlias = Sequence[ArrayLike] | HostArray | SupportsDLPack
Out: TypeAlias = HostArray | SupportsDLPack | None
DTypeLike: TypeAlias = npt.DTypeLike | None
AnyDType: TypeAlias = DTypeLike | ForeignDType  # What a public `dtype` argument takes.
Ints: TypeAlias = Sequence[SupportsIndex] | npt.NDArray[np.integer[Any]]
Shape: TypeAlias = SupportsIndex | Ints
Pair: TypeAlias = SupportsIndex | Ints
Padding: TypeAlias = str | Pair | Sequence[Ints]
DeviceLike: TypeAlias = str | Device | None
# A NumPy array for inputs on the host, and an opkiln.Array for inputs on a device. A union would
# make every caller narrow it.
Result: TypeAlias = Any
