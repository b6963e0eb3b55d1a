"""Comparisons, and the checks that hold for every op."""

import dataclasses
import re

import numpy as np
import pytest

from support import dtypes


def _bytes_by_item(x):
    return np.ascontiguousarray(x).reshape(-1, 1).view(np.uint8)


def _differing_items(actual, expected, any_nan):
    """Return a flat mask. Padding, in records and in long doubles, is not compared."""
    dtype = expected.dtype
    if dtype.names:
        fields = [_differing_items(actual[n], expected[n], any_nan) for n in dtype.names]
        return np.any([f.reshape(expected.size, -1).any(axis=1) for f in fields], axis=0)
    if dtype.kind == "c":
        real = _differing_items(actual.real, expected.real, any_nan)
        return real | _differing_items(actual.imag, expected.imag, any_nan)
    if dtype == np.longdouble and dtype.itemsize > 8:
        differs = ((actual != expected) | (np.signbit(actual) != np.signbit(expected))).ravel()
    else:
        differs = (_bytes_by_item(actual) != _bytes_by_item(expected)).any(axis=1)
    if any_nan and dtypes.is_float(dtype):
        with np.errstate(invalid="ignore"):
            differs &= ~(np.isnan(actual) & np.isnan(expected)).ravel()
    return differs


def assert_identical(actual, expected, note="", *, any_nan=False):
    """Require the same shape, dtype and bits. With `any_nan`, one NaN is as good as another."""
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), note
    if actual.tobytes() == expected.tobytes():
        return
    wrong = np.flatnonzero(_differing_items(actual, expected, any_nan))
    assert wrong.size == 0, (
        f"{note}\n{wrong.size} of {expected.size} items differ, first at flat indices {wrong[:5]}: "
        f"got {actual.ravel()[wrong[:5]]}, expected {expected.ravel()[wrong[:5]]}"
    )


@dataclasses.dataclass
class Estimate:
    """A result that is within `error` of the float64 `exact`, until it is rounded to `dtype`."""

    exact: np.ndarray
    error: np.ndarray | float
    dtype: np.dtype

    @property
    def shape(self):
        return self.exact.shape

    def __array__(self, dtype=None, copy=None):
        return self.exact.astype(self.dtype)

    def _finite_error(self):
        return np.where(np.isfinite(self.exact), self.error, 0)

    def bounds(self):
        error = self._finite_error()
        with np.errstate(all="ignore"):
            return [np.asarray(self.exact + e).astype(self.dtype) for e in (-error, error)]

    def covers(self, actual):
        low, high = self.bounds()
        with np.errstate(all="ignore"):
            within = (low <= actual) & (actual <= high)
            return np.where(np.isnan(self.exact), np.isnan(actual), within)

    def assert_covers(self, actual, note=""):
        assert (actual.shape, actual.dtype) == (self.shape, self.dtype), note
        right = self.covers(actual)
        wrong = np.flatnonzero(~right)
        first = wrong[:5]
        assert wrong.size == 0, (
            f"{note}\n{wrong.size} of {right.size} items are off, first at flat indices {first}: "
            f"got {actual.ravel()[first]}, "
            f"expected {self.exact.ravel()[first]} +- {self._finite_error().ravel()[first]}"
        )


def matching_items(actual, expected):
    """Return where `actual` has the bits of an array, but for a NaN's, or is in an `Estimate`."""
    if isinstance(expected, Estimate):
        return expected.covers(actual)
    return ~_differing_items(actual, np.asarray(expected), any_nan=True).reshape(actual.shape)


def assert_matches(actual, expected, note="", *, any_nan=False):
    """Require the bits of an array, or the precision of an `Estimate`."""
    if isinstance(expected, Estimate):
        expected.assert_covers(actual, note)
    else:
        assert_identical(actual, expected, note, any_nan=any_nan)


def assert_result(actual, expected, note="", *, any_nan=False):
    """Require a writable, C-contiguous ndarray that matches `expected`, or a sequence of them."""
    if isinstance(expected, list | tuple):
        assert type(actual) is type(expected), note
        for piece, expected_piece in zip(actual, expected, strict=True):
            assert_result(piece, expected_piece, note, any_nan=any_nan)
        return
    assert type(actual) is np.ndarray, note
    assert actual.flags.writeable, note
    assert actual.flags.c_contiguous, note
    assert actual.flags.aligned, note
    assert_matches(actual, expected, note, any_nan=any_nan)


def raises_from(op, error, *mentions):
    """Expect `error`, with a message that starts with `op` and holds each of `mentions`."""
    anywhere = "".join(f"(?=.*{re.escape(str(text))})" for text in mentions)
    return pytest.raises(error, match=rf"(?s)^{op}\b{anywhere}")


class GuardedOutput:
    """A dense `array` with sentinel bytes on both sides, `offset` bytes past a cache line."""

    _SENTINEL = 0xA5
    _MARGIN_BYTES = 256

    def __init__(self, like, offset=0):
        like = np.asarray(like)
        self._memory = np.full(like.nbytes + 3 * self._MARGIN_BYTES, self._SENTINEL, np.uint8)
        self._start = self._MARGIN_BYTES + (offset - self._memory.ctypes.data) % 64
        self.array = np.ndarray(like.shape, like.dtype, self._memory, self._start)

    def assert_holds(self, expected, note="", *, any_nan=False):
        before = self._memory[: self._start]
        after = self._memory[self._start + self.array.nbytes :]
        assert (before == self._SENTINEL).all(), f"wrote before the output: {note}"
        assert (after == self._SENTINEL).all(), f"wrote past the output: {note}"
        assert_matches(self.array, expected, note, any_nan=any_nan)
