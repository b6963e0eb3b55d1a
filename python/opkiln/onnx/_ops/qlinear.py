"""ONNX Runtime's ops on 8-bit values, as float ops between pairs, which the graph then fuses."""

from __future__ import annotations

import dataclasses

import numpy as np

from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops import elementwise, microsoft, movement, recurrent, reductions
from opkiln.onnx._ops.quantize import as_float32, dequantize, dtype_in, quantize
from opkiln.onnx._tracing import Translation, require


def _needed(x: Operand) -> Value:
    if x is None:
        raise ValueError("it lacks an operand or a scale")
    return x


def _scalars(scale: Operand, zero: Operand) -> tuple[Value, Operand]:
    for values in (scale, zero):
        shape = () if values is None or values.constant is None else values.constant.shape
        require(
            np.prod(shape) == 1, f"a scale or zero point has shape {shape}; it must be a scalar"
        )
    return _needed(scale), zero


def between_pairs(translate: Translation, count: int = 1) -> Translation:
    """The inputs are `count` tensors, each with its scale and zero, and then the result's two."""

    def paired(graph: Builder, node: Node, *inputs: Operand) -> Value:
        given = [*inputs, *[None] * (3 * count + 2 - len(inputs))]
        terms = [
            (_needed(given[i]), *_scalars(*given[i + 1 : i + 3])) for i in range(0, 3 * count, 3)
        ]
        scale, zero = _scalars(*given[-2:])
        y = translate(graph, node, *(dequantize(graph, node, *term) for term in terms))
        assert isinstance(y, Value)
        return quantize(graph, node, y, scale, zero or graph.constant(0, dtype_in(terms[0][0])))

    return paired


def concat(
    graph: Builder, node: Node, scale: Value, zero: Value, *parts: Operand
) -> Value | list[Value]:
    require("axis" in node.attributes, "it lacks axis")
    require(len(parts) % 3 == 0, "each tensor must come with a scale and a zero point")
    return between_pairs(movement.concat, len(parts) // 3)(graph, node, *parts, scale, zero)


def softmax(graph: Builder, node: Node, *inputs: Operand) -> Value | list[Value]:
    """An attribute gives the opset of the Softmax that it stands for."""
    require("opset" in node.attributes, "it lacks opset")
    attributes = {"axis": -1, **node.attributes}
    plain = dataclasses.replace(node, opset=attributes["opset"], attributes=attributes)
    return between_pairs(reductions.softmax("onnx.softmax"))(graph, plain, *inputs)


def where(graph: Builder, node: Node, condition: Value, *inputs: Operand) -> Value | list[Value]:
    def choose(graph: Builder, node: Node, a: Value, b: Value) -> Value:
        return elementwise.where(graph, node, condition, a, b)

    return between_pairs(choose, 2)(graph, node, *inputs)


def arithmetic(op: str) -> Translation:
    return between_pairs(lambda graph, node, a, b: graph.arithmetic(op, a, b), 2)


def attention(graph: Builder, node: Node, *inputs: Operand) -> list[Value]:
    x, w, bias, x_scale, w_scale, mask, x_zero, w_zero, past = (*inputs, *[None] * 4)[:9]
    assert x and w and x_scale and w_scale
    floats = (
        dequantize(graph, node, x, x_scale, x_zero),
        dequantize(graph, node, w, w_scale, w_zero),
    )
    results = microsoft.attention(graph, node, *floats, bias, mask, past)
    return [y._replace(dtype=floats[0].dtype) for y in results]


def lstm(graph: Builder, node: Node, x: Value, *inputs: Operand) -> list[Value]:
    """The weights are transposed, and have a scale for each direction or for each column."""
    w, r, *optional, w_scale, w_zero, r_scale, r_zero = (*inputs, *[None] * 9)[:11]

    def weights(codes: Operand, scale: Operand, zero: Operand) -> Value:
        if codes is None or scale is None or zero is None:
            raise ValueError("it lacks a scale or a zero point")
        y = graph.op("transpose", [as_float32(graph, codes)], [0, 2, 1])
        for op, values in (("subtract", zero), ("multiply", scale)):
            sizes = graph.setting(None, [0, -1, 1])
            column = graph.op("onnx.reshape", [as_float32(graph, values), sizes], 0)
            y = graph.op(op, [y, column], keeps_shape=True)
        return y

    floats = weights(w, w_scale, w_zero), weights(r, r_scale, r_zero)
    return recurrent.recurrent(graph, dataclasses.replace(node, op="LSTM"), x, *floats, *optional)
