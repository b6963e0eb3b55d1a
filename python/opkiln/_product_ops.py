"""Matrix products."""

from __future__ import annotations

from opkiln import _core
from opkiln._typing import ArrayLike, Out, Result


def matmul(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> Result:
    """Return the matrix product `a @ b`, promoted as in NumPy.

    The last two axes are the matrices, and those before them broadcast, with no copy of a matrix
    for each item. A vector is a row on the left and a column on the right. Integers wrap. A
    transposed view of float32 or float64 is read in place.

    Examples
    --------
    >>> matmul([[1.0, 2.0], [3.0, 4.0]], [10.0, 1.0])
    array([12., 34.])
    """
    return _core.matmul(a, b, out)
