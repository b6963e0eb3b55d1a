"""Parsing a model into a Graph, which then needs neither the file nor the message."""

from __future__ import annotations

import contextlib
import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from opkiln._errors import describe
from opkiln.onnx import _limits, _proto
from opkiln.onnx._graph import RANDOM_OPS, RANDOM_STATE, About, Graph, Node, TensorInfo
from opkiln.onnx._inline import domain_of, inlined, opsets_of
from opkiln.onnx._weights import STRING, Source, dtype_of, read_sparse_tensor, read_tensor

_PLAIN_ATTRIBUTES = {1: "f", 2: "i", 6: "floats", 7: "ints"}  # By ONNX's codes.
_STRING_ATTRIBUTE, _STRINGS_ATTRIBUTE = 3, 8
# The forms of Constant that are not tensors.
_CONSTANT_FORMS = {
    "value_int": ("i", np.int64),
    "value_ints": ("ints", np.int64),
    "value_float": ("f", np.float32),
    "value_floats": ("floats", np.float32),
    "value_string": ("s", object),
    "value_strings": ("strings", object),
}
# What a failed download leaves.
_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, and not the model; run `git lfs pull`",
    b"<!doctype html": "an HTML page, and not the model; download the raw file",
    b"<html": "an HTML page, and not the model; download the raw file",
}


class NotAModel(ValueError):
    """The bytes are no ONNX model at all."""


@contextlib.contextmanager
def _opened(given: object) -> Iterator[Source]:
    if isinstance(given, bytes | bytearray | memoryview):
        yield Source(data=memoryview(given if isinstance(given, bytes) else bytes(given)))
        return
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"the model is {describe(given)}; it must be a path, bytes or a ModelProto")
    path = Path(os.fsdecode(given))
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size == 0:  # A pipe cannot be mapped.
            yield Source(path, memoryview(file.read()))
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            yield Source(path, mapped, file.fileno())


def _info(value: Any, problems: list[str]) -> TensorInfo:
    if not value.name:
        raise ValueError("an input or output of the graph has no name")
    kinds = [name for name in vars(value.type or _proto.Type()) if name.endswith("_type")]
    tensor: Any = value.type.tensor_type if kinds == ["tensor_type"] else _proto.TensorType()
    if kinds not in ([], ["tensor_type"]) or tensor.elem_type == STRING:
        what = "string" if tensor.elem_type else kinds[-1].removesuffix("_type")
        problems.append(f"the {what} type of {value.name!r}")
    shape = tensor.shape and tuple(
        dim.dim_value if dim.has("dim_value") and dim.dim_value >= 0 else None
        for dim in tensor.shape.dim
    )
    dtype = dtype_of(tensor.elem_type, repr(value.name)) if tensor.elem_type else None
    return TensorInfo(value.name, shape, dtype)


def _subgraphs(node: Any) -> Iterator[Any]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.g is not None else attribute.graphs


def _read_tensors(graph: Any, nodes: Iterable[Any], source: Source) -> None:
    """Make all the tensors within the graph or the nodes hold their items."""
    attributes = [attribute for node in nodes for attribute in node.attribute]
    sparse = [*graph.sparse_initializer, *filter(None, (a.sparse_tensor for a in attributes))]
    tensors = [x for a in attributes for x in (a.t, *a.tensors) if x is not None]
    for tensor in (*graph.initializer, *tensors):
        read_tensor(tensor, source)
    for tensor in sparse:
        tensor.items = read_sparse_tensor(tensor, source)
    for attribute in attributes:
        for inner in [attribute.g] if attribute.g is not None else attribute.graphs:
            _read_tensors(inner, inner.node, source)


def _captured(node: Any) -> Iterator[str]:
    """Yield the names that the node's subgraphs take from outside."""
    if node.op_type.startswith(RANDOM_OPS) and not domain_of(node):
        yield RANDOM_STATE
    for graph in _subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(sparse.values.name for sparse in graph.sparse_initializer)
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in (*inner.input, *_captured(inner))]
        yield from (name for name in [*used, *(o.name for o in graph.output)] if name not in own)


def _element_type(given: Any) -> int:
    while given is not None and given.tensor_type is None:
        given = getattr(given.sequence_type or given.optional_type, "elem_type", None)
    return int((given and given.tensor_type.elem_type) or 1)


def _node_of(proto: Any, opsets: dict[str, int]) -> Node:
    domain = domain_of(proto)
    attributes: dict[str, Any] = {}
    captured = sorted(set(_captured(proto)) - {""}, key=lambda name: (name == RANDOM_STATE, name))
    bodies = {}
    for attribute in proto.attribute:
        if attribute.g is not None:
            bodies[attribute.name] = _graph_of(attribute.g, opsets)
            bodies[attribute.name].captured = tuple(captured)
        elif attribute.type in _PLAIN_ATTRIBUTES:
            value = getattr(attribute, _PLAIN_ATTRIBUTES[attribute.type])
            attributes[attribute.name] = [] if value == () else value
        elif attribute.type == _STRING_ATTRIBUTE:
            attributes[attribute.name] = attribute.s.decode(errors="replace")
        elif attribute.type == _STRINGS_ATTRIBUTE:
            attributes[attribute.name] = [s.decode(errors="replace") for s in attribute.strings]
        elif attribute.tp is not None:  # Of Optional's type, only the elements' matters.
            attributes[attribute.name] = _element_type(attribute.tp)
        elif attribute.t is not None and proto.op_type == "ConstantOfShape":
            attributes[attribute.name] = np.asarray(attribute.t.items)
    return Node(
        op=f"{domain}.{proto.op_type}" if domain else proto.op_type,
        name=proto.name or next(iter(proto.output), ""),
        opset=getattr(proto, "opsets", opsets).get(domain, 0),
        inputs=(*proto.input, *captured),
        outputs=tuple(proto.output),
        attributes=attributes,
        proto=proto,
        bodies=bodies,
    )


