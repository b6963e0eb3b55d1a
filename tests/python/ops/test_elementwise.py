"""add, multiply, add_padded, relu and clip: vector tails, narrow rows and special values."""

import itertools

import numpy as np
import pytest

from support import dtypes
from support.calls import Call
from support.dtypes import random_array, special_floats

pytestmark = pytest.mark.arithmetic

LENGTHS = [*range(1, 70), 127, 129, 255, 257, 1023, 1025, 4095, 4097]
WIDTHS = [*range(1, 18), 31, 32, 33, 63, 64, 65, 129]

binary_ops = pytest.mark.parametrize("op", ["add", "multiply"])
floats = pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
integers = pytest.mark.parametrize("dtype", dtypes.INTEGERS, ids=str)


@pytest.mark.parametrize("dtype", dtypes.ARITHMETIC, ids=str)
def test_every_length_around_a_vector_stays_inside_out(device, rng, dtype):
    pool = random_array(rng, (2, max(LENGTHS)), dtype)
    for length in LENGTHS:
        a, b = pool[:, :length]
        calls = [Call("add", a, b), Call("multiply", b[0, ...], a)]
        if dtype in dtypes.REAL:
            calls += [Call("relu", a), Call("clip", a, 1, 6)]
        for call in calls:
            call.check_between_sentinels(length)


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8", "c16"])
def test_every_narrow_width_broadcasts_inside_out(device, threads, rng, dtype):
    for width, rows in zip(WIDTHS, itertools.cycle([5, 67, 701])):
        x, row, column = (random_array(rng, s, dtype) for s in [(rows, width), (width,), (rows, 1)])
        calls = [Call("add", x, row), Call("multiply", column, x), Call("multiply", row, column)]
        calls += [Call("add_padded", [column, x]), Call("add_padded", [x, x], width + 3)]
        if x.dtype in dtypes.FLOATS:
            calls.append(Call("relu", x, alpha=row))
        for call in calls:
            call.check_between_sentinels(width)


@binary_ops
@floats
def test_special_values_combine_as_in_numpy(device, op, dtype):
    values = special_floats(dtype)
    Call(op, *np.meshgrid(values, values)).check()
    Call(op, values, values[:, None]).check()
    for value in values:
        Call(op, np.tile(values, 5), np.array(value)).check()


@pytest.mark.parametrize("dtype", dtypes.COMPLEX, ids=str)
def test_a_complex_product_rounds_its_four_products(device, dtype):
    parts = special_floats(np.finfo(dtype).dtype)
    values = np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()
    Call("multiply", values, values[:, None]).check()


@integers
def test_integers_wrap(device, dtype):
    limits = np.iinfo(dtype)
    largest = np.full(67, limits.max, dtype)
    Call("add", largest, 1).check(np.full(67, limits.min, dtype))
    Call("multiply", largest, largest).check(np.ones(67, dtype))


def test_subnormals_are_kept(device):
    x = np.full(67, 1e-40, np.float32)
    doubled = (2 * x.view(np.uint32)).view(np.float32)
    Call("add", x, x).check(doubled)
    Call("multiply", x, 2).check(doubled)
    Call("relu", x).check(x)
    Call("relu", -x, alpha=-2).check(doubled)


class TestAddPadded:
    @floats
    def test_a_missing_channel_adds_as_positive_zero(self, device, dtype):
        wide, narrow = (-np.zeros((5, width), dtype) for width in (67, 19))
        for arrays in ([wide], [wide, narrow], [narrow, wide]):
            Call("add_padded", arrays, 70).check()

    @floats
    def test_special_values_stay_in_their_channels(self, device, dtype):
        a, b = np.meshgrid(*[special_floats(dtype)] * 2)
        Call("add_padded", [a, b[:, :7].copy(), b[:, :0]], 19).check()

    @floats
    def test_many_inputs_are_added_in_order_and_rounded_once(self, device, rng, dtype):
        Call("add_padded", [random_array(rng, (9, n * 7 % 41), dtype) for n in range(70)]).check()


