"""The devices under test, and the one on which the running test works."""

import contextlib
import functools
import os

import numpy as np

import opkiln as ok
from opkiln import _core, _devices

PROFILE = os.environ.get("HYPOTHESIS_PROFILE", "quick")
# A device builds each kernel for each dtype, so the quick profile tries only some. PoCL builds
# slowest, and its kernels have the same bodies as SYCL's.
_QUICK_DTYPES = ["int8", "int32", "uint64", "float16", "bfloat16", "float32", "float64"]
_QUICK_DTYPES_ON_AN_OPENCL_CPU = ["int8", "int32", "float16", "float32"]

_current = _devices.resolve("cpu")


def _named(name):
    device = _devices.resolve(name)
    if name == "opencl" and device.kind != "gpu":
        # Intel's runtime is already reached through SYCL. These are PoCL's names for a CPU.
        own = (d for d in ok.devices() if d.id.startswith("opencl:"))
        return next((d for d in own if d.name.startswith(("pthread-", "cpu-"))), device)
    return device


@functools.cache
def under_test():
    """Return the devices that OPKILN_TEST_DEVICES names. One that is missing is an error."""
    names = (os.environ.get("OPKILN_TEST_DEVICES") or "cpu").split(",")
    return list(dict.fromkeys(_named(name.strip()) for name in names))


def accelerators():
    return [device for device in under_test() if device.id != "cpu"]


def current():
    return _current


def on_host():
    return _current.id == "cpu"


@contextlib.contextmanager
def using(device, *, gpu=False, huge=False, cpu=False):
    """Send `Call`s to `device`, with the kernels for a `gpu`, a `cpu` or `huge` arrays."""
    global _current
    before, _current = _current, device
    _core.pretend(gpu=gpu, huge=huge, cpu=cpu)
    try:
        yield device
    finally:
        _core.pretend()
        _current = before


def is_tried(dtype, device):
    """Whether this profile tests arithmetic in `dtype` on `device`."""
    if device.id == "cpu" or dtype.kind == "b":
        return True
    builds_slowly = device.id.startswith("opencl:") and device.kind == "cpu"
    quick = _QUICK_DTYPES_ON_AN_OPENCL_CPU if builds_slowly else _QUICK_DTYPES
    return dtype in device.dtypes and (PROFILE == "long" or dtype.name in quick)


def saves_builds():
    """Whether to spare the current device a build for each further elementwise function."""
    return PROFILE != "long" and _current.id.startswith("opencl:")


def computes_in(dtype):
    """Whether the current device has arithmetic in `dtype`, whatever the profile."""
    return on_host() or np.dtype(dtype) in {*_current.dtypes, np.dtype(bool)}


@functools.cache
def _flushes(device):
    """Mesa's llvmpipe keeps subnormals in a sum, but its mathematical functions flush them."""
    small, low = (ok.asarray(np.full(4, value, "f4"), device=device) for value in (1e-40, -95))
    return not all(ok.to_numpy(result).all() for result in (ok.add(small, small), ok.exp(low)))


def flushes(dtype):
    """Whether the current device's arithmetic may take the subnormals of `dtype` for zeros.

    OpenCL allows that only in float32. bfloat16 has the same range, and is computed in it.
    """
    is_at_risk = np.dtype(dtype).name in ("float32", "bfloat16", "complex64")
    return is_at_risk and not on_host() and _flushes(_current)


def tried(candidates):
    """Return those of the dtypes in which the current device's arithmetic is tested."""
    return [dtype for dtype in candidates if is_tried(np.dtype(dtype), _current)]


def placed(x):
    """Return `x` on the current device. For the host that is `x` itself, in its own layout."""
    return x if on_host() else ok.asarray(x, device=_current)


def fetched(result):
    """Return on the host a result, or a sequence of them, that must be on the current device."""
    if on_host():
        return result
    if isinstance(result, list | tuple):
        return type(result)(map(fetched, result))
    assert type(result) is ok.Array
    assert result.device == _current
    return ok.to_numpy(result)
