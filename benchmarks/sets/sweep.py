"""Seeded random shapes, dtypes and slices of each op, which find the cliffs between fast paths."""

import math
import random
from collections.abc import Iterator
from typing import Any

from benchmarks.goals import Family
from benchmarks.workload import SPATIAL, WEIGHTED, Shape, Workload

DRAWS_PER_OP = 16
FLOATS = ["float16", "bfloat16", "float32", "float32", "float64"]
REALS = [*FLOATS, "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
NUMBERS = [*REALS, "complex64", "complex128"]
MOVED = [*NUMBERS, "bool"]
DTYPES = {
    **dict.fromkeys(["concat", "stack", "split", "fill", "tile", "transpose"], MOVED),
    **dict.fromkeys(["zeros_like", "pad"], MOVED),
    **dict.fromkeys(["add", "multiply", "add_n"], NUMBERS),
    **dict.fromkeys(["relu", "relu6", "max_pool"], REALS),
    **dict.fromkeys(
        ["leaky_relu", "sigmoid", "hard_sigmoid", "hard_swish", "softmax", "avg_pool", *WEIGHTED],
        FLOATS,
    ),
}


def draw_size(rng: random.Random, least: int, most: int) -> int:
    return round(math.exp(rng.uniform(math.log(least), math.log(most))))


def draw_channels(rng: random.Random) -> int:
    return rng.randint(1, 17) if rng.random() < 0.7 else draw_size(rng, 18, 400)


def draw_spatial(rng: random.Random, op: str) -> tuple[list[Shape], dict[str, Any]]:
    channels, batch = draw_channels(rng), rng.choice([1, 1, 3])
    window, stride = (
        rng.choice([2, 3, 3, 5] if "pool" in op else [1, 3, 3, 5, 7, 9]),
        rng.choice([1, 2]),
    )
    cells = draw_size(rng, 2000, 60_000 if op == "conv" else 400_000)
    side = max(math.isqrt(cells // (batch * channels)), window)
    x = (batch, side, side, channels)
    if "pool" in op:
        return [x], {"arg": window, "stride": stride}
    filters = (min(draw_channels(rng), 64),) if op == "conv" else ()
    padding = "SAME" if stride == 1 else "VALID"
    return [x, (window, window, channels, *filters)], {"stride": stride, "pad": padding}


def draw_operands(rng: random.Random, op: str) -> tuple[list[Shape], dict[str, Any]]:
    if op in SPATIAL:
        return draw_spatial(rng, op)
    channels, count = draw_channels(rng), rng.choice([2, 2, 3, 5, 9])
    rows = max(draw_size(rng, 100, 500_000) // channels, 2)
    x, axis = (rows, channels), rng.choice([0, 1, 1])
    few_rows = (rows // count + 1, channels)
    match op:
        case "concat":
            widths = [draw_channels(rng) if axis else channels for _ in range(count)]
            return [(max(rows * channels // sum(widths), 2), width) for width in widths], {
                "axis": axis
            }
        case "stack":
            return [few_rows] * count, {"axis": rng.randrange(3)}
        case "split":
            return [(few_rows[0], channels * count)], {"axis": 1, "arg": count}
        case "fill":
            return [x], {"arg": 3.0}
        case "tile":
            return [few_rows], {"arg": (rng.randint(1, 3), count)}
        case "transpose":
            side = math.isqrt(rows) + 1
            return [rng.choice([(side, side + 1, channels), (channels, side, side + 1)])], {
                "arg": rng.choice([(2, 0, 1), (1, 2, 0), (2, 1, 0)])
            }
        case "pad":
            return [x], {"arg": rng.randint(1, 4)}
        case "add" | "multiply":
            return [x, rng.choice([x, (channels,), (rows, 1)])], {}
        case "add_n":
            return [few_rows] * count, {}
        case "linear":
            depth = draw_size(rng, 3, 1000)
            return [(draw_size(rng, 1, 300), depth), (depth, channels)], {}
    return [x], {"axis": axis} if op == "softmax" else {}


def draw_workloads(op: str) -> Iterator[Workload]:
    rng = random.Random(op)
    family = Family(op, None)
    for index in range(DRAWS_PER_OP):
        shapes, options = draw_operands(rng, op)
        dtype = rng.choice(DTYPES[op])
        sliced = "" if op == "fill" else rng.choice(["", "", "", "", "cropped", "stepped"])
        words = [op, index, dtype, *("x".join(map(str, shape)) for shape in shapes[:2]), sliced]
        words += [
            f"{key}={value}".replace(" ", "") for key, value in options.items() if key != "pad"
        ]
        name = "_".join(str(word) for word in words if word != "")
        yield Workload(name, family, op, shapes, dtype, sliced=sliced, **options)


WORKLOADS = [w for op in DTYPES for w in draw_workloads(op)]
