"""Pools, and the reductions that are pools over a whole axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import opkiln as ok
from opkiln._typing import Result
from opkiln.onnx._graph import Node
from opkiln.onnx._value import Value, integers, normalized
from opkiln.onnx._window import channels_last, from_images, to_images, window_of


def _slide(pool: Callable[..., Result], node: Node, x: Value, **options: Any) -> Result:
    window = window_of(node, x, node.attributes["kernel_shape"])
    return pool(
        to_images(x),
        window.size,
        window.stride,
        window.padding,
        dilation=window.dilation,
        ceil_mode=bool(node.attributes.get("ceil_mode")),
        **options,
    )


def _pooled(images: Result, x: Value) -> Value:
    return Value.of(from_images(images, x.ndim), channels_last(x.ndim))


def average_pool(node: Node, x: Value) -> Value:
    with_padding = bool(node.attributes.get("count_include_pad"))
    return _pooled(_slide(ok.avg_pool2d, node, x, count_include_pad=with_padding), x)


def _column_major(positions: Result, height: int, width: int) -> Result:
    """Turn `y * width + x` into `x * height + y`. No op divides integers, so go bit by bit."""
    result = ok.multiply(positions, height)
    for bit in reversed(range((height - 1).bit_length())):
        rows = 1 << bit
        is_set = ok.clip(ok.add(positions, 1 - rows * width), 0, 1)
        positions = ok.add(positions, ok.multiply(is_set, -rows * width))
        result = ok.add(result, ok.multiply(is_set, rows * (1 - width * height)))
    return result


def max_pool(node: Node, x: Value) -> list[Value]:
    if not any(node.outputs[1:]):
        return [_pooled(_slide(ok.max_pool2d, node, x), x)]
    maxima, positions = _slide(ok.max_pool2d, node, x, return_indices=True)
    batch, height, width, channels = to_images(x).shape
    if node.attributes.get("storage_order"):
        positions = _column_major(positions, height, width)
    # ONNX counts from the start of the tensor, not of each plane.
    planes = np.arange(batch * channels, dtype=np.int64).reshape(batch, 1, 1, channels)
    indices = ok.add(positions, Value.known(planes * height * width, x.device).data)
    return [_pooled(maxima, x), _pooled(indices, x)]


def _reduced(pool: Callable[..., Result], x: Value, axes: Sequence[int]) -> Value:
    if not axes:
        return x
    if any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(f"the input has shape {x.shape}; reducing an empty axis is not supported")
    rows, order = x.as_rows(axes)
    outer, length, inner = rows.shape
    result = pool(ok.reshape(rows, (outer, 1, length, inner)), (1, length))
    return Value.of(ok.reshape(result, [1 if a in axes else x.shape[a] for a in order]), order)


def global_average_pool(node: Node, x: Value) -> Value:
    return _reduced(ok.avg_pool2d, x, range(2, x.ndim))


def global_max_pool(node: Node, x: Value) -> Value:
    return _reduced(ok.max_pool2d, x, range(2, x.ndim))


def _reduce(pool: Callable[..., Result], node: Node, x: Value, axes: Value | None) -> Value:
    chosen = normalized(integers(axes, node.attributes.get("axes", [])), x.ndim)
    if not chosen and not node.attributes.get("noop_with_empty_axes"):
        chosen = list(range(x.ndim))
    result = _reduced(pool, x, chosen)
    if node.attributes.get("keepdims", 1):
        return result
    return result.reshaped([size for axis, size in enumerate(x.shape) if axis not in chosen])


def reduce_mean(node: Node, x: Value, axes: Value | None = None) -> Value:
    return _reduce(ok.avg_pool2d, node, x, axes)


def reduce_max(node: Node, x: Value, axes: Value | None = None) -> Value:
    if x.dtype == bool:
        raise ValueError("the input has dtype bool, which is not supported")
    return _reduce(ok.max_pool2d, node, x, axes)
