"""Timing the main kernels. They take the dtypes and widths that the cases have already built."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import opkiln as ok
from opkiln._typing import Result

_ROW = 1024
# The rows of the array that most workloads read. A GPU's 128 MiB is more than its caches hold.
_GPU_ROWS = 32768
_CPU_ROWS = 8192
_BATCHES = 3
_BATCH_SECONDS = 0.03  # Enough calls are queued together to hide the wait at their end.
_MAX_BATCH_CALLS = 100


class Workload(NamedTuple):
    name: str
    call: Callable[[], Result]
    passes: float = 0  # The bytes that it must read and write, as a multiple of the array's.
    flops: int = 0  # Given instead, if arithmetic is what limits it.


def sample(device: ok.Device) -> Result:
    """Return the array of float32 that the workloads read."""
    rows = _CPU_ROWS if device.kind == "cpu" else _GPU_ROWS
    block = np.random.default_rng(0).standard_normal((_ROW, _ROW), np.float32)
    return ok.asarray(np.tile(block, (rows // _ROW, 1)), device=device)


def workloads(x: Result) -> list[Workload]:
    """The first is the plain copy that the others are measured against."""
    half = len(x) // 2
    images = x.reshape(-1, 128, 128, 64)
    few_images, few_rows = images[: len(images) // 8], x[: len(x) // 8]
    values = x.reshape(-1)
    taps = values[: 9 * 64].reshape(3, 3, 64)
    filters = values[: 9 * 64 * 64].reshape(3, 3, 64, 64)
    return [
        Workload("copy", partial(ok.tile, x, (1, 1)), 2),
        Workload("fill", partial(ok.full_like, x, 1.5), 1),
        Workload("transpose", partial(ok.transpose, x), 2),
        Workload("concat", partial(ok.concat, [x[:half], x[half:]], 1), 2),
        Workload("add", partial(ok.add, x[:half], x[half:]), 1.5),
        Workload("sum of rows", partial(ok.sum, x, 1), 1),
        Workload("sum of columns", partial(ok.sum, x, 0), 1),
        Workload("softmax", partial(ok.softmax, x), 2),
        Workload("layer_norm", partial(ok.layer_norm, x), 2),
        Workload("max_pool2d 2x2", partial(ok.max_pool2d, images, 2), 1.25),
        Workload("depthwise 3x3", partial(ok.depthwise_conv2d, images, taps, padding="same"), 2),
        Workload("matmul, one row", partial(ok.matmul, values[None, : len(x)], x), 1),
        Workload("matmul", partial(ok.matmul, few_rows, x[:_ROW]), flops=2 * few_rows.size * _ROW),
        Workload(
            "conv2d 3x3",
            partial(ok.conv2d, few_images, filters, padding="same"),
            flops=2 * few_images.size * 9 * 64,
        ),
    ]


def seconds_of(workload: Workload, device: ok.Device) -> float:
    """Return the time of one call, from the best of a few batches."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            workload.call()
        ok.synchronize(device)
        return (time.perf_counter() - start) / calls

    batch(1)  # It may build a kernel, and it allocates.
    once = batch(1)
    if once > _BATCHES * _BATCH_SECONDS:  # A slow device would keep its user waiting.
        return once
    calls = min(math.ceil(_BATCH_SECONDS / once), _MAX_BATCH_CALLS)
    return min(batch(calls) for _ in range(_BATCHES))
