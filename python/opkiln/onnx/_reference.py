"""Nodes that read only constants and shapes, and for which opkiln may have no kernel.

onnx's reference implementation evaluates those. It has known bugs, so it gets no node that one of
opkiln's kernels can run, not even inside the body of an If or a Loop.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from opkiln.onnx import _file, _proto
from opkiln.onnx._graph import RANDOM_OPS, Graph, Node, TensorInfo
from opkiln.onnx._inline import domain_of
from opkiln.onnx._ops import OPS, settings_of
from opkiln.onnx._stages import Stages
from opkiln.onnx._support import Unsupported

Feeds = dict[str, Any]
Translate = Callable[[Graph, str], Stages]  # For a device.


def _takes_tensors(op: str) -> bool:
    """Whether it is an op of opkiln's from tensors to tensors, with no subgraph and no state."""
    is_special = op in ("If", "Loop", "Scan", "Identity") or op.startswith(
        (*RANDOM_OPS, "Optional")
    )
    return (
        op in OPS
        and OPS[op].schema is None
        and not is_special
        and "Sequence" not in op.removeprefix("ReverseSequence")
    )


def _copy(message: Any, into: Any) -> None:
    into.SetInParent()
    if isinstance(message, _proto.Tensor):
        fields = vars(message)
        into.CopyFrom(numpy_helper.from_array(np.asarray(fields["items"]), fields["name"]))
        return
    for name, kind, repeats in message.FIELDS.values():
        if not message.has(name):
            continue
        value = getattr(message, name)
        if isinstance(kind, type):
            for inner in value if repeats else [value]:
                _copy(inner, getattr(into, name).add() if repeats else getattr(into, name))
        elif repeats:
            getattr(into, name).extend(value)
        else:
            setattr(into, name, value)


def _as_protobuf(node: Node) -> Any:
    proto = onnx.NodeProto()
    _copy(node.proto.replace(domain=domain_of(node.proto)), proto)
    return proto


def faults(node: Node) -> list[str]:
    """Return the reasons why the evaluator may not run a node of an op that opkiln lacks."""
    domain = domain_of(node.proto)
    if not 0 < node.opset < 2**31 or not onnx.defs.has(node.proto.op_type, node.opset, domain):
        return [f"{node.op}, which opset {node.opset} lacks"]
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {domain: node.opset}
    try:
        onnx.checker.check_node(_as_protobuf(node), context)
    except onnx.checker.ValidationError as error:
        return [f"an invalid {node.op}: {str(error).splitlines()[0]}"]
    return []


def _by_reference(
    proto: Any, feeds: Feeds, opsets: dict[str, int], new_ops: Any = None
) -> list[Any]:
    from onnx.reference import ReferenceEvaluator

    typed = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
        if isinstance(x, np.ndarray)
    ]
    graph = helper.make_graph([proto], "fold", typed, [])
    evaluator = ReferenceEvaluator(graph, opsets, new_ops=new_ops)
    with np.errstate(all="ignore"):
        results: list[Any] = evaluator.run([name for name in proto.output if name], feeds)
    return results


@functools.cache
def _ops_for_bodies(translate: Translate) -> list[type]:
    """Return classes that make the evaluator hand each of opkiln's ops back."""
    from onnx.reference.op_run import OpRun

    def run(self: Any, *inputs: Any, **attributes: Any) -> tuple[Any, ...]:
        if not hasattr(self, "evaluate"):
            opsets = self.run_params["opsets"]
            node = _file.read_node(self.onnx_node, opsets)
            self.evaluate = Evaluator(node, opsets, translate)
        return tuple(np.zeros(0) if y is None else y for y in self.evaluate(inputs))

    members = {"op_domain": "", "_run": run}
    return [type(name, (OpRun,), members) for name in filter(_takes_tensors, OPS)]


class Evaluator:
    """Takes a value for each input of a node, and returns one for each output."""

    def __init__(self, node: Node, opsets: dict[str, int], translate: Translate) -> None:
        self._node, self._opsets = node, opsets
        self._translate = translate
        self._programs: dict[tuple[TensorInfo, ...], Stages | None] = {}

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        node = self._node
        given = (np.asarray(x) if isinstance(x, np.generic) else x for x in inputs)
        feeds = {name: x for name, x in zip(node.inputs, given, strict=True) if name}
        if (program := self._own_kernels(feeds)) is None:
            results = self._from_onnx(feeds)
        else:
            arrays = program(list(feeds.values()))
            results = dict(zip(filter(None, node.outputs), arrays, strict=True))
        return [results.get(name) for name in node.outputs]

    def _own_kernels(self, feeds: Feeds) -> Stages | None:
        node = self._node
        is_ours = _takes_tensors(node.op) or (node.op in OPS and OPS[node.op].schema is not None)
        if not is_ours or not all(isinstance(x, np.ndarray) for x in feeds.values()):
            return None
        if node.op == "Dropout":  # It has no arithmetic but in training, which opkiln lacks.
            return None
        inputs = tuple(TensorInfo(name, (None,) * x.ndim, x.dtype) for name, x in feeds.items())
        if inputs not in self._programs:
            outputs = tuple(TensorInfo(name, None, None) for name in node.outputs if name)
            settings = set(settings_of(node.op, node.inputs))
            graph = Graph(inputs, outputs, [node], {}, self._opsets, settings, may_evaluate=False)
            try:
                self._programs[inputs] = self._translate(graph, "cpu")
            except Unsupported:
                self._programs[inputs] = None
        return self._programs[inputs]

    def _from_onnx(self, feeds: Feeds) -> Feeds:
        node = self._node
        names = [name for name in node.proto.output if name]
        try:
            new_ops = _ops_for_bodies(self._translate) if node.bodies else None
            results = _by_reference(_as_protobuf(node), feeds, self._opsets, new_ops)
        except MemoryError:
            raise
        except Exception as error:  # The evaluator has no error class of its own.
            reason = str(error.__cause__ or error).partition("\n")[0]
            raise ValueError(f"{node}: onnx cannot evaluate it: {reason}") from error
        arrays = (x if x is None or isinstance(x, list) else np.asarray(x) for x in results)
        return dict(zip(names, arrays, strict=True))
