"""Convolutions, matrix products, pools, reductions and normalisations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opkiln.onnx._builder import ALL_INPUTS, Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._movement import shape

# As the ops number them.
AUTO_PADS = {"": 0, "NOTSET": 0, "VALID": 1, "SAME_UPPER": 2, "SAME_LOWER": 3}


def _geometry(node: Node) -> list[Any]:
    lists = [node.attributes.get(n, []) for n in ("kernel_shape", "strides", "dilations", "pads")]
    return [*lists, AUTO_PADS[node.attributes.get("auto_pad", "")]]


def conv(graph: Builder, node: Node, x: Value, weights: Value, bias: Operand = None) -> Value:
    inputs = [x, weights] if bias is None else [x, weights, bias]
    groups, border = node.attributes.get("group", 1), ()
    return graph.op("onnx.conv2d", inputs, *_geometry(node), groups, border, typed=ALL_INPUTS)


def mat_mul(graph: Builder, node: Node, a: Value, b: Value) -> Value:
    return graph.op("matmul", [a, b], typed=ALL_INPUTS)


def gemm(graph: Builder, node: Node, a: Value, b: Value, c: Operand = None) -> Value:
    def scaled(x: Value, factor: float) -> Value:
        return x if factor == 1 else graph.op("multiply", [x, graph.like(factor, x)])

    a = graph.op("onnx.matrix", [a], node.attributes.get("transA", 0))
    b = graph.op("onnx.matrix", [b], node.attributes.get("transB", 0))
    y = scaled(mat_mul(graph, node, a, b), node.attributes.get("alpha", 1))
    beta = node.attributes.get("beta", 1)
    if c is None or beta == 0:
        return y
    return graph.op("add", [y, scaled(c, beta)], typed=ALL_INPUTS, keeps_shape=True)


def average_pool(graph: Builder, node: Node, x: Value) -> Value:
    flags = [node.attributes.get(name, 0) for name in ("ceil_mode", "count_include_pad")]
    return graph.op("onnx.avg_pool2d", [x], *_geometry(node), *flags)


def max_pool(graph: Builder, node: Node, x: Value) -> list[Value]:
    indexed = any(node.outputs[1:])
    flags = node.attributes.get("ceil_mode", 0), indexed, node.attributes.get("storage_order", 0)
    y, *indices = graph.node("onnx.max_pool2d", [x], *_geometry(node), *flags, count=1 + indexed)
    return [y, *(Value(value.id, np.dtype(np.int64)) for value in indices)]


def global_pool(op: str) -> Callable[..., Value]:
    return lambda graph, node, x: graph.op(op, [x], True, 2)


def reduce(op: str) -> Callable[..., Value]:
    def translate(graph: Builder, node: Node, x: Value, axes: Operand = None) -> Value:
        first_axis = None if node.attributes.get("noop_with_empty_axes") else 0
        inputs = [x, graph.setting(axes, node.attributes.get("axes"))]
        return graph.op(op, inputs, node.attributes.get("keepdims", 1), first_axis)

    return translate


def reduce_mean(graph: Builder, node: Node, x: Value, axes: Operand = None) -> Value:
    """The mean of integers is truncated, and their sum does not wrap."""
    if x.dtype is None or x.dtype.kind not in "iu":
        return reduce("onnx.mean")(graph, node, x, axes)
    return graph.cast(reduce_mean(graph, node, graph.cast(x, np.float64), axes), x.dtype)


def softmax(op: str) -> Callable[..., Value]:
    def translate(graph: Builder, node: Node, x: Value) -> Value:
        is_old = node.opset < 13
        return graph.op(op, [x], node.attributes.get("axis", 1 if is_old else -1), is_old)

    return translate


def lrn(graph: Builder, node: Node, x: Value) -> Value:
    size = node.attributes["size"]

    def compute(x: Value) -> Value:
        def number(name: str, default: float) -> Value:
            return graph.like(node.attributes.get(name, default), x)

        def reshaped(v: Value, sizes: Value) -> Value:
            return graph.op("onnx.reshape", [v, graph.setting(sizes)], False)

        # With the channels as the rows of an image, the mean over a few of them is a pool.
        squares = reshaped(graph.op("multiply", [x, x]), graph.constant([0, 0, -1]))
        images = graph.op("onnx.unsqueeze", [squares, graph.setting(None, [1])])
        pads = [(size - 1) // 2, 0, size // 2, 0]
        means = graph.op("onnx.avg_pool2d", [images], [size, 1], [], [], pads, 0, False, True)
        scaled = graph.op(
            "multiply", [reshaped(means, shape(graph, node, x)), number("alpha", 1e-4)]
        )
        base = graph.op("add", [scaled, number("bias", 1)])
        return graph.op("divide", [x, graph.op("onnx.pow", [base, number("beta", 0.75)])])

    return graph.in_float32(compute, x)


def batch_normalization(graph: Builder, node: Node, x: Value, *statistics: Value) -> Value:
    """The scale is worked out in float64, and so on the host."""
    wide = np.dtype(np.float64)
    gain, bias, mean, variance = statistics
    gain, variance = (graph.cast(v, wide) for v in (gain, variance))
    epsilon = graph.constant(node.attributes.get("epsilon", np.float32(1e-5)), wide)
    deviation = graph.op("sqrt", [graph.op("add", [variance, epsilon])])
    scale = graph.op("divide", [gain, deviation], keeps_shape=True)
    return graph.op("onnx.batch_norm", [x, *map(graph.setting, (scale, bias, mean))])
