"""Turning each ONNX node into nodes of opkiln's ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from opkiln._errors import prefixed
from opkiln.onnx import _support
from opkiln.onnx._builder import Body, Builder, Operand, Value
from opkiln.onnx._graph import Graph, Node
from opkiln.onnx._ops import OPS
from opkiln.onnx._stages import NO_VALUE, Stages

Refusals = dict[str, list[Node]]  # The nodes, by the reason.


def _where(nodes: list[Node]) -> str:
    return f"node {nodes[0].name!r}" + (f" and {len(nodes) - 1} more" if nodes[1:] else "")


def _nodes_within(node: Node) -> Iterator[Node]:
    for body in node.bodies.values():
        for inner in body.nodes:
            yield inner
            yield from _nodes_within(inner)


class _RefusedBodies(Exception):
    def __init__(self, refused: Refusals) -> None:
        self.refused = refused


class _Translator:
    def __init__(self, graph: Graph, device: str, precision: int, scope: str = "") -> None:
        self._graph = graph
        self.builder = Builder(device, precision, self._bodies, scope)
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

    def _bodies(self, node: Node, inputs: Sequence[Value]) -> dict[str, Body]:
        """A node that reads no data runs while the graph is planned, and so on the host."""
        device = self.builder.device if self.builder.reads_data else "cpu"
        bodies = {}
        refused: Refusals = defaultdict(list)
        for attribute, graph in node.bodies.items():
            if (count := len(graph.inputs)) != len(inputs):
                raise ValueError(f"its subgraph takes {count} inputs, not {len(inputs)}")
            scope = f"{self.builder.scope}{node.outputs}{attribute}"
            inner = _Translator(graph, device, self.builder.precision, scope)
            captured = {name: self.values[name] for name in graph.captured}
            inner.take({info.name: x for info, x in zip(graph.inputs, inputs, strict=True)})
            own = dict(inner.values)  # These hide what only another subgraph of the node captures.
            inner.take(captured)
            inner.values.update(own)
            outputs = inner.add_nodes()
            for why, nodes in inner.refused.items():
                refused[why] += nodes
            if not refused:
                varying = [x for x in captured.values() if x.constant is None]
                bodies[attribute] = Body(inner.builder.finish(outputs), varying, outputs)
        if refused:
            raise _RefusedBodies(refused)
        return bodies

    def _add(self, node: Node) -> None:
        operands = [self.values[name] if name else None for name in node.inputs]
        reads_data = any(self.values[name].is_data for name in node.reads())
        faults = _support.faults(node, reads_data)
        lacks = _support.missing_kernels(node, operands)
        if reads_data:
            faults = list(dict.fromkeys([*faults, *lacks]))
        elif lacks and not faults and not _support.has_onnx():
            faults = [f"{what}, unless the onnx package is installed" for what in lacks]
        for fault in faults:
            self.refused[fault].append(node)

        self.builder.label, self.builder.reads_data = str(node), reads_data
        # Only at the call does it show whether a kernel takes what the evaluator returns.
        is_open = node.op != "Identity" and any(x and x.dtype is None for x in operands)
        results = None
        # A Cast makes the dtype known again, so that the nodes after it are checked.
        follows_refusal = is_open and bool(self.refused) and not (node.bodies or node.op == "Cast")
        if not faults and not follows_refusal and (reads_data or not (lacks or is_open)):
            try:
                results = self._translated(node, operands)
            except _RefusedBodies as error:
                for why, nodes in error.refused.items() if reads_data else ():
                    self.refused[why] += nodes
        if results is None and (faults or not reads_data):
            # These are faults even if onnx's evaluator runs the subgraphs.
            for inner in _nodes_within(node):
                for fault in _support.faults(inner, reads_data=False):
                    self.refused[fault].append(inner)
        if results is None and not faults and not reads_data:
            results = self._evaluated(node, operands)
        if results is None:  # The node is refused, and the graph never runs.
            results = [self.builder.input(Value(NO_VALUE, None, is_data=True))] * len(node.outputs)
        self.values.update(zip(node.outputs, results, strict=False))

    def _evaluated(self, node: Node, operands: list[Operand]) -> list[Value]:
        if not self._graph.may_evaluate:
            raise _support.Unsupported(str(node))
        from opkiln.onnx._reference import Evaluator

        opsets = getattr(node.proto, "opsets", self._graph.opsets)  # A function has its own.
        evaluator = Evaluator(node, opsets, translate)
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


def translate(graph: Graph, device: str, precision: int = 0) -> Stages:
    """One error lists all that is unsupported."""
    translator = _Translator(graph, device, precision)
    for info in (*graph.inputs, *graph.hidden_inputs):
        is_setting = info.name in graph.specialised
        translator.take({info.name: Value(NO_VALUE, info.dtype, is_data=not is_setting)})
        translator.values[info.name] = translator.values[info.name]._replace(shape=info.shape)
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