class TestRelu:
    @pytest.mark.parametrize(
        ("x", "options", "expected"),
        [
            ([-0.0], {}, [0.0]),
            ([-0.0, -1, -np.inf], {"alpha": -0.0}, [0.0, 0.0, 0.0]),
            ([np.nan, -np.inf, np.inf], {}, [np.nan, 0, np.inf]),
            ([np.nan, -np.inf, np.inf], {"clip": 6}, [np.nan, 0, 6]),
            ([-1, 1], {"alpha": 2}, [-2, 1]),
            ([-1, 1], {"alpha": -0.5}, [0.5, 1]),
            ([-8, 1], {"alpha": -1, "clip": 6}, [6, 1]),
            ([-8, 1], {"clip": -2}, [-2, -2]),
            ([-8, 1], {"clip": np.nan}, [np.nan, np.nan]),
            ([-1, -0.0, -np.inf, -1], {"alpha": [0, 0, 0, 2]}, [0, 0, 0, -2]),
        ],
        ids=str,
    )
    @floats
    def test_the_formula(self, device, dtype, x, options, expected):
        x, expected = (np.tile(np.array(row, dtype), (67, 1)) for row in (x, expected))
        Call("relu", x, **options).check(expected)

    @floats
    @pytest.mark.parametrize("clip", [None, 6, np.inf])
    def test_special_values_and_slopes(self, device, dtype, clip):
        x, slopes = np.meshgrid(*[special_floats(dtype)] * 2, indexing="ij")
        for alpha in [*slopes[0].astype(float), slopes[0]]:
            Call("relu", x, alpha=alpha, clip=clip).check()

    @pytest.mark.parametrize("dtype", dtypes.HALVES, ids=str)
    def test_alpha_is_not_rounded_to_a_half_type(self, device, dtype):
        x = -np.arange(1, 68).astype(dtype)
        expected = (x.astype(np.float32) * np.float32(0.1)).astype(dtype)
        assert (expected != x * dtype.type(0.1)).any()
        Call("relu", x, alpha=0.1).check(expected)

    @integers
    @pytest.mark.parametrize("alpha", [0, 0.0, [0, 0, 0]], ids=str)
    def test_integers_take_an_alpha_of_zero(self, device, rng, dtype, alpha):
        Call("relu", random_array(rng, (67, 3), dtype), alpha=alpha).check()


class TestClip:
    @floats
    def test_special_values_and_bounds(self, device, dtype):
        values = special_floats(dtype)
        x = np.tile(values, 5)
        bounds = [None, *map(np.array, values)]
        calls = [Call("clip", x, low, high) for low in bounds for high in bounds]
        for call in [*calls, Call("clip", x, values[:, None], values[:, None, None])]:
            call.check()

    @floats
    @pytest.mark.parametrize("shape", [(), (1,), (134,)], ids=str)
    def test_a_zero_keeps_its_sign_at_a_bound_of_either_zero(self, device, dtype, shape):
        x = np.tile(np.array([0.0, -0.0], dtype), 67)
        for zero in (0.0, -0.0):
            Call("clip", x, np.full(shape, zero, dtype)).check(x)
            Call("clip", x, None, np.full(shape, zero, dtype)).check(x)

    def test_the_upper_bound_wins(self, device):
        Call("clip", np.arange(67, dtype="i4"), 9, 5).check(np.full(67, 5, "i4"))
        Call("clip", np.arange(67, dtype="i4"), np.full(67, 9, "i4"), 5).check(np.full(67, 5, "i4"))

    @integers
    def test_a_python_integer_past_the_dtype_is_no_bound(self, device, rng, dtype):
        x, limits = random_array(rng, (67,), dtype), np.iinfo(dtype)
        Call("clip", x, limits.min - 1, limits.max + 1).check(x)
        Call("clip", x, -(2**80), 2**80).check(x)
        Call("relu", x, clip=limits.max + 1).check(np.maximum(x, 0))

    @integers
    def test_integers_are_compared_exactly_at_their_ends(self, device, dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        x = np.tile(np.array([low, low + 1, low + 2, high - 2, high - 1, high], dtype), 23)
        Call("clip", x, low + 1, high - 1).check()
        Call("clip", x, np.roll(x, 1), np.roll(x, 2)).check()
