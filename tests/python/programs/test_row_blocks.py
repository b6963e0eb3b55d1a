"""Steps that run together by blocks of rows, or write into a concat, give the eager bits."""

import numpy as np
import pytest

import opkiln as ok
from support.memory import peak_growth
from support.programs import checked_program, maker

pytestmark = pytest.mark.usefixtures("threads")


def bottleneck(make, stride=1, window=3, **options):
    planes, up, down = make(window, window, 12), make(12, 40), make(40, 12)
    bias = make(40)

    def fn(x):
        y = ok.depthwise_conv2d(x, planes, stride=stride, **{"padding": "same", **options})
        z = ok.linear(ok.gelu(ok.linear(y, up, bias)), down) + y
        return ok.concat([ok.layer_norm(z), y], -1)

    return fn


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1, 131, 97, 12), (23, 31, 29, 12), (2, 4001, 3, 12)], ids=str)
def test_a_depthwise_layer_with_its_pointwise_ones(isa, rng, shape, dtype):
    checked_program(bottleneck(maker(rng, dtype)), shape, dtype=dtype)


@pytest.mark.parametrize(
    "options",
    [{"stride": 2}, {"window": 7}, {"dilation": 3}, {"padding": 0}, {"padding": 4}],
    ids=str,
)
def test_each_block_finds_its_windows(rng, options):
    checked_program(bottleneck(maker(rng), **options), (2, 161, 143, 12))


@pytest.mark.parametrize(
    ("shape", "window"),
    [((3, 1, 9001, 8), (1, 5)), ((2, 9001, 1, 8), (5, 1)), ((2, 99, 101, 8), (3, 3))],
)
@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"dilation": 2}], ids=str)
def test_a_convolution_of_a_signal_or_an_image_with_what_follows_it(rng, shape, window, options):
    weights = maker(rng)(*window, 8, 24)

    def fn(x):
        y = ok.conv2d(x, weights, padding="same", **options)
        return ok.tanh(y[..., :12]) * ok.sigmoid(y[..., 12:]), ok.silu(y)

    checked_program(fn, shape)


def test_an_array_that_only_the_steps_use_is_never_whole(rng):
    up, down = maker(rng)(4, 256), maker(rng)(256, 4)
    x = maker(rng)(1 << 17, 4)
    program = ok.Program(lambda x: ok.linear(ok.gelu(ok.linear(x, up)), down), x)

    assert peak_growth(lambda: program(x)) < 16 << 20  # Each whole one would take 128 MiB.


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_products_write_into_their_concat(isa, rng, dtype):
    make = maker(rng, dtype)
    wide, narrow = make(3, 3, 5, 19), make(1, 1, 5, 3)

    def branches(x):
        return [ok.conv2d(x, wide, padding=1, activation="relu"), ok.conv2d(x, narrow)]

    def shared(x):
        first, second = branches(x)
        return ok.concat([first, second, first], -1), second

    def ops(fn):
        return checked_program(fn, (2, 7, 9, 5), dtype=dtype)

    assert ops(lambda x: ok.concat(branches(x), -1)) == ["conv2d", "conv2d"]
    assert ops(lambda x: ok.concat([x, *branches(x), x], -1)) == ["conv2d", "conv2d", "concat"]
    assert ops(shared) == ["conv2d", "conv2d", "concat"]


def test_winograd_writes_into_a_concat_and_by_blocks(rng):
    weights, x = maker(rng)(3, 3, 32, 32), maker(rng)(2, 61, 63, 32)
    alone = ok.Program(lambda x: ok.conv2d(x, weights, padding=1), x)
    assert "winograd" in alone.profile(x)[0].kernel

    joined = ok.Program(lambda x: ok.concat([x, ok.conv2d(x, weights, padding=1)], -1), x)
    gated = ok.Program(lambda x: ok.silu(ok.conv2d(x, weights, padding=1)), x)

    np.testing.assert_array_equal(joined(x)[..., 32:], alone(x))
    np.testing.assert_array_equal(gated(x), ok.silu(alone(x)))
