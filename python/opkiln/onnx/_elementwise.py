"""Arithmetic, comparisons, casts and activations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from opkiln.onnx._builder import ALL_INPUTS, Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._weights import dtype_of

Translation = Callable[..., Value]


def _aligned(graph: Builder, node: Node, a: Value, b: Value) -> Value:
    """Before opset 7, `axis` says which axis of `a` meets the first of `b`."""
    if "axis" not in node.attributes:
        return b
    return graph.op("onnx.align", [b, a], node.attributes["axis"], False, unread=1)


def unary(op: str) -> Translation:
    return lambda graph, node, x: graph.op(op, [x])


def binary(op: str, dtype: type | None = None) -> Translation:
    def translate(graph: Builder, node: Node, a: Value, b: Value) -> Value:
        return graph.op(op, [a, _aligned(graph, node, a, b)], typed=ALL_INPUTS, dtype=dtype)

    return translate


def variadic(op: str) -> Translation:
    def translate(graph: Builder, node: Node, *terms: Value) -> Value:
        return functools.reduce(lambda a, b: graph.op(op, [a, b], typed=ALL_INPUTS), terms)

    return translate


def sum_(graph: Builder, node: Node, *terms: Value) -> Value:
    add_up = functools.partial(variadic("add"), graph, node)
    return graph.in_float32(add_up, *terms) if len(terms) > 2 else add_up(*terms)


def pow_(graph: Builder, node: Node, base: Value, exponent: Value) -> Value:
    return graph.op("onnx.pow", [base, _aligned(graph, node, base, exponent)])


def not_(graph: Builder, node: Node, x: Value) -> Value:
    return graph.op("equal", [x, graph.constant(False)], typed=ALL_INPUTS)


def where(graph: Builder, node: Node, condition: Value, a: Value, b: Value) -> Value:
    return graph.op("where", [condition, a, b], typed=(1, 3))


def cast(graph: Builder, node: Node, x: Value) -> Value:
    dtype = dtype_of(node.attributes["to"], str(node))
    return x if x.dtype is not None and x.dtype == dtype else graph.cast(x, dtype)


def cast_like(graph: Builder, node: Node, x: Value, like: Value) -> Value:
    if like.dtype is None:
        return graph.op("onnx.cast_like", [x, like], unread=1)
    return graph.cast(x, like.dtype)


def relu(graph: Builder, node: Node, x: Value) -> Value:
    return graph.op("relu", [x, None], np.zeros(1))


def leaky_relu(graph: Builder, node: Node, x: Value) -> Value:
    return graph.op("relu", [x, None], np.array([node.attributes.get("alpha", 0.01)]))


def prelu(graph: Builder, node: Node, x: Value, slope: Value) -> Value:
    if node.opset < 7:  # A vector lies along the channels.
        slope = graph.op("onnx.align", [slope, x], 1, True, unread=1)
    return graph.op("onnx.prelu", [x, slope], typed=ALL_INPUTS, keeps_shape=True)


def clip(graph: Builder, node: Node, x: Value, low: Operand = None, high: Operand = None) -> Value:
    # Some exporters give a bound as a vector of one, which must not add an axis to the result.
    low, high = (bound and graph.op("onnx.squeeze", [bound, None]) for bound in (low, high))
    if "min" in node.attributes:
        low = graph.like(node.attributes["min"], x)
    if "max" in node.attributes:
        high = graph.like(node.attributes["max"], x)
    return x if low is None and high is None else graph.op("clip", [x, low, high])


def hard_sigmoid(graph: Builder, node: Node, x: Value) -> Value:
    alpha, beta = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
    # An attribute is a float32, so it is 1/6 only to that precision.
    if math.isclose(alpha, 1 / 6, rel_tol=2e-7) and x.dtype is not None and x.dtype.itemsize < 8:
        alpha = 1 / 6
    return graph.op("hard_sigmoid", [x], alpha, beta)
