"""Parsing a model into a Graph."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from opkiln._errors import describe
from opkiln.onnx import _limits
from opkiln.onnx._graph import RANDOM_OPS, RANDOM_STATE, Graph, Node, TensorInfo
from opkiln.onnx._weights import dtype_of, read_sparse_tensor, read_tensor

_PLAIN_ATTRIBUTES = (
    AttributeProto.INT,
    AttributeProto.INTS,
    AttributeProto.FLOAT,
    AttributeProto.FLOATS,
)
# The forms of Constant that are not tensors.
_CONSTANT_DTYPES = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
}


def _parse(source: object) -> tuple[Any, Path | None]:
    """Return the ModelProto, and its path if it has one."""
    path = Path(os.fsdecode(source)) if isinstance(source, str | os.PathLike) else None
    model: Any = source
    if path or isinstance(source, bytes | bytearray | memoryview):
        data = path.read_bytes() if path else bytes(model)
        try:
            model = onnx.ModelProto.FromString(data)
        except MemoryError:
            raise
        except Exception:  # The class belongs to protobuf, and differs between its back ends.
            model = onnx.ModelProto()
    elif not isinstance(source, onnx.ModelProto):
        raise TypeError(
            f"the model is {describe(source)}; it must be a path, bytes or a ModelProto"
        )
    # The opsets follow the graph, so a file cut between two fields parses but lacks them.
    if not (model.graph.output and model.opset_import):
        raise ValueError(f"{path or 'the model'} is truncated, damaged or not an ONNX model")
    return model, path


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _info(value: Any, problems: list[str]) -> TensorInfo:
    if not value.name:
        raise ValueError("an input or output of the graph has no name")
    kind = value.type.WhichOneof("value")
    tensor = value.type.tensor_type
    if kind not in (None, "tensor_type") or tensor.elem_type == TensorProto.STRING:
        what = "string" if kind == "tensor_type" else kind.removesuffix("_type")
        problems.append(f"the {what} type of {value.name!r}")
    sizes = (dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
    return TensorInfo(
        value.name,
        tuple(size if size >= 0 else None for size in sizes) if tensor.HasField("shape") else None,
        dtype_of(tensor.elem_type, repr(value.name)) if tensor.elem_type else None,
    )


def _subgraphs(node: Any) -> Iterator[Any]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def _captured(node: Any) -> Iterator[str]:
    """Yield the names that the node's subgraphs take from outside."""
    if node.op_type.startswith(RANDOM_OPS) and not _domain(node.domain):
        yield RANDOM_STATE
    for graph in _subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(sparse.values.name for sparse in graph.sparse_initializer)
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in (*inner.input, *_captured(inner))]
        yield from (name for name in [*used, *(o.name for o in graph.output)] if name not in own)


def _tensors(node: Any) -> Iterator[Any]:
    for attribute in node.attribute:
        yield from (attribute.t, *attribute.tensors)
        yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
    for graph in _subgraphs(node):
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)
        for inner in graph.node:
            yield from _tensors(inner)


def read_node(original: Any, opsets: dict[str, int], path: Path | None) -> Node:
    proto = onnx.NodeProto()
    proto.CopyFrom(original)  # A part of the parsed model would keep all of its memory alive.
    proto.domain = _domain(proto.domain)
    for tensor in _tensors(proto):  # Else onnx's evaluator would look in the working directory.
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.CopyFrom(numpy_helper.from_array(read_tensor(tensor, path), tensor.name))
    attributes: dict[str, Any] = {}
    captured = sorted(set(_captured(proto)) - {""}, key=lambda name: (name == RANDOM_STATE, name))
    bodies = {}
    for attribute in proto.attribute:
        if attribute.HasField("g"):
            bodies[attribute.name] = _read_graph(attribute.g, opsets, path)
            bodies[attribute.name].captured = tuple(captured)
        elif attribute.type == AttributeProto.STRINGS:
            attributes[attribute.name] = [s.decode(errors="replace") for s in attribute.strings]
        elif attribute.HasField("tp"):  # Of Optional's type, only the elements' matters.
            inner = attribute.tp.sequence_type.elem_type.tensor_type
            attributes[attribute.name] = attribute.tp.tensor_type.elem_type or inner.elem_type or 1
        elif attribute.type == AttributeProto.STRING:
            attributes[attribute.name] = attribute.s.decode(errors="replace")
        elif attribute.type in _PLAIN_ATTRIBUTES:
            attributes[attribute.name] = helper.get_attribute_value(attribute)
        elif attribute.HasField("t") and proto.op_type == "ConstantOfShape":
            attributes[attribute.name] = read_tensor(attribute.t, path)
    return Node(
        op=f"{proto.domain}.{proto.op_type}" if proto.domain else proto.op_type,
        name=proto.name or next(iter(proto.output), ""),
        opset=opsets.get(proto.domain, 0),
        inputs=(*proto.input, *captured),
        outputs=tuple(proto.output),
        attributes=attributes,
        proto=proto,
        bodies=bodies,
    )


def _read_graph(graph: Any, opsets: dict[str, int], path: Path | None) -> Graph:
    constants = {tensor.name: read_tensor(tensor, path) for tensor in graph.initializer}
    sparse = {s.values.name: read_sparse_tensor(s, path) for s in graph.sparse_initializer}

    nodes = []
    for proto in graph.node:
        is_constant = proto.op_type == "Constant" and not _domain(proto.domain)
        value = proto.attribute[0] if len(proto.attribute) == len(proto.output) == 1 else None
        if is_constant and value and value.HasField("t"):
            constants[proto.output[0]] = read_tensor(value.t, path)
        elif is_constant and value and value.HasField("sparse_tensor"):
            sparse[proto.output[0]] = read_sparse_tensor(value.sparse_tensor, path)
        elif is_constant and value and (dtype := _CONSTANT_DTYPES.get(value.name)):
            constants[proto.output[0]] = np.array(helper.get_attribute_value(value), dtype)
        else:
            nodes.append(read_node(proto, opsets, path))

    stored_bytes = sum(x.nbytes for x in constants.values())
    constants |= sparse

    problems: list[str] = []
    inputs = tuple(_info(v, problems) for v in graph.input if v.name not in constants)
    outputs = tuple(_info(value, problems) for value in graph.output)
    return Graph(inputs, outputs, nodes, constants, opsets, set(), problems, stored_bytes)


def read(source: object) -> Graph:
    """Return the graph in a path, bytes or ModelProto."""
    model, path = _parse(source)
    _limits.require_bounded(model)
    if model.functions:
        try:
            model = onnx.inliner.inline_local_functions(model, convert_version=True)
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise ValueError(f"the model's functions cannot be inlined: {error}") from None
    opsets = {_domain(entry.domain): entry.version for entry in model.opset_import}
    graph = _read_graph(model.graph, opsets, path)
    for info in graph.inputs:
        if info.dtype is None and not graph.problems:
            raise ValueError(f"input {info.name!r} has no element type")
    return graph
