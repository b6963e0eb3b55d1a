"""Tests for special values, and logic on truths and on bits.

The tests and the logical ops return bools. The bitwise ops take integers and bools, and the shifts
count bools as int8. A shift by the dtype's width or more is too large.
"""

from __future__ import annotations

from opkiln import _core
from opkiln._typing import ArrayLike, Out, Result


def isnan(x: ArrayLike, /, out: Out = None) -> Result:
    """Return where `x` is NaN.

    Examples
    --------
    >>> isnan([1.0, np.nan])
    array([False,  True])
    """
    return _core.isnan(x, out)


def isinf(x: ArrayLike, /, out: Out = None) -> Result:
    """Return where `x` is infinite.

    Examples
    --------
    >>> isinf([1.0, -np.inf])
    array([False,  True])
    """
    return _core.isinf(x, out)


def isfinite(x: ArrayLike, /, out: Out = None) -> Result:
    """Return where `x` is neither infinite nor NaN.

    Examples
    --------
    >>> isfinite([1.0, np.inf])
    array([ True, False])
    """
    return _core.isfinite(x, out)


def logical_not(x: ArrayLike, /, out: Out = None) -> Result:
    """Return where `x` is zero.

    Examples
    --------
    >>> logical_not([0, 2])
    array([ True, False])
    """
    return _core.logical_not(x, out)


def bitwise_invert(x: ArrayLike, /, out: Out = None) -> Result:
    """Return `~x`, for integers or bools.

    Examples
    --------
    >>> bitwise_invert([0, 5])
    array([-1, -6])
    """
    return _core.bitwise_invert(x, out)


def logical_and(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return where neither `a` nor `b` is zero.

    Examples
    --------
    >>> logical_and([0, 2], 1)
    array([False,  True])
    """
    return _core.logical_and(a, b, out)


def logical_or(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return where `a` or `b` is not zero.

    Examples
    --------
    >>> logical_or([0, 2], 0)
    array([False,  True])
    """
    return _core.logical_or(a, b, out)


def logical_xor(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return where just one of `a` and `b` is zero.

    Examples
    --------
    >>> logical_xor([0, 2], 1)
    array([ True, False])
    """
    return _core.logical_xor(a, b, out)


def bitwise_and(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a & b`, for integers or bools.

    Examples
    --------
    >>> bitwise_and([5, 6], 3)
    array([1, 2])
    """
    return _core.bitwise_and(a, b, out)


def bitwise_or(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a | b`, for integers or bools.

    Examples
    --------
    >>> bitwise_or([5, 6], 3)
    array([7, 7])
    """
    return _core.bitwise_or(a, b, out)


def bitwise_xor(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a ^ b`, for integers or bools.

    Examples
    --------
    >>> bitwise_xor([5, 6], 3)
    array([6, 5])
    """
    return _core.bitwise_xor(a, b, out)


def bitwise_left_shift(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a << b`. A count that is negative or too large shifts every bit out.

    Examples
    --------
    >>> bitwise_left_shift([1, 3], 2)
    array([ 4, 12])
    """
    return _core.bitwise_left_shift(a, b, out)


def bitwise_right_shift(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a >> b`. A count that is negative or too large shifts every bit out.

    Examples
    --------
    >>> bitwise_right_shift([8, -8], 2)
    array([ 2, -2])
    """
    return _core.bitwise_right_shift(a, b, out)
