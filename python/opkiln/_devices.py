"""Choosing a device, and moving arrays to and from it."""

from __future__ import annotations

import contextlib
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
_DLPACK_ONE_API = 14
_MAX_SHOWN_BYTES = 1 << 20


def devices() -> list[Device]:
    """Return the devices that ops can run on, with "cpu" first. `opkiln info` says why any lack."""
    return [_drivers.host(), *(d for name in _drivers.NAMES for d in _drivers.load(name).devices)]


def resolve(device: object) -> Device:
    if not isinstance(device, str | Device):
        raise TypeError(f"device is {describe(device)}; it must be a Device or a device's id")
    wanted = str(device)
    if wanted == "cpu":
        return _drivers.host()
    name = wanted.partition(":")[0]
    if name not in _drivers.NAMES:
        raise ValueError(
            f"device is {wanted!r}; it must be 'cpu', 'sycl', 'opencl' or an id such as 'opencl:0'"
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


def _is_on_sycl(x: Any) -> bool:
    return hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] == _DLPACK_ONE_API


def _moved(x: Any, dtype: AnyDType, device: DeviceLike) -> Result:
    target = None if device is None else resolve(device)
    wanted = None if dtype is None else extended_dtype(dtype)
    if isinstance(x, _core.StandIn):
        if target not in (None, x.device) or (wanted is not None and wanted != x.dtype):
            raise TypeError(f"x is {x!r} on {x.device}, which cannot be moved or converted")
        return x
    if not isinstance(x, Array | np.ndarray) and _is_on_sycl(x):
        resolve("sycl")
        if hasattr(x, "sycl_queue"):  # Its producer does not wait for its own queue.
            x.sycl_queue.wait()
        x = _core.adopt(x)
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

    `device` is a Device, an id, or "sycl" or "opencl" for that driver's first GPU, else its first
    device. The result is a NumPy array for "cpu", and otherwise an Array. A dense dpctl or dpnp
    array is shared. A change of dtype is made on the host.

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
    """The capsule is ready for any `stream`: the array's own queue is waited for."""
    if dl_device == _DLPACK_CPU and copy is not False:
        return to_numpy(x).__dlpack__(max_version=max_version)
    if dl_device not in (None, x.__dlpack_device__()):
        raise BufferError(f"an array on {x.device} cannot go to DLPack device {dl_device}")
    exported = _core.tile(x, (), None) if copy else x
    return _core.export_dlpack(exported, max_version is not None and max_version[0] >= 1)
