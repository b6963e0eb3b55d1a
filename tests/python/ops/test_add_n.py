"""add_n, with and without weights."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opkiln as ok
from specs import SPECS
from support import dtypes, strategies
from support.calls import Call
from support.checks import assert_result, raises_from
from support.dtypes import random_array

pytestmark = pytest.mark.arithmetic

weighable_dtypes = strategies.computed_dtypes(dtypes.FLOATS + dtypes.COMPLEX)


def weights_for(arrays):
    # Never zero: how a zero weight signs a complex zero is not promised.
    weight = st.floats(1e-3, 4) | st.floats(-4, -1e-3)
    return st.lists(weight, min_size=len(arrays), max_size=len(arrays))


@given(strategies.same_shape_arrays(strategies.arithmetic_dtypes, max_count=19))
def test_add_n_equals_a_left_to_right_sum_bit_for_bit(device, arrays):
    Call("add_n", arrays).check()


@given(strategies.same_shape_arrays(strategies.arithmetic_dtypes, mixed=True, max_count=10))
def test_mixed_dtypes_are_promoted_before_any_addition(isa, arrays):
    assert_result(ok.add_n(arrays), SPECS["add_n"].expected(arrays), any_nan=True)


@given(st.data(), strategies.same_shape_arrays(weighable_dtypes, max_count=19))
def test_weighted_sum_rounds_each_product_and_each_sum(device, data, arrays):
    Call("add_n", arrays, weights=data.draw(weights_for(arrays))).check()


@given(st.data(), strategies.same_shape_arrays(st.sampled_from(dtypes.FLOATS), mixed=True))
def test_weights_apply_after_promotion(data, arrays):
    Call("add_n", arrays, weights=data.draw(weights_for(arrays))).check()


@pytest.mark.parametrize("dtype", dtypes.ARITHMETIC, ids=str)
def test_every_length_around_a_vector_and_a_block_stays_inside_out(device, rng, dtype):
    lengths = [*range(1, 70), 127, 129, 255, 257, 1023, 1025, 2049, 4095, 4097, 8193]
    pool = random_array(rng, (18, max(lengths)), dtype)
    for length, count in zip(lengths, itertools.cycle(range(1, 19))):
        arrays = list(pool[:count, :length])
        Call("add_n", arrays).check_between_sentinels(length)
        if dtype not in dtypes.INTEGERS:
            Call("add_n", arrays, weights=rng.random(count)).check_between_sentinels(length)


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
def test_a_thousand_inputs_are_added_in_order(device, rng, dtype):
    arrays = list(random_array(rng, (1000, 37), dtype))
    Call("add_n", arrays).check()
    Call("add_n", arrays, weights=rng.random(1000)).check()


@pytest.mark.parametrize("dtype", dtypes.INTEGERS, ids=str)
def test_integers_wrap(device, dtype):
    limits = np.iinfo(dtype)
    call = Call("add_n", [np.full(67, limits.max, dtype), np.ones(67, dtype)])
    call.check(np.full(67, limits.min, dtype))


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("weights", [None, (1.0, 0.0, -0.5), (-1.0, np.inf, np.nan)], ids=str)
def test_special_values_add_as_in_numpy(device, dtype, count, weights):
    arrays = [x.ravel() for x in np.meshgrid(*[dtypes.special_floats(dtype)] * count)]
    Call("add_n", arrays, weights=weights and weights[:count]).check()


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
@pytest.mark.parametrize("count", [1, 2, 9, 17])
def test_a_sum_of_negative_zeros_is_negative_zero(device, dtype, count):
    zeros = -np.zeros(67, dtype)
    Call("add_n", [zeros] * count).check(zeros)


def test_subnormals_are_kept(device):
    x = np.full(67, 1e-40, np.float32)
    Call("add_n", [x, x]).check((2 * x.view(np.uint32)).view(np.float32))


@pytest.mark.parametrize("dtype", dtypes.COMPLEX, ids=str)
def test_complex_inputs_take_complex_weights(isa, rng, dtype):
    arrays = list(random_array(rng, (11, 67), dtype))
    Call("add_n", arrays, weights=random_array(rng, (11,), "c16").tolist()).check()


@pytest.mark.parametrize(
    "weights",
    [(0.1, 0.9), [1, 2], np.array([0.1, 0.9]), np.array([3, 4]), [np.float16(0.1), 2]],
    ids=repr,
)
def test_weights_of_any_type_leave_the_dtype_alone(device, rng, weights):
    Call("add_n", list(random_array(rng, (2, 9), "f4")), weights=weights).check()


def test_an_array_stands_for_its_rows(rng):
    Call("add_n", random_array(rng, (5, 3, 4), "f4")).check()


def test_lists_are_added_as_arrays():
    assert_result(ok.add_n(([1, 2], [0.5, 0.25])), np.array([1.5, 2.25]))


def test_python_scalars_are_weak():
    assert_result(ok.add_n([np.float32(1), 0.5]), np.float32(1.5))
    assert_result(ok.add_n([2, np.array(1, "i1")]), np.int8(3))
    assert_result(ok.add_n([1, 2.5]), np.float64(3.5))


def test_a_python_integer_that_does_not_fit_overflows():
    with raises_from("add_n", OverflowError, 300):
        ok.add_n([np.int8(1), 300])


def test_one_input_is_copied():
    x = np.ones(4)
    assert not np.shares_memory(ok.add_n([x]), x)


@pytest.mark.parametrize("shape", [(), (3,), (1, 3), (3, 2), (6,)])
def test_shapes_never_broadcast(shape):
    with raises_from("add_n", ValueError, (2, 3)):
        ok.add_n([np.ones((2, 3)), np.ones(shape)])


@pytest.mark.parametrize(
    "dtype", [d for d in dtypes.MOVEMENT if d not in dtypes.ARITHMETIC], ids=str
)
def test_dtypes_without_arithmetic_are_refused(dtype):
    with raises_from("add_n", TypeError):
        ok.add_n([np.zeros(3, dtype)] * 2)


@pytest.mark.parametrize(
    ("dtype", "weights", "error"),
    [
        ("i4", [1, 2], TypeError),
        ("f4", [1j, 2], TypeError),
        ("f4", ["1", "2"], TypeError),
        ("f4", [None, 1], TypeError),
        ("f4", [], ValueError),
        ("f4", [1], ValueError),
        ("f4", [1, 2, 3], ValueError),
    ],
)
def test_unusable_weights_are_refused(dtype, weights, error):
    with raises_from("add_n", error, "weights"):
        ok.add_n([np.ones(3, dtype)] * 2, weights=weights)
