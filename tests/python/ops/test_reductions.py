"""Reductions, running sums and top_k: any axes, NaN, no items, drift and ties."""

import itertools

import numpy as np
import pytest

import opkiln as ok
from support import devices, dtypes
from support.calls import Call
from support.checks import assert_identical, raises_from
from support.dtypes import random_array

OVER_ANY_AXES = ["sum", "mean", "var", "std", "max", "min", "all", "any"]
EXTREMES = ["max", "min", "argmax", "argmin"]
# A short row, a long one, narrow columns and wide ones. The middle axis is reduced.
SHAPES = [(67, 3, 1), (3, 4099, 1), (1, 1031, 3), (2, 9, 67)]


@pytest.mark.parametrize("op", OVER_ANY_AXES)
@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f4"])
def test_every_set_of_axes(threads, rng, op, dtype):
    x = random_array(rng, (3, 5, 1, 19), dtype)
    for count in range(5):
        for axes in itertools.combinations(range(-4, 0), count):
            Call(op, x, axes, keepdims=count % 2 == 1).check()
            Call(op, x.T, axes).check()


@pytest.mark.parametrize("op", [*OVER_ANY_AXES, "prod", "argmax", "argmin", "cumsum"])
def test_the_result_has_numpys_dtype_and_shape(op):
    for dtype in ["?", "u1", "i2", "u4", "i8", "f2", "f4", "f8"]:
        x = np.ones(3, dtype)
        result, expected = getattr(ok, op)(x), getattr(np, op)(x)
        assert_identical(result, expected, dtype)


