"""DLPack producers that offer no other way to their data."""

import ctypes
import types

import numpy as np

_NUMPY_EXPORTS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
_Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_exports = {}  # What each capsule of `_versioned` keeps alive, by its address.
_release = _Deleter(_exports.__delitem__)


class _ManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", _Deleter),
        ("flags", ctypes.c_uint64),
        ("dl_tensor", ctypes.c_byte * 48),
    )


def _versioned(array):
    """Return a DLPack 1.0 capsule. NumPy 2.0 makes only older ones, and only of writable arrays."""
    address, read_only = array.__array_interface__["data"]
    interface = array.__array_interface__ | {"data": (address, False)}
    legacy = np.asarray(types.SimpleNamespace(__array_interface__=interface)).__dlpack__()
    managed = _ManagedTensorVersioned((1, 0), None, _release, read_only)
    ctypes.memmove(managed.dl_tensor, _address_in(legacy, b"dltensor"), len(managed.dl_tensor))
    _exports[ctypes.addressof(managed)] = array, legacy, managed
    return _new_capsule(ctypes.addressof(managed), b"dltensor_versioned", None)


class Tensor:
    """A producer of DLPack 1.0 capsules, which carry a read-only flag."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        if _NUMPY_EXPORTS_VERSIONS or not options:
            return self.array.__dlpack__(**options)
        return _versioned(self.array)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __repr__(self):
        return f"{type(self).__name__}({self.array!r})"


class LegacyTensor(Tensor):
    """A producer from before DLPack 1.0, which does not know `max_version`."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Bfloat16Tensor(Tensor):
    """A producer of bfloat16. NumPy cannot export that, so this relabels uint16."""

    _DTYPE_CODE_OFFSET = 20  # In DLTensor: after data, device and ndim.
    _DL_BFLOAT = 4

    def __dlpack__(self, stream=None):
        capsule = self.array.view(np.uint16).__dlpack__()
        address = _address_in(capsule, b"dltensor")
        ctypes.c_uint8.from_address(address + self._DTYPE_CODE_OFFSET).value = self._DL_BFLOAT
        return capsule


class CudaTensor(Tensor):
    """A tensor that says that it lives on a GPU, and so will not hand over host memory."""

    def __dlpack__(self, **options):
        raise BufferError("the tensor is not on the host")

    def __dlpack_device__(self):
        return (2, 0)
