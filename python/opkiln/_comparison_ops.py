"""Comparisons, and choosing by their results.

As in NumPy, integers compare exactly: a Python integer need not fit the other operand's dtype, and
int64 beside uint64 is not rounded.
"""

from __future__ import annotations

from opkiln import _core
from opkiln._typing import ArrayLike, Out, Result


def equal(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a == b` as bools, broadcast as in NumPy.

    Examples
    --------
    >>> equal([1, 2, 3], 2)
    array([False,  True, False])
    """
    return _core.equal(a, b, out)


def not_equal(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a != b` as bools, broadcast as in NumPy.

    Examples
    --------
    >>> not_equal([1, 2, 3], 2)
    array([ True, False,  True])
    """
    return _core.not_equal(a, b, out)


def less(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a < b` as bools, broadcast as in NumPy.

    Examples
    --------
    >>> less([1, 2, 3], 2)
    array([ True, False, False])
    """
    return _core.less(a, b, out)


def less_equal(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a <= b` as bools, broadcast as in NumPy.

    Examples
    --------
    >>> less_equal([1, 2, 3], 2)
    array([ True,  True, False])
    """
    return _core.less_equal(a, b, out)


def greater(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a > b` as bools, broadcast as in NumPy.

    Examples
    --------
    >>> greater([1, 2, 3], 2)
    array([False, False,  True])
    """
    return _core.greater(a, b, out)


def greater_equal(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a >= b` as bools, broadcast as in NumPy.

    Examples
    --------
    >>> greater_equal([1, 2, 3], 2)
    array([False,  True,  True])
    """
    return _core.greater_equal(a, b, out)


def where(condition: ArrayLike, a: ArrayLike, b: ArrayLike, /, *, out: Out = None) -> Result:
    """Return `a` where `condition` is not zero, and `b` elsewhere.

    All three broadcast, and `a` and `b` are promoted together.

    Examples
    --------
    >>> where([True, False], [1.0, 2.0], 0)
    array([1., 0.])
    """
    return _core.where(condition, a, b, out)
