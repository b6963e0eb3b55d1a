"""A tensor during a trace, and how its axes lie in memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import opkiln as ok
from opkiln._typing import HostArray, Result

Axes = tuple[int, ...]


def permuted(items: Sequence[Any], order: Iterable[int]) -> tuple[Any, ...]:
    return tuple(items[axis] for axis in order)


class Value:
    """A tensor of the graph: a constant, or the result of steps of the program.

    `shape` is as ONNX sees it. `order` lists the axes from outermost to innermost in memory, so
    an NCHW image that is stored as NHWC has order (0, 2, 3, 1). `pending` emits the steps that
    make the data. Until it has been called, the next op may look at it and emit something better.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: np.dtype[Any],
        device: str,
        order: Iterable[int],
        pending: Callable[[], Result] | None = None,
    ) -> None:
        self.shape, self.ndim, self.size = tuple(shape), len(shape), math.prod(shape)
        self.dtype, self.device, self.order = dtype, device, tuple(order)
        self.pending = pending
        self.constant: HostArray | None = None
        self._layouts: dict[Axes, Result] = {}

    @staticmethod
    def of(data: Result, order: Iterable[int]) -> Value:
        """Wrap `data`, whose axis `i` is the tensor's axis `order[i]`."""
        order = tuple(order)
        shape = [data.shape[order.index(axis)] for axis in range(len(order))]
        value = Value(shape, data.dtype, str(data.device), order)
        value._layouts[order] = data
        return value

    @staticmethod
    def known(array: HostArray, device: str) -> Value:
        value = Value(array.shape, array.dtype, device, range(array.ndim))
        value.constant = np.asarray(array)
        return value

    def like(self, numbers: Any) -> Value:
        """Return a constant of this value's dtype and device."""
        return Value.known(np.asarray(numbers).astype(self.dtype, copy=False), self.device)

    def settle(self) -> None:
        if self.pending is not None:
            self._layouts[self.order], self.pending = self.pending(), None

    @property
    def data(self) -> Result:
        return self.laid_out(self.order)

    def laid_out(self, order: Iterable[int]) -> Result:
        """Return an operand for an op, with its axes in `order`. It copies only if it must."""
        order = tuple(order)
        if self.constant is not None:
            view = self.constant.transpose(order)
            return view if self.device == "cpu" else ok.asarray(view, device=self.device)
        self.settle()
        if order not in self._layouts:
            data = self._layouts[self.order]
            if self._long_axes(order) == self._long_axes(self.order):
                self._layouts[order] = ok.reshape(data, permuted(self.shape, order))
            else:
                self._layouts[order] = ok.transpose(data, [self.order.index(a) for a in order])
        return self._layouts[order]

    def _long_axes(self, order: Iterable[int]) -> list[int]:
        return [axis for axis in order if self.shape[axis] != 1]

    def axis(self, axis: int) -> int:
        return normalized([axis], self.ndim)[0]

    def transposed(self, axes: Sequence[int]) -> Value:
        if self.constant is not None:
            return Value.known(self.constant.transpose(axes), self.device)
        return Value.of(self.data, (axes.index(axis) for axis in self.order))

    def reshaped(self, shape: Sequence[int]) -> Value:
        """Reshape in ONNX's order, and keep as much of the layout as that allows.

        The axes fall into groups that hold the same elements before and after. The groups stay
        where they are in memory, so only one whose own axes are out of order costs a copy.
        """
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise ValueError(f"shape {self.shape} cannot become {tuple(shape)}")
        if tuple(shape) == self.shape:
            return self
        if self.constant is not None:
            return Value.known(self.constant.reshape(shape), self.device)
        if self.size == 0:
            return Value.of(ok.reshape(self.data, shape), range(len(shape)))
        groups = _groups(self.shape, shape)
        groups.sort(key=lambda group: min(map(self.order.index, group[0])))
        before = _completed([axis for old, _ in groups for axis in old], self.ndim)
        after = _completed([axis for _, new in groups for axis in new], len(shape))
        return Value.of(ok.reshape(self.laid_out(before), permuted(shape, after)), after)

    def with_rank(self, ndim: int) -> Value:
        return self.reshaped((1,) * (ndim - self.ndim) + self.shape)

    def as_rows(self, axes: Sequence[int]) -> tuple[Result, Axes]:
        """Return the data as (outer, `axes` as one, inner), and the order that it is then in."""
        moved = [axis for axis in self.order if axis in axes]
        start = self.order.index(next(iter(self._long_axes(moved) + moved)))
        outer = [axis for axis in self.order[:start] if axis not in axes]
        inner = [axis for axis in self.order[start:] if axis not in axes]
        order = (*outer, *moved, *inner)
        sizes = [math.prod(permuted(self.shape, part)) for part in (outer, moved, inner)]
        return ok.reshape(self.laid_out(order), sizes), order


def _groups(old: Sequence[int], new: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """(2, 6, 5) and (2, 2, 3, 5) give ([0], [0]), ([1], [1, 2]) and ([2], [3])."""
    old_axes, new_axes = (iter([a for a, n in enumerate(s) if n != 1]) for s in (old, new))
    groups = []
    for axis in old_axes:
        before, after = [axis], [next(new_axes)]
        while excess := math.prod(permuted(old, before)) - math.prod(permuted(new, after)):
            if excess > 0:
                after.append(next(new_axes))
            else:
                before.append(next(old_axes))
        groups.append((before, after))
    return groups


def _completed(long_axes: list[int], ndim: int) -> Axes:
    """Add the axes of length one to an order. They could go anywhere."""
    if long_axes == sorted(long_axes):
        return tuple(range(ndim))
    return (*(axis for axis in range(ndim) if axis not in long_axes), *long_axes)


def normalized(axes: Sequence[int], ndim: int) -> list[int]:
    """Return distinct `axes` as non-negative numbers."""
    for axis in axes:
        if not -ndim <= axis < ndim:
            raise ValueError(f"axis {axis} is out of bounds for {ndim} dimensions")
    result = [axis % ndim for axis in axes]
    if len(set(result)) < len(result):
        raise ValueError(f"axes {list(axes)} name an axis twice")
    return result


def common_order(values: Sequence[Value]) -> Axes:
    """Return the order of the largest traced value. In a tie, prefer one that an op has chosen."""
    plain = tuple(range(values[0].ndim))
    return max(values, key=lambda x: (x.constant is None, x.size, x.order != plain)).order


def require_one_dtype(*values: Value | None) -> None:
    """ONNX never promotes, whereas the ops would on the host."""
    dtypes = [value.dtype for value in values if value is not None]
    if len(set(dtypes)) > 1:
        raise TypeError(f"the inputs have different dtypes: {', '.join(map(str, dtypes))}")


def setting(value: Value) -> HostArray:
    """Return the elements of an input that OPS declares to be a setting."""
    assert value.constant is not None
    return value.constant


def integers(value: Value | None, default: Any = None) -> Any:
    """Return a setting as a list, or `default`, which is its attribute in older opsets."""
    if value is None:
        return default
    if value.dtype.kind not in "iu":
        raise TypeError(f"a shape, axis or count has dtype {value.dtype}; it must be an integer")
    return setting(value).ravel().tolist()


def scalar(value: Value | None, default: Any = None) -> Any:
    """Like `integers`, for one number of any dtype."""
    if value is not None and value.size != 1:
        raise ValueError(f"an input of shape {value.shape} must be a scalar")
    return default if value is None else setting(value).item()
