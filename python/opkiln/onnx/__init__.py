"""Running ONNX models on any device."""

import importlib as _importlib
from types import ModuleType as _ModuleType

from opkiln.onnx._graph import TensorInfo
from opkiln.onnx._model import load

__all__ = ["TensorInfo", "backend", "load"]


def __getattr__(name: str) -> _ModuleType:
    if name == "backend":
        return _importlib.import_module("opkiln.onnx.backend")
    raise AttributeError(f"module 'opkiln.onnx' has no attribute {name!r}")
