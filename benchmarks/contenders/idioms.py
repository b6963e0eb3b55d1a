"""Layouts and idioms that several peers share."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import Case
from benchmarks.workload import Array, Arrays, Workload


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


def synchronised(run: Callable[[], Any], wait: Callable[[], Any]) -> Callable[[], Any]:
    def run_and_wait() -> Any:
        result = run()
        wait()
        return result

    return run_and_wait


def copy_source(w: Workload) -> Array:
    """An array whose copy reads and writes as many bytes, in all, as `w` must."""
    return np.ones(w.moved_bytes // 8, np.float32)


def numpy_like_cases(
    xp: Any, w: Workload, xs: Arrays, wait: Callable[[], Any], **place: Any
) -> Iterator[Case]:
    """For a device library with NumPy's names. `place` is its keywords for where an array goes."""
    yield Case(synchronised(xp.asarray(copy_source(w), **place).copy, wait), is_copy=True)
    arrays = [xp.asarray(x, **place) for x in xs]
    x = arrays[0]
    ops: dict[str, Callable[[], Any]] = {
        "concat": partial(xp.concatenate, arrays, axis=w.axis),
        "fill": partial(xp.full, x.shape, w.arg, dtype=x.dtype, **place),
        "add_n": partial(add_in_place, arrays),
        "tile": partial(xp.tile, x, w.arg),
        "add": partial(xp.add, x, arrays[-1]),
        "relu": partial(xp.maximum, x, 0),
        "transpose": lambda: xp.ascontiguousarray(x.transpose(w.arg)),
    }
    if w.op in ops:
        yield Case(synchronised(ops[w.op], wait), xp.asnumpy)
