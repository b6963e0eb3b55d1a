"""The elementwise functions: precision over the whole range, special values, and integers."""

import numpy as np
import pytest

import opkiln as ok
from specs import SPECS
from specs.functions import MATH
from specs.functions import SPECS as FUNCTIONS
from support import devices, dtypes
from support.calls import Call
from support.checks import assert_identical, raises_from
from support.subnormals import flushed

UNARY = [spec.name for spec in FUNCTIONS if len(spec.operands) == 1]
BINARY = [spec.name for spec in FUNCTIONS if len(spec.operands) == 2]
GATED = ["gelu", "silu"]  # At minus infinity their formula has no value.
COUNT = 2048


def tried(op, candidates):
    spec = SPECS[op]
    return [d for d in devices.tried(candidates) if spec.takes(d) and spec.is_worth_building(d)]


def whole_vectors(x):
    return np.resize(x, -(-x.size // 16) * 16)


def all_sizes(rng, dtype):
    """Any bits, then the ranges in which functions change their formula or leave the dtype."""
    bits = dtypes.random_bits(rng, (COUNT,), dtype)
    near_one = 1 + rng.choice([-1, 1], COUNT) * 2.0 ** rng.uniform(-53, 0, COUNT)
    quarter_turns = np.pi / 2 * np.floor(2.0 ** rng.uniform(0, 40, COUNT))
    ranges = [rng.uniform(-most, most, COUNT) for most in (1, 8, 110, 750)]
    with np.errstate(all="ignore"):
        rest = np.concatenate([near_one, -near_one, quarter_turns, *ranges]).astype(dtype)
        x = np.concatenate([bits, rest])
        return np.where(np.isfinite(x), x, np.ones((), dtype))


def check_signs_of_zeros(call):
    """A tolerance lets either zero through, so this compares their signs."""
    actual, expected = (np.asarray(y) for y in (call.run(), call.spec.reference(*call.args)))
    zeros = (actual == 0) & (expected == 0)
    assert_identical(actual[zeros], expected[zeros], call)


@pytest.mark.parametrize("op", [op for op in UNARY if SPECS[op].takes("f4")])
def test_a_function_of_one_float_is_precise_at_all_sizes(device, rng, op):
    for dtype in tried(op, dtypes.FLOATS):
        Call(op, all_sizes(rng, dtype)).check()


@pytest.mark.parametrize("op", [op for op in BINARY if SPECS[op].takes("f4")])
def test_a_function_of_two_floats_is_precise_at_all_sizes(device, rng, op):
    for dtype in tried(op, dtypes.FLOATS):
        a, b = all_sizes(rng, dtype), all_sizes(rng, dtype)
        for x, y in [(a, b), (np.abs(a), rng.permutation(b))]:
            if op in ("floor_divide", "remainder") and devices.flushes(dtype):
                # Both start from fmod. Where that is flushed, the division seems exact.
                with np.errstate(all="ignore"):
                    x = np.where(flushed(np.fmod(x, y)) == 0, y, x)
            Call(op, x, y).check()


def test_the_tanh_form_of_gelu_is_precise_at_all_sizes(device, rng):
    for dtype in tried("gelu", dtypes.FLOATS):
        Call("gelu", all_sizes(rng, dtype), "tanh").check()


@pytest.mark.parametrize("op", UNARY + BINARY)
def test_special_values_are_numpys(device, op):
    for dtype in tried(op, dtypes.BOOL_AND_REAL):
        values = dtypes.edge_values(dtype)
        if dtypes.is_float(dtype):
            values = np.concatenate([values, np.array([0.5, -0.5, 1.5, 2, -2, 3, -3], dtype)])
        if op in GATED:
            values = values[values != -np.inf]
        operands = np.meshgrid(*[values] * len(SPECS[op].operands))
        call = Call(op, *map(whole_vectors, operands))
        with np.errstate(all="ignore"):
            call.check()
            if op not in GATED:
                check_signs_of_zeros(call)


@pytest.mark.parametrize("op", MATH)
def test_a_value_does_not_depend_on_its_neighbours(isa, rng, op):
    for dtype in ("f4", "f8"):
        x = rng.permutation(all_sizes(rng, dtype))[:67]
        alone = np.concatenate([getattr(ok, op)(x[i : i + 1]) for i in range(len(x))])
        assert_identical(getattr(ok, op)(x), alone, any_nan=True)


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1, 0, 1, -0.5])
def test_a_power_with_one_exponent_is_precise(isa, rng, exponent):
    for dtype in ("f4", "f8"):
        Call(
            "pow", np.append(all_sizes(rng, dtype), dtypes.special_floats(dtype)), exponent
        ).check()


@pytest.mark.parametrize("op", ["floor_divide", "remainder", "fmod"])
def test_integer_division_by_zero_gives_zero_and_nothing_traps(device, op):
    for dtype in ["i4"] if devices.saves_builds() else devices.tried(dtypes.INTEGERS):
        x = whole_vectors(dtypes.edge_values(dtype))
        Call(op, x, np.zeros_like(x)).check(np.zeros_like(x))
        Call(op, x, np.full_like(x, np.array(-1).astype(dtype))).check()


def test_a_negative_integer_exponent_gives_zero_unless_the_base_is_a_unit(device):
    bases, exponents = np.int32([2, 1, -1, -1, 0, -3]), np.int32([-1, -5, -3, -4, -1, -2])
    Call("pow", bases, exponents).check(np.int32([0, 1, -1, 1, 0, 0]))


@pytest.mark.parametrize("op", ["bitwise_left_shift", "bitwise_right_shift"])
def test_every_count_of_a_shift_is_defined(device, rng, op):
    for dtype in tried(op, dtypes.INTEGERS):
        counts = np.arange(-16, 80).astype(dtype)
        Call(op, dtypes.random_array(rng, counts.shape, dtype), counts).check()


@pytest.mark.parametrize("op", BINARY)
def test_mixed_dtypes_give_numpys_dtype_and_values(op):
    kinds = [np.dtype(d) for d in ("?", "u1", "i2", "i8", "f2", "f4") if SPECS[op].takes(d)]
    for first in kinds:
        for second in kinds:
            a, b = np.arange(7).astype(first)[:, None], np.arange(1, 4).astype(second)
            with np.errstate(all="ignore"):
                expected = getattr(np, op)(a, b)
            result = getattr(ok, op)(a, b)
            assert result.dtype == expected.dtype, (first, second)
            np.testing.assert_allclose(result.astype("f8"), expected.astype("f8"), rtol=2e-3)


@pytest.mark.parametrize("decimals", [-2, -1, 1, 3])
@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
def test_round_takes_decimals(rng, dtype, decimals):
    x = rng.uniform(-2000, 2000, 1031).astype(dtype)
    assert_identical(ok.round(x, decimals), np.round(x, decimals))


def test_an_unknown_form_of_gelu_is_named():
    with raises_from("gelu", ValueError, "approximate", "fast", "tanh"):
        ok.gelu([1.0], "fast")