def read_node(given: Any, opsets: dict[str, int]) -> Node:
    """Return a NodeProto of the onnx package as a Node."""
    proto = _proto.from_protobuf(given, _proto.Node)
    _read_tensors(_proto.Graph(), [proto], Source())
    return _node_of(proto, opsets)


def _constant_in(attribute: Any) -> Any:
    """Return the value of a Constant node's attribute, or None if it has none."""
    if (tensor := attribute.t or attribute.sparse_tensor) is not None:
        return tensor.items
    if attribute.name not in _CONSTANT_FORMS:
        return None
    field, dtype = _CONSTANT_FORMS[attribute.name]
    value = getattr(attribute, field)
    if field == "s":
        value = value.decode(errors="replace")
    elif field == "strings":
        value = [s.decode(errors="replace") for s in value]
    return np.array(value, dtype)


def _graph_of(graph: Any, opsets: dict[str, int]) -> Graph:
    constants = {tensor.name: tensor.items for tensor in graph.initializer}
    stored_bytes = sum(x.nbytes for x in constants.values())
    constants |= {sparse.values.name: sparse.items for sparse in graph.sparse_initializer}
    nodes = []
    for proto in graph.node:
        is_constant = proto.op_type == "Constant" and not domain_of(proto)
        is_plain = is_constant and len(proto.attribute) == len(proto.output) == 1
        if is_plain and (value := _constant_in(proto.attribute[0])) is not None:
            constants[proto.output[0]] = value
            stored_bytes += 0 if proto.attribute[0].sparse_tensor else value.nbytes
        else:
            nodes.append(_node_of(proto, opsets))

    problems: list[str] = []
    inputs = tuple(_info(v, problems) for v in graph.input if v.name not in constants)
    outputs = tuple(_info(value, problems) for value in graph.output)
    return Graph(inputs, outputs, nodes, constants, opsets, set(), problems, stored_bytes)


def _about(model: Any, graph: Graph) -> About:
    values = [v for v in (*model.graph.output, *model.graph.input) if v.type and v.type.tensor_type]
    shapes = {v.name: v.type.tensor_type.shape for v in values}
    defaults = [v for v in model.graph.input if v.name in graph.constants]
    return About(
        producer_name=model.producer_name,
        graph_name=model.graph.name,
        graph_description=model.graph.doc_string,
        domain=model.domain,
        description=model.doc_string,
        version=model.model_version if model.has("model_version") else None,
        metadata={entry.key: entry.value for entry in model.metadata_props},
        dimension_names={n: tuple(d.dim_param for d in s.dim) for n, s in shapes.items() if s},
        # Before version 4, every initializer had to be listed as an input.
        overridable=tuple(_info(v, []) for v in defaults if model.ir_version >= 4),
    )


def _read_model(model: Any, source: Source) -> Graph:
    name = source.path or "the model"
    # The opsets follow the graph, so a file cut between two fields parses but lacks them.
    if not (model.graph and model.graph.output and model.opset_import):
        start = bytes(source.data[:256]).lstrip(b"\xef\xbb\xbf \t\r\n").lower()
        what = next((what for mark, what in _IMPOSTORS.items() if start.startswith(mark)), None)
        raise NotAModel(f"{name} is {what or 'truncated, damaged or not an ONNX model'}")
    _limits.require_bounded(model)
    _read_tensors(model.graph, model.graph.node, source)
    for function in model.functions:
        defaults = _proto.Node().replace(attribute=function.attribute_proto)
        _read_tensors(_proto.Graph(), [defaults, *function.node], source)
    graph = _graph_of(inlined(model), opsets_of(model.opset_import))
    graph.about = _about(model, graph)
    for info in graph.inputs:
        if info.dtype is None and not graph.problems:
            raise ValueError(f"input {info.name!r} has no element type")
    return graph


def read(given: object) -> Graph:
    """Return the graph in a path, bytes or ModelProto."""
    if getattr(getattr(given, "DESCRIPTOR", None), "name", None) == "ModelProto":
        return _read_model(_proto.from_protobuf(given, _proto.Model), Source())
    with _opened(given) as source:
        try:
            model = _proto.parse(source.data)
        except ValueError as error:
            raise NotAModel(
                f"{source.path or 'the model'} is too large or damaged: {error}"
            ) from None
        if source.descriptor is not None:  # The tensors are read, and must not be resident twice.
            source.data.madvise(mmap.MADV_DONTNEED)
        return _read_model(model, source)
