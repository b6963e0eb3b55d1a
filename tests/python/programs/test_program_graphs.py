"""Fusing steps, dropping them and sharing their memory change no bit of a Program's results."""

import numpy as np
import pytest

import opkiln as ok
from support import devices, dtypes
from support.calls import Call
from support.checks import Estimate
from support.programs import assert_same_results, checked_program, maker

pytestmark = pytest.mark.arithmetic

SHAPE = (2, 5, 7, 20)


class Layers:
    """Named steps that keep `SHAPE`. Each takes the last result and the program's input."""

    def __init__(self, dtype="f4"):
        make = maker(np.random.default_rng(0), dtype)
        filters, matrix, planes = make(3, 3, 20, 20), make(20, 20), make(3, 3, 20)
        grouped, bias, whole, pixels = make(3, 3, 5, 20), make(20), make(*SHAPE), make(2, 5, 7, 1)
        self.steps = {
            "conv": lambda y, x: ok.conv2d(y, filters, padding=1),
            "biased-conv": lambda y, x: ok.conv2d(y, filters, bias, padding=1),
            "relu-conv": lambda y, x: ok.conv2d(y, filters, padding=1, activation="relu"),
            "grouped": lambda y, x: ok.conv2d(y, grouped, padding=1, groups=4),
            "linear": lambda y, x: ok.linear(y, matrix),
            "depthwise": lambda y, x: ok.depthwise_conv2d(y, planes, padding=1),
            "bias": lambda y, x: ok.add(y, bias),
            "bias-first": lambda y, x: ok.add(bias, y),
            "residual": lambda y, x: ok.add(y, x),
            "residual-first": lambda y, x: ok.add(x, y),
            "late-residual": lambda y, x: ok.add(y, ok.sigmoid(x)),
            "constant": lambda y, x: ok.add(y, whole),
            "per-pixel": lambda y, x: ok.add(y, pixels),
            "twice": lambda y, x: ok.add(y, y),
            "scale": lambda y, x: ok.multiply(y, bias),
            "relu": lambda y, x: ok.relu(y),
            "relu6": lambda y, x: ok.relu(y, clip=6),
            "relu5": lambda y, x: ok.relu(y, clip=5),
            "leaky": lambda y, x: ok.relu(y, alpha=0.1),
            "clip06": lambda y, x: ok.clip(y, 0, 6),
            "clip16": lambda y, x: ok.clip(y, 1, 6),
            "hard_swish": lambda y, x: ok.hard_swish(y),
        }

    def chain(self, names):
        def fn(x):
            y = x
            for name in names.split():
                y = self.steps[name](y, x)
            return y

        return fn


@pytest.mark.work_groups
@pytest.mark.parametrize(
    ("names", "ops"),
    [
        ("conv relu", ["conv2d+relu"]),
        ("conv bias", ["conv2d+add"]),
        ("conv bias-first residual-first relu", ["conv2d+add+add+relu"]),
        ("biased-conv residual relu6", ["conv2d+add+relu"]),
        ("conv constant clip06", ["conv2d+add+clip"]),
        ("grouped residual hard_swish", ["conv2d+add+hard_swish"]),
        ("linear bias residual relu", ["linear+add+add+relu"]),
        ("depthwise relu6", ["depthwise_conv2d+relu"]),
        ("depthwise hard_swish", ["depthwise_conv2d+hard_swish"]),
        ("conv relu linear residual", ["conv2d+relu", "linear+add"]),
        # Fusing these would change the order of the arithmetic, or the function.
        ("biased-conv bias", ["conv2d", "add"]),
        ("conv residual bias", ["conv2d+add", "add"]),
        ("conv residual residual", ["conv2d+add", "add"]),
        ("conv relu bias", ["conv2d+relu", "add"]),
        ("relu-conv residual", ["conv2d", "add"]),
        ("relu-conv hard_swish", ["conv2d", "hard_swish"]),
        ("conv twice", ["conv2d", "add"]),
        ("conv per-pixel", ["conv2d", "add"]),
        ("conv scale", ["conv2d", "multiply"]),
        ("conv relu5", ["conv2d", "relu"]),
        ("conv leaky", ["conv2d", "relu"]),
        ("conv clip16", ["conv2d", "clip"]),
        ("depthwise bias", ["depthwise_conv2d", "add"]),
    ],
    ids=lambda value: value.replace(" ", ",") if isinstance(value, str) else "",
)
def test_a_convolution_absorbs_a_bias_a_residual_and_an_activation(device, names, ops):
    assert checked_program(Layers().chain(names), SHAPE) == ops


