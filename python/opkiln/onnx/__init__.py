"""Running ONNX models on any device. It needs the `onnx` extra."""

import importlib.util

if importlib.util.find_spec("onnx") is None:
    raise ModuleNotFoundError(
        "opkiln.onnx needs the onnx package; install the onnx extra: pip install 'opkiln[onnx]'",
        name="onnx",
    )

from opkiln.onnx import backend
from opkiln.onnx._graph import TensorInfo
from opkiln.onnx._model import load

__all__ = ["TensorInfo", "backend", "load"]
