"""The work on a graph that does not depend on the shapes of its inputs."""

from __future__ import annotations

import dataclasses
from collections import defaultdict

from opkiln.onnx import _file, _support
from opkiln.onnx._fold import fold
from opkiln.onnx._graph import Graph, Node
from opkiln.onnx._ops import OPS


def _needed_nodes(graph: Graph) -> list[Node]:
    """Return the nodes that the outputs need, each after those that it reads."""
    done = {"", *graph.constants, *(info.name for info in graph.inputs)}
    producers = {}
    for node in graph.nodes:
        for name in filter(None, node.outputs):
            if name in producers or name in done:
                raise ValueError(f"the graph defines {name!r} twice")
            producers[name] = node

    ordered, entered = [], set()
    stack = [info.name for info in reversed(graph.outputs)]
    while stack:
        if (name := stack[-1]) in done:
            stack.pop()
        elif name not in producers:
            raise ValueError(f"the graph uses {name!r}, which nothing defines")
        elif waiting := [needed for needed in producers[name].inputs if needed not in done]:
            if name in entered:
                raise ValueError(f"the graph has a cycle through {name!r}")
            entered.add(name)
            stack += reversed(waiting)
        else:
            ordered.append(producers[name])
            done.update(producers[name].outputs)

    used = _used_names(graph, ordered)
    return [
        dataclasses.replace(node, outputs=tuple(o if o in used else "" for o in node.outputs))
        for node in ordered
    ]


def _used_names(graph: Graph, nodes: list[Node]) -> set[str]:
    return {name for node in nodes for name in node.inputs} | {info.name for info in graph.outputs}


def _settings(node: Node) -> list[str]:
    """Return the inputs that must be known on the host when `node` is traced."""
    first = OPS[node.op].first_setting if node.op in OPS else None
    return [] if first is None else [name for name in node.inputs[first:] if name]


def _specialised_inputs(graph: Graph) -> set[str]:
    """Return the scalar and vector inputs from which some setting is computed."""
    needed: set[str] = set()
    for node in reversed(graph.nodes):
        needed.update(_settings(node) if needed.isdisjoint(node.outputs) else node.reads())
    return {i.name for i in graph.inputs if i.name in needed and len(i.shape or ()) <= 1}


def _fold_and_check(graph: Graph) -> dict[str, list[Node]]:
    """Fold the nodes that read only constants. Return the unsupported ones, by reason."""
    traced = {info.name for info in graph.inputs} - graph.specialised
    facts = {info.name: info for info in graph.inputs}
    last_reader = {name: node for node in graph.nodes for name in node.inputs}
    kept = {info.name for info in graph.outputs}
    refused = defaultdict(list)
    remaining = []
    for node in graph.nodes:
        is_traced = not traced.isdisjoint(node.reads())
        is_constant = all(name in graph.constants for name in node.inputs if name)
        operands = [graph.constants.get(name, facts.get(name)) for name in node.inputs]
        reasons = _support.refusals(node, operands, graph.opsets, is_traced)
        if is_traced and not traced.isdisjoint(_settings(node)):
            reasons.append(f"{node.op} with a shape, axis, limit or statistic computed from data")
        if is_constant and not reasons:
            try:
                graph.constants.update(fold(node, graph.constants, graph.opsets))
            except ValueError as error:
                reasons.append(f"{node.op}: {error}")
            for name in node.inputs:
                if last_reader[name] is node and name not in kept:
                    graph.constants.pop(name, None)
        else:
            remaining.append(node)
            kept.update(node.inputs)
        if is_traced:
            traced.update(filter(None, node.outputs))
        for reason in reasons:
            refused[reason].append(node)
    graph.nodes = remaining
    return refused


def _where(nodes: list[Node]) -> str:
    return f"node {nodes[0].name!r}" + (f" and {len(nodes) - 1} more" if nodes[1:] else "")


def prepare(source: object) -> Graph:
    """Read a model, and keep only what a trace needs. One error lists all that is unsupported."""
    problems: list[str] = []
    graph = _file.read(source, problems)
    _support.require_opset(graph.opsets)
    graph.nodes = _needed_nodes(graph)
    graph.specialised = _specialised_inputs(graph)
    problems += [f"{why} ({_where(nodes)})" for why, nodes in _fold_and_check(graph).items()]
    if problems:
        raise ValueError(f"the model uses what is not supported: {'; '.join(problems)}")
    used = _used_names(graph, graph.nodes)
    graph.constants = {name: x for name, x in graph.constants.items() if name in used}
    return graph
