"""Activations, softmax and dropout."""

from __future__ import annotations

import math

import numpy as np

import opkiln as ok
from opkiln.onnx._affine import is_float, is_half
from opkiln.onnx._arithmetic import Gate, plus, times
from opkiln.onnx._graph import Node
from opkiln.onnx._value import Value, permuted, require_one_dtype, scalar


def relu(node: Node, x: Value) -> Value:
    return Value.of(ok.relu(x.data), x.order)


def leaky_relu(node: Node, x: Value) -> Value:
    return Value.of(ok.relu(x.data, alpha=node.attributes.get("alpha", 0.01)), x.order)


def prelu(node: Node, x: Value, slope: Value) -> Value:
    require_one_dtype(x, slope)
    if node.opset < 7 and slope.ndim == 1:  # It lies along the channels.
        slope = slope.reshaped(slope.shape + (1,) * (x.ndim - 2))
    if np.broadcast_shapes(x.shape, slope.shape) != x.shape:
        raise ValueError(f"a slope of shape {slope.shape} does not broadcast to {x.shape}")
    varying = [axis for axis, size in enumerate(slope.with_rank(x.ndim).shape) if size != 1]
    if slope.constant is None or len(varying) > 1 or not is_float(x):
        negative = Value.of(ok.clip(x.data, None, 0), x.order)
        return plus(relu(node, x), times(negative, slope))
    order = [axis for axis in x.order if axis not in varying] + varying
    alpha = slope.constant.astype(np.float64).reshape(-1 if varying else ())
    return Value.of(ok.relu(x.laid_out(order), alpha=alpha), order)


def clip(node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    least, most = scalar(low, node.attributes.get("min")), scalar(high, node.attributes.get("max"))
    if least is None and most is None:
        return x
    # Program fuses these two into the step before only if they are written as relu.
    if least == 0 and (most is None or (most == 6 and is_half(x))):
        return Value.of(ok.relu(x.data, clip=most), x.order)
    return Value.of(ok.clip(x.data, least, most), x.order)


def sigmoid(node: Node, x: Value) -> Value:
    return Value.of(ok.sigmoid(x.data), x.order)


def hard_sigmoid(node: Node, x: Value) -> Value:
    alpha, beta = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
    # An attribute is a float32, so it is 1/6 only to that precision.
    if math.isclose(alpha, 1 / 6, rel_tol=2e-7) and beta == 0.5 and x.dtype != np.float64:
        x.settle()
        return Value(x.shape, x.dtype, x.device, x.order, Gate(x))
    return Value.of(ok.hard_sigmoid(x.data, alpha, beta), x.order)


def hard_swish(node: Node, x: Value) -> Value:
    return Value.of(ok.hard_swish(x.data), x.order)


def softmax(node: Node, x: Value) -> Value:
    """Before opset 13, it normalises `axis` and all later axes together."""
    axis = x.axis(node.attributes.get("axis", 1 if node.opset < 13 else -1))
    rows, order = x.as_rows(range(axis, x.ndim) if node.opset < 13 else [axis])
    return Value.of(ok.reshape(ok.softmax(rows, 1), permuted(x.shape, order)), order)


def dropout(
    node: Node, x: Value, ratio: Value | None = None, training: Value | None = None
) -> list[Value]:
    if scalar(training) and scalar(ratio, 0.5):
        raise ValueError("training_mode is true; only inference is supported")
    kept = np.ones((), bool if node.opset >= 10 else x.dtype)
    return [x, Value.known(np.broadcast_to(kept, x.shape), x.device)]
