"""NumPy. It is also the reference that results are checked against."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import Case
from benchmarks.contenders.idioms import add_in_place
from benchmarks.workload import LEAKY_SLOPE, Array, Arrays, Workload


def softmax(x: Array, axis: int) -> Array:
    e: Array = x - x.max(axis, keepdims=True)
    np.exp(e, out=e)
    e /= e.sum(axis, keepdims=True)
    return e


def windows(w: Workload, x: Array, fill: float = 0) -> Array:
    """A view of shape (N, H, W, KH, KW, C)."""
    if any(w.pads):
        x = np.pad(x, [(0, 0), w.pads, w.pads, (0, 0)], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(x, (w.window, w.window), (1, 2))
    return view[:, :: w.stride, :: w.stride].transpose(0, 1, 2, 4, 5, 3)


def cases(w: Workload, xs: Arrays) -> Iterator[Case]:
    x, k = xs[0], xs[-1]
    ops: dict[str, Callable[[], Any]] = {
        "concat": partial(np.concatenate, xs, w.axis),
        "stack": partial(np.stack, xs, w.axis),
        "split": lambda: [np.ascontiguousarray(y) for y in np.split(x, w.arg, w.axis)],
        "fill": partial(np.full, x.shape, w.arg, x.dtype),
        "zeros_like": partial(np.zeros_like, x),
        "add_n": partial(add_in_place, xs),
        "tile": partial(np.tile, x, w.arg),
        "add": partial(np.add, x, k),
        "multiply": partial(np.multiply, x, k),
        "pad": partial(np.pad, x, w.arg),
        "sigmoid": lambda: 1 / (1 + np.exp(-x)),
        "hard_sigmoid": lambda: np.clip(x / 6 + 0.5, 0, 1),
        "hard_swish": lambda: x * np.clip(x / 6 + 0.5, 0, 1),
        "relu": partial(np.maximum, x, 0),
        "relu6": partial(np.clip, x, 0, 6),
        "leaky_relu": lambda: np.maximum(x, x * LEAKY_SLOPE),
        "softmax": partial(softmax, x, w.axis),
        "max_pool": lambda: windows(w, x, -np.inf).max((3, 4)),
        "avg_pool": lambda: windows(w, x).mean((3, 4)),
        "depthwise": lambda: np.einsum("nhwijc,ijc->nhwc", windows(w, x), k),
        "conv": lambda: np.tensordot(windows(w, x), k, 3),
        "linear": partial(np.matmul, x, k),
        "reshape": partial(x.reshape, w.arg),
        "transpose": lambda: np.ascontiguousarray(x.transpose(w.arg)),
    }
    yield Case(
        ops[w.op],
        lambda y: np.asarray(y, w.dtype) if w.dtype == "bfloat16" and w.op != "split" else y,
    )
    if w.op == "stack" and w.axis == 0:
        yield Case(partial(np.array, xs), variant="array")
    if w.op == "conv" and w.window == w.stride == 1:
        yield Case(
            lambda: (x.reshape(-1, k.shape[2]) @ k[0, 0]).reshape(*x.shape[:3], -1),
            variant="matmul",
        )
