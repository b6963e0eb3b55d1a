"""Arithmetic and activations."""

from __future__ import annotations

from typing import SupportsIndex

from opkiln import _core
from opkiln._typing import AnyDType, ArrayLike, Arrays, Out, Result


def add(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a + b`, broadcast and promoted as in NumPy. Integers wrap.

    Examples
    --------
    >>> add([[1], [2]], [10, 20])
    array([[11, 21],
           [12, 22]])
    """
    return _core.add(a, b, out)


def multiply(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a * b`, broadcast and promoted as in NumPy. Integers wrap.

    A complex product rounds each of its four real products. NumPy fuses them on some processors, so
    its last bits may differ.

    Examples
    --------
    >>> multiply([1.0, 2.0], 0.5)
    array([0.5, 1. ])
    """
    return _core.multiply(a, b, out)


def subtract(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a - b`, broadcast and promoted as in NumPy. Integers wrap.

    Examples
    --------
    >>> subtract([5, 7], 2)
    array([3, 5])
    """
    return _core.subtract(a, b, out)


def divide(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return `a / b`, broadcast and promoted as in NumPy. Integers give float64.

    Examples
    --------
    >>> divide([1, 3], 2)
    array([0.5, 1.5])
    """
    return _core.divide(a, b, out)


def maximum(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return the larger of `a` and `b`, which broadcast. It is NaN if either is.

    Examples
    --------
    >>> maximum([1, 5], 3)
    array([3, 5])
    """
    return _core.maximum(a, b, out)


def minimum(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return the smaller of `a` and `b`, which broadcast. It is NaN if either is.

    Examples
    --------
    >>> minimum([1, 5], 3)
    array([1, 3])
    """
    return _core.minimum(a, b, out)


def astype(x: ArrayLike, dtype: AnyDType, /, *, out: Out = None) -> Result:
    """Return a copy of `x` as `dtype`, converted on its own device.

    An integer wraps. A float becomes an integer by truncating. Beyond the integer's range it
    saturates, and NaN becomes 0.

    Examples
    --------
    >>> astype([-1.5, 2.9, 1000.0], "int8")
    array([ -1,   2, 127], dtype=int8)
    """
    return _core.astype(x, dtype, out)


def add_padded(
    arrays: Arrays, /, channels: SupportsIndex | None = None, *, out: Out = None
) -> Result:
    """Sum `arrays`, whose last axes may differ. Missing channels count as zero.

    This is the residual connection between layers of two widths. Each input is padded at the end of
    its last axis, and nothing broadcasts. The result has `channels` channels, by default as many as
    the widest input. A wider input is a ValueError.

    Examples
    --------
    >>> add_padded([[1, 2, 3], [10]], 4)
    array([11,  2,  3,  0])
    """
    return _core.add_padded(arrays, channels, out)


def relu(
    x: ArrayLike, /, *, alpha: ArrayLike = 0.0, clip: ArrayLike | None = None, out: Out = None
) -> Result:
    """Return `x` where it is positive and `alpha * x` elsewhere, and then at most `clip`.

    `alpha` is one number (leaky ReLU), or one per index of the last axis (PReLU), of any sign and
    size. It never changes the result's dtype, so a non-zero `alpha` on integers is a TypeError.
    Where it is 0, every `x <= 0` gives +0. NaN stays NaN.

    `clip` is one number, such as 6 for ReLU6. It is promoted with `x`, as a bound of `clip()` is.

    Examples
    --------
    >>> relu([-2.0, 3.0, 9.0], alpha=0.5, clip=6)
    array([-1.,  3.,  6.])
    """
    return _core.relu(x, clip, alpha, out)


def clip(
    x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None, out: Out = None
) -> Result:
    """Raise `x` to at least `min`, and then lower it to at most `max`, as `numpy.clip` does.

    So `max` wins where they cross. A bound is None, a scalar, or an array that broadcasts with `x`,
    and is promoted with it. A NaN bound gives NaN. A Python integer past its own end of an integer
    dtype's range is no bound.

    Examples
    --------
    >>> clip([1, 5, 9], 2, 6)
    array([2, 5, 6])
    """
    return _core.clip(x, min, max, out)


def sigmoid(x: ArrayLike, /, *, out: Out = None) -> Result:
    """Return `1 / (1 + exp(-x))`. It does not overflow, and the infinities give exactly 0 and 1.

    Examples
    --------
    >>> sigmoid([-1000.0, 0.0, 1000.0])
    array([0. , 0.5, 1. ])
    """
    return _core.sigmoid(x, out)


def hard_sigmoid(
    x: ArrayLike, /, alpha: float = 1 / 6, beta: float = 0.5, *, out: Out = None
) -> Result:
    """Return `alpha * x + beta`, clipped to [0, 1].

    `alpha` and `beta` are one number each, and never change the result's dtype. The defaults, 1/6
    and 1/2, are PyTorch's. ONNX's `alpha` is 0.2.

    Examples
    --------
    >>> hard_sigmoid([-6.0, 0.0, 1.5, 6.0])
    array([0.  , 0.5 , 0.75, 1.  ])
    """
    return _core.hard_sigmoid(x, alpha, beta, out)


def hard_swish(x: ArrayLike, /, *, out: Out = None) -> Result:
    """Return `x * clip((x + 3) / 6, 0, 1)`, except that -inf gives -0 and not NaN.

    Examples
    --------
    >>> hard_swish([0.0, 1.5, 6.0])
    array([0.   , 1.125, 6.   ])
    """
    return _core.hard_swish(x, out)


def softmax(x: ArrayLike, /, axis: SupportsIndex = -1, *, out: Out = None) -> Result:
    """Return the exponentials of `x`, scaled to sum to one along `axis`.

    Large values do not overflow, and -inf gives exactly 0. A row that holds NaN or +inf, or only
    -inf, becomes NaN.

    Examples
    --------
    >>> softmax([1000.0, 1000.0, -float("inf")])
    array([0.5, 0.5, 0. ])
    """
    return _core.softmax(x, axis, out)
