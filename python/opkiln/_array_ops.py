"""Ops that build, join, cut and sum arrays. They forward by position, which keeps calls cheap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import SupportsIndex

from opkiln import _core
from opkiln._typing import AnyDType, ArrayLike, Arrays, DeviceLike, Ints, Out, Result, Shape


def concat(
    arrays: Arrays, /, axis: SupportsIndex | None = 0, out: Out = None, *, dtype: AnyDType = None
) -> Result:
    """Join `arrays` along an existing axis, or flattened if `axis` is None.

    Their shapes may differ only on `axis`. Scalars are taken only if it is None. The result has the
    inputs' common dtype. Given `dtype` or `out`, the inputs are cast to that dtype by NumPy's
    `same_kind` rule. Giving both is a TypeError.

    Examples
    --------
    >>> concat([[[1], [2]], [[3, 4], [5, 6]]], axis=1)
    array([[1, 3, 4],
           [2, 5, 6]])
    """
    return _core.concat(arrays, axis, out, dtype)


def stack(
    arrays: Arrays, /, axis: SupportsIndex = 0, out: Out = None, *, dtype: AnyDType = None
) -> Result:
    """Join `arrays`, which have one shape, along a new axis. Dtypes are as for `concat`.

    Examples
    --------
    >>> stack([[1, 2], [3, 4]], axis=-1)
    array([[1, 3],
           [2, 4]])
    """
    return _core.stack(arrays, axis, out, dtype)


def concat_offset(shapes: Sequence[Ints], axis: SupportsIndex = 0) -> list[tuple[int, ...]]:
    """Return the index at which each of the `shapes` would start in the result of `concat`.

    Examples
    --------
    >>> concat_offset([(2, 3), (2, 5), (2, 1)], axis=1)
    [(0, 0), (0, 3), (0, 8)]
    """
    return _core.concat_offset(shapes, axis)


def split(x: ArrayLike, /, indices_or_sections: Shape, axis: SupportsIndex = 0) -> list[Result]:
    """Cut `x` into so many equal sections, or at the given indices, as `numpy.split` does.

    A number of sections must divide the axis. Indices act as slice bounds: they may be negative,
    past the end or out of order. The pieces are contiguous copies, not views.

    Examples
    --------
    >>> split([0, 1, 2, 3, 4], [1, 3])
    [array([0]), array([1, 2]), array([3, 4])]
    """
    return _core.split(x, indices_or_sections, axis)


def constant(value: ArrayLike, dtype: AnyDType = None, *, device: DeviceLike = None) -> Result:
    """Return a copy of `value` that is read-only, and cannot be made writable.

    Examples
    --------
    >>> constant([1, 2], "float32").flags.writeable
    False
    """
    return _core.constant(value, dtype, device)


def fill(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: AnyDType = None,
    *,
    device: DeviceLike = None,
    out: Out = None,
) -> Result:
    """Return an array of `shape` that holds `fill_value`, which is broadcast.

    With `dtype`, the value is converted as by `numpy.full`, and an `out` must have that dtype.
    Without, the result has the value's dtype, but a Python number is weak beside `out`: 7 fills a
    uint8 or float32 `out`, while 7.5 into uint8 is a TypeError.

    Examples
    --------
    >>> fill((2, 3), [255, 128, 0], "uint8")
    array([[255, 128,   0],
           [255, 128,   0]], dtype=uint8)
    """
    return _core.fill(shape, fill_value, dtype, device, out)


def zeros_like(x: ArrayLike, /, dtype: AnyDType = None, *, device: DeviceLike = None) -> Result:
    """Return zero bytes with the shape of `x`, and by default its dtype and device.

    Examples
    --------
    >>> zeros_like([1.5, 2.5])
    array([0., 0.])
    """
    return _core.zeros_like(x, dtype, device)


def tile(x: ArrayLike, /, reps: Shape, *, out: Out = None) -> Result:
    """Repeat `x` `reps[i]` times along axis `i`, as `numpy.tile` does.

    Whichever of `reps` and the shape of `x` is shorter gets leading ones.

    Examples
    --------
    >>> tile([1, 2], (2, 2))
    array([[1, 2, 1, 2],
           [1, 2, 1, 2]])
    """
    return _core.tile(x, reps, out)


def add_n(arrays: Arrays, /, *, weights: ArrayLike | None = None, out: Out = None) -> Result:
    """Sum `arrays`, which have one shape, in one pass and from left to right.

    Nothing broadcasts. Inputs that are all float32, all float64 or all of one integer dtype give
    the bits of `a + b + c + ...`. Half types accumulate in float32 and are rounded once.

    `weights` has one number per array, and does not affect the result's dtype. Each weight is
    rounded to that dtype (to float32 for the half types), and each product is rounded before it is
    added, so every instruction set gives the same sum. Weights on integers, and complex weights on
    real inputs, are a TypeError.

    Examples
    --------
    >>> add_n([[1.0, 2.0], [3.0, 6.0]], weights=[0.75, 0.25])
    array([1.5, 3. ])
    """
    return _core.add_n(arrays, weights, out)


def take(
    x: ArrayLike, indices: ArrayLike, /, axis: SupportsIndex | None = None, out: Out = None
) -> Result:
    """Return the entries of `x` at `indices` along `axis`, or of the flattened `x` without one.

    A negative index counts from the end. One that is out of range is an IndexError. The indices may
    be on the host even if `x` is on a device. There, the call waits until they are checked.

    Examples
    --------
    >>> take([[1, 2], [3, 4], [5, 6]], [2, -3], axis=0)
    array([[5, 6],
           [1, 2]])
    """
    return _core.take(x, indices, axis, out)


def take_along_axis(
    x: ArrayLike, indices: ArrayLike, /, axis: SupportsIndex | None = -1, *, out: Out = None
) -> Result:
    """Pick from each line of `x` along `axis` the items that its line of `indices` names.

    The two have one rank, and broadcast along the other axes. If `axis` is None, `indices` is a
    vector into the flattened `x`. Indices are checked as in `take`.

    Examples
    --------
    >>> take_along_axis([[1, 2], [3, 4]], [[1], [0]])
    array([[2],
           [3]])
    """
    return _core.take_along_axis(x, indices, axis, out)


def pad_stack(
    arrays: Arrays, /, fill_value: ArrayLike = 0, *, side: str = "right", out: Out = None
) -> Result:
    """Stack arrays of one rank, each padded on its "right" or "left" to the largest shape.

    This makes a batch of ragged arrays. Every axis is padded with `fill_value`, and the dtype is
    that of `stack`.

    Examples
    --------
    >>> pad_stack([[7], [1, 2, 3]])
    array([[7, 0, 0],
           [1, 2, 3]])
    """
    return _core.pad_stack(arrays, fill_value, side, out)
