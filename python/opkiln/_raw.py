"""The work of `opkiln.raw_ops` and `opkiln.tf.raw_ops`, which differ in their `Defaults`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import ParamSpec, SupportsIndex, TypeVar

import numpy as np

from opkiln import _core
from opkiln._convert import extended_dtype, foreign_dtype_name
from opkiln._errors import describe, renamed
from opkiln._raw_inputs import Defaults, as_strings, holds_objects, read, read_all
from opkiln._typing import AnyDType, ArrayLike, HostArray, Ints, Result

_P = ParamSpec("_P")
_R = TypeVar("_R")
# What the ops that do the work call each argument.
_INNER_NAMES = {
    "values": "arrays",
    "inputs": "arrays",
    "shape": "shapes",
    "dims": "shape",
    "multiples": "reps",
    "input": "x",
}


def raw_op(op: Callable[_P, _R]) -> Callable[_P, _R]:
    """Check `name`, and put the raw op's name on errors in place of that of the op it calls."""
    own_names = op.__code__.co_varnames[: op.__code__.co_argcount]
    renames = {_INNER_NAMES[name]: name for name in own_names if name in _INNER_NAMES}
    position = own_names.index("name")

    @functools.wraps(op)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            name = args[position] if len(args) > position else kwargs.get("name")
            if name is not None and not isinstance(name, str):
                raise TypeError(f"name is {describe(name)}; it must be a string or None")
            return op(*args, **kwargs)
        except Exception as error:
            raise renamed(op.__name__, error, renames) from None

    return call


def _moved(arrays: list[Result], move: Callable[[list[Result]], Result]) -> Result:
    """Return `move(arrays)`. Kernels cannot copy objects, so they move the strings' indices."""
    if not arrays[0].dtype.hasobject:
        return move(arrays)
    strings = np.concatenate(arrays, axis=None)
    ends = np.cumsum([x.size for x in arrays])
    indices = move(
        [np.arange(end - x.size, end).reshape(x.shape) for x, end in zip(arrays, ends, strict=True)]
    )
    return strings[indices.ravel()].reshape(indices.shape)


def _vector(values: Ints, name: str) -> Ints:
    if not isinstance(values, list | tuple) and _core.as_array(values, name).ndim != 1:
        raise ValueError(f"{name} is {describe(values)}; it must be a vector")
    return values


def concat(values: Sequence[ArrayLike], axis: SupportsIndex, defaults: Defaults) -> Result:
    if axis is None:
        raise TypeError("the axis is None; it must be an integer")
    arrays = read_all(values, "values", 2, defaults)
    return _moved(arrays, lambda pieces: _core.concat(pieces, axis, None, None))


def concat_offset(concat_dim: SupportsIndex, shape: Sequence[Ints]) -> list[HostArray]:
    offsets = np.array(_core.concat_offset(shape, concat_dim), np.int64)
    if len(offsets) < 2:
        raise ValueError(f"shape has {len(offsets)} shapes; it needs at least 2")
    arrays = [_core.as_array(s, "shape") for s in shape if not isinstance(s, list | tuple)]
    wide = offsets.max() >= 2**31 or any(s.itemsize == 8 for s in arrays)
    return [row.astype(np.int64 if wide else np.int32) for row in offsets]


def const(value: ArrayLike, dtype: AnyDType) -> Result:
    keeps_strings = holds_objects(value) and (dtype is None or extended_dtype(dtype).kind == "O")
    if keeps_strings or foreign_dtype_name(dtype) == "string":
        strings = as_strings(value, "value").copy()
        strings.flags.writeable = False
        return strings.view()  # Unlike its base, it cannot be made writable again.
    return _core.constant(value, dtype, None)


def fill(dims: Ints, value: ArrayLike, defaults: Defaults) -> Result:
    scalar = read(value, "value", defaults)
    if scalar.ndim != 0:
        raise ValueError(f"value has shape {scalar.shape}; it must be a scalar")
    return _moved([scalar], lambda x: _core.fill(_vector(dims, "dims"), x[0], None, None, None))


def zeros_like(x: ArrayLike, defaults: Defaults) -> Result:
    array = read(x, "x", defaults)
    if array.dtype == object:
        return np.full(array.shape, b"", object)
    return _core.zeros_like(array, None, None)


def add_n(inputs: Sequence[ArrayLike], defaults: Defaults) -> Result:
    arrays = read_all(inputs, "inputs", 1, defaults)
    if arrays[0].dtype.kind in "OSU":
        raise TypeError(f"inputs[0] holds strings ({arrays[0].dtype}); it must hold numbers")
    return _core.add_n(arrays, None, None)


def tile(input: ArrayLike, multiples: Ints, defaults: Defaults) -> Result:
    x = read(input, "input", defaults)
    if len(_vector(multiples, "multiples")) != x.ndim:
        raise ValueError(
            f"multiples has {len(multiples)} items but input, of shape {x.shape}, has {x.ndim} axes"
        )
    return _moved([x], lambda arrays: _core.tile(arrays[0], multiples, None))
