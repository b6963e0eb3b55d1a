"""Why a node cannot run, as far as that shows without the shapes of the inputs."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator

import numpy as np

from opkiln.onnx import _schemas
from opkiln.onnx._builder import Operand
from opkiln.onnx._graph import Node
from opkiln.onnx._ops import OPS
from opkiln.onnx._weights import dtype_of

_OLDEST_OPSET = 6
# ONNX Runtime had these before the opset that brought them, and its optimiser writes the first. A
# Loop may carry nothing in any opset.
_EARLY = {"LayerNormalization": 17, "Loop": 11, "ThresholdedRelu": 10}


class Unsupported(ValueError):
    """The model is valid, as far as that shows, but needs what opkiln lacks."""


def has_onnx() -> bool:
    """Whether the package is installed. Only rare models need it."""
    return importlib.util.find_spec("onnx") is not None


def require_opset(opsets: dict[str, int]) -> None:
    opset = opsets.get("", _OLDEST_OPSET)
    if opset < _OLDEST_OPSET:
        raise ValueError(f"the model has opset {opset}; the oldest supported is {_OLDEST_OPSET}")
    if opset > _schemas.NEWEST_OPSET and not (
        has_onnx() and opset <= importlib.import_module("onnx.defs").onnx_opset_version()
    ):
        raise ValueError(
            f"the model has opset {opset}, but opkiln knows only those up to "
            f"{_schemas.NEWEST_OPSET}; upgrade the onnx package, which tells it what has changed"
        )


def _opset(node: Node) -> int:
    return max(node.opset, _EARLY.get(node.op, 0))


def _schema_refusals(node: Node) -> list[str]:
    schema = _schemas.schema_of(node.op, _opset(node))
    if schema is None:
        return [f"{node.op}, which opset {node.opset} lacks"]
    if unknown := [a.name for a in node.proto.attribute if a.name not in schema.attributes]:
        return [f"{node.op} with the unknown attribute {name}" for name in unknown]
    fault = next(_schemas.faults(node.proto, schema), None)
    return [f"an invalid {node.op}: {fault}"] if fault else []


def _contrib_refusals(node: Node, least: int, most: int, attributes: str) -> list[str]:
    unknown = [a.name for a in node.proto.attribute if a.name not in attributes.split()]
    refusals = [f"{node.op} with the unknown attribute {name}" for name in unknown]
    segments = (1, 4) if node.op.endswith("EmbedLayerNormalization") else ()
    if len(node.inputs) < least or any(node.inputs[most:]):
        refusals.append(f"{node.op} with {len(node.inputs)} inputs")
    elif left_out := [i for i in range(least) if not node.inputs[i] and i not in segments]:
        refusals.append(f"an invalid {node.op}: it lacks input {left_out[0]}")
    return refusals


def faults(node: Node, reads_data: bool) -> list[str]:
    """Return the reasons why neither opkiln's kernels nor onnx's evaluator may run `node`."""
    if node.op in OPS:
        own = OPS[node.op].schema
        return _schema_refusals(node) if own is None else _contrib_refusals(node, *own)
    if reads_data:
        return [node.op]
    if not has_onnx():
        return []
    from opkiln.onnx import _reference

    return _reference.faults(node)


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
        drops = not node.inputs[1] or (ratio is not None and np.any(ratio))
        if drops and training is not None and np.any(training):
            yield "training_mode=1"


def missing_kernels(node: Node, operands: list[Operand]) -> list[str]:
    """Return the reasons why opkiln's kernels cannot run `node`."""
    if node.op not in OPS:
        return [node.op]
    if node.opset > _schemas.NEWEST_OPSET and OPS[node.op].schema is None:
        import onnx.defs

        if (
            since := onnx.defs.get_schema(node.op, node.opset).since_version
        ) > _schemas.NEWEST_OPSET:
            return [f"{node.op} as changed in opset {since}"]
    lacks = [*_lacking_modes(node, operands), *_lacking_dtypes(node, operands)]
    return [f"{node.op} with {what}" for what in lacks]
