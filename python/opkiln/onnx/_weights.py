"""Reading tensors, from the model's file or from files beside it."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from opkiln._typing import HostArray


def dtype_of(code: int, owner: str) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise ValueError(f"{owner} has the unknown element type {code}") from None
    return dtype


def _weight_file(tensor: Any, location: str, model_path: Path | None) -> Path:
    where = f"tensor {tensor.name!r} is stored in {location!r}"
    if model_path is None:
        raise ValueError(f"{where}; pass the model's path, so that the file can be found")
    path = Path(os.path.realpath(model_path.parent / location))
    # A download cache links both the model and its weights to files in one other folder.
    folders = model_path.parent.resolve(), model_path.resolve().parent
    if not any(path.is_relative_to(folder) for folder in folders):
        raise ValueError(f"{where}, which is outside the model's folder")
    if not path.is_file():
        raise FileNotFoundError(f"load: {where}, but that weight file is missing from {folders[0]}")
    return path


def _external_bytes(tensor: Any, most_bytes: int, model_path: Path | None) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = _weight_file(tensor, entries.get("location", ""), model_path)
    for key in ("offset", "length"):
        if not entries.get(key, "0").isdecimal():
            raise ValueError(f"tensor {tensor.name!r} has the invalid {key} {entries[key]!r}")
    offset = int(entries.get("offset", 0))
    length = int(entries.get("length", 0)) or most_bytes
    if offset + length > (size := path.stat().st_size):
        raise ValueError(
            f"the weight file {path} is truncated: it has {size} bytes, but tensor "
            f"{tensor.name!r} ends at byte {offset + length}"
        )
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def read_tensor(tensor: Any, model_path: Path | None) -> HostArray:
    """Return the elements of a TensorProto, which is left as it is."""
    owner, shape = f"tensor {tensor.name!r}", tuple(tensor.dims)
    dtype = dtype_of(tensor.data_type, owner)
    if min(shape, default=0) < 0:
        raise ValueError(f"{owner} has the invalid shape {shape}")
    if tensor.data_location == TensorProto.EXTERNAL:
        size_bytes = math.prod(shape) * dtype.itemsize
        raw = _external_bytes(tensor, size_bytes, model_path)
        if len(raw) == size_bytes:  # Only types of less than a byte need unpacking.
            return np.frombuffer(raw, dtype).reshape(shape)
        tensor = TensorProto(dims=shape, data_type=tensor.data_type, raw_data=raw)
    try:
        array: HostArray = numpy_helper.to_array(tensor)
    except ValueError as error:
        raise ValueError(f"{owner} of shape {shape} has damaged data: {error}") from None
    return array


def read_sparse_tensor(sparse: Any, model_path: Path | None) -> HostArray:
    values, indices = (read_tensor(part, model_path) for part in (sparse.values, sparse.indices))
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    try:
        dense.flat[
            np.ravel_multi_index(indices.T, dense.shape) if indices.ndim == 2 else indices
        ] = values
    except IndexError as error:
        raise ValueError(f"tensor {sparse.values.name!r} has damaged data: {error}") from None
    return dense
