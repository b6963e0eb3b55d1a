"""Building the graph of opkiln's ops that a model is translated to."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opkiln import _devices
from opkiln._typing import DTypeLike
from opkiln.onnx._graph import Node
from opkiln.onnx._stages import NO_VALUE, HostFunction, Record, Recording, Stages, blamed
from opkiln.onnx._stored import Stored

ALL_INPUTS = (0, 1 << 62)


class Value(NamedTuple):
    """A tensor of the graph. Most shapes are not known until the graph is planned."""

    id: int
    dtype: np.dtype[Any] | None  # None if it comes from onnx's evaluator.
    constant: Any = None  # An array or a Stored, if the file holds it.
    is_data: bool = False  # It may differ from call to call, even for the same shapes and settings.
    is_object: bool = False  # A sequence, as a list, or an optional, which may be None.
    holds_tensor: bool = False  # Whether it is an optional whose element is no sequence.
    shape: tuple[int | None, ...] | None = None  # If the file gives it.


Operand: TypeAlias = Value | None


class Body(NamedTuple):
    """A translated subgraph. It takes its own inputs, and then `captured` from outside."""

    stages: Stages
    captured: list[Value]
    outputs: list[Value]


# Takes a node and a value like each input of its subgraphs, and returns those by attribute.
TranslateBodies: TypeAlias = Callable[[Node, Sequence[Value]], dict[str, Body]]


class Builder:
    def __init__(
        self, device: str, precision: int, bodies: TranslateBodies, scope: str = ""
    ) -> None:
        self.scope = scope  # It tells a subgraph from the others, which may use the same names.
        self.label = ""  # What errors call the nodes that are added from now on.
        self.reads_data = False  # Whether the ONNX node that they stand for does.
        self.device, self.precision, self.bodies = device, precision, bodies
        self.tracers: dict[Hashable, Any] = {}  # What equal nodes share.
        # For some matrices, by id: a product with them that need not make them whole.
        self.products_with: dict[int, Callable[[Value], Value]] = {}
        self._ids = itertools.count()
        self._recording = Recording([], [], [], {}, set(), set(), precision)
        self._wanted_on_host: list[int] = []
        self._read_back: dict[int, Value] = {}
        self._takes_objects = False

    def _new(self, like: Value) -> Value:
        value = like._replace(id=next(self._ids), constant=None, shape=None)
        if like.is_object or like.dtype is None:
            self._recording.objects.add(value.id)
        return value

    def input(self, like: Value) -> Value:
        """One that is not data becomes a setting if planning needs its values."""
        value = self._new(like)
        self._recording.inputs.append(value.id)
        self._takes_objects |= like.is_object
        return value

    def constant(self, values: Any, dtype: DTypeLike = None) -> Value:
        """The graph shares an array, which must never change."""
        array = (
            values if isinstance(values, Stored) and dtype is None else np.asarray(values, dtype)
        )
        value = Value(next(self._ids), array.dtype, array, shape=array.shape)
        self._recording.constants[value.id] = array
        return value

    def like(self, number: float, x: Value) -> Value:
        """Return a scalar of the dtype of `x`."""
        if x.dtype is not None:
            with np.errstate(all="ignore"):
                return self.constant(np.float64(number).astype(x.dtype))
        return self.op("onnx.cast_like", [self.constant(number, np.float64), x], unread=1)

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        if x.dtype is not None and x.dtype == dtype:
            return x
        return self.op("astype", [x], np.dtype(dtype), dtype=dtype)._replace(shape=x.shape)

    def cast_like(self, x: Value, like: Value) -> Value:
        if like.dtype is None:
            return self.op("onnx.cast_like", [x, like], unread=1)
        return self.cast(x, like.dtype)

    def widened(self, x: Value) -> Value:
        """Return a half type as float32."""
        is_half = x.dtype is not None and x.dtype.name in ("float16", "bfloat16")
        return self.cast(x, np.float32) if is_half else x

    def in_float32(self, compute: Callable[..., Value], *operands: Value) -> Value:
        """Return `compute(*operands)`, with a half type rounded only at the end."""
        dtype = operands[0].dtype
        if dtype is None or any(x.dtype != dtype for x in operands):
            return compute(*operands)
        return self.cast(compute(*map(self.widened, operands)), dtype)

    def arithmetic(self, op: str, a: Value, b: Value | float, dtype: DTypeLike = None) -> Value:
        """Add a binary op on one dtype. A number takes that of `a`."""
        other = b if isinstance(b, Value) else self.like(b, a)
        return self.op(op, [a, other], typed=ALL_INPUTS, dtype=dtype)

    def known(self, x: Value) -> Value:
        """Return `x` for an op that needs its values on the host. If it is data, a segment ends."""
        if x.is_data and x.id not in self._read_back:
            (copy,) = self.host_function(lambda xs: [_devices.to_numpy(xs[0])], [x], [x])
            self._read_back[x.id] = copy._replace(is_data=False)
        x = self._read_back.get(x.id, x)
        self._wanted_on_host.append(x.id)
        return x

    def setting(self, given: Operand, attribute: Sequence[int] | None = None) -> Operand:
        """The same for an optional input, which older opsets give as an attribute."""
        if given is None:
            return None if attribute is None else self.constant(attribute, np.int64)
        return self.known(given)

    def op(self, name: str, inputs: Sequence[Operand], *attrs: Any, **options: Any) -> Value:
        """Add an op of the table that has one result. See `node`."""
        return self.node(name, inputs, *attrs, count=1, **options)[0]

    def node(
        self,
        op: Any,
        inputs: Sequence[Operand],
        *attrs: Any,
        count: int,
        typed: tuple[int, int] = (0, 1),
        dtype: DTypeLike = None,
        unread: int | None = None,
        keeps_shape: bool = False,
    ) -> list[Value]:
        """Add a node with `count` results. `op` is anything that `_core.Graph.add_node` takes.

        The inputs in the range `typed` must have one dtype, which the results have too unless
        `dtype` is given. Of the input `unread`, only the shape and the dtype matter.
        """
        if not callable(op) and any(x and x.is_object for x in inputs):
            raise TypeError("a sequence or an optional stands where a tensor must")
        reads = [x for i, x in enumerate(inputs) if x is not None and i != unread]
        is_data = any(x.is_data for x in reads)
        if dtype is None and op != "onnx.cast_like" and not callable(op):
            known = (x.dtype for x in inputs[slice(*typed)] if x is not None)
            dtype = next((given for given in known if given is not None), None)
        like = Value(NO_VALUE, None if dtype is None else np.dtype(dtype), is_data=is_data)
        results = [self._new(like) for _ in range(count)]
        record = Record(
            op=op,
            inputs=[NO_VALUE if x is None else x.id for x in inputs],
            outputs=[result.id for result in results],
            attrs=list(attrs),
            label=self.label,
            typed=typed,
            keeps_shape=keeps_shape,
            reads=[x.id for x in reads],
            is_data=is_data,
        )
        self._recording.records.append(record)
        if callable(op) and not is_data:
            self._wanted_on_host += record.reads
        return results

    def host_function(
        self, function: HostFunction, inputs: Sequence[Operand], results: Sequence[Value]
    ) -> list[Value]:
        """Add a function from a list of values to others, which are like `results`.

        On data, it runs between two segments. Otherwise it runs while the graph is planned.
        """
        values = self.node(blamed(function, self.label), inputs, count=len(results))
        for value, like in zip(values, results, strict=True):
            if like.dtype is not None and not like.is_object:
                self._recording.objects.discard(value.id)
        pairs = zip(values, results, strict=True)
        return [
            like._replace(id=v.id, constant=None, shape=None, is_data=v.is_data)
            for v, like in pairs
        ]

    def finish(self, outputs: Sequence[Value]) -> Stages:
        whole = self._recording
        reads = {v: r.reads for r in whole.records if not r.is_stage for v in r.outputs}
        while self._wanted_on_host:
            if (value := self._wanted_on_host.pop()) not in whole.needed:
                whole.needed.add(value)
                self._wanted_on_host += reads.get(value, ())
        has_objects = self._takes_objects or any(x.is_object for x in outputs)
        is_one_segment = not has_objects and not any(record.is_stage for record in whole.records)
        for x in outputs:
            # Every result is a new array, and only a segment makes those.
            is_new = x.id in reads and x.id not in whole.outputs
            needs_copy = not is_one_segment and not is_new and not x.is_object
            whole.outputs.append(self.op("onnx.cast_like", [x, x]).id if needs_copy else x.id)
        return Stages(whole, self.device, is_one_segment)
