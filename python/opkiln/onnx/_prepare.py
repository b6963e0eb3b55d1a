"""Putting a graph's nodes in order, and finding the inputs that give settings."""

from __future__ import annotations

import dataclasses

from opkiln.onnx import _file, _support
from opkiln.onnx._graph import Graph, Node
from opkiln.onnx._ops import settings_of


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


def _specialised_inputs(graph: Graph) -> set[str]:
    """Return the scalar and vector inputs from which some setting is computed."""
    needed: set[str] = set()
    for node in reversed(graph.nodes):
        settings = settings_of(node.op, node.inputs)
        needed.update(settings if needed.isdisjoint(node.outputs) else node.reads())
    return {i.name for i in graph.inputs if i.name in needed and len(i.shape or ()) <= 1}


def prepare(source: object) -> Graph:
    """Read a model, and keep only what its outputs need."""
    graph = _file.read(source)
    _support.require_opset(graph.opsets)
    graph.nodes = _needed_nodes(graph)
    graph.specialised = _specialised_inputs(graph)
    used = _used_names(graph, graph.nodes)
    graph.constants = {name: x for name, x in graph.constants.items() if name in used}
    return graph
