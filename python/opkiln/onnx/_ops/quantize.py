"""Quantizing and dequantizing. The graph's rewrites take the pairs into the ops between them."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops import block_weights, narrow
from opkiln.onnx._tracing import require
from opkiln.onnx._weights import dtype_of

_FLOATS = "float16", "bfloat16", "float32", "float64"


def dtype_in(x: Value) -> np.dtype[Any]:
    if x.dtype is None:
        raise TypeError("an input comes from an op that opkiln lacks, so its dtype is not known")
    return x.dtype


def bounds_of(dtype: np.dtype[Any]) -> Any:
    ends = narrow.INTEGER_RANGES.get(dtype.name) or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array(ends, np.float64)


def as_float32(graph: Builder, x: Operand) -> Value:
    """A zero point that is left out is 0."""
    if x is None:
        return graph.constant(0, np.float32)
    return graph.cast(narrow.widened(graph, x), np.float32)


def _require_fit(node: Node, x: Value, name: str, values: Operand) -> None:
    """Planning checks the rest, but it may come only with the first call."""
    block = node.attributes.get("block_size", 0)
    require(block >= 0, f"block_size is {block}; it cannot be negative")
    if values is None or values.constant is None or x.shape is None:
        return
    given, shape = values.constant.shape, list(x.shape)
    if values.constant.size == 1 and not (block and given):
        return
    axis = 0 if len(shape) == 1 else node.attributes.get("axis", 1)
    require(-len(shape) <= axis < len(shape), f"axis is {axis}, but x has shape {x.shape}")
    length = shape[axis]
    if block:
        shape[axis] = length and -(-length // block)
        pairs = zip(shape, given, strict=False)
        fits = len(given) == len(shape) and all(n in (None, size) for n, size in pairs)
    else:
        fits = length in (None, values.constant.size)
    blocks = f" in blocks of {block}" if block else ""
    require(
        fits, f"the {name} has shape {given}, which does not fit axis {axis} of {x.shape}{blocks}"
    )


def _require_float(name: str, dtype: np.dtype[Any]) -> None:
    require(dtype.name in _FLOATS, f"{name} is {dtype}; it must be a float of 16 bits or more")


def _spread(graph: Builder, node: Node, x: Value, *parameters: Value) -> list[Value]:
    attrs = node.attributes.get("axis", 1), node.attributes.get("block_size", 0)
    sizes = (p.constant.size if p.constant is not None else None for p in parameters)
    return [
        graph.op("onnx.reshape", [p, graph.constant([], np.int64)], 0)
        if size == 1 and not attrs[1]
        else graph.op("onnx.spread", [p, x], *attrs, unread=1)
        for p, size in zip(parameters, sizes, strict=True)
    ]


def _known(graph: Builder, x: Operand, dtype: Any) -> Value:
    """Return a scale or a zero point as `dtype`. A constant stays one."""
    if x is None:
        return graph.constant(0, dtype)
    if x.constant is not None:
        return graph.constant(x.constant, dtype)
    return graph.cast(narrow.widened(graph, x), dtype)


def quantize(graph: Builder, node: Node, x: Value, scale: Value, zero: Operand = None) -> Value:
    code = node.attributes.get("output_dtype", 0)
    dtype = dtype_of(code, str(node)) if code else dtype_in(zero) if zero else np.dtype(np.uint8)
    require(zero is None or zero.dtype == dtype, f"the zero point must have dtype {dtype}")
    is_integer = dtype.name in narrow.INTEGER_RANGES or dtype.kind in "iu"
    require(is_integer or dtype.name in narrow.FLOATS, f"it cannot quantize to {dtype}")
    for name, values in (("scale", scale), ("zero point", zero)):
        _require_fit(node, x, name, values)
    code = node.attributes.get("precision", 0)
    precision = dtype_of(code, str(node)) if code else dtype_in(scale)
    if code:
        _require_float("precision", precision)
    elif precision.name not in _FLOATS:
        precision = np.dtype(np.float32)
    scale, shift = _spread(
        graph, node, x, _known(graph, scale, precision), _known(graph, zero, "f4")
    )
    x = graph.cast(x, precision)
    if not is_integer:
        y = graph.cast(graph.arithmetic("divide", x, scale), np.float32)
        return narrow.converted(
            graph, node, graph.arithmetic("add", y, shift) if zero else y, dtype
        )
    stored = np.dtype(np.int8) if dtype.name in narrow.TYPES else dtype
    y = graph.op("onnx.quantize", [x, scale, shift], stored, bounds_of(dtype), dtype=stored)
    return narrow.converted(graph, node, y, dtype)._replace(shape=x.shape)


def dequantize(graph: Builder, node: Node, x: Value, scale: Value, zero: Operand = None) -> Value:
    is_alike = zero is None or x.dtype is None or zero.dtype == x.dtype
    require(is_alike, f"the zero point must have the dtype of x, {x.dtype}")
    for name, values in (("scale", scale), ("zero point", zero)):
        _require_fit(node, x, name, values)
    code = node.attributes.get("output_dtype", 0)
    dtype = dtype_of(code, str(node)) if code else dtype_in(narrow.widened(graph, scale))
    _require_float("output_dtype" if code else "the scale", dtype)
    parameters = _spread(graph, node, x, _known(graph, scale, "f4"), _known(graph, zero, "f4"))
    codes = narrow.widened(graph, x)
    attr = np.dtype(np.float32) if codes.dtype is None else codes.dtype
    y = graph.op("onnx.dequantize", [codes, *parameters], attr, dtype=np.float32)
    y = graph.cast(y, dtype)._replace(shape=x.shape)
    block_weights.remember(graph, node, y, x, scale, zero)
    return y


def dynamic_parts(graph: Builder, x: Value) -> list[Value]:
    """Return the uint8 form of `x`, its scale, and its zero point as a float."""
    scale, zero = graph.node("onnx.dynamic_range", [x], count=2, dtype=np.float32)
    byte = np.dtype(np.uint8)
    y = graph.op("onnx.quantize", [x, scale, zero], byte, bounds_of(byte), dtype=byte)
    return [y, scale, zero]


def dynamic_quantize(graph: Builder, node: Node, x: Value) -> list[Value]:
    y, scale, zero = dynamic_parts(graph, x)
    return [y, scale, graph.cast(zero, np.uint8)]


def gather_blocks(
    graph: Builder, node: Node, x: Value, indices: Value, scale: Value, zero: Operand = None
) -> Value:
    """Only the items that are gathered are dequantized."""
    require(indices.dtype in (np.int32, np.int64), f"the indices have dtype {indices.dtype}")
    if x.shape is None:
        raise ValueError("the data must be an initializer")
    along, axis = (
        int(np.lib.array_utils.normalize_axis_index(node.attributes.get(*given), len(x.shape)))
        for given in (("gather_axis", 0), ("quantize_axis", 1))
    )
    block, rank = node.attributes.get("block_size", 128), len(x.shape)
    require(block > 0, f"block_size is {block}; it must be positive")
    if x.dtype == np.uint8:
        x, zero = block_weights.unpacked_table(
            graph, node.attributes.get("bits", 4), x, scale, zero
        )
    whole = dataclasses.replace(node, attributes={"axis": axis, "block_size": block})
    if along == axis:
        return graph.op("onnx.take", [dequantize(graph, whole, x, scale, zero), indices], along)

    def taken(name: str, values: Value) -> Value:
        _require_fit(whole, x, name, values)
        is_scalar = values.shape == ()
        return values if is_scalar else graph.op("onnx.take", [values, indices], along)

    parameters = taken("scale", scale), zero and taken("zero point", zero)
    attributes = {"axis": axis if axis < along else axis - rank, "block_size": block}
    part = dataclasses.replace(node, attributes=attributes)
    return dequantize(graph, part, graph.op("onnx.take", [x, indices], along), *parameters)
