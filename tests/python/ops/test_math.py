"""sqrt, erf, subtract, divide, maximum and minimum: precision and special values."""

import math

import numpy as np
import pytest

import opkiln as ok
from support import devices, dtypes
from support.calls import Call
from support.checks import assert_identical
from support.dtypes import special_floats

pytestmark = pytest.mark.arithmetic

MAX_ULPS = 4
ERF_STEPS = 1 << 12  # For each unit of x.
ERF_GRID = np.array([math.erf(i / ERF_STEPS) for i in range(6 * ERF_STEPS + 1)])

floats = pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)


def erf_of_float32(x):
    """Expand erf round the nearest point of a grid. It is good to 1e-11, and far quicker."""
    size = np.minimum(np.abs(x), 6)
    index = np.rint(size * ERF_STEPS).astype(int)
    at = index / ERF_STEPS
    step, slope = size - at, 2 / math.sqrt(math.pi) * np.exp(-at * at)
    rest = slope * step * (1 - at * step + (2 * at * at - 1) / 3 * step * step)
    return np.copysign(ERF_GRID[index] + rest, x)


EXACT = {"sqrt": np.sqrt, "erf": np.vectorize(math.erf)}


def worst_ulps(op, x, exact):
    """Compare with `exact`, a function of float64."""
    expected, info = exact(x.astype("f8")), np.finfo(x.dtype)
    _, exponent = np.frexp(np.maximum(np.abs(expected), float(info.tiny)))
    return np.max(np.abs(Call(op, x).run() - expected) / np.ldexp(float(info.eps), exponent - 1))


@pytest.mark.parametrize("op", EXACT)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_sample_of_all_sizes_is_within_4_ulp(device, rng, op, dtype):
    bits = dtypes.random_bits(rng, (20_000,), dtype)
    x = np.concatenate([bits[np.isfinite(bits)], rng.uniform(-6.5, 6.5, 80_000).astype(dtype)])
    assert worst_ulps(op, np.abs(x) if op == "sqrt" else x, EXACT[op]) <= MAX_ULPS


def test_the_quick_reference_of_erf_is_right(rng):
    x = np.concatenate([rng.uniform(-7, 7, 10_000), 2.0 ** rng.uniform(-149, 127, 10_000)])
    np.testing.assert_allclose(erf_of_float32(x), EXACT["erf"](x), rtol=1e-11)


@pytest.mark.long
@pytest.mark.parametrize("op", EXACT)
def test_every_float32_is_within_4_ulp(device, op):
    block = 1 << 15 if devices.on_host() else 1 << 20  # The temporaries stay in the cache.
    for start in range(0, 0x7F800000, block):
        x = np.arange(start, start + block, dtype="u4").view("f4")
        assert worst_ulps(op, x, erf_of_float32 if op == "erf" else np.sqrt) <= MAX_ULPS, x[0]
        if op == "erf":
            assert_identical(Call(op, -x).run(), -Call(op, x).run())


@pytest.mark.parametrize("op", EXACT)
@pytest.mark.parametrize("dtype", dtypes.HALVES, ids=str)
def test_every_half_is_within_1_ulp(device, op, dtype):
    Call(op, np.arange(1 << 16, dtype="u2").view(dtype)).check()


@floats
@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        ("sqrt", [0, -0.0, np.inf, -np.inf, -1, np.nan], [0, -0.0, np.inf, *[np.nan] * 3]),
        ("erf", [0, -0.0, np.inf, -np.inf, 9, -6e4, np.nan], [0, -0.0, 1, -1, 1, -1, np.nan]),
    ],
    ids=["sqrt", "erf"],
)
def test_special_values_of_one_operand(device, dtype, op, x, expected):
    x, expected = (np.tile(np.array(row, dtype), 23) for row in (x, expected))
    Call(op, x).check(expected)


@floats
@pytest.mark.parametrize("op", ["subtract", "divide", "maximum", "minimum", "equal", "less_equal"])
def test_special_values_of_two_operands(device, dtype, op):
    values = special_floats(dtype)
    Call(op, *np.meshgrid(values, values)).check()
    for value in values:
        Call(op, np.tile(values, 5), np.array(value)).check()


@floats
@pytest.mark.parametrize("op", ["subtract", "divide"])
def test_either_operand_broadcasts_and_keeps_its_side(device, threads, rng, op, dtype):
    for rows, width in [(1, 1), (1, 1031), (701, 3), (37, 67)]:
        x = dtypes.random_array(rng, (rows, width), dtype)
        for shape in [(rows, width), (width,), (rows, 1), ()]:
            other = dtypes.random_array(rng, shape, dtype)
            Call(op, x, other).check()
            Call(op, other, x).check()


@pytest.mark.parametrize("dtype", dtypes.INTEGERS, ids=str)
def test_integers_wrap_in_a_difference(device, rng, dtype):
    Call("subtract", *dtypes.random_array(rng, (2, 67), dtype)).check()


def test_dividing_integers_by_zero_gives_floats_and_no_trap(device):
    x = np.array([1, -1, 0, -(2**31)], "i4")
    if not devices.computes_in("f8"):
        pytest.skip("the quotient is float64, which the device lacks")
    Call("divide", x, 0).check(np.array([np.inf, -np.inf, np.nan, -np.inf]))
    Call("divide", x, -1).check(np.array([-1, 1, -0.0, 2**31]))


def test_two_python_integers_need_not_fit_to_be_divided():
    Call("divide", 2**70, 4).check(np.array(2.0**68))


def test_an_integer_gives_the_narrowest_float_that_holds_it():
    for dtype in [bool, *dtypes.INTEGERS]:
        x = np.ones(3, dtype)
        assert ok.sqrt(x).dtype == ok.erf(x).dtype == np.sqrt(x).dtype
