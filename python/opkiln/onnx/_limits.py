"""Limits on what a file may grow into. They are checked before anything is inlined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

MAX_NODES = 200_000  # After inlining. The largest published models have some tens of thousands.
MAX_INLINED_BYTES = 256 << 20  # That inlining adds to the file's own.
MAX_NESTING = 64  # Of calls of functions and of subgraphs, together.


class _Size(NamedTuple):
    """What some nodes become when their functions are inlined."""

    nodes: int = 0
    size_bytes: int = 0
    # How many copies they then hold of the attributes of the call that they are part of.
    references: int = 0
    nesting: int = 0


def _total(sizes: Iterable[_Size]) -> _Size:
    nodes, size_bytes, references, nesting = zip(_Size(), *sizes, strict=True)
    return _Size(sum(nodes), sum(size_bytes), sum(references), max(nesting))


def _require_shallow(nesting: int) -> None:
    if nesting > MAX_NESTING:
        raise ValueError(f"the model's functions and subgraphs nest more than {MAX_NESTING} deep")


class _Measure:
    def __init__(self, model: Any) -> None:
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._sizes: dict[tuple[str, str, str], _Size] = {}

    def of_nodes(self, nodes: Iterable[Any], depth: int) -> _Size:
        _require_shallow(depth)
        return _total(self._of_node(node, depth) for node in nodes)

    def _nested(self, nodes: Iterable[Any], depth: int) -> _Size:
        size = self.of_nodes(nodes, depth + 1)
        return size._replace(nesting=size.nesting + 1)

    def _of_attributes(self, attributes: Iterable[Any], depth: int) -> Iterator[_Size]:
        for attribute in attributes:
            if attribute.ref_attr_name:
                yield _Size(references=1)
            for graph in [attribute.g] if attribute.g is not None else attribute.graphs:
                yield self._nested(graph.node, depth)

    def _of_node(self, node: Any, depth: int) -> _Size:
        own_bytes = node.size_bytes if self._functions else 0
        own = _total([_Size(1, own_bytes), *self._of_attributes(node.attribute, depth)])
        key = node.domain, node.op_type, node.overload
        if (function := self._functions.get(key)) is None:
            return own
        if key not in self._sizes:  # A function that calls itself ends at the limit on nesting.
            self._sizes[key] = self._nested(function.node, depth)
        body = self._sizes[key]
        defaults = function.attribute_proto
        default_bytes = _Size(size_bytes=sum(attribute.size_bytes for attribute in defaults))
        given = _total([own, default_bytes, *self._of_attributes(defaults, depth)])
        return _Size(
            nodes=body.nodes + body.references * (given.nodes - 1) + 1,
            size_bytes=body.size_bytes + body.references * given.size_bytes,
            references=body.references * given.references,
            nesting=body.nesting + given.nesting,
        )


def require_bounded(model: Any) -> None:
    size = _Measure(model).of_nodes(model.graph.node, 0)
    _require_shallow(size.nesting)
    if not model.functions:  # Then the work is proportional to the file.
        return
    if size.nodes > MAX_NODES:
        raise ValueError(
            f"the model has {size.nodes} nodes with its functions inlined; the limit is {MAX_NODES}"
        )
    own = sum(part.size_bytes for part in (*model.graph.node, *model.functions))
    if (added := size.size_bytes - own) > MAX_INLINED_BYTES:
        raise ValueError(
            f"inlining the model's functions adds {added} bytes; the limit is {MAX_INLINED_BYTES}"
        )
