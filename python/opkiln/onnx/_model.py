"""A loaded model: its inputs' checks, and its programs."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

import opkiln as ok
from opkiln import _core, _devices
from opkiln._errors import describe, prefixed, renamed
from opkiln._typing import ArrayLike, HostArray, Result
from opkiln.onnx._graph import Graph, TensorInfo
from opkiln.onnx._prepare import prepare
from opkiln.onnx._trace import record

# Each program holds its own packed weights and arena.
_CACHED_PROGRAMS = 8
# These have no dtype of their own, so they take the model's.
_UNTYPED = (list, tuple, int, float)


class _Slot:
    """A place in the cache. Threads that want the same program wait for one of them to make it."""

    def __init__(self, key: Hashable) -> None:
        self.lock = threading.Lock()
        self.program: ok.Program | None = None


def _checked(x: Any, info: TensorInfo) -> HostArray:
    what = f"input {info.name!r}"
    array = ok.to_numpy(x) if isinstance(x, ok.Array) else _core.as_array(x, what)
    if info.dtype is not None and array.dtype != info.dtype:
        if array.dtype.newbyteorder("=") == info.dtype:
            array = array.astype(info.dtype)
        elif type(x) in _UNTYPED and np.can_cast(array.dtype, info.dtype, "same_kind"):
            array = np.asarray(x, info.dtype)
        else:
            raise TypeError(f"{what} has dtype {array.dtype}, but the model takes {info.dtype}")
    if info.shape is not None and array.shape != info.shape:
        pairs = zip(array.shape, info.shape, strict=False)
        if array.ndim != len(info.shape) or any(n not in (None, size) for size, n in pairs):
            raise ValueError(f"{what} has shape {array.shape}, but the model takes {info.shape}")
    return array


class Model:
    """A network that is ready to run. Call it with its inputs in order.

    It returns one NumPy array, or a tuple if it has several outputs. It may be called from several
    threads at once, and pickled.
    """

    def __init__(self, graph: Graph, device: str) -> None:
        self._graph, self._device = graph, device
        self._slot = functools.lru_cache(_CACHED_PROGRAMS)(_Slot)
        shapes: list[Any] = [info.shape for info in graph.inputs]
        if not graph.specialised and all(s is not None and None not in s for s in shapes):
            self._bind([np.empty(s, i.dtype) for s, i in zip(shapes, graph.inputs, strict=True)])

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._graph.inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._graph.outputs

    def __repr__(self) -> str:
        inputs, outputs = ([info.name for info in side] for side in (self.inputs, self.outputs))
        return f"<ONNX model from {inputs} to {outputs} on {self._device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._graph, self._device)

    def _bind(self, inputs: Sequence[ArrayLike]) -> tuple[ok.Program, list[Result]]:
        """Return the program for `inputs`, and its arguments."""
        if len(inputs) != len(self.inputs):
            names = [info.name for info in self.inputs]
            raise TypeError(
                f"got {len(inputs)} input(s), but the model takes {len(names)}: {names}"
            )
        data, settings, key = {}, {}, []
        for x, info in zip(inputs, self.inputs, strict=True):
            array = _checked(x, info)
            if info.name in self._graph.specialised:
                settings[info.name] = array = array.copy()  # The key must stay true of it.
                key.append((array.shape, array.tobytes()))
            else:
                on_host = self._device == "cpu"
                data[info.name] = array if on_host else ok.asarray(array, device=self._device)
                key.append((array.shape, b""))
        slot = self._slot(tuple(key))
        if slot.program is None:
            with slot.lock:
                if slot.program is None:
                    slot.program = record(self._graph, data, settings, self._device)
        return slot.program, list(data.values())

    def _results(self, inputs: Sequence[ArrayLike]) -> tuple[HostArray, ...]:
        try:
            program, arguments = self._bind(inputs)
            results = program(*arguments)
        except Exception as error:
            raise renamed("model", error) from None
        return tuple(results if self._device == "cpu" else map(ok.to_numpy, results))

    def __call__(self, *inputs: ArrayLike) -> Any:
        results = self._results(inputs)
        return results[0] if len(results) == 1 else results

    def run(self, inputs: Mapping[str, ArrayLike], /) -> dict[str, HostArray]:
        """Return the outputs by name, for inputs by name."""
        if not isinstance(inputs, Mapping):
            raise TypeError(f"model: inputs is {describe(inputs)}; it must map names to arrays")
        names = [info.name for info in self.inputs]
        faults = [f"there is no input {name!r}" for name in inputs if name not in names]
        faults += [f"input {name!r} is missing" for name in names if name not in inputs]
        if faults:
            raise ValueError(f"model: {', '.join(faults)}; the model takes {names}")
        results = self._results([inputs[name] for name in names])
        return {info.name: result for info, result in zip(self.outputs, results, strict=True)}

    def profile(self, *inputs: ArrayLike) -> Any:
        """Run the model, and return its steps with their kernels and times. See `Program`."""
        try:
            program, arguments = self._bind(inputs)
            return program.profile(*arguments)
        except Exception as error:
            raise renamed("profile", error) from None


def load(
    path_or_bytes_or_proto: str | os.PathLike[str] | bytes | Any, *, device: str | ok.Device = "cpu"
) -> Model:
    """Read an ONNX model from a path, bytes or an `onnx.ModelProto`, to run on `device`.

    Weights in other files need a path, and must lie within the model's folder. A model whose
    input shapes are fixed is compiled now, and any other when it first meets each shape.

    Raises
    ------
    ValueError
        If the model is damaged, or uses unsupported ops or attributes. The message lists them all.
    FileNotFoundError
        If the model's file or a weight file is missing.
    """
    try:
        device_id = _devices.resolve(device).id
        return Model(prepare(path_or_bytes_or_proto), device_id)
    except Exception as error:
        raise prefixed("load", error) from None
