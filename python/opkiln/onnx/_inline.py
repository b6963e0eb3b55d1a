"""Replacing each call of a model's own functions with the function's nodes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any


def opsets_of(entries: Iterable[Any]) -> dict[str, int]:
    return {domain_of(entry): entry.version for entry in entries}


def domain_of(message: Any) -> str:
    return "" if message.domain == "ai.onnx" else str(message.domain)


def _with_graphs(attribute: Any, change: Callable[[Any], Any]) -> Any:
    if attribute.g is not None:
        return attribute.replace(g=change(attribute.g))
    return (
        attribute.replace(graphs=list(map(change, attribute.graphs)))
        if attribute.graphs
        else attribute
    )


class _Call:
    """Gives a function's nodes the names and the attributes of one call."""

    def __init__(self, node: Any, function: Any, suffix: str, opsets: dict[str, int]) -> None:
        if len(node.input) > len(function.input) or len(node.output) > len(function.output):
            raise ValueError(
                f"the model's functions cannot be inlined: a call of {function.name} has too many "
                "inputs or outputs"
            )
        self._suffix, self._opsets = suffix, opsets | opsets_of(function.opset_import)
        self._names = {"": "", **dict.fromkeys(function.input, "")}
        self._names.update(zip(function.input, node.input, strict=False))
        # An output that is also an input, or another output, needs a node of its own.
        self.copies = []
        for formal, actual in zip(function.output, node.output, strict=False):
            if actual and self._names.setdefault(formal, actual) != actual:
                copy = {"input": [self._names[formal]], "output": [actual], "attribute": ()}
                self.copies.append(node.replace(op_type="Identity", domain="", overload="", **copy))
        self._attributes = {a.name: a for a in (*function.attribute_proto, *node.attribute)}

    def _name(self, name: str) -> str:
        return self._names.get(name, name + self._suffix)

    def _named(self, messages: Iterable[Any]) -> list[Any]:
        return [message.replace(name=self._name(message.name)) for message in messages]

    def _graph(self, graph: Any) -> Any:
        outer = self._names  # What the subgraph defines hides the function's arguments.
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for node in graph.node for name in node.output)
        if hidden := (own & outer.keys()) - {""}:
            self._names = outer | {name: name + self._suffix for name in hidden}
        sparse = [s.replace(values=self._named([s.values])[0]) for s in graph.sparse_initializer]
        renamed = graph.replace(
            node=list(map(self.node, graph.node)),
            sparse_initializer=sparse,
            **{
                part: self._named(getattr(graph, part))
                for part in ("input", "output", "initializer")
            },
        )
        self._names = outer
        return renamed

    def node(self, node: Any) -> Any:
        attributes = []
        for attribute in node.attribute:
            if not attribute.ref_attr_name:
                attributes.append(_with_graphs(attribute, self._graph))
            elif (given := self._attributes.get(attribute.ref_attr_name)) is not None:
                attributes.append(given.replace(name=attribute.name))
        return node.replace(
            name=node.name and node.name + self._suffix,
            input=list(map(self._name, node.input)),
            output=list(map(self._name, node.output)),
            attribute=attributes,
            opsets=self._opsets,
        )


def inlined(model: Any) -> Any:
    """Return the model's graph. A node from a function has that function's `opsets`."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    opsets, calls = opsets_of(model.opset_import), itertools.count(1)

    def nodes(given: Iterable[Any]) -> Iterator[Any]:
        for node in given:
            if (function := functions.get((node.domain, node.op_type, node.overload))) is None:
                yield node.replace(attribute=[_with_graphs(a, graph) for a in node.attribute])
            else:
                call = _Call(node, function, f" in call {next(calls)}", opsets)
                yield from nodes(map(call.node, function.node))
                yield from call.copies

    def graph(given: Any) -> Any:
        return given.replace(node=list(nodes(given.node)))

    return graph(model.graph) if functions else model.graph
