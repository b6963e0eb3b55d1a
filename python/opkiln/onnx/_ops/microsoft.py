"""The `com.microsoft` ops that ONNX Runtime's optimiser leaves in published files."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np

import opkiln as ok
from opkiln.onnx._builder import ALL_INPUTS, Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops import elementwise, layers, norms
from opkiln.onnx._ops.attention import join_heads, split_heads
from opkiln.onnx._tracing import Tensor, require, traced


def _scaled(op: str) -> Callable[..., Value]:
    """It is `alpha * op(beta * x)`."""

    def translate(graph: Builder, node: Node, x: Value) -> Value:
        inner = graph.arithmetic("multiply", x, node.attributes.get("beta", 1))
        return graph.arithmetic("multiply", graph.op(op, [inner]), node.attributes.get("alpha", 1))

    return translate


ACTIVATIONS: dict[str, Callable[..., Value]] = {
    "": lambda graph, node, x: x,
    "Clip": elementwise.clip,
    "Elu": elementwise.elu,
    "HardSigmoid": elementwise.hard_sigmoid,
    "LeakyRelu": elementwise.leaky_relu,
    "ParametricSoftplus": _scaled("softplus"),
    "Relu": elementwise.relu,
    "ScaledTanh": _scaled("tanh"),
    "Selu": elementwise.selu,
    "Sigmoid": elementwise.unary("sigmoid"),
    "Softplus": elementwise.unary("softplus"),
    "Softsign": elementwise.softsign,
    "Tanh": elementwise.unary("tanh"),
    "ThresholdedRelu": elementwise.thresholded_relu,
}


def _activated(graph: Builder, node: Node, x: Value, attributes: dict[str, float]) -> Value:
    translate = ACTIVATIONS[node.attributes.get("activation", "")]
    return translate(graph, dataclasses.replace(node, attributes=attributes), x)


def _plus(graph: Builder, x: Value, addend: Operand) -> Value:
    return x if addend is None else graph.arithmetic("add", x, addend)


def fused_conv(
    graph: Builder,
    node: Node,
    x: Value,
    weights: Value,
    bias: Operand = None,
    residual: Operand = None,
) -> Value:
    y = _plus(graph, layers.conv(graph, node, x, weights, bias), residual)
    names = ("min", "max") if node.attributes.get("activation") == "Clip" else ("alpha", "beta")
    factors = zip(names, node.attributes.get("activation_params", []), strict=False)
    return _activated(graph, node, y, dict(factors))


def fused_gemm(graph: Builder, node: Node, a: Value, b: Value, c: Operand = None) -> Value:
    factors = {
        name.removeprefix("activation_"): value
        for name, value in node.attributes.items()
        if name.startswith("activation_")
    }
    return _activated(graph, node, layers.gemm(graph, node, a, b, c), factors)


@traced()
def fused_mat_mul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    def arranged(x: Tensor, side: str) -> Tensor:
        if node.attributes.get(f"transBatch{side}"):
            x = ok.transpose(x, [*range(1, x.ndim - 1), 0, x.ndim - 1])
        return x.mT if node.attributes.get(f"trans{side}") and x.ndim > 1 else x

    y, alpha = arranged(a, "A") @ arranged(b, "B"), node.attributes.get("alpha", 1)
    return y if alpha == 1 else y * alpha


def gelu(graph: Builder, node: Node, x: Value, bias: Operand = None) -> Value:
    return graph.op("onnx.gelu", [_plus(graph, x, bias)])


def fast_gelu(graph: Builder, node: Node, x: Value, bias: Operand = None) -> Value:
    return graph.op("gelu", [_plus(graph, x, bias)], True)


def quick_gelu(graph: Builder, node: Node, x: Value) -> Value:
    attributes = {"alpha": 1.702, **node.attributes}
    return elementwise.swish(graph, dataclasses.replace(node, attributes=attributes), x)


def skip_layer_norm(
    graph: Builder, node: Node, x: Value, skip: Value, scale: Value, *optional: Operand
) -> list[Value]:
    """The simplified one is an RMS norm, and has no shift."""
    is_rms = "Simplified" in node.op
    shift, bias = (*[None] * is_rms, *optional, None, None)[:2]
    total, epsilon = _plus(graph, _plus(graph, x, bias), skip), norms.epsilon_of(node, 1e-12)
    op = "onnx.rms_norm" if is_rms else "onnx.layer_norm"
    y = graph.op(op, [total, scale, shift], [-1], True, epsilon, typed=ALL_INPUTS)
    if not any(node.outputs[1:3]):
        return [y, y, y, total]
    require(not is_rms, "its mean and deviation are only for training")
    plain = dataclasses.replace(
        node, attributes={"epsilon": epsilon}, outputs=("y", "mean", "scale")
    )
    return [y, *norms.statistics(graph, plain, total)[1:], total]


@traced(dtypes=lambda node: {1: np.int32})
def _embed(
    node: Node,
    words: Tensor,
    ids: Tensor,
    segment_ids: Tensor,
    positions: Tensor,
    segments: Tensor,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor = None,
    position_ids: Tensor = None,
) -> list[Tensor]:
    batch, length = ids.shape
    total = ok.take(words, ids, 0) + ok.take(
        positions, np.arange(length) if position_ids is None else position_ids, 0
    )
    if segment_ids is not None:
        total = total + ok.take(segments, segment_ids, 0)
    lengths = np.zeros(batch, np.int32) if mask is None else (mask == 1).sum(1, dtype=np.int32)
    return [ok.layer_norm(total, scale, shift, eps=norms.epsilon_of(node, 1e-12)), lengths, total]


def embed_layer_norm(
    graph: Builder, node: Node, ids: Value, segment_ids: Operand, words: Value, *others: Operand
) -> list[Value]:
    return _embed(graph, node, words, ids, segment_ids, *others)


def _kept_keys(mask: Tensor, batch: int, keys: int) -> Tensor:
    """A mask holds flags, or each item's end, and then perhaps each one's start."""
    require(mask.ndim < 4 and len(mask) in (batch, 2 * batch), "mask_index has none of its forms")
    if mask.ndim > 1:
        return (mask[:, None] if mask.ndim == 3 else mask[:, None, None]) > 0
    places, bounds = np.arange(keys, dtype=mask.dtype), mask[:, None, None, None]
    keeps = bounds[:batch] > places
    return keeps if len(mask) == batch else keeps & (bounds[batch:] <= places)


@traced()
def attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    past: Tensor = None,
    added: Tensor = None,
) -> list[Tensor]:
    require("num_heads" in node.attributes, "it lacks num_heads")
    sizes = node.attributes.get("qkv_hidden_sizes", [weights.shape[1] // 3] * 3)
    require(sum(sizes) == weights.shape[1], f"the weights do not have {sizes} columns")
    joint, ends = ok.linear(x, weights, bias), np.cumsum([0, *sizes]).tolist()
    q, k, v = (
        split_heads(joint[..., a:b], node.attributes["num_heads"])
        for a, b in itertools.pairwise(ends)
    )
    if past is not None:
        k, v = ok.concat([past[0], k], 2), ok.concat([past[1], v], 2)
    if mask is not None:
        filtered = np.array(node.attributes.get("mask_filter_value", -10000), x.dtype)
        penalty = ok.where(_kept_keys(mask, len(x), k.shape[2]), 0, filtered)
        added = penalty if added is None else added + penalty
    causal, scale = (
        bool(node.attributes.get("unidirectional")),
        node.attributes.get("scale") or None,
    )
    y = join_heads(ok.attention(q, k, v, added, causal=causal, scale=scale))
    return [y, ok.stack([k, v])] if any(node.outputs[1:]) else [y]
