"""Evaluating a node whose inputs are known, with onnx's reference implementation."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import helper

from opkiln.onnx._graph import Node

_SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")


def _evaluate(proto: Any, feeds: dict[str, Any], names: list[str], opsets: dict[str, int]) -> Any:
    from onnx.reference import ReferenceEvaluator

    typed = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
        if isinstance(x, np.ndarray)
    ]
    graph = helper.make_graph([proto], "fold", typed, [])
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(graph, opsets).run(names, feeds)


def _results(node: Node, feeds: dict[str, Any], names: list[str], opsets: dict[str, int]) -> Any:
    """Put in a later opset's terms the old ops that the evaluator gets wrong."""
    if node.op in _SOFTMAXES and node.opset < 13:  # It would not span the axes after `axis`.
        ((name, x),) = feeds.items()
        rows = x.reshape(-1, math.prod(x.shape[node.attributes.get("axis", 1) :]) or 1)
        proto = helper.make_node(node.op, [name], names)
        return [_evaluate(proto, {name: rows}, names, {"": 13})[0].reshape(x.shape)]
    if node.op == "BatchNormalization" and node.opset < 14 and not any(node.outputs[1:]):
        # It would mix in the statistics of the input, as in training.
        proto = helper.make_node(
            node.op, node.inputs, names, epsilon=node.attributes.get("epsilon")
        )
        return _evaluate(proto, feeds, names, {"": 14})
    return _evaluate(node.proto, feeds, names, opsets)


def fold(node: Node, known: Mapping[str, Any], opsets: dict[str, int]) -> dict[str, Any]:
    """Return by name the outputs of `node`. Its inputs are in `known`."""
    if node.op == "Identity":  # Exporters share weights this way, and the evaluator loads slowly.
        return {node.outputs[0]: known[node.inputs[0]]}
    feeds = {name: known[name] for name in node.inputs if name}
    names = [name for name in node.outputs if name]
    try:
        results = _results(node, feeds, names, opsets)
    except MemoryError:
        raise
    except Exception as error:  # The evaluator has no error class of its own.
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise ValueError(f"onnx cannot evaluate it: {reason}") from error
    arrays = (x if x is None or isinstance(x, list) else np.asarray(x) for x in results)
    return dict(zip(names, arrays, strict=True))
