"""Turning each ONNX node into nodes of opkiln's ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from opkiln._errors import prefixed
from opkiln.onnx import _support
from opkiln.onnx._builder import Body, Builder, Operand, Value
from opkiln.onnx._graph import Graph, Node
from opkiln.onnx._ops import OPS
from opkiln.onnx._reference import Evaluator
from opkiln.onnx._stages import NO_VALUE, Stages

Refusals = dict[str, list[Node]]  # The nodes, by the reason.


def _where(nodes: list[Node]) -> str:
    return f"node {nodes[0].name!r}" + (f" and {len(nodes) - 1} more" if nodes[1:] else "")


class _Translator:
    def __init__(self, graph: Graph, device: str) -> None:
        self._graph = graph
        self._refused_in_bodies: Refusals = defaultdict(list)
        self.builder = Builder(device, self._body)
        self.values = {name: self.builder.constant(x) for name, x in graph.constants.items()}
        self.refused: Refusals = defaultdict(list)

    def take(self, inputs: Mapping[str, Value]) -> None:
        """A constant is no input. It stays one, so that its weights are packed once."""
        for name, like in inputs.items():
            is_constant = like.constant is not None
            builder = self.builder
            self.values[name] = (
                builder.constant(like.constant) if is_constant else builder.input(like)
            )

    def add_nodes(self) -> list[Value]:
        for node in self._graph.nodes:
            self._add(node)
        return [self.values[info.name] for info in self._graph.outputs]

    def _body(self, graph: Graph, inputs: Sequence[Value], device: str) -> Body:
        if len(inputs) != len(graph.inputs):
            raise ValueError(f"its subgraph takes {len(graph.inputs)} inputs, not {len(inputs)}")
        inner = _Translator(graph, device)
        captured = {name: self.values[name] for name in graph.captured}
        inner.take({info.name: x for info, x in zip(graph.inputs, inputs, strict=True)})
        own = dict(inner.values)  # These hide what only another subgraph of the node captures.
        inner.take(captured)
        inner.values.update(own)
        outputs = inner.add_nodes()
        for why, nodes in inner.refused.items():
            self._refused_in_bodies[why] += nodes
        stages = inner.builder.finish([] if inner.refused else outputs)
        return Body(stages, [x for x in captured.values() if x.constant is None], outputs)

    def _add(self, node: Node) -> None:
        operands = [self.values[name] if name else None for name in node.inputs]
        reads_data = any(self.values[name].is_data for name in node.reads())
        faults = _support.faults(node, self._graph.opsets, reads_data)
        lacks = _support.missing_kernels(node, operands)
        if reads_data:
            faults = list(dict.fromkeys([*faults, *lacks]))
        for fault in faults:
            self.refused[fault].append(node)

        self.builder.label, self.builder.reads_data = str(node), reads_data
        # Only at the call does it show whether a kernel takes what the evaluator returns.
        is_open = node.op != "Identity" and any(x and x.dtype is None for x in operands)
        results = None
        if not faults and (reads_data or not (lacks or is_open)):
            results = self._translated(node, operands)
        if self._refused_in_bodies:
            for why, nodes in self._refused_in_bodies.items() if reads_data else ():
                self.refused[why] += nodes
            self._refused_in_bodies.clear()
            results = None
        if results is None and not faults and not reads_data:
            results = self._evaluated(node, operands)
        if results is None:  # The node is refused, and the graph never runs.
            results = [self.builder.input(Value(NO_VALUE, None, is_data=True))] * len(node.outputs)
        self.values.update(zip(node.outputs, results, strict=False))

    def _evaluated(self, node: Node, operands: list[Operand]) -> list[Value]:
        if not self._graph.may_evaluate:
            raise _support.Unsupported(str(node))
        evaluator = Evaluator(node, self._graph.opsets, translate)
        return self.builder.node(evaluator, operands, count=len(node.outputs), unread=node.unread)

    def _translated(self, node: Node, operands: list[Operand]) -> list[Value]:
        own = operands[: len(node.proto.input)] if node.bodies else operands
        while OPS[node.op].schema and own[-1] is None:
            own.pop()
        try:
            results = OPS[node.op].translate(self.builder, node, *own)
        except (TypeError, ValueError, OverflowError) as error:
            raise prefixed(str(node), error) from None
        results = results if isinstance(results, list) else [results]
        if any(node.outputs[len(results) :]):
            raise ValueError(f"{node}: it has {len(results)} outputs, not {len(node.outputs)}")
        return list(results)


def translate(graph: Graph, device: str) -> Stages:
    """One error lists all that is unsupported."""
    translator = _Translator(graph, device)
    for info in (*graph.inputs, *graph.hidden_inputs):
        is_setting = info.name in graph.specialised
        translator.take({info.name: Value(NO_VALUE, info.dtype, is_data=not is_setting)})
        if is_setting:
            translator.builder.known(translator.values[info.name])
    outputs = translator.add_nodes()
    refusals = [f"{why} ({_where(nodes)})" for why, nodes in translator.refused.items()]
    if problems := [*graph.problems, *refusals]:
        raise _support.Unsupported(f"the model uses what is not supported: {'; '.join(problems)}")
    for info, output in zip(graph.outputs, outputs, strict=True):
        if output.is_object:
            raise _support.Unsupported(
                f"output {info.name!r} is not a tensor, which is not supported"
            )
    return translator.builder.finish(outputs)
