"""Reductions, softmax, running totals and TopK."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

import opkiln as ok
from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops.movement import shape
from opkiln.onnx._ops.sequences import only_item
from opkiln.onnx._tracing import Tensor, Translation, traced


def global_pool(op: str) -> Translation:
    return lambda graph, node, x: graph.op(op, [x], True, 2)


def _reduced(
    graph: Builder, node: Node, op: str, x: Value, axes: Operand, keeps: bool = False
) -> Value:
    first_axis = None if node.attributes.get("noop_with_empty_axes") else 0
    inputs = [x, graph.setting(axes, node.attributes.get("axes"))]
    return graph.op(op, inputs, keeps or node.attributes.get("keepdims", 1), first_axis)


def _as_floats(graph: Builder, compute: Callable[[Value], Value], x: Value) -> Value:
    """The result for integers is truncated, and their sum does not wrap."""
    if x.dtype is None or x.dtype.kind not in "iu":
        return graph.in_float32(compute, x)
    return graph.cast(compute(graph.cast(x, np.float64)), x.dtype)


def reduce(op: str, before: str | None = None, after: str | None = None) -> Translation:
    """`before` and `after` are unary ops."""

    def translate(graph: Builder, node: Node, x: Value, axes: Operand = None) -> Value:
        def compute(x: Value) -> Value:
            y = _reduced(graph, node, op, graph.op(before, [x]) if before else x, axes)
            return graph.op(after, [y]) if after else y

        if after or (op == "onnx.mean" and x.dtype is not None and x.dtype.kind in "iu"):
            return _as_floats(graph, compute, x)
        return graph.in_float32(compute, x) if before else compute(x)

    return translate


def log_sum_exp(graph: Builder, node: Node, x: Value, axes: Operand = None) -> Value:
    def compute(x: Value) -> Value:
        most = _reduced(graph, node, "onnx.max", x, axes, keeps=True)
        is_finite = graph.op("isfinite", [most], dtype=bool)
        shift = graph.op("where", [is_finite, most, graph.like(0, x)], typed=(1, 3))
        terms = graph.op("exp", [graph.arithmetic("subtract", x, shift)])
        logs = graph.op("log", [_reduced(graph, node, "onnx.sum", terms, axes)])
        return graph.arithmetic("add", logs, _reduced(graph, node, "onnx.max", shift, axes))

    return _as_floats(graph, compute, x)


def position(op: str) -> Translation:
    def translate(graph: Builder, node: Node, x: Value) -> Value:
        axis, keeps = node.attributes.get("axis", 0), node.attributes.get("keepdims", 1)
        is_last = node.attributes.get("select_last_index")
        source = graph.op("flip", [x], [axis]) if is_last else x
        found = graph.op(op, [source, graph.setting(None, [axis])], keeps, 0, dtype=np.int64)
        if not is_last:
            return found
        length = graph.op("onnx.take", [shape(graph, node, x), graph.constant(axis, np.int64)], 0)
        return graph.arithmetic("subtract", graph.arithmetic("subtract", length, 1), found)

    return translate


def softmax(op: str) -> Translation:
    def translate(graph: Builder, node: Node, x: Value) -> Value:
        is_old = node.opset < 13
        return graph.op(op, [x], node.attributes.get("axis", 1 if is_old else -1), is_old)

    return translate


def axis_of(x: Tensor, axis: int) -> int:
    return int(np.lib.array_utils.normalize_axis_index(axis, x.ndim))


def along(x: Tensor, axis: int, key: slice | int) -> Tensor:
    return x[(slice(None),) * axis_of(x, axis) + (key,)]


@traced()
def hardmax(node: Node, x: Tensor) -> Tensor:
    axis = axis_of(x, node.attributes.get("axis", 1 if node.opset < 13 else -1))
    end = x.ndim if node.opset < 13 else axis + 1
    rows = x.reshape(*map(math.prod, (x.shape[:axis], x.shape[axis:end], x.shape[end:])))
    if x.size == 0:
        return x
    is_first = rows.argmax(1, keepdims=True) == np.arange(rows.shape[1])[:, None]
    return is_first.astype(x.dtype).reshape(x.shape)


def _shifted(x: Tensor, axis: int, distance: int, fill: int) -> Tensor:
    widths = [(distance if i == axis else 0, 0) for i in range(x.ndim)]
    return along(ok.pad(x, widths, constant_values=fill), axis, slice(x.shape[axis]))


@traced(settings={1}, is_wide=True)
def running_total(node: Node, x: Tensor, given_axis: Tensor) -> Tensor:
    axis, is_sum = axis_of(x, only_item(given_axis, "axis")), node.op == "CumSum"
    order = slice(None, None, -1 if node.attributes.get("reverse") else 1)
    y = along(x, axis, order)
    if node.attributes.get("exclusive"):
        y = _shifted(y, axis, 1, 0 if is_sum else 1)
    if is_sum:
        return along(ok.cumulative_sum(y, axis=axis, dtype=x.dtype), axis, order)
    for step in range(max(x.shape[axis] - 1, 0).bit_length()):  # Each doubles the run of factors.
        y = y * _shifted(y, axis, 1 << step, 1)
    return along(y, axis, order)


@traced(settings={1}, dtypes=lambda node: {1: np.int64})
def top_k(node: Node, x: Tensor, k: Tensor = None) -> list[Tensor]:
    count = node.attributes["k"] if k is None else only_item(k, "k")
    largest = bool(node.attributes.get("largest", 1))
    return list(ok.top_k(x, count, node.attributes.get("axis", -1), largest=largest))
