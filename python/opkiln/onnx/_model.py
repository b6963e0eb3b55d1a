"""A loaded model: its inputs' checks, and its graph."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import opkiln as ok
from opkiln import _core, _devices
from opkiln._errors import describe, renamed
from opkiln._precision import Precision, code_of
from opkiln._program import Profile, best_of_runs
from opkiln._typing import ArrayLike, Result
from opkiln.onnx._graph import Graph, TensorInfo
from opkiln.onnx._prepare import prepare
from opkiln.onnx._translate import translate

# What `load` may spend on folding, packing and planning, in bytes and operations. It is enough for
# the weights that the file holds, and a file that describes more leaves that to the first call.
_BUDGET_PER_STORED_BYTE = 16
_BUDGET_PER_NODE = 16 << 10
_LEAST_BUDGET = 32 << 20
# These have no dtype of their own, so they take the model's.
_UNTYPED = (list, tuple, int, float)


def _converts(array: Result, dtype: np.dtype[Any]) -> bool:
    """Whether a list's items are of a kind that `dtype` holds."""
    are_integers = array.dtype.kind in "iu" and dtype.kind in "iu"
    return array.size == 0 or are_integers or np.can_cast(array.dtype, dtype, "same_kind")


def checked_input(x: Any, info: TensorInfo) -> Result:
    if type(x) is np.ndarray and x.dtype is info.dtype and x.shape == info.shape:
        return x
    what = f"input {info.name!r}"
    array = x if isinstance(x, ok.Array) else _core.as_array(x, what)
    if info.dtype is not None and array.dtype != info.dtype:
        if array.dtype.newbyteorder("=") == info.dtype:
            array = array.astype(info.dtype)
        elif type(x) in _UNTYPED and _converts(array, info.dtype):
            if info.dtype.kind in "iu" and array.size > 0:
                limits = np.iinfo(info.dtype)
                for item in int(array.min()), int(array.max()):
                    if not limits.min <= item <= limits.max:
                        raise OverflowError(f"{what} holds {item}, which {info.dtype} cannot")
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

    It returns one array, or a tuple if it has several outputs. It may be called from several
    threads at once, and pickled.
    """

    def __init__(
        self, graph: Graph, device: str, keep_on_device: bool, seed: int | None, precision: int
    ) -> None:
        self._graph, self._device = graph, device
        self._keep_on_device, self._seed, self._precision = keep_on_device, seed, precision
        self._stages = translate(graph, device, precision)
        self._names = dict.fromkeys(info.name for info in graph.inputs)
        self._calls = itertools.count() if graph.hidden_inputs else None
        shapes: list[Any] = [info.shape for info in graph.inputs]
        is_fixed = not graph.specialised and all(s is not None and None not in s for s in shapes)
        if self._stages.graph is not None and self._calls is None and is_fixed:
            self._plan_ahead(self._stages.graph, shapes)

    def _plan_ahead(self, segment: _core.Graph, shapes: list[tuple[int, ...]]) -> None:
        graph = self._graph
        items = (np.zeros((), info.dtype) for info in graph.inputs)
        examples = list(map(np.broadcast_to, items, shapes))
        budget = _BUDGET_PER_STORED_BYTE * graph.stored_bytes + _BUDGET_PER_NODE * len(graph.nodes)
        _core.plan_ahead(segment, examples, float(budget + _LEAST_BUDGET))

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
        return Model, (self._graph, self._device, self._keep_on_device, self._seed, self._precision)

    def _checked(self, inputs: Sequence[ArrayLike]) -> list[Result]:
        if len(inputs) != len(self.inputs):
            names = [info.name for info in self.inputs]
            raise TypeError(
                f"got {len(inputs)} input(s), but the model takes {len(names)}: {names}"
            )
        return list(map(checked_input, inputs, self.inputs))

    def _traced(self, inputs: Sequence[ArrayLike]) -> list[Result]:
        arrays = self._checked(inputs)
        for x, info in zip(arrays, self.inputs, strict=True):
            if info.name in self._graph.specialised and isinstance(x, _core.StandIn):
                raise TypeError(f"input {info.name!r} decides a shape, so it cannot be a stand-in")
        if self._stages.graph is None or self._calls is not None:
            raise TypeError(
                "it draws random numbers, or its data decides a shape or a branch, so it cannot "
                "take stand-ins"
            )
        hosted = [ok.to_numpy(x) if isinstance(x, ok.Array) else x for x in arrays]
        return _core.trace_graph(self._stages.graph, hosted)

    def _bound(self, inputs: Sequence[ArrayLike]) -> list[Result]:
        """Return the inputs, checked and where the graph takes them."""
        arrays = self._checked(inputs)
        if self._device != "cpu" or ok.Array in map(type, arrays):
            arrays = [
                ok.asarray(
                    x, device="cpu" if info.name in self._graph.specialised else self._device
                )
                for x, info in zip(arrays, self.inputs, strict=True)
            ]
        if self._calls is not None:
            # Without a seed, even the copies of a model in forked processes must differ.
            count = next(self._calls)
            seed = int.from_bytes(os.urandom(8), "little") if self._seed is None else self._seed
            arrays.append(np.array([seed, count], np.uint64))
        return arrays

    def _results(self, inputs: Sequence[ArrayLike]) -> list[Result]:
        try:
            if _core.StandIn in map(type, inputs):
                return self._traced(inputs)
            results = self._stages(self._bound(inputs))
        except Exception as error:
            raise renamed("model", error) from None
        if self._device == "cpu":
            return results
        return [
            ok.asarray(y, device=self._device if self._keep_on_device else "cpu") for y in results
        ]

    def __call__(self, *inputs: ArrayLike) -> Any:
        results = self._results(inputs)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, inputs: Mapping[str, ArrayLike], /) -> dict[str, Result]:
        """Return the outputs by name, for inputs by name."""
        if not isinstance(inputs, Mapping):
            raise TypeError(f"model: inputs is {describe(inputs)}; it must map names to arrays")
        if inputs.keys() != self._names.keys():
            faults = [f"there is no input {name!r}" for name in inputs if name not in self._names]
            faults += [f"input {name!r} is missing" for name in self._names if name not in inputs]
            raise ValueError(f"model: {', '.join(faults)}; the model takes {list(self._names)}")
        results = self._results([inputs[info.name] for info in self.inputs])
        return {info.name: result for info, result in zip(self.outputs, results, strict=True)}

    def profile(self, *inputs: ArrayLike) -> Any:
        """Run the model, and return its steps with their kernels and times. See `Program`."""
        steps = Profile()

        def timed(segment: _core.Graph, arguments: list[Result]) -> list[Result]:
            steps.extend(best_of_runs(lambda: _core.profile_graph(segment, arguments)))
            return _core.run_graph(segment, arguments)

        try:
            self._stages(self._bound(inputs), timed)
            return steps
        except Exception as error:
            raise renamed("profile", error) from None


def load(
    path_or_bytes_or_proto: str | os.PathLike[str] | bytes | Any,
    *,
    device: str | ok.Device = "cpu",
    keep_on_device: bool = False,
    seed: int | None = None,
    precision: Precision = "default",
) -> Model:
    """Read an ONNX model from a path, bytes or an `onnx.ModelProto`, to run on `device`.

    Weights in other files need a path, and must lie within the model's folder. A model whose
    input shapes are fixed is planned now, and any other when it first meets each shape.

    With `keep_on_device`, its results stay on the device. `seed` makes the random ops draw the
    same numbers, call by call, each time the model is loaded. `precision` is as in `Program`, and
    "exact" also keeps the subnormal weights that are negligible beside the rest of their filter.

    Raises
    ------
    ValueError
        If the model is damaged, or uses unsupported ops or attributes. The message lists them all.
    FileNotFoundError
        If the model's file or a weight file is missing.
    """
    try:
        device_id = _devices.resolve(device).id
        if seed is not None and not hasattr(seed, "__index__"):
            raise TypeError(f"seed is {describe(seed)}; it must be an integer or None")
        key = None if seed is None else operator.index(seed) % 2**64
        code = code_of(precision)
        return Model(prepare(path_or_bytes_or_proto), device_id, bool(keep_on_device), key, code)
    except Exception as error:
        raise renamed("load", error) from None
