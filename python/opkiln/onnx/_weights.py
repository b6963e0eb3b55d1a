"""Reading tensors, from the model's file or from files beside it."""

from __future__ import annotations

import importlib.util
import math
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opkiln import _core
from opkiln._typing import HostArray
from opkiln.onnx import _stored
from opkiln.onnx._stored import Constant, Stored

STRING = 8
_EXTERNAL = 1
# By ONNX's codes. The names that NumPy lacks are those of ml_dtypes.
_DTYPES = dict(
    enumerate(
        """float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64
        complex64 complex128 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
        uint4 int4 float4_e2m1fn float8_e8m0fnu uint2 int2""".split(),  # noqa: SIM905
        start=1,
    )
)
_FIRST_EXTENDED = 16
_PACKED_BITS = {"uint4": 4, "int4": 4, "float4_e2m1fn": 4, "uint2": 2, "int2": 2}
# Where a tensor without raw_data has its items. Any other type has its bits in int32_data.
_DATA_FIELDS = {
    "float32": "float_data",
    "complex64": "float_data",
    "float64": "double_data",
    "complex128": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}
_MAX_SPARSE_BYTES = 1 << 40  # Its zeros take no memory until they are read.
_MAX_SPARSE_STRINGS = 1 << 20  # Their zeros do.
# Tensors may overlap in a weight file, so a small one can describe any amount of memory.
_MAX_READS_PER_BYTE = 4
_LEAST_READ_LIMIT = 32 << 20


@dataclass
class Source:
    """Where a model's bytes are, while it is read."""

    path: Path | None = None
    data: Any = b""  # A buffer.
    descriptor: int | None = None  # Of a file that has the same bytes.
    external: dict[tuple[Any, ...], Constant] = field(default_factory=dict)  # By place and layout.
    bytes_read: Counter[Path] = field(default_factory=Counter)  # From each weight file.


def dtype_of(code: int, owner: str) -> np.dtype[Any]:
    if code not in _DTYPES:
        raise ValueError(f"{owner} has the unknown element type {code}")
    if code < _FIRST_EXTENDED:
        return np.dtype(_DTYPES[code])
    if importlib.util.find_spec("ml_dtypes") is None:
        raise ValueError(
            f"{owner} has the element type {_DTYPES[code]}, which needs the ml_dtypes package: "
            "pip install 'opkiln[bfloat16]'"
        )
    scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), _DTYPES[code])
    return np.dtype(scalar)


def _weight_file(tensor: Any, location: str, model_path: Path | None) -> Path:
    where = f"tensor {tensor.name!r} is stored in {location!r}"
    if model_path is None:
        raise ValueError(f"{where}; pass the model's path, so that the file can be found")
    path = Path(os.path.realpath(model_path.parent / location))
    # A download cache links both the model and its weights to files in one other folder.
    folders = model_path.parent.resolve(), model_path.resolve().parent
    if not any(path.is_relative_to(folder) for folder in folders):
        raise ValueError(f"{where}, which is outside the model's folder")
    if not os.path.isfile(path):
        raise FileNotFoundError(f"load: {where}, but that weight file is missing from {folders[0]}")
    return path


