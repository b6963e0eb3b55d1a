"""DLPack producers that offer no other way to their data."""

import ctypes

import numpy as np


class Tensor:
    """A producer of DLPack 1.0 capsules, which carry a read-only flag."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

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
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(address + self._DTYPE_CODE_OFFSET).value = self._DL_BFLOAT
        return capsule


class CudaTensor(Tensor):
    """A tensor that says that it lives on a GPU, and so will not hand over host memory."""

    def __dlpack__(self, **options):
        raise BufferError("the tensor is not on the host")

    def __dlpack_device__(self):
        return (2, 0)
