"""conv2d and linear: the edges of their tiles and blocks, groups, padding, and special values."""

import itertools

import numpy as np
import pytest

import opkiln as ok
from support import devices, dtypes
from support.calls import Call
from support.checks import Estimate, assert_identical
from support.dtypes import random_array

pytestmark = pytest.mark.arithmetic

floats = pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
ACTIVATIONS = [None, "relu", "relu6", "hard_swish"]
# Few pixels read the weights where they are, and more pack them.
few_and_many_pixels = pytest.mark.parametrize("image", [(2, 3), (5, 7)], ids=["few", "many"])


def operands(rng, shape, window, count, dtype="f4", groups=1):
    """Small integers: every sum is exact in any order, so one wrong term shows."""
    shapes = [shape, (*np.broadcast_to(window, 2), shape[3] // groups, count), count]
    return [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def check_exactly(op, *arrays, **options):
    call = Call(op, *arrays, **options)
    expected = call.expected()
    call.check_between_sentinels(expected.shape[-1], Estimate(expected.exact, 0, expected.dtype))


@floats
@few_and_many_pixels
def test_every_filter_count_stays_inside_out(device, rng, dtype, image):
    for count in [*range(1, 18), 24, 31, 32, 33, 47, 48, 49, 63, 64, 65, 80, 129]:
        check_exactly("conv2d", *operands(rng, (1, *image, 5), 2, count, dtype), padding="same")


@pytest.mark.work_groups
@pytest.mark.parametrize("count", [1, 3, 4, 8, 15])
def test_few_filters_read_each_pixel_from_its_own_window(device, rng, count):
    """Mesa 25 miscompiles one way of keeping the windows' corners in an array."""
    for groups in (1, 2):
        arrays = operands(rng, (2, 5, 7, 6), 3, groups * count, groups=groups)
        check_exactly("conv2d", *arrays, padding="same", groups=groups)
    x, weights, bias = operands(rng, (1, 1, 11, 6), 1, count)
    check_exactly("linear", x[0, 0], weights[0, 0], bias)


@pytest.mark.work_groups
@pytest.mark.parametrize("window", [1, 3])
def test_every_pixel_count_stays_inside_out(device, threads, rng, window):
    for width in [*range(1, 27), 63, 64, 65, 129, 257]:
        arrays = operands(rng, (1, 1, width, 19), window, 20)
        check_exactly("conv2d", *arrays, padding="same")


@pytest.mark.work_groups
@few_and_many_pixels
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_long_sum_takes_each_term_and_the_bias_once(device, threads, rng, dtype, image):
    for window, channels in [(1, 255), (1, 256), (1, 513), (1, 1153), (3, 67), (3, 600), (7, 20)]:
        arrays = operands(rng, (1, *image, channels), window, 20, dtype)
        check_exactly("conv2d", *arrays, padding="same", activation="relu")


@pytest.mark.work_groups
@pytest.mark.parametrize("channels", [1, 3, 4, 19])
def test_windows_cross_the_borders_of_rows_and_images(device, threads, rng, channels):
    for window, options in [
        (1, {"stride": 2}),
        (1, {"padding": 1}),
        (3, {}),
        (3, {"padding": "same"}),
        (3, {"padding": "same", "stride": 2}),
        (7, {"padding": 3, "stride": 2}),
        ((1, 5), {"padding": "same", "dilation": 2}),
        ((5, 1), {"padding": (2, 0), "stride": (1, 3)}),
        ((2, 4), {"padding": ((0, 5), (9, 0)), "dilation": (3, 1)}),
        ((6, 9), {}),
        ((8, 12), {"padding": "same"}),
    ]:
        check_exactly("conv2d", *operands(rng, (3, 6, 9, channels), window, 20), **options)


@pytest.mark.work_groups
@few_and_many_pixels
@pytest.mark.parametrize("window", [1, 3])
def test_a_group_reads_only_its_own_channels(device, threads, rng, image, window):
    for groups, depth, count in [
        (2, 2, 1),
        (3, 5, 7),
        (4, 4, 16),
        (2, 19, 68),
        (5, 1, 1),
        (4, 1, 3),
    ]:
        arrays = operands(rng, (1, *image, groups * depth), window, groups * count, groups=groups)
        check_exactly("conv2d", *arrays, padding="same", groups=groups)


def test_a_group_per_channel_is_a_depthwise_convolution(device, rng):
    x, weights = random_array(rng, (2, 5, 7, 19), "f4"), random_array(rng, (3, 3, 1, 38), "f4")
    weights[0, 0] = np.inf  # Which shows whether padding is skipped.
    expected = Call("depthwise_conv2d", x, weights.reshape(3, 3, 19, 2), padding=1).run()
    Call("conv2d", x, weights, padding=1, groups=19).check(expected)


@pytest.mark.work_groups
@few_and_many_pixels
@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("channels", [1, 3, 19])
class TestSpecialValues:
    def test_padding_is_multiplied(self, device, image, dtype, channels):
        x, weights = np.ones((1, *image, channels), dtype), np.ones((3, 3, channels, 20), dtype)
        weights[0, 0] = np.inf
        expected = np.full((1, *image, 20), np.inf, dtype)
        expected[:, 0] = expected[:, :, 0] = np.nan
        Call("conv2d", x, weights, padding=1).check(expected)

    def test_they_reach_only_their_own_outputs(self, device, rng, image, dtype, channels):
        x, weights, bias = operands(rng, (2, *image, channels), 2, 20, dtype)
        x[0, 0, -1, -1], x[1, 0, 0, 0], x[1, -1, -1, -1] = np.nan, np.inf, -np.inf
        weights[0, 0, -1, -1], bias[:3] = np.nan, [np.inf, -np.inf, np.nan]
        for activation in ACTIVATIONS:
            Call("conv2d", x, weights, bias, padding="same", activation=activation).check()


@pytest.mark.work_groups
@few_and_many_pixels
def test_a_rectifier_gives_positive_zero(device, image):
    x, weights = np.zeros((1, *image, 19), "f4"), -np.ones((1, 1, 19, 20), "f4")
    for activation, bias in itertools.product(["relu", "relu6"], [-0.0, -1]):
        call = Call("conv2d", x, weights, np.full(20, bias, "f4"), activation=activation)
        call.check(np.zeros((1, *image, 20), "f4"))


@pytest.mark.work_groups
@few_and_many_pixels
def test_the_bias_and_the_activation_follow_the_whole_sum(device, rng, image):
    x, weights, bias = (
        devices.placed(random_array(rng, shape, "f4") / 16)
        for shape in [(1, *image, 67), (3, 3, 67, 20), (20,)]
    )
    biased = ok.add(ok.conv2d(x, weights, padding=1), bias)
    activated = [biased, ok.relu(biased), ok.relu(biased, clip=6), ok.hard_swish(biased)]
    for activation, expected in zip(ACTIVATIONS, activated, strict=True):
        result = ok.conv2d(x, weights, bias, padding=1, activation=activation)
        assert_identical(devices.fetched(result), devices.fetched(expected), activation)


@few_and_many_pixels
def test_subnormals_are_kept(device, image):
    x = np.full((1, *image, 2), 1e-40, "f4")
    doubled = (2 * x.view(np.uint32)).view("f4").repeat(10, -1)
    Call("conv2d", x, np.ones((1, 1, 2, 20), "f4")).check(doubled)


@few_and_many_pixels
def test_weights_are_read_on_each_call(device, rng, image):
    x, weights, bias = operands(rng, (1, *image, 19), 1, 20)
    for _ in range(2):
        check_exactly("conv2d", x, weights, bias)
        weights += 1
        bias += 1


@pytest.mark.work_groups
@pytest.mark.parametrize(("batch", "channels", "count"), [(0, 3, 4), (2, 3, 0), (2, 0, 4)])
def test_empty_operands_give_nothing_or_the_bias(device, rng, batch, channels, count):
    x, weights, bias = operands(rng, (batch, 4, 5, channels), 3, count)
    for options in [{}, {"bias": bias}, {"bias": bias, "activation": "relu"}]:
        check_exactly("conv2d", x, weights, padding=1, **options)
        check_exactly("linear", x, weights[0, 0], **options)


@floats
@pytest.mark.parametrize("rows", [(), (1,), (13,), (2, 3), (2, 1, 3, 2, 5)], ids=str)
def test_linear_multiplies_the_last_axis_of_any_rank(device, rng, dtype, rows):
    x, weights, bias = (rng.integers(-3, 4, s).astype(dtype) for s in [(*rows, 67), (67, 20), 20])
    check_exactly("linear", x, weights, bias)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize(
    ("shape", "window", "count"),
    [((1, 1, 1, 1500), 1, 300), ((1, 4, 4, 70), 3, 200), ((2, 23, 29, 3), 3, 8)],
    ids=["one-pixel", "many-filters", "many-pixels"],
)
def test_results_do_not_depend_on_the_thread_count(isa, threads, rng, dtype, shape, window, count):
    x = random_array(rng, shape, dtype)
    call = Call(
        "conv2d", x, random_array(rng, (window, window, shape[3], count), dtype), padding="same"
    )
    expected = call.run()
    for thread_count in (1, 2, 7):
        ok.set_num_threads(thread_count)
        call.check(expected)


@pytest.mark.long
@floats
@pytest.mark.parametrize(
    ("side", "channels", "window", "stride", "count"),
    [
        (224, 3, 7, 2, 64),
        (112, 16, 1, 1, 96),
        (56, 64, 3, 1, 64),
        (28, 128, 3, 2, 256),
        (14, 256, 1, 2, 512),
        (7, 512, 3, 1, 512),
        (7, 320, 1, 1, 1280),
        (1, 1280, 1, 1, 1000),
    ],
)
def test_the_layers_of_real_networks(device, rng, dtype, side, channels, window, stride, count):
    arrays = operands(rng, (1, side, side, channels), window, count, dtype)
    check_exactly("conv2d", *arrays, stride=stride, padding=window // 2)
