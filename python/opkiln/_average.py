"""Weighted averages of arrays and of state dicts."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, SupportsFloat

from opkiln import _core
from opkiln._average_inputs import (
    is_in_memory,
    iterate,
    miscounted,
    read_item,
    read_weight,
    read_weights,
)
from opkiln._average_lock import AverageLock
from opkiln._average_sums import Sums, mean_in_one_pass
from opkiln._errors import describe
from opkiln._typing import ArrayLike, Result

_END: Any = object()


def _streamed(items: Iterator[Any], weights: Iterator[Any] | None) -> Result:
    sums = Sums()
    # No zip or enumerate: they would hold each item while the next is loaded.
    for source in items:
        weight = 1.0 if weights is None else next(weights, _END)
        if weight is _END:
            raise miscounted("average", sums.count, extra=False)
        weight = read_weight("average", f"weights[{sums.count}]", weight)
        sums.add("average", [read_item("average", f"items[{sums.count}]", source)], [weight])
        del source
    if weights is not None and next(weights, _END) is not _END:
        raise miscounted("average", sums.count, extra=True)
    return sums.mean("average")


def average(
    items: Iterable[ArrayLike | Mapping[Any, ArrayLike]],
    /,
    *,
    weights: Iterable[SupportsFloat] | None = None,
) -> Result:
    """Return the weighted mean of arrays, or of each entry of mappings from name to array.

    Each entry keeps its shape and dtype. Half types accumulate in float32, and integers are rounded
    to nearest. A list or tuple of items in memory takes one pass. Any other iterable is read one
    item at a time, so memory does not grow with the count.

    Raises
    ------
    ValueError
        If keys or shapes differ, or the weights are negative, not finite or all zero.
    TypeError
        If dtypes differ.

    Examples
    --------
    >>> average([{"w": [1.0, 2.0], "steps": 10}, {"w": [5.0, 6.0], "steps": 15}], weights=[3, 1])
    {'w': array([2., 3.]), 'steps': array(11)}
    """
    iterator = iterate("average", "items", items)
    if type(items) not in (list, tuple):
        return _streamed(
            iterator, None if weights is None else iterate("average", "weights", weights)
        )
    sources = list(iterator)
    values = read_weights("average", weights, len(sources))
    if not all(map(is_in_memory, sources)):
        return _streamed(iter(sources), iter(values))
    read = [read_item("average", f"items[{i}]", source) for i, source in enumerate(sources)]
    return mean_in_one_pass("average", read, values)


class RunningAverage:
    """A weighted mean that takes its items one at a time, and holds only their sum.

    Items and results are those of `average`. A refused call changes nothing. It can be pickled, and
    used from several threads at once and in a forked child.

    Examples
    --------
    >>> mean = RunningAverage()
    >>> mean.add([1.0, 2.0], weight=3)
    >>> mean.add([5.0, 6.0])
    >>> mean.result()
    array([2., 3.])
    """

    __module__ = "opkiln"

    def __init__(self) -> None:
        self._lock = AverageLock()
        self._sums = Sums()

    def add(self, item: ArrayLike | Mapping[Any, ArrayLike], weight: SupportsFloat = 1.0) -> None:
        """Include `item`, which must have the keys, shapes and dtypes of the first."""
        op = "RunningAverage.add"
        value = read_weight(op, "weight", weight)
        read = read_item(op, f"items[{self._sums.count}]", item)  # Loading needs no lock.
        with self._lock.turn, self._lock.update:
            read = read._replace(name=f"items[{self._sums.count}]")
            # Under `explain` the weight would grow and the sums would not.
            _core.unexplained(lambda: self._sums.add(op, [read], [value]))

    def merge(self, other: RunningAverage) -> None:
        """Include the items of `other`, with their weights. `other` keeps them too."""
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
