"""Ops that are written with opkiln's own functions, on stand-ins.

Such an op sees its inputs' shapes, so it reads like NumPy. It is traced when a model is planned
for new shapes, once for all the equal nodes, and then runs as any other part of the graph.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from opkiln import _core
from opkiln._errors import prefixed
from opkiln._typing import DTypeLike
from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import Node

Tensor: TypeAlias = Any  # A stand-in, or a NumPy array that becomes a constant.
Translation: TypeAlias = Callable[..., Value | list[Value]]
_KEPT_TRACES = 4  # Schedules are kept too, so these need only serve the layers of one model.


def require(fits: bool, rule: str) -> None:
    if not fits:
        raise ValueError(rule)


def _is_half(x: Tensor) -> bool:
    return x is not None and x.dtype.name in ("float16", "bfloat16")


def _in_float32(function: Callable[..., list[Tensor]], operands: list[Tensor]) -> list[Tensor]:
    if not _is_half(operands[0]):
        return function(*operands)
    results = function(*(x.astype(np.float32) if _is_half(x) else x for x in operands))
    return [y.astype(operands[0].dtype) if y.dtype == np.float32 else y for y in results]


def _trace(
    function: Callable[..., list[Tensor]], places: list[int], arity: int, *inputs: tuple[Any, ...]
) -> _core.Tape:
    """An input is a shape and a dtype, and for a setting its bytes too."""
    tape = _core.Tape(_core.Resources(0), False)
    try:
        examples = [np.broadcast_to(np.zeros((), x[1]), x[0]) for x in inputs if len(x) == 2]
        settings = [np.frombuffer(x[2], x[1]).reshape(x[0]) for x in inputs if len(x) == 3]
        given = dict(zip(places, [*_core.stand_ins(tape, examples), *settings], strict=True))
        with np.errstate(all="ignore"):
            _core.finish_graph(tape, function([given.get(i) for i in range(arity)]))
    finally:
        tape.close()
    return tape


def _blamed(trace: Callable[..., _core.Tape], label: str) -> Callable[[list[Any]], _core.Tape]:
    def run(inputs: list[Any]) -> _core.Tape:
        key = [x if isinstance(x, tuple) else (x.shape, x.dtype, x.tobytes()) for x in inputs]
        try:
            return trace(*key)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            shapes = ", ".join(str(x[0]) for x in key)
            raise prefixed(label, kind(f"{error} (the inputs have shapes {shapes})")) from None

    return run


def traced(
    settings: Collection[int] = (),
    dtypes: Callable[[Node], Mapping[int, DTypeLike]] = lambda node: {},
    is_wide: bool = False,
) -> Callable[[Callable[..., Any]], Callable[..., list[Value]]]:
    """Turn a function of a node and its inputs into that node's translation.

    The inputs at the positions `settings` come as NumPy arrays. An output has the dtype of the
    first input, unless `dtypes` gives one for its position. With `is_wide`, a half type is
    computed in float32.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., list[Value]]:
        @functools.wraps(function)
        def translate(graph: Builder, node: Node, *operands: Operand) -> list[Value]:
            count = max(i + 1 for i, name in enumerate(node.outputs) if name)
            present = {i: x for i, x in enumerate(operands) if x is not None}
            places = sorted(present, key=settings.__contains__)

            def results(*tensors: Tensor) -> list[Tensor]:
                returned = function(node, *tensors)
                return returned[:count] if isinstance(returned, list) else [returned]

            def compute(tensors: list[Tensor]) -> list[Tensor]:
                outputs = _in_float32(results, tensors) if is_wide else results(*tensors)
                require(len(outputs) == count, f"it has {len(outputs)} outputs, and not {count}")
                return outputs

            attributes = repr(node.attributes), node.opset, tuple(map(bool, node.outputs))
            trace = graph.tracers.setdefault(
                (function, node.op, attributes, tuple(places), len(operands)),
                functools.lru_cache(_KEPT_TRACES)(
                    functools.partial(_trace, compute, places, len(operands))
                ),
            )
            inputs = [graph.known(present[i]) if i in settings else present[i] for i in places]
            op = _blamed(trace, str(node)), sum(i not in settings for i in places)
            values, own = graph.node(op, inputs, count=count), dtypes(node)
            return [
                v._replace(dtype=np.dtype(own[i])) if own.get(i) is not None else v
                for i, v in enumerate(values)
            ]

        return translate

    return decorate
