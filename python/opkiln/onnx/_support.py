"""Why a node cannot run, as far as that shows without the shapes of the inputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import onnx

from opkiln.onnx._builder import Operand
from opkiln.onnx._graph import Node
from opkiln.onnx._ops import OPS
from opkiln.onnx._weights import dtype_of

_OLDEST_OPSET = 6
# The ops in OPS follow their schemas up to this opset. A later schema may mean something else.
_NEWEST_SCHEMA = 27
# ONNX Runtime had these before the opset that brought them, and its optimiser writes the first.
_EARLY = {"LayerNormalization": 17, "ThresholdedRelu": 10}


class Unsupported(ValueError):
    """The model is valid, as far as that shows, but needs what opkiln lacks."""


def require_opset(opsets: dict[str, int]) -> None:
    opset, newest = opsets.get("", _OLDEST_OPSET), onnx.defs.onnx_opset_version()
    if opset < _OLDEST_OPSET:
        raise ValueError(f"the model has opset {opset}; the oldest supported is {_OLDEST_OPSET}")
    if opset > newest:
        raise ValueError(
            f"the model has opset {opset}, but onnx {onnx.__version__} describes only those up "
            f"to {newest}; upgrade the onnx package"
        )


def _opset(node: Node) -> int:
    return max(node.opset, _EARLY.get(node.op, 0))


def _left_out(node: Node, schema: Any) -> list[int]:
    """Return the positions of the inputs that the node needs and lacks."""
    least = 2 if node.op == "Loop" else schema.min_input  # It need not carry anything.
    names = [*node.proto.input, *[""] * (least - len(node.proto.input))]
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    may_lack = {i for i, formal in enumerate(schema.inputs) if formal.option == optional}
    return [i for i, name in enumerate(names) if not name and i not in may_lack]


def _schema_refusals(node: Node, schema: Any, opsets: dict[str, int]) -> list[str]:
    # The checker stops at a node's first fault, and does not see the names that subgraphs capture.
    if unknown := [a.name for a in node.proto.attribute if a.name not in schema.attributes]:
        return [f"{node.op} with the unknown attribute {name}" for name in unknown]
    if left_out := _left_out(node, schema):  # The checker lets a variadic one be empty.
        return [f"an invalid {node.op}: it lacks input {left_out[0]}"]
    if node.bodies:
        given = {attribute.name for attribute in node.proto.attribute}
        missing = [
            name for name, a in schema.attributes.items() if a.required and name not in given
        ]
        return [f"an invalid {node.op}: it lacks {name}" for name in missing]
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {**opsets, node.proto.domain: _opset(node)}
    try:
        onnx.checker.check_node(node.proto, context)
    except onnx.checker.ValidationError as error:
        # The checker refuses Upsample and Scatter, which old files still have.
        if schema.deprecated:
            return []
        return [f"an invalid {node.op}: {str(error).splitlines()[0]}"]
    return []


def _foreign_refusals(node: Node, least: int, most: int, attributes: str) -> list[str]:
    unknown = [a.name for a in node.proto.attribute if a.name not in attributes.split()]
    refusals = [f"{node.op} with the unknown attribute {name}" for name in unknown]
    segments = (1, 4) if node.op.endswith("EmbedLayerNormalization") else ()
    if len(node.inputs) < least or any(node.inputs[most:]):
        refusals.append(f"{node.op} with {len(node.inputs)} inputs")
    elif left_out := [i for i in range(least) if not node.inputs[i] and i not in segments]:
        refusals.append(f"an invalid {node.op}: it lacks input {left_out[0]}")
    return refusals


def _schema(node: Node) -> Any:
    op_type, domain = node.proto.op_type, node.proto.domain
    if onnx.defs.has(op_type, _opset(node), domain):
        return onnx.defs.get_schema(op_type, _opset(node), domain)
    return None


def faults(node: Node, opsets: dict[str, int], reads_data: bool) -> list[str]:
    """Return the reasons why neither opkiln's kernels nor onnx's evaluator may run `node`."""
    if node.op in OPS and (own := OPS[node.op].schema) is not None:
        return _foreign_refusals(node, *own)
    if reads_data and node.op not in OPS:
        return [node.op]
    if (schema := _schema(node)) is None:
        return [f"{node.op}, which opset {node.opset} lacks"]
    return _schema_refusals(node, schema, opsets)


def _lacking_dtypes(node: Node, operands: list[Operand]) -> Iterator[str]:
    op = OPS[node.op]
    dtypes = [x.dtype for x in operands[: op.checked] if x and x.dtype is not None]
    if node.op in ("Cast", "BitCast") and isinstance(code := node.attributes.get("to"), int):
        dtypes.append(dtype_of(code, str(node)))
    for dtype in dict.fromkeys(dtypes):
        if dtype.kind in "OSU":
            yield "strings"
        elif op.dtypes is not None and dtype.name not in op.dtypes:
            yield "integers" if dtype.kind in "iu" else dtype.name


def _lacking_modes(node: Node, operands: list[Operand]) -> Iterator[str]:
    for name, choices in OPS[node.op].choices.items():
        if name in node.attributes and node.attributes[name] not in list(choices):
            yield f"{name}={node.attributes[name]!r}"
    if node.op == "BatchNormalization" and any(node.outputs[1:]):
        yield "the outputs of training"
    if node.op == "Dropout" and len(operands) == 3:
        ratio, training = (x and x.constant for x in operands[1:])
        drops = not node.inputs[1] or (ratio is not None and ratio.any())
        if drops and training is not None and training.any():
            yield "training_mode=1"


def missing_kernels(node: Node, operands: list[Operand]) -> list[str]:
    """Return the reasons why opkiln's kernels cannot run `node`."""
    if node.op not in OPS:
        return [node.op]
    if (schema := _schema(node)) is not None and schema.since_version > _NEWEST_SCHEMA:
        return [f"{node.op} as changed in opset {schema.since_version}"]
    lacks = [*_lacking_modes(node, operands), *_lacking_dtypes(node, operands)]
    return [f"{node.op} with {what}" for what in lacks]
