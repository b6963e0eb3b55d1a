"""Conversions that the compiled module needs too rarely to be worth C++."""

from __future__ import annotations

import functools
import re
import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opkiln._errors import describe

MAX_ITEMS = 1 << 24  # The compiled module's limit on a list argument.

# The frameworks' dtypes that have a match. The rest are quantized, packed, or handles.
_SHARED_NAMES = re.compile(
    r"bool|u?int(8|16|32|64)|float(16|32|64)|bfloat16|float8_\w+|complex(64|128)|string"
)
_DLPACK_CUDA = 2
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DLPACK_BYTES = {
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


def device_helpers() -> ModuleType:
    """The module that needs the compiled one, and so cannot be imported beside it."""
    return sys.modules["opkiln._devices"]


def foreign_dtype_name(dtype: Any) -> str | None:
    """The name of a dtype object of TensorFlow or PyTorch, and None for anything else."""
    kind = type(dtype)
    package = str(kind.__module__).partition(".")[0]
    if (package, kind.__name__) == ("tensorflow", "DType"):
        return str(dtype.name).removesuffix("_ref")
    if (package, kind.__name__) == ("torch", "dtype"):
        return str(dtype).removeprefix("torch.")
    return None


def extended_dtype(name: Any) -> np.dtype[Any]:
    """Like `numpy.dtype`, but also for TensorFlow's and PyTorch's dtypes and ml_dtypes' names."""
    if (foreign := foreign_dtype_name(name)) is None:
        return _numpy_dtype(name)
    if not _SHARED_NAMES.fullmatch(foreign):
        raise TypeError(f"{name!r} has no NumPy dtype")
    return _numpy_dtype("S" if foreign == "string" else foreign)


def _numpy_dtype(name: Any) -> np.dtype[Any]:
    if isinstance(name, str) and name.startswith(("bfloat16", "float8_")):
        try:
            import ml_dtypes  # noqa: F401
        except ImportError:
            raise TypeError(
                f"{name} needs the ml_dtypes package; install opkiln's bfloat16 extra"
            ) from None
    try:
        dtype: np.dtype[Any] = np.dtype(name)
    except (SyntaxError, RecursionError):
        raise TypeError(f"{describe(name)} is not a dtype") from None
    return dtype


@functools.cache
def dlpack_dtype(code: int, bits: int) -> np.dtype[Any]:
    if bits == 8 and code in _DLPACK_BYTES:
        return extended_dtype(_DLPACK_BYTES[code])
    if code in _DLPACK_KINDS and 8 <= bits <= (128 if code == 5 else 64):
        return extended_dtype(f"{_DLPACK_KINDS[code]}{bits}")
    raise TypeError(f"DLPack type code {code} with {bits} bits has no NumPy dtype")


def export_dlpack(producer: Any) -> object:
    # PyTorch negates some views lazily, and exports their memory without saying so.
    if hasattr(producer, "is_neg") and producer.is_neg():
        raise TypeError("the tensor is a lazily negated view; call its resolve_neg()")
    # TensorFlow aborts the process when it is asked to export these.
    kind = getattr(getattr(producer, "dtype", None), "name", None)
    if kind in ("string", "resource", "variant") or str(kind).startswith(("qint", "quint")):
        raise TypeError(f"has dtype {kind}, which DLPack cannot carry")
    # Left out, the stream would be CUDA's legacy default too, but PyTorch then waits for nothing.
    # Its tensors on ROCm claim `is_cuda` too, and have no such stream.
    is_cuda = getattr(producer, "is_cuda", False) is True
    stream = {"stream": 1} if is_cuda and producer.__dlpack_device__()[0] == _DLPACK_CUDA else {}
    try:
        try:
            return producer.__dlpack__(max_version=(1, 0), **stream)
        except TypeError:  # It predates DLPack 1.0.
            return producer.__dlpack__(**stream)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"cannot be read through DLPack: {error}") from error


def arithmetic_dtype(dtypes: list[np.dtype[Any]], scalars: list[complex]) -> np.dtype[Any]:
    """The dtype of a sum of arrays of `dtypes` and Python `scalars`."""
    try:
        common = np.result_type(*dtypes) if dtypes else np.result_type(*scalars)
    except TypeError:
        # NumPy's `+` finds a loop for bfloat16 beside float16 or wide integers; promotion does not.
        common = np.result_type(*(np.float32 if d.name == "bfloat16" else d for d in dtypes))
    if common.name == "bfloat16":
        return np.dtype(np.complex64) if complex in map(type, scalars) else common
    return np.result_type(common, *scalars)


def joined_dtype(
    dtypes: list[np.dtype[Any]], scalars: list[complex], requested: np.dtype[Any] | None
) -> np.dtype[Any]:
    """The dtype that `numpy.concatenate` would give, or its error."""
    zeros: list[Any] = [type(scalar)() for scalar in scalars]
    probes = [np.empty(0, dtype) for dtype in dtypes] + zeros
    if requested is not None and requested.subdtype is not None:
        raise TypeError(f"cannot be joined into the subarray dtype {requested}")
    joined: NDArray[Any] = np.concatenate(probes, axis=None, dtype=requested)
    return joined.dtype


def pad_values(values: NDArray[Any], rank: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """One item for each end of each axis, converted as `numpy.pad` does."""
    try:
        pairs = np.broadcast_to(values, (max(rank, 1), 2))
    except ValueError:
        raise ValueError(f"shape {values.shape} does not broadcast to ({rank}, 2)") from None
    items = np.zeros(pairs.shape, dtype)
    for index in np.ndindex(pairs.shape):  # One by one, NaN is refused as an integer.
        items[index] = pairs[index]
    return items
