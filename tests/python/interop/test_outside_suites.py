"""The inputs with which PyTorch and TensorFlow test their own ops, compared with their results.

The frameworks are imported in fixtures: the quick suite collects this file without them.
"""

import importlib

import numpy as np
import pytest

from support.calls import Call
from support.checks import Estimate
from support.dtypes import random_array

pytestmark = pytest.mark.long


def channels_last(x):
    """Move the channels of PyTorch's (N, C, H, W) or (C, H, W) images, and give them a batch."""
    return np.moveaxis(x if x.ndim == 4 else x[None], 1, -1).copy()


def pair(value):
    return np.broadcast_to(value, 2).tolist()


# Each function takes PyTorch's arguments and returns our call, or None for a feature that we lack.


def add(a, b, alpha=1):
    return Call("add", a, b if alpha == 1 else b * b.dtype.type(alpha))


def prelu(x, weight):
    if weight.size == 1:
        return Call("relu", x, alpha=weight.item())
    return Call("relu", np.moveaxis(x, 1, -1).copy(), alpha=weight)


def clamp(x, min=None, max=None):
    # PyTorch leaves float32 alone beside an int32 bound; NumPy's promotion does not.
    return Call("clip", x, *(b if b is None else b.astype(x.dtype) for b in (min, max)))


def transpose(x, first, second):
    axes = list(range(x.ndim))
    if axes:
        axes[first], axes[second] = axes[second], axes[first]
    return Call("transpose", x, axes)


def pad(x, widths, mode="constant", value=0):
    if min(widths) < 0:
        return None
    pairs = np.reshape(widths, (-1, 2))[::-1].tolist()
    return Call("pad", x, [[0, 0]] * (x.ndim - len(pairs)) + pairs, mode, constant_values=value)


def max_pool2d(x, kernel_size, **options):
    return Call("max_pool2d", channels_last(x), kernel_size, **options)


def avg_pool2d(x, window, stride, padding=0, ceil_mode=False, count_include_pad=True):
    geometry = window, stride or None, pair(padding)
    options = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return Call("avg_pool2d", channels_last(x), *geometry, **options)


def conv2d(x, weight, bias=None, groups=1, **options):
    if weight.shape[1] != 1:
        weights = weight.transpose(2, 3, 1, 0).copy()
        return Call("conv2d", channels_last(x), weights, bias, groups=groups, **options)
    weights = weight.reshape(groups, -1, *weight.shape[2:]).transpose(2, 3, 0, 1).copy()
    return Call("depthwise_conv2d", channels_last(x), weights, bias, **options)


# PyTorch's name: (our call, how many samples it has, how many of them we can express)
PYTORCH_OPS = {
    "add": (add, 11, 11),
    "mul": (lambda a, b: Call("multiply", a, b), 9, 9),
    "relu": (lambda x: Call("relu", x), 4, 4),
    "relu6": (lambda x: Call("relu", x, clip=6), 3, 3),
    "leaky_relu": (lambda x, negative_slope=0.01: Call("relu", x, alpha=negative_slope), 9, 9),
    "prelu": (prelu, 25, 25),
    "clamp": (clamp, 7, 7),
    "clamp_min": (lambda x, bound: Call("clip", x, bound), 9, 9),
    "clamp_max": (lambda x, bound: Call("clip", x, None, bound), 9, 9),
    "hardtanh": (lambda x, min_val=-1, max_val=1: Call("clip", x, min_val, max_val), 5, 5),
    "softmax": (lambda x, axis: Call("softmax", x, axis) if x.ndim else None, 7, 6),
    "reshape": (lambda x, shape: Call("reshape", x, shape), 7, 7),
    "permute": (lambda x, axes: Call("transpose", x, axes), 4, 4),
    "transpose": (transpose, 8, 8),
    "pad.constant": (pad, 51, 47),
    "max_pool2d": (max_pool2d, 1440, 1440),
    "avg_pool2d": (avg_pool2d, 7, 7),
    "conv2d": (conv2d, 30, 30),
    "linear": (lambda x, weight, bias=None: Call("linear", x, weight.T.copy(), bias), 18, 18),
    "sigmoid": (lambda x: Call("sigmoid", x), 3, 3),
    "hardsigmoid": (lambda x: Call("hard_sigmoid", x), 3, 3),
    "hardswish": (lambda x: Call("hard_swish", x), 4, 4),
}


