"""Execution providers, as ways to name a device."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opkiln import _devices, _drivers
from opkiln._errors import DeviceError, describe

CPU, CUDA, OPKILN = "CPUExecutionProvider", "CUDAExecutionProvider", "OpkilnExecutionProvider"
Options = Mapping[str, Any]


class Choice(NamedTuple):
    name: str
    options: Options
    device: str


def _nvidia_gpus() -> list[str]:
    return [device.id for device in _drivers.load("cuda").devices]


def get_all_providers() -> list[str]:
    return [CUDA, CPU, OPKILN]


def get_available_providers() -> list[str]:
    return [name for name in get_all_providers() if name != CUDA or _nvidia_gpus()]


def get_device() -> str:
    return "GPU" if _nvidia_gpus() else "CPU"


def _device_of(name: str, options: Options) -> str:
    if name == CPU:
        return "cpu"
    if name == OPKILN:
        return _devices.resolve(options.get("device", "cpu")).id
    if name != CUDA:
        raise DeviceError("opkiln has no such provider")
    index, gpus = int(options.get("device_id", 0)), _nvidia_gpus()
    if not 0 <= index < len(gpus):
        raise DeviceError(f"there is no NVIDIA GPU {index}")
    return gpus[index]


def choose(providers: Sequence[Any] | str | None, options: Sequence[Options] | None) -> Choice:
    """Return the first that is there. Each one before it gives a warning."""
    listed = [providers] if isinstance(providers, str) else list(providers or ())
    if listed and options and len(options) != len(listed):
        raise ValueError(
            f"InferenceSession: {len(listed)} providers have {len(options)} provider_options"
        )
    for i, provider in enumerate(listed):
        pair = (provider, options[i] if options else {}) if isinstance(provider, str) else provider
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], Mapping)):
            raise ValueError(
                f"InferenceSession: providers[{i}] is {describe(provider)}; it must be a name, "
                "or a name and a dict"
            )
        try:
            return Choice(pair[0], pair[1], _device_of(*pair))
        except DeviceError as error:
            warnings.warn(f"{pair[0]} is not available: {error}", stacklevel=3)
    return Choice(CPU, {}, "cpu")
