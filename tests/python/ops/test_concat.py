"""concat and stack."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opkiln as ok
from support import dtypes, layouts, strategies
from support.calls import Call
from support.checks import assert_result, raises_from
from support.dtypes import random_array


@given(strategies.joinable_arrays())
def test_concat_matches_numpy(device, arguments):
    Call("concat", *arguments).check()


@given(strategies.joinable_arrays(strategies.arithmetic_dtypes, mixed=True))
def test_concat_promotes_as_numpy_does(arguments):
    Call("concat", *arguments).check()


@pytest.mark.parametrize("layout", [layouts.misaligned, layouts.record_field])
@pytest.mark.parametrize("rows", [5, 100_003])
def test_a_misaligned_array_is_converted_in_blocks(rng, layout, rows):
    arrays = [layout(random_array(rng, (rows, 7), dtype)) for dtype in ("f2", "i4", "f4")]
    Call("concat", arrays, 1).check()
    Call("add_n", arrays).check()


@given(st.data(), strategies.movement_dtypes)
def test_concat_without_an_axis_flattens_any_shapes(device, data, dtype):
    arrays = data.draw(st.lists(strategies.arrays(dtypes=st.just(dtype)), min_size=1, max_size=4))
    Call("concat", arrays, None).check()


@given(st.data(), strategies.same_shape_arrays())
def test_stack_matches_numpy(device, data, arrays):
    rank = Call("stack", arrays).expected().ndim
    Call("stack", arrays, data.draw(strategies.axes(rank))).check()


@given(strategies.same_shape_arrays(strategies.arithmetic_dtypes, mixed=True))
def test_stack_promotes_as_numpy_does(arrays):
    Call("stack", arrays, -1).check()


@pytest.mark.parametrize("op", ["concat", "stack"])
class TestBothJoins:
    @pytest.mark.parametrize(
        ("first", "second"),
        [("S2", "S5"), ("S3", "U2"), ("M8[s]", "M8[ms]"), ("m8[h]", "m8[s]"), ("?", "i1")],
    )
    def test_other_kinds_promote_too(self, op, first, second):
        values = np.array([0, 1, 12])
        Call(op, [values.astype(first), values.astype(second)]).check()

    @pytest.mark.parametrize("dtype", ["f2", "f4", np.float64, complex])
    def test_dtype_casts_within_a_kind_or_upwards(self, rng, op, dtype):
        arrays = [random_array(rng, (5, 3), "f8"), random_array(rng, (5, 3), "i1")]
        Call(op, arrays, 1, dtype=dtype).check()

    def test_dtype_refuses_a_cast_to_a_lower_kind(self, op):
        with raises_from(op, TypeError, "float64", "int32"):
            getattr(ok, op)([np.ones(2), np.ones(2)], dtype=np.int32)

    def test_dtypes_with_no_common_type_are_refused(self, op):
        with raises_from(op, TypeError):
            getattr(ok, op)([np.zeros(2, "M8[s]"), np.zeros(2)])

    @pytest.mark.parametrize("container", [list, tuple, np.array])
    def test_arrays_may_be_any_sequence(self, op, container):
        Call(op, container([[[1, 2]], [[3, 4]], [[5, 6]]]), 1).check()

    @pytest.mark.parametrize("axis", [0, 1])
    def test_a_thousand_inputs_keep_their_order(self, device, rng, op, axis):
        Call(op, [random_array(rng, (2, 3), "f4") for _ in range(1000)], axis).check()

    def test_one_input_is_copied(self, op):
        x = np.arange(4)
        assert not np.shares_memory(getattr(ok, op)([x]), x)


def test_concatenate_is_an_alias():
    assert ok.concatenate is ok.concat


def test_an_empty_input_adds_nothing(device):
    Call("concat", [np.empty(0, np.int64), [1, 2]]).check(np.array([1, 2]))


def test_an_empty_input_still_takes_part_in_promotion():
    assert_result(ok.concat([np.empty(0), [1, 2]]), np.array([1.0, 2.0]))


def test_an_empty_input_must_still_fit(device):
    with raises_from("concat", ValueError, 3, 5):
        Call("concat", [np.empty((0, 3)), np.ones((2, 5))]).run()


def test_python_scalars_are_weak_in_a_flat_concat():
    assert_result(ok.concat([np.ones(1, "i1"), 3], axis=None), np.array([1, 3], "i1"))
    assert_result(ok.concat([0.5, np.ones(1, "f4")], axis=None), np.array([0.5, 1], "f4"))


def test_a_python_integer_that_does_not_fit_a_flat_concat_overflows():
    with raises_from("concat", OverflowError, 300):
        ok.concat([np.ones(1, "i1"), 300], axis=None)


def test_python_scalars_are_strong_in_stack():
    assert_result(ok.stack([np.int8(1), 300]), np.array([1, 300], np.int64))


def test_concat_takes_numpys_highest_rank(device, rng):
    x = random_array(rng, (2, *[1] * 61, 3, 2), "f4")
    Call("concat", [x, x[::-1]], -2).check()


def test_stack_cannot_pass_numpys_highest_rank():
    with raises_from("stack", ValueError):
        ok.stack([np.ones([1] * 64)] * 2)


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
def test_joining_keeps_every_bit_of_a_nan(device, rng, dtype):
    x = dtypes.random_bits(rng, (5000, 3), dtype)
    Call("concat", [x, x[:, :1]], 1).check()
