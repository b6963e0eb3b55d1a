"""Ops that combine the items along some axes.

`axis` is one axis, several, or None for all. With `keepdims`, the reduced axes stay, with a length
of 1. `dtype` sets the result's dtype, and the items are cast to it. Sums and variances do not drift
with the length, or with a large mean.
"""

from __future__ import annotations

from typing import SupportsIndex

from opkiln import _core
from opkiln._typing import AnyDType, ArrayLike, Out, Result, Shape


def sum(
    x: ArrayLike,
    /,
    axis: Shape | None = None,
    *,
    dtype: AnyDType = None,
    keepdims: bool = False,
    out: Out = None,
) -> Result:
    """Return the sum along `axis`, which is 0 for no items.

    By default floats keep their dtype, bools and signed integers give int64, and unsigned ones
    uint64.

    Examples
    --------
    >>> sum([[1, 5], [3, 2]], axis=1)
    array([6, 5])
    """
    return _core.sum(x, axis, keepdims, dtype, out)


def prod(
    x: ArrayLike,
    /,
    axis: Shape | None = None,
    *,
    dtype: AnyDType = None,
    keepdims: bool = False,
    out: Out = None,
) -> Result:
    """Return the product along `axis`, in the dtype that `sum` would give. It is 1 for no items.

    Examples
    --------
    >>> prod([[1, 5], [3, 2]], axis=1)
    array([5, 6])
    """
    return _core.prod(x, axis, keepdims, dtype, out)


def mean(
    x: ArrayLike,
    /,
    axis: Shape | None = None,
    *,
    dtype: AnyDType = None,
    keepdims: bool = False,
    out: Out = None,
) -> Result:
    """Return the mean along `axis`, which is NaN for no items.

    By default floats keep their dtype, and the others give float64. `dtype` must be a float.

    Examples
    --------
    >>> mean([[1, 5], [3, 2]], axis=1)
    array([3. , 2.5])
    """
    return _core.mean(x, axis, keepdims, dtype, out)


def max(
    x: ArrayLike, /, axis: Shape | None = None, *, keepdims: bool = False, out: Out = None
) -> Result:
    """Return the largest item along `axis`. It is NaN if any is, and a ValueError for no items.

    Examples
    --------
    >>> max([[1, 5], [3, 2]], axis=1)
    array([5, 3])
    """
    return _core.max(x, axis, keepdims, out)


def min(
    x: ArrayLike, /, axis: Shape | None = None, *, keepdims: bool = False, out: Out = None
) -> Result:
    """Return the smallest item along `axis`. It is NaN if any is, and a ValueError for no items.

    Examples
    --------
    >>> min([[1, 5], [3, 2]], axis=1)
    array([1, 2])
    """
    return _core.min(x, axis, keepdims, out)


def var(
    x: ArrayLike,
    /,
    axis: Shape | None = None,
    *,
    dtype: AnyDType = None,
    correction: float = 0,
    keepdims: bool = False,
    out: Out = None,
) -> Result:
    """Return the variance along `axis`, in the dtype that `mean` would give.

    It divides by the number of items less `correction`, which is NumPy's `ddof`. It is NaN for no
    items.

    Examples
    --------
    >>> var([[1, 5], [3, 2]], axis=1)
    array([4.  , 0.25])
    """
    return _core.var(x, axis, keepdims, dtype, correction, out)


def std(
    x: ArrayLike,
    /,
    axis: Shape | None = None,
    *,
    dtype: AnyDType = None,
    correction: float = 0,
    keepdims: bool = False,
    out: Out = None,
) -> Result:
    """Return the standard deviation along `axis`: the square root of `var`.

    Examples
    --------
    >>> std([[1, 5], [3, 2]], axis=1)
    array([2. , 0.5])
    """
    return _core.std(x, axis, keepdims, dtype, correction, out)


def all(
    x: ArrayLike, /, axis: Shape | None = None, *, keepdims: bool = False, out: Out = None
) -> Result:
    """Return whether no item along `axis` is zero, which is true of no items.

    Examples
    --------
    >>> all([[1, 0], [3, 2]], axis=1)
    array([False,  True])
    """
    return _core.all(x, axis, keepdims, out)


def any(
    x: ArrayLike, /, axis: Shape | None = None, *, keepdims: bool = False, out: Out = None
) -> Result:
    """Return whether some item along `axis` is not zero, which is false of no items.

    Examples
    --------
    >>> any([[0, 0], [0, 2]], axis=1)
    array([False,  True])
    """
    return _core.any(x, axis, keepdims, out)


def argmax(
    x: ArrayLike, /, axis: SupportsIndex | None = None, *, keepdims: bool = False, out: Out = None
) -> Result:
    """Return the first position of the largest item along `axis`, or of a NaN.

    The result is int64. `axis` is one axis, or None for the flattened `x`. No items are a
    ValueError.

    Examples
    --------
    >>> argmax([[1, 5], [3, 2]], axis=1)
    array([1, 0])
    """
    return _core.argmax(x, axis, keepdims, out)


def argmin(
    x: ArrayLike, /, axis: SupportsIndex | None = None, *, keepdims: bool = False, out: Out = None
) -> Result:
    """Return the first position of the smallest item along `axis`, or of a NaN.

    The rest is as for `argmax`.

    Examples
    --------
    >>> argmin([[1, 5], [3, 2]], axis=1)
    array([0, 1])
    """
    return _core.argmin(x, axis, keepdims, out)


def cumulative_sum(
    x: ArrayLike,
    /,
    axis: SupportsIndex | None = None,
    *,
    dtype: AnyDType = None,
    include_initial: bool = False,
    out: Out = None,
) -> Result:
    """Return the running sums along `axis`, or of the flattened `x`, in the dtype of `sum`.

    `include_initial` puts a zero first. It is serial along the axis, so one long vector uses one
    thread.

    Examples
    --------
    >>> cumulative_sum([1, 2, 3], include_initial=True)
    array([0, 1, 3, 6])
    """
    return _core.cumulative_sum(x, axis, dtype, include_initial, out)


def top_k(
    x: ArrayLike, /, k: SupportsIndex, axis: SupportsIndex = -1, *, largest: bool = True
) -> Result:
    """Return the `k` largest or smallest items along `axis`, in order, and their int64 positions.

    The most extreme comes first. Of equal items, the one at the lower position comes first, and NaN
    is the largest. A `k` that is negative or longer than the axis is a ValueError. A device makes
    `k` passes over each row, so keep it small there.

    Examples
    --------
    >>> top_k([3, 9, 1, 9], 3)
    (array([9, 9, 3]), array([1, 3, 0]))
    """
    return _core.top_k(x, k, axis, largest)
