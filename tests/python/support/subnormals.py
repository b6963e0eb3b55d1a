"""What a device that flushes subnormals may give instead of the reference's result.

It may take a subnormal operand for zero, and give zero for a subnormal result. On any other device,
and for any other dtype than those of `devices.flushes`, nothing here changes a value.
"""

import numpy as np

from support import devices
from support.checks import Estimate, matching_items

_TINY = np.finfo("f4").smallest_normal


def flushed(x):
    """Return the array or scalar as the current device's arithmetic sees it."""
    if not isinstance(x, np.ndarray | np.generic) or not devices.flushes(x.dtype):
        return x
    result = np.array(x)
    for part in (result.real, result.imag) if x.dtype.kind == "c" else (result,):
        with np.errstate(invalid="ignore"):
            np.multiply(part, 0, out=part, where=np.abs(part) < _TINY, casting="unsafe")
    return result if isinstance(x, np.ndarray) else result[()]


def _matches_once_flushed(actual, expected):
    if not isinstance(expected, Estimate):
        return matching_items(flushed(actual), flushed(np.asarray(expected)))
    low, high = map(flushed, expected.bounds())
    with np.errstate(invalid="ignore"):
        return expected.covers(actual) | ((low <= flushed(actual)) & (flushed(actual) <= high))


def excused(actual, expected, from_flushed_operands):
    """Return `actual`, with the item of `expected` wherever flushing explains a difference."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return actual
    is_explained = _matches_once_flushed(actual, expected)
    is_explained |= _matches_once_flushed(actual, from_flushed_operands)
    with np.errstate(all="ignore"):
        return np.where(is_explained, np.asarray(expected), actual)
