"""Evaluating a node whose inputs are known, with onnx's reference implementation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import helper

from opkiln.onnx._graph import Node


def fold(node: Node, known: Mapping[str, Any], opsets: dict[str, int]) -> dict[str, Any]:
    """Return by name the outputs of `node`. Its inputs are in `known`."""
    if node.op == "Identity":  # Exporters share weights this way, and the evaluator loads slowly.
        return {node.outputs[0]: known[node.inputs[0]]}
    from onnx.reference import ReferenceEvaluator

    feeds = {name: known[name] for name in node.inputs if name}
    names = [name for name in node.outputs if name]
    try:
        typed = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
            if isinstance(x, np.ndarray)
        ]
        graph = helper.make_graph([node.proto], "fold", typed, [])
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, opsets).run(names, feeds)
    except MemoryError:
        raise
    except Exception as error:  # The evaluator has no error class of its own.
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise ValueError(f"onnx cannot evaluate it: {reason}") from error
    arrays = (x if x is None or isinstance(x, list) else np.asarray(x) for x in results)
    return dict(zip(names, arrays, strict=True))
