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


def unary(op: str, dtype: type | None = None) -> Translation:
    return lambda graph, node, x: graph.op(op, [x], dtype=dtype)


def composed(compute: Translation) -> Translation:
    """An op of several steps rounds a half type only at the end."""
    return lambda graph, node, *operands: graph.in_float32(
        functools.partial(compute, graph, node), *operands
    )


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


@composed
def mean(graph: Builder, node: Node, *terms: Value) -> Value:
    return graph.arithmetic("divide", variadic("add")(graph, node, *terms), len(terms))


def mod(graph: Builder, node: Node, a: Value, b: Value) -> Value:
    return graph.arithmetic("fmod" if node.attributes.get("fmod") else "remainder", a, b)


def bit_shift(graph: Builder, node: Node, x: Value, count: Value) -> Value:
    return graph.arithmetic(f"bitwise_{node.attributes['direction'].lower()}_shift", x, count)


def is_inf(graph: Builder, node: Node, x: Value) -> Value:
    above, below = (node.attributes.get(f"detect_{sign}", 1) for sign in ("positive", "negative"))
    if above and below:
        return graph.op("isinf", [x], dtype=bool)
    return graph.arithmetic(
        "equal", x, math.inf if above else -math.inf if below else math.nan, bool
    )


def pow_(graph: Builder, node: Node, base: Value, exponent: Value) -> Value:
    return graph.op("onnx.pow", [base, _aligned(graph, node, base, exponent)])


def not_(graph: Builder, node: Node, x: Value) -> Value:
    return graph.op("equal", [x, graph.constant(False)], typed=ALL_INPUTS)


def where(graph: Builder, node: Node, condition: Value, a: Value, b: Value) -> Value:
    return graph.op("where", [condition, a, b], typed=(1, 3))


def bit_cast(graph: Builder, node: Node, x: Value) -> Value:
    dtype = dtype_of(node.attributes["to"], str(node))
    return graph.op("onnx.bit_cast", [x], dtype, dtype=dtype)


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


def _where_above(graph: Builder, x: Value, bound: float, above: Value, otherwise: Value) -> Value:
    is_above = graph.arithmetic("greater", x, bound, bool)
    return graph.op("where", [is_above, above, otherwise], typed=(1, 3))


def _elu(graph: Builder, x: Value, exponent: Value, alpha: float) -> Value:
    return _where_above(
        graph, x, 0, x, graph.arithmetic("multiply", graph.op("expm1", [exponent]), alpha)
    )


@composed
def elu(graph: Builder, node: Node, x: Value) -> Value:
    return _elu(graph, x, x, node.attributes.get("alpha", 1))


@composed
def celu(graph: Builder, node: Node, x: Value) -> Value:
    alpha = node.attributes.get("alpha", 1)
    return _elu(graph, x, graph.arithmetic("divide", x, alpha), alpha)


@composed
def selu(graph: Builder, node: Node, x: Value) -> Value:
    y = _elu(graph, x, x, node.attributes.get("alpha", float(np.float32(1.6732632423543772))))
    return graph.arithmetic(
        "multiply", y, node.attributes.get("gamma", float(np.float32(1.0507009873554805)))
    )


def thresholded_relu(graph: Builder, node: Node, x: Value) -> Value:
    return _where_above(graph, x, node.attributes.get("alpha", 1), x, graph.like(0, x))


def shrink(graph: Builder, node: Node, x: Value) -> Value:
    bias, bound = node.attributes.get("bias", 0), node.attributes.get("lambd", 0.5)
    is_whole = x.dtype is not None and x.dtype.kind in "iu"
    wide = graph.cast(x, np.float64) if is_whole else graph.widened(x)
    lower = _where_above(
        graph,
        graph.op("negative", [wide]),
        bound,
        graph.arithmetic("add", wide, bias),
        graph.like(0, wide),
    )
    return graph.cast_like(
        _where_above(graph, wide, bound, graph.arithmetic("subtract", wide, bias), lower), x
    )


@composed
def softsign(graph: Builder, node: Node, x: Value) -> Value:
    return graph.arithmetic("divide", x, graph.arithmetic("add", graph.op("abs", [x]), 1))


@composed
def mish(graph: Builder, node: Node, x: Value) -> Value:
    return graph.arithmetic("multiply", x, graph.op("tanh", [graph.op("softplus", [x])]))


@composed
def swish(graph: Builder, node: Node, x: Value) -> Value:
    alpha = node.attributes.get("alpha", 1)
    gate = x if alpha == 1 else graph.arithmetic("multiply", x, alpha)
    return graph.arithmetic("multiply", x, graph.op("sigmoid", [gate]))


def gelu(graph: Builder, node: Node, x: Value) -> Value:
    if node.attributes.get("approximate") == "tanh":
        return graph.op("gelu", [x], True)
    return graph.op("onnx.gelu", [x])
