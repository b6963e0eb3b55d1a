"""ONNX Runtime's Python interface for inference, on opkiln's engine.

Write `import opkiln.ort as ort`, or call `install()` before code that imports onnxruntime.
"""

from __future__ import annotations

import sys as _sys
import warnings as _warnings

from opkiln.ort import capi
from opkiln.ort._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from opkiln.ort._providers import get_all_providers, get_available_providers, get_device
from opkiln.ort._session import InferenceSession, ModelMetadata, NodeArg, set_seed
from opkiln.ort._values import IOBinding, OrtValue
from opkiln.ort.capi import onnxruntime_inference_collection as _collection
from opkiln.ort.capi import onnxruntime_pybind11_state as _state

__version__ = "1.32.0"  # The release whose interface this is. Applications compare it.
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def install() -> None:
    """Make `import onnxruntime` give this module, in this process."""
    module = _sys.modules[__name__]
    if _sys.modules.get("onnxruntime") not in (None, module):
        _warnings.warn(
            "install: onnxruntime is already imported, and the code that did so keeps it",
            RuntimeWarning,
            stacklevel=2,
        )
    for own in (module, capi, _collection, _state):
        _sys.modules[own.__name__.replace(__name__, "onnxruntime", 1)] = own


def get_version_string() -> str:
    return __version__


def disable_telemetry_events() -> None:
    """opkiln has no telemetry."""


def enable_telemetry_events() -> None:
    """opkiln has no telemetry."""


def set_default_logger_severity(severity: int) -> None:
    """opkiln logs nothing."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """opkiln logs nothing."""


def preload_dlls(*args: object, **kwargs: object) -> None:
    """opkiln opens a device's libraries when it is first used."""
