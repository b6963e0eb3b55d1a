"""Ops that move elements, or only give them another shape."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import opkiln as ok
from opkiln._typing import Result
from opkiln.onnx._graph import Node
from opkiln.onnx._value import (
    Value,
    common_order,
    integers,
    normalized,
    permuted,
    require_one_dtype,
    scalar,
)


@dataclass(frozen=True)
class Padded:
    """A pending border of zeros around `x`, which a convolution can add to its own."""

    x: Value
    widths: list[tuple[int, int]]

    def __call__(self) -> Result:
        return ok.pad(self.x.data, permuted(self.widths, self.x.order))


def identity(node: Node, x: Value) -> Value:
    return x


def transpose(node: Node, x: Value) -> Value:
    axes = normalized(node.attributes.get("perm", range(x.ndim)[::-1]), x.ndim)
    if len(axes) != x.ndim:
        raise ValueError(f"perm is {axes}, but the input has shape {x.shape}")
    return x.transposed(axes)


def reshape(node: Node, x: Value, shape: Value) -> Value:
    sizes = integers(shape)
    if not node.attributes.get("allowzero"):
        sizes[: x.ndim] = [size or old for size, old in zip(sizes, x.shape, strict=False)]
    if sizes.count(-1) == 1 and (others := -math.prod(sizes)) > 0 and x.size % others == 0:
        sizes[sizes.index(-1)] = x.size // others
    return x.reshaped(sizes)


def flatten(node: Node, x: Value) -> Value:
    axis = node.attributes.get("axis", 1)
    axis = axis if axis == x.ndim else x.axis(axis)
    return x.reshaped((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def squeeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    chosen = normalized(integers(axes, node.attributes.get("axes")) or ones, x.ndim)
    return x.reshaped([size for axis, size in enumerate(x.shape) if axis not in chosen])


def unsqueeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    added = integers(axes, node.attributes.get("axes"))
    shape = list(x.shape)
    for axis in sorted(normalized(added, x.ndim + len(added))):
        shape.insert(axis, 1)
    return x.reshaped(shape)


def concat(node: Node, *parts: Value) -> Value:
    require_one_dtype(*parts)
    axis = parts[0].axis(node.attributes["axis"])
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        shapes = ", ".join(str(x.shape) for x in parts)
        raise ValueError(f"shapes {shapes} cannot be joined along axis {axis}")
    if len(parts) == 1:
        return parts[0]
    order = common_order(parts)
    return Value.of(ok.concat([x.laid_out(order) for x in parts], order.index(axis)), order)


def _cut(x: Value, axis: int, cuts: Sequence[int]) -> list[Value]:
    return [Value.of(piece, x.order) for piece in ok.split(x.data, cuts, x.order.index(axis))]


def split(node: Node, x: Value, lengths: Value | None = None) -> list[Value]:
    axis, count = x.axis(node.attributes.get("axis", 0)), len(node.outputs)
    total = x.shape[axis]
    sizes = integers(lengths, node.attributes.get("split"))
    if not sizes:  # From opset 18, the last piece may be shorter.
        size = -(-total // count)
        sizes = [size] * (count - 1) + [total - size * (count - 1) if node.opset >= 18 else size]
    if len(sizes) != count or min(sizes) < 0 or sum(sizes) != total:
        raise ValueError(f"an axis of length {total} cannot be split into {count} parts of {sizes}")
    return _cut(x, axis, list(itertools.accumulate(sizes[:-1])))


def _tiled(x: Value, repeats: Sequence[int]) -> Value:
    if all(count == 1 for count in repeats):
        return x
    return Value.of(ok.tile(x.data, permuted(repeats, x.order)), x.order)


def tile(node: Node, x: Value, repeats: Value) -> Value:
    counts = integers(repeats)
    if len(counts) != x.ndim:
        raise ValueError(f"repeats is {counts}, but the input has shape {x.shape}")
    return _tiled(x, counts)


def broadcast(x: Value, shape: Sequence[int]) -> Value:
    x = x.with_rank(len(shape))
    return _tiled(x, [new if old == 1 else 1 for old, new in zip(x.shape, shape, strict=True)])


def expand(node: Node, x: Value, shape: Value) -> Value:
    return broadcast(x, np.broadcast_shapes(x.shape, integers(shape)))


def pad(
    node: Node,
    x: Value,
    pads: Value | None = None,
    fill: Value | None = None,
    axes: Value | None = None,
) -> Value:
    amounts = integers(pads, node.attributes.get("pads"))
    chosen = normalized(integers(axes, range(x.ndim)), x.ndim)
    if len(amounts) != 2 * len(chosen):
        raise ValueError(f"pads is {amounts}; it must have two entries for each of axes {chosen}")
    ends = {axis: amounts[i :: len(chosen)] for i, axis in enumerate(chosen)}
    widths = [(max(a, 0), max(b, 0)) for a, b in (ends.get(i, (0, 0)) for i in range(x.ndim))]
    number = scalar(fill if fill and fill.size else None, node.attributes.get("value", 0))

    if max(amounts, default=0) > 0:
        if number == 0 and math.copysign(1, number) > 0:
            x.settle()
            shape = [size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)]
            x = Value(shape, x.dtype, x.device, x.order, Padded(x, widths))
        else:
            padded = ok.pad(x.data, permuted(widths, x.order), constant_values=number)
            x = Value.of(padded, x.order)
    for axis, (before, after) in ends.items():  # A negative amount crops.
        start, stop = max(-before, 0), x.shape[axis] + min(after, 0)
        if start > stop:
            raise ValueError(f"pads is {amounts}, which removes more than all of axis {axis}")
        if stop - start < x.shape[axis]:
            x = _cut(x, axis, [start, stop])[1]
    return x
