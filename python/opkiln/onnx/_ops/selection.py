"""Ops whose results have shapes that depend on the data. They run on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

import opkiln as ok
from opkiln._typing import HostArray
from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops.sequences import only_item
from opkiln.onnx._stages import NO_VALUE
from opkiln.onnx._tracing import require

_INDICES = Value(NO_VALUE, np.dtype(np.int64))


def non_zero(graph: Builder, node: Node, x: Value) -> Value:
    def run(inputs: list[Any]) -> list[Any]:
        return [np.array(np.atleast_1d(ok.to_numpy(inputs[0])).nonzero(), np.int64)]

    return graph.host_function(run, [graph.cast(x, bool)], [_INDICES])[0]


def compress(graph: Builder, node: Node, x: Value, condition: Value) -> Value:
    def flat(v: Value) -> Value:
        return graph.op("onnx.reshape", [v, graph.setting(None, [-1])], False)

    axis, indices = node.attributes.get("axis"), flat(non_zero(graph, node, flat(condition)))
    return graph.op("onnx.take", [flat(x) if axis is None else x, indices], axis or 0)


def unique(graph: Builder, node: Node, x: Value) -> list[Value]:
    def run(inputs: list[Any]) -> list[Any]:
        given, axis = ok.to_numpy(inputs[0]), node.attributes.get("axis")
        values, firsts, inverse, counts = np.unique(given, True, True, True, axis)
        if not node.attributes.get("sorted", 1):
            order = np.argsort(firsts)
            values, firsts, counts = values.take(order, axis), firsts[order], counts[order]
            inverse = np.argsort(order)[inverse]
        return [values, *(y.ravel().astype(np.int64) for y in (firsts, inverse, counts))]

    return graph.host_function(run, [x], [x, _INDICES, _INDICES, _INDICES])


def _survivors(low: HostArray, high: HostArray, most: int, threshold: float) -> list[int]:
    """The boxes come as their corners, from the best score down."""
    areas, left = (high - low).prod(0), np.arange(low.shape[1])
    kept: list[int] = []
    while len(left) and len(kept) < most:
        kept.append(int(left[0]))
        sides = np.minimum(high[:, :1], high) - np.maximum(low[:, :1], low)
        shared = np.maximum(sides, 0).prod(0)
        stays = ~((shared > 0) & (shared / (areas[0] + areas - shared) > threshold))
        stays[0] = False
        low, high, areas, left = low[:, stays], high[:, stays], areas[stays], left[stays]
    return kept


def non_max_suppression(graph: Builder, node: Node, *operands: Operand) -> list[Value]:
    def run(inputs: list[Any]) -> list[Any]:
        boxes, scores = map(ok.to_numpy, inputs[:2])
        limits = (x if x is None or x.size else None for x in [*inputs[2:], None, None, None][:3])
        most, overlap, least = (None if x is None else only_item(x, "a limit") for x in limits)
        fits = scores.ndim == 3 and boxes.shape == (len(scores), scores.shape[2], 4)
        require(fits, f"boxes of shape {boxes.shape} do not fit scores of shape {scores.shape}")
        first, second = boxes.mT[:, :2], boxes.mT[:, 2:]
        if node.attributes.get("center_point_box"):
            first, second = first - second / 2, first + second / 2
        low, high = np.minimum(first, second), np.maximum(first, second)
        is_candidate = np.ones(scores.shape, bool) if least is None else scores > least
        selected = []
        for item, kind in np.argwhere(is_candidate.any(-1)).tolist():
            (candidates,) = is_candidate[item, kind].nonzero()
            order = candidates[np.argsort(-scores[item, kind, candidates], kind="stable")]
            kept = _survivors(low[item][:, order], high[item][:, order], most or 0, overlap or 0)
            selected += [(item, kind, box) for box in order[kept]]
        return [np.array(selected, np.int64).reshape(-1, 3)]

    return graph.host_function(run, operands, [_INDICES])
