"""Every candidate of every device kernel gives the right answer, in each shape of launch."""

import functools
import re

import numpy as np
import pytest

from opkiln import _core
from support import devices, dtypes
from support.calls import ACTIVATIONS, COMPUTES_ON, Call, launched_kernels, takes, varied_calls
from support.checks import raises_from

KERNEL_NAMES = _core.device_kernel_names()
# The candidates that accept only one kind of device, and whether that is a CPU.
IS_FOR_A_CPU = {
    "copy.transpose": False,
    "concat.copies": True,
    "split.copies": True,
    "binary.narrow": True,
    "conv.tiles": False,
}
ODD_ITEMS = [np.dtype("S3"), np.dtype("c16")]  # These are only moved.
PRETENCES = {
    "native": {},
    "as-gpu": {"gpu": True},
    "as-cpu": {"cpu": True},
    "huge": {"huge": True},
    "huge-as-gpu": {"gpu": True, "huge": True},
}


@pytest.fixture(params=KERNEL_NAMES)
def candidate(request):
    _core.prefer_kernel(request.param)
    yield request.param
    _core.prefer_kernel(None)


def dtypes_for(pretence):
    """Each dtype costs a build of each kernel, so the quick profile tries few under a pretence."""
    if devices.PROFILE == "long":
        return devices.tried(dtypes.REAL) + ODD_ITEMS
    if pretence == "as-cpu":
        return [np.dtype("f4")]
    if "huge" in pretence:
        return [np.dtype("f4" if "gpu" in pretence else "f2")]
    return [np.dtype(name) for name in ("i1", "f2", "f4")] + ODD_ITEMS


def small_calls(dtype):
    """Return calls that take each kernel's branches and vector widths, with few elements."""
    rng = np.random.default_rng(0)

    def make(*shape):
        return dtypes.random_array(rng, shape, dtype)

    def every_call():
        for width in (3, 16):
            x, image = make(19, width), make(1, 5, 7, width)
            yield from _movement_calls(make, x)
            yield from _elementwise_calls(make, x)
            yield from _softmax_calls(make, width)
            yield from _window_calls(make, image)
            yield from _conv_calls(make, image)
        yield Call("transpose", make(2, 33, 35), (0, 2, 1))
        yield Call("softmax", make(1, 16388))
        yield Call("add", make(301, 3), make(3))
        yield Call("transpose", make(301, 3))
        yield Call("pad", make(257, 35), ((0, 0), (1, 2)))
        yield Call("split", make(257, 48), [16], 1)
        yield Call("max_pool2d", make(1, 17, 17, 19), 2, 1)
        yield Call("concat", [make(301, 3), make(301, 1)], 1)

    return [call for call in every_call() if takes(call.op, dtype)]


