"""Recording a graph as a Program, for inputs of known shapes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

import opkiln as ok
from opkiln._errors import prefixed
from opkiln._typing import HostArray, Result
from opkiln.onnx._fold import fold
from opkiln.onnx._graph import Graph, Node
from opkiln.onnx._ops import OPS
from opkiln.onnx._value import Value


def _mergeable_names(graph: Graph) -> set[str]:
    """Return the values whose work may stay pending: each has one reader, which can take it."""
    reads = Counter(name for node in graph.nodes for name in node.reads())
    reads.update(info.name for info in graph.outputs)
    merging = (node for node in graph.nodes if node.op in OPS and OPS[node.op].merges)
    return {name for node in merging for name in node.reads() if reads[name] == 1}


def _as_value(x: Any, device: str) -> Value:
    if not isinstance(x, Value | np.ndarray):
        raise TypeError("a sequence or an optional stands where a tensor must")
    return x if isinstance(x, Value) else Value.known(x, device)


def _on_host(x: Any) -> Any:
    """A traced value's elements are not read by a folded node, so zeros can stand for them."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Value) else x


def _outputs(node: Node, values: dict[str, Any], graph: Graph, device: str) -> dict[str, Any]:
    if not any(isinstance(values[name], Value) for name in node.reads()):
        known = {name: _on_host(values[name]) for name in node.inputs if name}
        return fold(node, known, graph.opsets)
    operands = (_as_value(values[name], device) if name else None for name in node.inputs)
    results = OPS[node.op].lower(node, *operands)
    named = zip(node.outputs, results if isinstance(results, list) else [results], strict=False)
    return {name: x if x.constant is None else x.constant for name, x in named if name}


def _trace(graph: Graph, inputs: dict[str, Any], device: str) -> tuple[Result, ...]:
    values = graph.constants | inputs  # A Value where it is traced, and else what `fold` takes.
    mergeable = _mergeable_names(graph)
    for node in graph.nodes:
        try:
            for name, x in _outputs(node, values, graph, device).items():
                values[name] = x
                if isinstance(x, Value) and name not in mergeable:
                    x.settle()
        except (TypeError, ValueError, OverflowError) as error:
            raise prefixed(str(node), error) from None
    outputs = (_as_value(values[info.name], device) for info in graph.outputs)
    return tuple(x.laid_out(range(x.ndim)) for x in outputs)


def record(
    graph: Graph, data: Mapping[str, Result], settings: Mapping[str, HostArray], device: str
) -> ok.Program:
    """Return a program that takes arrays like those in `data`, and gives all the outputs."""

    def run(*stand_ins: Result) -> tuple[Result, ...]:
        traced = {name: Value.of(x, range(x.ndim)) for name, x in zip(data, stand_ins, strict=True)}
        with np.errstate(all="ignore"):
            return _trace(graph, {**traced, **settings}, device)

    return ok.Program(run, *data.values())
