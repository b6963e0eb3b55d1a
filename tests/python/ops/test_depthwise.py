"""depthwise_conv2d: the edges of its tiles, padding, and special values."""

import itertools

import numpy as np
import pytest

from support import dtypes
from support.calls import Call
from support.checks import raises_from
from support.dtypes import random_array

pytestmark = pytest.mark.arithmetic

floats = pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
# Each register-tiled kernel, and the general one.
each_kernel = pytest.mark.parametrize(
    ("size", "stride"), [*itertools.product((3, 5, 7), (1, 2)), (2, 1), (4, 3)]
)


def depthwise(*operands, **options):
    return Call("depthwise_conv2d", *operands, **options)


def operands(rng, shape, size, dtype="f4", multiplier=1):
    """Small integers: every sum is exact, so one wrong tap shows even after rounding."""
    shapes = [shape, (size, size, shape[3], multiplier), shape[3] * multiplier]
    return [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]


@each_kernel
@floats
def test_every_channel_count_stays_inside_out(device, rng, size, stride, dtype):
    for channels in [*range(1, 18), 33, 67]:
        arrays = operands(rng, (1, 3, 29 if channels < 8 else 13, channels), size, dtype)
        depthwise(*arrays, stride=stride, padding="same").check_between_sentinels(channels)


@each_kernel
def test_every_small_image_size_stays_inside_out(device, threads, rng, size, stride):
    for width, channels in itertools.product(range(1, 20), (3, 17)):
        x, weights, _ = operands(rng, (2, 1 + width * 3 % 8, width, channels), size)
        call = depthwise(x, weights, stride=stride, padding="same")
        call.check_between_sentinels(width)
        x = operands(rng, (1, size + width % 5, size + width - 1, channels), size)[0]
        depthwise(x, weights, stride=stride).check_between_sentinels(width)


@each_kernel
@pytest.mark.parametrize("channels", [1, 3, 19])
def test_padding_may_be_larger_than_the_window(device, rng, size, stride, channels):
    for shape, padding in [
        ((1, 1), size + 1),
        ((4, 9), ((0, 9), (19, 0))),
        ((3, 2), ((9, 0), (1, 19))),
    ]:
        arrays = operands(rng, (1, *shape, channels), size)
        depthwise(*arrays, stride=stride, padding=padding).check_between_sentinels()


@floats
@pytest.mark.parametrize("multiplier", [2, 3, 8, 17])
def test_filter_m_of_channel_c_gives_channel_c_times_multiplier_plus_m(
    device, rng, dtype, multiplier
):
    for channels in (1, 3, 19):
        arrays = operands(rng, (2, 4, 9, channels), 3, dtype, multiplier)
        depthwise(*arrays, padding=1).check_between_sentinels(channels)


@each_kernel
@floats
@pytest.mark.parametrize("channels", [3, 19])
class TestSpecialValues:
    def test_padding_is_skipped_not_multiplied(self, device, size, stride, dtype, channels):
        x = np.ones((1, 8, 19, channels), dtype)
        weights = np.full((size, size, channels), np.inf, dtype)
        call = depthwise(x, weights, stride=stride, padding=size - 1)
        call.check(np.full(call.expected().shape, np.inf, dtype))

    def test_they_reach_only_their_own_windows(self, device, rng, size, stride, dtype, channels):
        x, weights, bias = operands(rng, (2, 8, 19, channels), size, dtype)
        x[0, 0, 0, 0], x[0, -1, -1, -1], x[1, 3, 9, 1], x[1, 0, -1, 2] = (
            np.nan,
            np.inf,
            -np.inf,
            np.nan,
        )
        for activation in (None, "relu", "relu6", "hard_swish"):
            depthwise(
                x, weights, bias, stride=stride, padding="same", activation=activation
            ).check()


@each_kernel
def test_an_activation_gives_positive_zero(device, size, stride):
    x, weights = np.zeros((1, 8, 19, 19), "f4"), -np.ones((size, size, 19), "f4")
    for activation, bias in itertools.product(["relu", "relu6"], [-0.0, -1]):
        call = depthwise(x, weights, np.full(19, bias, "f4"), stride=stride, activation=activation)
        call.check(np.zeros(call.expected().shape, "f4"))


def test_weights_are_read_on_each_call(device, rng):
    x, weights, bias = operands(rng, (1, 9, 9, 19), 3)
    for _ in range(2):
        depthwise(x, weights, bias).check()
        weights[...] = random_array(rng, weights.shape, "f4")
        bias += 1


@pytest.mark.parametrize(
    ("weights_shape", "options", "mentions"),
    [
        ((3, 3, 8), {}, ["weights", (3, 3, 8), (1, 5, 7, 4)]),
        ((3, 3, 1, 4), {}, ["weights", (3, 3, 1, 4), (1, 5, 7, 4)]),
        ((3, 3), {}, ["weights", (3, 3)]),
        ((3, 3, 4, 1, 1), {}, ["weights", (3, 3, 4, 1, 1)]),
        ((3, 3, 4, 2), {"bias": np.ones(4)}, ["bias", (4,), 8]),
        ((3, 3, 4), {"bias": np.ones((1, 4))}, ["bias", (1, 4)]),
        ((3, 3, 4), {"activation": "gelu"}, ["activation", "gelu", "relu6"]),
    ],
)
def test_operands_that_do_not_fit_are_refused(device, weights_shape, options, mentions):
    with raises_from("depthwise_conv2d", ValueError, *mentions):
        depthwise(np.ones((1, 5, 7, 4)), np.ones(weights_shape), **options).run()
