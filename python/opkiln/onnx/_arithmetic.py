"""Broadcasting arithmetic, and batch normalisation."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import opkiln as ok
from opkiln import _core
from opkiln._typing import Result
from opkiln.onnx._affine import is_float, is_half, merged, scaled
from opkiln.onnx._graph import Node
from opkiln.onnx._value import Value, common_order, require_one_dtype, setting


@dataclass(frozen=True)
class Gate:
    """A pending hard sigmoid of `x`, which makes a hard swish if `x` is multiplied by it."""

    x: Value

    def __call__(self) -> Result:
        return ok.hard_sigmoid(self.x.data)


def _binary(op: Callable[[Result, Result, None], Result], a: Value, b: Value) -> Value:
    ndim = len(np.broadcast_shapes(a.shape, b.shape))
    a, b = a.with_rank(ndim), b.with_rank(ndim)
    order = common_order([a, b])
    return Value.of(op(a.laid_out(order), b.laid_out(order), None), order)


def plus(a: Value, b: Value) -> Value:
    for x, other in ((a, b), (b, a)):
        if other.constant is not None and (value := merged(x, None, other.constant)):
            return value
    return _binary(ok.add, a, b)


def times(a: Value, b: Value) -> Value:
    for x, other in ((a, b), (b, a)):
        if isinstance(other.pending, Gate) and other.pending.x is x:
            return Value.of(ok.hard_swish(x.data), x.order)
        if other.constant is not None and (value := scaled(x, other.constant)):
            return value
    return _binary(ok.multiply, a, b)


def _aligned(node: Node, a: Value, b: Value) -> Value:
    """Before opset 7, `axis` says which axis of `a` meets the first of `b`."""
    require_one_dtype(a, b)
    if "axis" not in node.attributes:
        return b
    return b.reshaped(b.shape + (1,) * (a.ndim - b.ndim - a.axis(node.attributes["axis"])))


def add(node: Node, a: Value, b: Value) -> Value:
    return plus(a, _aligned(node, a, b))


def mul(node: Node, a: Value, b: Value) -> Value:
    return times(a, _aligned(node, a, b))


def sub(node: Node, a: Value, b: Value) -> Value:
    b = _aligned(node, a, b)
    if a.pending and b.constant is not None and (value := merged(a, None, -b.constant)):
        return value
    return _binary(_core.subtract, a, b)


def div(node: Node, a: Value, b: Value) -> Value:
    b = _aligned(node, a, b)
    if not is_float(a):
        raise TypeError(f"the inputs have dtype {a.dtype}; only floats can be divided")
    if a.pending and b.constant is not None:
        inverse = np.asarray(1 / b.constant.astype(np.float64))
        if value := merged(a, inverse, None):
            return value
    return _binary(_core.divide, a, b)


def sum_(node: Node, *terms: Value) -> Value:
    require_one_dtype(*terms)
    # A plain add can be fused into the convolution before it.
    if len(terms) <= 2 or any(x.shape != terms[0].shape for x in terms):
        return functools.reduce(plus, terms)
    order = common_order(terms)
    return Value.of(ok.add_n([x.laid_out(order) for x in terms]), order)


def batch_normalization(node: Node, x: Value, *statistics: Value) -> Value | None:
    gain, bias, mean, variance = (setting(value).astype(np.float64) for value in statistics)
    channels = x.shape[1 : 1 + gain.ndim] or (1,)  # More than one axis if `spatial` is 0.
    if not is_float(x) or any(value.shape != channels for value in statistics):
        shapes = ", ".join(str(value.shape) for value in statistics)
        raise ValueError(f"statistics of shapes {shapes} do not fit {x.dtype} of shape {x.shape}")
    shape = channels + (1,) * (x.ndim - 1 - len(channels))
    scale = gain / np.sqrt(variance + node.attributes.get("epsilon", np.float32(1e-5)))
    if is_half(x):  # A small variance makes `x * scale` overflow, or cancel against the shift.
        centred = plus(x, x.like(-mean.reshape(shape)))
        return scaled(centred, scale.reshape(shape), bias.reshape(shape))
    return scaled(x, scale.reshape(shape), (bias - mean * scale).reshape(shape))