def test_a_residual_may_be_computed_after_the_convolution(device):
    checked_program(Layers().chain("conv late-residual relu"), SHAPE)


@pytest.mark.parametrize("dtype", dtypes.HALVES, ids=str)
@pytest.mark.parametrize(
    ("names", "ops"),
    [
        ("conv relu6", ["conv2d+relu"]),
        ("depthwise relu", ["depthwise_conv2d+relu"]),
        ("conv bias", ["conv2d", "add"]),
        ("conv residual", ["conv2d", "add"]),
        ("linear hard_swish", ["linear", "hard_swish"]),
        ("depthwise hard_swish", ["depthwise_conv2d", "hard_swish"]),
    ],
    ids=lambda value: value.replace(" ", ",") if isinstance(value, str) else "",
)
def test_a_half_type_keeps_every_rounding(device, dtype, names, ops):
    assert checked_program(Layers(dtype).chain(names), SHAPE, dtype=dtype) == ops


@pytest.mark.parametrize("names", ["conv", "depthwise"])
def test_a_result_that_is_needed_elsewhere_is_not_fused_away(device, names):
    def returned(x):
        y = layer(x)
        return ok.relu(y), y

    def read_again(x):
        y = layer(x)
        return ok.multiply(ok.relu(y), y)

    def viewed(x):
        y = layer(x)
        return ok.relu(y), ok.reshape(y, -1)

    layer = Layers().chain(names)
    for fn in (returned, read_again, viewed):
        assert checked_program(fn, SHAPE)[0] in ("conv2d", "depthwise_conv2d")


@pytest.mark.parametrize("shape", [(-1,), (2, 5, 20, 7), (2, 5, 14, 10), (70, 20)], ids=str)
def test_a_reshape_moves_the_channels_that_a_bias_follows(device, rng, shape):
    layer, bias = Layers().chain("conv"), maker(rng)(np.zeros(SHAPE).reshape(shape).shape[-1])
    ops = checked_program(lambda x: ok.relu(ok.add(ok.reshape(layer(x), shape), bias)), SHAPE)
    assert "reshape" not in ops


@pytest.mark.parametrize(
    ("product", "view", "other"),
    [
        ((20, 20), (20, 20), (20, 1)),
        ((20, 1), (20, 1), (20,)),
        ((1, 20), (1, 20), (3, 20)),
        ((1, 1), (1, 1), (7,)),
        ((1, 1), (1, 1), ()),
        ((3, 20), (60, 1), (20,)),
        ((3, 20), (3, 1, 20), (3, 20)),
    ],
    ids=str,
)
def test_an_add_may_broadcast_either_operand(device, rng, product, view, other):
    weights = maker(rng)(12, product[1])

    def fn(x, y):
        return ok.relu(ok.add(ok.reshape(ok.linear(x, weights), view), y))

    checked_program(fn, (product[0], 12), other)


def test_a_product_of_no_channels_is_its_bias(device, rng):
    make = maker(rng)
    weights, bias = make(0, 20), make(20)
    checked_program(lambda x: ok.relu(ok.add(ok.linear(x, weights), bias)), (37, 0))


