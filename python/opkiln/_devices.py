"""Choosing a device, and moving arrays to and from it."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import numpy as np

from opkiln import _core, _drivers
from opkiln._convert import extended_dtype
from opkiln._core import Array
from opkiln._drivers import Device
from opkiln._errors import DeviceError, describe, renamed
from opkiln._typing import AnyDType, ArrayLike, DeviceLike, HostArray, Result

__all__ = ["Device", "asarray", "devices", "synchronize", "to_numpy"]

_DLPACK_CPU = (1, 0)
_DLPACK_DRIVERS = {2: "cuda", 13: "cuda", 14: "sycl"}  # By DLPack's types of device.
_SHARED, _COPY, _HOST_COPY = range(3)
_GPU_DRIVERS = "cuda", "opencl", "sycl"  # The best first, for a GPU that several of them have.
_MAX_SHOWN_BYTES = 1 << 20


def devices() -> list[Device]:
    """Return the devices that ops can run on, with "cpu" first.

    It loads every driver. `opkiln info` says why one has no device.
    """
    return [_drivers.host(), *(d for name in _drivers.NAMES for d in _drivers.load(name).devices)]


def _best_gpu() -> Device:
    integrated, reasons = [], []
    for name in _GPU_DRIVERS:
        found, why_none = _drivers.load(name)
        reasons.append(f"{name}: {why_none or 'none of its devices is one'}")
        for device in found:
            if device.kind == "gpu" and not device._is_integrated:
                return device
        integrated += [device for device in found if device.kind == "gpu"]
    if not integrated:
        raise DeviceError(f"device is 'gpu', but there is none. {'. '.join(reasons)}")
    return integrated[0]


def resolve(device: object) -> Device:
    if not isinstance(device, str | Device):
        raise TypeError(f"device is {describe(device)}; it must be a Device or a device's id")
    wanted = str(device)
    if wanted == "cpu":
        return _drivers.host()
    if wanted == "gpu":
        return _best_gpu()
    name = wanted.partition(":")[0]
    if name not in _drivers.NAMES:
        raise ValueError(
            f"device is {wanted!r}; it must be 'cpu', 'gpu', 'cuda', 'sycl', 'opencl' or an id "
            "such as 'opencl:0'"
        )
    found, why_none = _drivers.load(name)
    if not found:
        raise DeviceError(f"device is {wanted!r}, but {name} has none: {why_none}")
    if wanted == name:
        return next((d for d in found if d.kind == "gpu"), found[0])
    for candidate in found:
        if candidate.id == wanted:
            return candidate
    raise ValueError(f"device is {wanted!r}, but {name} has only {', '.join(map(str, found))}")


def _on_its_gpu(x: Any) -> contextlib.AbstractContextManager[object]:
    """PyTorch exports only from the current GPU, and CuPy orders only the current GPU's stream."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    scope: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if torch and isinstance(x, torch.Tensor) and x.is_cuda:
        scope = torch.cuda.device(x.device)
    elif cupy and isinstance(x, cupy.ndarray):
        scope = x.device
    return scope


def _adopted(x: Any) -> Any:
    """Return another library's array as an Array, if it is on a device."""
    driver = hasattr(x, "__dlpack_device__") and _DLPACK_DRIVERS.get(x.__dlpack_device__()[0])
    if not driver:
        return x
    resolve(driver)
    # SYCL's producers do not wait for their own queues. CUDA's put their work ahead of our stream.
    if hasattr(x, "sycl_queue"):
        x.sycl_queue.wait()
    elif getattr(x, "is_xpu", False):
        sys.modules["torch"].xpu.synchronize(x.device)
    with _on_its_gpu(x):
        return _core.adopt(x)


