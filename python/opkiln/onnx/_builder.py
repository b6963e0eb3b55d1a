"""Building the graph of opkiln's ops that a model is translated to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opkiln import _core
from opkiln._typing import DTypeLike, HostArray

_NO_VALUE = -1
ALL_INPUTS = (0, 1 << 62)


class Value(NamedTuple):
    """A tensor of the graph. Its shape is not known until the graph is planned."""

    id: int
    dtype: np.dtype[Any] | None  # None if it comes from onnx's evaluator.
    constant: HostArray | None = None  # If the file holds it.


Operand: TypeAlias = Value | None


class Builder:
    def __init__(self) -> None:
        self.label = ""  # What errors call the nodes that are added from now on.
        self._graph = _core.Graph()
        self._reads: dict[int, list[int]] = {}  # The values whose elements each is computed from.
        self._wanted_on_host: list[int] = []

    def input(self, dtype: np.dtype[Any] | None, is_setting: bool) -> Value:
        return Value(self._graph.add_input(is_setting), dtype)

    def constant(self, values: Any, dtype: DTypeLike = None) -> Value:
        """The graph shares an array, which must never change."""
        array = np.asarray(values, dtype)
        return Value(self._graph.add_constant(array), array.dtype, array)

    def like(self, number: float, x: Value) -> Value:
        """Return a scalar of the dtype of `x`."""
        if x.dtype is not None:
            with np.errstate(all="ignore"):
                return self.constant(np.float64(number).astype(x.dtype))
        return self.op("onnx.cast_like", [self.constant(number, np.float64), x], unread=1)

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        return self.op("astype", [x], np.dtype(dtype), dtype=dtype)

    def in_float32(self, compute: Callable[..., Value], *operands: Value) -> Value:
        """Return `compute(*operands)`, with a half type rounded only at the end."""
        dtype = operands[0].dtype
        is_half = dtype is not None and dtype.name in ("float16", "bfloat16")
        if not is_half or any(x.dtype != dtype for x in operands):
            return compute(*operands)
        return self.cast(compute(*(self.cast(x, np.float32) for x in operands)), dtype)

    def setting(self, given: Operand, attribute: Sequence[int] | None = None) -> Operand:
        """Return an input whose values an op needs on the host. Older opsets give an attribute."""
        if given is None:
            return None if attribute is None else self.constant(attribute, np.int64)
        self._wanted_on_host.append(given.id)
        return given

    def op(self, name: str, inputs: Sequence[Operand], *attrs: Any, **options: Any) -> Value:
        """Add an op of the table that has one result. See `node`."""
        return self.node(name, inputs, *attrs, count=1, **options)[0]

    def node(
        self,
        op: str | Callable[[list[Any]], list[Any]],
        inputs: Sequence[Operand],
        *attrs: Any,
        count: int,
        typed: tuple[int, int] = (0, 1),
        dtype: DTypeLike = None,
        unread: int | None = None,
        keeps_shape: bool = False,
    ) -> list[Value]:
        """Add a node with `count` results, of an op of the table or of a function on the host.

        The inputs in the range `typed` must have one dtype, which the results have too unless
        `dtype` is given. Of the input `unread`, only the shape and the dtype matter.
        """
        ids = [_NO_VALUE if x is None else x.id for x in inputs]
        reads = [value for i, value in enumerate(ids) if value != _NO_VALUE and i != unread]
        results = self._graph.add_node(op, ids, count, list(attrs), self.label, typed, keeps_shape)
        self._reads.update(dict.fromkeys(results, reads))
        if not isinstance(op, str):
            self._wanted_on_host += reads
            return [Value(result, None) for result in results]
        if dtype is None and op != "onnx.cast_like":
            known = (x.dtype for x in inputs[slice(*typed)] if x is not None)
            dtype = next((given for given in known if given is not None), None)
        return [Value(result, None if dtype is None else np.dtype(dtype)) for result in results]

    def finish(self, outputs: Iterable[Value], device: str) -> _core.Graph:
        on_host: set[int] = set()
        while self._wanted_on_host:
            if (value := self._wanted_on_host.pop()) not in on_host:
                on_host.add(value)
                self._wanted_on_host += self._reads.get(value, ())
        self._graph.finish([x.id for x in outputs], on_host, device)
        return self._graph
