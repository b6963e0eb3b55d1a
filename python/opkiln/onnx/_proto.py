"""The messages of onnx.proto, with the fields that opkiln reads, under their own names.

A field is a name, a kind and whether it repeats. A kind is a message's class, or a letter:

    i  an integer    s  a string    v  bytes, as their (offset, length) in the file
    f  a float       b  bytes       I, F, D  a tensor's int64, floats or doubles, as one bytearray
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from opkiln import _core


class Message:
    """A field that the file leaves out has its default. One of a message's kind is None."""

    FIELDS: ClassVar[dict[int, tuple[str, Any, bool]]] = {}
    size_bytes = 0  # In the file.

    def has(self, name: str) -> bool:
        return name in vars(self)

    def replace(self, **fields: Any) -> Any:
        copy = type(self)()
        vars(copy).update(vars(self), **fields)
        return copy


class Model(Message): ...


class Opset(Message): ...


class Entry(Message): ...


class Function(Message): ...


class Graph(Message): ...


class Node(Message): ...


class Attribute(Message): ...


class Tensor(Message): ...


class SparseTensor(Message): ...


class ValueInfo(Message): ...


class Type(Message): ...


class TensorType(Message): ...


class ElementType(Message):
    """That of a sequence or an optional."""


class Shape(Message): ...


class Dimension(Message): ...


_DEFAULTS = {"i": 0, "f": 0.0, "s": "", "b": b"", "I": b"", "F": b"", "D": b""}
_DATA_TYPES = {"I": np.uint64, "F": np.float32, "D": np.float64}


def _define(message: type[Message], **fields: tuple[int, Any]) -> None:
    """A kind in a list repeats."""
    message.FIELDS = {}
    for name, (number, kind) in fields.items():
        repeats = isinstance(kind, list)
        message.FIELDS[number] = name, kind[0] if repeats else kind, repeats
        setattr(message, name, () if repeats else _DEFAULTS.get(kind))


# fmt: off
_define(
    Model, ir_version=(1, "i"), producer_name=(2, "s"), domain=(4, "s"), model_version=(5, "i"),
    doc_string=(6, "s"), graph=(7, Graph), opset_import=(8, [Opset]), metadata_props=(14, [Entry]),
    functions=(25, [Function]),
)
_define(Opset, domain=(1, "s"), version=(2, "i"))
_define(Entry, key=(1, "s"), value=(2, "s"))
_define(
    Function, name=(1, "s"), input=(4, ["s"]), output=(5, ["s"]), node=(7, [Node]),
    opset_import=(9, [Opset]), domain=(10, "s"), attribute_proto=(11, [Attribute]),
    overload=(13, "s"),
)
_define(
    Graph, node=(1, [Node]), name=(2, "s"), initializer=(5, [Tensor]), doc_string=(10, "s"),
    input=(11, [ValueInfo]), output=(12, [ValueInfo]), sparse_initializer=(15, [SparseTensor]),
)
_define(
    Node, input=(1, ["s"]), output=(2, ["s"]), name=(3, "s"), op_type=(4, "s"),
    attribute=(5, [Attribute]), domain=(7, "s"), overload=(8, "s"),
)
_define(
    Attribute, name=(1, "s"), f=(2, "f"), i=(3, "i"), s=(4, "b"), t=(5, Tensor), g=(6, Graph),
    floats=(7, ["f"]), ints=(8, ["i"]), strings=(9, ["b"]), tensors=(10, [Tensor]),
    graphs=(11, [Graph]), tp=(14, Type), type=(20, "i"), ref_attr_name=(21, "s"),
    sparse_tensor=(22, SparseTensor),
)
_define(
    Tensor, dims=(1, ["i"]), data_type=(2, "i"), float_data=(4, "F"), int32_data=(5, "I"),
    string_data=(6, ["b"]), int64_data=(7, "I"), name=(8, "s"), raw_data=(9, "v"),
    double_data=(10, "D"), uint64_data=(11, "I"), external_data=(13, [Entry]),
    data_location=(14, "i"),
)
_define(SparseTensor, values=(1, Tensor), indices=(2, Tensor), dims=(3, ["i"]))
_define(ValueInfo, name=(1, "s"), type=(2, Type))
_define(
    Type, tensor_type=(1, TensorType), sequence_type=(4, ElementType), map_type=(5, Message),
    opaque_type=(7, Message), sparse_tensor_type=(8, TensorType), optional_type=(9, ElementType),
)
_define(TensorType, elem_type=(1, "i"), shape=(2, Shape))
_define(ElementType, elem_type=(1, Type))
_define(Shape, dim=(1, [Dimension]))
_define(Dimension, dim_value=(1, "i"), dim_param=(2, "s"))
# fmt: on


def parse(data: Any) -> Any:
    """Return the Model in a buffer, which is empty if the bytes are no message."""
    model = Model()
    return model if _core.read_message(model, data) else Model()


def from_protobuf(given: Any, kind: type[Message]) -> Any:
    """Return a message of the onnx package as ours. A tensor's `raw_data` is a way to get it."""
    message = kind()
    for field, value in given.ListFields():
        if field.number not in kind.FIELDS:
            continue
        name, inner, repeats = kind.FIELDS[field.number]
        if isinstance(inner, type):
            value = (
                [from_protobuf(x, inner) for x in value] if repeats else from_protobuf(value, inner)
            )
        elif inner == "v":
            value = lambda: given.raw_data  # noqa: E731  A copy of each would double the memory.
        elif inner in _DATA_TYPES:
            is_signed = inner == "I" and name != "uint64_data"
            value = np.array(value, np.int64 if is_signed else _DATA_TYPES[inner]).tobytes()
        setattr(message, name, list(value) if repeats else value)
    if kind in (Node, Attribute, Function):
        message.size_bytes = given.ByteSize()
    return message
