"""Normalisations."""

from __future__ import annotations

import numpy as np

import opkiln as ok
from opkiln.onnx._builder import ALL_INPUTS, Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops.movement import shape
from opkiln.onnx._ops.reductions import axis_of
from opkiln.onnx._tracing import Tensor, traced
from opkiln.onnx._weights import dtype_of


def epsilon_of(node: Node, default: float = 1e-5) -> float:
    return float(node.attributes.get("epsilon", np.float32(default)))


def lrn(graph: Builder, node: Node, x: Value) -> Value:
    size = node.attributes["size"]

    def compute(x: Value) -> Value:
        def number(name: str, default: float) -> Value:
            return graph.like(node.attributes.get(name, default), x)

        def reshaped(v: Value, sizes: Value) -> Value:
            return graph.op("onnx.reshape", [v, graph.setting(sizes)], True)

        # With the channels as the rows of an image, the mean over a few of them is a pool.
        parts = [
            graph.op("onnx.shape", [v], start, 2, dtype=np.int64, unread=0)
            for v, start in ((x, 0), (graph.op("onnx.flatten", [x], 2), 1))
        ]
        squares = reshaped(graph.op("multiply", [x, x]), graph.op("onnx.concat", parts, 0))
        images = graph.op("onnx.unsqueeze", [squares, graph.setting(None, [1])])
        pads = [(size - 1) // 2, 0, size // 2, 0]
        means = graph.op("onnx.avg_pool2d", [images], [size, 1], [], [], pads, 0, False, True)
        scaled = graph.op(
            "multiply", [reshaped(means, shape(graph, node, x)), number("alpha", 1e-4)]
        )
        base = graph.op("add", [scaled, number("bias", 1)])
        return graph.op("divide", [x, graph.op("onnx.pow", [base, number("beta", 0.75)])])

    return graph.in_float32(compute, x)


def batch_norm(graph: Builder, node: Node, x: Value, *statistics: Value) -> Value:
    """The scale is worked out in float64, and so on the host."""
    wide = np.dtype(np.float64)
    gain, bias, mean, variance = statistics
    gain, variance = (graph.cast(graph.known(v), wide) for v in (gain, variance))
    epsilon = graph.constant(epsilon_of(node), wide)
    deviation = graph.op("sqrt", [graph.op("add", [variance, epsilon])])
    scale = graph.op("divide", [gain, deviation], keeps_shape=True)
    return graph.op("onnx.batch_norm", [x, *map(graph.setting, (scale, bias, mean))])


def _stash(node: Node) -> np.dtype[np.generic]:
    return dtype_of(node.attributes.get("stash_type", 1), str(node))


@traced(dtypes=lambda node: dict.fromkeys((1, 2), _stash(node)))
def statistics(node: Node, x: Tensor) -> list[Tensor]:
    """A layer norm's second and third outputs."""
    axes = tuple(range(axis_of(x, node.attributes.get("axis", -1)), x.ndim))
    wide = x.astype(np.promote_types(x.dtype, np.float32))
    scale = ok.rsqrt(wide.var(axes, keepdims=True) + epsilon_of(node))
    return [x, *(y.astype(_stash(node)) for y in (wide.mean(axes, keepdims=True), scale))]


def layer_norm(
    graph: Builder, node: Node, x: Value, scale: Value, bias: Operand = None
) -> list[Value]:
    attrs = [node.attributes.get("axis", -1)], True, epsilon_of(node)
    y = graph.op("onnx.layer_norm", [x, scale, bias], *attrs, typed=ALL_INPUTS)
    return [y, *(statistics(graph, node, x)[1:] if any(node.outputs[1:]) else ())]


def rms_norm(graph: Builder, node: Node, x: Value, scale: Value) -> Value:
    attrs = [node.attributes.get("axis", -1)], True, epsilon_of(node)
    y = graph.op("onnx.rms_norm", [x, graph.cast_like(scale, x), None], *attrs, typed=ALL_INPUTS)
    return graph.cast_like(y, scale)


def group_norm(graph: Builder, node: Node, x: Value, scale: Value, bias: Value) -> Value:
    """An instance norm has no `num_groups`."""
    attrs = node.attributes.get("num_groups"), epsilon_of(node)
    return graph.op("onnx.group_norm", [x, scale, bias], *attrs, typed=ALL_INPUTS)


@traced(is_wide=True)
def mean_variance(node: Node, x: Tensor) -> Tensor:
    axes = tuple(node.attributes.get("axes", (0, 2, 3)))
    return (x - x.mean(axes, keepdims=True)) / (x.std(axes, keepdims=True) + 1e-9)


def root_of(total: Tensor, p: float) -> Tensor:
    return total if p == 1 else ok.sqrt(total) if p == 2 else total ** (1 / p)


@traced(is_wide=True)
def lp_norm(node: Node, x: Tensor) -> Tensor:
    p = node.attributes.get("p", 2)
    norm = root_of((abs(x) ** p).sum(node.attributes.get("axis", -1), keepdims=True), p)
    return ok.where(norm == 0, 0, x / norm)


@traced(is_wide=True)
def global_lp_pool(node: Node, x: Tensor) -> Tensor:
    p = node.attributes.get("p", 2)
    return root_of((abs(x) ** p).sum(tuple(range(2, x.ndim)), keepdims=True), p)
