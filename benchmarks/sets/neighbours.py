"""Shapes near the core ones, with odd sizes and other widths, counts and dtypes.

They show whether a goal is met by a general kernel or only at the sizes it was tuned on.
"""

from benchmarks.goals import (
    CONV,
    DEPTHWISE,
    HALF,
    HALF_ADD_N,
    LINEAR,
    MANY,
    MEMORY,
    NARROW,
    POOLING,
    SOFTMAX,
    STREAMING,
    TINY,
)
from benchmarks.workload import Shape
from benchmarks.workload import Workload as W

BIG = (8191, 4099)  # About 128 MiB of float32.
ROWS = 250_007


def ragged(count: int) -> list[Shape]:
    """Shapes of 1 to 3 rows of 37 elements."""
    return [(1 + i % 3, 37) for i in range(count)]


def columns(*widths: int) -> list[Shape]:
    return [(ROWS, width) for width in widths]


def depthwise(size: int, channels: int, window: int, stride: int = 1) -> W:
    name = f"depthwise_{window}x{window}{f's{stride}' if stride > 1 else ''}_{size}x{channels}"
    shapes: list[Shape] = [(1, size, size, channels), (window, window, channels)]
    return W(name, DEPTHWISE, "depthwise", shapes, stride=stride, pad="SAME")


def conv(size: int, src: int, dst: int, window: int, stride: int = 1, batch: int = 1) -> W:
    name = f"conv_{window}x{window}{f's{stride}' if stride > 1 else ''}_{size}x{src}x{dst}"
    shapes: list[Shape] = [(batch, size, size, src), (window, window, src, dst)]
    suffix = f"_n{batch}" if batch > 1 else ""
    return W(name + suffix, CONV, "conv", shapes, stride=stride, pad="SAME")


ARRAY_OPS = [
    W("concat_3_tiny", TINY, "concat", [(3, 5)] * 3, axis=1),
    W("stack_tiny", TINY, "stack", [(7,)] * 2, axis=0),
    W("fill_tiny_f64", TINY, "fill", [(3, 5)], "float64", arg=1.5),
    W("add_n_3_tiny", TINY, "add_n", [(3, 5)] * 3),
    W("concat_300_ragged", MANY, "concat", ragged(300), axis=0),
    W("concat_3000_ragged", MANY, "concat", ragged(3000), axis=0),
    W("stack_1000_small", MANY, "stack", [(33,)] * 1000, axis=0),
    W("concat_2xN1_f64", NARROW, "concat", columns(1, 1), "float64", axis=1),
    W("concat_4xN1_u8", NARROW, "concat", columns(1, 1, 1, 1), "uint8", axis=1),
    W("concat_5xN1", NARROW, "concat", columns(1, 1, 1, 1, 1), axis=1),
    W("concat_8xN1_i16", NARROW, "concat", columns(1) * 8, "int16", axis=1),
    W("concat_widths_2_5", NARROW, "concat", columns(2, 5), axis=1),
    W("concat_widths_7_1_f16", NARROW, "concat", columns(7, 1), "float16", axis=1),
    W("concat_widths_5_2_1_u8", NARROW, "concat", columns(5, 2, 1), "uint8", axis=1),
    W("stack_planes_u8", NARROW, "stack", [(719, 1279)] * 3, "uint8", axis=2),
    W("split_Nx2_f64", NARROW, "split", columns(2), "float64", axis=1, arg=2),
    W("split_Nx4_u8", NARROW, "split", columns(4), "uint8", axis=1, arg=4),
    W("split_Nx5", NARROW, "split", columns(5), axis=1, arg=5),
    W("split_Nx8_pairs_i16", NARROW, "split", columns(8), "int16", axis=1, arg=4),
    W("tile_Nx1_u8", NARROW, "tile", columns(1), "uint8", arg=(1, 3)),
    W("tile_Nx2", NARROW, "tile", [(100_003, 2)], arg=(1, 5)),
    W("tile_Nx7_i16", NARROW, "tile", [(100_003, 7)], "int16", arg=(1, 2)),
    W("tile_rank5", NARROW, "tile", [(5, 3, 7, 3, 5)], arg=(2, 3, 2, 3, 2)),
    W("add_n_5_f16", HALF_ADD_N, "add_n", [(509, 515)] * 5, "float16"),
    W("add_n_17_f16", HALF_ADD_N, "add_n", [(301, 333)] * 17, "float16"),
    W("add_n_8_bf16", HALF_ADD_N, "add_n", [(512, 512)] * 8, "bfloat16"),
    W("concat_axis1_dram", MEMORY, "concat", [(8191, 1367)] * 3, axis=1),
    W("fill_odd_dram", MEMORY, "fill", [BIG], arg=1.5),
    W("add_n_5_dram", MEMORY, "add_n", [(2503, 2687)] * 5),
    W("concat_nhwc_odd", STREAMING, "concat", [(3, 27, 27, c) for c in (67, 131, 29)], axis=3),
    W("stack_batch", STREAMING, "stack", [(97, 97, 3)] * 33, axis=0),
    W("split_5_odd", STREAMING, "split", [(509, 1665)], axis=1, arg=5),
    W("fill_odd_i16", STREAMING, "fill", [(1021, 2053)], "int16", arg=300),
    W("add_n_3_f32", STREAMING, "add_n", [(509, 515)] * 3),
    W("add_n_5_f64", STREAMING, "add_n", [(301, 333)] * 5, "float64"),
    W("add_n_17_f32", STREAMING, "add_n", [(301, 333)] * 17),
    W("tile_odd_multiples", STREAMING, "tile", [(13, 17)], arg=(71, 59)),
]

