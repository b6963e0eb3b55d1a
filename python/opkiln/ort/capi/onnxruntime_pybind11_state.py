"""ONNX Runtime's exceptions. As there, none derives from another."""

from opkiln.ort._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)

__all__ = [
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
]


class Fail(Exception):
    """A node cannot run on its inputs, or a run was terminated."""


class InvalidArgument(Exception):
    """A name, dtype, shape or index does not fit the model."""


class NoSuchFile(Exception):
    """The model's file or a weight file is missing."""


class InvalidProtobuf(Exception):
    """The file is not an ONNX model."""


class InvalidGraph(Exception):
    """The model breaks ONNX's rules."""


class NotImplemented(Exception):
    """The model needs what opkiln lacks."""


class EPFail(Exception):
    """The device failed."""


class RuntimeException(Exception):
    """Memory ran out."""


# Applications catch these too. opkiln never raises them.
class EngineError(Exception): ...


class ModelLoaded(Exception): ...


class NoModel(Exception): ...


class NotFound(Exception): ...