def in_our_layout(name, call, theirs):
    if isinstance(theirs, tuple):
        return tuple(in_our_layout(name, call, part) for part in theirs)
    theirs = theirs.numpy()
    if name.endswith("2d"):
        return channels_last(theirs)
    per_channel = name == "prelu" and np.ndim(call.kwargs["alpha"]) > 0
    return np.moveaxis(theirs, 1, -1) if per_channel else theirs


def beside(call, theirs):
    """Return what to expect, given that a peer rounds no worse than we may."""
    ours = call.expected()
    if isinstance(ours, Estimate):
        return Estimate(theirs.astype(np.float64), 2 * ours.error, ours.dtype)
    if call.op == "relu":  # PyTorch gives -0 for a slope of zero.
        return Estimate(theirs.astype(np.float64), 0, theirs.dtype)
    return theirs


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", PYTORCH_OPS)
def test_pytorchs_samples_give_pytorchs_results(device, torch, op_db, name, dtype):
    def plain(value):
        return value.numpy() if isinstance(value, torch.Tensor) else value

    translate, sample_count, case_count = PYTORCH_OPS[name]
    torch.manual_seed(0)
    # sample_inputs() would walk the stack for each sample, which is slow under pytest.
    info = op_db[name]
    samples = list(info.sample_inputs_func(info, "cpu", getattr(torch, dtype), False))
    checked = 0
    for sample in samples:
        # We have no divisor_override, so neither side is given it.
        args = [sample.input, *(sample.args[:5] if name == "avg_pool2d" else sample.args)]
        call = translate(*map(plain, args), **{k: plain(v) for k, v in sample.kwargs.items()})
        if call is None:
            continue
        if name == "add" and sample.kwargs:  # PyTorch fuses its scale into the sum.
            theirs = args[0] + args[1] * sample.kwargs["alpha"]
        else:
            theirs = info.op(*args, **sample.kwargs)
        call.check(beside(call, in_our_layout(name, call, theirs)))
        checked += 1

    assert (len(samples), checked) == (sample_count, case_count)


TENSORFLOW_GEOMETRY_COUNT = 37


@pytest.fixture(scope="module")
def tf():
    return importlib.import_module("tensorflow")


@pytest.fixture(scope="module")
def geometries():
    suite = importlib.import_module("tensorflow.python.kernel_tests.nn_ops.depthwise_conv_op_base")
    return [
        *suite.ConfigsToTest(),
        *suite.ConfigsToTestExplicit(),
        *suite.CheckGradConfigsToTest(),
        *suite.CheckGradConfigsToTestExplicit(),
    ]


def test_tensorflow_has_as_many_geometries_as_we_run(geometries):
    assert len(geometries) == TENSORFLOW_GEOMETRY_COUNT


@pytest.mark.parametrize("index", range(TENSORFLOW_GEOMETRY_COUNT))
def test_tensorflows_depthwise_geometries_give_tensorflows_results(
    device, tf, geometries, rng, index
):
    x_shape, weights_shape, _, stride, padding, dilations = geometries[index]
    x, weights = random_array(rng, x_shape, "f4"), random_array(rng, weights_shape, "f4")
    per_axis = padding if isinstance(padding, str) else [[0, 0], *padding, [0, 0]]

    def in_tensorflow(*operands):
        wide = (operand.astype(np.float64) for operand in operands)
        strides = [1, stride, stride, 1]
        return tf.nn.depthwise_conv2d(*wide, strides, per_axis, dilations=dilations).numpy()

    roundings = weights_shape[0] * weights_shape[1] * np.finfo(np.float32).eps
    error = roundings * in_tensorflow(np.abs(x), np.abs(weights))
    options = {"stride": stride, "padding": padding, "dilation": dilations or 1}
    call = Call("depthwise_conv2d", x, weights, **options)
    call.check(Estimate(in_tensorflow(x, weights), error, x.dtype))
