"""PyTorch, eager and without gradients."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.nn import functional

from benchmarks.contenders import THREADS, Case
from benchmarks.contenders.idioms import add_in_place, copy_source, from_nchw, synchronised, to_oihw
from benchmarks.workload import CONVS, LEAKY_SLOPE, SPATIAL, Array, Arrays, Workload


def to_tensor(x: Array, **place: Any) -> Any:
    if x.dtype == ml_dtypes.bfloat16:  # PyTorch does not know NumPy's bfloat16.
        return to_tensor(x.view(np.int16), **place).view(torch.bfloat16)
    return torch.tensor(x, **place) if x.flags.c_contiguous else torch.from_numpy(x)


def from_bfloat16(y: Any) -> Any:
    if isinstance(y, list):
        return list(map(from_bfloat16, y))
    return y.view(torch.int16).numpy().view(ml_dtypes.bfloat16)


def spatial_cases(w: Workload, xs: Arrays, **place: Any) -> Iterator[Case]:
    nhwc = to_tensor(xs[0], **place)
    as_numpy = from_bfloat16 if w.dtype == "bfloat16" else np.asarray
    for layout in (torch.channels_last, torch.contiguous_format):
        x = nhwc.permute(0, 3, 1, 2)
        x = x if w.sliced else x.contiguous(memory_format=layout)
        if w.op in CONVS:
            k = to_tensor(to_oihw(w, xs[1]), **place).contiguous(memory_format=layout)
            groups = x.shape[1] // k.shape[1]
            run = partial(functional.conv2d, x, k, None, w.stride, w.pads[0], 1, groups)
        else:
            pool = functional.max_pool2d if w.op == "max_pool" else functional.avg_pool2d
            run = partial(pool, x, w.window, w.stride, w.pads[0], ceil_mode=w.pad == "SAME")
        yield Case(run, lambda y: from_nchw(as_numpy(y)), str(layout))
    if w.op == "avg_pool" and w.window == nhwc.shape[1]:
        yield Case(partial(nhwc.mean, (1, 2), True), as_numpy, "mean")


def cases(w: Workload, xs: Arrays, **place: Any) -> Iterator[Case]:
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    if w.op in SPATIAL:
        yield from spatial_cases(w, xs, **place)
        return
    ts = [to_tensor(x, **place) for x in xs]
    x = ts[0]
    fill_options = {} if w.dtype == "float32" else {"dtype": x.dtype}  # A keyword costs time.
    ops: dict[str, Callable[[], Any]] = {
        "concat": partial(torch.cat, ts, w.axis),
        "stack": partial(torch.stack, ts, w.axis),
        "split": lambda: [y.contiguous() for y in x.chunk(w.arg, w.axis)],
        "fill": partial(torch.full, x.shape, w.arg, **fill_options, **place),
        "zeros_like": partial(torch.zeros_like, x),
        "add_n": partial(add_in_place, ts),
        "tile": partial(x.repeat, w.arg),
        "add": partial(torch.add, x, ts[-1]),
        "multiply": partial(torch.mul, x, ts[-1]),
        "pad": partial(functional.pad, x, [w.arg] * 2 * x.ndim),
        "sigmoid": partial(torch.sigmoid, x),
        "hard_sigmoid": partial(functional.hardsigmoid, x),
        "hard_swish": partial(functional.hardswish, x),
        "relu": partial(torch.relu, x),
        "relu6": partial(functional.relu6, x),
        "leaky_relu": partial(functional.leaky_relu, x, LEAKY_SLOPE),
        "softmax": partial(torch.softmax, x, w.axis),
        "linear": partial(torch.mm, x, ts[-1]),
        "reshape": partial(x.reshape, w.arg),
        "transpose": lambda: x.permute(w.arg).contiguous(),
    }
    export = from_bfloat16 if w.dtype == "bfloat16" else lambda y: y
    yield Case(ops[w.op], export)
    if w.op == "linear":
        yield Case(partial(functional.linear, x, ts[1].T.contiguous()), export, "transposed")


def device_cases(device: str, w: Workload, xs: Arrays) -> Iterator[Case]:
    """On the first CUDA device."""
    if not torch.cuda.is_available():
        return

    def on_cuda(case: Case) -> Case:
        run = synchronised(case.run, torch.cuda.synchronize)
        return Case(run, lambda y: case.export(y.cpu()), case.variant, case.is_copy)

    torch.backends.cudnn.allow_tf32 = False
    yield on_cuda(Case(to_tensor(copy_source(w), device="cuda").clone, is_copy=True))
    yield from map(on_cuda, cases(w, xs, device="cuda"))
