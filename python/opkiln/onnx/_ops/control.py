"""If, Loop, Scan and SequenceMap."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import opkiln as ok
from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import RANDOM_STATE, Graph, Node, TensorInfo
from opkiln.onnx._ops.sequences import on_one_device, only_item
from opkiln.onnx._stages import NO_VALUE
from opkiln.onnx._tracing import require


def _require_same_dtypes(first: Sequence[Value], second: Sequence[Value], what: str) -> None:
    """The nodes after this one are translated for one dtype."""
    for a, b in zip(first, second, strict=False):
        is_known = not (a.dtype is None or b.dtype is None or a.is_object or b.is_object)
        if is_known and a.dtype != b.dtype:
            raise TypeError(f"{what} has dtype {a.dtype}, but also {b.dtype}")


def _varying(x: Value) -> Value:
    return x._replace(constant=None, is_data=True)


def _for_iteration(body: Graph, captured: list[Any], iteration: int) -> list[Any]:
    """Each iteration draws other random numbers. Their state is captured last."""
    if RANDOM_STATE not in body.captured:
        return captured
    seed, count = ok.to_numpy(captured[-1]).tolist()
    return [*captured[:-1], np.array([seed, hash((count, iteration)) % 2**64], np.uint64)]


def _stacked(items: list[Any], like: Value, info: TensorInfo, axis: int = 0) -> Any:
    if items:
        return ok.stack(on_one_device(items), axis)
    empty = np.zeros((0, *(size or 0 for size in info.shape or ())), like.dtype or info.dtype)
    return np.moveaxis(empty, 0, axis)


def if_(graph: Builder, node: Node, condition: Value) -> list[Value]:
    bodies = graph.bodies(node, [])
    then, otherwise = bodies["then_branch"], bodies["else_branch"]
    require(len(then.outputs) == len(otherwise.outputs), "its branches differ in their outputs")
    _require_same_dtypes(then.outputs, otherwise.outputs, "an output of its branches")
    results = [
        a if a.dtype is not None and not b.is_object else b
        for a, b in zip(then.outputs, otherwise.outputs, strict=True)
    ]
    graphs, captured = (then.stages.graph, otherwise.stages.graph), then.captured
    if None not in graphs:
        # The branch that is taken is planned in line.
        flags = zip(captured, then.stages.is_setting, otherwise.stages.is_setting, strict=True)
        inputs = [graph.known(x) if any(is_setting) else x for x, *is_setting in flags]
        values = graph.node(graphs, [*inputs, graph.known(condition)], count=len(results))
        return [v._replace(dtype=like.dtype) for v, like in zip(values, results, strict=True)]

    def run(inputs: list[Any]) -> list[Any]:
        return (then if only_item(inputs[0], "the condition") else otherwise).stages(inputs[1:])

    return graph.host_function(run, [condition, *captured], results)


def loop(
    graph: Builder, node: Node, trips: Operand, condition: Operand, *initial: Value
) -> list[Value]:
    subgraph, count = node.bodies["body"], len(initial)
    require(
        len(subgraph.inputs) == 2 + count < len(subgraph.outputs) + 2, "its body does not fit it"
    )
    index_shape, flag_shape = ((1,) * len(info.shape or ()) for info in subgraph.inputs[:2])
    counters = [Value(NO_VALUE, np.dtype(np.int64)), graph.constant(np.ones(flag_shape, bool))]
    operands = [trips, condition, *initial]
    body = graph.bodies(node, [*counters, *map(_varying, initial)])["body"]
    flag, *results = body.outputs
    _require_same_dtypes(initial, results, "a carried value")
    # The specification ignores the body's condition if the node has none. ONNX Runtime does not,
    # and ONNX Script relies on that for a `for` with a `break`.
    may_stop = flag.constant is None or not np.all(flag.constant)

    def run(inputs: list[Any]) -> list[Any]:
        most = math.inf if trips is None else only_item(inputs[0], "the trip count")
        goes_on = condition is None or only_item(inputs[1], "the condition")
        carried, captured = inputs[2 : 2 + count], inputs[2 + count :]
        scans: list[list[Any]] = [[] for _ in results[count:]]
        for i in itertools.count():
            if i >= most or not goes_on:
                break
            index = np.full(index_shape, i, np.int64)
            outputs = body.stages([index, *carried, *_for_iteration(subgraph, captured, i)])
            goes_on = not may_stop or only_item(outputs[0], "the condition")
            carried = outputs[1 : 1 + count]
            for scan, item in zip(scans, outputs[1 + count :], strict=True):
                scan.append(item)
        return [*carried, *map(_stacked, scans, results[count:], subgraph.outputs[1 + count :])]

    return graph.host_function(run, [*operands, *body.captured], results)


def scan(graph: Builder, node: Node, *given: Operand) -> list[Value]:
    """Opset 8 has a batch axis before the others, and a first input with each item's length."""
    subgraph, is_batched = node.bodies["body"], node.opset < 9
    operands = [x for x in given[is_batched:] if x is not None]
    scanned = node.attributes["num_scan_inputs"]
    count = len(operands) - scanned
    require(0 <= count <= len(subgraph.outputs) and scanned > 0, "its body does not fit it")
    body = graph.bodies(node, list(map(_varying, operands)))["body"]
    _require_same_dtypes(operands[:count], body.outputs, "a carried value")
    results, infos = body.outputs[count:], subgraph.outputs[count:]
    attributes = node.attributes
    in_axes = attributes.get("scan_input_axes", [0] * scanned)
    in_turns = attributes.get("scan_input_directions", attributes.get("directions", [0] * scanned))
    out_axes = attributes.get("scan_output_axes", [0] * len(results))
    out_turns = attributes.get("scan_output_directions", [0] * len(results))

    def run(inputs: list[Any]) -> list[Any]:
        carried, captured = inputs[:count], inputs[len(operands) :]
        sources = [
            ok.transpose(x, [axis, *np.delete(range(x.ndim), axis).tolist()])[:: -1 if turns else 1]
            for x, axis, turns in zip(inputs[count : len(operands)], in_axes, in_turns, strict=True)
        ]
        lengths = list(map(len, sources))
        require(min(lengths) == max(lengths), f"the scanned inputs have the lengths {lengths}")
        scans: list[list[Any]] = [[] for _ in results]
        for i in range(lengths[0]):
            items = (x[i, ...] for x in sources)
            outputs = body.stages([*carried, *items, *_for_iteration(subgraph, captured, i)])
            carried = outputs[:count]
            for items_so_far, item in zip(scans, outputs[count:], strict=True):
                items_so_far.append(item)
        ordered = (s[:: -1 if turns else 1] for s, turns in zip(scans, out_turns, strict=True))
        return [*carried, *map(_stacked, ordered, results, infos, out_axes)]

    def run_batch(inputs: list[Any]) -> list[Any]:
        lengths, arrays = inputs[0], inputs[1 : 1 + len(operands)]
        batch, longest = arrays[count].shape[:2]
        rows = []
        for b, n in enumerate([longest] * batch if lengths is None else ok.to_numpy(lengths)):
            own = [x[b, ...] if i < count else x[b, :n] for i, x in enumerate(arrays)]
            row = run([*own, *inputs[1 + len(operands) :]])
            padded = (ok.pad(y, [(0, longest - n)] + [(0, 0)] * (y.ndim - 1)) for y in row[count:])
            rows.append([*row[:count], *padded])
        return [ok.stack(on_one_device(column)) for column in zip(*rows, strict=True)]

    return graph.host_function(
        run_batch if is_batched else run, [*given, *body.captured], body.outputs
    )


def sequence_map(graph: Builder, node: Node, *operands: Value) -> list[Value]:
    items = [_varying(x)._replace(is_object=False) for x in operands]
    body = graph.bodies(node, items)["body"]

    def run(inputs: list[Any]) -> list[Any]:
        own, captured = inputs[: len(operands)], inputs[len(operands) :]
        lengths = sorted({len(x) for x in own if isinstance(x, list)})
        require(len(lengths) == 1, f"the sequences have the lengths {lengths}")
        rows = [
            body.stages(
                [x[i] if isinstance(x, list) else x for x in own]
                + _for_iteration(node.bodies["body"], captured, i)
            )
            for i in range(lengths[0])
        ]
        return [[row[k] for row in rows] for k in range(len(body.outputs))]

    results = [x._replace(is_object=True) for x in body.outputs]
    return graph.host_function(run, [*operands, *body.captured], results)