@pytest.mark.parametrize("dtype", ["i1", "f2", ">f4", "f4"])
def test_constant_weights_are_converted_only_once(rng, dtype):
    weights = rng.integers(-3, 4, (20, 12)).astype(dtype).T
    assert checked_program(lambda x: ok.linear(x, weights), (37, 12)) == ["linear"]


@pytest.mark.parametrize("names", ["linear", "depthwise"])
@pytest.mark.parametrize("activation", ["relu", "relu6", "clip06", "hard_swish"])
def test_fusion_keeps_special_values(device, rng, names, activation):
    values = rng.standard_normal(SHAPE, np.float32)
    values[0, 0, 0, 0], values[0, -1, -1, 1], values[0, 2, 3, 2] = np.nan, np.inf, -np.inf
    values[1, :2], values[1, 2:] = -0.0, -np.finfo("f4").smallest_subnormal
    fn, x = Layers().chain(f"{names} {activation}"), devices.placed(values)
    program = ok.Program(fn, x)
    assert_same_results(program(x), fn(x))
    assert len(program.profile(x)) == 1


def test_weights_and_a_bias_may_be_inputs_or_computed(device):
    def fn(x, weights, bias):
        return ok.relu(ok.add(ok.linear(x, ok.transpose(weights)), ok.sigmoid(bias)))

    checked_program(fn, (37, 12), (20, 12), (20,))


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_elementwise_ops_run_as_one_pass_and_keep_each_rounding(device, dtype):
    def fn(x, row):
        y = ok.add(ok.multiply(x, 0.3), row)
        return ok.where(y > x, ok.erf(y), ok.relu(y, alpha=0.1))

    ops = checked_program(fn, (37, 67), (67,), dtype=dtype)
    assert ops == ["multiply+add+greater+erf+relu+where"]


def test_a_chain_stops_at_a_value_that_is_needed_outside_it(device):
    def fn(x):
        y = ok.sigmoid(ok.add(x, 1))
        return ok.relu(ok.multiply(y, x)), ok.softmax(y)

    assert checked_program(fn, (5, 7)) == ["add+sigmoid", "multiply+relu", "softmax"]


def test_a_transpose_is_a_view_that_is_copied_once_for_all_who_need_it_dense(device):
    def fn(x):
        images = ok.transpose(x, (0, 2, 3, 1))
        return ok.max_pool2d(images, 2), ok.avg_pool2d(images, 2)

    assert checked_program(fn, (2, 3, 6, 8)) == ["max_pool2d", "max_pool2d", "avg_pool2d"]


def test_steps_that_no_result_needs_are_dropped(device):
    def fn(x):
        y = layer(x)
        ok.sigmoid(ok.add(y, x))
        return ok.relu(y)

    layer = Layers().chain("conv")
    assert checked_program(fn, SHAPE) == ["conv2d+relu"]


@pytest.mark.parametrize(
    ("shape", "count", "padding"),
    [((1, 14, 14, 32), 32, 1), ((2, 9, 23, 35), 68, 0), ((1, 3, 3, 64), 36, ((0, 2), (3, 1)))],
    ids=str,
)
def test_a_wide_3x3_convolution_is_close_to_the_reference(
    device, threads, rng, shape, count, padding
):
    x, weights, bias = (
        rng.standard_normal(s, "f4") for s in [shape, (3, 3, shape[3], count), count]
    )
    exact = Call("conv2d", x, weights, bias, padding=padding).expected().exact
    residual = rng.standard_normal(exact.shape, "f4")
    x, weights, bias, added = map(devices.placed, (x, weights, bias, residual))

    def fn(x, added):
        return ok.relu(ok.add(ok.conv2d(x, weights, bias, padding=padding), added))

    result = devices.fetched(ok.Program(fn, x, added)(x, added))

    # Winograd's method mixes neighbouring outputs, so its error follows the largest of them.
    error = 2e-5 * np.abs(exact).max()
    Estimate(np.maximum(exact + residual, 0), error, np.dtype("f4")).assert_covers(result)


