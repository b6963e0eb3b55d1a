"""The random ops. Each number is a hash of its position, so every device draws the same ones.

The last input of each is the model's state: its seed, and a count of its calls.
"""

from __future__ import annotations

import dataclasses
import math
import zlib
from collections.abc import Callable, Sequence

import numpy as np

import opkiln as ok
from opkiln.onnx._builder import Builder, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._tracing import Tensor, Translation, traced
from opkiln.onnx._weights import dtype_of

_GOLDEN = 0x9E3779B97F4A7C15


def _mixed(z: Tensor) -> Tensor:
    """The output function of SplitMix64, by Steele, Lea and Flood."""
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


def _uniform(
    node: Node, state: Tensor, shape: Sequence[int], dtype: object, stream: int = 0
) -> Tensor:
    """Return numbers from 0 up to 1, in float32 unless `dtype` is float64."""
    own = node.attributes.get("seed")
    seed = state[0] if own is None else state[0] * 0 + int(np.float64(own).view(np.uint64))
    key = _mixed(
        _mixed(seed + (2 * node.attributes["stream"] + stream) * _GOLDEN % 2**64) + state[1]
    )
    bits = _mixed(key + np.arange(math.prod(shape), dtype=np.uint64) * np.uint64(_GOLDEN))
    wide, digits = (np.float64, 53) if dtype == np.float64 else (np.float32, 24)
    return ((bits >> (64 - digits)).astype(wide) * 2.0**-digits).reshape(tuple(shape))


def _dtype(node: Node) -> np.dtype[np.generic] | None:
    """None stands for that of the input."""
    default = {"Multinomial": 6, "RandomNormal": 1, "RandomUniform": 1}.get(node.op)
    code = node.attributes.get("dtype", default)
    return None if code is None else dtype_of(code, str(node))


def _random(draw: Callable[..., Tensor]) -> Translation:
    """`draw` takes the node, the state, the result's dtype, and the input if there is one."""

    @traced(dtypes=lambda node: {0: _dtype(node)})
    def compute(node: Node, *inputs: Tensor) -> Tensor:
        dtype = _dtype(node) or inputs[0].dtype
        return draw(node, inputs[-1], dtype, *inputs[:-1]).astype(dtype)

    def translate(graph: Builder, node: Node, *operands: Value) -> list[Value]:
        stream = zlib.crc32((graph.scope + node.outputs[0]).encode())
        attributes = {**node.attributes, "stream": stream}
        return compute(graph, dataclasses.replace(node, attributes=attributes), *operands)

    return translate


@_random
def uniform(node: Node, state: Tensor, dtype: object, like: Tensor = None) -> Tensor:
    low, high = node.attributes.get("low", 0), node.attributes.get("high", 1)
    shape = node.attributes["shape"] if like is None else like.shape
    return _uniform(node, state, shape, dtype) * (high - low) + low


@_random
def normal(node: Node, state: Tensor, dtype: object, like: Tensor = None) -> Tensor:
    """By Box and Muller's transform."""
    shape = node.attributes["shape"] if like is None else like.shape
    first, second = (_uniform(node, state, shape, dtype, stream) for stream in (0, 1))
    values = ok.sqrt(ok.log(1 - first) * -2) * ok.cos(second * (2 * math.pi))
    return values * node.attributes.get("scale", 1) + node.attributes.get("mean", 0)


@_random
def bernoulli(node: Node, state: Tensor, dtype: object, p: Tensor) -> Tensor:
    return _uniform(node, state, p.shape, p.dtype) < p


@_random
def multinomial(node: Node, state: Tensor, dtype: object, logits: Tensor) -> Tensor:
    wide = logits.astype(np.promote_types(logits.dtype, np.float32))
    totals = ok.softmax(wide).cumulative_sum(axis=1)[:, None]
    draws = _uniform(
        node, state, (len(logits), node.attributes.get("sample_size", 1), 1), wide.dtype
    )
    return (totals[..., :-1] <= draws * totals[..., -1:]).sum(-1)
