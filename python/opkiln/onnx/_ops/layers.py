"""Convolutions, matrix products and pools."""

from __future__ import annotations

from typing import Any

import numpy as np

from opkiln.onnx._builder import ALL_INPUTS, Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops import volumes

# As the ops number them.
AUTO_PADS = {"": 0, "NOTSET": 0, "VALID": 1, "SAME_UPPER": 2, "SAME_LOWER": 3}


def geometry(node: Node) -> list[Any]:
    lists = [node.attributes.get(n, []) for n in ("kernel_shape", "strides", "dilations", "pads")]
    return [*lists, AUTO_PADS[node.attributes.get("auto_pad", "")]]


def has_kernel(node: Node, weights: Operand = None) -> bool:
    """Whether the window is known to have one or two dimensions."""
    if weights is not None and weights.shape is not None:
        return len(weights.shape) <= 4
    return len(node.attributes.get("kernel_shape", range(3))) <= 2


def conv(graph: Builder, node: Node, x: Value, weights: Value, bias: Operand = None) -> Value:
    inputs = [x, weights] if bias is None else [x, weights, bias]
    if not has_kernel(node, weights):
        return volumes.conv(graph, node, *inputs)[0]
    groups, border = node.attributes.get("group", 1), ()
    return graph.op("onnx.conv2d", inputs, *geometry(node), groups, border, typed=ALL_INPUTS)


def conv_transpose(
    graph: Builder, node: Node, x: Value, weights: Value, bias: Operand = None
) -> Value:
    inputs = [x, weights] if bias is None else [x, weights, bias]
    if not has_kernel(node, weights):
        return volumes.conv_transpose(graph, node, *inputs)[0]
    sizes = (node.attributes.get(name, []) for name in ("output_padding", "output_shape"))
    attrs = *geometry(node), node.attributes.get("group", 1), *sizes
    return graph.op("onnx.conv_transpose2d", inputs, *attrs, typed=ALL_INPUTS)


def mat_mul(graph: Builder, node: Node, a: Value, b: Value) -> Value:
    if b.id in graph.products_with and a.dtype is not None and a.dtype == b.dtype:
        return graph.products_with[b.id](a)
    return graph.op("matmul", [a, b], typed=ALL_INPUTS)


def gemm(graph: Builder, node: Node, a: Value, b: Value, c: Operand = None) -> Value:
    def scaled(x: Value, factor: float) -> Value:
        if x.dtype is not None and x.dtype.kind in "iu" and factor != int(factor):
            raise TypeError(f"integers cannot be scaled by {factor}")
        return x if factor == 1 else graph.arithmetic("multiply", x, factor)

    a = graph.op("onnx.matrix", [a], node.attributes.get("transA", 0))
    b = graph.op("onnx.matrix", [b], node.attributes.get("transB", 0))
    y = scaled(mat_mul(graph, node, a, b), node.attributes.get("alpha", 1))
    beta = node.attributes.get("beta", 1)
    if c is None or beta == 0:
        return y
    return graph.op("add", [y, scaled(c, beta)], typed=ALL_INPUTS, keeps_shape=True)


def average_pool(graph: Builder, node: Node, x: Value) -> Value:
    if not has_kernel(node):
        return volumes.average_pool(graph, node, x)[0]
    flags = [node.attributes.get(name, 0) for name in ("ceil_mode", "count_include_pad")]
    return graph.op("onnx.avg_pool2d", [x], *geometry(node), *flags)


def max_pool(graph: Builder, node: Node, x: Value) -> list[Value]:
    if not has_kernel(node):
        return volumes.max_pool(graph, node, x)
    indexed = any(node.outputs[1:])
    flags = node.attributes.get("ceil_mode", 0), indexed, node.attributes.get("storage_order", 0)
    y, *indices = graph.node("onnx.max_pool2d", [x], *geometry(node), *flags, count=1 + indexed)
    return [y, *(value._replace(dtype=np.dtype(np.int64)) for value in indices)]
