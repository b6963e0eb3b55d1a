"""Windows of any dimension, made from those of two. Also LpPool, MaxUnpool and Col2Im."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

import opkiln as ok
from opkiln import _core
from opkiln._typing import HostArray
from opkiln.onnx._graph import Node
from opkiln.onnx._ops.norms import root_of
from opkiln.onnx._ops.reductions import along
from opkiln.onnx._tracing import Tensor, require, traced


class Axis(NamedTuple):
    """Tap t of output o reads the cell o * stride + t * dilation - before."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int
    rounds_up: bool = False

    @property
    def extent(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        room = self.length + self.before + self.after - self.extent
        count = (room + self.rounds_up * (self.stride - 1)) // self.stride + 1
        # With ceil_mode, the last window must still start inside the input or before it.
        count -= self.rounds_up and (count - 1) * self.stride >= self.length + self.before
        require(count > 0, f"a window of {self.extent} does not fit an axis of {self.length}")
        return count

    def cells(self) -> HostArray:
        """Return the cell of each tap and output."""
        taps = np.arange(self.size)[:, None] * self.dilation
        return taps + np.arange(self.outputs) * self.stride - self.before

    def taps(self, x: Tensor, axis: int, fill: float) -> list[Tensor]:
        """Return, for each tap, what it reads for all the outputs."""
        reach = (self.outputs - 1) * self.stride + 1
        after = max(reach + self.extent - 1 - self.length - self.before, 0)
        if self.before or after:
            widths = [(self.before, after) if i == axis else (0, 0) for i in range(x.ndim)]
            x = ok.pad(x, widths, constant_values=fill)
        starts = range(0, self.extent, self.dilation)
        return [along(x, axis, slice(start, start + reach, self.stride)) for start in starts]


def axes_of(node: Node, lengths: Sequence[int], kernel: Sequence[int]) -> list[Axis]:
    rank, get = len(kernel), node.attributes.get
    strides, dilations = (get(name) or [1] * rank for name in ("strides", "dilations"))
    mode = get("auto_pad") or "NOTSET"
    pads = (mode == "NOTSET" and get("pads")) or [0] * 2 * rank
    require(
        len(lengths) == len(strides) == len(dilations) == len(pads) / 2 == rank > 0
        and min(*kernel, *strides, *dilations) > 0 <= min(pads),
        f"a window of {tuple(kernel)}, with strides {strides}, dilations {dilations} and pads "
        f"{pads}, does not fit the input",
    )
    axes = []
    for fields in zip(lengths, kernel, strides, dilations, pads, pads[rank:], strict=False):
        axis = Axis._make((*fields, bool(get("ceil_mode"))))
        if mode.startswith("SAME"):
            last_start = (axis.length - 1) // axis.stride * axis.stride
            total = max(last_start + axis.extent - axis.length, 0)
            before = (total + (mode == "SAME_LOWER")) // 2
            axis = axis._replace(before=before, after=total - before)
        axes.append(axis)
    return axes


def _convolved(x: Tensor, weights: Tensor, axes: list[Axis], groups: int) -> Tensor:
    """Channels come last. Each tap of the first axis is a convolution along the others."""
    if len(axes) == 1:
        return _convolved(x[:, None], weights[None], [Axis(1, 1, 1, 1, 0, 0), *axes], groups)[:, 0]
    if len(axes) == 2:
        stride, dilation = (tuple(axis[k] for axis in axes) for k in (2, 3))
        padding = tuple((axis.before, axis.after) for axis in axes)
        return ok.conv2d(
            x, weights, stride=stride, padding=padding, dilation=dilation, groups=groups
        )
    planes = len(x), axes[0].outputs
    terms = (
        _convolved(tap.reshape(math.prod(planes), *tap.shape[2:]), weights[i], axes[1:], groups)
        for i, tap in enumerate(axes[0].taps(x, 1, 0))
    )
    total = functools.reduce(ok.add, terms)
    return total.reshape(*planes, *total.shape[1:])


def _layer(x: Tensor, weights: Tensor, bias: Tensor, axes: list[Axis], groups: int) -> Tensor:
    spatial = range(2, x.ndim)
    x, weights = ok.transpose(x, [0, *spatial, 1]), ok.transpose(weights, [*spatial, 1, 0])
    y = _convolved(x, weights, axes, groups)
    return ok.transpose(y if bias is None else y + bias, [0, -1, *range(1, y.ndim - 1)])


@traced(is_wide=True)
def conv(node: Node, x: Tensor, weights: Tensor, bias: Tensor = None) -> Tensor:
    axes = axes_of(node, x.shape[2:], weights.shape[2:])
    return _layer(x, weights, bias, axes, node.attributes.get("group", 1))


@traced(dtypes=lambda node: {0: np.int32})
def integer_conv(node: Node, x: Tensor, weights: Tensor, x_zero: Tensor, zeros: Tensor) -> Tensor:
    depth = math.prod(weights.shape[1:])
    require(depth * 255**2 < 2**31, f"a sum of {depth} terms could pass int32")
    x = x.astype(np.float64) - x_zero.reshape(())  # It holds the sums exactly.
    weights = weights.astype(np.float64) - zeros.reshape(-1, *[1] * (weights.ndim - 1))
    axes = axes_of(node, x.shape[2:], weights.shape[2:])
    return _layer(x, weights, None, axes, node.attributes.get("group", 1)).astype(np.int32)


@traced(is_wide=True)
def conv_transpose(node: Node, x: Tensor, weights: Tensor, bias: Tensor = None) -> Tensor:
    """It is a convolution with the reversed window, of the input spread out with zeros."""
    groups, mode = node.attributes.get("group", 1), node.attributes.get("auto_pad", "")
    kernel, axes = weights.shape[2:], []
    extras = node.attributes.get("output_padding", [0] * len(kernel))
    wanted = node.attributes.get("output_shape", [])[-len(kernel) :]
    for i, axis in enumerate(axes_of(node, x.shape[2:], kernel)):
        reach, spread = axis.extent - 1, (axis.length - 1) * axis.stride + 1
        before, after = axis.before, axis.after
        if wanted or mode.startswith("SAME"):
            total = (
                spread + reach + extras[i] - (wanted[i] if wanted else axis.length * axis.stride)
            )
            before = max((total + (mode != "SAME_UPPER")) // 2, 0)
            after = total - before
        ends = reach - before, reach - after + extras[i]  # A negative one crops.
        widths = [(0, axis.stride - 1 if k == i + 3 else 0) for k in range(x.ndim + 1)]
        x = ok.pad(ok.expand_dims(x, i + 3), widths)
        x = x.reshape(*x.shape[: i + 2], axis.length * axis.stride, *x.shape[i + 4 :])
        x = along(x, i + 2, slice(-min(ends[0], 0), spread + min(ends[1], 0)))
        before, after = (max(end, 0) for end in ends)
        axes.append(Axis(x.shape[i + 2], axis.size, 1, axis.dilation, before, after))
    grouped = ok.flip(weights, range(2, weights.ndim)).reshape(groups, -1, *weights.shape[1:])
    swapped = ok.transpose(grouped, [0, 2, 1, *range(3, grouped.ndim)])
    return _layer(x, swapped.reshape(-1, *swapped.shape[2:]), bias, axes, groups)


def _folded(x: Tensor, axes: list[Axis], op: Callable[..., Tensor], fill: float) -> Tensor:
    for i, axis in enumerate(axes):
        x = functools.reduce(op, axis.taps(x, i + 2, fill))
    return x


@traced(is_wide=True)
def average_pool(node: Node, x: Tensor) -> Tensor:
    axes, counts = axes_of(node, x.shape[2:], node.attributes["kernel_shape"]), np.ones(())
    for axis in axes:
        before, after = (
            (axis.before, axis.after) if node.attributes.get("count_include_pad") else (0, 0)
        )
        cells = axis.cells()
        counts = np.multiply.outer(
            counts, ((cells >= -before) & (cells < axis.length + after)).sum(0)
        )
    return _folded(x, axes, ok.add, 0) / counts.astype(x.dtype)


@traced(is_wide=True)
def lp_pool(node: Node, x: Tensor) -> Tensor:
    axes, p = (
        axes_of(node, x.shape[2:], node.attributes["kernel_shape"]),
        node.attributes.get("p", 2),
    )
    return root_of(_folded(abs(x) ** p, axes, ok.add, 0), p)


@traced(dtypes=lambda node: {1: np.int64})
def max_pool(node: Node, x: Tensor) -> list[Tensor]:
    axes = axes_of(node, x.shape[2:], node.attributes["kernel_shape"])
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -math.inf
    if not any(node.outputs[1:]):
        return [_folded(x, axes, ok.maximum, lowest)]
    # The last axis goes first, so that of equal items the first in row-major order wins.
    order = "F" if node.attributes.get("storage_order") else "C"
    places = np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:], order=order)  # type: ignore[call-overload]
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(axes))
    indices = planes * places.size + places
    for i, axis in reversed(list(enumerate(axes, 2))):
        values, sources = axis.taps(x, i, lowest), axis.taps(indices, i, -1)
        x, indices = values[0], sources[0]
        for value, source in zip(values[1:], sources[1:], strict=True):
            wins = (value > x) | (indices < 0) | (ok.isnan(value) & ~ok.isnan(x))
            x, indices = ok.where(wins, value, x), ok.where(wins, source, indices)
    return [x, indices]


