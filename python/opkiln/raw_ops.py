"""The array ops under TensorFlow's names, keywords and strict rules.

Nothing is promoted: the arrays of one call have one dtype, which plain lists and numbers beside
them take too.
"""

from __future__ import annotations

import functools as _functools
import typing as _t

import numpy as _np

from opkiln import _convert, _core, _errors

if _t.TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from opkiln._typing import ArrayLike, DTypeLike, HostArray, Ints, Result

__all__ = ["AddN", "Concat", "ConcatOffset", "ConcatV2", "Const", "Fill", "Tile", "ZerosLike"]

_P = _t.ParamSpec("_P")
_R = _t.TypeVar("_R")
# What the ops that do the work call each argument.
_INNER_NAMES = {
    "values": "arrays",
    "inputs": "arrays",
    "shape": "shapes",
    "dims": "shape",
    "multiples": "reps",
    "input": "x",
}


def _is_plain(value: object) -> bool:
    """Whether `value` is Python numbers or text, which have no dtype of their own."""
    if isinstance(value, list | tuple):
        return all(_is_plain(item) or type(item) in (str, bytes) for item in value)
    return type(value) in (bool, int, float, complex)


def _raw_op(op: Callable[_P, _R]) -> Callable[_P, _R]:
    """Put the raw op's name on errors, in place of the name of the op that it calls."""

    own_names = op.__code__.co_varnames[: op.__code__.co_argcount]
    renames = {_INNER_NAMES[name]: name for name in own_names if name in _INNER_NAMES}

    @_functools.wraps(op)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return op(*args, **kwargs)
        except Exception as error:
            raise _errors.renamed(op.__name__, error, renames) from None

    return call


def _same_dtype(values: Sequence[ArrayLike], name: str, least: int) -> list[HostArray]:
    if not isinstance(values, list | tuple):
        raise TypeError(f"{name} is {_errors.describe(values)}; it must be a list of arrays")
    if len(values) > _convert.MAX_ITEMS:
        raise ValueError(f"{name} has {len(values)} items; the limit is {_convert.MAX_ITEMS}")
    values = tuple(values)  # Another thread may change a list.
    if len(values) < least:
        raise ValueError(f"{name} has {len(values)} arrays; it needs at least {least}")
    arrays = [
        x if type(x) is _np.ndarray else _core.as_array(x, f"{name}[{i}]")
        for i, x in enumerate(values)
    ]
    first = next((i for i, x in enumerate(values) if not _is_plain(x)), 0)
    dtype = arrays[first].dtype.newbyteorder("=")
    for i, x in enumerate(arrays):
        if x.dtype == dtype or x.dtype.newbyteorder("=") == dtype:
            continue
        if not _is_plain(values[i]) or not _takes(dtype, x):
            raise TypeError(f"{name}[{i}] has dtype {x.dtype} but {name}[{first}] has {dtype}")
        arrays[i] = _np.array(values[i], dtype)
    return arrays


def _takes(dtype: _np.dtype[_t.Any], plain: HostArray) -> bool:
    """Whether Python values, which NumPy read as `plain`, can have `dtype`."""
    if plain.size == 0 or (plain.dtype.kind in "SU" and plain.dtype.kind == dtype.kind):
        return plain.size == 0 or plain.itemsize <= dtype.itemsize
    kind = "f" if dtype.name == "bfloat16" else dtype.kind
    return kind in {"i": "iufc", "u": "iufc", "f": "fc", "c": "c"}.get(plain.dtype.kind, "")


def _vector(values: Ints, name: str) -> Ints:
    if not isinstance(values, list | tuple) and _core.as_array(values, name).ndim != 1:
        raise ValueError(f"{name} is {_errors.describe(values)}; it must be a vector")
    return values


def _concat(values: Sequence[ArrayLike], axis: _t.SupportsIndex) -> Result:
    if axis is None:
        raise TypeError("the axis is None; it must be an integer")
    return _core.concat(_same_dtype(values, "values", 2), axis, None, None)


@_raw_op
def Concat(concat_dim: _t.SupportsIndex, values: Sequence[ArrayLike]) -> Result:
    """Join two or more `values` along axis `concat_dim`."""
    return _concat(values, concat_dim)


@_raw_op
def ConcatV2(values: Sequence[ArrayLike], axis: _t.SupportsIndex) -> Result:
    """Join two or more `values` along `axis`.

    Examples
    --------
    >>> ConcatV2(values=[[1, 2], [3]], axis=0)
    array([1, 2, 3])
    """
    return _concat(values, axis)


@_raw_op
def ConcatOffset(concat_dim: _t.SupportsIndex, shape: Sequence[Ints]) -> list[HostArray]:
    """Return where each of two or more shapes starts in their concatenation.

    The vectors are int32, or int64 if a shape is an int64 array or an offset needs it.
    """
    offsets = _np.array(_core.concat_offset(shape, concat_dim), _np.int64)
    if len(offsets) < 2:
        raise ValueError(f"shape has {len(offsets)} shapes; it needs at least 2")
    arrays = [_core.as_array(s, "shape") for s in shape if not isinstance(s, list | tuple)]
    wide = offsets.max() >= 2**31 or any(s.itemsize == 8 for s in arrays)
    return [row.astype(_np.int64 if wide else _np.int32) for row in offsets]


@_raw_op
def Const(value: ArrayLike, dtype: DTypeLike) -> Result:
    """Return a read-only copy of `value` as `dtype`."""
    return _core.constant(value, dtype, None)


@_raw_op
def Fill(dims: Ints, value: ArrayLike) -> Result:
    """Return an array of shape `dims` that holds the scalar `value`."""
    scalar = _core.as_array(value, "value")
    if scalar.ndim != 0:
        raise ValueError(f"value has shape {scalar.shape}; it must be a scalar")
    return _core.fill(_vector(dims, "dims"), scalar, None, None, None)


@_raw_op
def ZerosLike(x: ArrayLike) -> Result:
    """Return zeros with the shape and dtype of `x`."""
    return _core.zeros_like(x, None, None)


@_raw_op
def AddN(inputs: Sequence[ArrayLike]) -> Result:
    """Sum `inputs` from left to right."""
    return _core.add_n(_same_dtype(inputs, "inputs", 1), None, None)


@_raw_op
def Tile(input: ArrayLike, multiples: Ints) -> Result:
    """Repeat `input` along each axis. There must be one multiple per axis."""
    x = _core.as_array(input, "input")
    if len(_vector(multiples, "multiples")) != x.ndim:
        raise ValueError(
            f"multiples has {len(multiples)} items but input, of shape {x.shape}, has {x.ndim} axes"
        )
    return _core.tile(x, multiples, None)
