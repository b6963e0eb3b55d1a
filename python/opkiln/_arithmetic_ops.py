"""Signs, powers, rounding and whole division."""

from __future__ import annotations

from typing import SupportsIndex

from opkiln import _core
from opkiln._typing import ArrayLike, Out, Result


def abs(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the absolute value of `x`. The lowest integer wraps to itself.

    Examples
    --------
    >>> abs([-2, 3])
    array([2, 3])
    """
    return _core.abs(x, out)


def negative(x: ArrayLike, /, out: Out = None) -> Result:
    """Return `-x`. Integers wrap.

    Examples
    --------
    >>> negative([-2, 3])
    array([ 2, -3])
    """
    return _core.negative(x, out)


def sign(x: ArrayLike, /, out: Out = None) -> Result:
    """Return -1, 0 or 1 by the sign of `x`, and NaN for NaN.

    Examples
    --------
    >>> sign([-2.5, 0.0, 3.0])
    array([-1.,  0.,  1.])
    """
    return _core.sign(x, out)


def square(x: ArrayLike, /, out: Out = None) -> Result:
    """Return `x * x`. Bools count as int8.

    Examples
    --------
    >>> square([-2, 3])
    array([4, 9])
    """
    return _core.square(x, out)


def reciprocal(x: ArrayLike, /, out: Out = None) -> Result:
    """Return `1 / x`, in the dtype of `x`. Integers truncate, 0 gives 0, and bools count as int8.

    Examples
    --------
    >>> reciprocal([2.0, 0.25])
    array([0.5, 4. ])
    """
    return _core.reciprocal(x, out)


def floor(x: ArrayLike, /, out: Out = None) -> Result:
    """Round `x` down, in its own dtype.

    Examples
    --------
    >>> floor([-1.5, 1.5])
    array([-2.,  1.])
    """
    return _core.floor(x, out)


def ceil(x: ArrayLike, /, out: Out = None) -> Result:
    """Round `x` up, in its own dtype.

    Examples
    --------
    >>> ceil([-1.5, 1.5])
    array([-1.,  2.])
    """
    return _core.ceil(x, out)


def trunc(x: ArrayLike, /, out: Out = None) -> Result:
    """Round `x` towards zero, in its own dtype.

    Examples
    --------
    >>> trunc([-1.5, 1.5])
    array([-1.,  1.])
    """
    return _core.trunc(x, out)


def round(x: ArrayLike, /, decimals: SupportsIndex = 0, out: Out = None) -> Result:
    """Round `x` to `decimals` places, in its own dtype. A tie goes to the even digit.

    As in NumPy, it scales by a power of ten, rounds and scales back, and integers go through
    float64 for that. A `decimals` whose power overflows is a ValueError: past 38 in float32 and the
    half types, or 308 in float64.

    Examples
    --------
    >>> round([0.5, 1.5, 2.7])
    array([0., 2., 3.])
    """
    return _core.round(x, decimals, out)


def floor_divide(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a // b`. An integer divided by zero gives 0, and bools count as int8.

    Examples
    --------
    >>> floor_divide([7, -7], 2)
    array([ 3, -4])
    """
    return _core.floor_divide(a, b, out)


def remainder(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a % b`, which has the sign of `b`.

    An integer divisor of zero gives 0, and bools count as int8.

    Examples
    --------
    >>> remainder([7, -7], 3)
    array([1, 2])
    """
    return _core.remainder(a, b, out)


def fmod(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return the remainder of `a / b` that has the sign of `a`.

    An integer divisor of zero gives 0, and bools count as int8.

    Examples
    --------
    >>> fmod([7, -7], 3)
    array([ 1, -1])
    """
    return _core.fmod(a, b, out)


def pow(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a ** b`.

    Integers stay integers, and bools count as int8. A negative integer exponent gives 0, unless `a`
    is 1 or -1, where NumPy raises an error.

    Examples
    --------
    >>> pow([2, 3], 3)
    array([ 8, 27])
    """
    return _core.pow(a, b, out)
