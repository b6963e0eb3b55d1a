"""The interface of `onnx.backend.base`, through which ONNX's own tests drive a runtime.

A device is "CPU", as ONNX spells it, or anything that `opkiln.onnx.load` takes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnx.backend import base

import opkiln as ok
from opkiln import _devices
from opkiln.onnx._model import Model, load

__all__ = ["prepare", "run_model", "supports_device"]


class _Prepared(base.BackendRep):  # type: ignore[misc]
    def __init__(self, model: Model) -> None:
        self._model = model
        self._outputs = base.namedtupledict("Outputs", [info.name for info in model.outputs])

    def run(self, inputs: Any, **options: Any) -> Any:
        """Take a list, a dict or one array. The outputs can be indexed by position or by name."""
        if isinstance(inputs, Mapping):
            named = self._model.run(inputs)
            return self._outputs(*(named[info.name] for info in self._model.outputs))
        results = self._model(*inputs) if isinstance(inputs, list | tuple) else self._model(inputs)
        return self._outputs(*results) if isinstance(results, tuple) else self._outputs(results)


def _device_id(device: str | ok.Device) -> str | ok.Device:
    return "cpu" if isinstance(device, str) and device in ("CPU", "CPU:0") else device


def prepare(model: Any, device: str | ok.Device = "CPU", **options: Any) -> _Prepared:
    """Load `model`, and return an object whose `run(inputs)` gives a tuple of outputs."""
    return _Prepared(load(model, device=_device_id(device)))


def run_model(model: Any, inputs: Any, device: str | ok.Device = "CPU", **options: Any) -> Any:
    """Load `model` and run it once."""
    return prepare(model, device).run(inputs)


def supports_device(device: str | ok.Device) -> bool:
    """Return whether this machine has `device`."""
    try:
        _devices.resolve(_device_id(device))
    except (TypeError, ValueError, ok.DeviceError):
        return False
    return True
