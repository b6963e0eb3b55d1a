"""The calls that `opkiln check` compares, for each device kernel.

A kernel is built for each dtype and vector width, and `map` for each chain of ops too. Builds take
nearly all of the command's time, so a new shape is free, and a new dtype or chain is not. A last
axis of 64 gets the widest vectors, and one of 3 or 7 gets single elements.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import opkiln as ok
from opkiln import _core
from opkiln._precision import code_of
from opkiln._typing import HostArray, Result

_MAX_SHOWN_INPUTS = 5


class Input(NamedTuple):
    """Random values: normal floats, or integers in `span`, which is by default the dtype's."""

    dtype: str
    shape: tuple[int, ...]
    span: tuple[int, int] | None = None
    stays_on_host: bool = False

    def draw(self, rng: np.random.Generator) -> HostArray:
        dtype = np.dtype(self.dtype)
        if dtype.kind == "f":
            return np.asarray(rng.standard_normal(self.shape), dtype)
        if dtype.kind == "S":
            letters = rng.integers(1, 256, (*self.shape, dtype.itemsize), np.uint8)
            return letters.view(dtype).reshape(self.shape)
        low, high = self.span or (np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
        return np.asarray(rng.integers(low, high, self.shape, dtype))

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Case:
    """`call(*inputs, **options)`, which runs wherever its inputs are."""

    def __init__(self, call: Callable[..., Any], *inputs: Input, **options: object) -> None:
        self.call = partial(call, **options)
        self.inputs = inputs
        arguments = list(map(str, inputs))
        if len(arguments) > _MAX_SHOWN_INPUTS:
            arguments[1:-1] = [f"{len(arguments) - 2} more"]
        arguments += [f"{name}={value!r}" for name, value in options.items()]
        self.text = f"{call.__name__.lstrip('_')}({', '.join(arguments)})"


def _maker(dtype: str) -> Callable[..., Input]:
    return lambda *shape, **options: Input(dtype, shape, **options)


f16, f32, f64 = map(_maker, ("float16", "float32", "float64"))
i8, i32, i64 = map(_maker, ("int8", "int32", "int64"))
u8, u16, u32 = map(_maker, ("uint8", "uint16", "uint32"))
text3 = _maker("S3")


def _concat(*arrays: Result, axis: int) -> Result:
    return ok.concat(arrays, axis)


def _add_n(*arrays: Result, weights: Sequence[float] | None = None) -> Result:
    return ok.add_n(arrays, weights=weights)


def _add_n_of_slices(*arrays: Result) -> Result:
    return ok.add_n([x[:, :64] for x in arrays])


def _add_padded(*arrays: Result) -> Result:
    return ok.add_padded(arrays)


def _matmul_transposed(a: Result, b: Result) -> Result:
    return ok.matmul(a, b.mT)


def _float_chain(a: Result, b: Result) -> Result:
    """One build, with the functions that a device's own library supplies."""

    def chain(a: Result, b: Result) -> Result:
        smooth = ok.gelu(a) + ok.tanh(b) * ok.sin(a)
        return smooth + ok.log(ok.exp(a) + 1) / ok.sqrt(b * b + 1)

    return ok.Program(chain, a, b)(a, b)


def _integer_chain(a: Result, b: Result) -> Result:
    return ok.Program(lambda a, b: ok.where(a < b, a * b, a // b) ^ a % b, a, b)(a, b)


def _scatter(x: Result, updates: Result, indices: Result, axis: int, reduction: str) -> Result:
    return _core.scatter_elements(x, updates, indices, axis, reduction)


def _graph_op(op: str, arrays: Sequence[Result], slots: int, attrs: list[object]) -> Result:
    """Run an op that only models use. Its inputs after `arrays`, up to `slots`, are absent."""
    graph = _core.Graph()
    inputs = [graph.add_input(False) for _ in arrays] + [-1] * (slots - len(arrays))
    outputs = graph.add_node(op, inputs, 1, attrs, op, (0, 1), False)
    device = str(arrays[0].device) if isinstance(arrays[0], ok.Array) else "cpu"
    graph.finish(outputs, set(), device, code_of("exact"))
    return _core.run_graph(graph, list(arrays))[0]


def _integer_conv(*arrays: Result, stride: int) -> Result:
    """The arrays are as cpp/ops/onnx/integer_products.h lists them, with channels first."""
    geometry = [[], [stride, stride], [], [1, 1, 1, 1], 0, 1, ()]
    return _graph_op("onnx.integer_conv2d", arrays, 8, [None, None, None, *geometry])


def _block_matmul(*arrays: Result, bits: int, block: int) -> Result:
    """After A come the packed codes, the scales and any zeros, each with a row for each column."""
    return _graph_op("onnx.block_matmul", arrays, len(arrays), [arrays[0].shape[-1], bits, block])


# These only move data, so even their floats must keep every bit.
MOVERS = frozenset({"fill", "copy", "concat", "split", "gather"})

CASES: dict[str, list[Case]] = {
    "fill": [
        Case(ok.full_like, f32(33, 64), f32(stays_on_host=True)),
        Case(
            ok.full_like, u8(300_001), u8(stays_on_host=True)
        ),  # The ragged end is launched apart.
        Case(ok.full_like, text3(1001), text3(stays_on_host=True)),
    ],
    "copy": [
        Case(ok.transpose, f32(3, 70, 45), axes=(0, 2, 1)),
        Case(ok.transpose, u8(130, 67)),
        Case(ok.transpose, f32(40, 33, 4), axes=(1, 0, 2)),
        Case(ok.tile, f32(37, 64), reps=(2, 3)),
        Case(ok.flip, u16(301, 7), axis=1),
        Case(ok.flip, i64(5, 6, 7), axis=(0, 2)),
    ],
    "concat": [
        Case(_concat, f32(37, 64), f32(37, 128), axis=1),
        Case(_concat, *[u8(300, 1 + i) for i in range(20)], axis=1),  # More than one launch takes.
        Case(_concat, f32(16, 4160), f32(16, 4224), axis=1),
    ],
    "split": [
        Case(ok.split, f32(37, 192), indices_or_sections=[64], axis=1),
        Case(ok.split, u8(300, 210), indices_or_sections=30, axis=1),
        Case(ok.split, f32(16, 8384), indices_or_sections=[4160], axis=1),
    ],
    "gather": [
        Case(ok.take, f32(50, 64), i64(300, span=(-50, 50)), axis=0),
        Case(ok.take_along_axis, f32(33, 70), i64(33, 9, span=(0, 70)), axis=1),
    ],
    "scatter": [
        Case(_scatter, f32(9, 70), f32(40, 70), i64(40, 70, span=(0, 9)), axis=0, reduction="add"),
        Case(
            _scatter, i32(300, 7), i32(300, 1), i64(300, 1, span=(0, 7)), axis=1, reduction="none"
        ),
    ],
    "map": [
        Case(ok.add, f32(100_003), f32(100_003)),
        Case(ok.add, f32(37, 64), f32(64)),
        Case(ok.add, f32(5, 1, 7), f32(5, 9, 1)),
        Case(ok.add, f32(10_925, 3), f32(3)),
        Case(ok.add, u8(5003), u8(5003)),
        Case(ok.multiply, f16(5003), f16(5003)),
        Case(ok.divide, f64(5003), f64(5003)),
        Case(_float_chain, f32(5003), f32(5003)),
        Case(_integer_chain, i32(5003), i32(5003, span=(1, 1000))),
    ],
    "add_n": [
        Case(_add_n, *[f32(37, 64)] * 3, weights=[0.5, -2.0, 3.0]),
        Case(_add_n, *[f32(1001)] * 20),  # More than one launch takes.
        Case(_add_n, *[i8(37, 64)] * 3),
        Case(_add_n_of_slices, f32(37, 128), f32(37, 192)),
        Case(_add_padded, f32(2, 5, 7, 64), f32(2, 5, 7, 32)),
    ],
    "reduce": [
        Case(ok.sum, f32(300, 64), axis=1),
        Case(ok.amax, f32(300, 7), axis=1),
        Case(ok.sum, f32(8, 140_000), axis=1),  # Each row is split among groups.
        Case(ok.mean, f32(3, 50, 64), axis=1),
        Case(ok.sum, f32(20_000, 7), axis=0),  # Each column is.
        Case(ok.sum, i64(5, 20_001), axis=1),
        Case(ok.mean, f16(33, 1024), axis=1),
        Case(ok.argmax, f32(5, 40_001), axis=1),
        Case(ok.argmin, f32(9, 11, 7), axis=1),
    ],
    "scan": [
        Case(ok.cumulative_sum, f32(3, 50, 70), axis=1),
        Case(ok.cumulative_sum, f32(5, 3001), axis=1, include_initial=True),
    ],
    "top_k": [
        Case(ok.top_k, f32(5, 3001), k=7),
        Case(ok.top_k, f32(70, 9), k=3, largest=False),
    ],
    "normalize": [
        Case(ok.layer_norm, f32(33, 64), f32(64), f32(64)),
        Case(ok.rms_norm, f32(5, 8192), f32(8192)),
        Case(ok.log_softmax, f32(9, 1001)),
    ],
    "attention": [
        Case(ok.attention, f32(2, 4, 70, 64), f32(2, 2, 70, 64), f32(2, 2, 70, 64), causal=True),
        Case(ok.attention, f32(3, 9, 7), f32(3, 33, 7), f32(3, 33, 71), f32(9, 33)),
        Case(ok.attention, f32(4, 1, 64), f32(4, 1500, 64), f32(4, 1500, 64)),  # Few queries.
        Case(ok.attention, f32(2, 3, 64), f32(2, 300, 64), f32(2, 300, 64), causal=True),
    ],
    "resample": [
        Case(ok.resize, f32(2, 19, 23, 3), size=(40, 31)),
        Case(ok.resize, f32(1, 40, 50, 4), size=(13, 17), method="cubic", antialias=True),
    ],
    "matmul": [
        Case(ok.linear, f32(130, 70), f32(70, 192), f32(192), activation="relu"),
        Case(ok.matmul, f32(3, 67, 45), f32(3, 45, 71)),
        Case(ok.linear, f32(70, 33), f32(33, 7), f32(7)),
        Case(_matmul_transposed, f32(33, 64), f32(70, 64)),
        # One to four rows.
        Case(ok.linear, f32(1, 1280), f32(1280, 100), f32(100)),
        Case(ok.matmul, f32(4, 1001), f32(1001, 7)),
        Case(_matmul_transposed, f32(3, 1280), f32(100, 1280)),
        # Few outputs with long sums, which a GPU splits.
        Case(ok.linear, f32(20, 8200), f32(8200, 64), f32(64), activation="relu"),
        Case(ok.matmul, f16(70, 96), f16(96, 64)),
        Case(ok.matmul, i32(33, 20), i32(20, 7)),
    ],
    "integer_conv": [
        Case(_integer_conv, u8(2, 8, 11, 9), i8(10, 8, 3, 3), u8(), i8(10), stride=1),
        Case(_integer_conv, i8(1, 5, 11, 9), i8(7, 5, 3, 3), i8(), i8(), f32(), stride=2),
    ],
    "block_matmul": [
        Case(_block_matmul, f32(9, 128), u32(70, 16), f32(70, 4), bits=4, block=32),
        Case(_block_matmul, f32(1, 1024), u32(33, 256), f32(33, 16), f32(33, 16), bits=8, block=64),
    ],
    "softmax": [
        Case(ok.softmax, f32(300, 7)),
        Case(ok.softmax, f32(33, 64)),  # Small groups.
        Case(ok.softmax, f32(9, 3001)),  # Large ones.
        Case(ok.softmax, f32(2, 20_032)),  # Each row is split among groups.
        Case(ok.softmax, f32(3, 20, 64), axis=1),
        Case(ok.softmax, f32(20_000, 4), axis=0),  # A long axis with few columns.
        Case(ok.softmax, f32(2, 9001, 3), axis=1),
    ],
    "pool": [
        Case(ok.max_pool2d, f32(2, 17, 19, 64), window=3, stride=2, padding="same"),
        Case(ok.avg_pool2d, f32(1, 90, 91, 3), window=3, stride=1, padding="same"),
        Case(ok.avg_pool2d, f32(1, 7, 7, 64), window=7),
        Case(ok.avg_pool2d, f32(1, 96, 96, 3), window=96),
        Case(ok.max_pool2d, f32(2, 9, 11, 3), window=2, return_indices=True),
    ],
    "depthwise": [
        Case(ok.depthwise_conv2d, f32(2, 17, 19, 64), f32(3, 3, 64), f32(64), padding="same"),
        Case(ok.depthwise_conv2d, f32(2, 17, 19, 64), f32(3, 3, 64), stride=2, activation="relu"),
        Case(ok.depthwise_conv2d, f32(1, 9, 11, 3), f32(3, 3, 3), padding="same"),
        Case(ok.depthwise_conv2d, f32(1, 17, 19, 3), f32(5, 5, 3), dilation=2),
    ],
    "conv": [
        Case(ok.conv2d, f32(2, 17, 19, 8), f32(3, 3, 8, 64), f32(64), padding="same"),
        Case(ok.conv2d, f32(1, 17, 19, 3), f32(5, 5, 3, 7), stride=2, activation="relu"),
        Case(ok.conv2d, f32(1, 11, 9, 6), f32(3, 3, 3, 16), f32(16), groups=2, dilation=2),
        # Few outputs with long sums, which a GPU splits.
        Case(ok.conv2d, f32(1, 5, 5, 512), f32(3, 3, 512, 64), f32(64), padding="same"),
    ],
}
