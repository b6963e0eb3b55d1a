"""What each command does. Those that read a model import `opkiln.onnx` when they run."""

from __future__ import annotations

import os
import statistics
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

import opkiln
from opkiln import _core, _drivers
from opkiln._cli import files, inputs
from opkiln._cli.terminal import progress
from opkiln._typing import HostArray

if TYPE_CHECKING:
    from opkiln.onnx._graph import Graph, TensorInfo
    from opkiln.onnx._model import Model

_MAX_SHOWN_ELEMENTS = 20
# Without --runs, a benchmark goes on until it has both of these.
_BENCH_SECONDS = 1.0
_BENCH_RUNS = 5
_UNSUPPORTED = "the model uses what is not supported: "  # How `load` opens its list.


def info(_arguments: Namespace) -> None:
    print(f"opkiln {opkiln.__version__}")
    print(f"instruction set: {_core.get_isa()} (available: {', '.join(_core.supported_isas())})")
    print(f"threads: {opkiln.get_num_threads()}")
    print("devices:")
    for device in opkiln.devices():
        print(f"  {device.id}: {device.name} ({device.kind})")
    for driver in _drivers.NAMES:
        if why_none := _drivers.load(driver).why_none:
            print(f"  {driver}: {why_none}")


def _load(arguments: Namespace) -> tuple[Model, float]:
    """Return the model, and the seconds that it took to load."""
    from opkiln.onnx import load

    if arguments.threads is not None:
        opkiln.set_num_threads(arguments.threads)
    with progress(lambda: f"loading {os.path.basename(arguments.model)}"):
        start = time.perf_counter()
        model = load(arguments.model, device=arguments.device, precision=arguments.precision)
        return model, time.perf_counter() - start


def _print_profile(model: Model, arrays: dict[str, HostArray]) -> None:
    with progress(lambda: "profiling"):
        steps = model.profile(*(arrays[info.name] for info in model.inputs))
    print(steps)


def run(arguments: Namespace) -> None:
    sources = [inputs.read_source(word) for word in arguments.inputs]
    model, _ = _load(arguments)
    if arguments.output:
        files.require_room(arguments.output, list(dict.fromkeys(y.name for y in model.outputs)))
    arrays = inputs.given(sources, model.inputs)
    inputs.require_all(arrays, model.inputs)
    with progress(lambda: "running"):
        outputs = model.run(arrays)
    if arguments.output:
        files.write(arguments.output, outputs)
    for name, array in outputs.items():
        print(f"{name}: {array.dtype} {array.shape}")
        if not arguments.output:
            print(np.array2string(array, threshold=_MAX_SHOWN_ELEMENTS))
    if arguments.profile:
        _print_profile(model, arrays)


def _described(info: TensorInfo) -> str:
    dtype = "any dtype" if info.dtype is None else info.dtype
    shape = "of any shape" if info.shape is None else str(info.shape).replace("None", "?")
    return f"{info.name}: {dtype} {shape}"


def _ops_in(graph: Graph) -> Iterator[str]:
    for node in graph.nodes:
        yield node.op
        for body in node.bodies.values():
            yield from _ops_in(body)


def _unsupported_in(path: str) -> list[str]:
    from opkiln.onnx import load

    try:
        load(path)
    except ValueError as error:
        message = " ".join(str(error).split()).removeprefix("load: ")
        is_list = message.startswith(_UNSUPPORTED)
        return message.removeprefix(_UNSUPPORTED).split("; ") if is_list else [message]
    return []


def _print_section(title: str, lines: Sequence[str]) -> None:
    print("\n  ".join([f"{title}:", *lines]) if lines else f"{title}: none")


def inspect(arguments: Namespace) -> None:
    from opkiln.onnx._prepare import prepare

    with progress(lambda: f"loading {os.path.basename(arguments.model)}"):
        unsupported = _unsupported_in(arguments.model)
        graph = prepare(arguments.model)
    _print_section("inputs", list(map(_described, graph.inputs)))
    _print_section("outputs", list(map(_described, graph.outputs)))
    _print_section("ops", [f"{op}: {n}" for op, n in Counter(_ops_in(graph)).most_common()])
    _print_section("unsupported", unsupported)


def _seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _timed_runs(call: Callable[[], object], runs: int | None) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + (0 if runs else _BENCH_SECONDS)
    with progress(lambda: f"timing call {len(times) + 1}" + (f" of {runs}" if runs else "")):
        while len(times) < (runs or _BENCH_RUNS) or time.perf_counter() < deadline:
            times.append(_seconds_of(call))
    return times


def bench(arguments: Namespace) -> None:
    sources = [inputs.read_source(word) for word in arguments.inputs]
    model, load_seconds = _load(arguments)
    arrays = inputs.given(sources, model.inputs)
    arrays |= inputs.made_up(model.inputs, dict(arguments.shape), arrays)
    ordered = [arrays[info.name] for info in model.inputs]
    with progress(lambda: "running"):
        first_seconds = _seconds_of(lambda: model(*ordered))
    times = _timed_runs(lambda: model(*ordered), arguments.runs)

    shown = [info._replace(shape=arrays[info.name].shape) for info in model.inputs]
    _print_section("inputs", list(map(_described, shown)))
    threads = opkiln.get_num_threads()
    print(f"device: {arguments.device}, threads: {threads}, precision: {arguments.precision}")
    print(f"load: {load_seconds * 1e3:.3f} ms")
    print(f"first call: {first_seconds * 1e3:.3f} ms")
    print(
        f"{len(times)} calls: median {statistics.median(times) * 1e3:.3f} ms, "
        f"min {min(times) * 1e3:.3f} ms, max {max(times) * 1e3:.3f} ms"
    )
    if arguments.profile:
        _print_profile(model, arrays)
