"""Putting a graph's nodes in order, and finding the inputs that give settings."""

from __future__ import annotations

import dataclasses

from opkiln.onnx import _file, _support
from opkiln.onnx._graph import RANDOM_STATE, Graph, Node, TensorInfo
from opkiln.onnx._ops import OPS, settings_of
from opkiln.onnx._schemas import NEWEST_OPSET


def _needed_nodes(graph: Graph) -> list[Node]:
    """Return the nodes that the outputs need, each after those that it reads."""
    done = {"", RANDOM_STATE, *graph.constants, *(info.name for info in graph.inputs)}
    producers = {}
    for node in graph.nodes:
        for name in filter(None, node.outputs):
            if name in producers or name in done:
                raise ValueError(f"the graph defines {name!r} twice")
            producers[name] = node
    done.update(name for name in graph.captured if name not in producers)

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
    """Return the scalar and vector inputs that alone give some setting.

    A float vector of any length is a signal, such as a sound, and is not worth planning for. It
    counts only in a model that may need onnx's evaluator, which takes no data.
    """
    may_evaluate = any(node.op not in OPS for node in graph.nodes)
    small = {
        name
        for name, shape, dtype in graph.inputs
        if len(shape or ()) <= 1
        and (may_evaluate or shape not in (None, (None,)) or dtype is None or dtype.kind != "f")
    }
    data = {RANDOM_STATE, *(info.name for info in graph.inputs)} - small
    for node in graph.nodes:
        if not data.isdisjoint(node.reads()):
            data.update(node.outputs)
    needed: set[str] = set()
    for node in reversed(graph.nodes):
        settings = settings_of(node.op, node.inputs)
        needed.update(set(settings if needed.isdisjoint(node.outputs) else node.reads()) - data)
    return small & needed


def _trim(graph: Graph) -> None:
    graph.nodes = _needed_nodes(graph)
    used = _used_names(graph, graph.nodes)
    graph.constants = {name: x for name, x in graph.constants.items() if name in used}
    for node in graph.nodes:
        if node.opset > NEWEST_OPSET and "." not in node.op:  # A function has its own opsets.
            _support.require_opset({"": node.opset})
        for body in node.bodies.values():
            _trim(body)


def prepare(source: object) -> Graph:
    """Read a model, and keep only what its outputs need."""
    graph = _file.read(source)
    _support.require_opset(graph.opsets)
    _trim(graph)
    graph.specialised = _specialised_inputs(graph)
    return graph


def with_inputs(graph: Graph, initializers: list[TensorInfo]) -> Graph:
    """Return a prepared graph in which those initializers are its last inputs."""
    if not initializers:
        return graph
    names = {info.name for info in initializers}
    constants = {name: x for name, x in graph.constants.items() if name not in names}
    graph = dataclasses.replace(graph, inputs=(*graph.inputs, *initializers), constants=constants)
    graph.specialised = _specialised_inputs(graph)
    return graph
