"""Turning each ONNX node into nodes of opkiln's ops."""

from __future__ import annotations

from collections import defaultdict

from opkiln import _core
from opkiln._errors import prefixed
from opkiln.onnx import _support
from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import Graph, Node
from opkiln.onnx._ops import OPS, settings_of
from opkiln.onnx._reference import Evaluator

_UNKNOWN = Value(0, None)  # An output of a node that is refused. The graph is then never finished.


def _where(nodes: list[Node]) -> str:
    return f"node {nodes[0].name!r}" + (f" and {len(nodes) - 1} more" if nodes[1:] else "")


class _Translator:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._inputs = {info.name: info for info in graph.inputs}
        self.builder = Builder()
        self.values = {name: self.builder.constant(x) for name, x in graph.constants.items()}
        for info in graph.inputs:
            self.values[info.name] = self.builder.input(info.dtype, info.name in graph.specialised)
        self.refused: dict[str, list[Node]] = defaultdict(list)
        # The values that differ from call to call, even for the same shapes and settings.
        self._data = set(self._inputs) - graph.specialised

    def add(self, node: Node) -> None:
        operands = [self.values[name] if name else None for name in node.inputs]
        reads_data = not self._data.isdisjoint(node.reads())
        faults = _support.faults(node, self._graph.opsets, reads_data)
        weights_rank = self._weights_rank(node)
        lacks = _support.missing_kernels(node, operands, weights_rank)
        if reads_data:
            self._data.update(filter(None, node.outputs))
            faults = list(dict.fromkeys([*faults, *lacks, *self._data_as_settings(node)]))
        for fault in faults:
            self.refused[fault].append(node)

        self.builder.label = str(node)
        # Only at the call does it show whether a kernel takes what the evaluator returns.
        is_open = node.op != "Identity" and any(x and x.dtype is None for x in operands)
        # The same goes for a window that only computed weights give.
        is_open |= node.op == "Conv" and not (weights_rank or "kernel_shape" in node.attributes)
        if faults:
            results = [_UNKNOWN] * len(node.outputs)
        elif not reads_data and (lacks or is_open):
            results = self._evaluated(node, operands)
        else:
            results = self._translated(node, operands)
        self.values.update(zip(node.outputs, results, strict=False))

    def _weights_rank(self, node: Node) -> int | None:
        name = node.inputs[1] if node.op == "Conv" and node.inputs[1:] else ""
        weights = self._graph.constants.get(name, self._inputs.get(name))
        return None if weights is None or weights.shape is None else len(weights.shape)

    def _data_as_settings(self, node: Node) -> list[str]:
        if self._data.isdisjoint(settings_of(node.op, node.inputs)) or OPS[node.op].takes_data:
            return []
        return [f"{node.op} with a shape, axis or statistic computed from data"]

    def _evaluated(self, node: Node, operands: list[Operand]) -> list[Value]:
        if not self._graph.may_evaluate:
            raise _support.Unsupported(str(node))
        evaluator = Evaluator(node, self._graph.opsets, translate)
        return self.builder.node(evaluator, operands, count=len(node.outputs), unread=node.unread)

    def _translated(self, node: Node, operands: list[Operand]) -> list[Value]:
        try:
            results = OPS[node.op].translate(self.builder, node, *operands)
        except (TypeError, ValueError, OverflowError) as error:
            raise prefixed(str(node), error) from None
        return results if isinstance(results, list) else [results]


def translate(graph: Graph, device: str) -> _core.Graph:
    """One error lists all that is unsupported."""
    translator = _Translator(graph)
    for node in graph.nodes:
        translator.add(node)
    refusals = [f"{why} ({_where(nodes)})" for why, nodes in translator.refused.items()]
    if problems := [*graph.problems, *refusals]:
        raise _support.Unsupported(f"the model uses what is not supported: {'; '.join(problems)}")
    return translator.builder.finish((translator.values[i.name] for i in graph.outputs), device)
