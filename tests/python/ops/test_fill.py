"""fill and zeros_like."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opkiln as ok
from support import devices, dtypes, strategies
from support.calls import Call
from support.checks import assert_result, raises_from


@given(strategies.shapes(), strategies.arrays(st.just(())))
def test_fill_with_one_value_matches_numpy(device, shape, value):
    Call("fill", shape, value).check()


@given(st.data(), strategies.shapes(), strategies.movement_dtypes)
def test_fill_value_broadcasts_as_in_numpy(device, data, shape, dtype):
    trailing = shape[data.draw(st.integers(0, len(shape))) :]
    value_shape = tuple(data.draw(st.sampled_from([n, 1])) for n in trailing)
    Call("fill", shape, data.draw(strategies.operands(value_shape, dtype))).check()


@pytest.mark.parametrize(
    "value",
    [True, 7, 2**63, 1.5, 2j, "text", b"raw", np.float16(3), np.datetime64("2001"), [1, 2.5]],
    ids=repr,
)
def test_fill_infers_numpys_dtype(device, value):
    Call("fill", (3, 2), value).check()


@pytest.mark.parametrize("dtype", [*dtypes.ARITHMETIC, np.dtype(bool)], ids=str)
@pytest.mark.parametrize("value", [True, 100, 2.7, np.float64(0.1), (1, 2, 3)], ids=repr)
def test_fill_casts_the_value_as_numpy_does(device, dtype, value):
    Call("fill", (67, 3), value, dtype).check()


@pytest.mark.parametrize("dtype", dtypes.INTEGERS, ids=str)
def test_fill_takes_the_whole_range_of_an_integer_dtype(device, dtype):
    for value in (np.iinfo(dtype).min, np.iinfo(dtype).max):
        Call("fill", 5, value, dtype).check()


@pytest.mark.parametrize("dtype", dtypes.INTEGERS, ids=str)
def test_a_python_integer_that_does_not_fit_overflows(device, dtype):
    for value in (np.iinfo(dtype).min - 1, np.iinfo(dtype).max + 1):
        with raises_from("fill", OverflowError):
            Call("fill", 5, value, dtype).run()


@pytest.mark.parametrize("shape", [3, np.int8(3), (), [2, 3], np.array([2, 3]), range(3)], ids=repr)
def test_shape_may_be_any_integer_or_sequence_of_them(shape):
    Call("fill", shape, 1.5).check()


@pytest.mark.parametrize("dtype", [None, *dtypes.FLOATS], ids=str)
def test_fill_keeps_the_sign_of_zero(device, dtype):
    Call("fill", [67], -0.0, dtype).check(-np.zeros(67, dtype))


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
def test_fill_keeps_special_values(device, dtype):
    for value in dtypes.special_floats(dtype):
        Call("fill", 67, value).check()


@pytest.mark.parametrize(
    ("dtype", "value"), [("u1", 7), ("f4", 7), ("f2", 0.1), ("c8", 0.5), ("?", True)]
)
def test_a_python_scalar_takes_the_dtype_of_out(device, dtype, value):
    out = devices.placed(np.zeros(5, dtype))
    assert_result(devices.fetched(ok.fill(5, value, out=out)), np.full(5, value, dtype))


def test_a_python_float_does_not_take_an_integer_dtype_from_out():
    with raises_from("fill", TypeError):
        ok.fill(5, 1.5, out=np.zeros(5, np.int32))


@pytest.mark.parametrize("value_shape", [(2,), (4, 2), (2, 4, 3), (0,)])
def test_a_fill_value_that_does_not_broadcast_is_refused(value_shape):
    with raises_from("fill", ValueError):
        ok.fill((4, 3), np.ones(value_shape))


def test_full_is_an_alias():
    assert ok.full is ok.fill


@given(strategies.arrays())
def test_zeros_like_matches_numpy(device, x):
    Call("zeros_like", x).check()


@pytest.mark.parametrize("dtype", dtypes.MOVEMENT, ids=str)
def test_zeros_like_takes_another_dtype(device, dtype):
    Call("zeros_like", np.ones((3, 5)).T, dtype).check()


@pytest.mark.parametrize("x", [3, 2.5, np.float32(1), [[1, 2]], []], ids=repr)
def test_zeros_like_takes_lists_and_scalars(x):
    Call("zeros_like", x).check()