NETWORK_OPS = [
    W("add_odd_tiny", TINY, "add", [(3, 5)] * 2),
    W("relu_tiny", TINY, "relu", [(3, 5)]),
    W("add_narrow_2", NARROW, "add", [(509, 515, 2), (2,)]),
    W("add_narrow_5", NARROW, "add", [(301, 333, 5), (5,)]),
    W("add_narrow_7", NARROW, "add", [(301, 333, 7), (7,)]),
    W("add_narrow_3_f64", NARROW, "add", [(301, 333, 3), (3,)], "float64"),
    W("add_narrow_column", NARROW, "add", columns(3, 1)),
    W("add_odd_dram", MEMORY, "add", [BIG] * 2),
    W("relu6_odd_dram", MEMORY, "relu6", [BIG]),
    W("add_same_odd", STREAMING, "add", [(509, 515)] * 2),
    W("add_bias_67", STREAMING, "add", [(3, 55, 55, 67), (67,)]),
    W("relu_odd", STREAMING, "relu", [(1, 111, 111, 67)]),
    W("relu6_odd_l2", STREAMING, "relu6", [(127, 259)]),
    W("leaky_relu_odd", STREAMING, "leaky_relu", [(1, 111, 111, 67)]),
    W("softmax_30011x3", SOFTMAX, "softmax", [(30_011, 3)]),
    W("softmax_5003x17", SOFTMAX, "softmax", [(5003, 17)]),
    W("softmax_2003x100", SOFTMAX, "softmax", [(2003, 100)]),
    W("softmax_61x4099", SOFTMAX, "softmax", [(61, 4099)]),
    W("softmax_huge_row", SOFTMAX, "softmax", [(1, 1_000_003)]),
    W("softmax_257x1001_f64", SOFTMAX, "softmax", [(257, 1001)], "float64"),
    W("softmax_axis1_odd", SOFTMAX, "softmax", [(2, 19, 65, 65)], axis=1),
    W("max_pool_3x3s2_111x67", POOLING, "max_pool", [(1, 111, 111, 67)], arg=3, stride=2),
    W("max_pool_2x2_57x100", POOLING, "max_pool", [(1, 57, 57, 100)], arg=2, stride=2),
    W("max_pool_2x2_rgb", POOLING, "max_pool", [(1, 449, 449, 3)], arg=2, stride=2),
    W("max_pool_5x5_19x250", POOLING, "max_pool", [(1, 19, 19, 250)], arg=5, pad="SAME"),
    W("avg_pool_3x3s2_55x35", POOLING, "avg_pool", [(2, 55, 55, 35)], arg=3, stride=2),
    W("avg_pool_2x2_rgb", POOLING, "avg_pool", [(1, 449, 449, 3)], arg=2, stride=2),
    W("avg_pool_global_13x1001", POOLING, "avg_pool", [(3, 13, 13, 1001)], arg=13),
    depthwise(111, 35, window=3),
    depthwise(13, 580, window=3),
    depthwise(225, 3, window=3),
    depthwise(57, 58, window=3, stride=2),
    depthwise(27, 116, window=5),
    depthwise(55, 147, window=5, stride=2),
    depthwise(29, 100, window=7),
    depthwise(31, 44, window=9),
    conv(225, 3, 64, window=7, stride=2),
    conv(57, 64, 128, window=3, stride=2),
    conv(7, 512, 512, window=3),
    conv(27, 35, 67, window=3),
    conv(19, 48, 50, window=5),
    conv(13, 96, 100, window=3, batch=8),
    conv(111, 32, 16, window=1),
    conv(111, 16, 96, window=1),
    conv(7, 960, 160, window=1),
    conv(27, 116, 58, window=1, batch=4),
    W("conv_f16", HALF, "conv", [(1, 28, 28, 64), (3, 3, 64, 64)], "float16", pad="SAME"),
    W("linear_1x1280x1000", LINEAR, "linear", [(1, 1280), (1280, 1000)]),
    W("linear_64x768x1001", LINEAR, "linear", [(64, 768), (768, 1001)]),
]

WORKLOADS = ARRAY_OPS + NETWORK_OPS
