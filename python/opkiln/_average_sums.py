"""The arithmetic of averages.

Weights and their totals are long doubles, whose range holds any sum or ratio of float64 weights.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opkiln import _core
from opkiln._average_inputs import Item, require_alike, require_weight, sum_dtype
from opkiln._errors import DeviceError, renamed
from opkiln._typing import HostArray

# Small integer entries, such as counters, are stacked up to this many values and summed together.
_STACKED_VALUES = 1 << 16


def rounded(x: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(x, _core.Array):
        return _core.astype(x, dtype, None)
    with np.errstate(all="ignore"):
        return x.astype(dtype, copy=False)


def _is_summed_in(own: np.dtype[Any], dtype: np.dtype[Any]) -> bool:
    return own.type is dtype.type or sum_dtype(own).type is dtype.type


class _FloatSum:
    """A weighted sum of floats or complex numbers, on the host or on a device."""

    def __init__(self, values: Any) -> None:
        self.values = values

    @staticmethod
    def of(x: Any, dtype: np.dtype[Any]) -> _FloatSum:
        zero = complex(-0.0, -0.0) if dtype.kind == "c" else -0.0  # Adding to +0 would lose a -0.
        return _FloatSum(_core.fill(x.shape, zero, sum_dtype(dtype), x.device, None))

    def copy(self) -> _FloatSum:
        return _FloatSum(_core.tile(self.values, (), None))

    def add(self, keep: Any, arrays: list[Any], factors: HostArray) -> None:
        dtype = self.values.dtype
        terms = [x if _is_summed_in(x.dtype, dtype) else rounded(x, dtype) for x in arrays]
        _core.add_n([self.values, *terms], [float(keep), *map(float, factors)], self.values)

    def merge(self, keep: Any, other: Any, factor: Any, _total: Any) -> None:
        self.add(keep, [other.values], np.array([factor]))

    def mean(self, total: Any, dtype: np.dtype[Any]) -> Any:
        if dtype.kind == "c":
            parts = self.values.reshape(-1).view(self.values.real.dtype)
            mean = np.empty_like(self.values)
            _core.divide(parts, float(total), mean.reshape(-1).view(parts.dtype))
            return mean
        mean = _core.divide(self.values, float(total), None)
        return mean if mean.dtype == dtype else rounded(mean, dtype)


class _IntegerSum:
    """A weighted sum of the differences from `base`, so equal integers suffer no rounding."""

    def __init__(self, base: HostArray, values: HostArray) -> None:
        self.base = base
        self.values = values  # Flat.

    @staticmethod
    def of(x: HostArray, dtype: np.dtype[Any]) -> _IntegerSum:
        wide = np.longdouble if dtype.itemsize == 8 else np.float64
        return _IntegerSum(np.array(x, dtype, order="C"), np.zeros(x.size, wide))

    def copy(self) -> _IntegerSum:
        return _IntegerSum(self.base.copy(), self.values.copy())

    def _differences(self, arrays: list[Any]) -> HostArray:
        if self.base.ndim > 1:  # At the highest rank, they cannot be stacked as they are.
            arrays = [x.reshape(-1) for x in arrays]
        rows = np.array(arrays, self.values.dtype).reshape(len(arrays), self.base.size)
        rows -= self.base.ravel()
        return rows

    @np.errstate(under="ignore")
    def add(self, keep: Any, arrays: list[Any], factors: HostArray) -> None:
        self.values *= keep
        step = max(1, _STACKED_VALUES // max(1, self.base.size))
        for start in range(0, len(arrays), step):
            rows = self._differences(arrays[start : start + step])
            rows *= factors[start : start + step, None].astype(rows.dtype)
            self.values += rows.sum(0) if len(rows) > 1 else rows[0]

    @np.errstate(under="ignore")
    def merge(self, keep: Any, other: Any, factor: Any, total: Any) -> None:
        wide = self.values.dtype.type
        rebased = other.values + self._differences([other.base])[0] * wide(total)
        self.values = self.values * wide(keep) + rebased * wide(factor)

    @np.errstate(under="ignore")
    def mean(self, total: Any, dtype: np.dtype[Any]) -> HostArray:
        wide = self.values.dtype.type
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        mean: HostArray = np.rint(self.values / wide(total) + self.base.ravel())
        return mean.clip(wide(low), wide(high)).reshape(self.base.shape).astype(dtype)


def _empty_sum(x: Any, dtype: np.dtype[Any]) -> _FloatSum | _IntegerSum:
    return _IntegerSum.of(x, dtype) if dtype.kind in "biu" else _FloatSum.of(x, dtype)


def _require_kernels(op: str, item: Item, *, running: bool) -> None:
    """On a device, a sum has the dtype of its items: no wider one is kept between calls."""
    for key, (_, dtype, device) in item.entries.items():
        if isinstance(device, str):
            continue
        where = f"{op}: {item.name_of(key)} has dtype {dtype}, which {device}"
        if dtype.kind in "biu" or dtype not in device.dtypes:
            raise TypeError(f"{where} cannot average; move it with to_numpy")
        if running and sum_dtype(dtype) != dtype:
            raise TypeError(
                f"{where} averages only from a list passed to average; or move it with to_numpy"
            )


@contextlib.contextmanager
def _failing_as(op: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, MemoryError, DeviceError) as error:
        raise renamed(op, error) from None


def mean_in_one_pass(op: str, items: Sequence[Item], weights: list[float]) -> Any:
    first = items[0]
    _require_kernels(op, first, running=False)
    for item in items[1:]:
        require_alike(op, item, first)
    exact = np.array(weights, np.longdouble)
    total, exponent = np.frexp(exact.sum())
    factors = np.ldexp(exact, -exponent)
    shares = [float(share) for share in factors / total]
    means = {}
    with _failing_as(op):
        for key, (_, dtype, _) in first.entries.items():
            arrays = [item.arrays[key] for item in items]
            if dtype.kind in "biu":
                integers = _IntegerSum.of(arrays[0], dtype)
                integers.add(1.0, arrays, factors)
                means[key] = integers.mean(total, dtype)
            elif all(x.dtype.type is dtype.type for x in arrays):
                means[key] = _core.add_n(arrays, shares, None)
            else:  # One at a time, so that only one converted copy is held.
                floats = _FloatSum.of(arrays[0], dtype)
                for i, x in enumerate(arrays):
                    floats.add(1.0, [x], factors[i : i + 1])
                means[key] = floats.mean(total, dtype)
    return first.shaped(means)


class Sums:
    """For each entry, `sum(weight / scale * x)` over the items so far.

    `scale` is the power of two just above the total weight. So a sum stays within the range of its
    terms whatever the weights are, and a change of scale is exact. Calls check before they write.
    """

    def __init__(self, dtype: np.dtype[Any] | None = None) -> None:
        self.dtype = dtype  # What its items are read with.
        self.count = 0
        self._weight = np.longdouble(0)
        self._first: Item | None = None  # Without its arrays.
        self._sums: dict[Any, _FloatSum | _IntegerSum] = {}
        self._torn = False  # Set while the sums are written, so it stays set if that stops midway.

    def __sizeof__(self) -> int:
        """Dask decides by this what to spill."""
        return sum(entry.values.nbytes for entry in self._sums.values())

    def copy(self) -> Sums:
        twin = Sums(self.dtype)
        twin.count, twin._weight, twin._first = self.count, self._weight, self._first
        twin._torn = self._torn
        twin._sums = {key: entry.copy() for key, entry in self._sums.items()}
        return twin

    def _require_whole(self, op: str, name: str = "this average") -> None:
        if self._torn:
            raise ValueError(
                f"{op}: an add or merge stopped midway and left {name} with part of an item; "
                "start a new one"
            )

    def _rescaling(self, weight: Any) -> Any:
        """The factor from the present scale to that of a total of `weight`."""
        shift = np.frexp(self._weight)[1] - np.frexp(weight)[1] if self._weight else 0
        return np.ldexp(np.longdouble(1), shift)

    def add(self, op: str, items: Sequence[Item], weights: Sequence[float]) -> None:
        self._require_whole(op)
        first, sums = self._first or items[0]._replace(arrays={}), self._sums
        for item in items:
            require_alike(op, item, first)
        exact = np.array(weights, np.longdouble)
        weight = self._weight + exact.sum()
        keep, factors = self._rescaling(weight), np.ldexp(exact, -np.frexp(weight)[1])
        if self._first is None:
            _require_kernels(op, first, running=True)
        with _failing_as(op):
            if self._first is None:
                arrays = items[0].arrays
                sums = {key: _empty_sum(arrays[key], e[1]) for key, e in first.entries.items()}
            self._torn = sums is self._sums
            for key, entry in sums.items():
                entry.add(keep, [item.arrays[key] for item in items], factors)
        self._torn = True
        self._first, self._sums, self._weight = first, sums, weight
        self.count += len(items)
        self._torn = False

    def merge(self, op: str, other: Sums, name: str | None = None) -> None:
        """Add the items of `other`, which errors call `name`, or else by its first item."""
        self._require_whole(op)
        other._require_whole(op, "other")
        if str(other.dtype) != str(self.dtype):  # To NumPy, None equals float64.
            raise TypeError(f"{op}: other has dtype={other.dtype} but this has dtype={self.dtype}")
        if other._first is None:
            return
        weight = self._weight + other._weight
        if self._first is None:
            with _failing_as(op):
                sums = other.copy()._sums
            self._torn = True
            self._first, self._sums = other._first, sums
        else:
            require_alike(op, other._first._replace(name=name or other._first.name), self._first)
            keep, factor = self._rescaling(weight), other._rescaling(weight)
            total = np.frexp(other._weight)[0]
            self._torn = True
            with _failing_as(op):
                for key, entry in self._sums.items():
                    entry.merge(keep, other._sums[key], factor, total)
        self._weight = weight
        self.count += other.count
        self._torn = False

    def mean(self, op: str) -> Any:
        self._require_whole(op)
        require_weight(op, self.count, bool(self._weight))
        assert self._first is not None
        total, entries = np.frexp(self._weight)[0], self._first.entries
        with _failing_as(op):
            means = {key: entry.mean(total, entries[key][1]) for key, entry in self._sums.items()}
        return self._first.shaped(means)
