"""Sequences, which are lists of arrays, and optionals, which may be None."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import opkiln as ok
from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._stages import NO_VALUE
from opkiln.onnx._tracing import Translation, require
from opkiln.onnx._weights import dtype_of


def only_item(x: Any, name: str) -> Any:
    require(x.size == 1, f"{name} has shape {x.shape}; it must be one value")
    return x.item()


def on_one_device(arrays: Sequence[Any]) -> list[Any]:
    device = next((x.device for x in arrays if isinstance(x, ok.Array)), "cpu")
    return [ok.asarray(x, device=device) for x in arrays]


def _length(items: Any) -> int:
    if not isinstance(items, list):
        raise TypeError("its first input is not a sequence")
    return len(items)


def _position(items: list[Any], given: Any, end: int) -> int:
    """`end` is the last position that is allowed, and the default."""
    position = end if given is None else only_item(given, "the position")
    if not -len(items) <= position <= end or end < 0:
        raise IndexError(f"position {position} is out of bounds for a sequence of {len(items)}")
    return int(position + len(items) if position < 0 else position)


def _on_host(gives_object: bool, dtype: type | None = None) -> Callable[[Any], Translation]:
    """The result has the first input's dtype, by default."""

    def decorate(function: Callable[..., Any]) -> Translation:
        def translate(graph: Builder, node: Node, *operands: Operand) -> list[Value]:
            own = np.dtype(dtype) if dtype else next((x.dtype for x in operands if x), None)
            like = Value(NO_VALUE, own, is_object=gives_object)
            return graph.host_function(lambda inputs: [function(node, *inputs)], operands, [like])

        return translate

    return decorate


def empty(graph: Builder, node: Node) -> list[Value]:
    dtype = dtype_of(node.attributes.get("dtype", 1), str(node))
    return graph.host_function(lambda inputs: [[]], [], [Value(NO_VALUE, dtype, is_object=True)])


@_on_host(gives_object=True)
def construct(node: Node, *items: Any) -> list[Any]:
    return list(items)


@_on_host(gives_object=True)
def insert(node: Node, items: list[Any], x: Any, position: Any = None) -> list[Any]:
    at = _position(items, position, _length(items))
    return [*items[:at], x, *items[at:]]


@_on_host(gives_object=True)
def erase(node: Node, items: list[Any], position: Any = None) -> list[Any]:
    at = _position(items, position, _length(items) - 1)
    return items[:at] + items[at + 1 :]


@_on_host(gives_object=False)
def at(node: Node, items: list[Any], position: Any) -> Any:
    return items[_position(items, position, _length(items) - 1)]


@_on_host(gives_object=False, dtype=np.int64)
def length(node: Node, items: list[Any]) -> Any:
    return np.array(_length(items), np.int64)


@_on_host(gives_object=False)
def concat(node: Node, items: list[Any]) -> Any:
    require(_length(items) > 0, "the sequence is empty")
    join: Any = ok.stack if node.attributes.get("new_axis") else ok.concat
    return join(on_one_device(items), node.attributes["axis"])


@_on_host(gives_object=True)
def split(node: Node, x: Any, given: Any = None) -> list[Any]:
    axis = np.lib.array_utils.normalize_axis_index(node.attributes.get("axis", 0), x.ndim)
    total, sizes = x.shape[axis], np.array(1) if given is None else ok.to_numpy(given)
    if sizes.ndim == 0 and sizes > 0:
        sizes = np.diff([*range(0, total, int(sizes)), total])
    fits = sizes.ndim == 1 and sizes.sum() == total and (sizes >= 0).all()
    require(bool(fits), f"an axis of length {total} cannot be split into parts of {sizes}")
    parts = ok.split(x, np.cumsum(sizes)[:-1], axis) if len(sizes) else []
    drops_axis = given is None and not node.attributes.get("keepdims", 1)
    return [ok.squeeze(part, axis) for part in parts] if drops_axis else list(parts)


def optional(graph: Builder, node: Node, x: Operand = None) -> list[Value]:
    """`x` is None if the optional is empty."""
    dtype = x.dtype if x else dtype_of(node.attributes.get("type", 1), str(node))
    is_sequence = (
        x.is_object if x else any(a.tp and a.tp.sequence_type for a in node.proto.attribute)
    )
    like = Value(NO_VALUE, dtype, is_object=True, holds_tensor=not is_sequence)
    return graph.host_function(lambda inputs: inputs, [x], [like])


@_on_host(gives_object=False, dtype=bool)
def has_element(node: Node, x: Any = None) -> Any:
    return np.array(x is not None)


def get_element(graph: Builder, node: Node, x: Value) -> Value:
    def run(inputs: list[Any]) -> list[Any]:
        require(inputs[0] is not None, "the optional is empty")
        return inputs

    element = Value(NO_VALUE, x.dtype, is_object=not x.holds_tensor)
    return graph.host_function(run, [x], [element])[0] if x.is_object else x
