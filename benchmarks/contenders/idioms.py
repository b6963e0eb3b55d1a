"""Layouts and idioms that several peers share."""

from typing import Any

import numpy as np

from benchmarks.workload import Array, Workload


def add_in_place(xs: list[Any]) -> Any:
    total = xs[0] + xs[1]
    for x in xs[2:]:
        total += x
    return total


def to_oihw(w: Workload, weights: Array) -> Array:
    hwio = weights[:, :, None, :] if w.op == "depthwise" else weights
    return np.ascontiguousarray(hwio.transpose(3, 2, 0, 1))


def from_nchw(y: Any) -> Array:
    return np.asarray(y).transpose(0, 2, 3, 1)
