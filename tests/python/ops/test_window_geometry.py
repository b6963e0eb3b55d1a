"""The geometry that pooling and convolution share."""

import itertools

import numpy as np
import pytest

from support.calls import Call
from support.checks import raises_from
from support.dtypes import random_array
from support.windows import GeometryError

IMAGE = np.arange(1 * 9 * 11 * 3, dtype=np.float32).reshape(1, 9, 11, 3)

window_ops = pytest.mark.parametrize(
    "op", ["max_pool2d", "avg_pool2d", "depthwise_conv2d", "conv2d"]
)


def row(values):
    return np.array(values, np.float32).reshape(1, 1, -1, 1)


def sliding(op, x=IMAGE, window=3, **options):
    if "pool" in op:
        return Call(op, x, window, **options)
    shape = (*np.broadcast_to(window, 2), x.shape[-1], *([3] if op == "conv2d" else []))
    return Call(op, x, random_array(np.random.default_rng(0), shape, x.dtype), **options)


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("max_pool2d", {"return_indices": True}),
        ("max_pool2d", {"ceil_mode": True}),
        ("avg_pool2d", {"ceil_mode": True}),
        ("avg_pool2d", {"ceil_mode": True, "count_include_pad": True}),
        ("depthwise_conv2d", {}),
        ("conv2d", {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("axis", [0, 1])
def test_every_small_geometry_is_computed_or_refused(device, rng, op, options, axis):
    def on_axis(value, other):
        return (other, value) if axis else (value, other)

    paddings = ["same", *(on_axis(p, 0) for p in [0, 1, (0, 2), (2, 0), (3, 4)])]
    for length, size, stride, dilation, padding in itertools.product(
        (1, 2, 3, 6), (1, 2, 3), (1, 2, 4), (1, 3), paddings
    ):
        x = random_array(rng, (1, *on_axis(length, 2), 2), "f4")
        geometry = {"stride": on_axis(stride, 1), "dilation": dilation, "padding": padding}
        call = sliding(op, x, on_axis(size, 1), **geometry, **options)
        try:
            expected = call.expected()
        except GeometryError:
            with raises_from(op, ValueError, ("height", "width")[axis], length):
                call.run()
        else:
            call.check(expected)


def test_cells_past_the_padding_never_count(device):
    call = Call("avg_pool2d", row([1, 2, 3, 4, 5]), (1, 2), ceil_mode=True, count_include_pad=True)
    call.check(row([1.5, 3.5, 5]))


def test_ceil_mode_adds_no_window_that_starts_past_the_input(device):
    Call("max_pool2d", row(range(5)), (1, 2), padding=(0, 1), ceil_mode=True).check(row([0, 2, 4]))


def test_same_padding_is_never_negative(device):
    Call("max_pool2d", row(range(10)), (1, 2), (1, 5), "same").check(row([1, 6]))


def test_same_padding_uses_the_dilated_window(device):
    call = Call("max_pool2d", row(range(6)), (1, 3), 1, "same", dilation=(1, 2))
    call.check(row([2, 3, 4, 5, 4, 5]))


def test_stride_and_dilation_combine(device):
    x, weights = np.ones((1, 16, 16, 1), np.float32), np.ones((3, 3, 1), np.float32)
    Call("depthwise_conv2d", x, weights, stride=2, dilation=3).check(9 * x[:, :5, :5])


def test_the_odd_cell_of_same_padding_is_at_the_end(device, rng):
    operands = random_array(rng, (1, 5, 7, 2), "f4"), random_array(rng, (2, 4, 2, 3), "f4")
    explicit = Call("depthwise_conv2d", *operands, padding=((0, 1), (1, 2)))
    Call("depthwise_conv2d", *operands, padding="same").check(explicit.expected())


@window_ops
@pytest.mark.parametrize(
    "padding",
    ["SAME", "Valid", 1, np.int8(1), (0, 1), [[0, 1], [2, 1]]],
    ids=repr,
)
def test_each_form_of_padding(device, op, padding):
    sliding(op, padding=padding).check()


@window_ops
def test_a_huge_stride_gives_one_output(device, op):
    first = sliding(op, IMAGE[:, :3, :3].copy()).expected()
    for stride in (2**31, 2**32 + 1, 2**63 - 1):
        sliding(op, stride=stride).check(first)


@window_ops
def test_a_huge_dilation_leaves_only_the_centre_tap(device, op):
    expected = sliding(op, stride=1, padding="same", dilation=11).expected()
    for dilation in (2**31, 2**32 + 1, 2**58):
        sliding(op, stride=1, padding="same", dilation=dilation).check(expected)


@pytest.mark.parametrize("op", ["max_pool2d", "avg_pool2d"])
def test_a_huge_window_costs_only_the_cells_that_it_covers(device, op):
    expected = Call(op, IMAGE, 23, 1, "same").expected()
    Call(op, IMAGE, 2**32 + 1, 1, "same").check(expected)


@window_ops
@pytest.mark.parametrize(
    ("options", "error", "mentions"),
    [
        ({"window": 0}, ValueError, ["window", (0, 0)]),
        ({"window": (3, 0)}, ValueError, ["window", (3, 0)]),
        ({"window": (13, 3)}, ValueError, ["window", 13, "height", 9]),
        ({"window": (3, 14), "padding": 1}, ValueError, ["window", 14, "width", 11]),
        ({"dilation": 5}, ValueError, ["dilation", 5, "height", 9]),
        ({"stride": 0}, ValueError, ["stride", 0]),
        ({"stride": (1, -7)}, ValueError, ["stride", -7]),
        ({"stride": (1, 2, 2, 1)}, ValueError, ["stride", (1, 2, 2, 1)]),
        ({"stride": 1.5}, TypeError, ["stride", 1.5]),
        ({"dilation": 0}, ValueError, ["dilation", 0]),
        ({"dilation": None}, TypeError, ["dilation"]),
        ({"padding": -7}, ValueError, ["padding", -7]),
        ({"padding": ((0, 0), (0, -7))}, ValueError, ["padding", -7]),
        ({"padding": (7, 8, 9)}, ValueError, ["padding", (7, 8, 9)]),
        ({"padding": "full"}, ValueError, ["padding", "full", "same"]),
        ({"padding": "same\0"}, ValueError, ["padding"]),
        ({"padding": 1.5}, TypeError, ["padding", 1.5]),
        ({"x": IMAGE[0]}, ValueError, ["x", (9, 11, 3)]),
        ({"x": IMAGE[:, :0]}, ValueError, ["height", 0]),
        ({"x": IMAGE[:, :, :0], "padding": "same"}, ValueError, ["width", 0]),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_impossible_geometry_is_refused_with_its_numbers(op, options, error, mentions):
    with raises_from(op, error, *mentions):
        sliding(op, **options).run()
