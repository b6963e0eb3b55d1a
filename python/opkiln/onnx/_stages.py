"""Running a model whose shapes or branches depend on its data.

The graph of ops is cut into segments wherever the host must see a value. Each segment is planned
for its own shapes. Between them run the functions that need the host, such as a Loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opkiln import _core, _devices
from opkiln._errors import renamed
from opkiln.onnx._stored import Constant, Stored

NO_VALUE = -1
HostFunction: TypeAlias = Callable[[list[Any]], list[Any]]
RunSegment: TypeAlias = Callable[[_core.Graph, list[Any]], list[Any]]


@dataclass
class Record:
    """A node, as `_core.Graph.add_node` takes it."""

    op: Any
    inputs: list[int]
    outputs: list[int]
    attrs: list[Any]
    label: str
    typed: tuple[int, int]
    keeps_shape: bool
    reads: list[int]  # The inputs whose elements matter.
    is_data: bool

    @property
    def is_stage(self) -> bool:
        """Whether it is a function that runs on the host at each call."""
        return callable(self.op) and self.is_data

    @property
    def is_pinned(self) -> bool:
        """Any other node is repeated in each segment that needs it, and costs a call nothing."""
        return self.is_data or len(self.reads) < sum(i != NO_VALUE for i in self.inputs)


@dataclass
class Recording:
    inputs: list[int]
    outputs: list[int]
    records: list[Record]
    constants: dict[int, Constant]
    needed: set[int]  # The values that planning needs.
    objects: set[int]  # Those that may be no tensors, such as sequences.
    precision: int


class Segment(NamedTuple):
    graph: _core.Graph
    inputs: list[int]
    outputs: list[int]
    is_setting: list[bool]


def _segment(
    whole: Recording, records: list[Record], inputs: list[int], outputs: list[int], device: str
) -> Segment:
    graph = _core.Graph()
    is_setting = [value in whole.needed for value in inputs]
    ids = {NO_VALUE: NO_VALUE, **dict(zip(inputs, map(graph.add_input, is_setting), strict=True))}

    def id_of(value: int) -> int:
        if value not in ids:
            x = whole.constants[value]
            if isinstance(x, Stored):
                ids[value] = graph.add_stored(x.data, x.dtype, x.shape)
            else:
                ids[value] = graph.add_constant(x)
        return ids[value]

    for r in records:
        operands = list(map(id_of, r.inputs))
        results = graph.add_node(
            r.op, operands, len(r.outputs), r.attrs, r.label, r.typed, r.keeps_shape
        )
        ids.update(zip(r.outputs, results, strict=True))
    results = list(map(id_of, outputs))
    needed = {ids[v] for v in whole.needed & ids.keys()}
    graph.finish(results, needed, device, whole.precision)
    return Segment(graph, inputs, outputs, is_setting)


def _cut(whole: Recording, device: str) -> list[Segment | Record]:
    """Each node goes into the first segment that has its inputs, so there are as few as can be."""
    first: dict[int, int] = defaultdict(int)  # The first segment that can read each value.
    homes = []
    for record in whole.records:
        homes.append(max((first[value] for value in record.inputs), default=0))
        first.update(dict.fromkeys(record.outputs, homes[-1] + record.is_stage))

    readers: dict[int, set[int]] = defaultdict(set)
    passed = set(whole.outputs)  # From one stage to another.
    members: dict[int, list[Record]] = defaultdict(list)
    functions: dict[int, list[Record]] = defaultdict(list)
    results: dict[int, list[int]] = defaultdict(list)
    for record, home in zip(reversed(whole.records), reversed(homes), strict=True):
        places = {place for value in record.outputs for place in readers[value]}
        if record.is_pinned:
            passed.update(value for value in record.outputs if readers[value] - {home})
            places &= {home}
        leaving = [value for value in record.outputs if value in passed]
        if record.is_stage or (callable(record.op) and whole.objects.intersection(leaving)):
            functions[home].append(record)
            passed.update(record.inputs)
        elif leaving:
            results[home] += leaving
            places.add(home)
        for place in () if record.is_stage else places:
            members[place].append(record)
            for value in record.inputs:
                readers[value].add(place)

    stages: list[Segment | Record] = []
    for place in sorted({*results, *functions}):
        if records := members[place][::-1]:
            own = {NO_VALUE, *whole.constants, *(v for record in records for v in record.outputs)}
            inputs = dict.fromkeys(v for record in records for v in record.inputs if v not in own)
            stages.append(_segment(whole, records, list(inputs), results[place], device))
        stages += functions[place][::-1]
    return stages


class Stages:
    """Call it with arrays on the host or on its device. Its results may be on either."""

    def __init__(self, whole: Recording, device: str, is_one_segment: bool) -> None:
        self._inputs, self._outputs, self._device = whole.inputs, whole.outputs, device
        self.is_setting = [value in whole.needed for value in whole.inputs]
        self.graph: _core.Graph | None = None  # If that is all there is.
        if is_one_segment:
            self.graph = _segment(whole, whole.records, whole.inputs, whole.outputs, device).graph
            return
        self._stages = _cut(whole, device)
        last_use = {value: stage for stage in self._stages for value in stage.inputs}
        self._constants = {v: np.asarray(x) for v, x in whole.constants.items() if v in last_use}
        self._expiring: dict[int, list[int]] = defaultdict(list)
        for value in last_use.keys() - whole.outputs:
            self._expiring[id(last_use[value])].append(value)

    def _placed(self, inputs: Sequence[Any], is_setting: list[bool]) -> list[Any]:
        if self._device == "cpu":
            return list(inputs)
        return [
            _devices.asarray(x, device="cpu" if stays else self._device)
            for x, stays in zip(inputs, is_setting, strict=True)
        ]

    def __call__(self, inputs: Sequence[Any], run: RunSegment = _core.run_graph) -> list[Any]:
        if self.graph is not None:
            return run(self.graph, self._placed(inputs, self.is_setting))
        values = {NO_VALUE: None, **self._constants, **dict(zip(self._inputs, inputs, strict=True))}
        for stage in self._stages:
            operands = [values[value] for value in stage.inputs]
            if isinstance(stage, Segment):
                results = run(stage.graph, self._placed(operands, stage.is_setting))
            else:
                results = stage.op(operands)
            values.update(zip(stage.outputs, results, strict=True))
            for value in self._expiring.get(id(stage), ()):
                if value != NO_VALUE:
                    del values[value]
        return [values[value] for value in self._outputs]


def blamed(function: HostFunction, label: str) -> HostFunction:
    """Return `function` with the node's label on its errors."""

    def run(inputs: list[Any]) -> list[Any]:
        try:
            with np.errstate(all="ignore"):
                return function(inputs)
        except Exception as error:
            raise renamed(label, error) from None

    return run
