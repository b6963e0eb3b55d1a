"""RNN, GRU and LSTM."""

from __future__ import annotations

import numpy as np

from opkiln._typing import HostArray
from opkiln.onnx._builder import ALL_INPUTS, Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._tracing import require

DIRECTIONS = "forward", "reverse", "bidirectional"
# In the order in which the op numbers them, with the defaults of the alpha and the beta they take.
_ACTIVATIONS = {
    "sigmoid": (),
    "tanh": (),
    "relu": (),
    "affine": (1, 0),
    "leakyrelu": (0.01,),
    "thresholdedrelu": (1,),
    "scaledtanh": (1, 1),
    "hardsigmoid": (0.2, 0.5),
    "elu": (1,),
    "softsign": (),
    "softplus": (),
}
_CELLS = {  # The number of gates, and the default activations.
    "RNN": (1, ["Tanh"]),
    "GRU": (3, ["Sigmoid", "Tanh"]),
    "LSTM": (4, ["Sigmoid", "Tanh", "Tanh"]),
}


def _activations(node: Node, ways: int) -> list[tuple[list[int], HostArray]]:
    """Return, for each direction, their numbers and an alpha and a beta for each."""
    defaults = _CELLS[node.op][1]
    names = [name.lower() for name in node.attributes.get("activations", defaults * ways)]
    fits = len(names) >= len(defaults) * ways and _ACTIVATIONS.keys() >= set(names)
    require(
        fits, f"activations is {names}; it needs {len(defaults) * ways} of {list(_ACTIVATIONS)}"
    )
    given = [iter(node.attributes.get(f"activation_{name}", ())) for name in ("alpha", "beta")]
    factors = np.zeros((len(names), 2))
    for row, name in zip(factors, names, strict=True):
        own = _ACTIVATIONS[name]
        row[: len(own)] = list(map(next, given, own))
    kinds = list(map(list(_ACTIVATIONS).index, names))
    parts = (slice(way * len(defaults), (way + 1) * len(defaults)) for way in range(ways))
    return [(kinds[part], factors[part].ravel()) for part in parts]


def recurrent(
    graph: Builder, node: Node, given_x: Value, w: Value, r: Value, *optional: Operand
) -> list[Value]:
    bias, lengths, hidden, cell, peepholes = (*optional, *[None] * 5)[:5]
    direction, is_batch_first = (
        node.attributes.get("direction", "forward"),
        node.attributes.get("layout"),
    )
    is_variant = node.attributes.get("input_forget", node.attributes.get("linear_before_reset", 0))
    gates, clip = _CELLS[node.op][0], node.attributes.get("clip")

    def time_first(x: Value) -> Value:
        return graph.op("transpose", [x], [1, 0, 2]) if is_batch_first else x

    def of_way(x: Value, way: int) -> Value:
        return graph.op("onnx.take", [graph.widened(x), graph.constant(way, np.int64)], 0)

    def started(state: Value) -> Value:
        """An empty sequence ends in a state of zeros, as in ONNX Runtime."""
        if lengths is None:
            return state
        column = graph.op("onnx.unsqueeze", [lengths, graph.setting(None, [1])])
        has_steps = graph.arithmetic("greater", column, 0, bool)
        return graph.op("where", [has_steps, state, graph.like(0, state)], typed=(1, 3))

    def joined(parts: list[Value], axis: int) -> Value:
        return graph.op("onnx.concat", parts, axis, typed=ALL_INPUTS)

    x, results = graph.widened(time_first(given_x)), []
    for way, activations in enumerate(_activations(node, 1 + (direction == "bidirectional"))):
        sums = graph.arithmetic("matmul", x, graph.op("onnx.matrix", [of_way(w, way)], True))
        extra = peepholes and of_way(peepholes, way)
        if bias is not None:
            parts = graph.node(
                "onnx.split", [of_way(bias, way), None], 0, 2 * gates, False, count=2 * gates
            )
            if node.op == "GRU" and is_variant:  # The last part is added before the reset.
                extra, parts[-1] = parts[-1], graph.arithmetic("multiply", parts[-1], 0)
            both = graph.arithmetic("add", joined(parts[:gates], 0), joined(parts[gates:], 0))
            sums = graph.arithmetic("add", sums, both)
        initial = (state and started(of_way(time_first(state), way)) for state in (hidden, cell))
        inputs = [sums, graph.op("onnx.matrix", [of_way(r, way)], True), *initial, extra, lengths]
        attrs = gates, way > 0 or direction == "reverse", is_variant, clip, *activations
        results.append(graph.node("onnx.recurrence", inputs, *attrs, count=3, typed=(0, 5)))

    y, *states = (
        joined([graph.op("onnx.unsqueeze", [v, graph.setting(None, [-3])]) for v in ways], -3)
        for ways in zip(*results, strict=True)
    )
    y = graph.op("transpose", [y], [2, 0, 1, 3]) if is_batch_first else y
    return [graph.cast_like(v, given_x) for v in (y, *map(time_first, states))]
