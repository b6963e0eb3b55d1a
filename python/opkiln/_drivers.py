"""The SYCL, OpenCL and CUDA drivers, which load on first use, and their devices."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, final

import numpy as np

from opkiln import _core
from opkiln._convert import extended_dtype

# The OpenCL loader of Intel's wheels, after the libraries that it needs.
_INTEL_LOADER = ("libintlc.so.5", "libsvml.so", "libirng.so", "libimf.so", "libOpenCL.so.1")
# A loader that is still starting shows a second thread only some of its platforms.
_loading = threading.RLock()
os.register_at_fork(
    before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
)


@final
class Device:
    """Somewhere that ops can run. `devices` lists them."""

    __module__ = "opkiln"
    __slots__ = ("_dtype_names", "_id", "_is_integrated", "_kind", "_name")

    def __init__(
        self, id: str, name: str, kind: str, dtype_names: Sequence[str], is_integrated: bool = False
    ) -> None:
        self._is_integrated = is_integrated
        self._id = id
        self._name = name
        self._kind = kind
        self._dtype_names = dtype_names

    @property
    def id(self) -> str:
        """Such as "cpu", "cuda:0" or "opencl:1"."""
        return self._id

    @property
    def name(self) -> str:
        """What the maker calls it."""
        return self._name

    @property
    def kind(self) -> str:
        """One of "cpu", "gpu" and "accelerator"."""
        return self._kind

    @property
    def dtypes(self) -> tuple[np.dtype[Any], ...]:
        """The dtypes that it computes with. It can hold and move all others too."""
        found = []
        for name in self._dtype_names:
            with contextlib.suppress(TypeError):  # bfloat16 needs ml_dtypes.
                found.append(extended_dtype(name))
        return tuple(found)

    def __eq__(self, other: object) -> bool:
        return self._id == other._id if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._id)

    def __str__(self) -> str:
        return self._id

    def __repr__(self) -> str:
        return f"Device(id={self._id!r}, name={self._name!r}, kind={self._kind!r})"


class Driver(NamedTuple):
    devices: list[Device]
    why_none: str  # With the remedy. Empty if there are devices.


@functools.cache
def host() -> Device:
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    floats = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
    with open("/proc/cpuinfo", errors="replace") as info:
        names = (line.partition(":")[2].strip() for line in info if line.startswith("model name"))
        name = next(names, os.uname().machine)
    return Device("cpu", name, "cpu", integers + floats)


def _program_cache() -> str:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(root, "opkiln", "programs") if os.path.isabs(root) else ""


def _sycl_plugin() -> str:
    return os.path.join(os.path.dirname(_core.__file__), "libopkiln_sycl.so.1")


# Each driver, with the path that it is loaded with: its plugin, or where it keeps its programs.
_PATHS = {"sycl": _sycl_plugin, "opencl": _program_cache, "cuda": _program_cache}
NAMES = tuple(_PATHS)


@functools.cache
def _register_intel_runtime() -> None:
    """Let OpenCL find the CPU runtime of the `sycl` extra, beside the system's drivers.

    That wheel's own registration holds a dead path. Its loader, unlike Debian's, takes more drivers
    from a variable, which it reads once.
    """
    folder = os.path.join(sys.prefix, "lib")
    paths = [os.path.join(folder, name) for name in (*_INTEL_LOADER, "libintelocl.so")]
    chosen = "OCL_ICD_VENDORS" in os.environ or "OCL_ICD_FILENAMES" in os.environ
    if chosen or not all(map(os.path.exists, paths)):
        return
    import ctypes

    os.environ["OCL_ICD_FILENAMES"] = paths.pop()
    try:
        loader = [ctypes.CDLL(path) for path in paths][-1]
        loader.clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
    finally:
        del os.environ["OCL_ICD_FILENAMES"]


def _load_nvrtc() -> None:
    """Open the NVRTC of the `cuda` extra or of PyTorch, if the system's loader finds none."""
    import ctypes

    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")  # Without a driver there is no need.
        with contextlib.suppress(OSError):
            ctypes.CDLL("libnvrtc.so.12")
            return
        for folder in sys.path:
            for name in ("libnvrtc-builtins.so.*", "libnvrtc.so.*"):
                for path in glob.glob(os.path.join(glob.escape(folder), "nvidia/*/lib", name)):
                    ctypes.CDLL(path)


@functools.cache
def load(name: str) -> Driver:
    path = _PATHS[name]()
    with _loading:
        if name == "cuda":
            _load_nvrtc()
        else:
            _register_intel_runtime()
        found, why_none = _core.load_driver(name, os.fsencode(path))
    return Driver([Device(*facts) for facts in found], why_none)
