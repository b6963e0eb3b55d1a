"""Shows how time grows with size and with the number of inputs: `python -m benchmarks.scaling`.

Times are the least CPU time of a few calls on one thread, so other processes disturb them little.
Where growth is linear, a row's figures are level, but for the steps from one cache to the next.
The rows of plain NumPy calls show those steps.
"""

import argparse
import dataclasses
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import opkiln as ok
from benchmarks.contenders.opkiln import cases
from benchmarks.sets.core import WORKLOADS
from benchmarks.workload import WEIGHTED, Arrays, Workload

Run = Callable[[], Any]

FACTOR = 10
COUNTS = (1_000, 10_000, 100_000)
ITEMS_PER_INPUT = 16
MIN_CALLS = 2  # The first may pay for pages that the machine has never touched.
MAX_CALLS = 20
SECONDS_PER_FIGURE = 0.3
COPIED_MIB = (4, 64)
# Every op of the core set, in each of its main regimes.
NAMES = (
    *("concat_nhwc", "concat_rgba_u8", "concat_axis0_dram", "split_qkv", "split_Nx3"),
    *("fill_l3", "zeros_like_l3", "tile_Nx3", "tile_big_multiples"),
    *("add_n_8_f32", "add_n_8_f16", "add_n_32_f32_dram", "add_bias", "add_narrow", "relu_l3"),
    *("softmax_8192x10", "softmax_8x50257", "softmax_axis1", "max_pool_3x3s2"),
    *("avg_pool_global", "depthwise_3x3_112x32", "conv_1x1_56x24x144", "conv_3x3_56x64x64"),
    *("transpose_to_nhwc_64", "transpose_to_nchw_3"),
)


def scaled(w: Workload, factor: int) -> Workload:
    """The same op on `factor` times as many rows or images. Weights and biases keep their size."""
    shapes = list(w.shapes)
    for i, (first, *rest) in enumerate(shapes):
        if i == 0 or (w.op not in WEIGHTED and len(rest) + 1 == len(shapes[0])):
            shapes[i] = (factor * first, *rest)
    return dataclasses.replace(w, shapes=shapes)


def call_of(w: Workload) -> Run:
    """No op's time depends on ordinary values, and ones are quick to make."""
    before = ok.get_num_threads()
    run = next(cases(w, [np.ones(shape, w.dtype) for shape in w.shapes])).run
    ok.set_num_threads(before)
    return run


def _chain(x: Any, steps: int) -> Any:
    for _ in range(steps):
        x = ok.sigmoid(x)
    return x


def _sum(*xs: Any) -> Any:
    return ok.add_n(xs)


def _mixed(xs: Arrays) -> Arrays:
    """Neighbours differ in dtype and layout, so that nothing about one holds for the next."""
    return [(x, x[::-1], x.astype("f2"))[i % 3] for i, x in enumerate(xs)]


# Each makes a call from a list of inputs.
MANY_INPUTS: dict[str, Callable[[Arrays], Run]] = {
    "numpy.concatenate": lambda xs: partial(np.concatenate, xs),
    "concat": lambda xs: partial(ok.concat, xs),
    "concat, mixed": lambda xs: partial(ok.concat, _mixed(xs)),
    "stack": lambda xs: partial(ok.stack, xs),
    "stack, last axis": lambda xs: partial(ok.stack, xs, -1),
    "split": lambda xs: partial(ok.split, ok.stack(xs, -1), len(xs), -1),
    "add_n": lambda xs: partial(ok.add_n, xs),
    "add_n, mixed": lambda xs: partial(ok.add_n, _mixed(xs)),
    "add_n, weights and out": lambda xs: partial(
        ok.add_n, xs, weights=[0.5] * len(xs), out=xs[0].copy()
    ),
    "add_padded": lambda xs: partial(ok.add_padded, xs, ITEMS_PER_INPUT + 1),
    "average": lambda xs: partial(ok.average, xs),
    "average, generator": lambda xs: lambda: ok.average(x for x in xs),
    "average, keys": lambda xs: partial(ok.average, [{str(i): x for i, x in enumerate(xs)}] * 2),
    "Program, record inputs": lambda xs: partial(ok.Program, _sum, *xs),
    "Program, replay inputs": lambda xs: partial(ok.Program(_sum, *xs), *xs),
    "Program, record constants": lambda xs: partial(ok.Program, lambda x: _sum(x, *xs), xs[0]),
    "Program, record results": lambda xs: partial(
        ok.Program, lambda x: [ok.relu(x) for _ in xs], xs[0]
    ),
    "Program, record live values": lambda xs: partial(
        ok.Program, lambda x: ok.concat([ok.relu(x) for _ in xs]), xs[0]
    ),
    "Program, record steps": lambda xs: partial(ok.Program, partial(_chain, steps=len(xs)), xs[0]),
    "Program, replay steps": lambda xs: partial(
        ok.Program(partial(_chain, steps=len(xs)), xs[0]), xs[0]
    ),
}


def small_inputs(count: int) -> Arrays:
    return [np.full(ITEMS_PER_INPUT, i % 1000, "f4") for i in range(count)]


def nanoseconds(run: Run) -> float:
    times: list[float] = []
    while len(times) < MIN_CALLS or (len(times) < MAX_CALLS and sum(times) < SECONDS_PER_FIGURE):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return 1e9 * min(times)


def by_size(w: Workload) -> Iterator[float]:
    for sized in (w, scaled(w, FACTOR)):
        yield nanoseconds(call_of(sized)) * np.dtype(w.dtype).itemsize / sized.moved_bytes


def by_size_of_copy(mebibytes: int) -> Iterator[float]:
    for size in (mebibytes << 18, FACTOR * mebibytes << 18):
        yield nanoseconds(partial(np.copyto, np.ones(size, "f4"), np.ones(size, "f4"))) / size / 2


def by_count(name: str, inputs: Arrays) -> Iterator[float]:
    for count in COUNTS:
        yield nanoseconds(MANY_INPUTS[name](inputs[:count])) / count


def print_row(name: str, figures: list[float], digits: int) -> None:
    cells = "".join(f"{figure:10.{digits}f}" for figure in figures)
    print(f"{name:32}{cells}{figures[-1] / figures[0]:10.2f}", flush=True)


def print_heading(unit: str, columns: list[str]) -> None:
    print(f"\n{unit:32}" + "".join(f"{column:>10}" for column in [*columns, "ratio"]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--only", default="", help="run the rows whose name holds this text")
    only = parser.parse_args().only
    ok.set_num_threads(1)

    print_heading("ns per element read or written", ["1x", f"{FACTOR}x"])
    for mebibytes in COPIED_MIB:
        print_row(f"numpy.copyto of {mebibytes} MiB", list(by_size_of_copy(mebibytes)), 3)
    for w in WORKLOADS:
        if w.name in NAMES and only in w.name:
            print_row(w.name, list(by_size(w)), 3)
    print_heading("ns per input, piece or step", [f"{count:,}" for count in COUNTS])
    inputs = small_inputs(max(COUNTS))
    for name in MANY_INPUTS:
        if only in name:
            print_row(name, list(by_count(name, inputs)), 0)


if __name__ == "__main__":
    main()
