"""Convolutions and matrix products of 8-bit integers."""

from __future__ import annotations

from typing import Any

import numpy as np

from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops import layers, volumes
from opkiln.onnx._ops.quantize import as_float32, bounds_of, dtype_in, dynamic_parts
from opkiln.onnx._tracing import require

_MAX_DEPTH = (2**31 - 1) // 255**2  # A sum of so many terms fits int32.


def _require_sizes(count: int | None, **parameters: Operand) -> None:
    """Each has one value, or one for each of `count` filters."""
    for name, x in parameters.items():
        if x is not None and x.constant is not None and count is not None:
            wanted = "one value" if count == 1 else f"1 or {count} values"
            rule = f"{name} has shape {x.constant.shape}; it must have {wanted}"
            require(x.constant.size in (1, count), rule)


def _require_depth(depth: int | None) -> None:
    rule = f"a sum of {depth} terms could pass int32; the limit is {_MAX_DEPTH}"
    require(depth is None or depth <= _MAX_DEPTH, rule)


def _zero(graph: Builder, x: Value, zero: Operand) -> Value:
    is_alike = zero is None or x.dtype is None or zero.dtype == x.dtype
    require(is_alike, f"a zero point must have the dtype of its tensor, {x.dtype}")
    return zero or graph.constant(0, np.int32)


def _along(graph: Builder, values: Value, x: Value, axis: int) -> Value:
    """Return a vector with the trailing axes that make it lie along that axis of `x`."""
    if values.constant is not None and values.constant.size == 1:
        return graph.constant(values.constant.reshape(()))
    return graph.op("onnx.align", [values, x], axis, True, unread=1)


def _result_type(y_zero: Value) -> np.dtype[Any]:
    dtype = dtype_in(y_zero)
    require(
        dtype in (np.int8, np.uint8), f"y_zero_point has dtype {dtype}; it must be int8 or uint8"
    )
    return dtype


def _product(graph: Builder, op: str, inputs: list[Operand], to: Any, *geometry: Any) -> Value:
    """The inputs are as cpp/ops/onnx/integer_products.h lists them."""
    dtype = np.dtype(to)
    attrs = (dtype, bounds_of(dtype)) if dtype.itemsize == 1 else (None, None)
    padded = [*inputs, *[None] * (8 - len(inputs))]
    return graph.op(op, padded, *attrs, None, *geometry, dtype=dtype)


def _factors(graph: Builder, a: Value, b: Value, a_zero: Operand, b_zero: Operand) -> list[Operand]:
    if b.shape is not None and len(b.shape) == 2:
        _require_sizes(b.shape[1], b_zero_point=b_zero)
        _require_depth(b.shape[0])
    return [a, b, _along(graph, _zero(graph, a, a_zero), a, -2), _zero(graph, b, b_zero)]


def _scale(graph: Builder, a: Value, b: Value, a_scale: Value, b_scale: Value) -> Value:
    if b.shape is not None and len(b.shape) == 2:
        _require_sizes(b.shape[1], b_scale=b_scale)
        rule = f"b_scale has shape {b_scale.shape}; it must lie along the columns"
        require(b_scale.constant is None or b_scale.constant.shape[:-1] in ((), (1,)), rule)
    if a.shape is not None and len(a.shape) <= 2:
        _require_sizes((1, *a.shape)[-2] if a.shape else 1, a_scale=a_scale)
    by_row = as_float32(graph, _along(graph, a_scale, a, -2))
    return graph.arithmetic("multiply", by_row, as_float32(graph, b_scale))


def mat_mul(
    graph: Builder, node: Node, a: Value, b: Value, a_zero: Operand = None, b_zero: Operand = None
) -> Value:
    return _product(graph, "onnx.integer_matmul", _factors(graph, a, b, a_zero, b_zero), np.int32)


def linear_mat_mul(graph: Builder, node: Node, *inputs: Value) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    _require_sizes(1, y_scale=y_scale, y_zero_point=y_zero)
    scale = _scale(graph, a, b, a_scale, b_scale)
    scale = graph.arithmetic("divide", scale, as_float32(graph, y_scale))
    operands = [*_factors(graph, a, b, a_zero, b_zero), scale, None, as_float32(graph, y_zero)]
    return _product(graph, "onnx.integer_matmul", operands, _result_type(y_zero))


