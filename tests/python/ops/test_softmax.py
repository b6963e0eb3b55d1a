"""softmax: its accuracy and special values, for each length of row and for strided ones."""

import ml_dtypes
import numpy as np
import pytest

from support import dtypes
from support.calls import Call
from support.checks import assert_identical

pytestmark = [pytest.mark.arithmetic, pytest.mark.work_groups]

floats = pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
# The axis is 1.
each_kind_of_row = pytest.mark.parametrize(
    "shape",
    [(67, 5), (67, 15), (67, 32), (5, 67), (5, 1031), (5, 20011), (5, 7, 3), (5, 7, 67)],
    ids=str,
)


def normal(rng, shape, dtype, scale=1.0, mean=0.0):
    return rng.normal(mean, scale, shape).astype(dtype)


@floats
def test_every_length_around_a_vector_stays_inside_out(device, rng, dtype):
    for n in [*range(1, 35), 63, 64, 65, 127, 129, 257]:
        for shape in [(1, n), (37, n), (2, n, 3), (2, 3, n)]:
            Call("softmax", normal(rng, shape, dtype, 3), 1).check_between_sentinels(n)
    for n in (4095, 4097, 16383, 16384, 16385, 32769):
        Call("softmax", normal(rng, (2, n), dtype, 3)).check_between_sentinels(n)


@floats
@each_kind_of_row
def test_the_error_bound_holds_for_large_and_spread_inputs(device, rng, dtype, shape):
    for scale, mean in [(1e-3, 0), (20, 0), (200, 0), (3, 1e4), (3, -1e4)]:
        Call("softmax", normal(rng, shape, dtype, scale, mean), 1).check()


@floats
def test_a_row_gives_the_same_bits_at_each_place_in_a_batch(device, rng, dtype):
    for n in (9, 16, 25, 32, 49, 100, 197, 256, 300):
        for rows in (4, 5, 6, 7, 17, 35):
            x = normal(rng, (rows, n), dtype, 3)
            result = Call("softmax", x).run()
            assert_identical(Call("softmax", np.roll(x, 1, 0)).run(), np.roll(result, 1, 0))


@pytest.mark.parametrize(("dtype", "lowest"), [("f4", -110), ("f8", -750)])
@pytest.mark.parametrize("axis", [0, 1])
def test_results_fall_through_the_subnormals_to_zero(device, dtype, lowest, axis):
    exponents = np.linspace(lowest, 0, 5003, dtype=dtype)
    Call("softmax", np.stack([exponents, np.zeros_like(exponents)], axis), axis).check()


@pytest.mark.parametrize("dtype", [dtypes.BFLOAT16, "f4", "f8"], ids=str)
def test_huge_inputs_neither_overflow_nor_leak(device, dtype):
    x = np.array([-np.inf, 1e4, 1e4, -3e38], dtype)
    Call("softmax", x).check(np.array([0, 0.5, 0.5, 0], dtype))


@floats
@each_kind_of_row
class TestSpecialValues:
    def test_the_extreme_values_give_zero_and_one(self, device, dtype, shape):
        largest = ml_dtypes.finfo(dtype).max
        x, expected = np.full(shape, -largest, dtype), np.zeros(shape, dtype)
        x[:, -2], expected[:, -2] = largest, 1
        Call("softmax", x, 1).check(expected)

    def test_minus_infinity_gives_positive_zero(self, device, rng, dtype, shape):
        x = normal(rng, shape, dtype)
        x[0, :-1] = x[1, 1:] = x[2, ::2] = -np.inf  # Whole vectors and blocks of it, too.
        call = Call("softmax", x, 1)
        call.check()
        masked = call.run()[x == -np.inf]
        assert_identical(masked, np.zeros_like(masked))

    def test_a_row_without_a_softmax_is_nan_and_spoils_no_other(self, device, rng, dtype, shape):
        x = normal(rng, shape, dtype)
        x[0] = x[2] = -np.inf
        x[2, 0] = np.nan
        x[4, -1] = np.inf
        call = Call("softmax", x, 1)
        call.check()
        assert np.isnan(call.run()[[0, 2, 4]]).all()


@floats
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_nan_or_infinity_at_each_position_gives_a_row_of_nan(device, rng, dtype, value):
    for length in (1, 3, 16, 17, 32, 33, 67):
        x = normal(rng, (67, length), dtype)
        x[np.arange(67), np.arange(67) % length] = value
        Call("softmax", x).check(np.full(x.shape, np.nan, dtype))
        Call("softmax", x.T.copy(), 0).check(np.full(x.T.shape, np.nan, dtype))
    x = np.zeros((9, 20011), dtype)
    x[np.arange(9), np.linspace(0, 20010, 9, dtype=int)] = value
    Call("softmax", x).check(np.full(x.shape, np.nan, dtype))


def test_a_row_of_two_to_the_24_sums_to_one(device, rng):
    result = Call("softmax", rng.standard_normal(2**24, np.float32)).run()
    assert abs(result.sum(dtype=np.float64) - 1) < 1e-5


@pytest.mark.parametrize("shape", [(1, 2**20), (1, 2**19, 2), (1, 2**15, 35)], ids=str)
def test_a_long_sum_of_equal_terms_does_not_drift(device, shape):
    x = np.full(shape, -0.1, np.float32)
    x[:, 0] = 0
    Call("softmax", x, 1).check()
