"""JAX, with each op compiled before it is timed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.contenders import Case
from benchmarks.contenders.idioms import add_in_place
from benchmarks.workload import LEAKY_SLOPE, Arrays, Workload


def cases(w: Workload, xs: Arrays) -> Iterator[Case]:
    jax.config.update("jax_enable_x64", w.dtype == "float64")
    window, strides = (1, w.arg, w.arg, 1), (1, w.stride, w.stride, 1)
    pool = partial(
        lax.reduce_window, window_dimensions=window, window_strides=strides, padding=w.pad
    )
    conv = partial(
        lax.conv_general_dilated,
        window_strides=strides[1:3],
        padding=w.pad,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    ops: dict[str, Callable[..., Any]] = {
        "concat": lambda *arrays: jnp.concatenate(arrays, w.axis),
        "stack": lambda *arrays: jnp.stack(arrays, w.axis),
        "split": lambda x: jnp.split(x, w.arg, w.axis),
        "fill": lambda value: jnp.full(w.shapes[0], value),
        "zeros_like": jnp.zeros_like,
        "add_n": lambda *arrays: add_in_place(list(arrays)),
        "tile": lambda x: jnp.tile(x, w.arg),
        "add": jnp.add,
        "relu": jax.nn.relu,
        "relu6": jax.nn.relu6,
        "leaky_relu": lambda x: jax.nn.leaky_relu(x, LEAKY_SLOPE),
        "softmax": lambda x: jax.nn.softmax(x, w.axis),
        "max_pool": lambda x: pool(x, -jnp.inf, lax.max),
        "avg_pool": lambda x: pool(x, 0.0, lax.add) / w.arg**2,
        "depthwise": lambda x, k: conv(x, k[:, :, None, :], feature_group_count=k.shape[2]),
        "conv": lambda x, k: conv(x, k),
        "linear": jnp.matmul,
        "reshape": lambda x: x.reshape(w.arg),
        "transpose": lambda x: x.transpose(w.arg),
    }
    fn = jax.jit(ops[w.op])
    args = [jnp.array(w.arg, w.dtype)] if w.op == "fill" else [jnp.array(x) for x in xs]
    if w.op == "split":
        yield Case(lambda: jax.block_until_ready(fn(*args)))
    else:
        yield Case(lambda: fn(*args).block_until_ready())
