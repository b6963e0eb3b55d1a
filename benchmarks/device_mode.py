"""Finds the device that `--device` names, and the contenders that can run on it."""

from importlib.util import find_spec

import opkiln as ok
from benchmarks.contenders import CUDA_PEERS


def find_device(wanted: str) -> ok.Device:
    try:
        probe = ok.asarray([0], device=wanted)
    except ok.DeviceError as error:
        raise ValueError(str(error)) from None
    if not isinstance(probe, ok.Array):
        raise ValueError("--device takes a SYCL or OpenCL device; leave it out for the CPU")
    device: ok.Device = probe.device
    return device


def contenders_on(device: ok.Device) -> list[str]:
    """The installed peers that can use `device`, and opkiln."""
    peers = ["dpnp"] if device.id.startswith("sycl") else []
    if device.kind == "gpu" and "NVIDIA" in device.name:
        peers += CUDA_PEERS
    return [*(peer for peer in peers if find_spec(peer)), "opkiln"]
