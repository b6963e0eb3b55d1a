"""Weighted averages of arrays and of state dicts."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, SupportsFloat, TypeAlias

import numpy as np

from opkiln import _core
from opkiln._average_inputs import (
    is_in_memory,
    iterate,
    miscounted,
    read_dtype,
    read_item,
    read_weight,
    read_weights,
)
from opkiln._average_lock import AverageLock
from opkiln._average_sums import Sums, mean_in_one_pass
from opkiln._errors import describe
from opkiln._typing import AnyDType, ArrayLike, Result

_Item: TypeAlias = ArrayLike | Mapping[Any, "_Item"]
_END: Any = object()


def _streamed(
    items: Iterator[Any], weights: Iterator[Any] | None, dtype: np.dtype[Any] | None
) -> Result:
    sums = Sums(dtype)
    # No zip or enumerate: they would hold each item while the next is loaded.
    for source in items:
        weight = 1.0 if weights is None else next(weights, _END)
        if weight is _END:
            raise miscounted("average", sums.count, extra=False)
        weight = read_weight("average", f"weights[{sums.count}]", weight)
        item = read_item("average", f"items[{sums.count}]", source, dtype)
        sums.add("average", [item], [weight])
        del source, item
    if weights is not None and next(weights, _END) is not _END:
        raise miscounted("average", sums.count, extra=True)
    return sums.mean("average")


def average(
    items: Iterable[_Item],
    /,
    *,
    weights: Iterable[SupportsFloat] | None = None,
    dtype: AnyDType = None,
) -> Result:
    """Return the weighted mean of arrays, or of each entry of mappings, which may be nested.

    Each entry keeps its shape and dtype, so integers are rounded to nearest:
    `average([1, 2, 3, 4])` is 2, where NumPy's is 2.5. Given `dtype`, every entry has that, and the
    items' dtypes may differ. Half types accumulate in float32.

    A list or tuple of items in memory takes one pass. Any other iterable is read one item at a
    time, so memory does not grow with the count.

    Raises
    ------
    ValueError
        If keys or shapes differ, or the weights are negative, not finite or all zero.
    TypeError
        If dtypes differ without `dtype`, or are of a higher kind than `dtype`.

    Examples
    --------
    >>> average([{"w": [1.0, 2.0], "steps": 10}, {"w": [5.0, 6.0], "steps": 15}], weights=[3, 1])
    {'w': array([2., 3.]), 'steps': array(11)}
    """
    wanted = read_dtype("average", dtype)
    iterator = iterate("average", "items", items)
    if type(items) not in (list, tuple):
        return _streamed(
            iterator, None if weights is None else iterate("average", "weights", weights), wanted
        )
    sources = list(iterator)
    values = read_weights("average", weights, len(sources))
    if not all(map(is_in_memory, sources)):
        return _streamed(iter(sources), iter(values), wanted)
    read = [read_item("average", f"items[{i}]", source, wanted) for i, source in enumerate(sources)]
    return mean_in_one_pass("average", read, values)


class RunningAverage:
    """A weighted mean that takes its items one at a time, and holds only their sum.

    Items, `dtype` and results are those of `average`. A refused call changes nothing. It can be
    pickled, and used from several threads at once and in a forked child.

    Examples
    --------
    >>> mean = RunningAverage()
    >>> mean.add([1.0, 2.0], weight=3)
    >>> mean.add([5.0, 6.0])
    >>> mean.result()
    array([2., 3.])
    """

    __module__ = "opkiln"

    def __init__(self, *, dtype: AnyDType = None) -> None:
        self._lock = AverageLock()
        self._sums = Sums(read_dtype("RunningAverage", dtype))

    def add(self, item: _Item, weight: SupportsFloat = 1.0) -> None:
        """Include `item`, which has the first's keys and shapes, and without `dtype` its dtypes."""
        op = "RunningAverage.add"
        value = read_weight(op, "weight", weight)
        # Loading needs no lock.
        read = read_item(op, f"items[{self._sums.count}]", item, self._sums.dtype)
        with self._lock.turn, self._lock.update:
            read = read._replace(name=f"items[{self._sums.count}]")
            # Under `explain` the weight would grow and the sums would not.
            _core.unexplained(lambda: self._sums.add(op, [read], [value]))

    def merge(self, other: RunningAverage) -> None:
        """Include the items and weights of `other`, which has the same `dtype` and keeps them."""
        op = "RunningAverage.merge"
        if not isinstance(other, RunningAverage):
            raise TypeError(f"{op}: other is {describe(other)}; it must be a RunningAverage")
        # One order of locking lets two threads merge in opposite directions.
        first, second = sorted([self._lock.turn, other._lock.turn], key=id)
        with first, contextlib.nullcontext() if second is first else second, self._lock.update:
            _core.unexplained(lambda: self._sums.merge(op, other._sums, "other"))

    def result(self) -> Result:
        """Return the mean so far, in new arrays. More items may follow."""
        with self._lock.turn:
            return self._sums.mean("RunningAverage.result")

    def __getstate__(self) -> Sums:
        with self._lock.turn:
            return self._sums.copy()

    def __setstate__(self, sums: Sums) -> None:
        self._lock = AverageLock()
        self._sums = sums.copy()  # Out-of-band pickle buffers may be shared or read-only.