def large_pieces(dtype):
    """Return joins whose pieces are just worth a launch each."""
    rng = np.random.default_rng(0)
    width = 64 * (256 // dtype.itemsize + 1)
    a, b = (dtypes.random_array(rng, (16, width + extra), dtype) for extra in (0, 64))
    return [Call("concat", [a, b], 1), Call("split", np.hstack([a, b]), [width], 1)]


def _movement_calls(make, x):
    rows, width = x.shape
    yield Call("fill", x.shape, make())
    yield Call("fill", x.shape, make(width))
    yield Call("tile", x, (2, 3))
    yield Call("pad", x, (1, 2))
    yield Call("transpose", x)
    yield Call("concat", [x, make(rows, 0), make(rows, 2 * width)], 1)
    yield Call("concat", [make(2, width) for _ in range(35)], 1)
    yield Call("split", make(rows, 3 * width), [width], 1)
    yield Call("split", make(2, 35 * width), 35, 1)


def _elementwise_calls(make, x):
    rows, width = x.shape
    yield Call("add_n", [x, x, make(rows, width)])
    yield Call("add_n", [make(2, width) for _ in range(70)])
    yield Call("add_padded", [x, make(rows, 2 * width)], 3 * width)
    yield Call("add", x, make(rows, width))
    yield Call("multiply", x, make())
    yield Call("add", make(rows, 1), make(width))
    yield Call("relu", x)
    yield Call("clip", x, make(), make())
    if x.dtype in dtypes.FLOATS:
        yield Call("add_n", [x, make(rows, width)], weights=[0.3, -2])
        yield Call("relu", x, alpha=0.1, clip=6)
        yield Call("relu", x, alpha=make(width))
        yield from (Call(op, x) for op in ACTIVATIONS)


def _softmax_calls(make, width):
    yield Call("softmax", make(3, width))
    yield Call("softmax", make(2, 13 * width))
    yield Call("softmax", make(1, 171 * width))
    yield Call("softmax", make(2, 5, width), 1)


def _window_calls(make, image):
    channels = image.shape[-1]
    for op in ("max_pool2d", "avg_pool2d"):
        yield Call(op, image, 3, 2, 1, ceil_mode=True)
        yield Call(op, image, (5, 7))
        yield Call(op, make(1, 17, 17, channels), 17)
    yield Call("avg_pool2d", image, 2, 1, "same", dilation=2, count_include_pad=True)
    yield Call("max_pool2d", image, 3, 2, "same", return_indices=True)
    weights, bias = make(3, 3, channels), make(channels)
    for stride in (1, 2):
        yield Call("depthwise_conv2d", image, weights, bias, stride=stride, padding="same")
    yield Call("depthwise_conv2d", image, weights, padding=(0, 4), activation="relu6")
    yield Call("depthwise_conv2d", image, make(2, 2, channels, 3), dilation=2, activation="relu")
    yield Call("depthwise_conv2d", image, weights, bias, activation="hard_swish")


def _conv_calls(make, image):
    channels = image.shape[-1]
    weights, bias = make(3, 3, channels, channels), make(channels)
    yield Call("conv2d", image, weights, bias, stride=2, padding=1, activation="relu6")
    yield Call("conv2d", make(1, 3, 4, 4), make(2, 2, 2, 2 * channels), dilation=2, groups=2)
    # More than one tile each way, and a last tile that is ragged.
    yield Call("linear", make(67, channels + 4), make(channels + 4, 64 + channels))
    yield Call("linear", make(channels), weights[0, 0], bias, activation="hard_swish")


@functools.cache
def calls_and_results(make_calls, dtype):
    calls = [c for c in make_calls(dtype) if dtype in dtypes.REAL or c.op not in COMPUTES_ON]
    return [(call, call.expected()) for call in calls]


def kernel_of(candidate):
    return candidate.split(".")[0]


@functools.cache
def kernels_of(call):
    return set(map(kernel_of, launched_kernels(call.explain())))


def check_candidate(candidate, make_calls, pretence):
    if candidate.endswith(".copies"):
        make_calls = large_pieces
    checked = 0
    for dtype in dtypes_for(pretence):
        for call, expected in calls_and_results(make_calls, dtype):
            if kernel_of(candidate) in kernels_of(call) and (
                candidate in launched_kernels(call.explain())
            ):
                # A cached buffer may hold the last candidate's answer, so `out` is better.
                if isinstance(expected, list | tuple) or call.op == "zeros_like":
                    call.check(expected)
                else:
                    call.check_in_out(expected)
                checked += 1
    is_cpu = "cpu" in pretence or (devices.current().kind == "cpu" and "gpu" not in pretence)
    assert (checked > 0) == (IS_FOR_A_CPU.get(candidate, is_cpu) == is_cpu)


def test_every_kernel_has_candidates_with_distinct_names():
    kernels = set(map(kernel_of, KERNEL_NAMES))
    assert kernels >= {"fill", "copy", "concat", "split", "add_n"}
    assert kernels >= {"binary", "unary", "softmax", "pool", "depthwise", "conv"}
    assert len(set(KERNEL_NAMES)) == len(KERNEL_NAMES)


@pytest.mark.parametrize("pretence", ["native", "as-gpu"])
def test_every_candidate_matches_numpy(accelerator, candidate, pretence):
    with devices.using(accelerator, **PRETENCES[pretence]):
        check_candidate(candidate, varied_calls, pretence)


@pytest.mark.every_kernel
@pytest.mark.parametrize("pretence", PRETENCES)
def test_every_candidate_matches_numpy_in_small_shapes(accelerator, candidate, pretence):
    with devices.using(accelerator, **PRETENCES[pretence]):
        check_candidate(candidate, small_calls, pretence)


def test_the_pretence_of_huge_arrays_gives_64_bit_indices(accelerator):
    for huge in (False, True):
        with devices.using(accelerator, huge=huge):
            for call in small_calls(np.dtype("f4")):
                assert ("64-bit" in call.explain()) == huge, call


def test_explain_gives_the_device_its_launches_and_the_refusals(accelerator):
    name = "|".join(map(re.escape, KERNEL_NAMES))
    with devices.using(accelerator):
        lines = [line for c in small_calls(np.dtype("f4")) for line in c.explain().splitlines()]

    for line in lines:
        assert re.match(
            rf"({name}) on {accelerator}: |\s+launches \S|\s+({name}) refused: \S", line
        )
    assert any("refused" in line for line in lines)


@pytest.mark.parametrize("op", COMPUTES_ON)
def test_arithmetic_that_the_device_lacks_is_refused(accelerator, op):
    with devices.using(accelerator):
        for dtype in set(COMPUTES_ON[op]) - set(accelerator.dtypes):
            call = next(call for call in small_calls(dtype) if call.op == op)
            with raises_from(op, TypeError, accelerator, dtype):
                call.run()
