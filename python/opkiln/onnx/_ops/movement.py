"""Ops that read shapes, move elements, or only give them another shape."""

from __future__ import annotations

import numpy as np

from opkiln.onnx._builder import ALL_INPUTS, Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._tracing import Tensor, require, traced

PAD_MODES = {"constant": 0, "edge": 1, "reflect": 2, "wrap": 4}  # As the op numbers them.


def identity(graph: Builder, node: Node, x: Value) -> Value:
    return x


def shape(graph: Builder, node: Node, x: Value) -> Value:
    start, end = node.attributes.get("start", 0), node.attributes.get("end", ALL_INPUTS[1])
    return graph.op("onnx.shape", [x], start, end, dtype=np.int64, unread=0)


def size(graph: Builder, node: Node, x: Value) -> Value:
    return graph.op("onnx.size", [x], dtype=np.int64, unread=0)


def constant_of_shape(graph: Builder, node: Node, sizes: Value) -> Value:
    item = np.reshape(node.attributes.get("value", np.float32(0)), ())
    return expand(graph, node, graph.constant(item), sizes)


def expand(graph: Builder, node: Node, x: Value, sizes: Value) -> Value:
    return graph.op("onnx.expand", [x, graph.setting(sizes)])


def transpose(graph: Builder, node: Node, x: Value) -> Value:
    return graph.op("transpose", [x], node.attributes.get("perm"))


def reshape(graph: Builder, node: Node, x: Value, sizes: Value) -> Value:
    return graph.op("onnx.reshape", [x, graph.setting(sizes)], node.attributes.get("allowzero", 0))


def flatten(graph: Builder, node: Node, x: Value) -> Value:
    return graph.op("onnx.flatten", [x], node.attributes.get("axis", 1))


def squeeze(graph: Builder, node: Node, x: Value, axes: Operand = None) -> Value:
    return graph.op("onnx.squeeze", [x, graph.setting(axes, node.attributes.get("axes"))])


def unsqueeze(graph: Builder, node: Node, x: Value, axes: Operand = None) -> Value:
    return graph.op("onnx.unsqueeze", [x, graph.setting(axes, node.attributes.get("axes"))])


def concat(graph: Builder, node: Node, *parts: Value) -> Value:
    return graph.op("onnx.concat", parts, node.attributes["axis"], typed=ALL_INPUTS)


def split(graph: Builder, node: Node, x: Value, lengths: Operand = None) -> list[Value]:
    inputs = [x, graph.setting(lengths, node.attributes.get("split"))]
    axis, count = node.attributes.get("axis", 0), len(node.outputs)
    is_ragged = node.opset >= 18  # The last piece may be shorter.
    return graph.node("onnx.split", inputs, axis, count, is_ragged, count=count)


def slice_(graph: Builder, node: Node, x: Value, *settings: Operand) -> Value:
    if node.opset < 10:
        inputs = [graph.setting(None, node.attributes.get(n)) for n in ("starts", "ends", "axes")]
    else:
        inputs = list(map(graph.setting, settings))
    return graph.op("onnx.slice", [x, *inputs])


def gather(graph: Builder, node: Node, x: Value, indices: Value) -> Value:
    return graph.op("onnx.take", [x, indices], node.attributes.get("axis", 0))


def tile(graph: Builder, node: Node, x: Value, repeats: Value) -> Value:
    return graph.op("onnx.tile", [x, graph.setting(repeats)])


def pad(
    graph: Builder,
    node: Node,
    x: Value,
    pads: Operand = None,
    fill: Operand = None,
    axes: Operand = None,
) -> Value:
    if "value" in node.attributes:
        fill = graph.like(node.attributes["value"], x)
    amounts = graph.setting(pads, node.attributes.get("pads"))
    mode = PAD_MODES[node.attributes.get("mode", "constant")]
    return graph.op("onnx.pad", [x, amounts, graph.setting(fill), graph.setting(axes)], mode)


@traced(settings={1, 2})
def _in_inference(node: Node, x: Tensor, ratio: Tensor, training: Tensor) -> list[Tensor]:
    drops = training.any() and (ratio is None or ratio.any())
    require(not drops, "training_mode is true; only inference is supported")
    return [x, x]


def dropout(
    graph: Builder, node: Node, x: Value, ratio: Operand = None, training: Operand = None
) -> list[Value]:
    y = x
    if training is not None and (training.constant is None or np.any(training.constant)):
        y = _in_inference(graph, node, x, ratio, training)[0]
    if not any(node.outputs[1:]):
        return [y]
    kept = graph.constant(True) if node.opset >= 10 else graph.like(1, x)
    return [y, expand(graph, node, kept, shape(graph, node, y))]
