"""resize and conv_transpose2d, against the specs' references and against PyTorch."""

import numpy as np
import pytest

import opkiln as ok
from support.calls import Call
from support.checks import assert_identical, raises_from
from support.dtypes import random_array

MODES = {"nearest": "nearest-exact", "linear": "bilinear", "cubic": "bicubic"}
SIZES = [(1, 1), (5, 7), (23, 11), (9, 67), (50, 37), (47, 80)]
methods = pytest.mark.parametrize(
    ("method", "options"),
    [
        ("nearest", {}),
        *[
            (method, options)
            for method in ("linear", "cubic")
            for options in ({}, {"antialias": True}, {"align_corners": True})
        ],
    ],
    ids=str,
)
geometries = pytest.mark.parametrize(
    ("window", "options"),
    [
        ((3, 3), {}),
        ((2, 2), {"stride": 2}),
        ((4, 4), {"stride": 2, "padding": 1}),
        ((3, 3), {"stride": 2, "padding": 1, "output_padding": 1, "groups": 2}),
        ((1, 2), {"stride": (3, 4), "output_padding": (2, 0)}),
        ((3, 2), {"stride": 2, "dilation": (2, 3), "padding": (3, 0), "groups": 6}),
    ],
    ids=str,
)


@methods
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_an_image_shrinks_and_grows(device, threads, rng, dtype, method, options):
    for size, channels in zip(SIZES, [2, 3, 1, 4, 3, 19], strict=True):
        Call(
            "resize", random_array(rng, (23, 37, channels), dtype), size, method, **options
        ).check()


@methods
def test_a_flat_image_stays_flat(device, method, options):
    for value in (0, 1, 128, 255):
        call = Call("resize", np.full((67, 9, 3), value, "u1"), (5, 31), method, **options)
        call.check(np.full((5, 31, 3), value, "u1"))


def test_the_overshoot_of_a_cubic_is_clipped(device):
    squares = (np.indices((12, 12, 3))[:2] // 3).sum(0) % 2 * 255
    Call("resize", squares.astype("u1"), (31, 50), "cubic").check()


def test_the_same_size_gives_a_copy(rng):
    x = random_array(rng, (5, 7, 3), "f4")
    result = ok.resize(x, (5, 7), "cubic")
    assert_identical(result, x)
    assert not np.shares_memory(result, x)


@pytest.mark.parametrize(
    ("call", "mention"),
    [
        (Call("resize", np.ones((5, 7)), (2, 2)), (5, 7)),
        (Call("resize", np.ones((5, 7, 3)), (0, 2)), "size"),
        (Call("resize", np.ones((5, 7, 3)), (2, 2), "area"), "area"),
        (Call("resize", np.ones((5, 7, 3)), (2, 2), "nearest", antialias=True), "antialias"),
        (Call("conv_transpose2d", *np.ones((2, 2, 2, 2, 2)), output_padding=1), "output_padding"),
        (Call("conv_transpose2d", *np.ones((2, 2, 2, 2, 2)), padding=2), "padding"),
        (Call("conv_transpose2d", *np.ones((2, 2, 2, 2, 2)), groups=3), "groups"),
    ],
    ids=lambda value: getattr(value, "op", str(value)),
)
def test_a_bad_argument_is_named(call, mention):
    with raises_from(call.op, ValueError, mention):
        call.run()


def transposed_conv(rng, window, options, dtype):
    shapes = (2, 5, 7, 6), (*window, 6, 5), (5 * options.get("groups", 1),)
    return Call("conv_transpose2d", *(random_array(rng, s, dtype) for s in shapes), **options)


@geometries
def test_each_input_is_spread_over_its_window(device, threads, rng, window, options):
    transposed_conv(rng, window, options, "f4").check()


@pytest.mark.long
@methods
def test_resize_matches_pytorch(rng, method, options):
    import torch

    x = rng.random((2, 23, 37, 3), "f4")
    for size in SIZES:
        planes = torch.from_numpy(x).permute(0, 3, 1, 2)
        expected = torch.nn.functional.interpolate(planes, size, mode=MODES[method], **options)
        result = ok.resize(x, size, method, **options)
        np.testing.assert_allclose(result, expected.permute(0, 2, 3, 1), atol=2e-5)


@pytest.mark.long
@geometries
def test_conv_transpose2d_matches_pytorch(rng, window, options):
    import torch

    call = transposed_conv(rng, window, options, "f8")
    x, weights, bias = map(torch.from_numpy, call.args)
    expected = torch.nn.functional.conv_transpose2d(
        x.permute(0, 3, 1, 2), weights.permute(2, 3, 0, 1), bias, **options
    )
    np.testing.assert_allclose(call.run(), expected.permute(0, 2, 3, 1), atol=1e-9)
