"""The array ops under TensorFlow's names, keywords and strict rules.

Nothing is promoted: the arrays of one call have one dtype, which plain lists and numbers beside
them take too. On their own those get NumPy's dtypes; in `opkiln.tf.raw_ops` they get TensorFlow's.
`name` is ignored, as in TensorFlow's eager mode.
"""

from __future__ import annotations

import typing as _t

from opkiln import _raw
from opkiln._raw_inputs import numpy_defaults as _defaults

if _t.TYPE_CHECKING:
    from collections.abc import Sequence

    from opkiln._typing import AnyDType, ArrayLike, HostArray, Ints, Result

__all__ = ["AddN", "Concat", "ConcatOffset", "ConcatV2", "Const", "Fill", "Tile", "ZerosLike"]


@_raw.raw_op
def Concat(
    concat_dim: _t.SupportsIndex, values: Sequence[ArrayLike], name: str | None = None
) -> Result:
    """Join two or more `values` along axis `concat_dim`."""
    return _raw.concat(values, concat_dim, _defaults)


@_raw.raw_op
def ConcatV2(
    values: Sequence[ArrayLike], axis: _t.SupportsIndex, name: str | None = None
) -> Result:
    """Join two or more `values` along `axis`.

    Examples
    --------
    >>> ConcatV2(values=[[1, 2], [3]], axis=0)
    array([1, 2, 3])
    """
    return _raw.concat(values, axis, _defaults)


@_raw.raw_op
def ConcatOffset(
    concat_dim: _t.SupportsIndex, shape: Sequence[Ints], name: str | None = None
) -> list[HostArray]:
    """Return where each of two or more shapes starts in their concatenation.

    The vectors are int32, or int64 if a shape is an int64 array or an offset needs it.
    """
    return _raw.concat_offset(concat_dim, shape)


@_raw.raw_op
def Const(value: ArrayLike, dtype: AnyDType, name: str | None = None) -> Result:
    """Return a read-only copy of `value` as `dtype`."""
    return _raw.const(value, dtype)


@_raw.raw_op
def Fill(dims: Ints, value: ArrayLike, name: str | None = None) -> Result:
    """Return an array that holds the scalar `value`, and whose shape is the vector `dims`."""
    return _raw.fill(dims, value, _defaults)


@_raw.raw_op
def ZerosLike(x: ArrayLike, name: str | None = None) -> Result:
    """Return zeros with the shape and dtype of `x`."""
    return _raw.zeros_like(x, _defaults)


@_raw.raw_op
def AddN(inputs: Sequence[ArrayLike], name: str | None = None) -> Result:
    """Sum one or more `inputs` from left to right."""
    return _raw.add_n(inputs, _defaults)


@_raw.raw_op
def Tile(input: ArrayLike, multiples: Ints, name: str | None = None) -> Result:
    """Repeat `input` along each axis. There must be one multiple per axis."""
    return _raw.tile(input, multiples, _defaults)
