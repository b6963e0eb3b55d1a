"""Gathers and scatters by arrays of indices, and other ways to rearrange elements."""

from __future__ import annotations

import numpy as np

import opkiln as ok
from opkiln.onnx._builder import ALL_INPUTS, Builder, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops.movement import shape
from opkiln.onnx._ops.reductions import along, axis_of
from opkiln.onnx._ops.sequences import only_item
from opkiln.onnx._stages import NO_VALUE
from opkiln.onnx._tracing import Tensor, require, traced
from opkiln.onnx._weights import dtype_of

REDUCTIONS = "none", "add", "mul", "max", "min"  # As the kernel numbers them.


def gather_elements(graph: Builder, node: Node, x: Value, indices: Value) -> Value:
    return graph.op("onnx.gather_elements", [x, indices], node.attributes.get("axis", 0))


def gather_nd(graph: Builder, node: Node, x: Value, indices: Value) -> Value:
    return graph.op("onnx.gather_nd", [x, indices], node.attributes.get("batch_dims", 0))


def scatter(graph: Builder, node: Node, x: Value, indices: Value, updates: Value) -> Value:
    inputs, how = [x, updates, indices], REDUCTIONS.index(node.attributes.get("reduction", "none"))
    if node.op == "ScatterND":
        return graph.op("onnx.scatter_nd", inputs, how, typed=(0, 2))
    return graph.op("scatter_elements", inputs, node.attributes.get("axis", 0), how, typed=(0, 2))


def range_(graph: Builder, node: Node, *bounds: Value) -> Value:
    is_whole = bounds[0].dtype is not None and bounds[0].dtype.kind in "iu"
    wide = [graph.cast(x, np.int64) if is_whole else graph.widened(x) for x in bounds]
    return graph.cast_like(
        graph.op("onnx.range", [*map(graph.known, wide)], typed=ALL_INPUTS), bounds[0]
    )


@traced(settings={2})
def _one_hot(node: Node, values: Tensor, indices: Tensor, given_depth: Tensor) -> Tensor:
    depth = int(only_item(given_depth, "depth"))
    require(depth > 0 and values.shape == (2,), f"depth is {depth}, and there must be two values")
    whole = ok.expand_dims(indices.astype(np.int64), node.attributes.get("axis", -1))
    axis = axis_of(whole, node.attributes.get("axis", -1))
    classes = np.arange(depth).reshape(-1, *[1] * (whole.ndim - 1 - axis))
    return ok.where(ok.where(whole < 0, whole + depth, whole) == classes, values[1], values[0])


def one_hot(graph: Builder, node: Node, indices: Value, depth: Value, values: Value) -> list[Value]:
    return _one_hot(graph, node, values, indices, depth)


def eye_like(graph: Builder, node: Node, x: Value) -> Value:
    def run(inputs: list[Tensor]) -> list[Tensor]:
        require(len(inputs[0]) == 2, f"the input has shape {tuple(inputs[0].tolist())}")
        rows, columns = inputs[0]
        return [np.eye(rows, columns, node.attributes.get("k", 0), bool)]

    (eye,) = graph.host_function(run, [shape(graph, node, x)], [Value(NO_VALUE, np.dtype(bool))])
    code = node.attributes.get("dtype")
    return graph.cast_like(eye, x) if code is None else graph.cast(eye, dtype_of(code, str(node)))


@traced()
def trilu(node: Node, x: Tensor, k: Tensor = None) -> Tensor:
    rows, columns = x.shape[-2:]
    diagonal = 0 if k is None else ok.clip(k.reshape(()), -rows, columns)  # So no sum wraps.
    start = diagonal + np.arange(rows)[:, None]
    compare = ok.less_equal if node.attributes.get("upper", 1) else ok.greater_equal
    return ok.where(compare(start, np.arange(columns)), x, np.zeros((), x.dtype))


@traced()
def reverse_sequence(node: Node, x: Tensor, lengths: Tensor) -> Tensor:
    time = node.attributes.get("time_axis", 0)
    require({time, node.attributes.get("batch_axis", 1)} == {0, 1}, "the axes must be 0 and 1")
    steps = np.arange(x.shape[time])[:, None]
    sources = ok.where(lengths > steps, lengths - 1 - steps, steps)
    sources = sources.T if time else sources
    return ok.take_along_axis(x, sources.reshape(*x.shape[:2], *[1] * (x.ndim - 2)), time)


def _block_side(node: Node) -> int:
    side: int = node.attributes["blocksize"]
    require(side > 0, f"blocksize is {side}; it must be positive")
    return side


@traced()
def depth_to_space(node: Node, x: Tensor) -> Tensor:
    (batch, channels, height, width), side = x.shape, _block_side(node)
    depth = channels // side**2
    if node.attributes.get("mode", "DCR") == "DCR":
        y = ok.transpose(x.reshape(batch, side, side, depth, height, width), (0, 3, 4, 1, 5, 2))
    else:
        y = ok.transpose(x.reshape(batch, depth, side, side, height, width), (0, 1, 4, 2, 5, 3))
    return y.reshape(batch, depth, height * side, width * side)


@traced()
def space_to_depth(node: Node, x: Tensor) -> Tensor:
    (batch, channels, height, width), side = x.shape, _block_side(node)
    blocks = x.reshape(batch, channels, height // side, side, width // side, side)
    y = ok.transpose(blocks, (0, 3, 5, 1, 2, 4))
    return y.reshape(batch, channels * side**2, height // side, width // side)


@traced(settings={1})
def center_crop_pad(node: Node, x: Tensor, sizes: Tensor) -> Tensor:
    widths = [(0, 0)] * x.ndim
    for axis, size in zip(node.attributes.get("axes", range(x.ndim)), sizes.tolist(), strict=True):
        require(size >= 0, f"a size is {size}")
        start, more = max(x.shape[axis] - size, 0) // 2, max(size - x.shape[axis], 0)
        x, widths[axis] = along(x, axis, slice(start, start + size)), (more // 2, more - more // 2)
    return ok.pad(x, widths)