def _moved(x: Any, dtype: AnyDType, device: DeviceLike) -> Result:
    target = None if device is None else resolve(device)
    wanted = None if dtype is None else extended_dtype(dtype)
    if isinstance(x, _core.StandIn):
        if target not in (None, x.device) or (wanted is not None and wanted != x.dtype):
            raise TypeError(f"x is {x!r} on {x.device}, which cannot be moved or converted")
        return x
    if not isinstance(x, Array | np.ndarray):
        x = _adopted(x)
    if isinstance(x, Array):
        target = target or x.device
        if target == x.device and (wanted is None or wanted.newbyteorder("=") == x.dtype):
            return x
        x = _core.download(x)
    # Python values go straight to the dtype, so that an integer that does not fit is refused.
    checked = _core.as_array(x, "x")
    plain = wanted is not None and isinstance(x, list | tuple | int | float | complex)
    host = _core.as_array(np.asarray(x if plain else checked, wanted), "x")
    return host if target is None or target.id == "cpu" else _core.upload(host, target)


def asarray(x: ArrayLike, /, dtype: AnyDType = None, *, device: DeviceLike = None) -> Result:
    """Return `x` as an array of `dtype` on `device`, by default its own. It copies only if it must.

    `device` is a Device, an id, "gpu" for the best GPU, or a driver's name for its first GPU, else
    its first device. The result is a NumPy array for "cpu", and otherwise an Array. A dense array
    of PyTorch or CuPy on CUDA, or of dpctl or dpnp, is shared. A change of dtype, or a move between
    two devices, goes by way of the host.

    Examples
    --------
    >>> asarray([1, 2], "float32")
    array([1., 2.], dtype=float32)
    """
    try:
        return _moved(x, dtype, device)
    except Exception as error:
        raise renamed("asarray", error) from None


def to_numpy(x: ArrayLike, /) -> HostArray:
    """Return `x` on the host. For an Array, it waits for the work that computes it."""
    if isinstance(x, _core.StandIn):
        raise TypeError(f"to_numpy: x is {x!r}, which has no values")
    try:
        host: HostArray = _moved(x, None, "cpu")
    except Exception as error:
        raise renamed("to_numpy", error) from None
    return host


def synchronize(device: DeviceLike = None) -> None:
    """Wait for the work that is queued on `device`, by default on all."""
    _core.synchronize(device)


# The methods of Array.


def array_repr(x: Array) -> str:
    facts = f"shape={x.shape}, dtype={x.dtype}, device='{x.device}')"
    with contextlib.suppress(DeviceError):
        if x.nbytes <= _MAX_SHOWN_BYTES:
            values = np.array2string(to_numpy(x), separator=", ", prefix="Array(")
            return f"Array({values}, {facts}"
    return f"Array({facts}"


def array_to_host(x: Array, dtype: AnyDType, copy: bool | None) -> HostArray:
    if copy is False:
        raise ValueError(f"__array__: an array on {x.device} cannot be read without a copy")
    return np.asarray(to_numpy(x), None if dtype is None else extended_dtype(dtype))


def array_to_dlpack(
    x: Array,
    *,
    stream: object = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    """The capsule is ready for any `stream`. The queue is waited for, unless it is that stream."""
    versioned = max_version is not None and max_version[0] >= 1
    if dl_device == _DLPACK_CPU and copy is not False:
        return _core.export_dlpack(_core.tile(x, (), None), versioned, _HOST_COPY, False)
    own = x.__dlpack_device__()
    if dl_device not in (None, own):
        raise BufferError(f"an array on {x.device} cannot go to DLPack device {dl_device}")
    is_cuda = _DLPACK_DRIVERS[own[0]] == "cuda"
    if is_cuda and (stream == 0 or not isinstance(stream, int | None)):
        raise ValueError(f"__dlpack__: stream is {stream!r}; it must be None, -1, 1, 2 or a handle")
    exported = _core.tile(x, (), None) if copy else x
    # None and 1 are CUDA's legacy default stream, which is the queue. -1 asks for no wait.
    to_other_queue = not (is_cuda and stream in (None, 1, -1))
    if to_other_queue:
        synchronize(x.device)
    return _core.export_dlpack(exported, versioned, _COPY if copy else _SHARED, to_other_queue)