@pytest.mark.parametrize("op", [*EXTREMES, "sum", "var", "all"])
def test_a_nan_anywhere_reaches_the_result(device, rng, op):
    for shape in SHAPES:
        for places in ([0], [-1], [shape[1] // 2, -1]):
            x = random_array(rng, shape, "f4")
            x[0, places, 0] = np.nan
            Call(op, x, 1).check()


@pytest.mark.parametrize("op", EXTREMES)
def test_the_first_of_equal_extremes_is_found(device, threads, rng, op):
    for shape in [*SHAPES, (1, 70001, 1)]:
        Call(op, rng.integers(1, 4, shape).astype("f4"), 1).check()
        for infinity in (np.inf, -np.inf):
            Call(op, np.full(shape, infinity, "f4"), 1).check()


@pytest.mark.parametrize("op", ["all", "any"])
def test_one_item_decides_a_truth(isa, threads, op):
    for shape, place in itertools.product(SHAPES, [0, 2, -1]):
        x = np.full(shape, op == "all")
        x[0, place, 0] ^= True
        Call(op, x, 1).check()


@pytest.mark.parametrize(
    ("op", "value"),
    [("sum", 0), ("prod", 1), ("all", True), ("any", False), ("mean", np.nan), ("var", np.nan)],
)
def test_no_items_give_the_identity(device, op, value):
    expected = np.full(3, value, bool if op in ("all", "any") else "f4")
    Call(op, np.ones((3, 0), "f4"), 1).check(expected)


@pytest.mark.parametrize("op", EXTREMES)
def test_no_items_have_no_extreme(op):
    with raises_from(op, ValueError, (3, 0)):
        getattr(ok, op)(np.ones((3, 0)), 1)


@pytest.mark.parametrize("shape", [(1, 3_000_000, 1), (1, 1_000_000, 3), (1, 100_000, 32)], ids=str)
def test_a_long_sum_does_not_drift(device, shape):
    x = np.full(shape, 0.1, "f4")
    exact = shape[1] * float(x.flat[0])
    np.testing.assert_allclose(Call("sum", x, 1).run(), exact, rtol=2e-6)
    np.testing.assert_allclose(Call("mean", x, 1).run(), 0.1, rtol=2e-6)
    np.testing.assert_allclose(Call("cumulative_sum", x, 1).run()[:, -1], exact, rtol=2e-6)


@pytest.mark.work_groups
@pytest.mark.parametrize("values", ["equal", "random"])
def test_a_mean_of_8_million_values_keeps_its_digits(device, rng, values):
    x = np.full(2**23, 0.1, "f4") if values == "equal" else rng.random(2**23, "f4")
    calls = [Call("mean", x), Call("avg_pool2d", x.reshape(1, 2048, 4096, 1), (2048, 4096))]
    rtol = 1e-5 if devices.on_host() else 2e-6  # The host's pool is 4e-6 off.
    for call in calls:
        np.testing.assert_allclose(call.run(), x.mean(dtype="f8"), rtol=rtol, err_msg=repr(call))


@pytest.mark.parametrize("op", ["var", "std"])
def test_a_large_mean_costs_a_spread_nothing(device, rng, op):
    for shape in [*SHAPES, (1, 200_000, 1)]:
        Call(op, (1e6 + rng.standard_normal(shape)).astype("f4"), 1, correction=1).check()


def test_a_large_mean_costs_a_layer_norm_nothing(device, rng):
    for width in (67, 20011):
        x = (1e4 + rng.standard_normal((3, width))).astype("f4")
        expected = Call("layer_norm", x).expected().exact
        np.testing.assert_allclose(Call("layer_norm", x).run(), expected, atol=2e-3)


@pytest.mark.parametrize("dtype", dtypes.HALVES, ids=str)
def test_halves_are_added_in_float32(isa, dtype):
    assert ok.sum(np.ones(8192, dtype)) == 8192
    assert ok.mean(np.full((8192, 3), 1024, dtype), 0).tolist() == [1024] * 3


def test_narrow_integers_are_added_in_64_bits_unless_dtype_says(isa):
    x = np.full(20_000_000, 255, "u1")
    assert ok.sum(x) == 255 * x.size
    Call("sum", x[:1031], dtype="u1").check()
    Call("mean", x[:1031], dtype="f4").check()
    Call("prod", np.full(67, 3, "i1")).check()


def test_a_long_product_has_every_factor(device, rng):
    for shape in SHAPES:
        x = rng.choice(np.float32([1, -1]), shape)
        x[:, [0, -1]] = 3
        Call("prod", x, 1).check(x.prod(1))


def test_bad_axes_and_dtypes_are_named():
    x = np.ones((2, 3))
    with raises_from("sum", ValueError, "axis"):
        ok.sum(x, (1, -1))
    for op in ("mean", "var"):
        with raises_from(op, TypeError, "dtype", "int32"):
            getattr(ok, op)(x, dtype="i4")


@pytest.mark.parametrize("largest", [True, False])
def test_top_k_breaks_ties_by_position_and_takes_nan_as_largest(device, threads, rng, largest):
    values = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, 1, 2])
    for length, k in [(1, 1), (9, 9), (67, 5), (300, 131), (5003, 20)]:
        Call("top_k", rng.choice(values, (3, length)), k, largest=largest).check()
        for x in (np.arange(length, dtype="f4"), -np.arange(length, dtype="f4")):
            Call("top_k", x, k, largest=largest).check()


@pytest.mark.parametrize("largest", [True, False])
def test_top_k_orders_the_extremes_of_each_dtype(device, largest):
    for dtype in devices.tried(dtypes.BOOL_AND_REAL):
        x = np.tile(dtypes.edge_values(dtype), 3)
        Call("top_k", x, len(x) - 1, largest=largest).check()


@pytest.mark.parametrize("k", [-1, 4])
def test_top_k_names_a_k_that_does_not_fit(k):
    with raises_from("top_k", ValueError, "k", k, (2, 3)):
        ok.top_k(np.ones((2, 3)), k)


def test_an_outlier_at_the_start_of_a_row_costs_layer_norm_no_accuracy(rng):
    x = rng.standard_normal((8, 4096), np.float32)
    x[:, 0] = 1e4
    wide = x.astype(np.float64)
    expected = (wide - wide.mean(-1, keepdims=True)) / wide.std(-1, keepdims=True)

    np.testing.assert_allclose(ok.layer_norm(x), expected, rtol=1e-6, atol=1e-7)


def test_a_narrow_dtype_rounds_only_the_variance():
    assert ok.var([1e10, 1e10 + 100, 1e10 + 200], dtype="f4") == np.float32(20000 / 3)