class _Layout(NamedTuple):
    owner: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    bits: int

    @property
    def size_bytes(self) -> int:
        return -(-math.prod(self.shape) * self.bits // 8)

    @property
    def is_large(self) -> bool:
        return self.size_bytes >= _stored.LEAST_BYTES and len(self.shape) > 1 and self.bits >= 8

    def require(self, count: int, needed: int, unit: str = "bytes") -> None:
        if count != needed:
            raise ValueError(
                f"{self.owner} of shape {self.shape} has damaged data: {count} {unit}, not {needed}"
            )

    def array(self, data: Any) -> Constant:
        """Return a copy of the items in a buffer."""
        items = np.frombuffer(data, np.uint8)
        self.require(len(items), self.size_bytes)
        if self.bits < 8:
            shifts = np.arange(0, 8, self.bits, dtype=np.uint8)
            items = (items[:, None] >> shifts & 2**self.bits - 1).ravel()[: math.prod(self.shape)]
        elif self.dtype == bool:  # Kernels take a bool for 0 or 1.
            items = np.minimum(items, 1)
        try:
            array = items.view(self.dtype).reshape(self.shape)
        except ValueError:
            raise ValueError(f"{self.owner} has the invalid shape {self.shape}") from None
        return _stored.stored(array) if self.is_large else array.copy()

    def from_file(self, descriptor: int, offset: int, length: int) -> Constant:
        self.require(length, self.size_bytes)
        if not self.is_large or self.dtype == bool:
            with open(descriptor, "rb", closefd=False) as file:
                file.seek(offset)
                return self.array(file.read(length))
        if (data := _core.StoredBytes.from_file(descriptor, offset, length)) is None:
            raise ValueError(f"{self.owner} cannot be read: its file was cut, or the disk failed")
        return Stored(data, self.dtype, self.shape)


def _read_external(tensor: Any, layout: _Layout, source: Source) -> Constant:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = _weight_file(tensor, entries.get("location", ""), source.path)
    for key in ("offset", "length"):
        if not entries.get(key, "0").isdecimal():
            raise ValueError(f"tensor {tensor.name!r} has the invalid {key} {entries[key]!r}")
    offset = int(entries.get("offset", 0))
    length = int(entries.get("length", 0)) or layout.size_bytes
    if offset + length > (size := path.stat().st_size):
        raise ValueError(
            f"the weight file {path} is truncated: it has {size} bytes, but tensor "
            f"{tensor.name!r} ends at byte {offset + length}"
        )
    place = path, offset, length, layout.dtype, layout.shape
    if place not in source.external:  # Tied weights are read once.
        source.bytes_read[path] += length
        if source.bytes_read[path] > (limit := _MAX_READS_PER_BYTE * size + _LEAST_READ_LIMIT):
            raise ValueError(
                f"the tensors in the weight file {path} overlap: it has {size} bytes, and they "
                f"take more than {limit}"
            )
        with path.open("rb") as file:
            source.external[place] = layout.from_file(file.fileno(), offset, length)
    return source.external[place]


def _read_items(tensor: Any, source: Source) -> Constant:
    owner, shape = f"tensor {tensor.name!r}", tuple(tensor.dims)
    dtype = dtype_of(tensor.data_type, owner)
    if min(shape, default=0) < 0 or len(shape) > 64:
        raise ValueError(f"{owner} has the invalid shape {shape[:65]}")
    name = _DTYPES[tensor.data_type]
    layout = _Layout(owner, dtype, shape, _PACKED_BITS.get(name, 8 * dtype.itemsize))
    if tensor.data_type == STRING:
        layout.require(len(tensor.string_data), math.prod(shape), "strings")
        return np.array([s.decode(errors="replace") for s in tensor.string_data], object).reshape(
            shape
        )
    if tensor.data_location == _EXTERNAL:
        return _read_external(tensor, layout, source)
    if callable(tensor.raw_data):
        return layout.array(tensor.raw_data())
    if tensor.raw_data is not None:
        offset, length = tensor.raw_data
        if source.descriptor is not None:
            return layout.from_file(source.descriptor, offset, length)
        return layout.array(source.data[offset : offset + length])
    data = getattr(tensor, _DATA_FIELDS.get(name, "int32_data"))
    if dtype.kind == "c" or name in ("float32", "float64"):
        return layout.array(data)
    return layout.array(np.frombuffer(data, np.int64).astype(f"u{dtype.itemsize}"))


def read_tensor(tensor: Any, source: Source) -> Constant:
    """Return a tensor's items. The message then holds them in place of its data."""
    if not tensor.has("items"):
        items = _read_items(tensor, source)
        name = tensor.name
        vars(tensor).clear()
        tensor.name, tensor.items = name, items
    result: Constant = tensor.items
    return result


def read_sparse_tensor(sparse: Any, source: Source) -> HostArray:
    if sparse.values is None or sparse.indices is None:
        raise ValueError("a sparse tensor lacks its values or its indices")
    values, indices = (np.asarray(read_tensor(x, source)) for x in (sparse.values, sparse.indices))
    owner, shape = f"tensor {sparse.values.name!r}", tuple(sparse.dims)
    most = _MAX_SPARSE_STRINGS if values.dtype == object else _MAX_SPARSE_BYTES // values.itemsize
    if min(shape, default=0) < 0 or math.prod(shape) > most:
        raise ValueError(f"{owner} has the invalid shape {shape}")
    try:
        dense = np.zeros(shape, values.dtype)
        dense.flat[np.ravel_multi_index(indices.T, shape) if indices.ndim == 2 else indices] = (
            values
        )
    except (IndexError, MemoryError, TypeError, ValueError) as error:
        raise ValueError(f"{owner} of shape {shape} has damaged data: {error}") from None
    return dense
