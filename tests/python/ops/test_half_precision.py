"""All 65536 values of each half type widen exactly, accumulate in float32 and round once."""

import ml_dtypes
import numpy as np
import pytest

from support import dtypes
from support.calls import Call


@pytest.fixture(params=dtypes.HALVES, ids=str)
def every_value(request):
    return np.arange(2**16, dtype=np.uint16).view(request.param)


def check_sum(arrays, weights=None):
    Call("add_n", arrays, weights=weights).check()


def test_every_value_survives_widening_and_narrowing(device, every_value):
    Call("add_n", [every_value, -np.zeros_like(every_value)]).check(every_value)


@pytest.mark.parametrize("wider", ["f4", "f8"])
def test_every_value_is_promoted_exactly(isa, every_value, wider):
    check_sum([every_value, -np.zeros(every_value.shape, wider)])


@pytest.mark.parametrize("shift", [0, 1, 2, 3, 128, 1024, 2**15, 2**15 + 1])
def test_every_value_adds_to_its_neighbours(device, every_value, shift):
    check_sum([every_value, np.roll(every_value, shift)])


def test_every_value_adds_to_random_others(device, rng, every_value):
    for _ in range(8):
        check_sum([every_value, rng.permutation(every_value)])


@pytest.mark.parametrize("nudge", [-(2.0**-20), 0, 2.0**-20], ids=["below", "tie", "above"])
def test_every_midpoint_rounds_to_nearest_even(device, every_value, nudge):
    # The weighted mean of two adjacent values is their midpoint, or a few float32 steps from it.
    step = 2.0 ** ml_dtypes.finfo(every_value.dtype).nmant * nudge
    check_sum([every_value, np.roll(every_value, -1)], weights=[0.5 - step, 0.5 + step])


@pytest.mark.parametrize("weight", [2.0**-12, 1 / 3, 0.5, 1 + 2.0**-11, 1 + 2.0**-8, -3, 1000.1])
def test_every_value_scales_through_underflow_and_overflow(device, every_value, weight):
    check_sum([every_value], weights=[weight])


def test_a_short_tail_rounds_like_a_whole_vector(device, every_value):
    for tail in every_value[::47][:1393].reshape(-1, 7):
        check_sum([tail, tail[::-1].copy()], weights=[1 / 3, 0.7])


def test_terms_below_half_a_step_are_not_lost(device):
    arrays = [np.ones(67, np.float16)] + [np.full(67, 2**-11, np.float16)] * 7
    Call("add_n", arrays).check(np.full(67, 1.004, np.float16))


@pytest.mark.parametrize("dtype", dtypes.HALVES, ids=str)
def test_nothing_is_rounded_between_passes_over_many_inputs(device, dtype):
    eps = float(ml_dtypes.finfo(dtype).eps)
    arrays = [np.ones(67, dtype)] + [np.full(67, eps / 32, dtype)] * 64
    Call("add_n", arrays).check(np.full(67, 1 + 2 * eps, dtype))


def test_a_partial_sum_may_pass_the_largest_float16(device):
    big = np.full(67, 60000, np.float16)
    Call("add_n", [big] * 10 + [-big] * 9).check(big)


@pytest.mark.parametrize("op", ["add", "multiply"])
def test_every_value_is_rounded_once_by_a_binary_op(device, rng, every_value, op):
    Call(op, every_value, rng.permutation(every_value)).check()


def test_every_value_passes_through_the_activations(device, every_value):
    Call("relu", every_value).check()
    Call("relu", every_value, alpha=1 / 3, clip=6).check()
    Call("relu", every_value.reshape(-1, 4), alpha=[0, 0.1, -1000.1, 1e-9]).check()
    Call("clip", every_value, -0.1, 1000.1).check()
    for op in ("sigmoid", "hard_sigmoid", "hard_swish"):
        Call(op, every_value).check()


def test_every_value_is_ordered_by_a_max_pool(device, rng, every_value):
    x = rng.permutation(every_value).reshape(1, 32, 64, 32)
    Call("max_pool2d", x, (1, 2)).check()
    Call("max_pool2d", x, (2, 1), return_indices=True).check()


@pytest.mark.parametrize("dtype", dtypes.HALVES, ids=str)
class TestSumsThatAHalfTypeCannotHold:
    @pytest.mark.parametrize(("shape", "axis"), [((70000,), 0), ((70000, 2), 0), ((2, 5000), 1)])
    def test_softmax(self, device, dtype, shape, axis):
        Call("softmax", np.zeros(shape, dtype), axis).check(np.full(shape, 1 / shape[axis], dtype))

    @pytest.mark.parametrize("channels", [1, 19])
    @pytest.mark.parametrize("width", [64, 128])
    def test_avg_pool2d(self, device, dtype, channels, width):
        x = np.full((1, 64, width, channels), 100, dtype)
        Call("avg_pool2d", x, 64).check(x[:, :1, : width // 64])

    @pytest.mark.parametrize("size", [3, 4, 5, 7])
    def test_depthwise_conv2d(self, device, dtype, size):
        # The bias is lost if any partial sum is rounded, and float16 overflows on the way.
        x, bias = np.full((1, size, size, 19), 2**15, dtype), np.ones(19, dtype)
        weights = np.zeros((size, size, 19), dtype)
        weights[0], weights[-1] = 1, -1
        Call("depthwise_conv2d", x, weights, bias).check(bias.reshape(1, 1, 1, 19))

    @pytest.mark.parametrize("pixels", [1, 19])
    def test_conv2d_and_linear(self, device, dtype, pixels):
        # The first term is lost if the sum is rounded between its blocks, and float16 overflows.
        x, weights = np.full((1, 1, pixels, 2001), 256, dtype), np.ones((2001, 19), dtype)
        x[..., 0], weights[1001:] = 1, -1
        expected = np.ones((1, 1, pixels, 19), dtype)
        Call("linear", x, weights).check(expected)
        Call("conv2d", x, weights[None, None]).check(expected)