def gemm(graph: Builder, node: Node, *inputs: Operand) -> Value:
    """The bias is in steps of the sums' scale. Without a scale of its own, the result is float."""
    a, a_scale, a_zero, b, b_scale, b_zero, bias, y_scale, y_zero = (*inputs, *[None] * 7)[:9]
    if a is None or b is None or a_scale is None or b_scale is None:
        raise ValueError("it lacks an operand or a scale")
    _require_sizes(1, a_scale=a_scale, a_zero_point=a_zero, y_scale=y_scale, y_zero_point=y_zero)
    is_transposed = node.attributes.get("transB", 0)
    shape = b.shape and b.shape[:: -1 if is_transposed else 1]
    a = graph.op("onnx.matrix", [a], node.attributes.get("transA", 0))
    b = graph.op("onnx.matrix", [b], is_transposed)._replace(shape=shape)
    factors = _factors(graph, a, b, a_zero, b_zero)
    scale = _scale(graph, a, b, a_scale, b_scale)
    scale = graph.arithmetic("multiply", scale, node.attributes.get("alpha", 1))
    bias = bias and as_float32(graph, bias)
    if y_scale is None:
        bias = bias and graph.arithmetic("multiply", bias, scale)
        return _product(graph, "onnx.integer_matmul", [*factors, scale, bias], np.float32)
    scale = graph.arithmetic("divide", scale, as_float32(graph, y_scale))
    operands = [*factors, scale, bias, as_float32(graph, y_zero)]
    return _product(graph, "onnx.integer_matmul", operands, _result_type(y_zero or a))


def mat_mul_to_float(
    graph: Builder, node: Node, a: Value, b: Value, a_scale: Value, b_scale: Value, *rest: Operand
) -> Value:
    a_zero, b_zero, bias = (*rest, None, None, None)[:3]
    operands = [*_factors(graph, a, b, a_zero, b_zero), _scale(graph, a, b, a_scale, b_scale)]
    y = _product(graph, "onnx.integer_matmul", [*operands, bias and as_float32(graph, bias)], "f4")
    return graph.cast(y, dtype_in(a_scale))


def dynamic_mat_mul(
    graph: Builder, node: Node, x: Value, b: Value, b_scale: Value, *rest: Operand
) -> Value:
    a, scale, zero = dynamic_parts(graph, x)
    return mat_mul_to_float(graph, node, a, b, scale, b_scale, graph.cast(zero, np.uint8), *rest)


def _conv(graph: Builder, node: Node, inputs: list[Operand], to: Any) -> Value:
    x, weights, x_zero, zeros = inputs[:4]
    assert x is not None and weights is not None
    _require_sizes(1, x_zero_point=x_zero)
    if weights.constant is not None and weights.constant.size:
        require(
            weights.constant.ndim > 2, f"the weights have shape {weights.shape}, with no window"
        )
        _require_sizes(weights.constant.shape[0], w_zero_point=zeros)
        _require_depth(weights.constant.size // weights.constant.shape[0])
    x_zero, zeros = _zero(graph, x, x_zero), _zero(graph, weights, zeros)
    if layers.has_kernel(node, weights):
        geometry = *layers.geometry(node), node.attributes.get("group", 1), ()
        operands = [x, weights, x_zero, zeros, *inputs[4:]]
        return _product(graph, "onnx.integer_conv2d", operands, to, *geometry)

    y = volumes.integer_conv(graph, node, x, weights, x_zero, zeros)[0]
    if np.dtype(to) == np.int32:
        return y
    scale, bias, zero = inputs[4:]
    assert scale is not None
    y = graph.cast(y, np.float32)
    y = graph.arithmetic("multiply", graph.arithmetic("add", y, bias) if bias else y, scale)
    return graph.op("onnx.quantize", [y, graph.like(1, y), zero], to, bounds_of(to), dtype=to)


def conv(
    graph: Builder, node: Node, x: Value, w: Value, x_zero: Operand = None, zeros: Operand = None
) -> Value:
    return _conv(graph, node, [x, w, x_zero, zeros], np.int32)


def linear_conv(graph: Builder, node: Node, *inputs: Value) -> Value:
    x, x_scale, x_zero, weights, scales, zeros, y_scale, y_zero, *biases = filter(None, inputs)
    _require_sizes(1, x_scale=x_scale, y_scale=y_scale, y_zero_point=y_zero)
    _require_sizes(
        weights.shape[0] if weights.shape else None, w_scale=scales, B=(*biases, None)[0]
    )
    scale = graph.arithmetic("multiply", x_scale, _along(graph, scales, x, 1))
    bias = as_float32(graph, _along(graph, biases[0], x, 1)) if biases else None
    epilogue = [graph.arithmetic("divide", scale, y_scale), bias, as_float32(graph, y_zero)]
    return _conv(graph, node, [x, weights, x_zero, zeros, *epilogue], _result_type(y_zero))