class RandomGraph:
    """A seeded function of two images. Steps read any earlier value, most often the last."""

    # Below 32, where a Program's convolutions have the bits of eager ones.
    CHANNELS = (3, 4, 12, 20)
    STEP_COUNT = 24

    def __init__(self, seed, dtype):
        self.seed, self.dtype = seed, dtype

    def __call__(self, *inputs):
        self.rng = np.random.default_rng(self.seed)
        self.make = maker(self.rng, self.dtype)
        self.values = list(inputs)
        kinds = [self.weighted, self.binary, self.activation] * 2 + [self.moved, self.reduced]
        for _ in range(self.STEP_COUNT):
            x = self.values[-1] if self.rng.random() < 0.75 else self.pick(self.values)
            self.values.append(self.pick(kinds)(x))
        return self.values[-1], *(self.pick(self.values) for _ in range(self.rng.integers(4)))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def like(self, x):
        return self.pick([y for y in self.values if y.shape == x.shape])

    def weighted(self, x):
        channels = x.shape[3]
        count, size = self.pick([*self.CHANNELS, channels, channels]), self.pick([1, 3])
        kind = self.pick(["conv2d", "conv2d", "linear", "depthwise_conv2d"])
        shape, options = (size, size, channels, count), {"padding": "same"}
        if kind == "linear":
            shape, options = shape[2:], {}
        elif kind == "depthwise_conv2d":
            shape = (3, 3, channels)
        # The scale keeps a deep graph finite, even in float16.
        weights = ok.multiply(self.make(*shape), float(np.prod(shape[:-1])) ** -0.5)
        bias = self.pick([None, self.make(shape[-1])])
        activation = self.pick([None, None, None, "relu6"])
        return getattr(ok, kind)(x, weights, bias, activation=activation, **options)

    def binary(self, x):
        pair = [x, self.pick([self.like(x), self.like(x), self.make(x.shape[3])])]
        return self.pick([ok.add, ok.add, ok.add, ok.multiply, ok.subtract, ok.maximum])(
            *pair[:: self.pick([1, -1])]
        )

    def activation(self, x):
        return self.pick([ok.relu, ok.hard_swish, ok.sigmoid, lambda x: ok.clip(x, 0, 6)])(x)

    def moved(self, x):
        batch, height, width, channels = x.shape
        kind = self.pick(["transpose", "reshape", "split", "pad"])
        if kind == "transpose":
            return ok.transpose(x, (0, 2, 1, 3))
        if kind == "reshape":
            return ok.reshape(x, (batch, width, height, channels))
        if kind == "pad":
            return ok.max_pool2d(ok.pad(x, ((0, 0), (1, 0), (0, 1), (0, 0))), 2, 1)
        joined = ok.concat([x, self.like(x), self.like(x)], -1)
        first, _, last = ok.split(joined, 3, -1)
        self.values.append(last)
        return first

    def reduced(self, x):
        kind = self.pick(["gate", "softmax", "sum"])
        if kind == "gate":
            return ok.multiply(x, ok.hard_sigmoid(ok.avg_pool2d(x, x.shape[1:3])))
        return ok.softmax(x) if kind == "softmax" else ok.add_n([self.like(x), x, self.like(x)])


def check_random_graphs(seeds, dtype):
    ops = []
    for seed in seeds:
        shape = (*[(1, 2, 3), (2, 5, 7), (1, 9, 11)][seed % 3], 4)
        ops += checked_program(RandomGraph(seed, dtype), shape, shape, dtype=dtype, note=seed)
    assert any("+" in op for op in ops)


def test_random_graphs_equal_their_eager_calls(device, threads):
    check_random_graphs(range(60), "f4")
    if devices.on_host():  # A device would build every kernel again.
        check_random_graphs(range(30), "f2")


@pytest.mark.long
@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
def test_many_random_graphs_equal_their_eager_calls(device, dtype):
    check_random_graphs(range(100, 600), dtype)
