"""TensorFlow, through its raw ops, which skip most of the Python wrapper."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import tensorflow as tf

from benchmarks.contenders import Case
from benchmarks.workload import LEAKY_SLOPE, Arrays, Workload


def cases(w: Workload, xs: Arrays) -> Iterator[Case]:
    raw, const = tf.raw_ops, tf.constant
    ts = [const(x) for x in xs]
    x, k = ts[0], ts[-1]
    slide = {"strides": [1, w.stride, w.stride, 1], "padding": w.pad}
    pool = {"ksize": [1, w.arg, w.arg, 1], **slide}
    softmax = partial(raw.Softmax, logits=x) if w.axis == -1 else partial(tf.nn.softmax, x, w.axis)
    # Each call is built on demand, since `w.arg` makes a valid constant only for its own op.
    builders: dict[str, Callable[[], Callable[[], Any]]] = {
        "concat": lambda: partial(raw.ConcatV2, values=ts, axis=const(w.axis)),
        "stack": lambda: partial(raw.Pack, values=ts, axis=w.axis),
        "split": lambda: partial(raw.Split, axis=const(w.axis), value=x, num_split=w.arg),
        "fill": lambda: partial(raw.Fill, dims=const(xs[0].shape), value=const(w.arg, x.dtype)),
        "zeros_like": lambda: partial(raw.ZerosLike, x=x),
        "add_n": lambda: partial(raw.AddN, inputs=ts),
        "tile": lambda: partial(raw.Tile, input=x, multiples=const(w.arg)),
        "add": lambda: partial(raw.AddV2, x=x, y=k),
        "relu": lambda: partial(raw.Relu, features=x),
        "relu6": lambda: partial(raw.Relu6, features=x),
        "leaky_relu": lambda: partial(raw.LeakyRelu, features=x, alpha=LEAKY_SLOPE),
        "softmax": lambda: softmax,
        "max_pool": lambda: partial(raw.MaxPool, input=x, **pool),
        "avg_pool": lambda: partial(raw.AvgPool, value=x, **pool),
        "depthwise": lambda: partial(
            raw.DepthwiseConv2dNative, input=x, filter=k[..., None], **slide
        ),
        "conv": lambda: partial(raw.Conv2D, input=x, filter=k, **slide),
        "linear": lambda: partial(raw.MatMul, a=x, b=k),
        "reshape": lambda: partial(raw.Reshape, tensor=x, shape=const(w.arg)),
        "transpose": lambda: partial(raw.Transpose, x=x, perm=const(w.arg)),
    }
    yield Case(builders[w.op]())
