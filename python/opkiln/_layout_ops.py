"""Ops that rearrange one array."""

from __future__ import annotations

from collections.abc import Sequence

from opkiln import _core
from opkiln._typing import ArrayLike, Ints, Out, Result, Shape


def reshape(x: ArrayLike, /, shape: Shape) -> Result:
    """Give the elements of `x`, in row-major order, a new shape. One dimension may be -1.

    The result is a view of `x` where the strides allow one, and otherwise a copy.

    Examples
    --------
    >>> reshape([0, 1, 2, 3, 4, 5], (-1, 3))
    array([[0, 1, 2],
           [3, 4, 5]])
    """
    return _core.reshape(x, shape)


def transpose(x: ArrayLike, /, axes: Shape | None = None, *, out: Out = None) -> Result:
    """Return a contiguous copy of `x` with its axes in the order `axes`, or else reversed.

    Examples
    --------
    >>> transpose([[1, 2], [3, 4]])
    array([[1, 3],
           [2, 4]])
    """
    return _core.transpose(x, axes, out)


def pad(
    x: ArrayLike,
    /,
    pad_width: Shape | Sequence[Ints],
    mode: str = "constant",
    *,
    constant_values: ArrayLike = 0,
    out: Out = None,
) -> Result:
    """Surround `x` with a constant, as `numpy.pad` does. "constant" is the only mode.

    `pad_width` and `constant_values` are each one number, a (before, after) pair, or one pair per
    axis.

    Examples
    --------
    >>> pad([1, 2], (1, 2), constant_values=9)
    array([9, 1, 2, 9, 9])
    """
    return _core.pad(x, pad_width, mode, constant_values, out)