def _zeros(like: Tensor, shape: Sequence[int]) -> Tensor:
    return ok.broadcast_to(ok.pad(like.reshape(-1)[:0], (0, 1)), shape)


def _unravelled(indices: Tensor, shape: list[int]) -> list[Tensor]:
    """Return the plane, and then the cell along each spatial axis."""
    cells = [indices // math.prod(shape[i + 1 :]) % shape[i] for i in range(2, len(shape))]
    return [indices // math.prod(shape[2:]), *cells]


def _fits_windows(indices: Tensor, shape: list[int], axes: list[Axis]) -> Tensor:
    """Whether a MaxPool of an image of `shape` could have given the indices."""
    plane, *cells = _unravelled(indices, shape)
    fits = plane == np.arange(shape[0] * shape[1]).reshape(*shape[:2], *[1] * len(axes))
    for i, (cell, axis) in enumerate(zip(cells, axes, strict=True), 1):
        starts = np.arange(axis.length).reshape(-1, *[1] * (len(axes) - i)) * axis.stride
        fits = fits & (cell + axis.before >= starts) & (cell + axis.before < starts + axis.size)
    return fits.all()


@traced(settings={2})
def max_unpool(node: Node, x: Tensor, indices: Tensor, wanted: Tensor = None) -> Tensor:
    """The indices count the cells of the result, as MaxPool's do, and as ONNX Runtime takes them.

    Those of ONNX's own case count in the least shape that pools to `x`. That shows in the indices:
    only in the right shape does each lie in its window.
    """
    axes = axes_of(node, x.shape[2:], node.attributes["kernel_shape"])
    least = [*x.shape[:2], *((a.length - 1) * a.stride + a.size - a.before - a.after for a in axes)]
    shape = least if wanted is None else wanted.tolist()
    fits = indices.shape == x.shape and len(shape) == x.ndim and shape[:2] == least[:2]
    require(fits and min(shape) >= 0, f"the indices or the shape {tuple(shape)} do not fit")
    if shape != least and all(0 < a <= b for a, b in zip(least, shape, strict=True)):
        moved, *cells = _unravelled(indices, least)
        for cell, length in zip(cells, shape[2:], strict=True):
            moved = moved * length + cell
        count_in_least = _fits_windows(indices, least, axes) & ~_fits_windows(indices, shape, axes)
        indices = ok.where(count_in_least, moved, indices)
    zeros = _zeros(x, [math.prod(shape)])
    return _core.scatter_elements(zeros, x.reshape(-1), indices.reshape(-1), 0, "none").reshape(
        shape
    )


@traced(settings={1, 2})
def col2im(node: Node, x: Tensor, image: Tensor, block: Tensor) -> Tensor:
    axes = axes_of(node, image.tolist(), block.tolist())
    taps, blocks = math.prod(block.tolist()), math.prod(axis.outputs for axis in axes)
    require(
        x.ndim == 3 and x.shape[1] % taps == 0 and x.shape[2] == blocks,
        f"there are {blocks} blocks",
    )
    columns = x.reshape(len(x), x.shape[1] // taps, *block, *(axis.outputs for axis in axes))
    for i, axis in enumerate(axes):  # Its taps are on axis 2, and its blocks move to the end.
        others = [k for k in range(columns.ndim) if k not in (2, 2 + len(axes) - i)]
        columns = ok.transpose(columns, [*others, 2, 2 + len(axes) - i])
        updates = columns.reshape(*columns.shape[:-2], -1)
        cells = np.clip(axis.cells().ravel(), -1, axis.length)  # A spare cell takes the padding.
        zeros = _zeros(x, [*updates.shape[:-1], axis.length + 1])
        indices = np.broadcast_to(cells, updates.shape)
        columns = _core.scatter_elements(zeros, updates, indices, -1, "add")[..., :-1]
    return columns
