"""Ops that rearrange one array."""

from __future__ import annotations

from collections.abc import Sequence

from opkiln import _core
from opkiln._errors import renamed
from opkiln._typing import ArrayLike, Ints, Out, Result, Shape


def reshape(x: ArrayLike, /, shape: Shape) -> Result:
    """Give the elements of `x`, in row-major order, a new shape. One dimension may be -1.

    The result is a view where the strides allow one. A view shares the memory of `x`, its
    writability and its dtype, even a byte-swapped one. Otherwise it is a copy, in native byte
    order.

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
    """Surround `x` with constants or with its own items, as `numpy.pad` does.

    `pad_width` and `constant_values` are each one number, a (before, after) pair, or one pair per
    axis. The values are converted to the dtype of `x`, and those of later axes take the corners. A
    width may exceed the axis, and a negative one is a ValueError. With a width of 2, each `mode`
    makes this of `[1, 2, 3]`:

    - "constant": `0 0 1 2 3 0 0`. Only this mode can pad an empty axis.
    - "edge": `1 1 1 2 3 3 3`
    - "reflect": `3 2 1 2 3 2 1`
    - "symmetric": `2 1 1 2 3 3 2`
    - "wrap": `2 3 1 2 3 1 2`

    Examples
    --------
    >>> pad([1, 2], (1, 2), constant_values=9)
    array([9, 1, 2, 9, 9])
    """
    return _core.pad(x, pad_width, mode, constant_values, out)


def flip(x: ArrayLike, /, axis: Shape | None = None, *, out: Out = None) -> Result:
    """Return a contiguous copy of `x`, reversed along one axis, several, or by default all.

    Examples
    --------
    >>> flip([1, 2, 3])
    array([3, 2, 1])
    """
    return _core.flip(x, axis, out)


def broadcast_to(x: ArrayLike, /, shape: Shape, *, out: Out = None) -> Result:
    """Return a contiguous array of `shape` that repeats `x`.

    Examples
    --------
    >>> broadcast_to([1, 2], (2, 2))
    array([[1, 2],
           [1, 2]])
    """
    return _core.broadcast_to(x, shape, out)


def squeeze(x: ArrayLike, /, axis: Shape | None = None) -> Result:
    """Return a view of `x` without `axis`, whose length must be 1, or else without all such axes.

    `axis` is one axis or several. Naming a longer one is a ValueError.

    Examples
    --------
    >>> squeeze([[1, 2]])
    array([1, 2])
    """
    try:
        array = _core.as_array(x, "x")
        shape = array.shape
        ones = [i for i, length in enumerate(shape) if length == 1]
        axes = ones if axis is None else _core.normalized_axes(axis, len(shape), False)
        if not set(axes) <= set(ones):
            raise ValueError(f"axis is {axis} but x has shape {shape}; only a length of 1 can go")
        return _core.reshape(array, [length for i, length in enumerate(shape) if i not in axes])
    except Exception as error:
        raise renamed("squeeze", error) from None


def expand_dims(x: ArrayLike, /, axis: Shape) -> Result:
    """Return a view of `x` with axes of length 1, at the positions `axis` of the result.

    Examples
    --------
    >>> expand_dims([1, 2], 0)
    array([[1, 2]])
    """
    try:
        array = _core.as_array(x, "x")
        shape = list(array.shape)
        for position in sorted(_core.normalized_axes(axis, len(shape), True)):
            shape.insert(position, 1)
        return _core.reshape(array, shape)
    except Exception as error:
        raise renamed("expand_dims", error) from None
