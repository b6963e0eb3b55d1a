"""opkiln."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import opkiln as ok
from benchmarks.contenders import THREADS, Case
from benchmarks.contenders.idioms import copy_source, synchronised
from benchmarks.workload import LEAKY_SLOPE, Arrays, Workload

# The ops whose function has another name.
FUNCTION_NAMES = {
    "relu6": "relu",
    "leaky_relu": "relu",
    "max_pool": "max_pool2d",
    "avg_pool": "avg_pool2d",
    "depthwise": "depthwise_conv2d",
    "conv": "conv2d",
}


def cases(w: Workload, xs: list[Any], **place: Any) -> Iterator[Case]:
    fn = getattr(ok, FUNCTION_NAMES.get(w.op, w.op))
    ok.set_num_threads(THREADS)
    x, k = xs[0], xs[-1]
    pool = partial(fn, x, w.arg, w.stride, w.pad)
    conv = partial(fn, x, k, stride=w.stride, padding=w.pad)
    ops = {
        "concat": partial(fn, xs, w.axis),
        "stack": partial(fn, xs, w.axis),
        "split": partial(fn, x, w.arg, w.axis),
        "fill": partial(fn, x.shape, w.arg, x.dtype, **place),
        "zeros_like": partial(fn, x),
        "add_n": partial(fn, xs),
        "tile": partial(fn, x, w.arg),
        "add": partial(fn, x, k),
        "multiply": partial(fn, x, k),
        "pad": partial(fn, x, w.arg),
        **dict.fromkeys(["relu", "sigmoid", "hard_sigmoid", "hard_swish"], partial(fn, x)),
        "relu6": partial(fn, x, clip=6),
        "leaky_relu": partial(fn, x, alpha=LEAKY_SLOPE),
        "softmax": partial(fn, x, w.axis),
        "max_pool": pool,
        "avg_pool": pool,
        "depthwise": conv,
        "conv": conv,
        "linear": partial(fn, x, k),
        "reshape": partial(fn, x, w.arg),
        "transpose": partial(fn, x, w.arg),
    }
    yield Case(ops[w.op])


def device_cases(device: str, w: Workload, xs: Arrays) -> Iterator[Case]:
    source: Any = ok.asarray(copy_source(w), device=device)
    wait = partial(ok.synchronize, source.device)
    yield Case(synchronised(partial(ok.tile, source, 1), wait), is_copy=True)
    for case in cases(w, [ok.asarray(x, device=device) for x in xs], device=source.device):
        yield Case(synchronised(case.run, wait))
