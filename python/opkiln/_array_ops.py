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

    The result has the inputs' common dtype. Given `dtype` or `out` (not both), the inputs are cast
    to it within their kind, as by `numpy.concatenate`.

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

    The pieces are contiguous copies, not views.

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

    Without `dtype`, the result has the value's. A Python number takes that of `out`.

    Examples
    --------
    >>> fill((2, 3), [255, 128, 0], "uint8")
    array([[255, 128,   0],
           [255, 128,   0]], dtype=uint8)
    """
    return _core.fill(shape, fill_value, dtype, device, out)


def zeros_like(x: ArrayLike, /, dtype: AnyDType = None, *, device: DeviceLike = None) -> Result:
    """Return zeros with the shape of `x`, and its dtype unless another is given.

    Examples
    --------
    >>> zeros_like([1.5, 2.5])
    array([0., 0.])
    """
    return _core.zeros_like(x, dtype, device)


def tile(x: ArrayLike, /, reps: Shape, *, out: Out = None) -> Result:
    """Repeat `x` along each axis, as `numpy.tile` does.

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

    With `weights`, one number per array, each array is first multiplied by its weight. Half types
    accumulate in float32 and are rounded once. Integers wrap, and take no weights.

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

    A negative index counts from the end. One that is out of range is an IndexError.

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

    Examples
    --------
    >>> pad_stack([[7], [1, 2, 3]])
    array([[7, 0, 0],
           [1, 2, 3]])
    """
    return _core.pad_stack(arrays, fill_value, side, out)
