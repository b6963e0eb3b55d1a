"""The workloads of device mode: tiny calls, and arrays too large for any cache."""

from benchmarks.goals import (
    DEVICE_DEPTHWISE,
    DEVICE_ELEMENTWISE,
    DEVICE_MOVEMENT,
    DEVICE_POOLING,
    DEVICE_SOFTMAX,
    DEVICE_TINY,
)
from benchmarks.workload import Shape
from benchmarks.workload import Workload as W

TINY_CALLS = [
    W("concat_tiny", DEVICE_TINY, "concat", [(4, 8)] * 2, axis=0),
    W("fill_tiny", DEVICE_TINY, "fill", [(4, 8)], arg=1.5),
    W("add_tiny", DEVICE_TINY, "add", [(4, 8)] * 2),
    W("add_n_8_tiny", DEVICE_TINY, "add_n", [(4, 8)] * 8),
    W("relu_tiny", DEVICE_TINY, "relu", [(4, 8)]),
]


def large(batch: int) -> list[W]:
    """Sizes are in proportion to `batch`. At 64, the largest array has 512 MiB."""
    flat, rows = (batch << 21,), batch << 18
    image = (batch, 112, 112, 64)
    branches: list[Shape] = [(4 * batch, 28, 28, c) for c in (64, 128, 32, 32)]

    def depthwise(name: str, size: int, channels: int, window: int, stride: int = 1) -> W:
        shapes: list[Shape] = [(batch, size, size, channels), (window, window, channels)]
        return W(name, DEVICE_DEPTHWISE, "depthwise", shapes, stride=stride, pad="SAME")

    return [
        W("fill", DEVICE_MOVEMENT, "fill", [flat], arg=1.5),
        W("concat_channels", DEVICE_MOVEMENT, "concat", branches, axis=3),
        W("concat_3xN1", DEVICE_MOVEMENT, "concat", [(rows, 1)] * 3, axis=1),
        W("tile_Nx3", DEVICE_MOVEMENT, "tile", [(rows // 4, 3)], arg=(1, 8)),
        W("tile_rank5", DEVICE_MOVEMENT, "tile", [(batch, 16, 16, 16, 8)], arg=(2,) * 5),
        W("transpose_to_nchw", DEVICE_MOVEMENT, "transpose", [image], arg=(0, 3, 1, 2)),
        W("relu", DEVICE_ELEMENTWISE, "relu", [flat]),
        W("add_same", DEVICE_ELEMENTWISE, "add", [image] * 2),
        W("add_bias", DEVICE_ELEMENTWISE, "add", [image, (64,)]),
        W("add_n_8", DEVICE_ELEMENTWISE, "add_n", [(rows,)] * 8),
        W("softmax_10", DEVICE_SOFTMAX, "softmax", [(rows // 4, 10)]),
        W("softmax_1000", DEVICE_SOFTMAX, "softmax", [(batch << 10, 1000)]),
        W("softmax_50257", DEVICE_SOFTMAX, "softmax", [(batch << 4, 50257)]),
        W("max_pool_3x3s2", DEVICE_POOLING, "max_pool", [image], arg=3, stride=2, pad="SAME"),
        W("avg_pool_2x2", DEVICE_POOLING, "avg_pool", [image], arg=2, stride=2),
        depthwise("depthwise_3x3", 112, 32, window=3),
        depthwise("depthwise_3x3s2", 113, 96, window=3, stride=2),
        depthwise("depthwise_7x7", 56, 96, window=7),
    ]


SETS = {"device": TINY_CALLS + large(8), "gpu": TINY_CALLS + large(64)}
