"""Why a node cannot run, as far as that shows without the shapes of the inputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from opkiln.onnx._graph import Node
from opkiln.onnx._ops import OPS

_OLDEST_OPSET = 6
# The ops in OPS follow their schemas up to this opset. A later schema may mean something else.
_NEWEST_SCHEMA = 27
_RANDOM_OPS = ("Bernoulli", "Multinomial", "RandomNormal", "RandomUniform")
_CHOICES = {
    "auto_pad": ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    "mode": ("constant",),
    "storage_order": (0, 1),
    "training_mode": (0,),
}
_FLOAT_OPS = ("Div", "Gemm", "MatMul", "ReduceMean")  # ONNX allows them integers too.


def require_opset(opsets: dict[str, int]) -> None:
    opset, newest = opsets.get("", _OLDEST_OPSET), onnx.defs.onnx_opset_version()
    if opset < _OLDEST_OPSET:
        raise ValueError(f"the model has opset {opset}; the oldest supported is {_OLDEST_OPSET}")
    if opset > newest:
        raise ValueError(
            f"the model has opset {opset}, but onnx {onnx.__version__} describes only those up "
            f"to {newest}; upgrade the onnx package"
        )


def _schema_refusals(node: Node, schema: Any, opsets: dict[str, int]) -> list[str]:
    # The checker stops at a node's first fault, and does not see the names that subgraphs capture.
    if unknown := [a.name for a in node.proto.attribute if a.name not in schema.attributes]:
        return [f"{node.op} with the unknown attribute {name}" for name in unknown]
    if any(attribute.HasField("g") for attribute in node.proto.attribute):
        return []
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, opsets
    try:
        onnx.checker.check_node(node.proto, context)
    except onnx.checker.ValidationError as error:
        return [f"an invalid {node.op}: {str(error).splitlines()[0]}"]
    return []


def _kernel_refusals(node: Node, operands: list[Any]) -> Iterator[str]:
    for name, value in node.attributes.items():
        if value not in _CHOICES.get(name, [value]):
            yield f"{name}={value!r}"
    rank = len(node.attributes.get("kernel_shape", ()))
    if node.op == "Conv" and operands[1] is not None:
        rank = rank or len(operands[1].shape or ()) - 2
    if rank > 2:
        yield f"a {rank}-D window"
    if node.op in _FLOAT_OPS and any(
        x is not None and np.dtype(x.dtype).kind in "iu" for x in operands[: 1 + (node.op == "Div")]
    ):
        yield "integers"
    if node.op == "BatchNormalization" and any(node.outputs[1:]):
        yield "the outputs of training"
    if node.op == "Dropout" and len(operands) == 3:
        ratio, training = (x if isinstance(x, np.ndarray) else None for x in operands[1:])
        drops = not node.inputs[1] or (ratio is not None and ratio.any())
        if drops and training is not None and training.any():
            yield "training_mode=1"


def refusals(node: Node, operands: list[Any], opsets: dict[str, int], is_traced: bool) -> list[str]:
    """Return the reasons against `node`, which is folded unless it `is_traced`.

    An operand is an array for a constant, a TensorInfo for an input of the model, and else None.
    """
    if (is_traced and node.op not in OPS) or node.op.startswith(_RANDOM_OPS):
        return [node.op]
    op_type, domain = node.proto.op_type, node.proto.domain
    if not onnx.defs.has(op_type, node.opset, domain):
        return [f"{node.op}, which opset {node.opset} lacks"]
    schema = onnx.defs.get_schema(op_type, node.opset, domain)
    if is_traced and schema.since_version > _NEWEST_SCHEMA:
        return [f"{node.op} as changed in opset {schema.since_version}"]
    reasons = _schema_refusals(node, schema, opsets)
    if is_traced and schema.min_input <= len(operands):
        reasons += [f"{node.op} with {what}" for what in _kernel_refusals(node, operands)]
    return reasons
