"""Convolutions and matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

import opkiln as ok
from opkiln._typing import Result
from opkiln.onnx._affine import Affine, Factor, is_float
from opkiln.onnx._arithmetic import plus, times
from opkiln.onnx._graph import Node
from opkiln.onnx._movement import Padded, broadcast
from opkiln.onnx._value import Axes, Value, require_one_dtype
from opkiln.onnx._window import channels_last, from_images, to_images, window_of


def _layer(
    run: Callable[[Value, Result], Result],
    weights: Value,
    bias: Value | None,
    shape: Sequence[int],
    order: Axes,
) -> Value:
    """Return `run(weights, bias)`, left pending if a scale or a shift could be folded into it.

    The output channels are the first axis of `weights`, and the innermost of the result.
    """
    if not is_float(weights):
        raise TypeError(f"the inputs have dtype {weights.dtype}; they must be floats")
    matrix = weights.constant
    if matrix is None or (bias is not None and bias.constant is None):
        return Value.of(run(weights, bias and bias.data), order)

    def emit(scale: Factor, shift: Factor) -> Result:
        folded = weights
        if scale is not None:
            column = scale.astype(matrix.dtype).reshape(len(matrix), *[1] * (matrix.ndim - 1))
            folded = weights.like(matrix * column)
        return run(folded, None if shift is None else weights.like(shift.ravel()).data)

    channels = tuple(size if axis == order[-1] else 1 for axis, size in enumerate(shape))
    shift = None if bias is None else np.asarray(bias.constant, np.float64).reshape(channels)
    return Value(shape, weights.dtype, weights.device, order, Affine(emit, channels, None, shift))


def conv(node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    require_one_dtype(x, weights, bias)
    kernel, groups = weights.shape[2:], node.attributes.get("group", 1)
    window = window_of(node, x, kernel)
    filters, ndim = weights.shape[0], x.ndim
    if tuple(node.attributes.get("kernel_shape") or kernel) != kernel:
        raise ValueError(f"kernel_shape differs from that of the weights, {weights.shape}")
    if x.shape[1] != weights.shape[1] * groups or min(window.output) < 1:
        raise ValueError(
            f"weights of shape {weights.shape} in {groups} group(s) do not fit an input of shape "
            f"{x.shape}"
        )
    if bias is not None and bias.shape != (filters,):
        raise ValueError(f"the bias has shape {bias.shape}, but there are {filters} filters")

    padding = window.padding
    if isinstance(zeros := x.pending, Padded) and not np.any(zeros.widths[:2]):
        extra = [(0, 0)] * (4 - ndim) + zeros.widths[2:]
        x, padding = zeros.x, np.add(padding, extra).tolist()
    images = to_images(x)

    def run(weights: Value, bias: Result) -> Result:
        taps = weights.reshaped((*weights.shape[:2], *window.size)).laid_out((2, 3, 1, 0))
        result = ok.conv2d(
            images,
            taps,
            bias,
            stride=window.stride,
            padding=padding,
            dilation=window.dilation,
            groups=groups,
        )
        return from_images(result, ndim)

    shape = (x.shape[0], filters, *window.output[4 - ndim :])
    return _layer(run, weights, bias, shape, channels_last(ndim))


def _linear(x: Value, matrix: Value) -> Value:
    order = (*(axis for axis in x.order if axis != x.ndim - 1), x.ndim - 1)
    rows = x.laid_out(order)

    def run(weights: Value, bias: Result) -> Result:
        return ok.linear(rows, weights.laid_out((1, 0)), bias)

    return _layer(run, matrix.transposed((1, 0)), None, (*x.shape[:-1], matrix.shape[1]), order)


def _batched(a: Value, b: Value) -> Value:
    """Multiply stacks of matrices, as a pointwise convolution with a group for each pair."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    count, rows, (inner, columns) = math.prod(batch), a.shape[-2], b.shape[-2:]
    if 0 in (count, rows, inner, columns):
        return a.like(np.zeros((*batch, rows, columns)))

    def side_by_side(x: Value) -> Result:
        x = broadcast(x, (*batch, *x.shape[-2:]))
        data = x.laid_out((x.ndim - 2, *range(x.ndim - 2), x.ndim - 1))
        return ok.reshape(data, (1, 1, x.shape[-2], count * x.shape[-1]))

    product = ok.conv2d(side_by_side(a), side_by_side(b), groups=count)
    order = (len(batch), *range(len(batch)), len(batch) + 1)
    return Value.of(ok.reshape(product, (rows, *batch, columns)), order)


def mat_mul(node: Node, a: Value, b: Value) -> Value:
    require_one_dtype(a, b)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"shapes {a.shape} and {b.shape} cannot be multiplied")
    if b.ndim == 1:
        return _linear(a, b.reshaped((b.size, 1))).reshaped(a.shape[:-1])
    if b.ndim == 2:
        return _linear(a, b)
    if a.ndim == 1:
        return _batched(a.with_rank(2), b).reshaped((*b.shape[:-2], b.shape[-1]))
    return _batched(a, b)


def gemm(node: Node, a: Value, b: Value, c: Value | None = None) -> Value:
    require_one_dtype(a, b, c)
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError(f"the inputs have shapes {a.shape} and {b.shape}; they must be matrices")
    alpha, beta = node.attributes.get("alpha", 1), node.attributes.get("beta", 1)
    a = a.transposed((1, 0)) if node.attributes.get("transA") else a
    b = b.transposed((1, 0)) if node.attributes.get("transB") else b
    y = mat_mul(node, a, b)
    if alpha != 1:
        y = times(y, y.like(alpha))
    if c is None or beta == 0:
        return y
    if np.broadcast_shapes(c.shape, y.shape) != y.shape:
        raise ValueError(f"C has shape {c.shape}, which does not broadcast to {y.shape}")
    if beta != 1:
        c = times(c, c.like(beta)) if c.constant is None else c.like(c.constant * beta)
    return plus(y, c)
