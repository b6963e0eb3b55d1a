"""The mathematical functions.

As in NumPy, integers give the narrowest float that holds them: float16 for 8 bits, float32 for 16
and float64 for more. Angles are in radians. An argument outside a function's domain gives NaN, with
no warning.
"""

from __future__ import annotations

from opkiln import _core
from opkiln._typing import ArrayLike, Out, Result


def sqrt(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the square root of `x`.

    Examples
    --------
    >>> sqrt([4.0, 9.0])
    array([2., 3.])
    """
    return _core.sqrt(x, out)


def erf(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the error function of `x`.

    Examples
    --------
    >>> erf([-9.0, 0.0, 9.0])
    array([-1.,  0.,  1.])
    """
    return _core.erf(x, out)


def rsqrt(x: ArrayLike, /, out: Out = None) -> Result:
    """Return `1 / sqrt(x)`.

    Examples
    --------
    >>> rsqrt([4.0, 16.0])
    array([0.5 , 0.25])
    """
    return _core.rsqrt(x, out)


def exp(x: ArrayLike, /, out: Out = None) -> Result:
    """Return e to the power of `x`.

    Examples
    --------
    >>> exp([0.0, 1.0])
    array([1.        , 2.71828183])
    """
    return _core.exp(x, out)


def expm1(x: ArrayLike, /, out: Out = None) -> Result:
    """Return `exp(x) - 1`, accurately for a small `x` too.

    Examples
    --------
    >>> expm1([1e-20])
    array([1.e-20])
    """
    return _core.expm1(x, out)


def log(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the natural logarithm of `x`.

    Examples
    --------
    >>> log([1.0, 2.0])
    array([0.        , 0.69314718])
    """
    return _core.log(x, out)


def log1p(x: ArrayLike, /, out: Out = None) -> Result:
    """Return `log(1 + x)`, accurately for a small `x` too.

    Examples
    --------
    >>> log1p([1e-20])
    array([1.e-20])
    """
    return _core.log1p(x, out)


def log2(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the logarithm of `x` to base 2.

    Examples
    --------
    >>> log2([1.0, 8.0])
    array([0., 3.])
    """
    return _core.log2(x, out)


def log10(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the logarithm of `x` to base 10.

    Examples
    --------
    >>> log10([1.0, 1000.0])
    array([0., 3.])
    """
    return _core.log10(x, out)


def sin(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the sine of `x`, which is in radians.

    Examples
    --------
    >>> sin([0.0, 1.0])
    array([0.        , 0.84147098])
    """
    return _core.sin(x, out)


def cos(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the cosine of `x`, which is in radians.

    Examples
    --------
    >>> cos([0.0, 1.0])
    array([1.        , 0.54030231])
    """
    return _core.cos(x, out)


def tan(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the tangent of `x`, which is in radians.

    Examples
    --------
    >>> tan([0.0, 1.0])
    array([0.        , 1.55740772])
    """
    return _core.tan(x, out)


def asin(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the inverse sine of `x`, from -pi/2 to pi/2.

    Examples
    --------
    >>> asin([0.0, 1.0])
    array([0.        , 1.57079633])
    """
    return _core.asin(x, out)


def acos(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the inverse cosine of `x`, from 0 to pi.

    Examples
    --------
    >>> acos([0.0, 1.0])
    array([1.57079633, 0.        ])
    """
    return _core.acos(x, out)


def atan(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the inverse tangent of `x`, from -pi/2 to pi/2.

    Examples
    --------
    >>> atan([0.0, 1.0])
    array([0.        , 0.78539816])
    """
    return _core.atan(x, out)


def sinh(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the hyperbolic sine of `x`.

    Examples
    --------
    >>> sinh([0.0, 1.0])
    array([0.        , 1.17520119])
    """
    return _core.sinh(x, out)


def cosh(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the hyperbolic cosine of `x`.

    Examples
    --------
    >>> cosh([0.0, 1.0])
    array([1.        , 1.54308063])
    """
    return _core.cosh(x, out)


def tanh(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the hyperbolic tangent of `x`.

    Examples
    --------
    >>> tanh([0.0, 1.0])
    array([0.        , 0.76159416])
    """
    return _core.tanh(x, out)


def asinh(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the inverse hyperbolic sine of `x`.

    Examples
    --------
    >>> asinh([0.0, 1.0])
    array([0.        , 0.88137359])
    """
    return _core.asinh(x, out)


def acosh(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the inverse hyperbolic cosine of `x`.

    Examples
    --------
    >>> acosh([1.0, 2.0])
    array([0.       , 1.3169579])
    """
    return _core.acosh(x, out)


def atanh(x: ArrayLike, /, out: Out = None) -> Result:
    """Return the inverse hyperbolic tangent of `x`.

    Examples
    --------
    >>> atanh([0.0, 0.5])
    array([0.        , 0.54930614])
    """
    return _core.atanh(x, out)


def atan2(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return the angle of the point whose y is `a` and whose x is `b`, from -pi to pi.

    Examples
    --------
    >>> atan2([1.0, 0.0], -1.0)
    array([2.35619449, 3.14159265])
    """
    return _core.atan2(a, b, out)
