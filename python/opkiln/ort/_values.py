"""OrtValue and IOBinding, over arrays on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from opkiln._typing import DTypeLike, HostArray
from opkiln.ort.capi import onnxruntime_pybind11_state as errors

_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}


def type_name(dtype: np.dtype[Any] | None) -> str:
    name = "undefined" if dtype is None else dtype.name.replace("_", "")
    return f"tensor({_TYPE_NAMES.get(name, name)})"


class OrtValue:
    """It is on the host, whatever device is asked for. A run uploads it."""

    def __init__(self, array: HostArray) -> None:
        self._array = array

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: HostArray, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        return OrtValue(np.asarray(numpy_obj))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: list[int], element_type: DTypeLike, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        return OrtValue(np.zeros(shape, element_type))

    def numpy(self) -> HostArray:
        return self._array

    def update_inplace(self, np_arr: HostArray) -> None:
        if (np_arr.shape, np_arr.dtype) != (self._array.shape, self._array.dtype):
            raise errors.InvalidArgument(
                f"the value is {self._array.dtype} {self._array.shape}, and cannot take "
                f"{np_arr.dtype} {np_arr.shape}"
            )
        self._array[...] = np_arr

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`. It takes no raw addresses."""

    def __init__(self, session: Any) -> None:
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: HostArray) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: object = None,
        shape: object = None,
    ) -> None:
        """The run allocates it, with the type and the shape that the model gives."""
        self._targets[name] = None

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()

    def synchronize_inputs(self) -> None:
        """A run has finished when it returns."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[HostArray]:
        return [value.numpy().copy() for value in self._results]

    def _take(self, arrays: list[HostArray]) -> None:
        pairs = list(zip(self._targets.values(), arrays, strict=False))
        for target, array in pairs:
            if target is not None:
                target.update_inplace(array)
        self._results = [target or OrtValue(array) for target, array in pairs]
