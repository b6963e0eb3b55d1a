"""`opkiln.raw_ops` with TensorFlow's int32 and float32 for bare Python numbers and lists.

Like TensorFlow, it also takes a vector of one item for a scalar axis or `Fill`'s value, and a
scalar for `Fill`'s dims.
"""

from __future__ import annotations

import typing as _t

import numpy as _np

from opkiln import _convert, _core, _raw, _raw_inputs
from opkiln._raw_inputs import tensorflow_defaults as _defaults

if _t.TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from opkiln._typing import AnyDType, ArrayLike, HostArray, Ints, Result, Shape

__all__ = ["AddN", "Concat", "ConcatOffset", "ConcatV2", "Const", "Fill", "Tile", "ZerosLike"]

_MAX_RANK = 64


def _scalar(value: _t.Any) -> _t.Any:
    """The only item of a vector that has one, and anything else as it is."""
    if isinstance(value, list | tuple):
        return value[0] if len(value) == 1 else value
    is_array = hasattr(value, "dtype") and hasattr(value, "shape")
    return value[0, ...] if is_array and value.shape == (1,) else value


def _each(convert: Callable[[_t.Any], _t.Any], items: _t.Any) -> _t.Any:
    """Convert the items of a list argument. Anything else is left for the op to refuse."""
    is_list = isinstance(items, list | tuple) and len(items) <= _convert.MAX_ITEMS
    return list(map(convert, items)) if is_list else items


def _listed(value: _t.Any) -> _t.Any:
    """A range has no dtype of its own, as a list has none."""
    return list(value) if isinstance(value, range) else value


def _untyped(shape: _t.Any) -> _t.Any:
    """TensorFlow reads a NumPy shape as it does a list, whatever its dtype."""
    is_shape = type(shape) is _np.ndarray and shape.ndim == 1 and shape.size <= _MAX_RANK
    return shape.tolist() if is_shape and shape.dtype.kind in "iu" else shape


@_raw.raw_op
def Concat(concat_dim: Shape, values: Sequence[ArrayLike], name: str | None = None) -> Result:
    """Join two or more `values` along axis `concat_dim`."""
    return _raw.concat(_each(_listed, values), _scalar(concat_dim), _defaults)


@_raw.raw_op
def ConcatV2(values: Sequence[ArrayLike], axis: Shape, name: str | None = None) -> Result:
    """Join two or more `values` along `axis`.

    Examples
    --------
    >>> ConcatV2(values=[[1, 2], [3]], axis=0)
    array([1, 2, 3], dtype=int32)
    """
    return _raw.concat(_each(_listed, values), _scalar(axis), _defaults)


@_raw.raw_op
def ConcatOffset(
    concat_dim: _t.SupportsIndex, shape: Sequence[Ints], name: str | None = None
) -> list[HostArray]:
    """Return where each of two or more shapes starts in their concatenation.

    The vectors are int32, or int64 if a shape is an int64 tensor or an offset needs it.
    """
    return _raw.concat_offset(concat_dim, _each(_untyped, shape))


@_raw.raw_op
def Const(value: ArrayLike, dtype: AnyDType, name: str | None = None) -> Result:
    """Return a read-only copy of `value` as `dtype`."""
    return _raw.const(
        _raw_inputs.read(value, "value", _defaults) if dtype is None else value, dtype
    )


@_raw.raw_op
def Fill(dims: Shape, value: ArrayLike, name: str | None = None) -> Result:
    """Return an array of shape `dims` that holds the scalar `value`."""
    is_scalar = not isinstance(dims, list | tuple) and _core.as_array(dims, "dims").ndim == 0
    vector: _t.Any = [dims] if is_scalar else dims
    return _raw.fill(vector, _scalar(value), _defaults)


@_raw.raw_op
def ZerosLike(x: ArrayLike, name: str | None = None) -> Result:
    """Return zeros with the shape and dtype of `x`."""
    return _raw.zeros_like(x, _defaults)


@_raw.raw_op
def AddN(inputs: Sequence[ArrayLike], name: str | None = None) -> Result:
    """Sum `inputs` from left to right."""
    return _raw.add_n(_each(_listed, inputs), _defaults)


@_raw.raw_op
def Tile(input: ArrayLike, multiples: Ints, name: str | None = None) -> Result:
    """Repeat `input` along each axis. There must be one multiple per axis."""
    return _raw.tile(input, multiples, _defaults)
